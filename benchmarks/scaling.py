"""How time and memory grow with n, and what a new process pays for its first answer."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.curves import curve
from benchmarks.timing import Reading, duration, seconds

_FIRST_CALL = """
import numpy as np, normtrace as nt
curve = nt.trace(np.random.default_rng(0).lognormal(size=10**6), "hellinger")
curve.at(curve.grid())
"""


def _new_process(**environment):
    command = [sys.executable, "-c", _FIRST_CALL]
    return seconds(partial(subprocess.run, command, check=True, env=os.environ | environment))


def comparisons() -> Iterator[Reading]:
    for size in (10**6, 10**7, 10**8):
        losses = np.random.default_rng(size).lognormal(size=size)
        for name in ("hellinger", "chi_squared"):
            work = partial(curve, name, losses, None)
            taken = min(seconds(work) for _ in range(3))
            tracemalloc.start()
            work()
            extra = tracemalloc.get_traced_memory()[1] / losses.nbytes
            tracemalloc.stop()
            figures = (
                f"{duration(taken)}, {taken / size * 1e9:.1f} ns a sample, {extra:.2f}× memory"
            )
            yield Reading(f"Curve, {name}, {size:,} losses", figures)
    yield Reading("First curve of a new process, imports included", duration(_new_process()))
    with tempfile.TemporaryDirectory() as empty:
        taken = _new_process(NUMBA_CACHE_DIR=empty)
    yield Reading("The same, the first time after installing", duration(taken))
