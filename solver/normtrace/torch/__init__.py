"""Differentiable layers and losses for PyTorch, which the extra `normtrace[torch]` installs.

The examples assume `import torch` and `from normtrace import torch as ntt`.
"""

from normtrace.torch._functions import (
    cvar,
    entmax,
    entmax_loss,
    fenchel_young_loss,
    objective,
    posterior,
    worst_case,
)
from normtrace.torch._modules import (
    CVaR,
    Entmax,
    EntmaxLoss,
    FenchelYoungLoss,
    Posterior,
    WorstCase,
)

__all__ = [
    "CVaR",
    "Entmax",
    "EntmaxLoss",
    "FenchelYoungLoss",
    "Posterior",
    "WorstCase",
    "cvar",
    "entmax",
    "entmax_loss",
    "fenchel_young_loss",
    "objective",
    "posterior",
    "worst_case",
]
