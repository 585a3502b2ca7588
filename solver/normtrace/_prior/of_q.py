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

    def equivalent_draws(self) -> float:
        raise InvalidParameterError(
            f"{self.source!r} is not a sample, so it has no confidence interval: give a radius, or "
            "the sample_size that the interval is for"
        )
