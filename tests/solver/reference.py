"""The tolerances that every answer must meet, and the cases with known answers."""

import json
from pathlib import Path

import numpy as np

import normtrace as nt

CASES = json.loads((Path(__file__).parent / "cases.json").read_text())
NAMES = [name for name in nt.DIVERGENCES if name != "alpha"]
SMOOTH = [name for name in NAMES if not nt.divergence(name).clipped]
SMOOTH += [nt.Alpha(alpha) for alpha in (-2, 0, 0.3, 1)]
CLIPPED = [name for name in NAMES if nt.divergence(name).clipped]
CLIPPED += [nt.Alpha(alpha) for alpha in (1.05, 1.3, 1.5, 3, 10)]
EVERY = SMOOTH + CLIPPED
COMPARED = ("normalization", "slope", "risk", "distance", "objective", "ess_fraction")


def tolerances(expected, least, lam, generator):
    scale = np.asarray(expected["objective"]) - least
    offset = 1e-15 * abs(least)
    size = np.abs(np.add(expected["normalization"], least)) + lam * abs(generator.shift)
    return {
        "normalization": 1e-12 * size + offset,
        "slope": 1e-9 * (1 + np.abs(expected["slope"])),
        "risk": 1e-11 * scale + offset,
        "distance": 1e-9 * np.asarray(expected["distance"]) + 1e-14,
        "objective": 1e-9 * scale + offset,
        "ess_fraction": 1e-9 * np.asarray(expected["ess_fraction"]),
    }


def assert_matches(solution, expected, least):
    """`expected` maps each field to its values, in the sense "min"."""
    lam = np.asarray(solution.lam)
    allowed = tolerances(expected, least, lam, solution.divergence)
    for name in COMPARED:
        error = np.abs(getattr(solution, name) - np.asarray(expected[name]))
        assert np.all(error <= allowed[name]), (name, lam, error, allowed[name])
    assert np.array_equal(solution.admissible, expected["admissible"])
    assert np.all(solution.residual <= 1e-12)
    terms = np.array([lam * solution.slope, -solution.tilted_risk, -solution.normalization])
    assert np.all(np.abs(terms.sum(0)) <= 1e-9 * (lam + np.abs(terms).sum(0))), "the ODE"


def least_of(losses, weights=None):
    return np.min(np.asarray(losses)[slice(None) if weights is None else np.asarray(weights) > 0])


def direct(losses, generator, lam, weights=None):
    """The fields from root-finding on the raw samples: a batch is never sketched.

    This is normtrace itself, so a test against it checks consistency only: that the sketch, the
    tree or the cluster changes nothing. `CASES` and `oracle` are the independent answers.
    """
    rows = nt.solve(np.asarray(losses)[None], generator, lam, weights=weights, axis=-1)
    return {name: np.reshape(getattr(rows, name), np.shape(lam)) for name in nt.FIELDS}
