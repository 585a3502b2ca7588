"""What the commands print and write, and how they behave as processes."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import normtrace as nt
from normtrace_service.cli import progress
from tests.service.harness import Server, free_port

COMMAND = [sys.executable, "-m", "normtrace_service.cli"]
LOSSES = np.random.default_rng(0).lognormal(size=300)


@pytest.fixture(autouse=True)
def losses_file(normtrace):
    pd.DataFrame({"loss": LOSSES}).to_csv("in.csv")


@pytest.mark.parametrize(
    ("line", "route", "fields"),
    [
        ("trace -d hellinger", "curve", {"divergence": "hellinger"}),
        (
            "trace -d chi_squared --range 0.1 30 --num 7 --sense max",
            "curve",
            {
                "divergence": "chi_squared",
                "range": {"start": 0.1, "stop": 30, "num": 7},
                "sense": "max",
            },
        ),
        (
            "calibrate --alpha 1.5 --distance 0.1",
            "calibrate",
            {"divergence": "alpha", "alpha": 1.5, "distance": 0.1},
        ),
        ("bounds --tail 0.05", "bounds", {"tail": 0.05}),
    ],
)
def test_json_is_the_body_of_the_route(normtrace, live_server, line, route, fields):
    with httpx.Client(base_url=live_server, trust_env=False) as http:
        binary = {"Content-Type": "application/octet-stream"}
        content = Path("in.csv").read_bytes()
        upload = http.post("/v1/datasets?format=csv&keep=false", content=content, headers=binary)
        reply = http.post(f"/v1/{route}", json={"dataset": upload.json()["id"], **fields})
    assert normtrace.json(f"{line} in.csv") == reply.json()


def test_csv_has_every_digit_and_one_grid_for_all_divergences(normtrace):
    frame = normtrace.frame("trace in.csv -d kl,alpha=2 --num 5")
    kl, alpha = frame[frame.divergence == "kl"], frame[frame.alpha == 2]
    assert kl.lam.tolist() == alpha.lam.tolist()
    curve = nt.trace(nt.Losses(LOSSES), "kl", (kl.lam.min(), kl.lam.max()))
    assert kl.normalization.tolist() == curve(kl.lam.to_numpy()).tolist()
    assert set(nt.FIELDS) < set(frame.columns)
    assert normtrace.frame("bounds in.csv --radius 0.1").bound.tolist() == ["lower", "upper"]


def test_json_has_a_line_for_each_divergence(normtrace):
    lines = normtrace.output("trace in.csv -d kl -d Le-Cam -f json").splitlines()
    assert [json.loads(line)["divergence"] for line in lines] == ["kl", "le_cam"]


def test_the_table(normtrace):
    Path("small.csv").write_text("\x1b[2Jloss\n0\n1\n2\n")
    assert normtrace.output("trace small.csv -d chi_squared --lambdas 0.25 1").splitlines() == [
        "small.csv, column ?[2Jloss: 3 losses from 0 to 2, mean 1",
        "",
        "chi_squared, λ* = 0.5",
        "     λ      N       risk   distance  ESS fraction",
        "  0.25  -0.75  0.1666667   1.166667     0.4615385  sparse",
        "     1     -1  0.6666667  0.1666667     0.8571429",
    ]


def test_dropped_rows_are_counted_aloud(normtrace):
    Path("gaps.csv").write_text("a,x\na,1\nb,\nc,2\n")
    assert "--drop-missing" in normtrace.error("trace gaps.csv")
    status, _, err = normtrace.run("trace gaps.csv --drop-missing -f json")
    assert (status, err) == (0, "normtrace: rows left out by --drop-missing: 1 (line 3)\n")


@pytest.mark.parametrize(
    "line", ["trace -d kl,le_cam", "calibrate --ess-fraction 0.5", "bounds --radius 100"]
)
def test_plot(normtrace, line):
    normtrace.output(f"{line} in.csv --plot out.png")
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_probabilities_have_a_column_for_each_solution(normtrace):
    normtrace.output("trace in.csv --lambdas 1 2 --probabilities p.csv")
    written = pd.read_csv("p.csv", engine="pyarrow")
    assert written.columns.tolist() == ["loss", "kl lam=1.0", "kl lam=2.0", "line"]
    assert written.loss.tolist() == LOSSES.tolist()
    gibbs = np.exp(-LOSSES / 2)
    np.testing.assert_allclose(written["kl lam=2.0"], gibbs / gibbs.sum(), rtol=1e-12)


@pytest.mark.parametrize("columns", ["-c a -c =b", "--all-columns"])
def test_several_columns(normtrace, columns):
    Path("two.csv").write_text("id,a,=b\n1,0,4\n2,,5\n3,1,7\n")
    line = f"trace two.csv {columns} --drop-missing --lambdas 1 --lambdas 2"
    frame = normtrace.frame(f"{line} --probabilities p.csv")
    assert frame.column.tolist() == ["a", "a", "'=b", "'=b"]
    expected = [nt.solve(losses, "kl", lam).risk for losses in ([0, 1], [4, 7]) for lam in (1, 2)]
    np.testing.assert_allclose(frame.risk, expected, rtol=1e-12)
    written = pd.read_csv("p.csv")
    assert written[["a loss", "'=b loss", "line"]].to_numpy().tolist() == [[0, 4, 2], [1, 7, 4]]
    bodies = map(json.loads, normtrace.output(f"{line} -f json").splitlines())
    assert [body["column"] for body in bodies] == ["a", "=b"]
    assert "two.csv, column =b: 2 losses" in normtrace.output(line)


def test_a_table_marks_where_few_samples_carry_the_posterior(normtrace):
    small, large = normtrace.output("trace in.csv --lambdas 0.01 1").splitlines()[-2:]
    counts = 1 / (softmax(-LOSSES / [[0.01], [1]], axis=1) ** 2).sum(axis=1)
    assert counts[0] < 30 < counts[1]
    assert small.endswith(f"only {counts[0]:.2g} samples")
    assert "only" not in large


def test_effective_samples_as_a_target(normtrace):
    normtrace.output("calibrate in.csv --effective-samples 50 --probabilities p.csv")
    assert 1 / (pd.read_csv("p.csv").kl ** 2).sum() == pytest.approx(50)


def test_log_weights_that_underflow(normtrace):
    Path("logs.csv").write_text("x,logq\n1000,0\n0,-800\n")
    normtrace.output("trace logs.csv --log-weight-column logq --lambdas 1 --probabilities p.csv")
    np.testing.assert_allclose(pd.read_csv("p.csv").iloc[:, 1], [np.exp(-200), 1], rtol=1e-12)


def test_counts_as_weights(normtrace):
    Path("counts.csv").write_text("loss,n\n0,9000\n1,1000\n")
    body = normtrace.json("bounds counts.csv -w n --confidence 0.95 --sample-size 10000")
    ends = [body[end]["risk"] for end in ("lower", "upper")]
    assert ends == pytest.approx([0.094, 0.106], abs=3e-4)


def test_the_librarys_advice_is_spelled_as_flags_that_work(normtrace):
    assert "--sense max" in normtrace.error("calibrate in.csv --risk 5")
    assert normtrace.json("calibrate in.csv --risk 5 --sense max")["risk"] == pytest.approx(5)
    assert "--unreachable nearest" in normtrace.error("calibrate in.csv --distance 100")
    line = "calibrate in.csv --distance 100 --unreachable nearest"
    assert normtrace.output(line).endswith("not reached\n")
    assert normtrace.frame(line).reached.tolist() == [False]


def test_a_float32_map_gives_the_id_of_its_float64(normtrace):
    np.save("in.npy", LOSSES.astype(np.float32))
    expected = nt.Losses(LOSSES.astype(np.float32).astype(np.float64)).id
    assert normtrace.json("trace in.npy --num 2")["dataset"] == expected


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "COMMAND"),
        ("trace absent.csv", "absent.csv: No such file"),
        ("trace in.csv -d tv", "choose one of kl"),
        ("trace in.csv -d alpha", "--alpha"),
        ("trace in.csv -d kl --alpha 2", "--alpha"),
        ("trace in.csv -d alpha=x", "needs a number"),
        ("trace in.csv --range 0 1", "positive"),
        ("trace in.csv --num 0", "whole number"),
        ("trace in.csv --num 3 --lambdas 1", "--num goes with --range"),
        ("trace in.csv --column cost", "set --column to one of 1, 'loss'"),
        ("trace in.csv --input-format xls", "npz"),
        ("trace in.csv --plot out.doc", ".png"),
        ("trace in.csv --plot absent/out.png", "not a folder"),
        ("trace in.csv --probabilities p.csv", "--lambdas"),
        ("trace in.csv --lambdas 1 --probabilities ./in.csv", "overwritten"),
        ("trace in.csv -w a -w b", "-w is given twice"),
        ("trace in.csv -f csv --format json", "--format is given twice"),
        ("trace in.csv --range 1 2 --range 3 4", "--range is given twice"),
        ("bounds in.csv --tail 0.1 --tail 0.2", "--tail is given twice"),
        ("trace in.csv -c loss --all-columns", "not allowed"),
        ("trace in.csv -c 1 -c 2 --plot out.png", "one column"),
        ("calibrate in.csv", "--ess-fraction"),
        ("calibrate in.csv --risk nan", "risk"),
        ("bounds in.csv --tail 2", "tail"),
    ],
)
def test_errors_take_one_line(normtrace, line, words):
    assert words in normtrace.error(line)


def test_a_missing_extra_is_named(normtrace, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert '".[dask]"' in normtrace.error(f"trace in.csv --scheduler 127.0.0.1:{free_port()}")


def test_help_names_every_divergence_and_imports_no_library(normtrace):
    text = normtrace.output("trace --help")
    assert all(name in text for name in nt.DIVERGENCES)
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "trace", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "normtrace_service.cli" in imports
    assert "numpy" not in imports


def test_a_pipe_in_and_out_loads_only_what_it_needs():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "trace", "--lambdas", "1"]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    run = subprocess.run(command, input=b"0\n1\n3\n", capture_output=True, env=ascii_only)
    assert b"-1.7496" in run.stdout
    imported = {line.split("|")[-1].strip() for line in run.stderr.decode().splitlines()}
    assert not imported & {"pandas", "matplotlib", "dask", "fastapi", "rich"}


def test_a_closed_pipe_is_no_error():
    command = [*COMMAND, "trace", "in.csv", "-f", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_long_work_shows_a_bar_on_a_terminal(monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    with os.fdopen(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        with progress.Progress(2) as bar:
            bar.begin("Reading")
            bar.begin("Solving [kl]")
            shown = b""
            while b"1/2" not in shown:
                shown += os.read(screen, 4096)
    os.close(screen)
    assert b"Solving [kl]" in shown


def test_serve(tmp_path):
    with Server(tmp_path, command=[*COMMAND, "serve"]) as server:
        assert server.http.get("/healthz").is_success


def test_serve_says_in_one_line_why_it_will_not_start(normtrace, monkeypatch):
    monkeypatch.setenv("NORMTRACE_CACHE_BYTES", "plenty")
    assert "NORMTRACE_CACHE_BYTES" in normtrace.error(f"serve --port {free_port()}")


def test_trace_exports_the_function(normtrace):
    Path("three.txt").write_text("0.5\n1.5\n3.5\n")
    normtrace.output("trace three.txt -d hellinger --range 0.1 10 --export curve.json")
    curve = nt.load_curve("curve.json")
    assert curve.export() == nt.trace([0.5, 1.5, 3.5], "hellinger", (0.1, 10)).export()
    normtrace.output("trace three.txt -d hellinger --export loose.json --tolerance 1e-3")
    assert curve.error(1) < 1e-10 < nt.load_curve("loose.json").error(1) < 1e-3

    assert "one --divergence" in normtrace.error("trace three.txt -d kl -d neyman --export x.json")
    assert "widen the span" in normtrace.error("trace three.txt --lambdas 1 --export x.json")
    assert "between 0 and 1" in normtrace.error("trace three.txt --export x.json --tolerance 2")
    assert "give --export" in normtrace.error("trace three.txt --tolerance 0.1")
    assert "overwritten" in normtrace.error("trace three.txt --export three.txt")
    assert not Path("x.json").exists()
