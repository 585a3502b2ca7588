"""The table of built-in generators. Their formulas are in `_kernels/formulas/`.

It imports no library, so that the command's help and the service's schemas can list it.
"""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True, repr=False)
class Definition:
    """A generator, held as f(x) = scale·f₀(x) + shift·(x − 1), where f₀′(1) = 0.

    Attributes:
        name: What callers ask for it by.
        formula: f(x), as text.
        family: The file in `_kernels/formulas/` that has the formulas of f₀; None for a caller's.
        power: The a for which f₀′ behaves like x^a at large x, up to constants: 0 for log x, and −1
            for 1 − 1/x. In the α family it is α − 1. Newton's step is taken in p^a, and y is kept
            where p^a is finite. If a clipped generator has a > 0, the search may probe, and then
            takes f₀′ for a power of x near 0 as well.
        cost_at_zero: f₀(0), which may be infinite.
        trend: 1 if N rises with λ for all losses, and −1 if it falls. 0 is always safe: it only
            refuses N as a target. N falls if shift ≥ 0 and f′/f″ is convex.
        scale: See above.
        shift: f′(1).
        slope_at_zero: f₀′(0). Where it is finite, large losses can get a density of exactly 0.
        pole: f′(∞). Where it is finite, a low enough loss would get an infinite density.
        alpha: The α of an `nt.Alpha`, and otherwise None.
    """

    name: str
    formula: str
    _: KW_ONLY
    family: str | None
    power: float
    cost_at_zero: float
    trend: int
    scale: float = 1.0
    shift: float = 0.0
    slope_at_zero: float = -math.inf
    pole: float = math.inf
    alpha: float | None = None


ALPHA_FORMULA = "(x^α − αx + α − 1) / (α(α − 1))"


def alpha_family(alpha: float, scale: float = 1.0, shift: float = 0.0) -> dict[str, Any]:
    power = alpha - 1
    return {
        "family": "alpha",
        "power": power,
        "scale": scale,
        "shift": shift,
        "slope_at_zero": -1 / power if power > 0 else -math.inf,
        "cost_at_zero": 1 / alpha if alpha > 0 else math.inf,
        "pole": shift - scale / power if power < 0 else math.inf,
        "trend": 1 if shift < 0 else -1 if alpha <= 2 else 0,
    }


TABLE = (
    Definition("kl", "x log x", **alpha_family(1.0, shift=1.0)),
    Definition("reverse_kl", "−log x", **alpha_family(0.0, shift=-1.0)),
    Definition(
        "jeffreys", "(x − 1) log x", family="jeffreys", power=0.0, cost_at_zero=math.inf, trend=-1
    ),
    Definition("hellinger", "(1 − √x)²", **alpha_family(0.5, scale=0.5)),
    Definition(
        "jensen_shannon",
        "x log x − (x + 1) log((x + 1)/2)",
        family="jensen_shannon",
        power=-1.0,
        cost_at_zero=math.log(2),
        pole=math.log(2),
        trend=-1,
    ),
    Definition("chi_squared", "(x − 1)²", **alpha_family(2.0, scale=2.0)),
    Definition("neyman", "(x − 1)² / x", **alpha_family(-1.0, scale=2.0)),
    Definition(
        "le_cam",
        "(x − 1)² / (x + 1)",
        family="le_cam",
        power=-2.0,
        slope_at_zero=-3.0,
        cost_at_zero=1.0,
        pole=1.0,
        trend=-1,
    ),
)

DIVERGENCES = {entry.name: entry.formula for entry in TABLE}
"""The name of each built-in generator, with its formula."""
DIVERGENCES["alpha"] = ALPHA_FORMULA
