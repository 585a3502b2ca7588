"""A point: one problem at one λ, from its statement through the search to its result.

Notation: ℓ = L − least; p = dP/dQ; f is centred and unscaled, so f′(1) = 0, and μ = scale·λ takes
the place of λ. The unknown is y, the log of p at one loss, the pivot. With d = (ℓ − pivot)/μ,
every other density follows from f′(p) = f′(exp y) − d.
"""

import math

import numpy as np

from normtrace._kernels.records import Count, Many, Record, RecordArray, flag, part, real, whole

# A point's status.
PENDING = 0  # it needs the sums at its y
SOLVED = 1
UNVERIFIED = 2  # a sketch's error is too large, so it needs finer nodes or the samples
FAILED = 3  # float64 cannot hold the answer
INVALID = 4  # its row of samples makes no problem

NO_START = math.nan  # as y: the search chooses its own start
NO_CANDIDATE = math.inf


class Constants(Record[Count]):
    """Of the generator, which is scale·f(x) + shift·(x − 1)."""

    family = whole()  # its formulas' place in `formulas.FAMILIES`
    power = real()  # the power of p that f′ resembles; α − 1 in the α family
    is_power = flag()  # whether f′ is exactly (p^power − 1)/power, which allows short cuts
    scale = real()
    shift = real()
    slope_at_zero = real()  # f′(0): finite for a clipped generator, and otherwise −∞
    cost_at_zero = real()  # f(0)


class Statistics(Record[Count]):
    """Of the samples. With λ and the generator, they state the problem."""

    row = whole()  # in a batch
    least = real()
    spread = real()  # the largest finite ℓ
    nearest = real()  # roughly the least ℓ above 0; only for a sketch
    mean = real()  # of ℓ, where it is finite
    deviation = real()  # roughly the standard deviation of the same
    least_weight = real()  # Q of the samples at ℓ = 0,
    other_weight = real()  # of those above,
    masked_weight = real()  # and of those at +∞
    masked_square = real()  # Σ q² of the last


class Search(Record[Count]):
    """Where the search for the root stands. Only `root` moves it, once it has begun."""

    pivot = real()  # the ℓ that y belongs to: 0, unless a probe has moved it
    y = real()
    low = real()  # the root lies in [low, high]
    high = real()
    last_miss = real()  # |mass − 1| one step ago
    candidate = real()  # the least ℓ that may be the last with p > 0
    old_pivot = real()  # where a probe goes back to if it fails
    old_y = real()
    steps = whole()
    low_tried = flag()  # whether that end has been evaluated, or is only a bound
    high_tried = flag()
    probing = flag()
    fixed_y = flag()  # y is given, and the mass is only checked
    detailed = flag()  # whether the next pass is to find all sums, or only those of the search
    needs_samples = flag()  # the sketch has failed this point before


class Pivot(Record[Count]):
    """The generator at the pivot's density."""

    density = real()  # p = exp y
    slope = real()  # f′(p)
    curvature = real()  # d slope / dy, which is p·f″(p)
    threshold = real()  # the d at which p falls to 0


class Sums(Record[Count]):
    """What a pass over the samples finds at y. Those of shards add, except for `edge`.

    A sample's rate is its dp/dy, which is curvature / f″(p).
    """

    edge = real()  # the largest ℓ but the pivot with p > 0
    excess = real()  # Σ q (p − 1)
    excess_carry = real()  # what rounding took from it
    variation = real()  # Σ q |p − 1|
    mass = real()  # Σ q p
    rate = real()  # Σ q rate
    rate_d = real()  # Σ q rate d
    formula_error = real()  # what a caller's own formulas leave in the mass

    # Only in a detailed pass. For the fields:
    rate_loss = real()  # Σ q rate ℓ
    loss = real()  # Σ q p ℓ
    cost = real()  # Σ q f(p)
    square = real()  # Σ q p²
    # For their derivatives in λ:
    rate_d2 = real()  # Σ q rate d²
    rate_p = real()  # Σ q rate p
    rate_pd = real()  # Σ q rate p d
    # For the effective samples and the standard error, each times LIFT²:
    q2 = real()  # Σ q²
    q2_p2 = real()  # Σ q² p²
    q2_excess2 = real()  # Σ q² (p − 1)²
    q2_rate2 = real()  # Σ q² rate²


class Errors(Record[Count]):
    """A sketch's estimates of its own error in the sums of the same names."""

    excess = real()
    rate = real()
    rate_d = real()
    loss = real()
    cost = real()
    square = real()
    q2_p2 = real()


class Result(Record[Count]):
    """The fields of a `Solution`, in the sense "min"."""

    normalization = real()
    slope = real()
    risk = real()
    tilted_risk = real()
    distance = real()
    objective = real()
    ess_fraction = real()
    effective_samples = real()
    residual = real()
    standard_error = real()
    admissible = flag()
    saturated = flag()
    off_target = flag()


class Point(Record[Count]):
    lam = real()
    status = whole()
    generator: Constants[Count] = part(Constants)
    samples: Statistics[Count] = part(Statistics)
    search: Search[Count] = part(Search)
    pivot: Pivot[Count] = part(Pivot)
    sums: Sums[Count] = part(Sums)
    errors: Errors[Count] = part(Errors)
    result: Result[Count] = part(Result)


class Points(Point[Many], RecordArray):
    def one(self, index: int) -> Point:
        return Point(self.data[index])


class SumsArray(Sums[Many], RecordArray):
    """The sums of some points, apart from the rest: all that a shard sends back."""

    @classmethod
    def merge(cls, shards: list["SumsArray"]) -> "SumsArray":
        merged = shards[0]._from_words(np.stack([own._words for own in shards], -1).sum(-1))
        merged.edge = np.max([own.edge for own in shards], axis=0)
        return merged
