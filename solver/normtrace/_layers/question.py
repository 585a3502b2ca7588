"""What the differentiable operation takes and gives.

It takes the losses as [..., sample], their log-weights or None, and one parameter as [..., 1]. The
last two broadcast to the losses. It gives the first few of `Answer`'s arrays.
"""

import math
from typing import Any, NamedTuple, TypeAlias

from normtrace._data import checks
from normtrace._data.checks import Sense
from normtrace._generators import builtin
from normtrace._generators.generator import Generator

Array: TypeAlias = Any  # of NumPy, PyTorch or JAX
Namespace: TypeAlias = Any  # `torch` or `jax.numpy`, of which we use what the two spell alike


class Answer(NamedTuple):
    """The derivative of each array follows from the others, so that they can be taken again."""

    probabilities: Array = None
    value: Array = None  # the objective, the worst mean or CVaR
    dual: Array = None  # with those in turn: the distance, λ or VaR
    conjugates: Array = None  # q·f*(f′(p)), with f centred: what a change of weight costs


class Question(NamedTuple):
    kind: str  # a key of PARAMETERS
    divergence: str = "alpha"
    alpha: float | None = None  # of an Alpha; or of entmax, if that is a plain number
    sense: Sense = "max"
    has_weights: bool = False  # beyond a mask's, so that their gradient may be wanted

    @property
    def generator(self) -> Generator:
        return builtin.divergence(self.divergence, self.alpha)

    @property
    def sign(self) -> float:
        return checks.sign_of(self.sense)

    def shapes(self, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        """Of the arrays that answer it, for losses of this shape."""
        if self.kind in ("posterior", "entmax"):
            return [shape]
        per_row = shape[:-1]
        has_conjugates = self.has_weights and self.kind != "cvar"
        return [shape, per_row, per_row, shape][: 4 if has_conjugates else 3]


class Parameter(NamedTuple):
    name: str
    rule: str
    most: float = math.inf
    may_be_zero: bool = False

    def allows(self, value: Array) -> Array:
        is_enough = value >= 0 if self.may_be_zero else value > 0
        return is_enough & (value <= self.most) & (value < math.inf)


_LAM = Parameter("lam", "positive and finite")
PARAMETERS = {
    "posterior": _LAM,
    "objective": _LAM,
    "entmax": Parameter("alpha", f"above 0 and at most {builtin.MAX_ALPHA:g}", builtin.MAX_ALPHA),
    "worst_case": Parameter("radius", "finite and at least 0", may_be_zero=True),
    "cvar": Parameter("tail", "above 0 and at most 1, as in 0.05", 1.0),
}
