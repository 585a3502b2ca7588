"""The routes that compute. A function's name is its operation id, and its docstring its text."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

import normtrace as nt
from normtrace_service import bodies
from normtrace_service.api.exchange import ask
from normtrace_service.api.openapi import BINARY, JSON, question
from normtrace_service.api.transit import Reply
from normtrace_service.core.service import Service
from normtrace_service.schemas import replies, requests


class _PlainRoute(APIRoute):
    """Calls the endpoint as it is. Resolving parameters would cost more than a cached answer."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


router = APIRouter(prefix="/v1", tags=["questions"], route_class=_PlainRoute)


@router.post("/curve", **question(requests.CurveRequest, replies.CurveReply))
async def trace_curve(request: Request) -> Response:
    """The normalization function N, and every other field, at many λ."""
    return Reply(await ask(request, requests.CurveRequest, Service.curve), media_type=JSON)


@router.post("/posterior", **question(requests.PosteriorRequest, replies.PosteriorReply))
async def get_posterior(request: Request) -> Response:
    """Each sample's probability, or the largest few, at one λ."""
    return Reply(await ask(request, requests.PosteriorRequest, Service.posterior), media_type=JSON)


@router.post("/posterior/binary", **question(requests.BinaryPosteriorRequest, None))
async def get_posterior_binary(request: Request) -> Response:
    """Each sample's probability, as raw little-endian float64: for large results."""
    lam, probabilities = await ask(request, requests.BinaryPosteriorRequest, Service.probabilities)
    content = probabilities.astype("<f8", copy=False).view("u1").data
    return Reply(content, headers={"Normtrace-Lambda": repr(lam)}, media_type=BINARY)


@router.post("/posterior/batch", **question(requests.BatchRequest, replies.BatchReply))
async def get_posterior_batch(request: Request) -> Response:
    """Many problems at once, each with its own λ or target. An error names its `row`."""
    return Reply(await ask(request, requests.BatchRequest, Service.batch), media_type=JSON)


@router.post("/density", **question(requests.DensityRequest, replies.DensityReply))
async def get_density(request: Request) -> Response:
    """dP/dQ at losses outside the sample, and the constant for rejection sampling."""
    return Reply(await ask(request, requests.DensityRequest, Service.density), media_type=JSON)


@router.post("/calibrate", **question(requests.CalibrateRequest, replies.CalibrateReply))
async def calibrate(request: Request) -> Response:
    """The λ that meets a target. If none does, the error gives the reachable range."""
    return Reply(await ask(request, requests.CalibrateRequest, Service.calibrate), media_type=JSON)


@router.post("/bounds", **question(requests.BoundsRequest, replies.BoundsReply))
async def get_risk_bounds(request: Request) -> Response:
    """The best and the worst mean loss over a divergence ball around the reference weights."""
    return Reply(await ask(request, requests.BoundsRequest, Service.bounds), media_type=JSON)


@router.get("/divergences", response_model=replies.DivergenceList)
async def list_divergences(_: Request) -> Response:
    """The names that `divergence` takes, with their generators."""
    entries = [{"name": name, "generator": formula} for name, formula in nt.DIVERGENCES.items()]
    return Reply(bodies.encode({"divergences": entries}), media_type=JSON)
