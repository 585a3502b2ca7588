"""The operation's derivatives, by the implicit function theorem: no iteration is differentiated.

They are written once, as a pullback, which is linear in the cotangents. Each framework transposes
it for forward mode, and differentiates it for higher orders.

Let t = f′(p) = −(N + L)/λ, and w = q/f″(p) on the support of P and 0 off it. Then dP = w·dt +
P·d log q, where N moves so that Σ dP = 0. That takes the w-weighted mean off every cotangent of P.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from normtrace._layers import generators
from normtrace._layers.generators import Reference, nonzero, total
from normtrace._layers.question import Answer, Array, Namespace, Question

# (x·exp(x) − expm1(x))/x², whose direct form cancels near 0
_ALPHA_SERIES = tuple((k + 1) / math.factorial(k + 2) for k in range(12))
_ALPHA_SERIES_RANGE = 0.25


@dataclass
class Pullback:
    """From the cotangents of an answer to the gradients of the losses, log-weights and parameter.

    None stands for 0, in both.
    """

    xp: Namespace
    question: Question
    operands: Sequence[Array]
    answer: Answer
    wanted: Sequence[bool]

    def __call__(self, cotangents: Answer) -> list[Array]:
        kind, (of_p, of_value, of_dual, of_conjugates) = self.question.kind, cotangents
        pull = self._entmax if kind == "entmax" else self._cvar if kind == "cvar" else self._tilted
        columns = Answer(of_p, _column(of_value), _column(of_dual), of_conjugates)
        # The usual step of training, in which small batches would notice the general case.
        if of_p is of_dual is of_conjugates is None and not any(self.wanted[1:]):
            return [columns.value * self.answer.probabilities, None, None]
        of_values, of_logs, of_parameter = pull(columns)
        if of_logs is not None:  # the weights were normalised
            of_logs = of_logs - self._reference().weights * total(of_logs)
        gradients = zip((of_values, of_logs, of_parameter), self.operands, self.wanted, strict=True)
        return [
            _sum_to(gradient, operand.shape) if is_wanted and gradient is not None else None
            for gradient, operand, is_wanted in gradients
        ]

    def _tilted(self, cotangents: Answer) -> tuple[Array, Array, Array]:
        """Of `posterior`, `objective` and `worst_case`."""
        xp, sign, answer = self.xp, self.question.sign, self.answer
        is_ball = self.question.kind == "worst_case"
        lam = _column(answer.dual) if is_ball else self.operands[2]
        of_values = of_logs = of_parameter = None
        if cotangents.value is not None:  # P is optimal, so its own change does not count
            of_values = cotangents.value * answer.probabilities
            if self.wanted[1]:
                of_logs = -sign * lam * cotangents.value * answer.conjugates
            if self.wanted[2]:
                of_parameter = sign * cotangents.value * (-lam if is_ball else _column(answer.dual))
        if all(own is None for own in (cotangents.probabilities, *cotangents[2:])):
            return of_values, of_logs, of_parameter

        # On a ball, λ is 0 once P is all on the extreme loss. It then stays there.
        rates, inverse = self._rates(), xp.where(lam > 0, 1 / nonzero(xp, lam), 0.0)
        slopes = None
        if is_ball or self.wanted[2] or cotangents.dual is not None:
            losses = xp.where(self._is_off_support(), 0.0, self.operands[0])
            slopes = self._centred(losses, rates) * (-sign * inverse)  # t, less its mean

        def through_slopes(of_distance: Array) -> tuple[Array, Array]:
            """The cotangents of t and log q. The distance moves by Σ t·dP − Σ q·f*(t)·d log q."""
            of_probabilities = _add(cotangents.probabilities, _times(of_distance, slopes))
            centred = self._centred(of_probabilities, rates)
            of_slopes, of_logs = _times(centred, rates), None
            if self.wanted[1]:
                of_conjugates = _add(cotangents.conjugates, _times(of_distance, -1.0))
                of_logs = _add(
                    _times(centred, answer.probabilities), _times(of_conjugates, answer.conjugates)
                )
            if cotangents.conjugates is not None:  # f*′(t) is p
                own = cotangents.conjugates * answer.probabilities
                of_n = total(own) / nonzero(xp, total(rates))
                of_slopes = _add(of_slopes, own - rates * of_n)
                of_logs = _add(of_logs, -of_n * answer.probabilities)
            return of_slopes, of_logs

        def of_log_lam(of_slopes: Array) -> Array:
            return None if of_slopes is None else -total(of_slopes * slopes)

        if is_ball:  # λ moves so that the distance stays at the radius
            pull = _add(_times(cotangents.dual, lam), of_log_lam(through_slopes(None)[0]))
            of_distance = pull / nonzero(xp, total(rates * slopes * slopes))
            of_slopes, more_of_logs = through_slopes(of_distance)
            of_parameter = _add(of_parameter, -of_distance)
        else:
            of_slopes, more_of_logs = through_slopes(cotangents.dual)
            if self.wanted[2]:
                of_parameter = _add(of_parameter, of_log_lam(of_slopes) * inverse)
        of_values = _add(of_values, of_slopes * (-sign * inverse))
        return of_values, _add(of_logs, more_of_logs), of_parameter

    def _entmax(self, cotangents: Answer) -> tuple[Array, Array, Array]:
        """Here q and λ are 1, and f′(P) = (P^a − 1)/a, with a = α − 1."""
        xp, probabilities, alpha = self.xp, self.answer.probabilities, self.question.alpha
        if alpha == 1:
            rates = probabilities
        elif alpha == 2:
            rates = xp.sign(probabilities)
        elif alpha == 1.5:  # a plain square root would have no derivative at 0
            rates = probabilities * (probabilities + (1 - xp.sign(probabilities))) ** -0.5
        else:
            support, power = xp.sign(probabilities), self.operands[2] - 1
            logs = xp.log(probabilities + (1 - support))  # PyTorch's `where` is far slower
            rates = support * xp.exp((1 - power) * logs)
        centred = self._centred(cotangents.probabilities, rates)
        of_alpha = None
        if self.wanted[2]:
            of_alpha = -total(centred * self._alpha_terms(rates, logs, power))
        return rates * centred, None, of_alpha

    def _alpha_terms(self, rates: Array, logs: Array, power: Array) -> Array:
        """w·∂f′/∂α, which is smooth through α = 1."""
        xp, x = self.xp, power * logs
        near, series = xp.clip(x, -_ALPHA_SERIES_RANGE, _ALPHA_SERIES_RANGE), 0.0
        for coefficient in reversed(_ALPHA_SERIES[: 12 if xp.finfo(x.dtype).bits > 32 else 6]):
            series = series * near
            series += coefficient  # in place, for PyTorch
        direct = (self.answer.probabilities * (x - 1) + rates) / nonzero(xp, power * power)
        return xp.where(near == x, rates * logs * logs * series, direct)

    def _cvar(self, cotangents: Answer) -> tuple[Array, Array, Array]:
        """P is q/tail beyond VaR. The samples at VaR share the rest, so w is their q."""
        xp, (values, _, tail) = self.xp, self.operands
        probabilities, var = self.answer.probabilities, _column(self.answer.dual)
        of_values = _times(cotangents.value, probabilities)
        rates = xp.where(values == var, xp.ones_like(values), 0.0) * self._reference().weights
        of_values = _add(of_values, _times(cotangents.dual, rates / nonzero(xp, total(rates))))
        excesses = xp.where(probabilities > 0, values - var, 0.0)
        gains = _add(self._centred(cotangents[0], rates), _times(cotangents.value, excesses))
        if gains is None:
            return of_values, None, None
        of_logs = probabilities * gains
        return of_values, of_logs if self.wanted[1] else None, -total(of_logs) / tail

    def _rates(self) -> Array:
        xp, generator, probabilities = self.xp, self.question.generator, self.answer.probabilities
        if generator.is_kl:
            return probabilities
        off = self._is_off_support()
        safe, reference = xp.where(off, 1.0, probabilities), self._reference().only(xp, off)
        return xp.where(off, 0.0, generators.rates(xp, generator, safe, reference))

    def _centred(self, terms: Array, rates: Array) -> Array:
        """Less their mean under w."""
        if terms is None:
            return None
        inverse = 1 / nonzero(self.xp, total(rates))
        centred = terms - total(rates * terms) * inverse
        if self.question.kind == "entmax" and 1 <= (self.question.alpha or 0) <= 2:  # w ≤ 1
            return centred
        # Near a pole or a threshold one w dwarfs the rest, and would magnify the mean's rounding.
        return centred - total(rates * centred) * inverse

    def _is_off_support(self) -> Array:
        probabilities = self.answer.probabilities
        return probabilities < self.xp.finfo(probabilities.dtype).tiny

    def _reference(self) -> Reference:
        return Reference.of(self.xp, self.operands[1], self.operands[0].shape[-1])


def _column(by_row: Array) -> Array:
    return None if by_row is None else by_row[..., None]


def _add(first: Array, second: Array) -> Array:
    return second if first is None else first if second is None else first + second


def _times(cotangent: Array, factor: Array) -> Array:
    return None if cotangent is None else cotangent * factor


def _sum_to(gradient: Array, shape: Sequence[int]) -> Array:
    axes = tuple(axis for axis, size in enumerate(shape) if size != gradient.shape[axis])
    return gradient.sum(axes, keepdims=True) if axes else gradient
