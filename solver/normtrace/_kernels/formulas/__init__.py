"""The formulas of the built-in generators: one file for each family.

To add a generator, add a file here and an entry to the table in `_generators/table.py`. Every
file in this folder whose name has no leading underscore is a family, and defines the three
functions of `Family`. `jensen_shannon.py` is an example whose f′ has an inverse in closed
form, `jeffreys.py` one whose f′ is inverted by iteration, and `le_cam.py` a clipped one.

Write the formulas for the centred generator, whose f′(1) is 0. The answers are good to 1e-12 only
if nothing cancels near p = 1, near a pole or near p = 0, so carry p − 1 beside p: `exp_pair` and
`log_pair` do. A loop vectorises if it calls only functions marked `@formula`.
"""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Protocol, cast

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.blocks import Block
from normtrace._kernels.elementary import exp_pair
from normtrace._kernels.jit import formula, routine
from normtrace._kernels.state import Point


class Family(Protocol):
    def describe_pivot(self, point: Point) -> None:
        """Sets `point.pivot.slope` and `.curvature`, and for a clipped generator `.threshold`.

        `point.search.y` and `point.pivot.density` are given.
        """

    def fill_terms(self, point: Point, block: Block, count: int, detailed: bool) -> None:
        """From `block.d`, sets `p`, `excess` and `rate` of the first `count` nodes.

        If `detailed`, it must set `log_p` and `cost` too. p solves f′(p) = pivot.slope − d, and
        rate is pivot.curvature / f″(p). d is negative for a loss below the pivot: past a pole, p
        is +∞. Past the threshold of a clipped generator, p and rate are 0.
        """

    def conjugate(self, power: float, log_p: Floats) -> Floats:
        """f*(t) in NumPy, given the log of the p at which f′ is t, which may be infinite."""


_NAMES = sorted(file.name for file in pkgutil.iter_modules(__path__) if file.name[0] != "_")
FAMILIES = [cast(Family, importlib.import_module(f"{__name__}.{name}")) for name in _NAMES]


def family_named(name: str) -> int:
    """The place in `FAMILIES` of the file with this name."""
    return _NAMES.index(name)


def _switch(name: str, first: int = 0) -> Callable[..., None]:
    """A routine that calls the function `name` of a point's family, as an if–else chain would."""
    if first == len(FAMILIES):
        return _no_such_family
    own, others = getattr(FAMILIES[first], name), _switch(name, first + 1)

    def choose(point: Point, *arguments: object) -> None:
        if point.generator.family == first:
            own(point, *arguments)
        else:
            others(point, *arguments)

    choose.__qualname__ = f"{name}_from_{_NAMES[first]}"  # compiled code is linked by name
    return formula(choose)


@routine
def _no_such_family(point: Point, *arguments: object) -> None:
    raise ValueError("this generator has no compiled formulas")


_describe_pivot, _fill_terms = _switch("describe_pivot"), _switch("fill_terms")


@routine
def describe_pivot(point: Point) -> None:
    """Fills in `point.pivot` from y."""
    point.pivot.density, point.pivot.threshold = exp_pair(point.search.y)[0], np.inf
    _describe_pivot(point)


@routine
def fill_terms(point: Point, block: Block, count: int, detailed: bool) -> None:
    """`Family.fill_terms`, of the point's family."""
    _fill_terms(point, block, count, detailed)
