"""A route for each question."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

import normtrace as nt
from normtrace_service import bodies
from normtrace_service.api import openapi
from normtrace_service.api.exchange import ask, respond
from normtrace_service.questions import QUESTIONS
from normtrace_service.questions.question import Question
from normtrace_service.schemas.replies import DivergenceList


class _PlainRoute(APIRoute):
    """Calls the endpoint as it is. Resolving parameters would cost more than a cached answer."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


router = APIRouter(prefix="/v1", tags=["questions"], route_class=_PlainRoute)


def _add_route(question: Question[Any]) -> None:
    async def endpoint(request: Request) -> Response:
        return await ask(request, question)

    endpoint.__name__, endpoint.__doc__ = question.answer.__name__, question.answer.__doc__
    router.post(question.path, **openapi.question(question.request, question.reply))(endpoint)


for each in QUESTIONS:
    _add_route(each)


@router.get("/divergences", response_model=DivergenceList)
async def list_divergences(_: Request) -> Response:
    """The names that `divergence` takes, with their generators."""
    entries = [{"name": name, "generator": formula} for name, formula in nt.DIVERGENCES.items()]
    return respond(bodies.encode({"divergences": entries}))
