"""The three measures of some rows of a batch, and the distributions that attain them."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from normtrace._arrays import Floats, Ints, frozen
from normtrace._data.batch import Batch, flat
from normtrace._data.losses import Losses
from normtrace._generators import builtin
from normtrace._kernels.state import Points
from normtrace._runtime import threads
from normtrace._solve import targets
from normtrace._solve.dispatch import make_problem, of_batch
from normtrace._solve.problem import Problem
from normtrace._tail.quantile import MOST_RANKED, select_tails

Measure: TypeAlias = Literal["var", "cvar", "evar"]

_KL = builtin.divergence("kl")
_WORTH_A_SKETCH = 20_000  # samples in a row
# A piece of a batch is solved at once. These bound its points and its table of probabilities.
_MOST_ROWS, _MOST_POINTS, _MOST_SAMPLES = 512, 2048, 1 << 17


def quantile_measures(batch: Batch, rows: Ints, tails: float | Floats) -> tuple[Floats, Floats]:
    """VaR and CVaR of each row, at one tail or at its own.

    Each row needs some weight, and its losses must be finite where they have any.
    """
    size, (var, cvar, own_tails) = batch.values.shape[1], np.empty((3, len(rows)))
    samples, own_tails[:] = (flat(batch.values), flat(batch.weights), size), tails

    def run(part: slice) -> None:
        work = np.empty((2 if batch.weights.size else 1, size)), np.empty(MOST_RANKED)
        starts = rows[part] * batch.stride
        select_tails(*samples, starts, own_tails[part], *work, var[part], cvar[part])

    threads.spread(run, threads.shares(len(rows), size))
    return var, cvar


def tail_distribution(batch: Batch, rows: Ints, tails: float | Floats, var: Floats) -> Floats:
    """The distribution whose mean is CVaR, as [row, sample]. At a tail of 0, it is that of VaR.

    What lies above VaR has its weight over the tail, and the samples at VaR share the rest.
    """
    values, reference, tail = batch.values[rows], batch.reference(rows), np.reshape(tails, (-1, 1))
    beyond = np.where(values > var[:, None], reference / np.where(tail > 0, tail, np.inf), 0.0)
    tied = np.where(values == var[:, None], reference, 0.0)
    tied *= np.maximum(1 - beyond.sum(-1, keepdims=True), 0.0) / tied.sum(-1, keepdims=True)
    return np.add(beyond, tied, out=beyond)


def entropic_measures(batch: Batch, rows: Ints, tails: Floats, whole: Losses | None) -> Floats:
    """EVaR, as [tail, row]. `whole` is the batch's one row, if its sketch is to be shared."""
    table = np.empty((len(tails), len(rows)))

    def run(part: slice) -> None:
        _, points = _worst_cases(batch, rows[part], tails, whole)
        table[:, part] = (0.0 - points.result.risk).reshape(len(tails), -1)

    in_pieces(run, batch, len(rows), len(tails))
    return table


def attaining(batch: Batch, rows: Ints, tail: float, measure: Measure) -> Floats:
    """The distribution whose mean is the measure, as [row, sample], for one piece of rows."""
    if measure == "evar":
        problem, points = _worst_cases(batch, rows, np.array([tail]), None)
        return np.asarray(problem.probabilities(points))
    var, _ = quantile_measures(batch, rows, tail)
    return tail_distribution(batch, rows, tail if measure == "cvar" else 0.0, var)


def in_pieces(task: Callable[[slice], None], batch: Batch, count: int, tails: int = 1) -> None:
    """`task` on each piece of this many rows, if it solves each row at so many tails at once."""
    size = batch.values.shape[1]
    height = 1 if size > _WORTH_A_SKETCH else min(_MOST_ROWS, _MOST_SAMPLES // size)
    height = max(min(height, _MOST_POINTS // max(tails, 1)), 1)
    threads.spread(task, [slice(row, row + height) for row in range(0, count, height)])


def _worst_cases(
    batch: Batch, rows: Ints, tails: Floats, whole: Losses | None
) -> tuple[Problem, Points]:
    """The greatest mean within a KL distance of −log(tail), as [tail, row] flattened."""
    radii = 0.0 - np.log(tails)
    if whole is None and batch.values.shape[1] > _WORTH_A_SKETCH and batch.true_logs is None:
        whole = Losses(*batch.row(int(rows[0])), copy=False, sense="max")
    if whole is not None:
        problem = make_problem(whole, _KL, None, None, "max")
    else:
        problem = of_batch(batch._replace(shape=rows.shape, starts=rows), _KL, -1.0)
        radii = np.broadcast_to(radii[:, None], (len(tails), len(rows)))
    return problem, targets.meet(problem, "distance", frozen(radii), saturate=True)
