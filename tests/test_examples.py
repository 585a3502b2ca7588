"""The examples run as written, and what they print is right."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from skfolio import measures
from skfolio.datasets import load_sp500_dataset

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def figures(output):
    return [float(number) for number in re.findall(r"(?m): ([0-9.]+)$", output)]


def test_choose_lambda():
    _, lam, train, distance, bound, predicted, sampled, vote = figures(run("choose_lambda"))
    assert 0.3 / 370 < lam < 0.1  # the least certificate is inside the curve
    assert distance > 14  # which no million draws from the prior could show
    assert train < predicted < bound < 0.15
    assert sampled == pytest.approx(predicted, rel=0.05)
    assert vote < 0.06


def test_worst_case(live_server):
    mean, *worst = figures(run("worst_case", live_server))
    # While no weight reaches 0, the worst case is the mean plus √(radius · variance).
    assert (worst[1] - mean) / (worst[0] - mean) == pytest.approx(10**0.5, rel=0.01)
    assert mean < worst[0] < worst[1] < worst[2]


def test_value_at_risk():
    returns = load_sp500_dataset().loc["2013":].pct_change().dropna()
    rows = [line.split() for line in run("value_at_risk").splitlines()[1:]]
    assert [row[0] for row in rows] == list(returns.columns)
    assert sum(float(row[4].rstrip("%")) for row in rows) == pytest.approx(100, abs=0.5)
    for stock, *cells, _, _ in rows:
        var, cvar, evar = (float(cell.rstrip("%")) for cell in cells)
        assert var < cvar < evar
        assert evar == pytest.approx(100 * measures.evar(returns[stock].to_numpy()), abs=0.0051)


def test_stress_test():
    returns = load_sp500_dataset().loc["2013":].pct_change().dropna()
    output = run("stress_test")
    calm, stressed = figures(output)
    assert calm == pytest.approx(measures.cvar(returns.mean(axis=1).to_numpy()), abs=5e-6)
    assert stressed > 1.5 * calm
    assert "no weights within 0.1 to 10 times the old meet" in output
