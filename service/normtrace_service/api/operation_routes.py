"""Probes and metrics. They run on the event loop, so a full queue does not hold them up."""

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from normtrace_service.api.exchange import service_of
from normtrace_service.api.openapi import problems
from normtrace_service.errors import NotReadyError
from normtrace_service.schemas.replies import Health

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def check_health() -> Health:
    """Passes while the process is answering."""
    return Health(status="ok")


@router.get("/readyz", responses=problems(503))
async def check_ready(request: Request) -> Health:
    """Passes once the solver's kernels are compiled."""
    if not service_of(request).ready:
        raise NotReadyError("the solver's kernels are still compiling")
    return Health(status="ready")


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics() -> PlainTextResponse:
    """Latency, cache hits, queue depth and memory, for Prometheus."""
    return PlainTextResponse(generate_latest(), media_type=CONTENT_TYPE_LATEST)
