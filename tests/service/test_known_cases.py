"""Faults that users of other tools have met, and published values, over HTTP."""

import math

import numpy as np
import pytest
from pytest import approx

import normtrace as nt
from tests.service.harness import refusal
from tests.solver.reference import direct

INF = math.inf


@pytest.fixture(params=["inline", "uploaded"])
def data(request, server):
    """The request's fields for these samples, in strict JSON."""

    def data(losses, weights=None):
        if request.param == "uploaded":
            columns = [losses] if weights is None else [losses, weights]
            return {"dataset": "-".join(server.upload(np.array(each, float)) for each in columns)}
        masked = [index for index, loss in enumerate(losses) if loss == INF]
        finite = [0 if loss == INF else loss for loss in losses]
        return {"losses": finite, "masked": masked, "weights": weights}

    return data


@pytest.mark.parametrize(
    ("losses", "weights", "alpha", "lam", "expected"),
    [
        ([0, 1, INF], None, 2, 1, {"N": -1, "P": [2 / 3, 1 / 3, 0]}),
        ([0, 1, INF], None, 1, 1, {"N": -0.785350601149887}),
        ([1e15, 1e15 + 1, 1e15 + 4], None, 2, 1, {"P": [2 / 3, 1 / 3, 0]}),
        ([0, 1, 3], None, 1, 1, {"N": -0.749600071899923}),
        ([0, 1, 3], None, 1 + 1e-12, 1, {"N": -0.749600071900219}),
        ([0, 500, 900], None, 3, 1, {"N": -4, "P": [1, 0, 0]}),
        ([0, 0.11], None, 10, 2**-9, {"P": [0.998883919298, 0.00111608070186]}),
        ([-1000, -1001, -1002], None, 1, 1, {"N": 1001.30899367578}),
        ([-2000, 1, 2], [0, 0.5, 0.5], 1, 1, {"N": -1.37988549304172}),
        ([-2000, 1, 2], [0, 0.5, 0.5], 0, 1, {"N": -1.29289321881345}),
        ([0, 1], None, 1, 1e12, {"N": -0.499999999999875}),
        ([0, 1], [1e-20, 1], 0, 0.5, {"P": [0.5, 0.5]}),
        ([0, 1, 2], [0.2, 0.3, 0.5], 2, 1, {"N": -1.3, "P": [0.46, 0.39, 0.15]}),
        ([2, 0, -0.5], None, 2, 1 / 3, {"P": [0, 0.25, 0.75]}),
    ],
)
def test_one_lambda_on_every_route(server, data, losses, weights, alpha, lam, expected):
    samples, generator = data(losses, weights), {"divergence": "alpha", "alpha": alpha}
    alone = server.answer("posterior", **samples, **generator, lam=lam)
    rows = [samples | {"lam": lam}, {"losses": [0, 1, 2], "lam": 1}]
    in_batch = server.answer("posterior/batch", rows=rows, **generator)["rows"][0]
    (on_curve,) = server.answer("curve", **samples, **generator, lambdas=[lam])["normalization"]
    if "N" in expected:
        found = [alone["normalization"], in_batch["normalization"], on_curve]
        assert found == approx(3 * [expected["N"]], rel=1e-14, abs=0)
    if "P" in expected:
        assert alone["probabilities"] == approx(expected["P"], abs=1e-12)
        assert in_batch["probabilities"] == approx(expected["P"], abs=1e-12)


def test_published_values(server, data):
    entmax = {"divergence": "alpha", "alpha": 1.5, "lam": 3**-0.5}
    reply = server.answer("posterior", **data([2, 0, -0.5]), **entmax)
    assert reply["probabilities"] == approx([0, 0.3260, 0.6740], abs=5e-5)
    die = server.answer("posterior", **data([-1, -2, -3, -4, -5, -6]), divergence="kl", risk=-4.5)
    assert die["probabilities"] == approx(
        [0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749], abs=5e-6
    )
    assert 1 / die["lam"] == approx(0.37105, abs=5e-6)


