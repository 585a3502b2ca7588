"""The probabilities of rows, without the sums that a solution's other fields need."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from normtrace._arrays import Floats, Reals, frozen
from normtrace._kernels import entmax, rows, softmax
from normtrace._kernels.blocks import scratch
from normtrace._runtime import threads
from normtrace._solve.problem import PIECE
from normtrace._solve.rows import Rows


def posteriors(problem: Rows, lams: Floats, dtype: DTypeLike) -> Any:
    """As [point, sample], for a λ a row or many λ on one row. The losses may be float32."""
    flat, out = frozen(lams.ravel()), np.empty((lams.size, problem.size), dtype)
    height = max(PIECE // problem.size, 1)

    def run(part: slice) -> int:
        """Returns the first point that is invalid or failed, or −1."""
        is_native = problem.values.dtype == out.dtype
        if is_native and _fill_directly(
            problem, _rows(problem.values, part), flat[part], out[part]
        ):
            return -1
        # In pieces that fit the cache, so that float32 needs no float64 copy of the whole.
        for start in range(part.start, part.stop, height):
            piece = slice(start, min(start + height, part.stop))
            values, own = frozen(_rows(problem.values, piece)), out[piece]
            table = own if own.dtype == np.float64 else np.empty(own.shape)
            if is_native or not _fill_directly(problem, values, flat[piece], table):
                weights = _rows(problem.weights, piece)
                if (failed := _fill_by_search(problem, values, weights, flat[piece], table)) >= 0:
                    return start + failed
            if table is not own:
                own[:] = table
        return -1

    for index in threads.spread(run, threads.shares(lams.size, problem.size + 100)):
        if index >= 0:
            problem.refuse(index if problem.shape else 0, flat[index])
    return out


def _rows(table: Floats, part: slice) -> Floats:
    return table[part] if len(table) > 1 else table


def _fill_directly(problem: Rows, values: Reals, lams: Floats, out: Reals) -> bool:
    """Returns whether a kernel with no search could answer."""
    generator, sign = problem.generator, problem.sign
    covered = generator.is_power and entmax.covers(generator.power)
    if not covered or problem.weighted or len(out) != len(values):
        return False
    mus = generator.scale * lams
    if generator.is_kl and out.dtype == np.float32:
        return softmax.softmax_rows(values, sign, mus, out)
    return entmax.entmax_rows(values, sign, generator.power, mus, *problem.work(), out)


def _fill_by_search(
    problem: Rows, values: Floats, weights: Floats, lams: Floats, out: Floats
) -> int:
    out[:] = 0
    point, data = problem.generator.points(lams[:1]), (values, weights, problem.sign, lams)
    return rows.posterior_rows(point.data, scratch.blocks, *data, *problem.work(), out)
