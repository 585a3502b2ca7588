"""A folder of Parquet files goes by the rules of a single file."""

import numpy as np
import pandas as pd
import pytest

import normtrace as nt
from normtrace import readers
from normtrace.readers import parts


def save(folder, *frames, **options):
    for number, frame in enumerate(frames):
        pd.DataFrame(frame).to_parquet(folder / f"part.{number}.parquet", **options)
    return folder


@pytest.mark.parametrize("gaps", [[], [np.nan]])
def test_log_weights(gaps, tmp_path):
    first = {"losses": [210.0, *gaps], "log_weights": [5000.0, *gaps]}
    save(tmp_path, first, {"losses": [0.0], "log_weights": [4990.0]})
    losses = parts.read_parts(tmp_path, drop_missing=bool(gaps))
    assert losses.id == nt.Losses([210, 0], log_weights=[5000, 4990]).id
    found = nt.solve(losses, "kl", 1.0).probabilities()
    np.testing.assert_allclose(found, [np.exp(-200), 1], rtol=1e-12)


def test_summary_rows(tmp_path):
    save(tmp_path, {"a": ["u", "v", "Total"], "x": [1, 2, 3]}, {"a": ["w"], "x": [4]})
    with pytest.raises(readers.InvalidCellError, match=r"part\.0\.parquet: row 3 .*'Total'"):
        parts.read_parts(tmp_path)
    assert parts.read_parts(tmp_path, drop_missing=True).id == nt.Losses([1, 2, 4]).id
    assert parts.read_parts(tmp_path, keep_summaries=True).id == nt.Losses([1, 2, 3, 4]).id


def test_the_end_of_a_task_is_not_the_end_of_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_PART_ROWS", 2)
    save(tmp_path, {"a": ["u", "mean", "v", "w"], "x": [1, 2, 3, 4]}, row_group_size=2)
    assert len(parts.read_parts(tmp_path, drop_missing=True)) == 4


def test_weights_in_a_later_file_only(tmp_path):
    save(tmp_path, {"losses": [1.0]}, {"losses": [2.0], "weights": [3.0]})
    with pytest.raises(readers.ReadError, match=r"part\.1\.parquet: .*`weight_column`"):
        parts.read_parts(tmp_path)
    assert parts.read_parts(tmp_path, weight_column="").id == nt.Losses([1, 2]).id
