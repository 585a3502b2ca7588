"""What problems on Q itself have in common."""

from abc import abstractmethod
from typing import Any

import numpy as np

from normtrace._arrays import Floats
from normtrace._data.stand_in import StandIn
from normtrace._kernels.state import Points
from normtrace._solve.problem import Problem
from normtrace.errors import InvalidParameterError


class OfQ(Problem):
    source: StandIn
    stands_in = True
    _critical_lam: Any  # below which there is an atom

    @abstractmethod
    def errors(self, points: Points) -> Floats: ...

    def standard_errors(self, points: Points) -> tuple[Floats, list[str | None]]:
        return self.errors(points)[0], [None] * len(points)

    def field_errors(self, points: Points) -> Floats:
        return self.errors(points)[1:]

    def mirrored(self) -> Any:
        return self.source.problem(self.generator, -self.sign)

    def require_answers(self, lams: Floats) -> None:
        points = self.points(lams)
        self.solve(points)
        self.require_solved(points)

    def require_exact_dual(self, lams: Floats, betas: Floats) -> None:
        self.require_answers(np.unique(lams))
        super().require_exact_dual(lams, betas)

    def mean_conjugate(self, lams: Floats, betas: Floats) -> Floats:
        return super().mean_conjugate(lams, self._off_the_atom(lams, betas))  # type: ignore[safe-super]

    def _off_the_atom(self, lams: Floats, betas: Floats) -> Floats:
        """Moves a β that is on the pole just inside it: Q has no mass where the atom's node is."""
        if not self._critical_lam:
            return betas
        least, reach = (
            self.points(lams).samples.least.reshape(lams.shape),
            lams * self.generator.pole,
        )
        blur = 4 * np.spacing(np.abs(least) + np.abs(reach) + self.generator.scale * lams)
        return np.where(np.abs(betas + least + reach) <= blur, blur - least - reach, betas)

    def equivalent_draws(self) -> float:
        raise InvalidParameterError(
            f"{self.source!r} is not a sample, so it has no confidence interval: give a radius, or "
            "the sample_size that the interval is for"
        )
