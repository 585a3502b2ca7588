"""The calls. Large arrays are named by their hash, and sent only if the service lacks them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx
import numpy as np
import orjson
from numpy.typing import ArrayLike
from pydantic_core import to_json

from normtrace.errors import InputError
from normtrace_service.bodies import Floats
from normtrace_service.client.connection import Connection, Pieces
from normtrace_service.client.parcel import Parcel, vector, vectors
from normtrace_service.client.results import Bounds, Curve, Dataset, Density, Point, Row
from normtrace_service.errors import DatasetDamagedError, DatasetNotFoundError

Sense = Literal["min", "max"]

_RECOVERIES = 3


class Client:
    """Wherever a method takes `losses`, it also takes a dataset's id.

    `timeout` bounds each wait for the service, and `patience` the time spent on its Retry-After,
    both in seconds. One client may be shared by threads.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        *,
        timeout: float = 330,
        patience: float = 60,
    ) -> None:
        self._connection = Connection(url, api_key, timeout, patience)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.http.close()

    def curve(
        self,
        losses: ArrayLike,
        divergence: str,
        lambdas: ArrayLike | None = None,
        *,
        span: tuple[float, float] | None = None,
        num: int | None = None,
        values: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        alpha: float | None = None,
        sense: Sense = "min",
    ) -> Curve:
        """At `lambdas`, or at `num` λ over `span`. `expected` is the mean of `values` under P."""
        fields: dict[str, Any] = {"divergence": divergence, "alpha": alpha, "sense": sense}
        if lambdas is not None:
            fields["lambdas"] = vector(lambdas, "lambdas")
        if span is not None or num is not None:
            start, stop = (None, None) if span is None else span
            fields["range"] = _given({"start": start, "stop": stop, "num": num})
        return Curve.from_body(_json(self._ask("curve", losses, weights, fields, values)))

    def posterior(
        self,
        losses: ArrayLike,
        divergence: str,
        lam: float,
        *,
        weights: ArrayLike | None = None,
        alpha: float | None = None,
        sense: Sense = "min",
    ) -> Floats:
        """Every sample's probability."""
        fields = {"divergence": divergence, "alpha": alpha, "sense": sense, "lam": lam}
        response = self._ask("posterior/binary", losses, weights, fields)
        return np.frombuffer(response.content, "<f8").astype(np.float64)

    def solve(
        self,
        losses: ArrayLike,
        divergence: str,
        lam: float,
        *,
        top_k: int = 1,
        weights: ArrayLike | None = None,
        alpha: float | None = None,
        sense: Sense = "min",
    ) -> Point:
        """Every field at one λ, with the `top_k` largest probabilities."""
        fields: dict[str, Any] = {"divergence": divergence, "alpha": alpha, "sense": sense}
        fields |= {"lam": lam, "top_k": top_k}
        return Point.from_body(_json(self._ask("posterior", losses, weights, fields)))

    def calibrate(
        self,
        losses: ArrayLike,
        divergence: str,
        *,
        top_k: int | None = None,
        weights: ArrayLike | None = None,
        alpha: float | None = None,
        sense: Sense = "min",
        **target: float,
    ) -> Point:
        """The solution with the given `distance`, `ess_fraction`, `risk` or `normalization`."""
        fields = {"divergence": divergence, "alpha": alpha, "sense": sense, "top_k": top_k}
        return Point.from_body(_json(self._ask("calibrate", losses, weights, fields | target)))

    def density(
        self,
        losses: ArrayLike,
        divergence: str,
        lam: float,
        new_losses: ArrayLike | None = None,
        *,
        floor: float | None = None,
        weights: ArrayLike | None = None,
        alpha: float | None = None,
        sense: Sense = "min",
    ) -> Density:
        """dP/dQ at `new_losses`, and the rejection constant for a `floor` on the loss."""
        fields: dict[str, Any] = {"divergence": divergence, "alpha": alpha, "sense": sense}
        fields |= {"lam": lam, "floor": floor}
        if new_losses is not None:
            fields["new_losses"] = vector(new_losses, "new_losses")
        return Density.from_body(_json(self._ask("density", losses, weights, fields)))

    def bounds(
        self,
        losses: ArrayLike,
        divergence: str | None = None,
        radius: float | None = None,
        *,
        tail: float | None = None,
        confidence: float | None = None,
        probabilities: bool = False,
        top_k: int | None = None,
        weights: ArrayLike | None = None,
        alpha: float | None = None,
    ) -> Bounds:
        """The best and the worst mean loss over a divergence ball."""
        fields = {"divergence": divergence, "alpha": alpha, "radius": radius, "tail": tail}
        fields |= {"confidence": confidence, "probabilities": probabilities, "top_k": top_k}
        body = _json(self._ask("bounds", losses, weights, fields))
        return Bounds(
            Point.from_body(body["lower"]), Point.from_body(body["upper"]), body["radius"]
        )

    def batch(
        self,
        rows: Iterable[Row],
        divergence: str,
        *,
        top_k: int | None = None,
        alpha: float | None = None,
        sense: Sense = "min",
    ) -> list[Point]:
        """Many small problems in one request. Their samples travel inline."""
        fields = {"divergence": divergence, "alpha": alpha, "sense": sense, "top_k": top_k}
        response = self._post("posterior/batch", fields | {"rows": list(_checked(rows))})
        return [Point.from_body(row) for row in _json(response)["rows"]]

    def upload(
        self, losses: ArrayLike, weights: ArrayLike | None = None, *, sense: Sense = "min"
    ) -> str:
        """Store what the service lacks, and give the id. Weights are an upload of their own."""
        parcel = Parcel()
        dataset_id = parcel.name(*vectors(losses, weights).values())
        for part, array in parcel.named.items():
            if not self._is_stored(part):
                self._send(array, sense)
        return dataset_id

    def dataset(self, dataset_id: str) -> Dataset:
        return Dataset.from_body(_json(self._connection.call("GET", _path(dataset_id))))

    def datasets(self) -> Iterator[str]:
        """The id of every upload."""
        params: dict[str, str] = {}
        while True:
            page = _json(self._connection.call("GET", "/v1/datasets", params=params))
            yield from (entry["id"] for entry in page["datasets"])
            if page["next"] is None:
                return
            params["after"] = page["next"]

    def delete(self, dataset_id: str) -> None:
        self._connection.call("DELETE", _path(dataset_id))

    def _ask(
        self,
        route: str,
        losses: ArrayLike,
        weights: ArrayLike | None,
        fields: dict[str, Any],
        values: ArrayLike | None = None,
    ) -> httpx.Response:
        parcel = Parcel()
        fields = fields | parcel.samples(losses, weights)
        if values is not None:
            fields |= parcel.values(values)
        for _ in range(_RECOVERIES if parcel.named else 0):
            try:
                return self._post(route, fields)
            except (DatasetNotFoundError, DatasetDamagedError) as error:
                damaged = isinstance(error, DatasetDamagedError)
            for part, array in parcel.named.items():
                if damaged or not self._is_stored(part):
                    self._send(array, fields.get("sense", "min"))
        return self._post(route, fields)

    def _post(self, route: str, fields: dict[str, Any]) -> httpx.Response:
        # As constants, since null would lose the difference between NaN and a masked sample.
        content = to_json(_given(fields), inf_nan_mode="constants", fallback=_as_python)
        headers = {"Content-Type": "application/json"}
        return self._connection.call("POST", f"/v1/{route}", content=content, headers=headers)

    def _send(self, array: Floats, sense: Sense) -> None:
        self._connection.call(
            "POST",
            "/v1/datasets",
            params={"format": "f64", "sense": sense},
            content=Pieces(array.data),
            headers={
                "Content-Type": "application/octet-stream",
                "Content-Length": f"{array.nbytes}",
            },
        )

    def _is_stored(self, dataset_id: str) -> bool:
        with suppress(DatasetNotFoundError, DatasetDamagedError):
            return self.dataset(dataset_id).stored
        return False


def _checked(rows: Iterable[Row]) -> Iterator[dict[str, Any]]:
    for number, row in enumerate(rows):
        try:
            yield _given(vars(row)) | vectors(row.losses, row.weights)
        except InputError as error:
            error.row = number
            raise


def _path(dataset_id: str) -> str:
    return f"/v1/datasets/{quote(dataset_id, safe='')}"


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _as_python(value: object) -> object:
    return np.asarray(value).tolist()


def _json(response: httpx.Response) -> Any:
    return orjson.loads(response.content)
