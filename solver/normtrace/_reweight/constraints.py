"""The targets as the search takes them: in units of their columns' deviations under Q."""

from dataclasses import dataclass

import numpy as np

from normtrace._arrays import Flags, Floats, Ints

TOLERANCE = 1e-10


@dataclass(frozen=True)
class Constraints:
    """Each holds where unit·(mean of its feature − value) is 0, or at most 0 if it is signed."""

    features: Ints
    values: Floats
    units: Floats  # ±1 / the feature's deviation under Q
    signed: Flags
    tolerances: Floats

    def __getitem__(self, chosen: Ints) -> "Constraints":
        return Constraints(*(column[chosen] for column in vars(self).values()))

    def misses(self, means: Floats) -> Floats:
        return self.units * (means[self.features] - self.values)

    def per_feature(self, multipliers: Floats, count: int) -> Floats:
        """The multipliers in the features' own units."""
        return np.asarray(np.bincount(self.features, multipliers * self.units, count), float)

    def hessian(self, scatter: Floats) -> Floats:
        return scatter[self.features][:, self.features] * self.units * self.units[:, None]
