"""The two ways in which a problem is solved: on its samples as they are, or through its sketch."""

from typing import TypeAlias

from numpy.typing import ArrayLike

from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.checks import Sense
from normtrace._data.losses import Losses, is_dask, is_mapped
from normtrace._generators.divergences import Generator
from normtrace._solve.base import Problem
from normtrace._solve.rows import Rows
from normtrace._solve.sketched import Sketched
from normtrace.errors import InvalidParameterError, InvalidWeightsError

__all__ = ["LossesLike", "Problem", "Rows", "Sketched", "pose"]

LossesLike: TypeAlias = ArrayLike | Losses

_NEVER_SKETCHED = 600  # samples: a sketch has about as many nodes
_WORK_WORTH_A_SKETCH = 40_000  # samples × solves


def pose(
    losses: LossesLike,
    generator: Generator,
    weights: ArrayLike | None,
    sense: Sense,
    axis: int | None = None,
    solves: int = 1,
    copy: bool = True,
) -> Problem:
    """The problem in the form that is quickest for about this many solves."""
    sign = checks.sign_of(sense)
    if isinstance(losses, Losses) or is_dask(losses):
        if axis not in (None, 0, -1) or getattr(losses, "ndim", 1) > 1:
            raise InvalidParameterError(
                "a Losses or a Dask array is one problem: make it one-dimensional, and omit axis"
            )
    elif axis is not None:
        return Rows.along(axis, losses, weights, generator, sign, copy)

    if isinstance(losses, Losses):
        if weights is not None:
            raise InvalidWeightsError("a Losses has its own weights: give them when you make it")
        if len(losses) <= _NEVER_SKETCHED and losses.in_memory:
            return Rows.single(losses.values, losses.weights, generator, sign, copy=False)
        return Sketched(losses, generator, sign)
    if not (is_dask(losses) or is_mapped(losses)):
        values: Floats = checks.as_losses(losses)
        if values.size <= _NEVER_SKETCHED or values.size * solves <= _WORK_WORTH_A_SKETCH:
            return Rows.single(values, weights, generator, sign, copy)
        losses = values
    return Sketched(Losses(losses, weights, copy=copy, sense=sense), generator, sign)
