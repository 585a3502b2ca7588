"""The built-in generators by name. Their formulas are in `kernels.generators`."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from normtrace._arrays import Floats, frozen
from normtrace._data import checks
from normtrace._kernels import integrals, records
from normtrace._kernels.records import POINT, Nodes, Points, scratch
from normtrace._runtime.lazy import lazy
from normtrace.errors import InvalidParameterError, UnknownDivergenceError

MAX_ALPHA = 100.0


@dataclass(frozen=True, repr=False)
class Generator:
    """The f of an f-divergence: scale·f₀(x) + shift·(x − 1), where f₀′(1) = 0."""

    name: str
    formula: str
    family: int
    power: float  # α − 1, or the power of x that f′ resembles
    scale: float = 1.0
    shift: float = 0.0
    floor: float = -math.inf  # f₀′(0)
    empty_cost: float = math.inf  # f₀(0)
    pole: float = math.inf  # f′(∞), of f itself
    trend: int = -1  # N rises with λ (1), falls (−1) or can do both (0)
    alpha: float | None = None

    @property
    def label(self) -> str:
        return self.name if self.alpha is None else f"alpha = {self.alpha:.15g}"

    @property
    def clipped(self) -> bool:
        """Whether large losses get a density of exactly 0 at small λ."""
        return self.floor > -math.inf

    def __repr__(self) -> str:
        return f"divergence({self.name!r})"

    def conjugate(self, t: ArrayLike) -> Any:
        """f*(t) = sup over x ≥ 0 of t·x − f(x). It is +∞ past the pole."""
        slopes = checks.as_floats(t, "t")
        checks.require(slopes, ~np.isnan(slopes), "t", "a number")
        centred = (slopes.reshape(-1) - self.shift) / self.scale
        at_one = self.points(np.ones(1) / self.scale, y=0.0)
        log_p = self.terms(at_one, centred[None], -1.0, records.LOG_DENSITY)[0]
        with np.errstate(all="ignore"):
            values = self.scale * self._conjugate(centred, log_p).reshape(slopes.shape) + self.shift
        return np.where((slopes > self.pole) | (slopes == np.inf), np.inf, values)[()]

    def _conjugate(self, t: Floats, log_p: Floats) -> Floats:
        """f₀*(t) from log p. As t·p − f(p), it would cancel near the pole."""
        if self.family == records.JEFFREYS:
            return np.expm1(log_p) + log_p
        if self.family == records.JENSEN_SHANNON:
            return np.log1p(np.expm1(log_p) / 2)
        if self.family == records.LE_CAM:
            half = np.tanh(log_p / 2)
            return np.asarray(half * (2 + half))
        alpha = self.power + 1
        return np.expm1(alpha * log_p) / alpha if alpha else log_p

    @lazy
    def _template(self) -> Floats:
        point = np.zeros(1, POINT)
        for name in ("family", "power", "scale", "shift", "floor", "empty_cost"):
            point[name] = getattr(self, name)
        point["y"] = np.nan
        return records.table_of(point)

    def points(self, lams: Floats, **fields: ArrayLike) -> Points:
        """A pending point for each λ of a one-dimensional array."""
        points = self._template.repeat(len(lams), axis=0).view(POINT).reshape(-1)
        points["lam"] = lams
        for name, value in fields.items():
            points[name] = value
        return points

    def integrate(self, points: Points, nodes: Nodes) -> None:
        """Fills in the sums of the pending points."""
        integrals.integrate(points, scratch.block, *nodes)

    def describe(self, points: Points) -> None:
        """Fills in what holds at the pivots of the pending points, and clears their sums."""
        self.integrate(points, Nodes(records.NONE, records.NONE))

    def terms(
        self, points: Points, values: Floats, sign: float, term: int, out: Floats | None = None
    ) -> Floats:
        """A term at each loss, [point, loss]. `values` has one row, or a row for each point."""
        out = np.empty((len(points), values.shape[1])) if out is None else out
        integrals.sample_terms(points, scratch.block, frozen(values), sign, term, out)
        return out

    def log_peaks(self, points: Points) -> Floats:
        """log p at each point's least loss. That is y, unless the pivot has moved."""
        return self.terms(points, points["least"][:, None], 1.0, records.LOG_DENSITY)[:, 0]


