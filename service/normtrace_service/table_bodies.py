"""The replies about a table's columns, which the commands print too."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import normtrace as nt
from normtrace_service.bodies import Body, Floats

MEASURES = ("var", "cvar", "evar")


def measures_of(risk: "nt.TailRisk | nt.TailContributions", columns: int) -> Floats:
    """[measure, tail, window, column], of unlabelled losses at a list of tails."""
    table = np.array([getattr(risk, measure) for measure in MEASURES])
    return table.reshape(len(MEASURES), len(risk.tail), -1, columns)


def tail_results(
    risk: "nt.TailRisk | nt.TailContributions", names: Sequence[str | None]
) -> list[Body]:
    """One for each column and tail."""
    table, results = measures_of(risk, len(names)), []
    for column, name in enumerate(names):
        for number, tail in enumerate(risk.tail.tolist()):
            own = np.ascontiguousarray(table[:, number, :, column])
            last = dict(zip(MEASURES, own[:, -1].tolist(), strict=True))
            results.append({"column": name, "tail": tail, **last})
            if risk.window_ends is not None:
                results[-1]["windows"] = dict(zip(MEASURES, own, strict=True))
    return results


def tail_risk_body(risk: "nt.TailRisk | nt.TailContributions", names: Sequence[str | None]) -> Body:
    body: Body = {"results": tail_results(risk, names)}
    if isinstance(risk, nt.TailContributions):
        body["portfolio"] = tail_results(risk.portfolio, [None])
    if risk.window_ends is not None:
        body["window_ends"] = np.ascontiguousarray(risk.window_ends)
    return body


def reweighting_body(found: "nt.Reweighting", *, probabilities: bool) -> Body:
    body: dict[str, Any] = {
        "divergence": found.divergence.name,
        "alpha": found.divergence.alpha,
        "distance": found.distance,
        "effective_samples": found.effective_samples,
        "targets": [vars(line) for line in found.targets],
    }
    return body | ({"probabilities": found.probabilities()} if probabilities else {})
