"""The table of built-in generators. Their formulas are in `_kernels/formulas/`."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, TypeAlias

from normtrace._data import checks
from normtrace._generators.generator import POWER_FAMILY, Generator
from normtrace._kernels.formulas import family_named
from normtrace.errors import InvalidParameterError, UnknownDivergenceError

MAX_ALPHA = 100.0
_ALPHA_FORMULA = "(x^α − αx + α − 1) / (α(α − 1))"


def _alpha_family(alpha: float, scale: float = 1.0, shift: float = 0.0) -> dict[str, Any]:
    power = alpha - 1
    return {
        "family": POWER_FAMILY,
        "power": power,
        "scale": scale,
        "shift": shift,
        "slope_at_zero": -1 / power if power > 0 else -math.inf,
        "cost_at_zero": 1 / alpha if alpha > 0 else math.inf,
        "pole": shift - scale / power if power < 0 else math.inf,
        "trend": 1 if shift < 0 else -1 if alpha <= 2 else 0,
    }


# `Generator` explains each entry's arguments.
_TABLE = (
    Generator("kl", "x log x", **_alpha_family(1.0, shift=1.0)),
    Generator("reverse_kl", "−log x", **_alpha_family(0.0, shift=-1.0)),
    Generator("jeffreys", "(x − 1) log x", family_named("jeffreys"), power=0.0),
    Generator("hellinger", "(1 − √x)²", **_alpha_family(0.5, scale=0.5)),
    Generator(
        "jensen_shannon",
        "x log x − (x + 1) log((x + 1)/2)",
        family_named("jensen_shannon"),
        power=-1.0,
        cost_at_zero=math.log(2),
        pole=math.log(2),
    ),
    Generator("chi_squared", "(x − 1)²", **_alpha_family(2.0, scale=2.0)),
    Generator("neyman", "(x − 1)² / x", **_alpha_family(-1.0, scale=2.0)),
    Generator(
        "le_cam",
        "(x − 1)² / (x + 1)",
        family_named("le_cam"),
        power=-2.0,
        slope_at_zero=-3.0,
        cost_at_zero=1.0,
        pole=1.0,
    ),
)
_NAMED = {generator.name: generator for generator in _TABLE}

DIVERGENCES = {generator.name: generator.formula for generator in _TABLE}
"""The name of each built-in generator, with its formula."""
DIVERGENCES["alpha"] = _ALPHA_FORMULA

DivergenceLike: TypeAlias = str | Generator


class Alpha(Generator):
    """The Cressie–Read or Tsallis generator, (x^α − αx + α − 1) / (α(α − 1)).

    At α = 1 and α = 0 it is taken by its limits, which give the posteriors of KL and of reverse
    KL. Above α = 1 it is clipped: large losses can get a probability of exactly 0.

    Args:
        alpha: A number from −100 to 100.

    Raises:
        InvalidParameterError: If it is outside that range.

    Example:
        >>> nt.posterior([0.0, 0.5, 9.0], nt.Alpha(2), 1 / 3)
        array([0.75, 0.25, 0.  ])
    """

    def __init__(self, alpha: float) -> None:
        alpha = checks.as_number(alpha, "alpha")
        if abs(alpha) > MAX_ALPHA:
            raise InvalidParameterError(
                f"alpha is {alpha:g}: it must be between −{MAX_ALPHA:g} and {MAX_ALPHA:g}"
            )
        super().__init__("alpha", _ALPHA_FORMULA, alpha=alpha, **_alpha_family(alpha))

    def __repr__(self) -> str:
        return f"Alpha({self.alpha})"


_shared_alpha = lru_cache(maxsize=64)(Alpha)


def divergence(name: DivergenceLike, alpha: float | None = None) -> Generator:
    """The built-in generator with this name. Every question takes the name itself, too.

    Args:
        name: One of `nt.DIVERGENCES`. A `Generator` is returned as it is.
        alpha: The α of the divergence "alpha". No other takes one.

    Returns:
        The generator.

    Raises:
        UnknownDivergenceError: If no generator has that name.
        InvalidParameterError: If `alpha` is missing for "alpha", or given for another.

    Example:
        >>> nt.divergence("alpha", 1.5)
        Alpha(1.5)
    """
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
