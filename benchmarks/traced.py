"""A traced curve beside `solve`, on a `Losses` that has its sketch already."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np

import normtrace as nt
from benchmarks.inputs import samples
from benchmarks.timing import Comparison, Reading, duration, race, seconds

SPAN = 1e-3, 1e3
NAMES = "kl", "hellinger", "reverse_kl", "jeffreys", "chi_squared"


def _lams(count):
    """In no order, as a sampler would ask for them."""
    return np.exp(np.random.default_rng(0).uniform(*np.log(SPAN), count))


def _beside_solve(data, name):
    curve, solve = nt.trace(data, name, SPAN), partial(nt.solve, data, name)

    def compare(work, ours, lams, *goals):
        size = np.abs(solve(lams).normalization) + lams
        assert np.all(np.abs(curve(lams) - solve(lams).normalization) <= 2e-12 * size)
        times = race(partial(ours, lams), partial(solve, lams), rounds=3)
        return Comparison(f"{name}: {work}", "`solve`", *times, *goals)

    def trace_first(lams):
        return nt.trace(data, name, SPAN).at(lams)

    for count in (1, 256, 4096):
        yield compare(f"trace, then every field at {count:,} λ", trace_first, _lams(count))
    yield compare("traced, N at one λ", curve, 0.37)
    yield compare("traced, every field at one λ", curve.at, 0.37)
    yield compare("traced, every field at 10,000 λ", curve.at, _lams(10**4))
    if not curve.divergence.clipped:
        yield compare("traced, N at 100,000 λ", curve, _lams(10**5), 30, 100)

    blob, lams = curve.export(), _lams(10**5)
    size = len(json.dumps(blob, separators=(",", ":"))) / 1000
    times = seconds(curve.export), seconds(partial(nt.load_curve(blob), lams))
    figures = f"{len(blob['breaks']) - 1} pieces, {size:.1f} kB, {duration(times[0])}"
    yield Reading(f"{name}: export", f"{figures}; N at 100,000 λ in {duration(times[1])}")


def comparisons() -> Iterator[Comparison | Reading]:
    data = nt.Losses(samples("log-normal", 10**6)[0])
    for name in NAMES:
        yield from _beside_solve(data, name)
