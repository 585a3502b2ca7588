"""A client for the service: NumPy in and out.

It raises the errors that the service did: those of `normtrace`, and of `normtrace_service.errors`.
"""

from normtrace_service.client.client import AsyncClient, Client
from normtrace_service.client.results import (
    Bounds,
    Curve,
    Dataset,
    Density,
    Download,
    Point,
    Pool,
    Row,
    Upload,
)

__all__ = [
    "AsyncClient",
    "Bounds",
    "Client",
    "Curve",
    "Dataset",
    "Density",
    "Download",
    "Point",
    "Pool",
    "Row",
    "Upload",
]
