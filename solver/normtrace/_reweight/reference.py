"""The caller's weights, as Q of a table's rows."""

from typing import Any

import numpy as np

from normtrace._arrays import Floats
from normtrace._data.batch import Batch
from normtrace._data.inputs import accept
from normtrace._data.labels import align
from normtrace._data.statistics import statistics_of
from normtrace._data.table import Table
from normtrace.errors import InvalidWeightsError, PrecisionError


def reference_of(table: Table, weights: Any, log_weights: Any) -> Floats:
    if weights is None and log_weights is None:
        return np.full(table.size, 1 / table.size)
    zeros = np.zeros(table.size)
    weights, log_weights = (
        align(given, table.labels, 0, name, InvalidWeightsError, "features")
        for name, given in (("weights", weights), ("log_weights", log_weights))
    )
    inputs = accept(zeros, weights, log_weights)
    if inputs.weights.shape != zeros.shape:
        raise InvalidWeightsError(
            f"lengths differ: the features have {table.size} rows, but the weights have shape "
            f"{inputs.weights.shape}; give one weight for each row"
        )
    batch = Batch.of(inputs, None, copy=False)
    statistics_of(*batch.row(0)).require(1.0)
    if batch.true_logs is not None:
        raise PrecisionError(
            "some weights are below 1e-300 of the heaviest, which reweighting cannot hold: "
            "give those rows weight 0, or a log-weight of -inf"
        )
    return batch.reference(np.zeros(1, np.int64))[0]  # type: ignore[no-any-return]
