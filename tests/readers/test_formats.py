"""Every format gives the same numbers, within its limits, and damage gives a ReadError."""

import contextlib
import gzip
import hashlib
import io
import json
import random
import subprocess
import sys
import tracemalloc
from datetime import date
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import normtrace as nt
from normtrace import readers
from normtrace.readers import formats, read_samples
from tests.readers.files import arrow, far_corner, npy, npz, parquet, saved, with_type, xlsx

LOSSES = np.array([0.5, -1.25, 3.0, 1024.125])
FRAME = pd.DataFrame({"name": list("abcd"), "loss": LOSSES}, index=[7, 2, 9, 4])


CATEGORIES = FRAME.astype({"name": "category"})
FILES = [
    ("f64", LOSSES.astype("<f8").tobytes()),
    ("f32", LOSSES.astype("<f4").tobytes()),
    ("npy", npy(LOSSES)),
    ("npy", npy(LOSSES.astype(">f4"))),
    ("npy", npy(LOSSES[:, None])),
    ("npy", npy(LOSSES[None, :])),
    ("npy", npy(FRAME.to_records(column_dtypes={"name": "U1"}))),
    ("npy", npy(np.array([(x,) for x in LOSSES], [("speed [m/s]", "f8")]))),
    ("npz", npz(x=LOSSES)),
    ("npz", npz(step=np.arange(4), x=LOSSES[:, None], seed=7)),
    ("xlsx", saved(lambda file: FRAME.to_excel(file, startrow=2, startcol=1, engine="openpyxl"))),
    (
        "xlsx",
        xlsx(
            notes=[["Read me"]],
            a=[["A title"], [], ["date", "x"], *[[date(2024, 1, 2), x] for x in LOSSES]],
        ),
    ),
    ("csv", gzip.compress(FRAME.to_csv().encode())),
    ("f64", gzip.compress(LOSSES.tobytes())),
    ("list", b"0.5, -1.25,\n3, 1024.125"),
    ("list", str(LOSSES).encode()),
    ("parquet", parquet({"m": [{"x": x, "tag": "a"} for x in LOSSES]})),
    ("arrow", arrow({"m": [{"x": x, "tag": "a"} for x in LOSSES]})),
    ("parquet", parquet({"x": [str(x) for x in LOSSES]})),
    ("csv", FRAME.to_csv().encode()),
    ("tsv", FRAME.to_csv(sep="\t").encode()),
    ("txt", saved(lambda file: np.savetxt(file, LOSSES))),
    ("json", json.dumps(LOSSES.tolist()).encode()),
    ("json", json.dumps([str(x) for x in LOSSES]).encode("utf-16")),
    ("json", json.dumps({"model": "a", "seed": 1, "losses": LOSSES.tolist()}).encode()),
    ("json", FRAME.loss.to_json().encode()),
    ("json", FRAME.to_json(orient="records", lines=True).encode()),
    *[
        ("json", FRAME.to_json(orient=orient).encode())
        for orient in ("columns", "records", "split", "table", "values", "index")
    ],
    ("json", FRAME.set_index("name").to_json(orient="index").encode()),
    ("json", json.dumps([{"step": 1, "metrics": {"x": x}} for x in LOSSES]).encode()),
    ("json", json.dumps({"run": "a", "train": {"loss": LOSSES.tolist()}}).encode()),
    ("parquet", parquet(FRAME)),
    ("parquet", parquet(FRAME, use_dictionary=False, column_encoding={"name": "DELTA_BYTE_ARRAY"})),
    ("parquet", parquet(CATEGORIES, row_group_size=3, compression="zstd")),
    ("arrow", arrow(FRAME)),
    ("arrow", arrow(CATEGORIES, compression="lz4")),
    ("arrow", arrow(CATEGORIES, pa.ipc.new_stream, "zstd")),
]
each_file = pytest.mark.parametrize(("format", "content"), FILES, ids=[f for f, _ in FILES])


