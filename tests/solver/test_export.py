import json
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval
from numpy.testing import assert_allclose, assert_array_equal

import normtrace as nt
from tests.solver.reference import CLIPPED, SMOOTH, direct, tolerances

FIELDS = "normalization", "risk", "distance", "ess_fraction"
LOSSES = np.random.default_rng(0).lognormal(size=2000)
VERSION_1 = Path(__file__).parent / "curve_v1.json"


def through_json(blob):
    return json.loads(json.dumps(blob, allow_nan=False))


def assert_within_its_bounds(loaded, lams, exact):
    for name in FIELDS:
        error = np.abs(getattr(loaded.at(lams), name) - exact[name])
        assert np.all(error <= loaded.error(lams, name)), name


@pytest.mark.parametrize("generator", SMOOTH, ids=str)
def test_a_smooth_curve_keeps_its_digits(generator):
    curve = nt.trace(LOSSES, generator)
    blob = curve.export()
    assert through_json(blob) == blob
    assert len(json.dumps(blob)) < 20_000
    loaded, lams = nt.load_curve(through_json(blob)), curve.grid(301)
    exact = direct(LOSSES, generator, lams)
    assert_within_its_bounds(loaded, lams, exact)
    allowed = tolerances(exact, LOSSES.min(), lams, curve.divergence)
    for name in FIELDS:
        assert np.all(np.abs(getattr(loaded.at(lams), name) - exact[name]) <= allowed[name])
    assert np.all(loaded.error(lams) <= 100 * allowed["normalization"])


@pytest.mark.parametrize("generator", CLIPPED, ids=str)
@pytest.mark.parametrize("size", [5, 300])
def test_a_clipped_curve_meets_the_error_that_it_states(generator, size):
    losses = LOSSES[:size]
    curve = nt.trace(losses, generator)
    loaded, lams = nt.load_curve(curve.export()), curve.grid(3001)
    exact = direct(losses, generator, lams)
    assert_within_its_bounds(loaded, lams, exact)
    if size > 5 and curve.divergence.power > 1:  # too many sharp kinks for a small object
        assert len(loaded.export()["breaks"]) < 350
    else:
        assert np.all(loaded.error(lams) <= 1.2e-4 * np.abs(exact["normalization"] + losses.min()))


@pytest.mark.parametrize("generator", ["kl", "chi_squared"])
def test_a_larger_tolerance_makes_a_smaller_object(generator):
    curve = nt.trace(LOSSES[:50], generator)
    loose, tight = curve.export(1e-2), curve.export(1e-7)
    assert 1.5 * len(json.dumps(loose)) < len(json.dumps(tight))
    lams = curve.grid(1001)
    for blob, tolerance in ((loose, 1e-2), (tight, 1e-7)):
        exact = direct(LOSSES[:50], generator, lams)
        assert_within_its_bounds(nt.load_curve(blob), lams, exact)
        assert_allclose(nt.load_curve(blob).at(lams).distance, exact["distance"], rtol=tolerance)


@pytest.mark.parametrize(
    ("losses", "generator", "options"),
    [
        (LOSSES, "hellinger", {"sense": "max"}),
        (LOSSES + 1e9, "kl", {}),
        (LOSSES * 1e-200, "jeffreys", {}),
        ([0, 1, math.inf], "kl", {}),
        ([2.0, 2.0], "hellinger", {}),
        ([0, 1, 2], "reverse_kl", {"weights": [1e-40, 1, 1]}),
        ([0, 1, 2], "kl", {"log_weights": [-2000, -700, 0]}),
    ],
)
def test_awkward_curves(losses, generator, options):
    curve = nt.trace(losses, generator, **options)
    loaded, lams = nt.load_curve(through_json(curve.export())), curve.grid(1001)
    assert (loaded.span, loaded.sense) == (curve.span, curve.sense)
    assert_within_its_bounds(loaded, lams, nt.solve(losses, generator, lams, **options).to_dict())


