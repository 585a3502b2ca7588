"""The built-in generators, by name."""

from __future__ import annotations

from functools import lru_cache
from typing import TypeAlias

from normtrace._data import checks
from normtrace._generators.generator import Generator
from normtrace._generators.table import ALPHA_FORMULA, DIVERGENCES, TABLE, alpha_family
from normtrace.errors import InvalidParameterError, UnknownDivergenceError

MAX_ALPHA = 100.0
_NAMED = {entry.name: Generator(**vars(entry)) for entry in TABLE}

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
        super().__init__("alpha", ALPHA_FORMULA, alpha=alpha, **alpha_family(alpha))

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
