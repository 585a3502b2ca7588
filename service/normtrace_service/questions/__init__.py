"""The routes that compute. Each has a module here, with its request, its reply and its answer."""

from typing import Any

from normtrace_service.questions import (
    batch,
    bounds,
    calibrate,
    curve,
    density,
    export,
    posterior,
    reweight,
    tail_risk,
)
from normtrace_service.questions.question import Question

QUESTIONS: list[Question[Any]] = [
    curve.CURVE,
    export.EXPORT,
    posterior.POSTERIOR,
    posterior.BINARY,
    batch.BATCH,
    density.DENSITY,
    calibrate.CALIBRATE,
    bounds.BOUNDS,
    tail_risk.TAIL_RISK,
    reweight.REWEIGHT,
]
