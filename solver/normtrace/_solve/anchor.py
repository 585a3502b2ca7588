"""The one value of N from which a curve is traced: the paper's Algorithm 1."""

from functools import partial
from typing import NamedTuple

import numpy as np

from normtrace._kernels import root
from normtrace._kernels.state import PENDING, Points
from normtrace._solve.corrector import correct
from normtrace._solve.problem import Problem


class Anchor(NamedTuple):
    points: Points  # the one that was solved
    lowest_y: float  # at any λ
    highest_y: float


def bisect(problem: Problem, lam: float) -> Anchor:
    """On the predictor's nodes, which are those that the ODE runs on."""
    points = problem.points(np.array([lam]))
    root.begin_all(points.data, PENDING)
    anchor = Anchor(points, float(points.search.low[0]), float(points.search.high[0]))
    integrate = partial(problem.generator.integrate, nodes=problem.predictor_nodes())
    correct(points, integrate, root.BISECTED)
    return anchor
