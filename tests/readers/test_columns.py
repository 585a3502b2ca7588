"""Several columns at once, the options themselves, and a file that changes after it is read."""

import numpy as np
import pandas as pd
import pytest

import normtrace as nt
from normtrace import readers
from normtrace.readers import formats, read_columns, read_samples
from tests.readers.files import npy, npz, parquet, saved

FRAME = pd.DataFrame(
    {
        "date": ["2024-01-02", "2024-01-03", "2024-01-04", "2024-01-05"],
        "a": [1, np.nan, 3, 4],
        "region": ["N", "S", "S", "NA"],
        "b": [5, 6, np.nan, 8.5],
        "weight": [1.0, 2, 3, 4],
    }
)
each_format = pytest.mark.parametrize(
    "content",
    [
        FRAME.to_csv(index=False).encode(),
        FRAME.to_json(orient="records").encode(),
        parquet(FRAME),
        npy(FRAME.to_records(index=False, column_dtypes={"date": "U10", "region": "U2"})),
        npz(**{name: np.array(FRAME[name].tolist()) for name in FRAME}),
        saved(lambda file: FRAME.to_excel(file, index=False, engine="openpyxl")),
    ],
    ids=["csv", "json", "parquet", "npy", "npz", "xlsx"],
)


@each_format
def test_rows_are_dropped_from_all_columns(content):
    table = read_columns(content, weight_column="weight", drop_missing=True, negate=True)
    assert (table.names, table.values.tolist()) == (["a", "b"], [[-1, -5], [-4, -8.5]])
    assert table.weights.tolist() == [1, 4]
    first = 2 if table.unit == "line" else 1
    assert (table.lines - first).tolist() == [0, 3]
    assert (table.dropped_lines - first).tolist() == [1, 2]
    assert (table.labels(), table.text("region")) == (["2024-01-02", "2024-01-05"], ["N", "NA"])
    assert table.skipped == ["date", "region"]
    assert (table.cells().column_names, len(table.cells())) == (list(FRAME), 2)


@each_format
def test_gaps_are_reported_or_kept(content):
    with pytest.raises(readers.InvalidCellError, match=r"index 2\), column 'b'"):
        read_columns(content, ["b", "a"])
    table = read_columns(content, keep_gaps=True)
    np.testing.assert_array_equal(table.values, FRAME[["a", "b"]])


def test_a_blank_category_is_a_missing_value():
    text = b"x,region\n1,N\n2,\n3,none\n"
    with pytest.raises(readers.InvalidCellError, match=r"line 3 .*'region'.*blank"):
        read_columns(text, text_columns=["region"])
    table = read_columns(text, [], text_columns=["region"], drop_missing=True)
    assert table.text("region") == ["N", "none"]


def test_the_keys_of_a_pandas_frame_label_its_rows():
    content = FRAME.set_index("date")[["weight"]].rename(columns={"weight": "x"}).to_json().encode()
    assert read_columns(content).labels() == FRAME.date.tolist()


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (b"x,logq\n1000,0\n0,-800\n", {"log_weight_column": "logq"}),
        (b'{"losses": [1000, 0], "log_weights": [0, -800]}', {}),
    ],
)
def test_log_weights(content, options):
    samples = read_samples(content, **options)
    assert (samples.weights, samples.log_weights.tolist()) == (None, [0, -800])
    found = nt.solve(nt.read(content, **options), "kl", 1.0).probabilities()
    np.testing.assert_allclose(found, [np.exp(-200), 1], rtol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": ["a", "b"]}, "read_columns"),
        ({"column": "a", "weight_column": "A"}, "twice"),
        ({"weight_column": "a", "log_weight_column": "b"}, "not both"),
        ({"header": "no"}, "true or false"),
        ({"separator": "/"}, "one of tab"),
        ({"encoding": "punycode"}, "such as cp1252"),
        ({"sheet": "1"}, "does not apply"),
        *[({"lines": lines}, "rising ranges") for lines in ("", "0", "3-2", "2,1", "1-,4", "a")],
    ],
)
def test_bad_options(options, message):
    with pytest.raises(readers.ReadError, match=message):
        read_samples(b"a,b\n1,2\n", **options)


@pytest.mark.parametrize("replacement", [np.zeros(1000), np.zeros(3)], ids=["as long", "shorter"])
def test_a_file_may_change_after_it_is_read(replacement, tmp_path):
    values = np.random.default_rng(0).normal(size=1000)
    np.save(path := tmp_path / "x.npy", values)
    solution = nt.solve(nt.read(path), "kl", 1.0)
    np.save(path, replacement)
    np.testing.assert_allclose(solution.probabilities(), np.exp(-values) / np.exp(-values).sum())


@pytest.mark.parametrize("size", [200_000, 3], ids=["as long", "shorter"])
def test_a_mapped_file_that_changes_is_an_error(size, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "_LARGEST_UNMAPPED", 1000)
    np.save(path := tmp_path / "x.npy", np.random.default_rng(0).normal(size=200_000))
    solution = nt.solve(nt.read(path), "kl", 1.0)
    np.save(path, np.zeros(size))
    with pytest.raises(nt.InputError, match="changed"):
        solution.probabilities()


def test_a_checkpoint_can_stop_the_reading():
    def stop():
        raise TimeoutError

    for content in (b"1\n2\n", parquet({"x": [1.0]})):
        with nt.checkpoint(stop), pytest.raises(TimeoutError):
            read_samples(content)
