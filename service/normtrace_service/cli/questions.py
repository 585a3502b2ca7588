"""The three commands that compute. Each turns losses and one divergence into an `Answer`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import normtrace as nt
from normtrace._data.checks import Sense
from normtrace_service import bodies
from normtrace_service.cli.arguments import DATA_POINTS, TABLE_POINTS, TARGETS
from normtrace_service.cli.inputs import Input

Span = tuple[float, float]


@dataclass(frozen=True)
class Answer:
    title: str
    solutions: dict[str, nt.Solution]
    """By the bound that each is; a lone solution has the key ""."""
    body: Callable[[str], bodies.Body]
    """The matching route's reply, given the dataset's id, which is costly and so made on demand."""
    curve: nt.Curve | None = None
    may_fall_short: bool = False


Results = list[tuple[Input, list[Answer]]]
"""For each column, an answer for each divergence."""


def common_span(losses: nt.Losses, problems: list[tuple[nt.Generator, Sense]]) -> Span:
    """The range over which any of these changes, so that their curves can be compared."""
    spans = [nt.default_span(losses, generator, sense=sense) for generator, sense in problems]
    return min(start for start, _ in spans), max(stop for _, stop in spans)


def trace(losses: nt.Losses, generator: nt.Generator, arguments: Namespace) -> Answer:
    given = arguments.lambdas or arguments.range
    curve = nt.trace(losses, generator, given and (min(given), max(given)), sense=arguments.sense)
    count = arguments.num or (TABLE_POINTS if arguments.format == "table" else DATA_POINTS)
    ends = arguments.range or curve.span
    points = curve.at(arguments.lambdas or np.geomspace(ends[0], ends[1], count))
    threshold = f", λ* = {curve.lambda_star:.7g}" if curve.lambda_star else ""
    return Answer(
        generator.label + threshold,
        {"": points},
        lambda dataset: bodies.curve_body(dataset, curve, points),
        curve,
    )


def calibrate(losses: nt.Losses, generator: nt.Generator, arguments: Namespace) -> Answer:
    (name,) = (name for name in TARGETS if getattr(arguments, name) is not None)
    target = getattr(arguments, name)
    solution = nt.calibrate(
        losses,
        generator,
        sense=arguments.sense,
        unreachable=arguments.unreachable,
        **{name: target},
    )
    return Answer(
        f"{generator.label}, {name} = {target:.15g}",
        {"": solution},
        lambda dataset: bodies.solution_body(dataset, solution),
        may_fall_short=arguments.unreachable == "nearest",
    )


def bounds(losses: nt.Losses, generator: nt.Generator, arguments: Namespace) -> Answer:
    found = nt.risk_bounds(
        losses,
        generator,
        arguments.radius,
        tail=arguments.tail,
        confidence=arguments.confidence,
        sample_size=arguments.sample_size,
    )
    return Answer(
        f"{generator.label}, radius {found.radius:.7g}: "
        f"the mean loss lies between {found.lower.risk:.7g} and {found.upper.risk:.7g}",
        {"lower": found.lower, "upper": found.upper},
        lambda dataset: bodies.bounds_body(dataset, found),
    )


QUESTIONS = {"trace": trace, "calibrate": calibrate, "bounds": bounds}
