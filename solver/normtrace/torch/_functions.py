"""The layers and losses, as functions."""

from __future__ import annotations

from torch import Tensor

from normtrace._data.checks import Sense
from normtrace._generators.builtin import DivergenceLike
from normtrace._layers import functions
from normtrace._layers.operands import Operands
from normtrace.torch._operation import TORCH


def posterior(
    losses: Tensor,
    divergence: DivergenceLike,
    lam: float | Tensor,
    dim: int = -1,
    *,
    weights: Tensor | None = None,
    log_weights: Tensor | None = None,
    mask: Tensor | None = None,
    sense: Sense = "min",
) -> Tensor:
    """The P that minimises risk + λ·distance from Q, as `nt.posterior` gives it.

    Args:
        losses: A loss for each sample. +∞ gets no probability, but keeps its weight in Q.
        divergence: A name from `nt.DIVERGENCES`, or an `nt.Alpha`.
        lam: The factor λ: one number, or one for each row.
        dim: The axis of the samples. Each position on the other axes is a row of its own.
        weights: Q, in any scale. By default it is uniform.
        log_weights: The logs of the weights, in their place.
        mask: False for the samples to leave out, as a weight of 0 does.
        sense: "max" favours high values, as for rewards or logits.

    Returns:
        The probabilities, in the shape of the losses. A fully masked row has zeros.

    Raises:
        InputError: If an argument is invalid. The message names it.

    Example:
        >>> losses = torch.tensor([0.0, 1.0, 9.0])
        >>> ntt.posterior(losses, "chi_squared", 1 / 3)
        tensor([0.7500, 0.2500, 0.0000])
    """
    operands = Operands(TORCH, losses, dim)
    operands.weigh(weights, log_weights, mask)
    return functions.posterior(operands, divergence, lam, sense)


def objective(
    losses: Tensor,
    divergence: DivergenceLike,
    lam: float | Tensor,
    dim: int = -1,
    *,
    weights: Tensor | None = None,
    log_weights: Tensor | None = None,
    mask: Tensor | None = None,
    sense: Sense = "min",
) -> Tensor:
    """The least risk + λ·distance from Q: a soft minimum, whose gradient is the posterior.

    Args:
        losses: A loss for each sample. +∞ gets no probability, but keeps its weight in Q.
        divergence: A name from `nt.DIVERGENCES`, or an `nt.Alpha`.
        lam: The factor λ: one number, or one for each row.
        dim: The axis of the samples. Each position on the other axes is a row of its own.
        weights: Q, in any scale. By default it is uniform.
        log_weights: The logs of the weights, in their place.
        mask: False for the samples to leave out, as a weight of 0 does.
        sense: "max" favours high values, as for rewards or logits.

    Returns:
        A value for each row. Under KL it is −λ·log E exp(−L/λ).

    Raises:
        InputError: If an argument is invalid. The message names it.

    Example:
        >>> losses = torch.tensor([0.0, 1.0], requires_grad=True)
        >>> ntt.objective(losses, "chi_squared", 0.5).backward()
        >>> losses.grad
        tensor([0.7500, 0.2500])
    """
    operands = Operands(TORCH, losses, dim)
    operands.weigh(weights, log_weights, mask)
    return functions.objective(operands, divergence, lam, sense)


def entmax(
    logits: Tensor,
    alpha: float | Tensor = 1.5,
    dim: int = -1,
    *,
    mask: Tensor | None = None,
) -> Tensor:
    """α-entmax: softmax at α = 1, sparsemax at α = 2, and sparse for every α above 1.

    Args:
        logits: A score for each sample. −∞ masks one.
        alpha: Above 0: one number, or one for each row or head. It can be learned.
        dim: The axis of the samples. Each position on the other axes is a row of its own.
        mask: False for the samples to leave out.

    Returns:
        The probabilities, in the shape of the logits. A fully masked row has zeros.

    Raises:
        InputError: If an argument is invalid. The message names it.

    Example:
        >>> logits = torch.tensor([1.0, 0.5, -1.0, -np.inf])
        >>> ntt.entmax(logits, 2)
        tensor([0.7500, 0.2500, 0.0000, 0.0000])
    """
    return functions.entmax(Operands(TORCH, logits, dim), alpha, mask)