@each_file
def test_same_numbers_from_every_source(format, content, tmp_path):
    path = tmp_path / f"losses.{format}"
    path.write_bytes(content)
    told = format if format in ("f64", "f32", "list") else None
    for samples in (
        read_samples(content, format, max_bytes=10**6),
        read_samples(io.BytesIO(content), told),
        read_samples(path, "list" if format == "list" else None),
    ):
        assert samples.values.tobytes() == LOSSES.tobytes()


@each_file
def test_damage_raises_only_read_errors(format, content):
    rng = random.Random(0)
    for _ in range(150):
        damaged = bytearray(content[: rng.choice([None, None, rng.randrange(len(content))])])
        for _ in range(rng.randrange(4) if damaged else 0):
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        with contextlib.suppress(readers.ReadError):
            assert read_samples(damaged, format, max_bytes=10**6).values.dtype == np.float64


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        ('{"x": {"0": 1, "1": 2, "2": 3}, "y": {"0": 4, "1": 5, "2": 6}}', "2", [4, 5, 6]),
        ('{"amount": {"Growth": 1.5, "Small Value": 2.5}}', None, [1.5, 2.5]),
        ('{"loss": 0.3, "config": {"class_weight": [1.0, 2.5]}}', None, [0.3]),
        ('{"0": {"loss": 1, "w": [0.5]}, "1": {"loss": 2, "w": [0.5]}}', "loss", [1, 2]),
        ('[{"loss": 1, "meta": {"n": 4}}, {"loss": 2, "meta": {"n": 9}}]', None, [1, 2]),
        ('{"data": [1.5, 2], "meta": {"shape": [2]}}', None, [1.5, 2]),
        ('{"history": {"loss": [0.5], "mse": [1.5, 2]}}', "history.mse", [1.5, 2]),
        ('{"lr": 1}\n{"lr": 2, "metrics": {"loss": 0.5}}', "metrics.loss", [0.5]),
    ],
)
def test_json_with_inner_objects(text, column, expected):
    samples = read_samples(text.encode(), column=column, drop_missing=True)
    assert samples.values.tolist() == expected


def test_read_gives_losses_with_the_documented_id():
    buffer = bytearray(LOSSES.tobytes())
    losses = nt.read(buffer, "f64")
    buffer[:8] = bytes(8)
    assert losses.id == hashlib.sha256(LOSSES.tobytes()).hexdigest()


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (npy(np.array([[0, 0.25], [1, 0.75]])), {"column": 1, "weight_column": 2}),
        (npy(np.asfortranarray([[0, 0.25], [1, 0.75]])), {"weight_column": 2}),
        (b'{"weights": [0.25, 0.75], "losses": [0, 1]}', {}),
        (parquet({"L": [0, 1], "q": [0.25, 0.75]}), {"weight_column": "Q"}),
        (arrow({"L": [False, True], "q": [0.25, 0.75]}), {"weight_column": "q"}),
    ],
)
def test_weights(content, options):
    samples = read_samples(content, **options)
    assert (samples.values.tolist(), samples.weights.tolist()) == ([0, 1], [0.25, 0.75])


@pytest.mark.parametrize(
    "content",
    [
        npy([0, np.nan, 1]),
        b"[0, NaN, 1]",
        b"[0, null, 1]",
        b'[{"x": 0}, {}, {"x": 1}]',
        parquet({"x": [0, None, 1]}),
        arrow({"x": [0, np.nan, 1]}),
    ],
)
def test_a_gap_is_named_or_dropped(content):
    with pytest.raises(readers.InvalidCellError, match=r"index 1\b.*`drop_missing`"):
        read_samples(content)
    assert read_samples(content, drop_missing=True).values.tolist() == [0, 1]


