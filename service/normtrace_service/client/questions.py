"""The calls that ask a question. Each is a method of both clients."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

import normtrace as nt
from normtrace.errors import InputError
from normtrace_service.bodies import Floats
from normtrace_service.client.arrays import Source, ask, given, json_of, question, vector, vectors
from normtrace_service.client.results import Bounds, Curve, Density, Point, Row
from normtrace_service.client.steps import Call

Sense = Literal["min", "max"]
Unreachable = Literal["raise", "nearest"]


def curve(
    losses: Source,
    divergence: str,
    lambdas: ArrayLike | None = None,
    *,
    span: tuple[float, float] | None = None,
    num: int | None = None,
    values: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    alpha: float | None = None,
    sense: Sense = "min",
) -> Call[Curve]:
    """At `lambdas`, or at `num` λ over `span`. `expected` is the mean of `values` under P."""
    fields: dict[str, Any] = {"divergence": divergence, "alpha": alpha, "sense": sense}
    if lambdas is not None:
        fields["lambdas"] = vector(lambdas, "lambdas")
    if span is not None or num is not None:
        start, stop = (None, None) if span is None else span
        fields["range"] = given({"start": start, "stop": stop, "num": num})
    if isinstance(values, str):
        fields["values_dataset"], values = values, None
    response = yield from ask(
        "curve", fields, losses, weights=weights, log_weights=log_weights, values=values
    )
    return Curve.from_body(json_of(response))


def export_curve(
    losses: Source,
    divergence: str,
    span: tuple[float, float] | None = None,
    *,
    tolerance: float | None = None,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    alpha: float | None = None,
    sense: Sense = "min",
) -> Call[nt.ExportedCurve]:
    """The whole function over `span`. Call it for N at any λ, with no further request."""
    fields: dict[str, Any] = {"divergence": divergence, "alpha": alpha, "sense": sense}
    fields["tolerance"] = tolerance
    if span is not None:
        start, stop = span
        fields["range"] = given({"start": start, "stop": stop})
    response = yield from ask(
        "curve/export", fields, losses, weights=weights, log_weights=log_weights
    )
    return nt.load_curve(json_of(response))


def posterior(
    losses: Source,
    divergence: str,
    lam: float,
    *,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    alpha: float | None = None,
    sense: Sense = "min",
    log: bool = False,
) -> Call[Floats]:
    """Every sample's probability or, with `log`, its logarithm, which does not underflow."""
    fields = {"divergence": divergence, "alpha": alpha, "sense": sense, "lam": lam}
    fields |= {"log_probabilities": log}
    response = yield from ask(
        "posterior/binary", fields, losses, weights=weights, log_weights=log_weights
    )
    return np.frombuffer(response.content, "<f8").astype(np.float64)


def solve(
    losses: Source,
    divergence: str,
    lam: float,
    *,
    top_k: int = 1,
    log_probabilities: bool = False,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    alpha: float | None = None,
    sense: Sense = "min",
) -> Call[Point]:
    """Every field at one λ, with the `top_k` largest probabilities."""
    fields: dict[str, Any] = {"divergence": divergence, "alpha": alpha, "sense": sense}
    fields |= {"lam": lam, "top_k": top_k, "log_probabilities": log_probabilities}
    response = yield from ask("posterior", fields, losses, weights=weights, log_weights=log_weights)
    return Point.from_body(json_of(response))


def calibrate(
    losses: Source,
    divergence: str,
    *,
    top_k: int | None = None,
    log_probabilities: bool = False,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    alpha: float | None = None,
    sense: Sense = "min",
    unreachable: Unreachable = "raise",
    **target: float,
) -> Call[Point]:
    """The solution that meets one target.

    That is `distance`, `ess_fraction`, `effective_samples`, `risk` or `normalization`.
    """
    fields = {"divergence": divergence, "alpha": alpha, "sense": sense, "top_k": top_k}
    fields |= {"log_probabilities": log_probabilities, "unreachable": unreachable}
    response = yield from ask(
        "calibrate", fields | target, losses, weights=weights, log_weights=log_weights
    )
    return Point.from_body(json_of(response))


def density(
    losses: Source,
    divergence: str,
    lam: float,
    new_losses: ArrayLike | None = None,
    *,
    floor: float | None = None,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    alpha: float | None = None,
    sense: Sense = "min",
) -> Call[Density]:
    """dP/dQ at `new_losses`, and the rejection constant for a `floor` on the loss."""
    fields: dict[str, Any] = {"divergence": divergence, "alpha": alpha, "sense": sense}
    fields |= {"lam": lam, "floor": floor}
    response = yield from ask(
        "density", fields, losses, weights=weights, log_weights=log_weights, new_losses=new_losses
    )
    return Density.from_body(json_of(response))


def bounds(
    losses: Source,
    divergence: str | None = None,
    radius: float | None = None,
    *,
    tail: float | None = None,
    confidence: float | None = None,
    sample_size: float | None = None,
    probabilities: bool = False,
    top_k: int | None = None,
    log_probabilities: bool = False,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    alpha: float | None = None,
) -> Call[Bounds]:
    """The best and the worst mean loss over a divergence ball."""
    fields = {"divergence": divergence, "alpha": alpha, "radius": radius, "tail": tail}
    fields |= {"confidence": confidence, "sample_size": sample_size, "top_k": top_k}
    fields |= {"probabilities": probabilities, "log_probabilities": log_probabilities}
    body = json_of(
        (yield from ask("bounds", fields, losses, weights=weights, log_weights=log_weights))
    )
    lower, upper = Point.from_body(body["lower"]), Point.from_body(body["upper"])
    return Bounds(lower, upper, body["radius"], body.get("pooled"))


def batch(
    rows: Iterable[Row],
    divergence: str,
    *,
    top_k: int | None = None,
    log_probabilities: bool = False,
    alpha: float | None = None,
    sense: Sense = "min",
    unreachable: Unreachable = "raise",
) -> Call[list[Point]]:
    """Many small problems in one request. Their samples travel inline."""
    fields = {"divergence": divergence, "alpha": alpha, "sense": sense, "top_k": top_k}
    fields |= {"log_probabilities": log_probabilities, "unreachable": unreachable}
    response = yield question("posterior/batch", fields | {"rows": list(_checked(rows, sense))})
    return [Point.from_body(row) for row in json_of(response)["rows"]]


def _checked(rows: Iterable[Row], sense: Sense) -> Iterator[dict[str, Any]]:
    for number, row in enumerate(rows):
        try:
            fields = given(vars(row)) | vectors(
                losses=row.losses, weights=row.weights, log_weights=row.log_weights
            )
        except InputError as error:
            error.row = number
            raise
        masked = fields["losses"] == (np.inf if sense == "min" else -np.inf)
        if masked.any():
            fields["losses"] = np.where(masked, 0, fields["losses"])
            fields["masked"] = np.flatnonzero(masked)
        if row.log_weights is not None:  # JSON cannot spell −∞, and this is as small.
            fields["log_weights"] = np.maximum(fields["log_weights"], -1e300)
        yield fields
