"""/v1/curve: choose the λ, find or trace a curve that covers them, and read it there."""

import numpy as np

import normtrace as nt
from normtrace.errors import InvalidParameterError
from normtrace_service import bodies, metrics
from normtrace_service.bodies import Floats
from normtrace_service.core.cache import Dataset
from normtrace_service.core.datasets import Datasets
from normtrace_service.core.flights import Flights
from normtrace_service.core.samples import Samples
from normtrace_service.schemas.requests import CurveRequest, Range
from normtrace_service.settings import Settings


class Curves:
    def __init__(self, datasets: Datasets) -> None:
        self._datasets = datasets
        self._flights = Flights()

    def answer(self, request: CurveRequest, samples: Samples, settings: Settings) -> bodies.Body:
        dataset = samples.dataset
        assert dataset is not None
        spacing = request.range or Range()
        count = len(request.lambdas) if request.lambdas else spacing.num
        settings.enforce("max_lambdas", count)
        if request.given("values", "values_dataset"):
            settings.enforce("max_products", count * len(dataset.losses))
        values = self._values(request)

        lambdas = (
            np.array(request.lambdas) if request.lambdas else _spaced(spacing, request, dataset)
        )
        curve, cached = self._covering(lambdas, request, dataset)
        points = curve.at(lambdas)
        body = bodies.curve_body(dataset.losses.id, curve, points, cached=cached)
        if values is not None:
            body["expected"] = bodies.finite("expected", points.expect(values))
        return body

    def _values(self, request: CurveRequest) -> Floats | None:
        if request.values_dataset is None:
            return request.values
        if "-" in request.values_dataset:
            raise InvalidParameterError("`values_dataset` must be an upload without weights")
        dataset = self._datasets.get(request.values_dataset)
        values: Floats = dataset.losses.values
        self._datasets.cache.reweigh(dataset)
        return values

    def _covering(
        self, lambdas: Floats, request: CurveRequest, dataset: Dataset
    ) -> tuple[nt.Curve, bool]:
        """A curve whose span holds `lambdas`, and whether it came without integrating."""
        divergence = nt.divergence(request.divergence, request.alpha)
        span = float(lambdas.min()), float(lambdas.max())

        def find_or_trace() -> tuple[nt.Curve, bool]:
            if curve := dataset.curve_over(divergence, request.sense, *span):
                return curve, True
            curve = nt.trace(dataset.losses, divergence, span=span, sense=request.sense)
            dataset.keep_curve(curve)
            return curve, False

        key = dataset.losses.id, divergence, request.sense, span
        (curve, found), shared = self._flights.share(key, find_or_trace)
        metrics.count_lookup("curve", hit=found or shared)
        return curve, found or shared


def _spaced(spacing: Range, request: CurveRequest, dataset: Dataset) -> Floats:
    start, stop = spacing.start, spacing.stop
    if start is None or stop is None:
        divergence = nt.divergence(request.divergence, request.alpha)
        low, high = nt.default_span(dataset.losses, divergence, sense=request.sense)
        start, stop = start or low, stop or high
    space = np.geomspace if spacing.scale == "log" else np.linspace
    # Rounding can put an inner point an ulp beyond an end, and so outside a cached curve.
    return np.clip(space(start, stop, spacing.num), min(start, stop), max(start, stop))