@pytest.mark.parametrize("radius", [math.log(2), 5])
def test_a_saturated_ball(server, data, radius):
    reply = server.answer("bounds", **data([1, 5, 5, 2]), divergence="kl", radius=radius, top_k=2)
    upper = reply["upper"]
    assert (upper["risk"], upper["saturated"], upper["indices"]) == (5, True, [1, 2])


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_bounds_at_any_scale(server, data, scale):
    samples = data([scale * loss for loss in (1, 2, 3, 4, 10)])
    reply = server.answer("bounds", **samples, divergence="reverse_kl", radius=0.3841458820694124)
    found = [reply[end]["risk"] / scale for end in ("lower", "upper")]
    assert found == approx([2.06110806753, 7.23836896585], rel=1e-11)


def test_targets(server, data):
    reply = server.answer("calibrate", **data([0, 1, 2, 50]), divergence="kl", ess_fraction=0.5)
    assert 1 / reply["lam"] == approx(0.9624236501192, rel=1e-12)
    reply = server.ask("calibrate", **data([0, 1, INF, INF]), divergence="kl", ess_fraction=0.75)
    assert "0.5" in refusal(reply, 422, "unreachable_target")


def test_nothing_but_masks_and_one_nan(server):
    question = {"divergence": "kl", "lam": 1}
    refusal(
        server.ask("posterior", losses=[0, 0], masked=[0, 1], **question), 422, "invalid_losses"
    )
    refusal(server.send(np.full(3, INF).tobytes()), 422, "invalid_losses")
    reply = server.ask("posterior", losses=[0, None, 1], **question)  # JavaScript's NaN.
    assert "index 1" in refusal(reply, 422, "invalid_losses")
    reply = server.send(np.array([0, math.nan, 1]).tobytes())
    assert "index 1" in refusal(reply, 422, "invalid_cell")


@pytest.mark.parametrize("spelling", ["Infinity", "-Infinity", "NaN", "1e999", "9" * 400])
def test_a_number_that_json_lacks_is_no_mask(server, spelling):
    body = f'{{"losses": [0, 0, {spelling}], "divergence": "kl", "lam": 1}}'
    reply = server.http.post(
        "/v1/posterior", content=body, headers={"Content-Type": "application/json"}
    )
    assert "`masked`" in refusal(reply, 400, "malformed_body")


def test_a_mask_in_the_sense_max_survives_a_restart(start_server):
    logits, question = np.tile([0, 0, -INF], 5000), {"divergence": "kl", "sense": "max", "lam": 1}
    server = start_server()
    reply = server.answer("posterior", losses=[0, 0, 9], masked=[2], **question)
    assert reply["probabilities"] == approx([0.5, 0.5, 0])
    refusal(server.send(logits.tobytes()), 422, "invalid_losses")
    dataset = server.send(logits.tobytes(), sense="max").json()["id"]
    reply = start_server().answer("posterior", dataset=dataset, **question)
    assert reply["probabilities"][:3] == approx([1e-4, 1e-4, 0])


def _hard_inputs():
    rng, size = np.random.default_rng(0), 10**6
    yield np.r_[0, 1.9 + 1e-6 * rng.random(size - 1)], np.r_[1e-14, np.full(size - 1, 1 / size)]
    yield rng.lognormal(size=size), 10 ** rng.uniform(-300, 0, size)
    yield np.r_[1e20, rng.lognormal(size=size - 1)], np.ones(size)
    yield np.full(size, 2.5), np.full(size, 1e-6)


def test_large_inputs_that_fool_a_sketch_even_a_stored_one(start_server):
    first, second, lambdas = start_server(), start_server(), np.array([1e-3, 0.06, 1, 1e3])
    for losses, weights in _hard_inputs():
        pair = f"{first.upload(losses)}-{first.upload(weights)}"
        for name in ("kl", "reverse_kl"):
            expected = direct(losses, nt.divergence(name), lambdas, weights)
            for server in (first, second):
                reply = server.answer(
                    "curve", dataset=pair, divergence=name, lambdas=lambdas.tolist()
                )
                for field in ("normalization", "risk", "distance"):
                    assert reply[field] == approx(expected[field], rel=2e-9, abs=2e-14), field
