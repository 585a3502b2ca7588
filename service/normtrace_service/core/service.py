"""The service as one object: checked requests in, encoded replies out."""

from collections.abc import Callable
from typing import TypeVar

import normtrace as nt
from normtrace.readers import read_samples
from normtrace_service import bodies, metrics
from normtrace_service.bodies import Body, Floats
from normtrace_service.core import batch, handlers
from normtrace_service.core.curves import Curves
from normtrace_service.core.datasets import Datasets
from normtrace_service.core.flights import Flights
from normtrace_service.core.samples import Samples, samples_of
from normtrace_service.core.workers import Workers
from normtrace_service.schemas import requests
from normtrace_service.settings import Settings
from normtrace_service.timing import phase

Question = TypeVar("Question", bound=requests.Data)


class Service:
    """Every method but `recall` may block, and so belongs on `workers`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.workers = Workers(settings)
        self.datasets = Datasets(settings)
        self._curves = Curves(self.datasets)
        self._flights = Flights()

    def recall(self, request: requests.Strict) -> bytes | None:
        """The reply, if this very question was answered before about a dataset in the cache."""
        if not isinstance(request, requests.Data) or request.dataset is None:
            return None
        dataset, question = self.datasets.peek(request.dataset), _question(request)
        reply = dataset.reply_to(question) if dataset and question else None
        if reply is not None:
            metrics.count_lookup("reply", hit=True)
        return reply

    def curve(self, request: requests.CurveRequest) -> bytes:
        return self._answer(request, self._curves.answer)

    def posterior(self, request: requests.PosteriorRequest) -> bytes:
        return self._answer(request, handlers.posterior)

    def density(self, request: requests.DensityRequest) -> bytes:
        return self._answer(request, handlers.density)

    def calibrate(self, request: requests.CalibrateRequest) -> bytes:
        return self._answer(request, handlers.calibrate)

    def bounds(self, request: requests.BoundsRequest) -> bytes:
        return self._answer(request, handlers.bounds)

    def batch(self, request: requests.BatchRequest) -> bytes:
        return bodies.encode(batch.answer(request, self.datasets, self.settings))

    def probabilities(self, request: requests.BinaryPosteriorRequest) -> tuple[float, Floats]:
        """λ, and the probabilities there."""
        with samples_of(request, request.sense, self.datasets) as samples:
            solution = handlers.solve(samples, request, *request.choice)
            return float(solution.lam), solution.probabilities()

    def upload(self, content: bytearray, options: requests.UploadOptions) -> tuple[Body, bool]:
        """The dataset's description, and whether it is new to the store."""
        with phase("parse"):
            reading = options.model_dump(exclude={"keep", "sense"})
            read = read_samples(content, **reading, max_bytes=self.settings.max_upload_bytes)
            losses = nt.Losses(read.values, read.weights, copy=False, sense=options.sense)
        description, is_new = self.datasets.upload(losses, keep=options.keep)
        return description | {"column": read.column, "dropped": read.dropped}, is_new

    def _answer(
        self, request: Question, handler: Callable[[Question, Samples, Settings], Body]
    ) -> bytes:
        with samples_of(request, getattr(request, "sense", "min"), self.datasets) as samples:
            dataset = samples.dataset
            if dataset is None or (question := _question(request)) is None:
                return bodies.encode(handler(request, samples, self.settings))

            def find_or_compute() -> tuple[bytes, bytes]:
                """The reply for this request, and the one for whoever asks the same."""
                kept = dataset.reply_to(question)
                metrics.count_lookup("reply", hit=kept is not None)
                if kept is not None:
                    return kept, kept
                body = handler(request, samples, self.settings)
                first = again = bodies.encode(body)
                if body.get("cached") is False:
                    again = bodies.encode(body | {"cached": True})
                dataset.keep_reply(question, again)
                return first, again

            (first, again), shared = self._flights.share((samples.id, question), find_or_compute)
            return again if shared else first


_DATA_FIELDS = set(requests.Data.model_fields)


def _question(request: requests.Data) -> str | None:
    """What was asked of the dataset, as a key. None if the reply also rests on other samples."""
    fields = vars(request)
    if any(fields.get(name) is not None for name in ("values", "values_dataset", "new_losses")):
        return None
    return type(request).__name__ + request.model_dump_json(exclude=_DATA_FIELDS)
