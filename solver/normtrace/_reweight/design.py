"""From the caller's table and targets to the features and constraints that the search takes."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from normtrace._arrays import Flags, Floats, Ints
from normtrace._data.table import Table, listing
from normtrace._kernels.constants import EPS
from normtrace._reweight.constraints import TOLERANCE, Constraints
from normtrace._reweight.features import Categories, Features
from normtrace._reweight.targets import Target
from normtrace.errors import InvalidFeaturesError, InvalidParameterError, UnreachableTargetError

Key = tuple[Hashable, Hashable | None]  # a column, and one of its categories or None

_SHARES_ROUNDING = 1e-12
_WELL_CENTRED = 30.0  # deviations between a column's mean and 0, up to which its sums keep 1e-12
_WELL_SCALED = 1e100  # either way, so that squares are floats
_WORTH_MERGING = 4  # samples for each possible cell


@dataclass(frozen=True)
class Design:
    """The solver's samples are the table's rows that have weight, with equal ones perhaps merged.

    A feature is (the caller's column − origin)/scale.
    """

    features: Features
    reference: Floats  # Q of the solver's samples
    means: Floats  # of the features under Q,
    scatter: Floats  # and their covariance
    origins: Floats
    scales: Floats
    numbers: dict[Key, int]  # of the features
    kept: Flags | None  # the rows that have weight, unless all do
    cells: Ints | None  # the sample that each of those went into, if they were merged

    def constraints(self, targets: list[Target]) -> Constraints:
        numbers = np.array([self.numbers[t.column, t.category] for t in targets], np.int64)
        scales = self.scales[numbers]
        given = np.array([target.value for target in targets])
        values = (given - self.origins[numbers]) / scales
        deviations = np.sqrt(self.scatter.diagonal()[numbers])
        constant = np.maximum(np.abs(given), np.abs(self.origins[numbers])) / scales
        deviations = np.where(deviations > 0, deviations, np.where(constant > 0, constant, 1.0))
        signs = np.array([-1.0 if target.relation == ">=" else 1.0 for target in targets])
        signed = np.array([target.relation != "=" for target in targets], bool)
        # Far from 0, a target's own last digit is coarser than the tolerance.
        tolerances = np.maximum(TOLERANCE, 4 * EPS * np.abs(given) / scales / deviations)
        return Constraints(numbers, values, signs / deviations, signed, tolerances)

    def in_callers_units(self, means: Floats) -> Floats:
        return self.origins + self.scales * means

    def by_row(self, probabilities: Floats, reference: Floats) -> Floats:
        """P of the table's rows, from that of the solver's samples and Q of the rows."""
        if self.cells is not None:
            probabilities = (probabilities / self.reference).take(self.cells)
            probabilities *= reference if self.kept is None else reference[self.kept]
        if self.kept is None:
            return probabilities
        whole = np.zeros(len(self.kept))
        whole[self.kept] = probabilities
        return whole


def make_design(table: Table, targets: list[Target], reference: Floats) -> Design:
    """`reference` is Q of the table's rows."""
    kept = None if reference.all() else reference > 0
    rows = slice(None) if kept is None else kept
    with_means = {target.column for target in targets if target.category is None}
    names = [name for name in table.names if name in with_means]
    numeric, reference = table.numbers(names)[rows], reference[rows]
    numbers: dict[Key, int] = {(name, None): number for number, name in enumerate(names)}
    categorical, count = [], len(names)
    for column in dict.fromkeys(t.column for t in targets if t.category is not None):
        own = [t for t in targets if t.column == column and t.category is not None]
        places = {name: i for i, name in enumerate(dict.fromkeys(t.category for t in own))}
        categorical.append(_encode(table, own, places, kept))
        numbers |= {(column, name): count + place for name, place in places.items()}
        count += categorical[-1].count

    cells, possible = None, math.prod(column.count for column in categorical)
    if not names and _WORTH_MERGING * possible <= len(reference):
        categorical, reference, cells = _merge_into_cells(categorical, reference)
        numeric = np.empty((len(reference), 0))
    features, origins, scales = Features(numeric, categorical), np.zeros(count), np.ones(count)
    with np.errstate(all="ignore"):
        means = features.totals(reference)
        scatter = features.scatter(reference, means)
    if not _well_conditioned(numeric, means, scatter):
        _require_finite(table, names, numeric, kept)
        numeric, origins[: len(names)], scales[: len(names)] = _standardise(numeric, reference)
        features = Features(numeric, categorical)
        means = features.totals(reference)
        scatter = features.scatter(reference, means)
    return Design(features, reference, means, scatter, origins, scales, numbers, kept, cells)


def _well_conditioned(numeric: Floats, means: Floats, scatter: Floats) -> bool:
    width = numeric.shape[1]
    deviations = np.sqrt(scatter.diagonal()[:width])
    scaled = (deviations > 1 / _WELL_SCALED) & (deviations < _WELL_SCALED)
    return bool((scaled & (np.abs(means[:width]) <= _WELL_CENTRED * deviations)).all())


def _standardise(numeric: Floats, reference: Floats) -> tuple[Floats, Floats, Floats]:
    """A copy with the same digits. Its origin is a sample, so a constant column is exactly 0."""
    origins = numeric[reference.argmax()]
    largest = np.maximum(numeric.max(axis=0), -numeric.min(axis=0))
    scales = np.ldexp(1.0, np.clip(np.frexp(largest)[1], -1000, 1000))
    standard = numeric * (1 / scales)
    standard -= origins / scales
    return standard, origins, scales


def _require_finite(
    table: Table, names: list[Hashable], numeric: Floats, kept: Flags | None
) -> None:
    finite = np.isfinite(numeric)
    if not finite.all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        raise _missing(table, names[column], int(row), kept, f"{numeric[row, column]}")


def _missing(
    table: Table, name: Hashable, sample: int, kept: Flags | None, value: str
) -> InvalidFeaturesError:
    row = sample if kept is None else int(np.flatnonzero(kept)[sample])
    return table.gap_error(name, row, value)


def _encode(
    table: Table, targets: list[Target], places: dict[Hashable, int], kept: Flags | None
) -> Categories:
    """One column. The categories that have no target are one more category together."""
    column = targets[0].column
    codes, distinct = table.categories(column)
    codes = codes if kept is None else codes[kept]
    if codes.min() < 0:
        raise _missing(table, column, int(codes.argmin()), kept, "missing")
    counts = np.bincount(codes, minlength=len(distinct))
    present = [name for name, count in zip(distinct, counts, strict=True) if count]
    _check_shares(targets, present)
    lookup = np.array([places.get(name, len(places)) for name in distinct])
    others = any(name not in places for name in present)
    return Categories(lookup.take(codes), len(places) + others)


def _check_shares(targets: list[Target], present: list[Hashable]) -> None:
    """Refuses what is more likely a slip than a wish."""
    column, known = targets[0].column, set(present)
    for target in targets:
        if target.category not in known and target.value:
            raise UnreachableTargetError(
                f"{target} names a category that no row with weight has: "
                f"the column holds {listing(present)}"
            )
    shares = {target.category: target.value for target in targets if target.relation == "="}
    total, others = math.fsum(shares.values()), [name for name in present if name not in shares]
    if total > 1 + _SHARES_ROUNDING or (total < 1 - _SHARES_ROUNDING and not others):
        raise InvalidParameterError(
            f"the shares of {column!r} sum to {total:.14g}, not 1: divide them by their sum"
        )
    if total >= 1 - _SHARES_ROUNDING and others:
        raise InvalidParameterError(
            f"the shares of {column!r} sum to 1, and leave nothing for {listing(others)}: "
            "give each a share, which is 0 if its rows are to get no weight"
        )


def _merge_into_cells(
    categorical: list[Categories], reference: Floats
) -> tuple[list[Categories], Floats, Ints]:
    """Rows that agree in every category get the same density, so each such cell is one sample."""
    shape, cells = [column.count for column in categorical], np.zeros(len(reference), np.int64)
    for column in categorical:
        cells *= column.count
        cells += column.codes
    weights = Categories(cells, math.prod(shape)).totals(reference)
    occupied = np.flatnonzero(weights)
    merged = map(Categories, np.unravel_index(occupied, shape), shape)
    return list(merged), weights[occupied], (np.cumsum(weights > 0) - 1).take(cells)
