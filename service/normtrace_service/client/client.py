"""The two clients. They only carry out the steps of the calls in `questions` and `storage`."""

from __future__ import annotations

import asyncio
import inspect
import re
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx

from normtrace.errors import InvalidParameterError
from normtrace_service.client import questions, storage, tables
from normtrace_service.client.results import Upload
from normtrace_service.client.steps import Call, Outcome, Send, Steps, patiently
from normtrace_service.wire.array_files import ArrayFile

P = ParamSpec("P")
T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])


def _blocking(call: Callable[P, Call[T]]) -> Callable[Concatenate[Client, P], T]:
    def method(self: Client, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(call(*args, **kwargs))

    return _documented(method, call)


def _awaitable(
    call: Callable[P, Call[T]],
) -> Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]]:
    async def method(self: AsyncClient, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(call(*args, **kwargs))

    return _documented(method, call)


def _documented(method: Method, call: Callable[..., Any]) -> Method:
    """With the name, text and signature of `call`, for help()."""
    signature = inspect.signature(call)
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    vars(method)["__signature__"] = signature.replace(
        parameters=[own, *signature.parameters.values()],
        return_annotation=signature.return_annotation.removeprefix("Call[").removesuffix("]"),
    )
    method.__name__ = method.__qualname__ = call.__name__
    method.__doc__ = call.__doc__
    return method


class _Connection:
    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        *,
        timeout: float = 330,
        patience: float = 60,
    ) -> None:
        headers = {}
        if key := (api_key or "").strip():  # One that was read from a file ends in a line end.
            if not re.fullmatch(r"[!-~]+", key):  # httpx's own error would quote it.
                raise InvalidParameterError("api_key must be printable ASCII, without spaces")
            headers["Authorization"] = f"Bearer {key}"
        self._patience = patience
        self._open(base_url=url, headers=headers, timeout=timeout)

    def _open(self, **options: Any) -> None:
        raise NotImplementedError


class Client(_Connection):
    """The service's routes as methods, with NumPy in and out. Threads may share one.

    Wherever a method takes `losses`, it also takes a dataset's id or name, a list of those to
    pool, or `Pool(prefix)`. Only `upload` stores anything.

    Args:
        url: Where the service is, with any path prefix.
        api_key: The key, if the service has some.
        timeout: The most seconds to wait for each reply.
        patience: The most seconds to spend on the Retry-After of a busy service.

    Raises:
        InvalidParameterError: The key cannot be sent in a header.
    """

    curve = _blocking(questions.curve)
    export_curve = _blocking(questions.export_curve)
    posterior = _blocking(questions.posterior)
    solve = _blocking(questions.solve)
    calibrate = _blocking(questions.calibrate)
    density = _blocking(questions.density)
    bounds = _blocking(questions.bounds)
    batch = _blocking(questions.batch)
    tail_risk = _blocking(tables.tail_risk)
    tail_contributions = _blocking(tables.tail_contributions)
    reweight = _blocking(tables.reweight)

    upload = _blocking(storage.upload)
    upload_table = _blocking(tables.upload_table)
    dataset = _blocking(storage.dataset)
    download = _blocking(storage.download)
    delete = _blocking(storage.delete)

    def uploads(self, prefix: str | None = None) -> Iterator[Upload]:
        """Every upload, or those whose names start with `prefix`."""
        after = None
        while True:
            page, after = self._run(storage.page(prefix, after))
            yield from page
            if after is None:
                return

    def datasets(self, prefix: str | None = None) -> Iterator[str]:
        """The id of each of `uploads`."""
        return (upload.id for upload in self.uploads(prefix))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    def _run(self, call: Call[T]) -> T:
        steps, outcome = patiently(call, self._patience), None
        while not isinstance(step := _advance(steps, outcome), list):
            outcome = self._send(step) if isinstance(step, Send) else time.sleep(step)  # type: ignore[func-returns-value]
        return step[0]

    def _send(self, send: Send) -> Outcome:
        try:
            return self._http.request(content=send.content, **_arguments(send))
        except httpx.TransportError as error:
            return error


class AsyncClient(_Connection):
    """`Client` for asyncio: the same arguments and methods, each to be awaited."""

    curve = _awaitable(questions.curve)
    export_curve = _awaitable(questions.export_curve)
    posterior = _awaitable(questions.posterior)
    solve = _awaitable(questions.solve)
    calibrate = _awaitable(questions.calibrate)
    density = _awaitable(questions.density)
    bounds = _awaitable(questions.bounds)
    batch = _awaitable(questions.batch)
    tail_risk = _awaitable(tables.tail_risk)
    tail_contributions = _awaitable(tables.tail_contributions)
    reweight = _awaitable(tables.reweight)

    upload = _awaitable(storage.upload)
    upload_table = _awaitable(tables.upload_table)
    dataset = _awaitable(storage.dataset)
    download = _awaitable(storage.download)
    delete = _awaitable(storage.delete)

    async def uploads(self, prefix: str | None = None) -> AsyncIterator[Upload]:
        """Every upload, or those whose names start with `prefix`."""
        after = None
        while True:
            page, after = await self._run(storage.page(prefix, after))
            for upload in page:
                yield upload
            if after is None:
                return

    def datasets(self, prefix: str | None = None) -> AsyncIterator[str]:
        """The id of each of `uploads`."""
        return (upload.id async for upload in self.uploads(prefix))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _open(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    async def _run(self, call: Call[T]) -> T:
        steps, outcome = patiently(call, self._patience), None
        # On a thread, since hashing or decoding a large array would hold up the event loop.
        while not isinstance(step := await asyncio.to_thread(_advance, steps, outcome), list):
            outcome = await (self._send(step) if isinstance(step, Send) else asyncio.sleep(step))
        return step[0]

    async def _send(self, send: Send) -> Outcome:
        content = _pieces(send.content) if isinstance(send.content, ArrayFile) else send.content
        try:
            return await self._http.request(content=content, **_arguments(send))
        except httpx.TransportError as error:
            return error


def _advance(steps: Steps[T], outcome: Outcome) -> Send | float | list[T]:
    """The next step or, in a list, the result."""
    try:
        return steps.send(outcome)
    except StopIteration as stop:
        return [stop.value]


def _arguments(send: Send) -> dict[str, Any]:
    return {"method": send.method, "url": send.path, "params": send.params, "headers": send.headers}


async def _pieces(file: Iterable[bytes]) -> AsyncIterator[bytes]:
    for piece in file:
        yield piece
