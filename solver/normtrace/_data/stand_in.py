"""A `Losses` whose weighted values only stand in for Q."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NoReturn

from normtrace._data.losses import Losses
from normtrace._sketch.sketch import Sketch
from normtrace.errors import InvalidLossesError

if TYPE_CHECKING:
    from normtrace._generators.generator import Generator
    from normtrace._solve.problem import Problem


class StandIn(Losses, ABC):
    """It makes its own problems, which know how far its values can be trusted."""

    @abstractmethod
    def problem(self, generator: Generator, sign: float) -> Problem:
        """For the solver."""

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise InvalidLossesError(
            "this stands for Q itself, and is no array: for plain samples, give its .values, with "
            "log_weights=its .log_weights"
        )

    def _both_sketches(self) -> dict[float, Sketch]:
        raise InvalidLossesError(
            f"{self!r} stands for Q itself, and a sketch would forget where it stops being right: "
            "for a plain sample, use nt.Losses(data.values, log_weights=data.log_weights)"
        )
