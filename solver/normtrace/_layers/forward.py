"""The operation's values, from the solver. All arrays here are NumPy's."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import numpy as np

from normtrace._api.pointwise import posterior
from normtrace._arrays import frozen
from normtrace._data import checks
from normtrace._data.batch import Batch, normalized_logs
from normtrace._data.inputs import accept
from normtrace._generators import builtin
from normtrace._generators.generator import Generator
from normtrace._kernels import chi_squared
from normtrace._kernels.formulas import FAMILIES, family_named
from normtrace._kernels.integrals import LOG_DENSITY
from normtrace._layers.generators import Reference, costs
from normtrace._layers.question import PARAMETERS, Array, Question
from normtrace._runtime import threads
from normtrace._solve import targets
from normtrace._solve.dispatch import make_problem
from normtrace._tail.measures import quantile_measures, tail_distribution
from normtrace.errors import InputError, InvalidLossesError, InvalidWeightsError, PrecisionError

Solver: TypeAlias = Callable[[Question, Array, Array, Array], list[Array]]  # of [row, sample]

_PIECE = 1 << 17  # samples that are held in float64 at once


def answer(question: Question, values: Array, logs: Array, parameter: Array) -> list[Array]:
    """The arrays of `question.shapes`, in the dtype of the values."""
    rule, shape = PARAMETERS[question.kind], values.shape
    if parameter.size != 1 or not rule.allows(parameter.item()):
        checks.require(parameter.squeeze(), rule.allows(parameter), rule.name, rule.rule)
    if logs is not None:
        if not (logs < np.inf).all():
            raise InvalidWeightsError(
                "a weight is negative, infinite or NaN: give 0, or a log-weight of -inf, "
                "to leave a sample out"
            )
        logs = logs if logs.size == shape[-1] else np.broadcast_to(logs, shape)
        logs = logs.reshape(-1, shape[-1])
    parameters = np.empty((*shape[:-1], 1))
    parameters[...] = parameter
    tables = _answer_rows(question, values.reshape(-1, shape[-1]), logs, parameters.ravel())
    return [
        table.astype(values.dtype, copy=False).reshape(own)
        for table, own in zip(tables, question.shapes(shape), strict=True)
    ]


def _answer_rows(question: Question, values: Array, logs: Array, parameters: Array) -> list[Array]:
    """As in a native operation, a row with no answer does not hold up the others."""
    if len(values):
        with suppress(InputError):  # seldom, so the rows are only sorted out when it happens
            return _SOLVERS[question.kind](question, values, logs, parameters)

    present = True if logs is None else logs > -np.inf
    extreme, masked = np.minimum if question.sign > 0 else np.maximum, question.sign * np.inf
    best = extreme.reduce(values, -1, initial=masked, where=present)
    live = np.isfinite(best)
    tables = [np.zeros(shape, values.dtype) for shape in question.shapes(values.shape)]
    tables[0][~live & (best != masked)] = np.nan
    if len(tables) > 1:
        tables[1][:] = best if logs is None else np.where(np.any(present, -1), best, 0.0)
    try:
        groups = [np.flatnonzero(live)] if live.any() else []
        _fill(tables, _SOLVERS[question.kind], question, (values, logs, parameters), groups)
    except InputError as error:
        error.row = None  # it counts only the rows that were solved together
        raise
    return tables


def _fill(
    tables: list[Array],
    solve: Solver,
    question: Question,
    operands: tuple[Array, ...],
    groups: list[Array],
) -> None:
    """Solves each group of rows, and puts its answer in the tables."""

    def run(rows: Array) -> None:
        own = (own if own is None or len(own) == 1 else own[rows] for own in operands)
        for table, found in zip(tables, solve(question, *own), strict=True):
            table[rows] = found

    threads.spread(run, groups)


def _in_groups(
    solve: Solver, question: Question, operands: tuple[Array, ...], groups: list[Array]
) -> list[Array]:
    if len(groups) == 1:
        return solve(question, *operands)
    tables = [np.empty(shape, operands[0].dtype) for shape in question.shapes(operands[0].shape)]
    _fill(tables, solve, question, operands, groups)
    return tables


def _in_pieces(solve: Solver, question: Question, *operands: Array) -> list[Array]:
    """For a solver that reads float64, so that no float64 copy of the whole is made."""
    count, height = len(operands[0]), max(_PIECE // operands[0].shape[1], 1)
    groups = [np.arange(start, min(start + height, count)) for start in range(0, count, height)]
    return _in_groups(solve, question, operands, groups)


def _shared(logs: Array) -> Array:
    return logs[0] if logs is not None and len(logs) == 1 else logs


def _posterior(question: Question, values: Array, logs: Array, lams: Array) -> list[Array]:
    options = {"log_weights": _shared(logs), "sense": question.sense, "dtype": values.dtype}
    return [posterior(values, question.generator, lams, axis=1, **options)]


def _entmax(question: Question, values: Array, logs: Array, alphas: Array) -> list[Array]:
    if alphas.min() == alphas.max():
        return _entmax_at_one_alpha(question, values, logs, alphas)
    rows = np.argsort(alphas, kind="stable")
    groups = np.split(rows, np.flatnonzero(np.diff(alphas[rows])) + 1)
    return _in_groups(_entmax_at_one_alpha, question, (values, logs, alphas), groups)


def _entmax_at_one_alpha(
    question: Question, values: Array, logs: Array, alphas: Array
) -> list[Array]:
    """With λ = n^(1−α), the uniform Q acts as a weight of 1 on each sample, however many."""
    alpha, size = float(alphas[0]), values.shape[1]
    generator, lam = builtin.divergence("alpha", alpha), float(size) ** (1 - alpha)
    if lam < 1e-250:
        raise PrecisionError(f"float64 cannot hold {alpha:g}-entmax of {size} logits: lower alpha")
    return [posterior(values, generator, lam, sense="max", axis=1, dtype=values.dtype)]


def _objective(question: Question, values: Array, logs: Array, lams: Array) -> list[Array]:
    """Where most of P is 0, the sums over its support cost far less than the solver's own."""
    generator, size = question.generator, values.shape[1]
    if logs is None and generator.is_power and generator.clipped and values.size > _PIECE:
        (probabilities,) = _posterior(question, values, logs, lams)
        if support := find_support(probabilities):  # P is far from Q, so its rounding is harmless
            places, counts = support
            own, losses = (
                table.take(places).astype(np.float64) for table in (probabilities, values)
            )
            terms = costs(np, generator, own, Reference.of(np, None, size))
            mass, risk, distance = np.add.reduceat(
                [own, own * losses, terms], counts.cumsum() - counts, 1
            )
            distance += (1 - counts / size) * generator.scale * generator.cost_at_zero
            return [probabilities, risk / mass + question.sign * lams * distance, distance]
    return _in_pieces(_optimum, question, values, logs, lams)


