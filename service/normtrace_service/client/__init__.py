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
from normtrace_service.client.tables import Columns, Reweighting, TailRisk

__all__ = [
    "AsyncClient",
    "Bounds",
    "Client",
    "Columns",
    "Curve",
    "Dataset",
    "Density",
    "Download",
    "Point",
    "Pool",
    "Reweighting",
    "Row",
    "TailRisk",
    "Upload",
]
