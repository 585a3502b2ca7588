"""From a target to the λ that reaches it."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from normtrace._api.solution import Solution
from normtrace._data import checks
from normtrace._data.checks import Sense
from normtrace._data.labels import align_to_rows
from normtrace._generators import builtin
from normtrace._generators.builtin import DivergenceLike
from normtrace._solve import effective_samples as weighted_count
from normtrace._solve import shared as shared_lambda
from normtrace._solve import targets
from normtrace._solve.dispatch import LossesLike, make_problem
from normtrace.errors import InvalidParameterError, NotInvertibleError


def calibrate(
    losses: LossesLike,
    divergence: DivergenceLike,
    *,
    distance: ArrayLike | None = None,
    ess_fraction: ArrayLike | None = None,
    effective_samples: ArrayLike | None = None,
    risk: ArrayLike | None = None,
    normalization: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    sense: Sense = "min",
    axis: int | None = None,
    unreachable: Literal["raise", "nearest"] = "raise",
    shared: bool = False,
) -> Solution:
    """Chooses λ so that one field of the posterior has the value that you want.

    Give exactly one of the five targets, as a number or an array.

    Args:
        losses: An array with a loss for each sample, or an `nt.Losses`. +∞ masks a sample.
        divergence: A name from `nt.DIVERGENCES`, an `nt.Alpha` or an `nt.Divergence`.
        distance: The divergence of P from Q.
        ess_fraction: The effective sample size, as a fraction of Q's.
        effective_samples: The effective number of samples, 1 / Σ P². Under uneven weights several
            λ can give it, and the largest is chosen.
        risk: The mean loss under P.
        normalization: N.
        weights: Q, in any scale. By default it is uniform.
        log_weights: The logs of the weights, in their place.
        sense: "max" favours high values, and so reaches a risk above the mean.
        axis: The axis of the samples. Each position on the other axes is then a problem of its
            own, with its own λ, and the target broadcasts to them.
        unreachable: With "nearest", a target that no λ meets is no error. It gets the solution
            that comes nearest, whose `reached` is false.
        shared: Finds one λ for all the rows, at which the mean of their distances is `distance`.

    Returns:
        The solution at that λ, which is its field `lam`.

    Raises:
        UnreachableTargetError: If no λ gives the target. The message has the reachable range.
        NotInvertibleError: If several λ may give this `normalization`.
        InputError: For any other invalid argument, as `solve` does.

    Example:
        >>> half = nt.calibrate([0.0, 1.0, 2.0, 3.0], "kl", effective_samples=2)
        >>> round(half.lam, 4), round(half.ess_fraction, 4)
        (0.9423, 0.5)
        >>> rows = [[1.0, 1.0], [0.0, 5.0]]  # no P differs from Q on the first
        >>> nt.calibrate(rows, "kl", distance=0.1, axis=1, unreachable="nearest").reached
        array([False,  True])
        >>> nt.calibrate(rows, "kl", distance=0.1, axis=1, shared=True).distance.round(12)
        array([0. , 0.2])
    """
    generator = builtin.divergence(divergence)
    name, given = checks.one_of(
        distance=distance,
        ess_fraction=ess_fraction,
        effective_samples=effective_samples,
        risk=risk,
        normalization=normalization,
    )
    wanted = checks.as_floats(align_to_rows(given, losses, axis, name), name)
    checks.require(wanted, np.isfinite(wanted), name, "finite")
    if unreachable not in ("raise", "nearest"):
        raise InvalidParameterError(
            f"unreachable must be 'raise' or 'nearest', not {unreachable!r:.40}"
        )
    if shared and (name != "distance" or wanted.ndim):
        raise InvalidParameterError(
            "shared=True meets the mean distance of the rows: give distance, as one number"
        )
    if name == "normalization" and not generator.trend:
        raise NotInvertibleError(
            f"N is not monotone in λ for {generator.label}, so one value can come from several λ: "
            "calibrate by distance, ess_fraction or risk instead"
        )
    solves = targets.TYPICAL_SOLVES * wanted.size
    problem = make_problem(losses, generator, weights, log_weights, sense, axis, solves)
    problem.require_target(name)
    wanted, nearest = problem.broadcast(wanted, name), unreachable == "nearest"
    if shared and wanted.size:
        points = shared_lambda.meet(problem, float(wanted.flat[0]), nearest)
        return Solution(problem, points, wanted.shape)
    if name == "effective_samples" and problem.weighted:
        checks.require(wanted, wanted > 0, name, "positive")
        return Solution(problem, weighted_count.meet(problem, wanted, nearest), wanted.shape)
    return Solution(problem, targets.meet(problem, name, wanted, nearest=nearest), wanted.shape)
