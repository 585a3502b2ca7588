"""Tail risk and reweighting, over HTTP and through the client."""

import asyncio

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from skfolio import measures
from skfolio.datasets import load_sp500_dataset

import normtrace as nt
from normtrace_service.client import AsyncClient, Client, Columns
from tests.service.harness import refusal

MEASURES = ("var", "cvar", "evar")


@pytest.fixture(scope="module")
def returns():
    return load_sp500_dataset().iloc[-1201:, :3].pct_change().dropna()


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


def skfolio(returns, tail, weights=None):
    own = (measures.value_at_risk, measures.cvar, measures.evar)
    return pytest.approx([measure(np.asarray(returns), 1 - tail, weights) for measure in own])


def three(result):
    return [result[name] for name in MEASURES]


def test_a_table_takes_one_upload_and_one_question(server, returns):
    options = {"name": "tables/book", "all_columns": "true", "negate": "true"}
    assert server.send(returns.to_csv().encode(), "csv", **options).is_success
    reply = server.answer("tail-risk", columns_prefix="tables/book/", tail=[0.05, 0.01])
    assert [(each["column"], each["tail"]) for each in reply["results"]] == [
        (column, tail) for column in returns for tail in (0.05, 0.01)
    ]
    for result in reply["results"]:
        assert three(result) == skfolio(returns[result["column"]], result["tail"])

    reply = server.answer("tail-risk", columns=["tables/book/AMD"], window=250, step=500)
    (result,) = reply["results"]
    assert reply["window_ends"] == [699, 1199]
    assert three(result) == skfolio(returns["AMD"][-250:], 0.05)
    assert [own[0] for own in three(result["windows"])] == skfolio(returns["AMD"][450:700], 0.05)

    held = {"BAC": 2, "AAPL": -1}
    reply = server.answer("tail-risk", columns_prefix="tables/book/", holdings=held)
    assert three(reply["portfolio"][0]) == skfolio(2 * returns["BAC"] - returns["AAPL"], 0.05)
    assert_allclose(np.sum([*map(three, reply["results"])], axis=0), three(reply["portfolio"][0]))


def test_one_set_of_losses_is_named_as_in_any_question(server, returns):
    gains, weights = returns["AMD"].to_numpy(), np.linspace(0, 1, len(returns)) / 600
    whole, halves = server.upload(-gains), [*map(server.upload, np.split(-gains, 2))]
    for source in ({"losses": (-gains).tolist()}, {"dataset": whole}, {"datasets": halves}):
        (result,) = server.answer("tail-risk", **source)["results"]
        assert (result["column"], three(result)) == (None, skfolio(gains, 0.05))
    for source in ({"dataset": whole}, {"columns": [whole]}):
        (result,) = server.answer("tail-risk", **source, weights=weights.tolist())["results"]
        assert three(result) == skfolio(gains, 0.05, weights)


def test_reweighting_has_the_closed_form_weights(server):
    """Each row is a cell of its own, so the margins fix the weights whatever the divergence."""
    reply = server.answer(
        "reweight",
        table={"x": [0, 1, 1], "unused": [1]},
        categories={"g": ["a", "a", "b"]},
        means={"x": 0.8},
        at_least={"g": {"b": 0.5}},
        divergence="alpha",
        alpha=1.5,
    )
    assert reply["probabilities"] == pytest.approx([0.2, 0.3, 0.5])
    assert reply["effective_samples"] == pytest.approx(1 / 0.38)
    assert [(t["column"], t["category"], t["relation"]) for t in reply["targets"]] == [
        ("x", None, "="),
        ("g", "b", ">="),
    ]


def test_stored_columns_bring_their_weights_and_hold_categories_as_numbers(server):
    table = b"x,g,w\n0,7,1\n1,7,1\n1,9,3\n1,9,1\n"
    server.send(table, "csv", name="tables/survey", all_columns="true", weight_column="w")
    ask = {"columns_prefix": "tables/survey/", "means": {"x": 0.8}, "shares": {"g": {"9": 0.4}}}
    assert server.answer("reweight", **ask)["probabilities"] == pytest.approx([0.2, 0.4, 0.3, 0.1])
    assert "own" in refusal(server.ask("reweight", **ask, weights=[1] * 4), 422, "invalid_weights")


def test_a_conflict_comes_with_targets_that_work(server):
    table = {"table": {"x": [0, 1, 2], "y": [5, 0, 1]}}
    reply = server.ask("reweight", **table, means={"x": 3}, at_most={"y": 9})
    assert "the mean of 'x' = 3" in refusal(reply, 422, "conflicting_targets")
    problem = reply.json()
    assert problem["conflict"] == {"means": {"x": 3}}
    assert problem["fraction"] == pytest.approx(0.5, rel=1e-3)
    assert server.answer("reweight", **table, **problem["reachable"])["probabilities"][2] > 0.99


PAIR = {"table": {"a": [1, 2], "b": [1, 2, 3]}}


