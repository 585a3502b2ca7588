import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import normtrace as nt
from tests.service.harness import refusal
from tests.service.known import draw


@pytest.fixture(params=[16, 20_000], ids=["small", "cached"])
def losses(request):
    return draw(request.param)


def test_posterior(server, losses):
    question = {"losses": losses.tolist(), "divergence": "kl", "lam": 0.7}
    expected = softmax(-losses / 0.7)
    reply = server.answer("posterior", **question)
    np.testing.assert_allclose(reply["probabilities"], expected, rtol=1e-12)
    assert (reply["dataset"] is None) == (len(losses) == 16)

    top = server.answer("posterior", **question, top_k=5)
    assert top["indices"] == losses.argsort()[:5].tolist()
    assert top["losses"] == np.sort(losses)[:5].tolist()
    assert top["probabilities"] == pytest.approx(expected[top["indices"]], rel=1e-12)

    binary = server.ask("posterior/binary", **question)
    assert np.frombuffer(binary.content, "<f8").tolist() == reply["probabilities"]
    assert float(binary.headers["normtrace-lambda"]) == 0.7


def test_top_k_breaks_ties_by_index_and_may_exceed_the_size(server):
    question = {"losses": [1, 0, 1, 1, 0], "divergence": "kl", "lam": 1}
    assert server.answer("posterior", **question, top_k=3)["indices"] == [1, 4, 0]
    assert server.answer("posterior", **question, top_k=99)["indices"] == [1, 4, 0, 2, 3]


@pytest.mark.parametrize("target", ["distance", "ess_fraction", "risk", "normalization"])
def test_calibrate_finds_the_lambda_that_gave_the_target(server, losses, target):
    p = softmax(-losses / 0.7)
    targets = {
        "distance": p @ np.log(p * len(p), where=p > 0, out=np.zeros_like(p)),
        "ess_fraction": 1 / (len(p) * p @ p),
        "risk": p @ losses,
        "normalization": 0.7 * (logsumexp(-losses / 0.7, b=1 / len(p)) - 1),
    }
    question = {"losses": losses.tolist(), "divergence": "kl", target: targets[target]}
    reply = server.answer("calibrate", **question)
    assert reply["lam"] == pytest.approx(0.7, rel=1e-8)
    assert "probabilities" not in reply
    reply = server.answer("calibrate", **question, probabilities=True)
    np.testing.assert_allclose(reply["probabilities"], p, atol=1e-9)


def test_calibrate_refuses_an_n_that_two_lambdas_give(server):
    reply = server.ask(
        "calibrate", losses=[0, 1, 3], divergence="alpha", alpha=3, normalization=-1.4
    )
    refusal(reply, 422, "not_invertible")


@pytest.mark.parametrize(
    "ball", [{"divergence": "hellinger", "radius": 0.1}, {"tail": 0.2}, {"confidence": 0.9}]
)
def test_bounds_come_with_the_distributions_that_attain_them(server, losses, ball):
    reply = server.answer("bounds", losses=losses.tolist(), **ball, probabilities=True)
    expected = nt.risk_bounds(losses, **ball)
    assert reply["radius"] == expected.radius
    for end in ("lower", "upper"):
        assert reply[end]["risk"] == pytest.approx(getattr(expected, end).risk, rel=1e-9)
        assert reply[end]["probabilities"] @ losses == pytest.approx(reply[end]["risk"], rel=1e-9)


def test_density_beyond_the_sample(server, losses):
    question = {"losses": losses.tolist(), "divergence": "kl", "lam": 2}
    log_mass = logsumexp(-losses / 2, b=1 / len(losses))
    for new in (np.array([-1.0, 0.5]), np.array([3.0, 5000])):
        reply = server.answer("density", **question, new_losses=new.tolist(), floor=-1)
        np.testing.assert_allclose(reply["log_density"], -new / 2 - log_mass, rtol=1e-12)
        np.testing.assert_allclose(reply["density"], np.exp(-new / 2 - log_mass), rtol=1e-12)
        assert reply["rejection_constant"] == pytest.approx(np.exp(0.5 - log_mass), rel=1e-12)


