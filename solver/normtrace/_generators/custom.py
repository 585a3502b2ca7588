"""A generator of the caller's own. NumPy evaluates its terms; the rest of the solver is shared."""

import math

import numpy as np

from normtrace._arrays import Floats, frozen
from normtrace._generators.custom_checks import GRID, Function, at_zero, call, require_consistent
from normtrace._generators.divergences import Generator
from normtrace._kernels import integrals, records
from normtrace._kernels.records import EPS, FAR, WIDTH, Nodes, Points, scratch
from normtrace._runtime import threads
from normtrace._runtime.lazy import lazy

_PIECE = 128 * WIDTH  # terms evaluated at once
_NEAR_ONE = 1 / 16
_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(5)
_STEPS, _SHARES = (_GAUSS_NODES + 1) / 2, _GAUSS_WEIGHTS / 2  # on [0, 1]


class Divergence(Generator):
    """A strictly convex f with f(1) = 0, given with its first two derivatives.

    Each function maps an array to an array. `inverse` inverts df, and is found numerically if it is
    left out. f″ may jump, but f′ must be continuous.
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
            records.CUSTOM,
            max(power, 0.1) if floor > -math.inf else min(power, 0.0),
            shift=shift,
            floor=floor - shift,
            empty_cost=at_zero(f) + shift,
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
        with np.errstate(all="ignore"):
            points["peak"] = peak = np.exp(points["y"])
            direct = call(self._df, peak) - self.shift
            points["level"] = self._prefer(self._near_one(np.expm1(points["y"]))[0], direct)
            points["gain"] = peak * call(self._d2f, peak)
            points["reach"] = direct - self.floor

    def _terms(self, points: Points, losses: Floats) -> dict[str, Floats]:
        """At each ℓ, as [point, loss]."""
        self._describe(points)
        lam, pivot, y, peak, level, gain = (
            points[name][:, None] for name in ("lam", "pivot", "y", "peak", "level", "gain")
        )
        with np.errstate(all="ignore"):
            d = np.where(losses == pivot, 0.0, np.minimum((losses - pivot) / lam, FAR))
            slope = call(self._df, peak)
            p = np.where(d == 0, peak, np.where(d == FAR, 0.0, self._invert(slope - d)))
            h = np.nan_to_num(np.where(p > 0, 1 / call(self._d2f, p), 0.0), posinf=0.0)
            excess = np.where(d == 0, np.expm1(y), p - 1)
            cost = np.where(p > 0, call(self._f, p) - self.shift * (p - 1), self.empty_cost)
            fuzz = np.where(d == 0, 0.0, EPS / 2 * (np.abs(slope) * h + p))

            near = np.abs(excess) < _NEAR_ONE
            reached, curved = self._near_one(excess[near])
            miss = (level - d)[near] - reached
            smooth = np.abs(miss) <= self._rounding
            step = np.where(smooth & (d[near] != 0), miss * h[near], 0.0)
            cost[near] = self._prefer(curved + step * (reached + miss / 2), cost[near])
            excess[near] += step
            fuzz[near] *= ~smooth
            log_p = np.where(near, np.log1p(excess), np.log(p))
            rate = np.where(d == 0, peak, gain * h)
        return {
            "d": d,
            "log_p": log_p,
            "p": p,
            "excess": excess,
            "rate": rate,
            "cost": cost,
            "fuzz": fuzz,
        }

    def add(self, points: Points, losses: Floats, q: Floats, q2: Floats, bulk: Floats) -> None:
        """Adds nodes to the sums. Each array has one row, or a row for each point."""
        terms = self._terms(points, losses)
        columns = (losses, terms["d"], q, q2, *(terms[name] for name in records.TERMS))
        table = frozen(np.stack(np.broadcast_arrays(*columns), axis=1))
        integrals.add_terms(points, scratch.block, table, bulk)
        points["fuzz"] += (np.abs(q) * terms["fuzz"]).sum(-1)

    def integrate(self, points: Points, nodes: Nodes) -> None:
        pending = np.flatnonzero(points["status"] == records.PENDING)
        size = len(nodes.values)
        for part in threads.split(len(pending), len(pending) * min(size, _PIECE) // _PIECE + 1):
            own = records.take(points, pending[part])
            records.clear_sums(own)
            self._describe(own)
            for start in range(0, size if len(own) else 0, _PIECE):
                piece = slice(start, start + _PIECE)
                q = nodes.unit * (nodes.weights[piece] if len(nodes.weights) else np.ones(1))
                q2 = nodes.unit**2 * nodes.squares[piece] if len(nodes.squares) else q * q
                losses = nodes.sign * nodes.values[piece] - nodes.origin
                self.add(
                    own, losses, q, q2, frozen(nodes.unit * nodes.bulk[start // records.PANEL :])
                )
            points[pending[part]] = own

    def terms(
        self, points: Points, values: Floats, sign: float, term: int, out: Floats | None = None
    ) -> Floats:
        out = np.empty((len(points), values.shape[1])) if out is None else out
        name = {records.DENSITY: "p", records.LOG_DENSITY: "log_p", records.COST: "cost"}[term]
        for part in threads.split(len(points), min(len(points), out.size // _PIECE) or 1):
            rows = values[part] if len(values) > 1 else values
            out[part] = self._terms(points[part], sign * rows - points["least"][part, None])[name]
        return out

    def _conjugate(self, t: Floats, log_p: Floats) -> Floats:
        p = np.exp(log_p)
        inside = t * p - (call(self._f, p) - self.shift * (p - 1))
        return np.where(p == 0, -self.empty_cost, np.where(p == np.inf, np.inf, inside))