@pytest.mark.parametrize(
    ("route", "fields", "status", "code", "cause"),
    [
        ("tail-risk", {}, 422, "invalid_request", "exactly one"),
        ("tail-risk", {"losses": [1], "tail": 5}, 422, "invalid_request", "tail"),
        ("tail-risk", {"losses": [1], "contributions": True}, 422, "invalid_request", "`table`"),
        ("tail-risk", {"losses": [1, 2], "masked": [0]}, 422, "invalid_request", "weight 0"),
        ("tail-risk", {"columns_prefix": "nothing/"}, 404, "dataset_not_found", "prefix"),
        ("tail-risk", PAIR | {"window": 2}, 422, "invalid_losses", "column 'b'"),
        ("tail-risk", PAIR | {"window": 3}, 422, "invalid_parameter", "column 'a'"),
        ("tail-risk", PAIR | {"contributions": True}, 422, "invalid_losses", "lengths differ"),
        ("tail-risk", PAIR | {"holdings": {"c": 1}}, 422, "invalid_parameter", "'a', 'b'"),
        (
            "tail-risk",
            {"losses": [1] * 20_000, "window": 10_000, "tail": [0.5] * 200},
            413,
            "limit_exceeded",
            "`step`",
        ),
        ("reweight", PAIR, 422, "invalid_request", "give a target"),
        ("reweight", PAIR | {"means": {"c": 1}}, 422, "invalid_parameter", "'a', 'b'"),
        ("reweight", PAIR | {"means": {"a": 1, "b": 2}}, 422, "invalid_features", "lengths differ"),
        (
            "reweight",
            PAIR | {"shares": {"a": {"x": 0.5}}, "category_names": {"a": ["x", "y"]}},
            422,
            "invalid_features",
            "from 0 to 1",
        ),
        (
            "reweight",
            PAIR | {"shares": {"a": dict.fromkeys(map(str, range(2000)), 0)}},
            413,
            "limit_exceeded",
            "too many targets",
        ),
    ],
)
def test_bad_requests_name_their_cause(server, route, fields, status, code, cause):
    assert cause in refusal(server.ask(route, **fields), status, code)


@pytest.mark.parametrize("days", [300, 1200])  # The longer table travels in binary.
def test_the_client_is_consistent_with_the_library_on_tail_risk(client, returns, days):
    losses = -returns[-days:]
    weights = pd.Series(np.linspace(1, 3, days), losses.index)[::-1]
    for options in (
        {"tail": [0.05, 0.2], "weights": weights},
        {"tail": [0.05, 0.2], "window": 100, "step": 50},
        {"window": 100, "log_weights": np.linspace(-3, 0, 100)},
    ):
        ours, local = client.tail_risk(losses, **options), nt.tail_risk(losses, **options)
        assert_frame_equal(ours.cvar, local.cvar)
        one = losses["AMD"]
        assert_allclose(client.tail_risk(one, **options).evar, nt.tail_risk(one, **options).evar)
        held = options | {"holdings": {"BAC": 2.0, "AAPL": 1.0}}
        ours, local = (
            client.tail_contributions(losses, **held),
            nt.tail_contributions(losses, **held),
        )
        assert_frame_equal(ours.evar, local.evar)
        assert_allclose(ours.portfolio.var, local.portfolio.var)
    assert_allclose(client.tail_risk(losses.to_numpy()).var, nt.tail_risk(losses).var)


@pytest.mark.parametrize("columns", [["AMD"], ["BAC", "AMD"]])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_client_uploads_a_table_once(client, returns, columns, weighted):
    weights = np.linspace(0, 1, len(returns)) / 600 if weighted else None
    name = f"tables/{len(columns)}{weighted}"
    stored = client.upload_table(-returns[columns], name, weights=weights)
    assert stored == Columns(name + "/")
    risk = client.tail_risk(stored, 0.01)
    assert risk.columns == sorted(columns)
    assert [risk.var[0], risk.cvar[0], risk.evar[0]] == skfolio(returns["AMD"], 0.01, weights)
    found = client.reweight(stored, means={"AMD": 0.004})
    assert found.probabilities @ -returns["AMD"] == pytest.approx(0.004)


@pytest.mark.parametrize("size", [50, 3000])
def test_the_client_is_consistent_with_the_library_on_reweighting(server, client, size):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"age": rng.uniform(18, 80, size), 5: rng.integers(1, 4, size) * 1.0})
    people["sex"], people["base"] = rng.choice(["f", "m"], size), rng.random(size)
    people.loc[3, ["sex", "age", "base"]] = None, np.nan, 0
    ask = {"means": {"age": 45, 5: 2.1}, "shares": {"sex": {"f": 0.6}, 5: {1: 0.3}}}
    ask |= {"bounds": (0.1, None), "weights": people["base"][::-1]}
    ours, local = (
        client.reweight(people, "hellinger", **ask),
        nt.reweight(people, "hellinger", **ask),
    )
    assert_series_equal(ours.probabilities, local.probabilities())
    assert [(t.column, t.category) for t in ours.targets] == [
        (t.column, t.category) for t in local.targets
    ]

    async def impossible():
        async with AsyncClient(server.url) as waiting:
            await waiting.reweight(people[[5]].to_numpy(), means=[4])

    with pytest.raises(nt.ConflictingTargetsError) as info:
        asyncio.run(impossible())
    assert info.value.conflict == {"means": {0: 4}}
