"""The routes that keep datasets."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from normtrace_service import bodies
from normtrace_service.api.exchange import respond, service_of, take_file, team_of, work
from normtrace_service.api.openapi import BYTES, FILE_BODY, problems
from normtrace_service.core import files
from normtrace_service.core.context import Context
from normtrace_service.core.uploads import Uploads
from normtrace_service.schemas.common import JSON, IdOrName
from normtrace_service.schemas.datasets import (
    DatasetPage,
    DatasetReply,
    DownloadOptions,
    Options,
    PageOptions,
    UploadOptions,
    UploadReply,
)
from normtrace_service.wire.document import repeated


async def _refuse_repeats(request: Request) -> None:
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if count > 1 and name != "column":
            raise repeated(name)


router = APIRouter(
    prefix="/v1",
    tags=["datasets"],
    responses=problems(422, 503),
    dependencies=[Depends(_refuse_repeats)],
)

Id = Annotated[IdOrName, Path(description="The dataset's id, or an upload's name.")]


@router.post(
    "/datasets",
    status_code=201,
    response_model=UploadReply,
    response_description="The dataset is now stored.",
    responses={
        200: {"model": UploadReply, "description": "It was stored already, or `keep` is false."},
        **problems(400, 408, 413, 415, 507),
    },
    openapi_extra=FILE_BODY,
)
async def upload_dataset(request: Request, options: Annotated[UploadOptions, Query()]) -> Response:
    """Store a file of losses until it is deleted or expires. Uploading again mends any damage."""
    upload = partial(files.upload, _uploads(request), options, service_of(request).settings)
    description, is_new = await take_file(request, upload)
    location = {"Location": f"/v1/datasets/{description['id']}"}
    return Response(bodies.encode(description), 201 if is_new else 200, location, JSON)


@router.get("/datasets", response_model=DatasetPage)
async def list_datasets(request: Request, page: Annotated[PageOptions, Query()]) -> Response:
    """The uploads, a page at a time."""
    return respond(await work(request, lambda: bodies.encode(_uploads(request).page(page))))


@router.get("/datasets/{id:path}", response_model=DatasetReply, responses=problems(404, 409))
async def get_dataset(request: Request, id: Id) -> Response:
    """The size and summary of an upload, of a pair of uploads, or of cached inline losses."""
    return respond(bodies.encode(await work(request, lambda: _uploads(request).describe(id))))


@router.delete("/datasets/{id:path}", status_code=204, responses=problems(404, 409))
async def delete_dataset(request: Request, id: Id) -> None:
    """By id: remove the samples, their names and all that was derived. By name: that upload."""
    await work(request, lambda: _uploads(request).delete(id))


@router.get(
    "/samples/{id:path}",
    response_class=Response,
    responses={200: {"content": BYTES}, **problems(404, 409)},
)
async def download_dataset(
    request: Request, id: Id, options: Annotated[DownloadOptions, Query()]
) -> Response:
    """A dataset's losses, and any weights, exactly as they are stored."""
    context = Context(service_of(request).datasets[team_of(request)])
    return respond(await work(request, lambda: files.download(context, id, options.format)))


def _uploads(request: Request) -> Uploads:
    return service_of(request).uploads[team_of(request)]


OPTIONS: dict[Callable[..., Any], type[Options]] = {
    upload_dataset: UploadOptions,
    list_datasets: PageOptions,
    download_dataset: DownloadOptions,
}
