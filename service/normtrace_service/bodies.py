"""Library results as reply bodies, for the routes and the command line alike.

The models in `questions` describe them. They are built as plain dictionaries of arrays because
that is many times faster than building models, and needs no web framework.
"""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np
import orjson
from numpy.typing import ArrayLike, NDArray

import normtrace as nt
from normtrace.errors import PrecisionError

Body = dict[str, Any]
Floats = NDArray[np.float64]

_PIECE = 1 << 18


def encode(body: object) -> bytes:
    """JSON, with numbers that are not finite as null: see `finite` for where that is wrong."""
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY, default=np.ndarray.tolist)


def finite(name: str, numbers: ArrayLike) -> ArrayLike:
    """Guard a field in which null has no meaning, so that an overflow cannot pass for one."""
    if not np.isfinite(numbers).all():
        raise PrecisionError(f"`{name}` is not a finite float64; rescale the input")
    return numbers


def curve_body(
    dataset: str | None, curve: nt.Curve, points: nt.Solution, *, cached: bool = False
) -> Body:
    """The reply of /v1/curve, where `points` is `curve.at(lambdas)`."""
    assert points.diagnostics is not None
    return {
        **_heading(dataset, points),
        "lambdas": points.lam,
        **{name: getattr(points, name) for name in (*nt.FIELDS, "standard_error")},
        "why_withheld": reasons(points.why_withheld),
        "lambda_star": curve.lambda_star,
        "cached": cached,
        "diagnostics": asdict(points.diagnostics),
    }


def solution_body(dataset: str | None, solution: nt.Solution) -> Body:
    """The reply of /v1/calibrate, and the start of every other reply at a single λ."""
    return {**_heading(dataset, solution), **_point(solution)}


def bounds_body(dataset: str | None, bounds: nt.RiskBounds) -> Body:
    """The reply of /v1/bounds."""
    return {
        "dataset": dataset,
        **_generator(bounds.lower),
        "radius": finite("radius", bounds.radius),
        "lower": _point(bounds.lower),
        "upper": _point(bounds.upper),
    }


def reasons(sentences: Any) -> str | None:
    """The distinct ones among a solution's `why_withheld`, as one text."""
    return "; ".join(filter(None, dict.fromkeys(np.ravel(sentences).tolist()))) or None


def _point(solution: nt.Solution) -> Body:
    reached, why = solution.reached, reasons(solution.why_withheld)
    return solution.to_dict() | {"reached": reached, "why_withheld": why}


def _heading(dataset: str | None, solution: nt.Solution) -> Body:
    return {"dataset": dataset, **_generator(solution), "sense": solution.sense}


def distribution(probabilities: Floats, losses: Floats, top_k: int | None) -> Body:
    """Every probability, or the `top_k` largest with their samples; ties go to the lower index."""
    if top_k is None:
        return {"probabilities": probabilities}
    step = max(top_k, _PIECE)  # A piece at a time, since ranking copies what it ranks.
    starts = range(0, len(probabilities), step)
    best = np.concatenate([at + _largest(probabilities[at : at + step], top_k) for at in starts])
    indices = best[_largest(probabilities[best], top_k)]
    return {"probabilities": probabilities[indices], "indices": indices, "losses": losses[indices]}


def _largest(numbers: Floats, count: int) -> NDArray[np.intp]:
    """Their indices, largest first."""
    rank = max(len(numbers) - count, 0)
    least_kept = np.partition(numbers, rank)[rank]
    above = np.flatnonzero(numbers > least_kept)
    tied = np.flatnonzero(numbers == least_kept)[: count - len(above)]
    return np.concatenate([above[np.argsort(-numbers[above], kind="stable")], tied])


def _generator(solution: nt.Solution) -> Body:
    return {"divergence": solution.divergence.name, "alpha": solution.divergence.alpha}
