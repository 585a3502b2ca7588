"""A few hundred weighted nodes that stand for any number of samples, at every λ.

Each octave of ℓ = L − least is cut into four panels, and each panel's samples are replaced by
weights on 24 Chebyshev points. For any F, the error in Σ w F(ℓ) is then at most the sum over panels
of their weight times twice the error of F's interpolant there, plus that of its degree-7
interpolant on a thirty-second of the panel. Where F is analytic away from ℓ ≤ 0, both are below
rounding. `_kernels.integrals` estimates that error for every sum, and no answer is taken on trust.
"""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from normtrace._arrays import Floats, Ints, frozen
from normtrace._kernels import bins, chebyshev
from normtrace._kernels.blocks import Nodes, scratch
from normtrace._kernels.constants import PANEL, WIDTH
from normtrace._runtime.lazy import lazy

QUARTERS = 4
LEAST_SQUARABLE = 1e-150  # the square of a lighter weight is lost
_FROM_MOMENTS = chebyshev.from_moments(bins.BINS // QUARTERS, bins.MOMENTS)
_FROM_QUARTERS = chebyshev.from_subpanels(QUARTERS)
_LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True, eq=False)
class Sketch:
    """Of the finite samples. A channel is the weights, and for weighted samples their squares."""

    least: float
    at_least: Floats  # [channel]
    exponents: Ints  # [octave], ascending, as float64 stores them
    masses: Floats  # [channel, octave, quarter, node]
    panel_weights: Floats  # [octave, quarter]: the weight that each panel answers for

    @property
    def nbytes(self) -> int:
        return 4 * self.masses.nbytes  # with the nodes that are made from it

    @lazy
    def other_weight(self) -> float:
        return float(self.masses[0].sum())

    @lazy
    def mean(self) -> float:
        """Of ℓ."""
        return self._average(self.coarse.values)

    @property
    def deviation(self) -> float:
        """Of ℓ. Infinite or NaN if its square overflows."""
        with np.errstate(all="ignore"):
            return math.sqrt(abs(self._average((self.coarse.values - self.mean) ** 2)))

    def _average(self, values: Floats) -> float:
        return float((self.coarse.weights / (self.at_least[0] + self.other_weight) * values).sum())

    @lazy
    def fine(self) -> Nodes:
        return self._nodes(self.masses, self.panel_weights)

    @lazy
    def coarse(self) -> Nodes:
        """One panel an octave: a quarter of the work, and nearly always enough."""
        masses = _project(self.masses, _FROM_QUARTERS)
        return self._nodes(
            masses.reshape(len(masses), -1, 1, PANEL), self.panel_weights.sum(1)[:, None]
        )

    @lazy
    def positive(self) -> Nodes:
        """Roughly the same with no negative weight, so that a kink cannot upset a prediction."""
        masses = np.maximum(self.masses[:1], 0)
        masses /= np.maximum(masses.sum(-1, keepdims=True), 5e-324)
        # Not `panel_weights`, which after a merge is only an upper bound.
        totals = np.maximum(self.masses[:1].sum(-1, keepdims=True), 0)
        nodes = self._nodes(masses * totals, self.panel_weights)
        return Nodes(nodes.values, nodes.weights)

    def _nodes(self, masses: Floats, panel_weights: Floats) -> Nodes:
        """The nodes of the occupied panels, then the one at ℓ = 0."""
        parts = panel_weights.shape[1]
        octave, part = np.nonzero(panel_weights)
        exponents = self.exponents[octave, None]
        fractions = (exponents > 0) + (part[:, None] + chebyshev.POSITIONS) / parts
        with np.errstate(over="ignore"):
            losses = np.minimum(np.ldexp(fractions, np.maximum(exponents, 1) - 1023), _LARGEST)
        weights, *squares = (
            frozen(np.append(channel[octave, part], least))
            for channel, least in zip(masses, self.at_least, strict=False)
        )
        squared = squares[0] if squares else weights  # without weights, w² = w = 1
        return Nodes(
            frozen(np.append(losses, 0.0)), weights, squared, frozen(panel_weights[octave, part])
        )


