"""One face for both of SciPy's univariate distributions, `stats.norm()` and `stats.Normal()`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from normtrace._arrays import Floats
from normtrace.errors import InvalidParameterError


class Univariate:
    def __init__(self, distribution: Any, role: str, others: str = "") -> None:
        self.distribution, self._classic = distribution, hasattr(distribution, "ppf")
        try:
            medians = self.quantile(0.5)
        except (AttributeError, TypeError):
            raise InvalidParameterError(
                f"{role} must be a univariate SciPy distribution with its parameters, such as "
                f"scipy.stats.norm(0, 1){others and ', or '}{others}; not {distribution!r:.60}"
            ) from None
        if not np.isfinite(medians).all():
            raise InvalidParameterError(
                f"{role} has parameters that SciPy rejects, such as a scale that is not positive"
            )

    def _call(self, classic: str, modern: str, argument: ArrayLike) -> Floats:
        with np.errstate(all="ignore"):
            method = getattr(self.distribution, classic if self._classic else modern)
            return np.asarray(method(argument), np.float64)

    def quantile(self, probability: ArrayLike) -> Floats:
        return self._call("ppf", "icdf", probability)

    def upper_quantile(self, probability: ArrayLike) -> Floats:
        return self._call("isf", "iccdf", probability)

    def log_density(self, x: ArrayLike) -> Floats:
        return self._call("logpdf", "logpdf", x)

    def log_mass(self, x: ArrayLike) -> Floats:
        return self._call("logpmf", "logpmf", x)

    @property
    def discrete(self) -> bool:
        if self._classic:
            family = getattr(self.distribution, "dist", self.distribution)
            return isinstance(family, stats.rv_discrete)
        # Not from the mass, which recurses without end on a truncated or folded distribution.
        return any(
            kind.__name__ == "DiscreteDistribution" for kind in type(self.distribution).mro()
        )

    def centred(self) -> tuple["Univariate", float]:
        """Without its `loc`, and that. Near an end at 0, a density keeps all its digits."""
        frozen = self.distribution
        if not hasattr(frozen, "kwds"):
            return self, 0.0
        names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        parameters = dict(zip(names, frozen.args, strict=False)) | frozen.kwds
        if not (loc := float(parameters.pop("loc", 0.0))):
            return self, 0.0
        return Univariate(frozen.dist(**parameters), "the distribution"), loc

    def landmarks(self, count: int) -> Floats:
        """Quantiles. Each part of a mixture gives its own, however little weight it has."""
        parts = [self.distribution, *getattr(self.distribution, "components", ())]
        steps = np.arange(1, count) / count
        return np.concatenate([Univariate(own, "a component").quantile(steps) for own in parts])
