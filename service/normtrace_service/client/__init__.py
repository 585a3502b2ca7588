"""A client for the service: NumPy in and out.

It raises the errors that the service did: those of `normtrace`, and of `normtrace_service.errors`.
"""

from normtrace_service.client.client import Client
from normtrace_service.client.results import Bounds, Curve, Dataset, Density, Point, Row

__all__ = ["Bounds", "Client", "Curve", "Dataset", "Density", "Point", "Row"]
