"""An empirical Rademacher complexity, and the bound on true risk that follows from it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._data import checks
from normtrace.errors import InvalidParameterError


@dataclass(frozen=True)
class Complexity:
    """An empirical Rademacher complexity, E sup ⟨w, Σ σᵢXᵢ⟩/n over random signs σ.

    Attributes:
        value: An upper bound on it or, if there are `draws`, an estimate of it.
        size: n, the number of data points.
        standard_error: Of an estimate.
        draws: How many sets of signs an estimate averaged over.
        observed: The range that the class's losses take on the data, where that is known.

    Example:
        >>> float(nt.rademacher.Complexity(0.05, size=1000))
        0.05
    """

    value: float
    size: int  # n, the number of data points
    standard_error: float = 0.0
    draws: int | None = None
    observed: tuple[float, float] | None = None  # a range that the class takes on the data

    def __float__(self) -> float:
        return self.value


def risk_bound(
    empirical_risk: ArrayLike,
    complexity: Complexity,
    *,
    loss_range: tuple[float, float],
    confidence: float = 0.95,
) -> Any:
    """A bound on true risk that holds, with this confidence, for the whole class at once.

    With δ = 1 − confidence and c the width of the range, it is
    empirical risk + 2·complexity + 3c √(log(2/δ) / 2n), by symmetrisation and two uses of
    McDiarmid's inequality. An estimate takes a third, over its signs: δ is then split in three, and
    the complexity is raised by c √(2 log(3/δ) / (n·draws)). The class must not depend on the data.

    Args:
        empirical_risk: The mean loss on the data of a member of the class, or an array of them.
        complexity: The class's, from a closed form or an estimate.
        loss_range: The least and the greatest loss that any model can have on any data point.
        confidence: The probability with which the bound holds.

    Returns:
        The bound for each empirical risk. It is at most the top of the range.

    Raises:
        InvalidParameterError: If a risk or an observed loss is outside `loss_range`.

    Example:
        >>> complexity = nt.rademacher.Complexity(0.02, size=10_000)
        >>> round(nt.rademacher.risk_bound(0.1, complexity, loss_range=(0, 1)), 3)
        0.181
    """
    if not isinstance(complexity, Complexity):
        raise InvalidParameterError(
            "complexity must come from a bound or an estimate; "
            "for a plain number, give Complexity(value, size) with the number of data points"
        )
    ends = checks.as_floats(loss_range, "loss_range")
    if ends.shape != (2,) or not -math.inf < ends[0] <= ends[1] < math.inf:
        raise InvalidParameterError("loss_range must be a finite pair (low, high) with low ≤ high")
    low, high = float(ends[0]), float(ends[1])
    width = high - low
    least, most = low - 1e-9 * width, high + 1e-9 * width
    if complexity.observed and (complexity.observed[0] < least or complexity.observed[1] > most):
        raise InvalidParameterError(
            "the losses run from {:g} to {:g}, outside loss_range: ".format(*complexity.observed)
            + "give a range that holds for every model and data point"
        )
    if not 0 < checks.as_number(confidence, "confidence") < 1:
        raise InvalidParameterError(f"confidence is {confidence:g}: it must be between 0 and 1")
    risks = checks.as_floats(empirical_risk, "empirical_risk")
    checks.require(risks, (risks >= least) & (risks <= most), "empirical_risk", "inside loss_range")

    surprise = math.log((3 if complexity.draws else 2) / (1 - confidence))
    value = complexity.value
    if complexity.draws:
        value += width * math.sqrt(2 * surprise / (complexity.size * complexity.draws))
    gap = 2 * value + 3 * width * math.sqrt(surprise / (2 * complexity.size))
    bounds = np.minimum(risks + gap, high)
    return bounds if bounds.ndim else float(bounds)
