"""A generator of the caller's own. NumPy evaluates its terms; the rest of the solver is shared."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from normtrace._arrays import Floats, frozen
from normtrace._generators.custom_checks import GRID, Function, at_zero, call, require_consistent
from normtrace._generators.generator import Generator
from normtrace._kernels import integrals
from normtrace._kernels.blocks import Nodes, Terms, scratch
from normtrace._kernels.constants import EPS, FAR, LIFT, PANEL, WIDTH
from normtrace._kernels.integrals import COST, DENSITY, LOG_DENSITY, RATE
from normtrace._kernels.state import PENDING, Points
from normtrace._runtime import threads
from normtrace._runtime.lazy import lazy

_PIECE = 128 * WIDTH  # terms evaluated at once
_NEAR_ONE = 1 / 16
_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(5)
_STEPS, _SHARES = (_GAUSS_NODES + 1) / 2, _GAUSS_WEIGHTS / 2  # on [0, 1]


class _Evaluation(NamedTuple):
    """The generator at some losses. Each is [point, loss]."""

    d: Floats
    log_p: Floats
    p: Floats
    excess: Floats
    rate: Floats
    cost: Floats
    error: Floats  # what the caller's formulas leave in p


class Divergence(Generator):
    """A generator of your own: a strictly convex f with f(1) = 0.

    Each function maps an array to an array. They are checked against each other from x = 0.001 to
    1000, where they must be finite.

    Args:
        f: The generator.
        df: Its derivative, which must be continuous.
        d2f: Its second derivative, which must be positive, but may jump.
        inverse: The inverse of `df`. If it is left out, it is found numerically.
        name: What messages and tables call it.

    Raises:
        InvalidDivergenceError: If the functions do not describe one strictly convex generator.

    Example:
        >>> pearson = nt.Divergence(lambda x: (x - 1) ** 2, lambda x: 2 * (x - 1), lambda x: 2.0)
        >>> nt.posterior([0.0, 1.0], pearson, 1.0)
        array([0.625, 0.375])
    """

    _f: Function
    _df: Function
    _d2f: Function
    _inverse: Function | None
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self,
        f: Function,
        df: Function,
        d2f: Function,
        inverse: Function | None = None,
        name: str = "custom",
    ) -> None:
        require_consistent(f, df, d2f, inverse)
        vars(self).update(_f=f, _df=df, _d2f=d2f, _inverse=inverse)
        shift, floor = float(call(df, np.ones(1))[0]), at_zero(df)
        slopes = call(df, np.array([1e100, 1e150]))
        # The power only guides the search: at a clip it matters near 0, and otherwise at large x.
        curvatures = call(d2f, np.array([1.0, 2.0]) * (1e-3 if floor > -math.inf else 400))
        power = round(1 + math.log2(curvatures[1] / curvatures[0]), 1)
        super().__init__(
            name,
            "the caller's own",
            family=None,
            power=max(power, 0.1) if floor > -math.inf else min(power, 0.0),
            shift=shift,
            slope_at_zero=floor - shift,
            cost_at_zero=at_zero(f) + shift,
            pole=float(slopes[1]) if abs(slopes[1] - slopes[0]) < 1e-9 else math.inf,
            trend=self._trend(shift, floor > -math.inf),
        )

    def _trend(self, shift: float, clipped: bool) -> int:
        """N′ = −Σ q φ(p) / Σ q h, with φ = f′/f″. As Σ q p = 1, the sum keeps one sign if φ keeps
        to one side of some line through (1, 0)."""
        phi = call(self._df, GRID) / call(self._d2f, GRID)
        x, phi = (np.append(GRID, 0.0), np.append(phi, 0.0)) if clipped else (GRID, phi)
        slopes = phi / (x - 1)
        below, above = slopes[x < 1], slopes[x > 1]
        if shift >= 0 and below.max() <= above.min() + 1e-9:
            return -1
        return 1 if shift <= 0 and below.min() >= above.max() - 1e-9 else 0

    def __repr__(self) -> str:
        return f"<Divergence {self.name!r}>"

    @lazy
    def _table(self) -> tuple[Floats, Floats]:
        """Values of f′, and the x that they belong to, dense near 1."""
        x = np.exp(np.sinh(np.linspace(-1, 1, 8001) * math.asinh(700)))
        slopes = call(self._df, x)
        finite = np.isfinite(slopes)
        return np.maximum.accumulate(slopes[finite]), x[finite]

    def _invert(self, t: Floats) -> Floats:
        """The p ≥ 0 at which f′ is t."""
        slopes, grid = self._table
        p = np.where(t <= slopes[0], 0.0, np.inf)
        unknown = np.flatnonzero((t > slopes[0]) & (t < slopes[-1]))
        t = t.reshape(-1)[unknown]
        if self._inverse is not None:
            p.flat[unknown] = np.maximum(call(self._inverse, t), 0.0)
            return p
        above = np.searchsorted(slopes, t)
        low, high = grid[above - 1], grid[above]
        x = low + (high - low) * ((t - slopes[above - 1]) / (slopes[above] - slopes[above - 1]))
        for _ in range(100):  # Newton, kept inside the bracket
            miss = call(self._df, x) - t
            low, high = np.where(miss < 0, x, low), np.where(miss > 0, x, high)
            step = miss / call(self._d2f, x)
            done = (np.abs(miss) <= EPS * np.abs(t)) | (np.abs(step) <= 2 * EPS * x)
            done |= high - low <= 4 * EPS * x
            p.flat[unknown] = x
            if done.all():
                break
            x = np.where((low < x - step) & (x - step < high), x - step, (low + high) / 2)
            x, t, low, high, unknown = x[~done], t[~done], low[~done], high[~done], unknown[~done]
        return p

    def _near_one(self, excess: Floats) -> tuple[Floats, Floats]:
        """f′ and f, centred, as integrals of f″ from 1, which keep the digits of a small p − 1."""
        curvatures = call(self._d2f, 1 + excess[..., None] * _STEPS) * _SHARES
        return excess * curvatures.sum(-1), excess**2 * (curvatures * (1 - _STEPS)).sum(-1)

    def _prefer(self, integral: Floats, direct: Floats) -> Floats:
        """The integral, unless a jump in f″ has spoilt it."""
        return np.where(np.abs(integral - direct) <= self._rounding, integral, direct)

    @lazy
    def _rounding(self) -> float:
        return 8 * EPS * float(abs(self.shift) + call(self._d2f, np.ones(1))[0])

    def _describe(self, points: Points) -> None:
        pivot, y = points.pivot, points.search.y
        with np.errstate(all="ignore"):
            pivot.density = peak = np.exp(y)
            direct = call(self._df, peak) - self.shift
            pivot.slope = self._prefer(self._near_one(np.expm1(y))[0], direct)
            pivot.curvature = peak * call(self._d2f, peak)
            pivot.threshold = direct - self.slope_at_zero

    def _evaluate(self, points: Points, losses: Floats) -> _Evaluation:
        """At each ℓ."""
        self._describe(points)
        lam, pivot, y = points.lam[:, None], points.search.pivot[:, None], points.search.y[:, None]
        peak, centred_slope = points.pivot.density[:, None], points.pivot.slope[:, None]
        with np.errstate(all="ignore"):
            d = np.where(losses == pivot, 0.0, np.minimum((losses - pivot) / lam, FAR))
            slope = call(self._df, peak)
            p = np.where(d == 0, peak, np.where(d == FAR, 0.0, self._invert(slope - d)))
            h = np.nan_to_num(np.where(p > 0, 1 / call(self._d2f, p), 0.0), posinf=0.0)
            excess = np.where(d == 0, np.expm1(y), p - 1)
            cost = np.where(p > 0, call(self._f, p) - self.shift * (p - 1), self.cost_at_zero)
            error = np.where(d == 0, 0.0, EPS / 2 * (np.abs(slope) * h + p))

            near = np.abs(excess) < _NEAR_ONE
            reached, curved = self._near_one(excess[near])
            miss = (centred_slope - d)[near] - reached
            smooth = np.abs(miss) <= self._rounding
            step = np.where(smooth & (d[near] != 0), miss * h[near], 0.0)
            cost[near] = self._prefer(curved + step * (reached + miss / 2), cost[near])
            excess[near] += step
            error[near] *= ~smooth
            log_p = np.where(near, np.log1p(excess), np.log(p))
            rate = np.where(d == 0, peak, points.pivot.curvature[:, None] * h)
        return _Evaluation(d, log_p, p, excess, rate, cost, error)

    def add(
        self, points: Points, losses: Floats, q: Floats, q2: Floats, panels: Floats, clear: bool
    ) -> None:
        """Adds nodes, as `Block` has them, to the sums. Each has one row, or one for each point."""
        at = self._evaluate(points, losses)
        columns = np.broadcast_arrays(
            *Terms(losses, at.d, q, q2, at.p, at.excess, at.rate, at.cost)
        )
        terms = Terms(*frozen(np.stack(columns)))
        integrals.add_terms(points.data, scratch.blocks, terms, panels, clear)
        points.sums.formula_error += (np.abs(q) * at.error).sum(-1)

    def integrate(self, points: Points, nodes: Nodes) -> None:
        pending = np.flatnonzero(points.status == PENDING)
        size, unit = len(nodes.values), nodes.unit
        for part in threads.split(len(pending), len(pending) * min(size, _PIECE) // _PIECE + 1):
            own = points.take(pending[part])
            for start in range(0, max(size, 1) if len(own) else 0, _PIECE):
                piece = slice(start, start + _PIECE)
                losses = nodes.sign * nodes.values[piece] - nodes.origin
                q = unit * (nodes.weights[piece] if len(nodes.weights) else np.ones(1))
                if len(nodes.squares):
                    q2 = (LIFT * unit) * (LIFT * unit * nodes.squares[piece])
                else:
                    q2 = (LIFT * q) ** 2
                panels = frozen(unit * nodes.panel_weights[start // PANEL :])
                self.add(own, losses, q, q2, panels, clear=not start)
            points.put(pending[part], own)

    def terms(
        self, points: Points, values: Floats, sign: float, term: int, out: Floats | None = None
    ) -> Floats:
        out = np.empty((len(points), values.shape[1])) if out is None else out
        for part in threads.split(len(points), min(len(points), out.size // _PIECE) or 1):
            rows = values[part] if len(values) > 1 else values
            at = self._evaluate(points[part], sign * rows - points.samples.least[part, None])
            out[part] = {DENSITY: at.p, RATE: at.rate, LOG_DENSITY: at.log_p, COST: at.cost}[term]
        return out

    def _conjugate(self, t: Floats, log_p: Floats) -> Floats:
        p = np.exp(log_p)
        inside = t * p - (call(self._f, p) - self.shift * (p - 1))
        return np.where(p == 0, -self.cost_at_zero, np.where(p == np.inf, np.inf, inside))
