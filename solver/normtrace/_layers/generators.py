"""The built-in generators, in a framework's own operations, so that it can differentiate them.

Every function takes positive probabilities P and reference weights q, and p is P/q.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from normtrace._generators.generator import Generator
from normtrace._layers.question import Array, Namespace


class Reference(NamedTuple):
    """Q. Both fields are plain numbers if it is uniform."""

    weights: Array
    logs: Array

    @classmethod
    def of(cls, xp: Namespace, log_weights: Array, size: int) -> "Reference":
        if log_weights is None:
            return cls(1 / size, -math.log(size))
        top = xp.amax(log_weights, axis=-1, keepdims=True)
        shifted = log_weights - xp.where(top > -math.inf, top, 0.0)
        logs = shifted - xp.log(nonzero(xp, total(xp.exp(shifted))))
        return cls(xp.exp(logs), logs)

    def only(self, xp: Namespace, absent: Array) -> "Reference":
        """With a harmless weight for the absent samples, whose results are to be discarded."""
        if isinstance(self.weights, float):
            return self
        return Reference(xp.where(absent, 1.0, self.weights), xp.where(absent, 0.0, self.logs))


def total(terms: Array) -> Array:
    return terms.sum(-1, keepdims=True)


def nonzero(xp: Namespace, divisor: Array) -> Array:
    """1 in place of 0. Discarding a NaN afterwards would still leave it in the next derivative."""
    return xp.where(divisor == 0, 1.0, divisor)


class _Formulas(NamedTuple):
    cost: Callable[[Namespace, Array], Array]  # f(p)
    rate: Callable[[Array], Array]  # 1 / (p·f″(p))


_BEYOND_THE_ALPHA_FAMILY = {
    "jeffreys": _Formulas(lambda xp, p: (p - 1) * xp.log(p), lambda p: p / (p + 1)),
    "jensen_shannon": _Formulas(
        lambda xp, p: p * xp.log(2 * p / (p + 1)) - xp.log((p + 1) / 2), lambda p: p + 1
    ),
    "le_cam": _Formulas(lambda xp, p: (p - 1) ** 2 / (p + 1), lambda p: (p + 1) ** 3 / (8 * p)),
}


def rates(xp: Namespace, generator: Generator, probabilities: Array, q: Reference) -> Array:
    """w = q / f″(p): how fast a sample's probability answers to its loss."""
    if not generator.is_power:
        rate = _BEYOND_THE_ALPHA_FAMILY[generator.name].rate
        return probabilities * rate(probabilities / q.weights)
    power = generator.power  # in logs, as either factor alone may overflow
    return xp.exp(
        (1 - power) * xp.log(probabilities) + (power * q.logs - math.log(generator.scale))
    )


def costs(xp: Namespace, generator: Generator, probabilities: Array, q: Reference) -> Array:
    """q·f(p), with f centred."""
    if not generator.is_power:
        cost = _BEYOND_THE_ALPHA_FAMILY[generator.name].cost
        return q.weights * cost(xp, probabilities / q.weights)
    power, alpha = generator.power, generator.power + 1
    log_p, excess = xp.log(probabilities) - q.logs, probabilities - q.weights
    if alpha >= 0.5:  # each form divides by a number that is far from 0
        return (probabilities * _box_cox(xp, log_p, power) - excess) * (generator.scale / alpha)
    return (q.weights * _box_cox(xp, log_p, alpha) - excess) * (generator.scale / power)


def _box_cox(xp: Namespace, log_p: Array, power: float) -> Array:
    return xp.expm1(power * log_p) / power if power else log_p