def fenchel_young_loss(
    logits: Tensor,
    target: Tensor,
    divergence: DivergenceLike,
    lam: float | Tensor = 1.0,
    dim: int = -1,
    *,
    weights: Tensor | None = None,
    log_weights: Tensor | None = None,
    mask: Tensor | None = None,
    ignore_index: int = -100,
) -> Tensor:
    """The classification loss whose gradient is P − target. Under KL it is the cross-entropy.

    P is `posterior(logits, divergence, lam, sense="max")`, and the loss is 0 where P is the target.

    Args:
        logits: A score for each class. −∞ masks one.
        target: A class number for each row, or probabilities in the shape of the logits.
        divergence: A name from `nt.DIVERGENCES`, or an `nt.Alpha`.
        lam: The factor λ: one number, or one for each row.
        dim: The axis of the classes.
        weights: Q, in any scale. By default it is uniform.
        log_weights: The logs of the weights, in their place.
        mask: False for the classes to leave out, as a weight of 0 does.
        ignore_index: A row with this class number has a loss of 0.

    Returns:
        A loss for each row. It is NaN where the target is the number of no class.

    Raises:
        InputError: If an argument is invalid. The message names it.

    Example:
        >>> logits = torch.tensor([0.0, 0.0], requires_grad=True)
        >>> ntt.fenchel_young_loss(logits, torch.tensor(0), "hellinger").backward()
        >>> logits.grad
        tensor([-0.5000,  0.5000])
    """
    operands = Operands(TORCH, logits, dim)
    operands.weigh(weights, log_weights, mask)
    return functions.fenchel_young_loss(operands, target, divergence, lam, ignore_index)


def entmax_loss(
    logits: Tensor,
    target: Tensor,
    alpha: float = 1.5,
    dim: int = -1,
    *,
    ignore_index: int = -100,
) -> Tensor:
    """The Fenchel–Young loss whose gradient is `entmax(logits, alpha)` − target.

    Args:
        logits: A score for each class. −∞ masks one.
        target: A class number for each row, or probabilities in the shape of the logits.
        alpha: One number above 0.
        dim: The axis of the classes.
        ignore_index: A row with this class number has a loss of 0.

    Returns:
        A loss for each row. It is NaN where the target is the number of no class.

    Raises:
        InputError: If an argument is invalid. The message names it.

    Example:
        >>> logits = torch.tensor([1.0, 0.5, -np.inf], requires_grad=True)
        >>> ntt.entmax_loss(logits, torch.tensor(0), 2).backward()
        >>> logits.grad
        tensor([-0.2500,  0.2500,  0.0000])
    """
    return functions.entmax_loss(Operands(TORCH, logits, dim), target, alpha, ignore_index)


def worst_case(
    losses: Tensor,
    divergence: DivergenceLike,
    radius: float | Tensor,
    dim: int = -1,
    *,
    weights: Tensor | None = None,
    log_weights: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The greatest mean loss of any distribution within a divergence of Q.

    Args:
        losses: A loss for each sample.
        divergence: A name from `nt.DIVERGENCES`, or an `nt.Alpha`.
        radius: How far the distribution may be from Q: one number, or one for each row.
        dim: The axis of the samples. Each position on the other axes is a row of its own.
        weights: Q, in any scale. By default it is uniform.
        log_weights: The logs of the weights, in their place.
        mask: False for the samples to leave out, as a weight of 0 does.

    Returns:
        A value for each row. Its gradient is the distribution that attains it.

    Raises:
        InputError: If an argument is invalid. The message names it.

    Example:
        >>> losses = torch.tensor([0.0, 1.0], requires_grad=True)
        >>> ntt.worst_case(losses, "chi_squared", radius=0.25).backward()
        >>> losses.grad
        tensor([0.2500, 0.7500])
    """
    operands = Operands(TORCH, losses, dim)
    operands.weigh(weights, log_weights, mask)
    return functions.worst_case(operands, divergence, radius)


def cvar(
    losses: Tensor,
    tail: float | Tensor,
    dim: int = -1,
    *,
    weights: Tensor | None = None,
    log_weights: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The conditional value at risk: the mean of the greatest losses.

    Args:
        losses: A loss for each sample.
        tail: The share of Q that they make up, such as 0.1: one number, or one for each row.
        dim: The axis of the samples. Each position on the other axes is a row of its own.
        weights: Q, in any scale. By default it is uniform.
        log_weights: The logs of the weights, in their place.
        mask: False for the samples to leave out, as a weight of 0 does.

    Returns:
        A value for each row. The sample on the tail's boundary counts in part.

    Raises:
        InputError: If an argument is invalid. The message names it.

    Example:
        >>> losses = torch.tensor([1.0, 2.0, 3.0, 4.0], requires_grad=True)
        >>> ntt.cvar(losses, tail=0.5).backward()
        >>> losses.grad
        tensor([0.0000, 0.0000, 0.5000, 0.5000])
    """
    operands = Operands(TORCH, losses, dim)
    operands.weigh(weights, log_weights, mask)
    return functions.cvar(operands, tail)
