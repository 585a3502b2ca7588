import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer

import normtrace as nt
from normtrace_service.client import Client
from tests.service.harness import refusal
from tests.service.known import assert_kl_curve, draw


def test_real_losses(server):
    features, labels = load_breast_cancer(return_X_y=True)
    signed = (2 * labels - 1)[:, None] * (features - features.mean(0)) / features.std(0)
    models = np.random.default_rng(0).normal(size=(50, 2000, 30))
    losses = np.concatenate([np.logaddexp(0, -some @ signed.T).mean(1) for some in models])
    assert len(losses) == 10**5

    reply = assert_kl_curve(server, losses, losses=losses.tolist())
    assert reply["dataset"] == hashlib.sha256(losses.astype("<f8")).hexdigest()
    reply = server.answer("curve", dataset=reply["dataset"], divergence="hellinger")
    assert len(reply["lambdas"]) == 256
    assert reply["diagnostics"]["rhs_calls"] > 0
    assert reply["ess_fraction"][0] < 0.01 < 0.99 < reply["ess_fraction"][-1]
    for lam, found in list(zip(reply["lambdas"], reply["normalization"], strict=True))[::51]:

        def excess(n, lam=lam):
            return np.mean((1 + (n + losses) / lam) ** -2.0) - 1

        low, high = -losses.min() - 0.999 * lam, -losses.min()
        assert found == pytest.approx(brentq(excess, low, high, xtol=1e-15), rel=1e-9)


@pytest.mark.parametrize("name", nt.DIVERGENCES)
@pytest.mark.parametrize("sense", ["min", "max"])
def test_every_field_is_the_librarys(server, name, sense):
    losses, weights, lambdas = draw(3000), draw(3000, 1), [3, 0.1, 3, 40]
    alpha = 1.5 if name == "alpha" else None
    data = {"losses": losses.tolist(), "weights": weights.tolist()}
    reply = server.answer(
        "curve", **data, divergence=name, alpha=alpha, sense=sense, lambdas=lambdas
    )
    expected = nt.solve(losses, nt.divergence(name, alpha), lambdas, weights=weights, sense=sense)
    assert reply["lambdas"] == lambdas
    for field in {*nt.FIELDS, "standard_error"} - {"residual"}:
        found = np.array(reply[field], float)
        np.testing.assert_allclose(found, getattr(expected, field), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize(
    ("spacing", "lambdas"),
    [
        ({"start": 0.1, "stop": 10, "num": 3}, [0.1, 1, 10]),
        ({"start": 3, "stop": 1, "num": 3, "scale": "linear"}, [3, 2, 1]),
        ({"start": 2, "stop": 2, "num": 1}, [2]),
    ],
)
def test_ranges(server, spacing, lambdas):
    reply = assert_kl_curve(
        server, np.array([0.0, 1, 3]), losses=[0, 1, 3], lambdas=None, range=spacing
    )
    assert reply["lambdas"] == pytest.approx(lambdas, rel=1e-15)


def test_a_range_may_leave_out_its_ends(server):
    reply = server.answer("curve", losses=[0, 1, 3], divergence="kl", range={"num": 2})
    assert tuple(reply["lambdas"]) == nt.default_span([0, 1, 3], "kl")


def test_a_traced_curve_serves_other_lambdas_inside_it(server):
    losses = draw(5000, 11)

    def cached(**fields):
        return assert_kl_curve(server, losses, **fields)["cached"]

    dataset = assert_kl_curve(server, losses, losses=losses.tolist())["dataset"]
    assert cached(losses=losses.tolist())
    assert cached(dataset=dataset)
    assert cached(dataset=dataset, lambdas=[0.02, 7])
    assert not cached(dataset=dataset, lambdas=[7, 700])
    assert cached(dataset=dataset, lambdas=[7, 700])
    assert cached(dataset=dataset, lambdas=[0.03])
    for other in ({"divergence": "neyman"}, {"divergence": "kl", "sense": "max"}):
        assert not server.answer("curve", dataset=dataset, lambdas=[1], **other)["cached"]
    for alpha in (0.5, 0.6):
        question = {"dataset": dataset, "divergence": "alpha", "alpha": alpha, "lambdas": [1]}
        assert not server.answer("curve", **question)["cached"]


@pytest.mark.parametrize("by_id", [False, True])
def test_identical_requests_that_arrive_together_compute_once(server, by_id):
    losses = draw(200_000, 12 + by_id)
    data = {"dataset": server.upload(losses)} if by_id else {"losses": losses.tolist()}
    traces = 'normtrace_cache_misses_total{kind="curve"}'
    before = server.metric(traces)
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(lambda _: server.answer("curve", **data, divergence="le_cam"), range(8))
        )
    assert sorted(reply.pop("cached") for reply in replies) == [False] + 7 * [True]
    assert all(reply == replies[0] for reply in replies)
    assert server.metric(traces) == before + 1


def test_the_cache_is_bounded_in_bytes(start_server):
    server = start_server(cache_bytes="1MB")
    stored = server.upload(draw(30_000, 99))
    ids = []
    for seed in range(6):
        losses = draw(30_000, seed)
        ids.append(assert_kl_curve(server, losses, losses=losses.tolist())["dataset"])
        assert 240_000 < server.metric("normtrace_cache_bytes") <= 10**6
    refusal(server.ask("curve", dataset=ids[0], divergence="kl"), 404, "dataset_not_found")
    assert assert_kl_curve(server, losses, dataset=ids[-1])["cached"]
    assert not assert_kl_curve(server, draw(30_000, 99), dataset=stored)["cached"]

    larger_than_the_cache = draw(200_000)
    assert_kl_curve(server, larger_than_the_cache, losses=larger_than_the_cache.tolist())
    assert_kl_curve(server, larger_than_the_cache, dataset=server.upload(larger_than_the_cache))
    assert server.metric("normtrace_cache_bytes") <= 10**6


def test_held_out_values_along_a_curve(server):
    losses, lambdas = draw(2000), [0.1, 1, 10]
    question = {"dataset": server.upload(losses), "divergence": "kl", "lambdas": lambdas}
    for seed in (1, 2):
        held_out = draw(2000, seed)
        expected = [softmax(-losses / lam) @ held_out for lam in lambdas]
        for given in ({"values": held_out.tolist()}, {"values_dataset": server.upload(held_out)}):
            assert server.answer("curve", **question, **given)["expected"] == pytest.approx(
                expected, rel=1e-12
            )
    assert "lengths differ" in refusal(
        server.ask("curve", **question, values=[1]), 422, "invalid_parameter"
    )


def test_null_appears_only_where_it_has_a_meaning(server):
    reply = server.answer("curve", losses=draw(5000).tolist(), divergence="kl", lambdas=[1e-6, 10])
    assert reply["standard_error"][0] is None
    assert reply["standard_error"][1] > 0
    masked = server.answer("curve", losses=[0, 1, 0], masked=[2], divergence="chi_squared")
    assert masked["lambda_star"] is None
    with Client(server.url) as client, pytest.raises(nt.PrecisionError):
        client.curve([0, 1], "kl", values=[np.inf, 0])


def test_divergences(server):
    listed = server.http.get("/v1/divergences").json()["divergences"]
    assert {entry["name"]: entry["generator"] for entry in listed} == nt.DIVERGENCES
