"""VaR, CVaR and EVaR against skfolio, on the daily returns of 20 stocks that it ships."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from skfolio import measures
from skfolio.datasets import load_sp500_dataset

import normtrace as nt
from benchmarks.timing import Comparison, Reading, duration, race, seconds
from tests.service.harness import Server

DAYS, WINDOW, TAIL = 8000, 250, 0.05
STRIDE = 20  # the peer is timed on every 20th window, and its time is multiplied back
SCRIPT = """
import sys, pandas
from skfolio.measures import cvar, evar, value_at_risk
for name, returns in pandas.read_csv(sys.argv[1]).items():
    print(name, *(measure(returns.to_numpy()) for measure in (value_at_risk, cvar, evar)))
"""


def _three(returns):
    """skfolio takes a table for VaR and CVaR, but only one column for EVaR."""
    evar = [measures.evar(column, 1 - TAIL) for column in returns.T]
    return measures.value_at_risk(returns, 1 - TAIL), measures.cvar(returns, 1 - TAIL), evar


def _our_three(losses, **options):
    risk = nt.tail_risk(losses, TAIL, axis=0, **options)
    return np.stack([risk.var, risk.cvar, risk.evar], axis=-2)


def _windows(returns):
    losses, starts = -returns, range(DAYS - WINDOW + 1)

    def theirs():
        return [_three(returns[start : start + WINDOW]) for start in starts[::STRIDE]]

    np.testing.assert_allclose(_our_three(losses, window=WINDOW)[::STRIDE], theirs(), rtol=1e-7)
    ours, sampled = race(lambda: _our_three(losses, window=WINDOW), theirs, rounds=3)
    work = f"All three measures, windows of {WINDOW} on {DAYS:,} × 20"
    whole = sampled * len(starts) / len(starts[::STRIDE])
    return Comparison(work, "skfolio, window by window", ours, whole, 10, 30)


def _columns(returns):
    losses = -returns
    np.testing.assert_allclose(_our_three(losses), _three(returns), rtol=1e-7)
    times = race(lambda: _our_three(losses), lambda: _three(returns))
    return Comparison(f"All three measures, {DAYS:,} × 20", "skfolio", *times)


def _cvar(size, weighted, goals=()):
    rng = np.random.default_rng(0)
    returns, weights = rng.standard_t(4, size), rng.dirichlet(np.ones(size)) if weighted else None
    losses = -returns

    def ours():
        return nt.tail_risk(losses, TAIL, weights=weights).cvar

    def theirs():
        return measures.cvar(returns, 1 - TAIL, weights)

    np.testing.assert_allclose(ours(), theirs(), rtol=1e-10)
    work = f"{'Weighted ' * weighted}CVaR, {size:,} losses"
    return Comparison(work, "skfolio's `cvar`", *race(ours, theirs), *goals)


def _interfaces(returns):
    """The same table as a CSV file, through the command and through the service."""
    with tempfile.TemporaryDirectory() as name, Server(Path(name)) as server:
        path = Path(name) / "returns.csv"
        pd.DataFrame(returns).add_prefix("stock").to_csv(path, index=False)
        ours = [sys.executable, "-m", "normtrace_service.cli", "tail-risk", path, "--all-columns"]
        run = partial(subprocess.run, check=True, capture_output=True)
        script = [sys.executable, "-c", SCRIPT, path]
        times = race(partial(run, [*ours, "--negate"]), partial(run, script), rounds=3)
        yield Comparison("The command, on the same as a CSV file", "pandas and skfolio", *times)

        options = {"name": "book", "all_columns": "true", "negate": "true"}
        server.send(path.read_bytes(), "csv", **options).raise_for_status()
        for work, window in (("whole columns", None), (f"windows of {WINDOW}", WINDOW)):
            ask = partial(server.ask, "tail-risk", columns_prefix="book/", window=window)
            ask().raise_for_status()
            yield Reading(f"Over HTTP, on the uploaded table: {work}", duration(seconds(ask)))


def comparisons() -> Iterator[Comparison | Reading]:
    returns = load_sp500_dataset().pct_change().to_numpy()[-DAYS:].copy()
    yield _windows(returns)
    yield _columns(returns)
    yield from _interfaces(returns)
    yield _cvar(1_000_000, True, (2, 5))
    yield _cvar(1_000_000, False)
    yield _cvar(1000, True)
