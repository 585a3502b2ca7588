"""10⁹ samples on two worker processes, each held under 1 GB."""

import pickle
from collections.abc import Iterator

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import normtrace as nt
from benchmarks.curves import LAMS, curve
from benchmarks.memory import resident
from benchmarks.timing import Comparison, Reading, duration, race, seconds
from normtrace._data.shard import Shard

SIZE, CHUNK = 10**9, 4_000_000


def comparisons() -> Iterator[Comparison | Reading]:
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "1GB"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        client.run(nt.warm_up)
        losses = da.random.default_rng(0).standard_normal(SIZE, chunks=CHUNK)
        ours, theirs = race(
            lambda: curve("hellinger", losses, None), lambda: da.exp(-losses).sum().compute(), 3
        )
        yield Comparison(
            "Curve, hellinger, 10⁹ normal losses", "Dask `exp` and `sum`", ours, theirs, 0.5
        )
        yield Reading("The same, for each sample on one core", f"{2 * ours / SIZE * 1e9:.1f} ns")
        tenth = losses[: SIZE // 10]
        taken = seconds(lambda: nt.trace(tenth, "chi_squared", (1e-3, 1e3)).at(LAMS))
        yield Reading("Curve, chi_squared, 10⁸ normal losses", duration(taken))
        peak = max(client.run(resident, "self", "VmHWM").values()) / 1e6
        yield Reading("Peak memory of a worker", f"{peak:.0f} MB")

    rng = np.random.default_rng(1)
    for kind in ("normal", "lognormal"):
        values = getattr(rng, kind)(size=CHUNK)
        taken = seconds(lambda values=values: Shard(values, None).sketch(1.0))
        sent = len(pickle.dumps(Shard(values, None).sketch(1.0)))
        figures = f"{taken / CHUNK * 1e9:.1f} ns a sample, {sent / 1000:.0f} kB sent"
        yield Reading(f"Sketching one {kind} shard of {CHUNK:,}", figures)
