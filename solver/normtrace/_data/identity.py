"""A dataset's id. This needs no kernel, so a client can import it cheaply."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike


def digest(pieces: Iterable[ArrayLike]) -> str:
    """The SHA-256, in hex, of consecutive pieces of an array as little-endian float64."""
    state = hashlib.sha256()
    for piece in pieces:
        state.update(np.ascontiguousarray(piece, "<f8").data)
    return state.hexdigest()


def join(digests: Iterable[str], logarithmic: bool = False) -> str:
    """The id, from the digest of the losses and that of the weights or log-weights, if any."""
    return "-".join(digests) + ("-log" if logarithmic else "")


def dataset_id(
    values: ArrayLike, weights: ArrayLike | None = None, log_weights: ArrayLike | None = None
) -> str:
    arrays = (array for array in (values, weights, log_weights) if array is not None)
    return join((digest([array]) for array in arrays), log_weights is not None)