def find_support(probabilities: Array) -> tuple[Array, Array] | None:
    """The flat places where P is not 0, and their count in each row. None unless all are sparse."""
    (count, size), is_active = probabilities.shape, probabilities != 0
    if np.count_nonzero(is_active) > is_active.size / 8:
        return None
    places = np.flatnonzero(is_active)
    counts = np.diff(np.searchsorted(places, size * np.arange(count + 1)))
    return (places, counts) if counts.max() <= size / 2 else None


def _worst_case(question: Question, values: Array, logs: Array, radii: Array) -> list[Array]:
    if logs is None and question.divergence == "chi_squared":
        out, means, lams = np.empty(values.shape, values.dtype), *np.empty((2, len(values)))
        if chi_squared.worst_rows(frozen(values, values.dtype), radii, out, means, lams):
            return [out, means, lams]
    return _in_pieces(_optimum, question, values, logs, radii)


def _optimum(question: Question, values: Array, logs: Array, parameters: Array) -> list[Array]:
    """The objective at each λ, or the worst mean at each radius."""
    generator, sense = question.generator, question.sense
    is_ball = question.kind == "worst_case"
    losses, axis = (values[0], None) if len(values) == 1 else (values, 1)  # one may be sketched
    solves = targets.TYPICAL_SOLVES if is_ball else 1
    problem = make_problem(losses, generator, None, _shared(logs), sense, axis, solves, copy=False)
    if is_ball:
        points = targets.meet(problem, "distance", parameters, saturate=True)
        value, dual = points.result.risk, points.lam
    else:
        points = problem.solved(parameters)
        value, dual = points.result.objective, points.result.distance
    tables = [problem.probabilities(points), question.sign * value, dual]
    if question.has_weights:
        log_p = generator.terms(points, values, question.sign, LOG_DENSITY)
        tables.append(_conjugates(generator, log_p, logs, tables[0]))
    return tables


def _conjugates(generator: Generator, log_p: Array, logs: Array, probabilities: Array) -> Array:
    """From the solver's log p, since at a large λ all their digits are in p − 1."""
    q = np.exp(normalized_logs(logs.astype(np.float64)))
    family = FAMILIES[family_named(str(generator.family))]
    with np.errstate(all="ignore"):
        terms = q * family.conjugate(generator.power, log_p)
    if generator.is_kl:  # q may underflow, and p overflow
        terms = np.where(log_p < 1, terms, probabilities - q)
    return generator.scale * np.where(logs > -np.inf, terms, 0.0)


def _cvar(question: Question, values: Array, logs: Array, tails: Array) -> list[Array]:
    present = True if logs is None else logs > -np.inf
    if not np.isfinite(values.max(-1, initial=-np.inf, where=present)).all():
        raise InvalidLossesError("a row has no finite greatest loss")
    batch = Batch.of(accept(values, None, _shared(logs), 1), 1, copy=False)
    rows = np.arange(len(values))
    var, cvar = quantile_measures(batch, rows, tails)
    if var.min() == -np.inf:
        raise InvalidLossesError("the tail reaches a loss of -inf: leave it out with mask=")
    return [tail_distribution(batch, rows, tails, var), cvar, var]


_SOLVERS: dict[str, Solver] = {
    "posterior": _posterior,
    "entmax": _entmax,
    "objective": _objective,
    "worst_case": _worst_case,
    "cvar": partial(_in_pieces, _cvar),
}
