"""The routes that keep datasets."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from normtrace_service import bodies
from normtrace_service.api.exchange import service_of, take_file, work
from normtrace_service.api.openapi import FILE_BODY, JSON, problems
from normtrace_service.core.service import Service
from normtrace_service.schemas.common import DATASET_ID
from normtrace_service.schemas.replies import DatasetPage, DatasetReply, UploadReply
from normtrace_service.schemas.requests import PageOptions, UploadOptions

router = APIRouter(prefix="/v1/datasets", tags=["datasets"], responses=problems(422, 503))

Id = Annotated[str, Path(pattern=DATASET_ID, description="The dataset's id.")]


@router.post(
    "",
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
    """Store a file of losses until it is deleted. Uploading it again mends a damaged copy."""
    description, is_new = await take_file(request, options, Service.upload)
    location = {"Location": f"{router.prefix}/{description['id']}"}
    return Response(bodies.encode(description), 201 if is_new else 200, location, JSON)


@router.get("", response_model=DatasetPage)
async def list_datasets(request: Request, page: Annotated[PageOptions, Query()]) -> Response:
    """The uploads, a page at a time."""
    body = await work(request, lambda: service_of(request).datasets.page(page.after, page.limit))
    return Response(bodies.encode(body), media_type=JSON)


@router.get("/{id}", response_model=DatasetReply, responses=problems(404, 409))
async def get_dataset(request: Request, id: Id) -> Response:
    """The size and summary of an upload, of a pair of uploads, or of cached inline losses."""
    body = await work(request, lambda: service_of(request).datasets.describe(id))
    return Response(bodies.encode(body), media_type=JSON)


@router.delete("/{id}", status_code=204, responses=problems(404, 409))
async def delete_dataset(request: Request, id: Id) -> None:
    """Remove a dataset, and all that was derived from it."""
    await work(request, lambda: service_of(request).datasets.delete(id))
