"""Value at risk, conditional value at risk and entropic value at risk."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._api.tail_results import TailContributions, TailRisk
from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.labels import labels_of
from normtrace._data.losses import Losses
from normtrace._data.table import Table, column_names
from normtrace._data.windows import accept_in_memory
from normtrace._solve.dispatch import LossesLike
from normtrace._tail.samples import make_sets
from normtrace.errors import InvalidLossesError, InvalidParameterError

_LEAST_TAIL = 1e-200


def tail_risk(
    losses: LossesLike | Mapping[Any, ArrayLike],
    tail: ArrayLike = 0.05,
    *,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    axis: int | None = None,
    window: int | None = None,
    step: int = 1,
    min_samples: int | None = None,
) -> TailRisk:
    """VaR, CVaR and EVaR of the losses, for each tail, column and rolling window.

    Args:
        losses: Large is bad, so negate returns. An array, an `nt.Losses`, a pandas Series, or a
            data frame, Arrow table or dict with a set of losses in each column.
        tail: The probability of the tail, such as 0.05 for the worst 5%, or a list of them.
        weights: The samples' probabilities, in any scale. With `window`, they can also be those
            of the places in a window, from the oldest to the newest.
        log_weights: The logs of the weights, in their place.
        axis: The axis of the samples, if the other axes hold separate sets. For a table it
            is 0 by default.
        window: The number of consecutive samples in each rolling window.
        step: How far apart the windows are. The last one always ends with the last sample.
        min_samples: Leaves NaN losses out, and answers NaN for a column or window that has fewer
            samples than this. By default, a NaN that has weight is an error.

    Returns:
        The measures as `var`, `cvar` and `evar`, with the losses' pandas labels if they have any.

    Raises:
        InputError: If an argument is invalid. The message names it.

    Example:
        >>> risk = nt.tail_risk(np.arange(1.0, 101.0), tail=[0.05, 0.01])
        >>> risk.var, risk.cvar
        (array([95., 99.]), array([ 98., 100.]))
    """
    tails, whole = _as_tails(tail), losses if isinstance(losses, Losses) else None
    if _is_plain_table(losses):
        losses, axis = (table := Table(losses)).select(table.names), 0 if axis is None else axis
    inputs, axis = accept_in_memory(losses, weights, log_weights, axis)
    return TailRisk(make_sets(inputs, axis, window, step, min_samples, whole), tails)


def tail_contributions(
    losses: ArrayLike | Mapping[Any, ArrayLike],
    tail: ArrayLike = 0.05,
    *,
    holdings: ArrayLike | Mapping[Any, float] | None = None,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    window: int | None = None,
    step: int = 1,
) -> TailContributions:
    """Each asset's part of a portfolio's VaR, CVaR and EVaR.

    An asset contributes its mean loss under the distribution that attains the measure. That is
    Euler's allocation: its holding times the measure's derivative in that holding.

    Args:
        losses: An array or a data frame, with a row for each sample and a column for each asset.
        tail: The probability of the tail, or a list of them.
        holdings: How much of each asset the portfolio has: a number for each column, or a dict or
            Series by column, which leaves the other columns out. By default it is 1 of each.
        weights: The samples' probabilities, as for `tail_risk`.
        log_weights: The logs of the weights, in their place.
        window: The number of consecutive samples in each rolling window.
        step: How far apart the windows are.

    Returns:
        The contributions as `var`, `cvar` and `evar`, and their sums in `portfolio`.

    Raises:
        InputError: If an argument is invalid. The message names it.

    Example:
        >>> losses = [[1.0, 0.0], [4.0, -1.0], [2.0, 5.0], [0.0, 0.0]]
        >>> nt.tail_contributions(losses, tail=0.5).cvar
        array([3., 2.])
    """
    tails = _as_tails(tail)
    if hasattr(holdings, "items"):
        table, amounts = Table(losses), dict(holdings.items())  # type: ignore[union-attr]
        held = table.in_order(amounts)
        losses, holdings = table.select(held), [amounts[name] for name in held]
    elif _is_plain_table(losses):
        losses = (table := Table(losses)).select(table.names)
    inputs, _ = accept_in_memory(losses, weights, log_weights, 0)
    if inputs.values.ndim != 2 or not inputs.values.shape[1]:
        raise InvalidLossesError(
            "losses must have a row for each sample and a column for each asset, "
            f"not the shape {inputs.values.shape}"
        )
    assets = inputs.values * _as_holdings(holdings, inputs.values.shape[1])
    with np.errstate(all="ignore"):
        portfolio = inputs._replace(values=assets.sum(axis=1), labels=inputs.labels[:1])
    sets = make_sets(portfolio, None, window, step)
    assets[~np.isfinite(portfolio.values)] = 0.0  # such a sample has no weight
    names = inputs.labels[1] if inputs.labels else np.arange(assets.shape[1])
    return TailContributions(sets, tails, assets, names)


def _as_tails(tail: ArrayLike) -> Floats:
    tails = checks.as_floats(tail, "tail").copy()
    if tails.ndim > 1 or not tails.size:
        raise InvalidParameterError(f"tail must be a number or a list, not of shape {tails.shape}")
    valid = (tails >= _LEAST_TAIL) & (tails <= 1)
    checks.require(tails, valid, "tail", "above 0 and at most 1, as in 0.05 for the worst 5%")
    return tails


def _is_plain_table(losses: Any) -> bool:
    """Whether it has named columns, and NumPy cannot be left to read them."""
    return not labels_of(losses) and bool(column_names(losses))


def _as_holdings(holdings: Any, count: int) -> Floats:
    if holdings is None:
        return np.ones(count)
    amounts = checks.as_floats(holdings, "holdings")
    if amounts.shape != (count,):
        raise InvalidParameterError(
            f"holdings have shape {amounts.shape}, but there are {count} assets: give one for each"
        )
    checks.require(amounts, np.isfinite(amounts), "the holding", "finite")
    return amounts
