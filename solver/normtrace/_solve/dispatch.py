"""From a caller's arguments to the kind of problem that is quickest for them."""

from typing import TypeAlias

from numpy.typing import ArrayLike

from normtrace._data import checks
from normtrace._data.batch import Batch
from normtrace._data.checks import Sense
from normtrace._data.inputs import Inputs, accept, is_dask
from normtrace._data.losses import Losses
from normtrace._data.stand_in import StandIn
from normtrace._generators.generator import Generator
from normtrace._solve.gibbs import Gibbs
from normtrace._solve.problem import Problem
from normtrace._solve.rows import Rows
from normtrace._solve.sketched import Sketched
from normtrace.errors import InvalidParameterError, InvalidWeightsError

LossesLike: TypeAlias = ArrayLike | Losses

_NEVER_SKETCHED = 600  # samples: a sketch has about as many nodes
_WORK_WORTH_A_SKETCH = 40_000  # samples × solves


def make_problem(
    losses: LossesLike,
    generator: Generator,
    weights: ArrayLike | None,
    log_weights: ArrayLike | None,
    sense: Sense,
    axis: int | None = None,
    solves: int = 1,
    copy: bool = True,
    keep_single: bool = False,
) -> Problem:
    """For about this many solves. Without `copy`, the problem must not outlive the call.

    With `keep_single`, `Rows` may hold float32 losses, which only `posteriors` can read.
    """
    sign = checks.sign_of(sense)
    if isinstance(losses, Losses) or is_dask(losses):
        if axis not in (None, 0, -1) or getattr(losses, "ndim", 1) > 1:
            raise InvalidParameterError(
                "a Losses or a Dask array is one problem: make it one-dimensional, and omit axis"
            )
        axis = None
    if isinstance(losses, Losses):
        if weights is not None or log_weights is not None:
            raise InvalidWeightsError("a Losses has its own weights: give them when you make it")
        return _of_losses(losses, generator, sign)

    inputs = accept(losses, weights, log_weights, axis, keep_single)
    if axis is None and (inputs.is_large or _is_worth_a_sketch(inputs.values.size, solves)):
        if not inputs.is_large:
            inputs = inputs._replace(values=checks.as_losses(inputs.values))
        return _of_losses(Losses.accepted(inputs, sign, copy), generator, sign)
    return of_batch(Batch.of(inputs, axis, copy, keep_single), generator, sign)


def _is_worth_a_sketch(size: int, solves: int) -> bool:
    return size > _NEVER_SKETCHED and size * solves > _WORK_WORTH_A_SKETCH


def _of_losses(losses: Losses, generator: Generator, sign: float) -> Problem:
    if isinstance(losses, StandIn):
        return losses.problem(generator, sign)
    is_small = len(losses) <= _NEVER_SKETCHED and losses.in_memory
    needs_logs = generator.is_kl and losses.statistics.underflows and not is_dask(losses.values)
    if not (is_small or needs_logs):
        return Sketched(losses, generator, sign)
    logs = losses.log_weights
    given = losses.weights if logs is None else logs
    inputs = Inputs(losses.values, given, logs is not None, losses.labels)
    return of_batch(Batch.of(inputs, None, copy=not losses.in_memory), generator, sign)


def of_batch(batch: Batch, generator: Generator, sign: float) -> Rows:
    needs_logs = batch.true_logs is not None and generator.is_kl
    return (Gibbs if needs_logs else Rows)(batch, generator, sign)