def _project(rows: Floats, matrix: Floats) -> Floats:
    flat = frozen(rows.reshape(-1, len(matrix)))
    out = np.zeros((len(flat), PANEL))
    bins.project(flat, matrix, out)
    return out.reshape(len(rows), math.prod(rows.shape[1:]) // len(matrix), PANEL)


def _tables(channels: int, slots: int) -> Floats:
    """Uninitialised recent and settled sums, each bin's on one cache line."""
    size = 2 * channels * slots * bins.BINS * bins.MOMENTS
    memory = np.empty(size + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][:size].reshape(2, channels, -1, bins.MOMENTS)


class _Scratch(threading.local):
    """Each thread keeps its tables: faulting in fresh ones can take as long as filling them."""

    def __init__(self) -> None:
        self.tables = _tables(2, 24)


_scratch = _Scratch()


def sketch(
    values: Floats, weights: Floats, sign: float, least: float, squares: bool = True
) -> Sketch:
    """Of finite samples whose sign·values are at least `least`, in one pass.

    `weights` may be NONE.
    """
    channels = 2 if squares and len(weights) else 1
    slots, rows = np.full(bins.AT_ORIGIN + 1, -1), np.empty(WIDTH, np.int64)
    tables, done = _scratch.tables[:, :channels], 0
    while True:
        samples = values[done:], weights[done:], sign, least
        done += bins.accumulate(*samples, slots, tables[0], tables[1], scratch.blocks, rows)
        if done == len(values):
            break
        full, tables = tables, _tables(channels, 2 * tables.shape[2] // bins.BINS)
        tables[:, :, : full.shape[2]] = full

    exponents, origin = np.flatnonzero(slots[:-1] >= 0), slots[-1]
    recent, settled = tables[:, :, : (len(exponents) + (origin >= 0)) * bins.BINS]
    moments = np.add(recent, settled, out=settled).reshape(channels, -1, bins.BINS, bins.MOMENTS)
    at_least = moments[:, origin, 0, 0].copy() if origin >= 0 else np.zeros(channels)
    masses = np.array([_project(own, _FROM_MOMENTS)[slots[exponents]] for own in moments])
    return Sketch(least, at_least, exponents, masses, masses[0].sum(-1))


def _rebase(sketches: Sequence[Sketch], least: float, channels: int) -> Sketch:
    """Sketches the nodes of sketches whose own least is higher.

    Their panels are no wider than the new ones that they overlap, so the new error estimates cover
    them too, provided that each end of an old panel carries its share of its weight.
    """
    values, loads = [], []
    for part in sketches:
        nodes = part.fine
        ends = np.zeros((len(nodes.panel_weights), PANEL))
        ends[:, 0] = ends[:, -1] = nodes.panel_weights / 2
        with np.errstate(over="ignore"):
            values.append(np.minimum(nodes.values + (part.least - least), _LARGEST))
        loads.append([np.append(ends, part.at_least[0]), nodes.weights, nodes.squares])
    losses = frozen(np.concatenate(values))
    bounds, *binned = (
        sketch(losses, frozen(load), 1.0, 0.0, squares=False)
        for load in np.hstack(loads)[: channels + 1]
    )
    masses = np.concatenate([channel.masses for channel in binned])
    # A panel that holds only inner nodes of an old one must stay occupied.
    panel_weights = np.maximum(bounds.panel_weights, np.abs(masses[0]).max(-1))
    return Sketch(least, np.zeros(channels), bounds.exponents, masses, panel_weights)


def merge_sketches(sketches: Sequence[Sketch]) -> Sketch:
    """The sketch of the union. Those with the lowest least add exactly, panel by panel."""
    least = min(part.least for part in sketches)
    channels = max(len(part.masses) for part in sketches)
    aligned = [part for part in sketches if part.least == least]
    if higher := [part for part in sketches if least < part.least < math.inf]:
        aligned.append(_rebase(higher, least, channels))
    if len(aligned) == 1 and len(aligned[0].masses) == channels:
        return aligned[0]
    exponents = np.unique(np.concatenate([part.exponents for part in aligned]))
    at_least = np.zeros(channels)
    masses = np.zeros((channels, len(exponents), QUARTERS, PANEL))
    panel_weights = np.zeros((len(exponents), QUARTERS))
    for part in aligned:
        octaves = np.searchsorted(exponents, part.exponents)
        at_least += part.at_least
        masses[:, octaves] += part.masses
        panel_weights[octaves] += part.panel_weights
    return Sketch(least, at_least, exponents, masses, panel_weights)
