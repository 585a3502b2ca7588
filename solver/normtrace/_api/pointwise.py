"""Solutions at given λ, by root-finding alone."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from normtrace._api.solution import Solution
from normtrace._arrays import Floats, frozen
from normtrace._data import checks
from normtrace._data.checks import Sense
from normtrace._data.labels import align_to_rows
from normtrace._data.stand_in import StandIn
from normtrace._generators import builtin
from normtrace._generators.builtin import DivergenceLike
from normtrace._solve.dispatch import LossesLike, make_problem
from normtrace._solve.posteriors import posteriors
from normtrace._solve.problem import Problem
from normtrace._solve.rows import Rows
from normtrace.errors import InvalidParameterError


def solve(
    losses: LossesLike,
    divergence: DivergenceLike,
    lam: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    sense: Sense = "min",
    axis: int | None = None,
) -> Solution:
    """The regularized posterior at each λ: the P that minimises risk + λ·distance from Q.

    Args:
        losses: An array with a loss for each sample, or an `nt.Losses`. +∞ masks a sample.
        divergence: A name from `nt.DIVERGENCES`, an `nt.Alpha` or an `nt.Divergence`.
        lam: The factor λ, as a number or an array. A small one favours the least losses, and a
            large one keeps P near Q.
        weights: Q, in any scale. By default it is uniform.
        log_weights: The logs of the weights, in their place.
        sense: "max" favours high values, as for rewards or logits. The mask is then −∞.
        axis: The axis of the samples. Each position on the other axes is then a problem of its
            own, and `lam` broadcasts to them.

    Returns:
        A solution whose fields are numbers for one problem at one λ, and otherwise arrays.

    Raises:
        InputError: If an argument is invalid. The message names it.
        NoSolutionError: If a sample is masked, and the divergence is infinite where P is 0.
        PrecisionError: If float64 cannot hold the answer.

    Example:
        >>> solution = nt.solve([0.0, 1.0, 3.0], "chi_squared", 2.0)
        >>> round(solution.risk, 4), solution.probabilities().round(4)
        (0.9444, array([0.4444, 0.3611, 0.1944]))
    """
    generator = builtin.divergence(divergence)
    lams = checks.as_lambdas(align_to_rows(lam, losses, axis, "lam"))
    problem = make_problem(losses, generator, weights, log_weights, sense, axis, lams.size)
    return _solve(problem, problem.broadcast(lams, "lam"))


def posterior(
    losses: LossesLike,
    divergence: DivergenceLike,
    lam: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    sense: Sense = "min",
    axis: int | None = None,
    dtype: DTypeLike = np.float64,
) -> Any:
    """The probabilities of `solve(...)`, without the work that its other fields need.

    Args:
        losses: An array with a loss for each sample, or an `nt.Losses`. +∞ masks a sample.
        divergence: A name from `nt.DIVERGENCES`, an `nt.Alpha` or an `nt.Divergence`.
        lam: The factor λ, as a number or an array.
        weights: Q, in any scale. By default it is uniform.
        log_weights: The logs of the weights, in their place.
        sense: "max" favours high values, as for logits. The mask is then −∞.
        axis: The axis of the samples, if the other axes hold separate problems.
        dtype: Of the result: float64, or float32, which is quicker on float32 losses.

    Returns:
        The probability of each sample, along `axis` or else the last axis.

    Raises:
        InputError: As `solve` does.

    Example:
        >>> nt.posterior([[0.0, 0.0], [0.0, np.log(3)]], "kl", 1.0, sense="max", axis=1)  # softmax
        array([[0.5 , 0.5 ],
               [0.25, 0.75]])
    """
    generator = builtin.divergence(divergence)
    lams = checks.as_lambdas(align_to_rows(lam, losses, axis, "lam"))
    if dtype not in (np.float64, np.float32, "float64", "float32", float):
        raise InvalidParameterError(f"dtype must be NumPy's float64 or float32, not {dtype!r:.40}")
    softmax = generator.is_kl and weights is None and log_weights is None
    solves = 0 if softmax and lams.size == 1 else lams.size  # a softmax costs less than a sketch
    problem = make_problem(
        losses, generator, weights, log_weights, sense, axis, solves, copy=False, keep_single=True
    )
    lams = problem.broadcast(lams, "lam")
    direct = generator.compiled and lams.size and problem.shape in ((), lams.shape)
    if isinstance(problem, Rows) and not isinstance(losses, StandIn):  # that checks each answer
        batch = problem.batch
        if direct and not problem.underflows:
            return batch.restore(posteriors(problem, lams, dtype), lams.shape)
        problem = type(problem)(
            batch._replace(values=frozen(batch.values)), generator, problem.sign
        )
    probabilities = _solve(problem, lams).probabilities()
    return probabilities if probabilities.dtype == dtype else probabilities.astype(dtype)


def _solve(problem: Problem, lams: Floats) -> Solution:
    return Solution(problem, problem.solved(lams), lams.shape)
