"""Why targets cannot be met: which of them conflict, and how far towards them the data can go."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._reweight.constraints import Constraints
from normtrace._reweight.design import Design
from normtrace._reweight.dual import Dual, Outcome, Verdict
from normtrace._reweight.targets import Target, as_arguments
from normtrace.errors import ConflictingTargetsError, UnreachableTargetError

_PRECISION = 1e-3  # of the fraction of the way
_NO_WAY = 1e-6
_MOST_PROBES = 40
_MOST_NAMED = 8
_WORK = 5e8  # table values × searches that may go into making a conflict smaller


def explain(
    dual: Dual, design: Design, targets: list[Target], proof: Outcome, within: str
) -> ConflictingTargetsError:
    """`proof` is an impossible outcome of these targets. `within` words any bounds."""
    constraints = design.constraints(targets)
    conflict = _smallest_conflict(dual, constraints, proof)
    unmet = ~constraints.signed | (constraints.misses(dual.means) > 0)
    way = np.where(unmet, constraints.values - dual.means[constraints.features], 0.0)
    now = design.in_callers_units(dual.means)[constraints.features]

    def part_way(fraction: float) -> list[Target]:
        return [
            replace(own, value=float(start + fraction * (own.value - start))) if far else own
            for own, start, far in zip(targets, now, unmet, strict=True)
        ]

    fraction = _farthest_fraction(
        lambda part: dual.maximise(design.constraints(part_way(part))),
        way * constraints.units,
        proof,
    )
    reachable = part_way(fraction)

    named = conflict[:_MOST_NAMED]
    more = f", and {len(conflict) - len(named)} more" if len(named) < len(conflict) else ""
    these = "this target" if len(conflict) == 1 else f"these {len(conflict)} targets together"
    cause = f"no weights{within} meet {these}: {'; '.join(str(targets[j]) for j in named)}{more}"
    if fraction:
        moves = (
            f"{targets[j].subject} from {now[j]:.6g} to {reachable[j].value:.6g}"
            for j in named
            if unmet[j]
        )
        advice = f"The data can go {100 * fraction:.3g}% of the way to all the targets, which takes"
        advice += f" {'; '.join(moves)}"
    else:
        advice = "The data can go no part of the way: drop one of them, or make them agree"
    error = ConflictingTargetsError(f"{cause}. {advice}")
    error.conflict = as_arguments([targets[j] for j in conflict])
    error.fraction, error.reachable = fraction, as_arguments(reachable)
    return error


def on_edge(dual: Dual, constraints: Constraints, outcome: Outcome) -> bool:
    """Whether the targets that were met leave some samples no weight, but for the tolerance."""
    allowed = float(np.abs(outcome.iterate.multipliers) @ constraints.tolerances)
    spread = float(dual.posteriors.reference().probabilities @ outcome.iterate.losses)
    return -outcome.margin <= allowed < 1e-3 * spread


def explain_edge(targets: list[Target], outcome: Outcome, label: str) -> UnreachableTargetError:
    sizes = np.abs(outcome.iterate.multipliers)
    return _needs_zeros([targets[j] for j in np.flatnonzero(sizes > 0.01 * sizes.max())], label)


def require_no_emptying(design: Design, targets: list[Target], label: str) -> None:
    """Refuses a share of 0 for a category with rows, which other targets hide from `on_edge`."""
    for target in targets:
        is_zero = target.category is not None and not target.value and target.relation != ">="
        if is_zero and design.means[design.numbers[target.column, target.category]]:
            raise _needs_zeros([target], label)


def _needs_zeros(targets: list[Target], label: str) -> UnreachableTargetError:
    chosen = map(str, targets[:_MOST_NAMED])
    return UnreachableTargetError(
        f"only weights of 0 on some rows give {'; '.join(chosen)}, and those are infinitely far in "
        f"{label}: move the targets inside the data's range, or use 'kl' or 'chi_squared'"
    )


def _farthest_fraction(attempt: Callable[[float], Outcome], way: Floats, proof: Outcome) -> float:
    """A fraction that was met, just short of one that is impossible. `way` is in deviations.

    A proof at one fraction holds down to where its margin is used up, which is often the answer.
    """
    met, fraction, outcome, beyond = 0.0, 1.0, proof, 1.0
    least = _NO_WAY / max(float(np.abs(way).max()), 1.0)
    for probe in range(_MOST_PROBES):
        if outcome.verdict is Verdict.MET:
            met = fraction
        else:
            beyond, rate = fraction, -outcome.iterate.multipliers @ way
            if outcome.verdict is Verdict.IMPOSSIBLE and rate > 0:
                beyond -= outcome.margin / float(rate)
        if beyond - met <= _PRECISION * beyond or beyond < least:
            break
        fraction = (met + beyond) / 2 if probe % 2 else beyond * (1 - _PRECISION / 2)
        outcome = attempt(fraction)
    return met


def _smallest_conflict(dual: Dual, constraints: Constraints, proof: Outcome) -> Ints:
    """Targets that are impossible together, and possible without any one of them.

    On a large table the searches can run out first. The conflict is then real, but not smallest.
    """
    searches = max(int(_WORK / dual.features.size / dual.features.count), 8)

    def impossible(chosen: list[int]) -> bool:
        nonlocal searches
        searches -= 1
        own = constraints[np.array(chosen)]
        return searches >= 0 and dual.maximise(own).verdict is Verdict.IMPOSSIBLE

    sizes = np.abs(proof.iterate.multipliers)
    suspects = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    return np.sort(_narrow([], False, suspects, impossible))


def _narrow(
    given: list[int], grown: bool, suspects: list[int], impossible: Callable[[list[int]], bool]
) -> list[int]:
    """The suspects needed to make `given` impossible, the first by choice: Junker's QuickXplain."""
    if grown and impossible(given):
        return []
    if len(suspects) == 1:
        return suspects
    first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    from_second = _narrow(given + first, True, second, impossible)
    return _narrow(given + from_second, bool(from_second), first, impossible) + from_second
