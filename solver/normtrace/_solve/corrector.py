"""From any start to the root, by the steps of `_kernels.root`."""

from collections.abc import Callable

from normtrace._kernels import root
from normtrace._kernels.state import Points


def correct(points: Points, integrate: Callable[[Points], None], mode: int) -> None:
    """Takes all points that have begun to their roots together, with one pass for each step."""
    integrate(points)
    while root.advance_all(points.data, mode):
        integrate(points)
