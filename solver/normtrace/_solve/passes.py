"""Passes over the shards of a large problem that use its solved points."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from normtrace._arrays import Floats, frozen
from normtrace._data.losses import Losses
from normtrace._data.shard import Shard, merge_sums
from normtrace._generators.divergences import Generator
from normtrace._kernels import records
from normtrace._kernels.records import Points
from normtrace._runtime import checkpoints, threads
from normtrace._sketch.sketch import Sketch, merge_sketches, sketch
from normtrace._solve.base import PIECE, weighted_sums

_POINTS_WORTH_REWEIGHTING = 12


def add(parts: list[Floats]) -> Floats:
    return np.sum(parts, axis=0)  # type: ignore[no-any-return]


def _pieces(shard: Shard) -> Iterator[tuple[slice, Shard]]:
    for part in threads.split(len(shard.values), len(shard.values) // PIECE + 1):
        yield (
            part,
            Shard(shard.values[part], None if shard.weights is None else shard.weights[part]),
        )


def probabilities(
    generator: Generator, points: Points, sign: float, unit: float, shard: Shard, out: Floats
) -> None:
    points = records.copy(points)
    for part, piece in _pieces(shard):
        reference = unit if piece.weights is None else unit * piece.weights
        weightless = np.flatnonzero(np.equal(reference, 0))  # they can lie past the pole
        for index, row in enumerate(out[:, part]):
            checkpoints.pause()
            point = points[index : index + 1]
            generator.terms(point, piece.values[None], sign, records.DENSITY, row[None])
            row[weightless] = 0
            row *= reference


def totals(function: Callable[..., Floats], sets: list[Any], sign: float, shard: Shard) -> Floats:
    """Σ w·function(sign·L, *set), for each set of parameters."""
    sums = np.zeros(len(sets))
    for _, piece in _pieces(shard):
        weights = np.ones(len(piece.values)) if piece.weights is None else piece.weights
        sums += [weighted_sums(weights, function(sign * piece.values, *own)) for own in sets]
    return sums


def means(
    losses: Losses, generator: Generator, points: Points, sign: float, unit: float, columns: Any
) -> Floats:
    """Σ P·column, as [point, column].

    That sum is the mass of the same density under the weights w·column. So for many points, each
    column's positive and negative parts are sketched or sorted like any other weights.
    """
    if len(points) < _POINTS_WORTH_REWEIGHTING or not abs(columns).max() < 1e100:
        task = partial(_means_directly, generator, points, sign, unit)
        return losses.storage.fold(task, add, columns)
    result = np.zeros((len(points), columns.shape[1]))
    for index in range(columns.shape[1]):
        for part in (1.0, -1.0):
            column = part * columns[:, index : index + 1]
            if column.max() > 0:
                result[:, index] += part * _masses(losses, generator, points, sign, unit, column)
    return result


def _means_directly(
    generator: Generator, points: Points, sign: float, unit: float, shard: Shard, columns: Floats
) -> Floats:
    sums = np.zeros((len(points), columns.shape[1]))
    for part, piece in _pieces(shard):
        own, row = frozen(columns[part].T), np.empty((1, len(piece.values)))
        for index in range(len(points)):
            probabilities(generator, points[index : index + 1], sign, unit, piece, row)
            sums[index] += weighted_sums(row, own)
    return sums


def _masses(
    losses: Losses, generator: Generator, points: Points, sign: float, unit: float, column: Any
) -> Floats:
    """The mass at each point under the weights w·max(column, 0)."""
    points, unsure = records.copy(points), np.arange(len(points))
    points["status"] = records.PENDING
    if not generator.clipped:
        task = partial(_sketch_reweighted, sign, losses.survey.least(sign))
        nodes = losses.storage.fold(task, merge_sketches, column).fine
        generator.integrate(points, nodes._replace(unit=unit))
        unsure = np.flatnonzero(~(points["excess_doubt"] <= 1e-12 * points["mass"]))
    if len(unsure):
        exact = partial(_sum_reweighted, generator, records.take(points, unsure), sign, unit)
        records.sums_of(points)[unsure] = losses.storage.fold(exact, merge_sums, column)
    return points["mass"]


def _reweighted(shard: Shard, column: Floats) -> Shard:
    factors = np.maximum(column[:, 0], 0.0)
    return Shard(shard.values, factors if shard.weights is None else shard.weights * factors)


def _sketch_reweighted(sign: float, least: float, shard: Shard, column: Floats) -> Sketch:
    return sketch(*_reweighted(shard, column).finite, sign, least, squares=False)


def _sum_reweighted(
    generator: Generator, points: Points, sign: float, unit: float, shard: Shard, column: Floats
) -> Floats:
    return _reweighted(shard, column).sums(generator, points, sign, unit)
