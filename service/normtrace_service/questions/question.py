"""What a question consists of, and how replies about a dataset are kept and shared."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Generic, TypeVar

from normtrace_service import metrics
from normtrace_service.bodies import Body
from normtrace_service.core.context import Context, Samples
from normtrace_service.core.datasets import Datasets
from normtrace_service.core.single_flight import share
from normtrace_service.schemas.common import is_id
from normtrace_service.schemas.replies import Reply
from normtrace_service.schemas.requests import Data, Strict
from normtrace_service.settings import Settings
from normtrace_service.wire.encoding import Stream, encode

Request = TypeVar("Request")
AboutSamples = TypeVar("AboutSamples", bound=Data)
Answer = Body | bytes | Stream

_DATA_FIELDS = set(Data.model_fields)


@dataclass(frozen=True)
class Question(Generic[Request]):
    path: str
    """Under /v1."""
    request: type[Strict]
    reply: type[Reply] | None
    """None if it answers in binary."""
    answer: Callable[[Request, Context], Answer]
    """Its name is the operation's id, and its docstring the operation's text. It runs on a worker,
    and may be interrupted and run again."""
    parse: Callable[[bytearray, Settings], Request] | None = None
    """For a body that is too large to become a `request` model as a whole."""


def about_samples(
    answer: Callable[[AboutSamples, Samples, Context], Body],
) -> Callable[[AboutSamples, Context], Answer]:
    """Find the request's samples. Keep the reply with them, and compute equal requests once."""

    @wraps(answer)
    def find_or_compute(request: AboutSamples, context: Context) -> Answer:
        samples = context.samples(request, getattr(request, "sense", "min"))
        dataset = samples.dataset
        if dataset is None:
            return answer(request, samples, context)
        source = {"pooled": dataset.pooled} if dataset.pooled else {}
        if (key := _key(request)) is None:
            return answer(request, samples, context) | source
        kept = dataset.reply_to(key)
        metrics.count_lookup("reply", hit=kept is not None)
        if kept is not None:
            return kept

        # By what the name stands for now: a request under way may have older values.
        name = getattr(request, "values_dataset", None)
        values = name and context.dataset(name).key

        def compute() -> tuple[Answer, Answer]:
            """The reply for this request, and the one for whoever asks the same."""
            body = answer(request, samples, context) | source
            later = body | {"cached": True} if body.get("cached") is False else body
            encoded = encode(later)
            if isinstance(encoded, Stream):
                return body, later
            if values is None:  # Or it would outlive their delete.
                dataset.keep_reply(key, encoded)
            return encoded if later is body else body, encoded

        (first, again), shared = share((dataset.key, key, values), compute)
        return again if shared else first

    return find_or_compute


def recall(request: object, datasets: Datasets) -> bytes | None:
    """The reply, if this very question was answered before about a dataset in the cache."""
    if not isinstance(request, Data) or not is_id(request.dataset or "") or request.weighting:
        return None
    dataset, key = datasets.peek(request.dataset or ""), _key(request)
    reply = dataset.reply_to(key) if dataset and key else None
    if reply is not None:
        metrics.count_lookup("reply", hit=True)
    return reply


def _key(request: Data) -> str | None:
    """What was asked of the dataset. None if the request brings other arrays."""
    if request.given(*request.array_fields() - _DATA_FIELDS):
        return None
    return type(request).__name__ + request.model_dump_json(exclude=_DATA_FIELDS)