def _alpha_family(alpha: float, scale: float = 1.0, shift: float = 0.0) -> dict[str, Any]:
    power = alpha - 1
    return {
        "family": records.ALPHA,
        "power": power,
        "scale": scale,
        "shift": shift,
        "floor": -1 / power if power > 0 else -math.inf,
        "empty_cost": 1 / alpha if alpha > 0 else math.inf,
        "pole": shift - scale / power if power < 0 else math.inf,
        "trend": 1 if shift < 0 else -1 if alpha <= 2 else 0,
    }


_ALPHA_FORMULA = "(x^α − αx + α − 1) / (α(α − 1))"


class Alpha(Generator):
    """The Cressie–Read or Tsallis generator, by its limits at α = 0 and 1."""

    def __init__(self, alpha: float) -> None:
        alpha = checks.as_number(alpha, "alpha")
        if abs(alpha) > MAX_ALPHA:
            raise InvalidParameterError(
                f"alpha is {alpha:g}: it must be between −{MAX_ALPHA:g} and {MAX_ALPHA:g}"
            )
        super().__init__("alpha", _ALPHA_FORMULA, alpha=alpha, **_alpha_family(alpha))

    def __repr__(self) -> str:
        return f"Alpha({self.alpha})"


_NAMED = {
    generator.name: generator
    for generator in (
        Generator("kl", "x log x", **_alpha_family(1.0, shift=1.0)),
        Generator("reverse_kl", "−log x", **_alpha_family(0.0, shift=-1.0)),
        Generator("jeffreys", "(x − 1) log x", records.JEFFREYS, 0.0),
        Generator("hellinger", "(1 − √x)²", **_alpha_family(0.5, scale=0.5)),
        Generator(
            "jensen_shannon",
            "x log x − (x + 1) log((x + 1)/2)",
            records.JENSEN_SHANNON,
            -1.0,
            empty_cost=math.log(2),
            pole=math.log(2),
        ),
        Generator("chi_squared", "(x − 1)²", **_alpha_family(2.0, scale=2.0)),
        Generator("neyman", "(x − 1)² / x", **_alpha_family(-1.0, scale=2.0)),
        Generator(
            "le_cam",
            "(x − 1)² / (x + 1)",
            records.LE_CAM,
            -2.0,
            floor=-3.0,
            empty_cost=1.0,
            pole=1.0,
        ),
    )
}
DIVERGENCES = {name: generator.formula for name, generator in _NAMED.items()}
DIVERGENCES["alpha"] = _ALPHA_FORMULA

DivergenceLike: TypeAlias = str | Generator
_shared_alpha = lru_cache(maxsize=64)(Alpha)


def divergence(name: DivergenceLike, alpha: float | None = None) -> Generator:
    """The generator with this name. Only "alpha" takes `alpha`, and it needs one."""
    if name == "alpha":
        if alpha is None:
            raise InvalidParameterError(
                "the alpha divergence needs a value of alpha, such as 1.5: in Python, Alpha(1.5)"
            )
        return _shared_alpha(checks.as_number(alpha, "alpha"))
    generator = _NAMED.get(name) if isinstance(name, str) else name
    if not isinstance(generator, Generator):
        raise UnknownDivergenceError(
            f"unknown divergence {name!r:.40}: choose one of {', '.join(DIVERGENCES)}"
        )
    if alpha is not None:
        raise InvalidParameterError(
            f"{generator.name} takes no alpha: leave it out, or choose the divergence 'alpha'"
        )
    return generator