@pytest.mark.parametrize("write", [parquet, arrow, partial(parquet, row_group_size=1000)])
@pytest.mark.parametrize(
    ("labels", "dropped"),
    [
        ([f"run_{i}" for i in range(5000)], []),
        ([f"run_{i}" for i in range(4999)] + ["Total"], [5000]),
        (["N", "S"] * 2499 + ["N", "Mean"], [5000]),
        (["2023"] * 9 + ["2023 Total"] + ["2024"] * 4989 + ["2024 Total"], [10, 5000]),
    ],
    ids=["codes", "codes and total", "categories", "subtotals"],
)
def test_summaries_in_a_long_table(write, labels, dropped):
    samples = read_samples(write({"name": labels, "x": np.ones(5000)}), drop_missing=True)
    assert samples.dropped_lines.tolist() == dropped


def test_a_column_is_no_view_of_an_arrow_file():
    content = bytearray(arrow({"x": LOSSES}))
    assert not np.shares_memory(read_samples(content).values, np.frombuffer(content, np.uint8))


def test_a_parquet_file_may_change_after_it_is_read(tmp_path):
    (path := tmp_path / "x.parquet").write_bytes(parquet(FRAME))
    table = readers.read_columns(path, ["loss"])
    path.write_bytes(parquet(pd.concat([FRAME, FRAME]).assign(name="z")))
    assert table.values.ravel().tolist() == LOSSES.tolist()
    with pytest.raises(readers.ReadError, match="changed"):
        table.text("name")


def test_json_and_decimals_are_correctly_rounded():
    rng = random.Random(0)
    cells = [f"{rng.randrange(1000)}.{rng.getrandbits(70):022}" for _ in range(2000)]
    for content in (f"[{','.join(cells)}]".encode(), parquet({"x": list(map(Decimal, cells))})):
        assert read_samples(content).values.tolist() == list(map(float, cells))


