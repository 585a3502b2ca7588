"""The layers and losses, as modules."""

from __future__ import annotations

from typing import Literal, TypeAlias

import torch
from torch import Tensor, nn

from normtrace._data.checks import Sense
from normtrace._generators.builtin import DivergenceLike
from normtrace.errors import InvalidParameterError
from normtrace.torch import _functions as functions

Reduction: TypeAlias = Literal["mean", "sum", "none"]


class _Module(nn.Module):
    def __init__(self, **settings: object) -> None:
        """An `nn.Parameter` is learned. Any other tensor is a buffer, and moves with the module."""
        super().__init__()
        self._names = tuple(settings)
        for name, value in settings.items():
            if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def extra_repr(self) -> str:
        settings = {name: getattr(self, name) for name in self._names}
        return ", ".join(
            f"{name}=<shape {(*own.shape,)}>" if isinstance(own, Tensor) else f"{name}={own!r}"
            for name, own in settings.items()
        )


class Entmax(_Module):
    """`entmax`, to use in place of `nn.Softmax`. Call it with the logits, and any mask.

    Args:
        alpha: Above 0: one number, or one for each head. An `nn.Parameter` is learned.
        dim: The axis of the samples.

    Example:
        >>> layer = ntt.Entmax(torch.nn.Parameter(torch.full((8, 1, 1), 1.5)))
        >>> layer(torch.zeros(2, 8, 5, 5)).shape  # batch, head, query, key
        torch.Size([2, 8, 5, 5])
    """

    def __init__(self, alpha: float | Tensor = 1.5, dim: int = -1) -> None:
        super().__init__(alpha=alpha, dim=dim)

    def forward(self, logits: Tensor, mask: Tensor | None = None) -> Tensor:
        return functions.entmax(logits, self.alpha, self.dim, mask=mask)


class Posterior(_Module):
    """`posterior`. Call it with the losses, and any `weights`, `log_weights` or `mask`.

    Args:
        divergence: A name from `nt.DIVERGENCES`, or an `nt.Alpha`.
        lam: The factor λ. An `nn.Parameter` is learned.
        dim: The axis of the samples.
        sense: "max" favours high values, as for logits.

    Example:
        >>> ntt.Posterior("chi_squared", 0.5, sense="max")(torch.tensor([0.0, 1.0]))
        tensor([0.2500, 0.7500])
    """

    def __init__(
        self,
        divergence: DivergenceLike,
        lam: float | Tensor,
        dim: int = -1,
        *,
        sense: Sense = "min",
    ) -> None:
        super().__init__(divergence=divergence, lam=lam, dim=dim, sense=sense)

    def forward(self, losses: Tensor, **weighting: Tensor | None) -> Tensor:
        return functions.posterior(
            losses, self.divergence, self.lam, self.dim, sense=self.sense, **weighting
        )


class WorstCase(_Module):
    """`worst_case`. Call it with a batch's losses, and any `weights`, `log_weights` or `mask`.

    Args:
        divergence: A name from `nt.DIVERGENCES`, or an `nt.Alpha`.
        radius: How far the distribution may be from Q.
        dim: The axis of the samples.

    Example:
        >>> ntt.WorstCase("chi_squared", radius=0.25)(torch.tensor([0.0, 1.0]))
        tensor(0.7500)
    """

    def __init__(self, divergence: DivergenceLike, radius: float | Tensor, dim: int = -1) -> None:
        super().__init__(divergence=divergence, radius=radius, dim=dim)

    def forward(self, losses: Tensor, **weighting: Tensor | None) -> Tensor:
        return functions.worst_case(losses, self.divergence, self.radius, self.dim, **weighting)


class CVaR(_Module):
    """`cvar`. Call it with a batch's losses, and any `weights`, `log_weights` or `mask`.

    Args:
        tail: The share of the losses to average, such as 0.1.
        dim: The axis of the samples.

    Example:
        >>> ntt.CVaR(tail=0.5)(torch.tensor([1.0, 2.0, 3.0, 4.0]))
        tensor(3.5000)
    """

    def __init__(self, tail: float | Tensor, dim: int = -1) -> None:
        super().__init__(tail=tail, dim=dim)

    def forward(self, losses: Tensor, **weighting: Tensor | None) -> Tensor:
        return functions.cvar(losses, self.tail, self.dim, **weighting)


class _Criterion(_Module):
    def __init__(self, reduction: Reduction, **settings: object) -> None:
        if reduction not in ("mean", "sum", "none"):
            raise InvalidParameterError(
                f"reduction must be 'mean', 'sum' or 'none', not {reduction!r:.40}"
            )
        super().__init__(**settings, reduction=reduction)

    def _reduce(self, losses: Tensor, target: Tensor) -> Tensor:
        if self.reduction != "mean":
            return losses.sum() if self.reduction == "sum" else losses
        if target.is_floating_point():
            return losses.mean()
        counted = (target.long() != self.ignore_index).sum().clamp(min=1)
        wide = torch.promote_types(losses.dtype, torch.float32)  # a sum can overflow float16
        return (losses.sum(dtype=wide) / counted).to(losses.dtype)


class FenchelYoungLoss(_Criterion):
    """`fenchel_young_loss`, to use in place of `nn.CrossEntropyLoss`.

    Call it with the logits, the target, and any `mask`.

    Args:
        divergence: A name from `nt.DIVERGENCES`, or an `nt.Alpha`.
        lam: The factor λ.
        dim: The axis of the classes.
        weights: Q, the classes' prior, in any scale. By default it is uniform.
        ignore_index: Rows with this class number do not count.
        reduction: "mean" or "sum" over the rows that count, or "none".

    Example:
        >>> ntt.FenchelYoungLoss("kl")(torch.zeros(3, 2), torch.tensor([0, 1, -100]))
        tensor(0.6931)
    """

    def __init__(
        self,
        divergence: DivergenceLike,
        lam: float | Tensor = 1.0,
        dim: int = -1,
        *,
        weights: Tensor | None = None,
        ignore_index: int = -100,
        reduction: Reduction = "mean",
    ) -> None:
        settings = {"divergence": divergence, "lam": lam, "dim": dim, "weights": weights}
        super().__init__(reduction, **settings, ignore_index=ignore_index)

    def forward(self, logits: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
        settings = self.divergence, self.lam, self.dim
        options = {"weights": self.weights, "mask": mask, "ignore_index": self.ignore_index}
        return self._reduce(
            functions.fenchel_young_loss(logits, target, *settings, **options), target
        )


class EntmaxLoss(_Criterion):
    """`entmax_loss`, to use in place of `nn.CrossEntropyLoss`. Call it with logits and target.

    Args:
        alpha: One number above 0.
        dim: The axis of the classes.
        ignore_index: Rows with this class number do not count.
        reduction: "mean" or "sum" over the rows that count, or "none".

    Example:
        >>> ntt.EntmaxLoss(2)(torch.tensor([[1.0, 0.5]]), torch.tensor([0]))
        tensor(0.0625)
    """

    def __init__(
        self,
        alpha: float = 1.5,
        dim: int = -1,
        *,
        ignore_index: int = -100,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(reduction, alpha=alpha, dim=dim, ignore_index=ignore_index)

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        settings = self.alpha, self.dim
        losses = functions.entmax_loss(logits, target, *settings, ignore_index=self.ignore_index)
        return self._reduce(losses, target)
