"""Puts the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from normtrace_service import web
from normtrace_service.api import dataset_routes, openapi, operation_routes, question_routes
from normtrace_service.api.access import Access
from normtrace_service.api.body_budget import BodyBudget
from normtrace_service.api.observe import Observe
from normtrace_service.api.problems import problem
from normtrace_service.core.service import Service
from normtrace_service.errors import MethodNotAllowedError, RouteNotFoundError
from normtrace_service.schemas.datasets import Options
from normtrace_service.settings import Settings
from normtrace_service.wire.validation import explain

_STATIC = "static-offline-docs"
_DESCRIPTION = """\
Losses in, and out the posterior that f-divergence regularization gives them: its normalization
function along λ, its weights, and worst cases over a divergence ball.

Send `losses` inline, or upload them once and ask by `dataset`, `datasets` or `prefix`. Every error
is `application/problem+json` with a stable `code`. A key is needed only if the service has some.
"""


def create_app(settings: Settings) -> FastAPI:
    app = routed_app()
    app.state.service = Service(settings)
    app.state.budget = BodyBudget(settings)
    app.add_middleware(Access, settings=settings)
    app.add_middleware(Observe)
    return app


def routed_app() -> FastAPI:
    """The routes with nothing behind them, which is enough for the OpenAPI document."""
    app = FastAPIOffline(
        title="normtrace",
        version=version("normtrace"),
        description=_DESCRIPTION,
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
        static_url=f"/{_STATIC}",
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _on_bad_route, RequestValidationError: _on_bad_query},
    )
    for routes in (question_routes, dataset_routes, operation_routes, web):
        app.include_router(routes.router)
    app.add_route("/docs", _show_docs, include_in_schema=False)
    app.openapi = cache(partial(openapi.document, app))  # type: ignore[method-assign]
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.service.start()
    yield


async def _show_docs(_: Request) -> Response:
    # Every address is relative, so that the page works behind a proxy's path prefix.
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="normtrace",
        swagger_js_url=f"{_STATIC}/swagger-ui-bundle.js",
        swagger_css_url=f"{_STATIC}/swagger-ui.css",
        swagger_favicon_url=f"{_STATIC}/favicon.png",
        swagger_ui_parameters={"validatorUrl": None},  # Or the page calls swagger.io.
    )


async def _on_bad_route(request: Request, error: HTTPException) -> Response:
    if error.status_code != 405:
        raise RouteNotFoundError("there is no such route; see /docs")
    # Starlette lists the methods of only the first route on this path.
    paths = request.app.openapi()["paths"].items()
    methods = next((each for path, each in paths if _matches(path, request)), ["get"])
    response = problem(MethodNotAllowedError("this route takes only the methods in Allow"))
    response.headers["Allow"] = ", ".join(map(str.upper, methods))
    return response


def _matches(template: str, request: Request) -> bool:
    return compile_path(template.replace("}", ":path}"))[0].match(request.scope["path"]) is not None


async def _on_bad_query(request: Request, error: RequestValidationError) -> Response:
    options = dataset_routes.OPTIONS.get(request.scope["endpoint"], Options)
    complaints = [each | {"loc": each["loc"][1:]} for each in error.errors()]
    raise explain(complaints, options)
