"""The range of λ over which a posterior changes."""

from __future__ import annotations

from numpy.typing import ArrayLike

from normtrace._data.checks import Sense
from normtrace._generators import builtin
from normtrace._generators.builtin import DivergenceLike
from normtrace._solve.dispatch import LossesLike, make_problem
from normtrace._solve.span import TYPICAL_POINTS


def default_span(
    losses: LossesLike,
    divergence: DivergenceLike,
    *,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    sense: Sense = "min",
) -> tuple[float, float]:
    """The span that `trace` chooses when it is given none.

    Args:
        losses: An array with a loss for each sample, or an `nt.Losses`.
        divergence: A name from `nt.DIVERGENCES`, an `nt.Alpha` or an `nt.Divergence`.
        weights: Q, in any scale. By default it is uniform.
        log_weights: The logs of the weights, in their place.
        sense: "max" favours high values.

    Returns:
        The λ at which P is within 1% of the point mass on the best loss, and that at which it is
        within 1% of Q.

    Raises:
        InputError: As `solve` does.

    Example:
        >>> np.round(nt.default_span([0.0, 1.0], "kl"), 1)
        array([ 0.2, 71.9])
    """
    generator = builtin.divergence(divergence)
    problem = make_problem(
        losses, generator, weights, log_weights, sense, solves=TYPICAL_POINTS, copy=False
    )
    return problem.natural_span()
