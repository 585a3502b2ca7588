"""The command as a whole process, beside the script that someone would otherwise write."""

import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Comparison, Reading, duration, race, seconds

COMMAND = Path(sysconfig.get_path("scripts")) / "normtrace"
PEER = """
import sys
import numpy as np, pandas as pd
from scipy.optimize import brentq
losses = pd.read_csv(sys.argv[1], sep=sys.argv[2], decimal=sys.argv[3])["loss"].to_numpy()
gaps = losses - losses.min()
print(brentq(lambda n: np.mean((1 + n + gaps) ** -2.0) - 1, -1 + 1e-9, 0) - losses.min())
"""
# At most 1.5 times the peer's time.
FLOOR = 1 / 1.5


def process(*arguments: str | Path) -> Callable[[], object]:
    return lambda: subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)


def comparisons() -> Iterator[Comparison | Reading]:
    rng = np.random.default_rng(0)
    trace = ("trace", "--divergence", "hellinger", "--format", "json")
    cases = (
        ("`trace`, CSV of 10⁶ rows", 10**6, ",", ".", trace, FLOOR),
        ("`trace`, the same with decimal commas", 10**6, ";", ",", trace, None),
        ("`trace`, CSV of 100 rows", 100, ",", ".", trace, None),
        ("`calibrate`, 10⁶ rows", 10**6, ",", ".", ("calibrate", "--ess-fraction", "0.5"), None),
        ("`bounds`, 10⁶ rows", 10**6, ",", ".", ("bounds", "--tail", "0.05"), None),
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "losses.csv"
        for work, rows, separator, decimal, question, floor in cases:
            frame = pd.DataFrame({"loss": rng.lognormal(size=rows)})
            frame.to_csv(path, sep=separator, decimal=decimal, index_label="id")
            ours = process(COMMAND, *question, path)
            theirs = process(sys.executable, "-c", PEER, path, separator, decimal)
            yield Comparison(work, "`read_csv` and one `brentq` root", *race(ours, theirs), floor)
    yield Reading("`normtrace --help`", duration(seconds(process(COMMAND, "--help"))))
