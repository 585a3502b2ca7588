"""The commands tail-risk and reweight."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from skfolio import measures
from skfolio.datasets import load_sp500_dataset

MEASURES = ["var", "cvar", "evar"]
SURVEY = "id,x,g,w,note\n1,0,a,1,=1+1\n2,1,a,1,-1.5\n3,1,b,3,\n4,1,b,1,fine\n"


@pytest.fixture(scope="module")
def all_returns():
    return load_sp500_dataset().iloc[-301:, :3].pct_change().dropna()


@pytest.fixture
def returns(normtrace, all_returns):
    all_returns.to_csv("returns.csv")
    Path("survey.csv").write_text(SURVEY)
    return all_returns


def skfolio(returns, tail, weights=None):
    own = (measures.value_at_risk, measures.cvar, measures.evar)
    return pytest.approx([measure(np.asarray(returns), 1 - tail, weights) for measure in own])


def test_every_column_and_tail_is_in_one_table(normtrace, returns):
    lines = normtrace.output("tail-risk returns.csv --all-columns --negate --tail 0.05,0.01")
    heading, _, titles, *rows = map(str.split, lines.splitlines())
    assert "300" in heading
    assert titles == ["column", "tail", "VaR", "CVaR", "EVaR"]
    assert [row[:2] for row in rows] == [[c, tail] for c in returns for tail in ("0.05", "0.01")]
    for column, tail, *cells in rows:
        assert [*map(float, cells)] == skfolio(returns[column], float(tail))


def test_the_csv_names_the_column_tail_and_window_of_each_row(normtrace, returns):
    ask = (
        "tail-risk returns.csv -c BAC -c AMD --negate --tail 0.1 --tail 0.02 --window 99 --step 70"
    )
    frame = normtrace.frame(ask)
    assert len(frame) == 2 * 2 * 3
    for row in frame.itertuples():
        window = returns.loc[str(row.window_start) : str(row.window_end), row.column]
        assert len(window) == 99
        assert [row.var, row.cvar, row.evar] == skfolio(window, row.tail)
    assert normtrace.json(ask)["results"][3]["windows"]["evar"] == frame["evar"][9:].tolist()

    last, peak = normtrace.output(ask).splitlines()[-1].split(), frame[9:].nlargest(1, "cvar")
    assert [*map(float, last[2:5])] == skfolio(returns["AMD"][-99:], 0.02)
    assert last[-1] == str(peak["window_end"].item())


def test_rows_without_labels_are_named_by_their_lines(normtrace):
    Path("a.csv").write_text("loss,w\n1,1\n,1\n2,1\n6,3\n")
    frame = normtrace.frame("tail-risk a.csv -c loss -w w --tail 1 --window 2 --drop-missing")
    assert frame[["window_start", "window_end", "cvar"]].values.tolist() == [[2, 4, 1.5], [4, 5, 5]]


def test_a_column_that_starts_late_keeps_the_others_whole(normtrace, returns):
    returns.assign(AMD=returns["AMD"][100:]).to_csv("late.csv")
    ask = "tail-risk late.csv --all-columns --negate"
    assert "--min-samples" in normtrace.error(ask)
    frame = normtrace.frame(f"{ask} --min-samples 50").set_index("column")[MEASURES]
    assert frame.loc["AMD"].tolist() == skfolio(returns["AMD"][100:], 0.05)
    assert frame.loc["BAC"].tolist() == skfolio(returns["BAC"], 0.05)
    assert normtrace.frame(f"{ask} --min-samples 250")["cvar"].isna().tolist() == [0, 1, 0]
    assert "too few" in normtrace.output(f"{ask} --min-samples 250 --window 260")


def test_contributions_sum_to_the_portfolio(normtrace, returns):
    frame = normtrace.frame("tail-risk returns.csv --negate --holding BAC=2 --holding AAPL=-1")
    assert frame["column"].tolist() == ["BAC", "AAPL", "(portfolio)"]
    expected = skfolio(2 * returns["BAC"] - returns["AAPL"], 0.05)
    assert frame[MEASURES][:2].sum().tolist() == expected
    assert frame.loc[2, MEASURES].tolist() == expected
    (whole,) = normtrace.json("tail-risk returns.csv --negate --all-columns --contributions")[
        "portfolio"
    ]
    assert [whole[name] for name in MEASURES] == skfolio(returns.sum(axis=1), 0.05)


def test_windows_can_be_plotted_and_names_stay_text(normtrace):
    Path("a.csv").write_text("day,=a,$x^$\n@mon,1,2\n$t^$,3,1\nwed,2,5\n")
    frame = normtrace.frame("tail-risk a.csv --all-columns --window 2 --plot risk.svg")
    assert frame.loc[0, ["column", "window_start"]].tolist() == ["'=a", "'@mon"]
    assert "CVaR 0.05" in Path("risk.svg").read_text()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_the_weights_are_written_beside_the_rows(normtrace, returns, name):
    """The targets fix the weight of each kind of row, and the last two share theirs 3 to 1."""
    out = normtrace.output(
        f"reweight survey.csv -w w --mean x=0.8 --share g:b=0.4 --probabilities {name}"
    )
    assert out.splitlines()[-1].split()[:6] == ["g", "b", "=", "0.4", "0.6666667", "0.4"]
    is_csv = name.endswith("csv")
    rows = (pd.read_csv if is_csv else pd.read_parquet)(name)
    assert list(rows) == ["id", "x", "g", "w", "note", "probability", "density"]
    assert rows["probability"].tolist() == pytest.approx([0.2, 0.4, 0.3, 0.1])
    assert rows["density"].tolist() == pytest.approx([1.2, 2.4, 0.6, 0.6])
    assert rows["note"][:2].tolist() == ["'" * is_csv + "=1+1", "-1.5"]


def test_targets_come_from_flags_and_from_a_file(normtrace, returns):
    Path("t.json").write_text(json.dumps({"at_least": {"g": {"a": 0.6}}}))
    ask = "reweight survey.csv --targets t.json --at-most x=0.9 -d chi_squared --bounds 0.5 inf"
    assert normtrace.json(ask)["probabilities"] == pytest.approx([0.3, 0.3, 0.2, 0.2])
    frame = normtrace.frame(ask)
    assert frame["relation"].tolist() == ["at_least", "at_most"]
    assert frame["after"].tolist() == pytest.approx([0.6, 0.7])
    by_code = normtrace.json("reweight survey.csv --share x:0=0.4")
    assert by_code["probabilities"] == pytest.approx([0.4, 0.2, 0.2, 0.2])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tail-risk returns.csv", "--column"),
        ("tail-risk returns.csv -c AMD --tail 5%", "such as 0.05"),
        ("tail-risk returns.csv -c AMD --tail 5", "at most 1"),
        ("tail-risk returns.csv -c AMD --window 301", "only 300"),
        ("tail-risk returns.csv -c AMD --min-samples 301", "--min-samples is 301"),
        ("tail-risk returns.csv -c AMD --plot a.png", "give --window"),
        ("tail-risk returns.csv -c AMD --holding BAC=1", "leave out"),
        ("tail-risk endless.csv -c b", "line 3, column 'b'"),
        ("reweight endless.csv --mean b=1", "line 3, column 'b'"),
        ("reweight survey.csv", "give a target"),
        ("reweight survey.csv --share g=0.4", "COLUMN:CATEGORY=X"),
        ("reweight survey.csv --mean x=nan", "a number for X"),
        ("reweight survey.csv --mean x=0.5 --mean x=0.6", "given twice"),
        ("reweight survey.csv --mean y=1", "'x'"),
        ("reweight survey.csv --share note:fine=0.5", "column 'note': the cell is blank"),
        ("reweight survey.csv --mean x=1.25", "the mean of 'x' = 1.25. The data can go 50%"),
        ("reweight survey.csv --targets survey.csv", "not JSON"),
        ("reweight survey.csv --mean x=0.5 --probabilities survey.csv", "overwritten"),
    ],
)
def test_bad_input_names_its_cause(normtrace, returns, line, cause):
    Path("endless.csv").write_text("a,b\n1,2\n3,inf\n")
    assert cause in normtrace.error(line)


def test_windows_refuse_a_file_with_the_newest_row_first(normtrace, returns):
    returns[::-1].to_csv("newest.csv")
    assert "oldest to the newest" in normtrace.error("tail-risk newest.csv -c AMD --window 50")
    assert "300 rows" in normtrace.output("tail-risk newest.csv -c AMD")


def test_a_row_without_weight_has_not_changed_by_a_factor_of_0(normtrace):
    Path("zero.csv").write_text("x,w\n0,1\n1,1\n5,0\n")
    assert "from 0.5 to 1.5" in normtrace.output("reweight zero.csv --mean x=0.75 -w w")