@pytest.mark.parametrize(
    ("content", "format", "message"),
    [
        (npy(np.array([{}], dtype=object)), "npy", "pickled"),
        (npy(LOSSES)[:-8], "npy", "promises 32 bytes"),
        (npy(np.zeros((2, 2, 2))), "npy", "3 dimensions"),
        (npy(np.array([1j])), "npy", "complex128"),
        (with_type("()"), "npy", "not a readable npy"),
        (with_type("'M8[s/0]'"), "npy", "unit of time"),
        (with_type(r"[('a', 'm' '8[s\x2f0]')]"), "npy", "unit of time"),
        (b'[{"m": {"loss": 0.5}, "lr": 1}, {"m": {"loss": 0.7}, "lr": 2}]', None, "'m.loss', 'lr'"),
        (b'{"train": {"err": [0.5, 0.7]}, "seeds": [4, 2]}', None, "'seeds', 'train.err'"),
        (b'{"runs": [{"x": 0.5}, {"x": 0.7}], "seeds": [4, 2]}', None, "'runs', 'seeds'"),
        (b'{"lr": 0.001, "batch": 32, "accuracy": 0.9}', None, "3 columns of numbers"),
        (b"[1.134 0.8762]", None, "`format` to list"),
        (npy(LOSSES), "f64", "is npy, not f64"),
        (b"0.5\n1.5\n2.5\n3.5\n", "f64", "is text"),
        (b"\0" * 9, "f64", "9 bytes"),
        (np.random.default_rng(0).normal(size=500).tobytes(), None, "`format` to f64"),
        (gzip.compress(b"1\n2\n")[:-4], None, "gzip"),
        (b"PK\x03\x04....", "csv", "not a readable zip"),
        (b"[1, 2,]", None, "line 1 column 7"),
        (b"[1, [2]]", None, "index 1"),
        (b"[1, 1" + b"0" * 400 + b"]", None, "too large"),
        (b"[" * 10_000, "json", "recursion"),
        (b'{"losses": [1, 2], "weights": [1]}', None, "2 values, but 'weights' has 1"),
        (parquet({"x": [[1.0]]}), None, "holds 'list"),
        (b"1\n2\n", "xls", "`format` is one of"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refuses(content, format, message):
    with pytest.raises(readers.ReadError, match=message):
        read_samples(content, format)


# A pool must outlive every buffer that it gave out.
WATCHED_POOL = pa.proxy_memory_pool(pa.default_memory_pool())
TEXT_POOL = pa.proxy_memory_pool(pa.default_memory_pool())
ZEROS = {"x": np.zeros(2_000_000)}


@pytest.mark.parametrize(
    "make",
    [
        lambda: parquet(ZEROS, compression="zstd"),
        lambda: arrow(ZEROS, compression="zstd"),
        lambda: arrow(ZEROS, pa.ipc.new_stream, "lz4"),
        lambda: arrow({"x": pa.nulls(10**7)}),
        lambda: arrow({"x": [1.0], "text": ["a" * 10**7]}, compression="zstd"),
        lambda: npy(np.zeros(500_000, np.int8)),
        lambda: gzip.compress(b"0.5" + b" " * 10**7),
        lambda: npz(x=np.zeros(10**6)),
        lambda: xlsx(a=[["a" * 30_000, 1]] * 50),
        far_corner,
        lambda: b"0\n" * 400_000,
        lambda: b"[" + b"0," * 400_000 + b"0]",
    ],
)
def test_a_small_file_that_expands_is_refused_before_it_does(make):
    content = make()
    assert len(content) < 10**6
    usual = pa.default_memory_pool()
    pa.set_memory_pool(WATCHED_POOL)
    try:
        with pytest.raises(readers.FileTooLargeError):
            read_samples(content, max_bytes=10**6)
    finally:
        pa.set_memory_pool(usual)
    assert WATCHED_POOL.max_memory() < 10**6


def test_repeated_text_in_parquet_is_refused_as_it_reaches_the_limit():
    content = parquet({"x": ["1", *["a" * 20_000] * 2000]}, compression="zstd")  # 40 MB
    usual = pa.default_memory_pool()
    pa.set_memory_pool(TEXT_POOL)
    try:
        with pytest.raises(readers.FileTooLargeError):
            read_samples(content, max_bytes=10**6)
    finally:
        pa.set_memory_pool(usual)
    assert TEXT_POOL.max_memory() < 2 * 10**6


@pytest.mark.parametrize("format", ["f64", "npy"])
def test_float64_is_not_copied(format, tmp_path, monkeypatch):
    losses = np.ones(10**6)
    content = bytearray(losses.tobytes() if format == "f64" else npy(losses))
    tracemalloc.start()
    samples = read_samples(content, format)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.shares_memory(samples.values, np.frombuffer(content, np.uint8))
    assert peak < losses.nbytes / 10

    (path := tmp_path / f"x.{format}").write_bytes(content)
    monkeypatch.setattr(formats, "_LARGEST_UNMAPPED", 10**6)
    mapped = read_samples(path).values
    assert isinstance(mapped, np.memmap)
    assert not mapped.flags.writeable


@pytest.mark.parametrize(
    ("content", "heavy"),
    [(npy(LOSSES), "pyarrow"), (b"a;x\na;1,5\nb;\nc;2%\n", "pandas")],
    ids=["npy", "csv"],
)
def test_loads_no_library_that_it_does_not_need(content, heavy):
    script = (
        "import sys; from normtrace.readers import read_samples;"
        "read_samples(sys.stdin.buffer, drop_missing=True); print(*sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script], input=content, capture_output=True)
    loaded = run.stdout.decode().split()
    assert "normtrace.readers" in loaded
    assert not {heavy, "numba", "scipy"} & set(loaded)


def test_many_json_records_can_be_interrupted_under_a_limit(monkeypatch):
    monkeypatch.setattr("normtrace.readers.documents._MOST_CONTAINERS_AT_ONCE", 10)
    pauses = []
    with nt.checkpoint(lambda: pauses.append(1)):
        samples = read_samples(b'{"loss": 0.1}\n{"loss": 2}\n' * 100, max_bytes=10**6)
    assert samples.values.tolist() == [0.1, 2] * 100
    assert len(pauses) >= 200
