"""Differentiable layers and losses for JAX, which the extra `normtrace[jax]` installs.

The examples assume `import jax`, `import jax.numpy as jnp` and `from normtrace import jax as ntj`.
"""

from normtrace.jax._functions import (
    cvar,
    entmax,
    entmax_loss,
    fenchel_young_loss,
    objective,
    posterior,
    worst_case,
)

__all__ = [
    "cvar",
    "entmax",
    "entmax_loss",
    "fenchel_young_loss",
    "objective",
    "posterior",
    "worst_case",
]
