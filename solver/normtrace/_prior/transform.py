"""A SciPy prior as a map from standard normal coordinates, where every prior looks the same."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

from normtrace._arrays import Flags, Floats
from normtrace._prior.distributions import Univariate
from normtrace.errors import InvalidParameterError

Map = Callable[[Floats], Floats]
# Past these, a tail's probability underflows; and the normal log density has too few digits.
_QUANTILE_REACH, _NORMAL_REACH = 37.0, 1e6
_MULTIVARIATE_NORMAL = type(stats.multivariate_normal())


class Transform:
    """Takes [n, dimension] standard normal draws to as many draws from the prior."""

    def __init__(self, prior: Any) -> None:
        parts = list(prior) if isinstance(prior, list | tuple) else [prior]
        if not parts:
            raise InvalidParameterError("the prior is an empty list: give a distribution")
        sizes, self._maps, reaches = zip(*map(_block, parts), strict=True)
        self.reach: Floats = np.repeat(reaches, sizes)  # of each coordinate
        self.discrete: Flags = np.repeat(list(map(_is_discrete, parts)), sizes)
        self.dimension: int = sum(sizes)
        self._cuts = np.cumsum(sizes)[:-1]

    def __call__(self, z: Floats) -> Floats:
        blocks = [own(part) for own, part in zip(self._maps, np.hsplit(z, self._cuts), strict=True)]
        return np.hstack(blocks) if len(blocks) > 1 else blocks[0]


def _is_discrete(prior: Any) -> bool:
    return not isinstance(prior, _MULTIVARIATE_NORMAL) and Univariate(prior, "a prior").discrete


def _block(prior: Any) -> tuple[int, Map, float]:
    if isinstance(prior, _MULTIVARIATE_NORMAL):
        variances, axes = np.linalg.eigh(prior.cov)
        root = (axes * np.sqrt(np.maximum(variances, 0.0))).T
        return len(root), lambda z: z @ root + prior.mean, _NORMAL_REACH
    law = Univariate(prior, "a prior", "multivariate_normal, or a list of such distributions")
    medians = law.quantile(0.5)
    if medians.ndim > 1 or not medians.size:
        raise InvalidParameterError(
            f"the prior's parameters have shape {medians.shape}: make them one-dimensional, "
            "and reshape each model inside the loss"
        )
    family = getattr(prior, "dist", prior)
    if isinstance(family, type(stats.norm) | stats.Normal):
        deviations = prior.std() if hasattr(prior, "std") else prior.standard_deviation()
        return medians.size, lambda z: z * deviations + medians, _NORMAL_REACH
    if isinstance(family, type(stats.uniform) | stats.Uniform):
        return medians.size, partial(_uniform, *prior.support()), _QUANTILE_REACH
    return medians.size, partial(_through_quantiles, law), _QUANTILE_REACH


def _uniform(low: Floats, high: Floats, z: Floats) -> Floats:
    margin = (high - low) * special.ndtr(-np.abs(z))
    return np.where(z < 0, low + margin, high - margin)


def _through_quantiles(law: Univariate, z: Floats) -> Floats:
    """Each tail is read from its own end, where its probabilities have all their digits."""
    tail = np.maximum(special.ndtr(-np.abs(z)), 1e-320)  # at 0, a discrete law leaves its support
    # SciPy spends no time on a NaN.
    lower, upper = np.where(z < 0, tail, np.nan), np.where(z < 0, np.nan, tail)
    return np.where(z < 0, law.quantile(lower), law.upper_quantile(upper))
