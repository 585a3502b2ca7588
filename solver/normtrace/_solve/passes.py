"""Passes over the shards of a large problem that use its solved points."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from normtrace._arrays import Floats, frozen
from normtrace._data.losses import Losses
from normtrace._data.shard import Shard
from normtrace._generators.generator import Generator
from normtrace._kernels.integrals import DENSITY, LOG_DENSITY
from normtrace._kernels.state import PENDING, Points, SumsArray
from normtrace._runtime import checkpoints, threads
from normtrace._sketch.sketch import Sketch, merge_sketches, sketch
from normtrace._solve.problem import PIECE
from normtrace._solve.terms import conjugates, weighted_sums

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
    points = points.copy()
    for part, piece in _pieces(shard):
        reference = unit if piece.weights is None else unit * piece.weights
        weightless = np.flatnonzero(np.equal(reference, 0))  # they can lie past the pole
        for index, row in enumerate(out[:, part]):
            checkpoints.pause()
            point = points[index : index + 1]
            generator.terms(point, piece.values[None], sign, DENSITY, row[None])
            row[weightless] = 0
            row *= reference


def log_densities(
    generator: Generator, points: Points, sign: float, shard: Shard, out: Floats
) -> None:
    points = points.copy()
    for index, row in enumerate(out):
        checkpoints.pause()
        generator.terms(points[index : index + 1], shard.values[None], sign, LOG_DENSITY, row[None])
    if shard.weights is not None:
        out[:, shard.weights == 0] = -np.inf


def total_conjugates(
    generator: Generator, lams: Floats, betas: Floats, sign: float, shard: Shard
) -> Floats:
    """Σ w f*(−(β + L)/λ), for each pair of λ and β."""
    sums = np.zeros(lams.size)
    for _, piece in _pieces(shard):
        weights = np.ones(len(piece.values)) if piece.weights is None else piece.weights
        for index, (lam, beta) in enumerate(zip(lams.ravel(), betas.ravel(), strict=True)):
            terms = conjugates(generator, sign * piece.values, lam, beta)
            sums[index] += weighted_sums(weights, terms)
    return sums


def squared_deviations(mean: float, scale: float, unit: float, shard: Shard) -> Floats:
    """Σ q·D² and Σ q²·D², where D = (L − mean)/scale."""
    values, weights = shard.finite
    q = unit * weights if len(weights) else unit
    terms = q * ((values - mean) / scale) ** 2
    return np.array([terms.sum(), (q * terms).sum()])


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
    points, unverified = points.copy(), np.arange(len(points))
    points.status = PENDING
    if not generator.clipped:
        task = partial(_sketch_reweighted, sign, losses.statistics.least(sign))
        nodes = losses.storage.fold(task, merge_sketches, column).fine
        generator.integrate(points, nodes._replace(unit=unit))
        unverified = np.flatnonzero(~(points.errors.excess <= 1e-12 * points.sums.mass))
    if len(unverified):
        exact = partial(_sum_reweighted, generator, points.take(unverified), sign, unit)
        points.sums.mass[unverified] = losses.storage.fold(exact, SumsArray.merge, column).mass
    return points.sums.mass


def _reweighted(shard: Shard, column: Floats) -> Shard:
    factors = np.maximum(column[:, 0], 0.0)
    return Shard(shard.values, factors if shard.weights is None else shard.weights * factors)


def _sketch_reweighted(sign: float, least: float, shard: Shard, column: Floats) -> Sketch:
    return sketch(*_reweighted(shard, column).finite, sign, least, squares=False)


def _sum_reweighted(
    generator: Generator, points: Points, sign: float, unit: float, shard: Shard, column: Floats
) -> SumsArray:
    return _reweighted(shard, column).sums(generator, points, sign, unit)
