import asyncio

import numpy as np
import pytest

import normtrace as nt
from normtrace_service.client import AsyncClient, Client
from tests.service.known import draw


@pytest.mark.parametrize("name", ["hellinger", "chi_squared"])
def test_the_export_is_the_librarys_and_is_cached(server, name):
    losses, weights = draw(3000), draw(3000, 1)
    question = {"divergence": name, "sense": "max", "range": {"start": 1, "stop": 50}}
    data = {"losses": losses.tolist(), "weights": weights.tolist()}
    server.answer("curve", **data, divergence=name, sense="max", lambdas=[0.1, 500])
    first = server.answer("curve/export", **data, **question)
    blob = nt.trace(losses, name, (1, 50), weights=weights, sense="max").export()
    assert first == blob | {"dataset": nt.Losses(losses, weights).id, "cached": False}
    again = server.answer("curve/export", dataset=first["dataset"], **question)
    assert again == first | {"cached": True}
    loose = server.answer("curve/export", dataset=first["dataset"], tolerance=0.1, **question)
    assert len(str(loose)) < len(str(first))


def test_both_clients_return_a_function(server):
    async def ask():
        async with AsyncClient(server.url) as client:
            return await client.export_curve([0, 1, 3], "alpha", (0.1, 10), alpha=1)

    with Client(server.url) as client:
        curves = client.export_curve([0, 1, 3], "alpha", alpha=1), asyncio.run(ask())
    assert curves[0].span == nt.default_span([0, 1, 3], nt.Alpha(1))
    assert curves[1].span == (0.1, 10)
    lams = np.array([0.5, 2.0])
    exact = lams * np.log(np.exp(-np.array([[0], [1], [3]]) / lams).mean(0))
    for curve in (*curves, nt.load_curve(curves[0].export())):
        np.testing.assert_allclose(curve(lams), exact, rtol=1e-12)


@pytest.mark.parametrize("span", [(2, 2), (1e9, None)])
def test_a_span_without_length_is_refused(server, span):
    with Client(server.url) as client, pytest.raises(nt.InputError, match="below `stop`"):
        client.export_curve([0, 1, 3], "kl", span)