def test_density_at_zero_and_past_the_pole(server):
    question = {"losses": [0, 1, 3], "lam": 1}
    reply = server.answer("density", **question, divergence="chi_squared", new_losses=[99])
    assert (reply["density"], reply["log_density"]) == ([0], [None])
    past = server.ask("density", **question, divergence="reverse_kl", new_losses=[0, -9])
    assert "index 1" in refusal(past, 422, "past_pole")
    refusal(server.ask("density", **question, divergence="kl", floor=-1e6), 422, "past_pole")


@pytest.mark.parametrize(
    "generator", [{"divergence": "hellinger"}, {"divergence": "le_cam", "sense": "max"}]
)
@pytest.mark.parametrize("top_k", [None, 2])
def test_each_row_of_a_batch_is_answered_as_it_would_be_alone(server, generator, top_k):
    rows = [{"losses": [5], "lam": 1}, {"dataset": server.upload(draw(3000)), "distance": 0.1}]
    for seed, size in enumerate([2, 3, 3, 17, 30, 31, 700, 5, 6, 7, 2500, 20]):
        choice = [{"lam": 0.5 + seed}, {"distance": 0.01}, {"lam": 2}, {"ess_fraction": 0.95}][
            seed % 4
        ]
        weights = {"weights": (1 + draw(size, 50 + seed)).tolist()} if seed % 3 == 0 else {}
        rows.append({"losses": (10 + draw(size, seed)).tolist(), **choice, **weights})
    replies = server.answer("posterior/batch", rows=rows, top_k=top_k, **generator)["rows"]
    for row, reply in zip(rows, replies, strict=True):
        alone = server.answer("posterior", **row, top_k=top_k, **generator)
        for name, value in reply.items():
            found, expected = np.array(value, float), np.array(alone[name], float)
            np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-11, err_msg=name)


@pytest.mark.parametrize(
    ("row", "status", "code"),
    [
        ({"losses": [0, None, 1], "lam": 1}, 422, "invalid_losses"),
        ({"losses": [0, 0, 0], "masked": [0, 1, 2], "lam": 1}, 422, "invalid_losses"),
        ({"losses": [0, [1]], "lam": 1}, 422, "invalid_losses"),
        ({"losses": 1, "lam": 1}, 422, "invalid_losses"),
        ({"losses": [0, 1], "lam": True}, 422, "invalid_parameter"),
        ({"losses": [0, 1], "lam": None}, 422, "invalid_request"),
        ([0, 1], 422, "invalid_request"),
        ({"losses": [], "lam": 1}, 422, "invalid_losses"),
        ({"losses": [0, 1, 2], "weights": [1, 1], "lam": 1}, 422, "invalid_weights"),
        ({"losses": [0, 1], "weights": [0, 0], "lam": 1}, 422, "invalid_weights"),
        ({"losses": [0, 1], "risk": 9}, 422, "unreachable_target"),
        ({"losses": [0, 1], "lam": 1e-320}, 422, "invalid_parameter"),
        ({"losses": [0, 1], "distance": -1}, 422, "unreachable_target"),
        ({"losses": [0, 1]}, 422, "invalid_request"),
        ({"losses": [0, 1], "lam": 1, "lambda": 1}, 422, "invalid_request"),
        ({"dataset": "0" * 64, "lam": 1}, 404, "dataset_not_found"),
    ],
)
def test_an_error_names_its_row(server, row, status, code):
    good = [{"losses": list(range(size)), "lam": 1} for size in (40, 2, 9)]
    reply = server.ask("posterior/batch", divergence="kl", rows=[*good, row, *good])
    assert refusal(reply, status, code).startswith("row 3: ")
    assert reply.json()["row"] == 3


def test_the_top_of_a_long_row_with_ties(server):
    losses = np.ones(600_000)
    losses[[599_999, 300_000]] = 0
    rows = [{"losses": row, "lam": 1} for row in ([1, 0], losses.tolist())]
    short, long = server.answer("posterior/batch", divergence="kl", rows=rows, top_k=4)["rows"]
    assert (short["indices"], long["indices"]) == ([1, 0], [300_000, 599_999, 0, 1])
    assert long["probabilities"][0] == pytest.approx(1 / (2 + 599_998 / np.e), rel=1e-12)
