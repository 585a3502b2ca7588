"""The mean of a function of the loss under P, on panels that are halved until they resolve it."""

from collections.abc import Callable

import numpy as np

from normtrace._arrays import Floats
from normtrace._generators.generator import Generator
from normtrace._kernels.integrals import LOG_DENSITY
from normtrace._kernels.state import Points
from normtrace._prior import panels
from normtrace._prior.rule import Rule
from normtrace.errors import PrecisionError

_TOLERANCE = 1e-13  # for each panel, relative to the mean of the absolute values
_MOST_PANELS = 50_000

Function = Callable[[Floats], Floats]


def function_means(
    rule: Rule,
    losses: Floats,
    logs: Floats,
    generator: Generator,
    points: Points,
    function: Function,
) -> Floats:
    """`losses` and `logs` are the problem's own nodes, which are the rule's and one at each end."""
    shape = function(np.array([rule.sign * rule.median])).shape[1:]
    means = [
        _mean(rule, losses, logs, generator, points[index : index + 1], function)
        for index in range(len(points))
    ]
    return np.reshape(means, (len(points), *shape))


def _mean(
    rule: Rule,
    losses: Floats,
    logs: Floats,
    generator: Generator,
    point: Points,
    function: Function,
) -> Floats:
    def densities(x: Floats) -> Floats:
        return generator.terms(point, x.reshape(1, -1), 1.0, LOG_DENSITY).reshape(x.shape)

    def values_at(x: Floats) -> Floats:
        """As [column, *x.shape]."""
        return function(rule.sign * x.ravel()).reshape(x.size, -1).T.reshape(-1, *x.shape)

    with np.errstate(invalid="ignore"):
        masses = np.nan_to_num(np.exp(logs + densities(losses)))
    values = values_at(losses[masses > 0])
    total, size = values @ masses[masses > 0], np.abs(values) @ masses[masses > 0]
    rows = masses[1:-1].reshape(rule.nodes.shape)
    for side in np.flatnonzero(np.isinf(rule.ends)):
        last = np.flatnonzero(rows.any(1))[-side]
        if (
            last == (len(rows) - 1) * side
            and (np.abs(values_at(rule.nodes[last])) @ rows[last] > 1e3 * _TOLERANCE * size).any()
        ):
            raise PrecisionError("the function grows so fast in a tail that it may have no mean")
    if rule.edges is None or not np.isfinite(size).all():
        return total  # type: ignore[no-any-return]

    # A clipped P ends inside a panel, perhaps before its first node.
    starts = densities(rule.edges[:, 0]) > -np.inf
    going = rows.any(1) | (starts & generator.clipped)
    edges, rows, ends = rule.edges[going], rows[going], np.array([0, -1])
    ends = ends[masses[ends] > 0]
    total = values_at(losses[ends]) @ masses[ends] if len(ends) else 0.0 * total
    while 0 < len(edges) < _MOST_PANELS:
        nodes = panels.nodes_of(edges)
        inside = values_at(nodes)
        errors = panels.roughness(inside, values_at(edges)) * rows.sum(1)
        split = (errors > _TOLERANCE * size[:, None]).any(0)
        if generator.clipped or not generator.compiled:
            with np.errstate(all="ignore"):
                rough = panels.roughness(np.exp(densities(nodes)), np.exp(densities(edges)))
                split |= (
                    rough * np.exp(rule.log_density(nodes) + panels.log_widths(edges)).sum(1)
                    > _TOLERANCE
                )
        split &= panels.can_halve(edges)
        total = total + (inside * rows)[:, ~split].sum((1, 2))
        if len(edges := panels.halves(edges[split])):
            nodes = panels.nodes_of(edges)
            rows = np.exp(rule.log_density(nodes) + panels.log_widths(edges) + densities(nodes))
    if len(edges):
        raise PrecisionError("the function is too rough to integrate: is it random, or in float32?")
    return total  # type: ignore[no-any-return]
