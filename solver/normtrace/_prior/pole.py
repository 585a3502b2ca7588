"""The paper's Lemma 2: below λ*, a generator with a pole puts an atom on the best model.

The solver needs no special case. A node of all but no weight at the least loss takes just the mass
that no density can hold, with N at the pole to the last digit.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from normtrace._arrays import Floats
from normtrace._generators.generator import Generator
from normtrace._kernels.integrals import LOG_DENSITY
from normtrace._prior import panels
from normtrace._prior.rule import Rule


def atom_log_weight(generator: Generator) -> float:
    """The gap between N and the pole is λ·p^power, so this makes it about 1e-20·λ."""
    return -min(max(70.0, 46 / max(-generator.power, 1e-3)), 640.0)


def log_densities_at_pole(generator: Generator, lam: float, heights: Floats) -> Floats:
    """Of losses so far above the least, if the density there is infinite."""
    points = generator.points(np.array([lam]))
    points.search.y = 1e9 if generator.is_power else 345.0
    return generator.terms(points, heights[None], 1.0, LOG_DENSITY)[0]  # type: ignore[no-any-return]


def log_mass_at_pole(rule: Rule, generator: Generator, lam: float) -> float:
    """Of a continuous law, without the atom. It is ∞ if the integral diverges."""
    rule = rule.centred or rule
    assert rule.edges is not None
    floor = rule.ends[0]
    # Nearer than this, a loss's height has too few digits, so Q's density is taken for a power.
    nearest = 1e-7 * max(abs(floor), 0.0 if generator.compiled else lam)
    first = int((rule.edges[:, 0] - floor > nearest).argmax())
    heights, logs = rule.nodes[first:] - floor, rule.log_weights[first:].copy()
    reach = generator.pole - generator.shift - generator.scale * generator.slope_at_zero
    edges, threshold = rule.edges[first:], floor + lam * reach
    if (kinked := (edges[:, 0] < threshold) & (threshold < edges[:, 1])).any():
        nodes = panels.nodes_of(cut := np.minimum(edges[kinked], threshold))
        heights[kinked] = nodes - floor
        logs[kinked] = rule.log_density(nodes) + panels.log_widths(cut)
    probes = floor + (edges[0, 0] - floor) * np.array([1.0, 2.0, 4.0])
    gaps, log_qs, rest = probes - floor, rule.log_density(probes), -np.inf
    if (log_qs > -np.inf).all():
        # Near the end, the slope of a smooth factor must not pass for a part of that power.
        gap, count = gaps[0], 3 if gaps[0] < 1e-4 * rule.scale else 2
        terms = np.column_stack([np.ones(3), np.log(gaps / gap), gaps / gap])
        log_q, power = np.linalg.solve(terms[:count, :count], log_qs[:count])[:2]
        cuts = gap / 4.0 ** np.arange(40 * generator.compiled, -1, -1)
        spans = panels.between(cuts)
        heights = np.vstack([heights, nodes := panels.nodes_of(spans)])
        logs = np.vstack([logs, log_q + power * np.log(nodes / gap) + panels.log_widths(spans)])
        # Nearer still, p is a power too.
        log_p, beyond = log_densities_at_pole(generator, lam, cuts[0] * np.array([1.0, 2.0]))
        if not (total := 1 + power + (beyond - log_p) / np.log(2)) > 1e-5:
            return np.inf
        rest = log_q + power * np.log(cuts[0] / gap) + log_p + np.log(cuts[0] / total)
    logs = logs.ravel() + log_densities_at_pole(generator, lam, heights.ravel())
    return float(np.logaddexp.reduce(np.append(logs, rest)))


def critical_lam(log_mass: Callable[[float], float], guess: float) -> float:
    """The λ at which the density with its pole on the least loss has mass 1, or else 0."""
    low = high = math.log(guess)
    if not log_mass(guess) < np.inf:
        return 0.0
    while log_mass(math.exp(low)) > 0:
        if (low := low - 4) < -600:
            return 0.0
    while log_mass(math.exp(high)) <= 0:
        high += 1
    return math.exp(
        brentq(lambda t: math.expm1(min(log_mass(math.exp(t)), 50)), low, high, xtol=1e-14)
    )
