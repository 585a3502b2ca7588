"""The ways in which a function is handed to numba."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Kernels never allocate, so they need no reference counts, which would dominate on short rows.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_FINGERPRINT = hashlib.sha256(_SOURCES).hexdigest()[:12]


def kernel(function: F) -> F:
    """Called from Python; compiled on first use and cached on disk."""
    # numba's cache misses a change to a callee in another file. A new name cannot be missed.
    function.__qualname__ += f"_{_FINGERPRINT}"
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled.enable_caching()
    return cast(F, compiled)


def routine(function: F) -> F:
    """Called from kernels."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def formula(function: F) -> F:
    """Called from kernels and always inlined, so that the loop around it vectorises."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def summation(function: F) -> F:
    """Called from kernels, and free to reorder its additions into vector lanes."""
    return cast(F, register_jitable(**_OPTIONS | {"fastmath": {"contract", "reassoc"}})(function))
