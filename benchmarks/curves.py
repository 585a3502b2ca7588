"""A 256-point curve with all fields, on losses never seen before."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import normtrace as nt
from benchmarks.inputs import KINDS, samples
from benchmarks.peers import Raw
from benchmarks.timing import Comparison, Reading, race, seconds

LAMS = np.geomspace(1e3, 1e-3, 256)
SMOOTH = ("kl", "reverse_kl", "jeffreys", "hellinger", "jensen_shannon", "neyman")
CLIPPED = ("chi_squared", "le_cam", 1.3, 3.0)
_GOALS = {100: (1, 2), 10**4: (2, 5), 10**6: (200, 500), 10**7: (500, 1500)}
_RUN = 4  # consecutive points


def curve(name, losses, weights):
    generator = name if isinstance(name, str) else nt.Alpha(name)
    solution = nt.trace(losses, generator, (1e-3, 1e3), weights=weights).at(LAMS)
    return {field: getattr(solution, field) for field in nt.FIELDS}


def _timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _newton_seconds(raw, ours, every):
    """For all 256 points, from runs of four in `every`. Each run is handed exact warm starts."""
    total, size = 0.0, np.abs(ours["normalization"] + raw.least) + LAMS
    for start in range(0, len(LAMS), every) if every > _RUN else [0]:
        run = (
            slice(start + every // 2, start + every // 2 + _RUN) if every > _RUN else slice(0, 256)
        )
        earlier = slice(max(run.start - 2, 0), run.start)
        known = zip(
            LAMS[earlier], ours["normalization"][earlier], ours["slope"][earlier], strict=True
        )
        points, taken = _timed(partial(raw.newton, LAMS[run], list(known)))
        error = [point["normalization"] for point in points] - ours["normalization"][run]
        assert np.all(np.abs(error) <= 1e-9 * size[run]), "the peer disagrees"
        total += taken
    return total * every / _RUN


def _against_newton(name, kind, size, every, goals):
    losses, weights = samples(kind, size)
    ours = partial(curve, name, losses, weights)
    label = name if isinstance(name, str) else f"α = {name:g}"
    work = f"{label}, {size:,} {kind} losses"
    if size <= 10**4:
        _newton_seconds(Raw(name, losses, weights), ours(), _RUN)
        times = race(ours, lambda: Raw(name, losses, weights).newton(LAMS), rounds=3)
        return Comparison(work, "Newton", *times, *goals)
    before = seconds(ours)
    theirs = _newton_seconds(Raw(name, losses, weights), ours(), every)
    mine = float(np.median([before, seconds(ours), seconds(ours)]))
    return Comparison(work, "Newton", mine, theirs, *goals)


def _other_peers():
    losses = samples("log-normal", 10**6)[0]
    for name in ("kl", "hellinger"):
        raw, ours = Raw(name, losses), partial(curve, name, losses, None)
        peers = {"`brentq`, N alone": (raw.brent, 16), "`solve_ivp`, N alone": (raw.ode, 1)}
        if name == "kl":
            peers["`logsumexp`, N alone"] = raw.log_sum_exp, 16
        for peer, (method, stride) in peers.items():
            values, taken = _timed(partial(method, LAMS[::stride]))
            np.testing.assert_allclose(values, ours()["normalization"][::stride], rtol=1e-5)
            work = f"{name}, 1,000,000 log-normal losses"
            yield Comparison(work, peer, seconds(ours), taken * stride, 100)


def _extremes(title, results):
    """Of many combinations, the worst and the median."""
    ranked = sorted(results, key=lambda result: result.ratio)
    for rank, result in (("worst", ranked[0]), ("median", ranked[len(ranked) // 2])):
        work = f"{title}, {rank} of {len(ranked)}: {result.work}"
        yield Comparison(work, result.peer, result.ours, result.theirs, result.floor, result.aim)


def comparisons() -> Iterator[Comparison | Reading]:
    for name in SMOOTH:
        yield _against_newton(name, "log-normal", 10**6, _RUN, _GOALS[10**6])
    yield from _other_peers()
    for size, goals in _GOALS.items():
        kinds, every = (KINDS, 32) if size < 10**7 else (KINDS[1:-1], 64)
        results = (_against_newton(n, kind, size, every, goals) for kind in kinds for n in SMOOTH)
        yield from _extremes("Smooth", results)
    clipped = (_against_newton(n, kind, 10**6, 32, (50, 150)) for kind in KINDS for n in CLIPPED)
    yield from _extremes("Clipped", clipped)
    for size in (10**6, 10**7):
        losses = samples("log-normal", size)[0]
        ours, read = race(
            partial(curve, "hellinger", losses, None), lambda x=losses: np.exp(-x).sum()
        )
        yield Reading(
            f"hellinger, {size:,} log-normal losses", f"{ours / read:.2f} × `np.exp(-L).sum()`"
        )
