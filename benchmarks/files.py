"""Reading a file into checked arrays, beside pandas with its fastest engine for that format."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Comparison, race
from normtrace.readers import read_samples


def comparisons() -> Iterator[Comparison]:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(10**6), "loss": rng.lognormal(size=10**6)})
    small = frame[: 10**5]
    wide = frame[:20_000].join(
        pd.DataFrame(rng.normal(size=(20_000, 100)).round(5)).add_prefix("x")
    )
    labelled = frame.assign(id=[f"{key:016x}" for key in rng.integers(2**63, size=10**6)])
    # The default parser is not correctly rounded, and this one is.
    read_csv = partial(pd.read_csv, engine="pyarrow")
    cases = (
        ("CSV, 10⁶ rows", "a.csv", frame.to_csv, read_csv),
        ("CSV in gzip, 10⁶ rows", "a.csv.gz", frame.to_csv, read_csv),
        (
            "CSV, 20,000 rows of 102 columns",
            "b.csv",
            wide.to_csv,
            partial(read_csv, usecols=["loss"]),
        ),
        ("Parquet, 10⁶ rows", "a.parquet", frame.to_parquet, pd.read_parquet),
        (
            "Parquet, 10⁶ rows with hashes for ids",
            "b.parquet",
            labelled.to_parquet,
            pd.read_parquet,
        ),
        ("Workbook, 10⁵ rows", "a.xlsx", small.to_excel, partial(pd.read_excel, engine="calamine")),
        (
            "JSON Lines, 10⁵ rows",
            "a.jsonl",
            partial(small.to_json, orient="records", lines=True),
            partial(pd.read_json, lines=True, engine="pyarrow"),
        ),
    )
    with tempfile.TemporaryDirectory() as folder:
        for work, name, write, peer in cases:
            write(path := Path(folder, name), index=False)
            assert np.array_equal(read_samples(path).values, peer(path).loss)
            times = race(partial(read_samples, path), partial(peer, path), rounds=3)
            yield Comparison(work, "pandas", *times)
