"""The calls that keep datasets. Each is a method of both clients."""

from __future__ import annotations

import io
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from normtrace_service.client.arrays import given, json_of, vectors
from normtrace_service.client.questions import Sense
from normtrace_service.client.results import Dataset, Download, Upload
from normtrace_service.client.steps import Call, Send
from normtrace_service.schemas.common import BINARY
from normtrace_service.wire.array_files import ArrayFile


def upload(
    losses: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    log_weights: ArrayLike | None = None,
    name: str | None = None,
    ttl: float | None = None,
    sense: Sense = "min",
) -> Call[str]:
    """Store one dataset, for `ttl` seconds or until it is deleted, and give its id."""
    columns = vectors(losses=losses, weights=weights, log_weights=log_weights)
    params = given({"format": "f64", "name": name, "ttl": ttl, "sense": sense})
    for weighting in columns.keys() - {"losses"}:
        option = f"{weighting.removesuffix('s')}_column"
        params |= {"format": "npy", "column": "losses", option: weighting}
    file = ArrayFile(columns, params["format"])
    return str(json_of((yield Send("POST", "/v1/datasets", params, file, BINARY)))["id"])


def dataset(dataset_id: str) -> Call[Dataset]:
    """The size and summary of the dataset with this id or name."""
    return Dataset.from_body(json_of((yield Send("GET", _path("datasets", dataset_id)))))


def download(dataset_id: str) -> Call[Download]:
    """The samples of the dataset with this id or name."""
    table = np.load(io.BytesIO((yield Send("GET", _path("samples", dataset_id))).content))
    if table.dtype.names is None:
        return Download(table)
    return Download(**{name: table[name].copy() for name in table.dtype.names})


def delete(dataset_id: str) -> Call[None]:
    """By id, remove the samples under all their names. By name, remove only that upload."""
    yield Send("DELETE", _path("datasets", dataset_id))


def page(prefix: str | None, after: str | None) -> Call[tuple[list[Upload], str | None]]:
    params = given({"prefix": prefix, "after": after})
    body = json_of((yield Send("GET", "/v1/datasets", params)))
    return list(map(Upload.from_body, body["datasets"])), body["next"]


def _path(route: str, id_or_name: str) -> str:
    return f"/v1/{route}/{quote(id_or_name, safe='').replace('.', '%2E')}"