def test_the_format_is_as_documented():
    blob = nt.trace([0, 1, 3], nt.Alpha(1), (0.01, 100)).export()
    assert (blob["divergence"], blob["alpha"], blob["sense"]) == ("alpha", 1, "min")
    breaks = blob["breaks"]
    for piece, coefficients in enumerate(blob["normalization"]["coefficients"]):
        start, stop = breaks[piece : piece + 2]
        lam = 0.3 * start + 0.7 * stop
        value = chebval(2 * math.log(lam / start) / math.log(stop / start) - 1, coefficients)
        exact = lam * math.log((1 + math.exp(-1 / lam) + math.exp(-3 / lam)) / 3)
        assert abs(value - exact) <= blob["normalization"]["errors"][piece] < 1e-11


def test_a_stored_curve_of_version_1_opens():
    curve = nt.load_curve(VERSION_1)
    assert (curve.span, curve.divergence, curve.alpha) == ((0.5, 20.0), "kl", None)
    lams = np.geomspace(0.5, 20, 30)
    assert_within_its_bounds(curve, lams, direct([0.0, 1.0, 3.0], "kl", lams))


def test_shapes_and_ends():
    curve = nt.load_curve(str(VERSION_1))
    lams = np.array([[5.0, 0.5], [5.0, np.nextafter(20, 30)]])
    assert {type(curve(1)), type(curve.at(1).risk), type(curve.error(1))} == {float}
    assert curve.error(lams).shape == curve.at(lams).distance.shape == (2, 2)
    assert_array_equal(curve(lams), curve.at(lams).normalization)
    assert curve([]).shape == (0,)
    for ask in (curve, curve.at, curve.error):
        with pytest.raises(nt.OutsideCurveError, match=r"21 at index 1 .* 0\.5 to 20"):
            ask([1, 21])
        with pytest.raises(nt.InvalidParameterError, match="positive"):
            ask(math.nan)
    with pytest.raises(nt.InvalidParameterError, match="one of normalization, risk"):
        curve.error(1, "slope")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "geojson"}, "not an exported curve"),
        ({"version": 2}, "version 2, .* upgrade"),
        ({"sense": "up"}, "`sense`"),
        ({"divergence": None}, "`divergence`"),
        ({"breaks": [1, 1]}, "rising"),
        ({"breaks": [0, 1]}, "positive"),
        ({"breaks": [1, None]}, "`breaks` must be a list of finite"),
        ({"breaks": [1, 2, 3]}, "each of 2 pieces"),
        ({"risk": None}, "`risk` must be an object"),
        ({"risk": {"coefficients": [[1]], "errors": [-1]}}, "error ≥ 0"),
        ({"risk": {"coefficients": [["1"]], "errors": [0]}}, r"risk.coefficients\[0\]"),
        ({"risk": {"coefficients": [[]], "errors": [0]}}, r"risk.coefficients\[0\]"),
        ({"risk": {"coefficients": [[1] * 25], "errors": [0]}}, "more than 24"),
        ({"risk": {"coefficients": [[1e308] * 3], "errors": [0]}}, "overflow"),
    ],
)
def test_a_bad_blob_names_its_fault(change, message):
    blob = nt.trace([0, 1], "kl", (1, 2)).export()
    with pytest.raises(nt.InvalidCurveError, match=message):
        nt.load_curve(blob | change).at(2)


def test_what_is_no_blob(tmp_path):
    text = VERSION_1.read_text()
    (tmp_path / "cut.json").write_text(text[:200])
    for given, message in (
        ([1, 2], "not of type list"),
        (tmp_path / "cut.json", "not JSON"),
        (tmp_path / "absent.json", "No such file"),
        (text, "json.loads"),
    ):
        with pytest.raises(nt.InvalidCurveError, match=message):
            nt.load_curve(given)


def test_what_cannot_be_exported(monkeypatch):
    with pytest.raises(nt.InvalidParameterError, match="widen the span"):
        nt.trace([0, 1], "kl", (2, 2)).export()
    curve = nt.trace(LOSSES[:100], "chi_squared")
    for tolerance in (0, 1, math.nan, "tight"):
        with pytest.raises(nt.InvalidParameterError, match="tolerance"):
            curve.export(tolerance)
    monkeypatch.setattr("normtrace._api.export.MAX_PIECES", 50)
    with pytest.raises(nt.InvalidParameterError, match=r"more than 50 pieces: .* larger tolerance"):
        curve.export(1e-9)
