import math
import pickle

import numpy as np
import pytest

import normtrace as nt

NAN, INF = math.nan, math.inf
ASKS = {
    "Losses": lambda losses, weights: nt.Losses(losses, weights),
    "trace": lambda losses, weights: nt.trace(losses, "kl", weights=weights),
    "solve": lambda losses, weights: nt.solve(losses, "hellinger", 1.0, weights=weights),
    "posterior": lambda losses, weights: nt.posterior(losses, "kl", 1.0, weights=weights),
    "calibrate": lambda losses, weights: nt.calibrate(losses, "kl", distance=0.1, weights=weights),
    "bounds": lambda losses, weights: nt.risk_bounds(losses, confidence=0.9, weights=weights),
    "dual": lambda losses, weights: nt.dual_objective(losses, "kl", 1, 0, weights=weights),
}
LARGE = 300_000


def spoiled(value):
    array = np.ones(LARGE)
    array[-2:] = value
    return array


SAMPLES = [
    ([0, NAN, 1], None, "index 1 is NaN: remove"),
    (spoiled(NAN), None, f"index {LARGE - 2} is NaN"),
    ([0, 1, -INF], None, "index 2 is -inf"),
    (spoiled(-INF), None, f"index {LARGE - 2} is -inf"),
    ([], None, "empty"),
    ([0, 1], [1, -1], "weight at index 1 is negative"),
    ([0, 1], [NAN, 1], "weight at index 0"),
    (np.ones(LARGE), spoiled(INF), f"weight at index {LARGE - 2}"),
    ([0, 1], [0, 0], "all weights are zero"),
    ([0, 1, 2], [1, 1], "3 losses but 2 weights"),
    ([[0, 1], [2, 3]], None, "one-dimensional"),
    (3.0, None, "one-dimensional"),
    ([[0, 1], [2]], None, "regular array"),
    (["0", "1"], None, "real numbers"),
    ([1j, 2], None, "real numbers"),
    (None, None, "real numbers"),
    (np.ma.masked_equal([0, 1, 2], 1), None, "masked array"),
    ([np.ma.masked_equal([0, 1, 2], 1)] * 2, None, "masked array"),
    ([-1e308, 1e308], None, "differ by more"),
]


@pytest.mark.parametrize("ask", ASKS)
@pytest.mark.parametrize(("losses", "weights", "message"), SAMPLES, ids=[row[2] for row in SAMPLES])
def test_bad_samples(ask, losses, weights, message):
    with pytest.raises(nt.InputError, match=message):
        ASKS[ask](losses, weights)


L = [0.0, 1.0, 3.0]
CALLS = [
    (lambda: nt.solve(L, "kl", 0), "lam is 0.0: it must be positive"),
    (lambda: nt.solve(L, "kl", [1, -1]), "lam at index 1 is -1"),
    (lambda: nt.posterior(L, "kl", NAN), "lam is nan"),
    (lambda: nt.solve(L, "kl", INF), "finite"),
    (lambda: nt.solve(L, "tv", 1), "unknown divergence 'tv': choose one of kl,"),
    (lambda: nt.solve(L, None, 1), "unknown divergence"),
    (lambda: nt.calibrate([0, 1], "reverse_kl", ess_fraction=0.5), "point mass.* 0.5 to 1"),
    (lambda: nt.solve(L, "alpha", 1), "needs a value of alpha"),
    (lambda: nt.divergence("kl", 2), "takes no alpha"),
    (lambda: nt.Alpha(NAN), "finite"),
    (lambda: nt.Alpha(101), "between"),
    (lambda: nt.solve(L, "kl", 1, sense="up"), "'min' or 'max'"),
    (lambda: nt.solve(L, "kl", 1, axis=1), "axis 1"),
    (lambda: nt.solve([L, L], "kl", [1, 2, 3], axis=1), "one for each row"),
    (lambda: nt.solve([L, L], "kl", 1, weights=[1, 2], axis=1), "lengths differ"),
    (lambda: nt.solve(nt.Losses(L), "kl", 1, weights=L), "its own weights"),
    (lambda: nt.solve([0, INF], "reverse_kl", 1), "index 1 .* weight 0 instead"),
    (lambda: nt.trace(spoiled(INF), "neyman"), "weight 0 instead"),
    (lambda: nt.solve([0, INF], "kl", 1, sense="max"), "greatest risk is infinite"),
    (lambda: nt.risk_bounds([0, INF], "kl", 1), "greatest risk is infinite"),
    (lambda: nt.solve([0, 1e200], "reverse_kl", 1e-200), "float64 cannot hold"),
    (lambda: nt.trace(L, "kl", (2, 1)), "start ≤ stop"),
    (lambda: nt.trace(L, "kl", (0, 1)), "span at index 0"),
    (lambda: nt.trace(L, "kl", (1, 2))([1, 3]), "3 at index 1 is outside .* wider span"),
    (lambda: nt.calibrate(L, "kl"), "exactly one"),
    (lambda: nt.calibrate(L, "kl", risk=1, distance=1), "exactly one"),
    (lambda: nt.calibrate(L, "kl", risk=NAN), "finite"),
    (lambda: nt.calibrate(L, "reverse_kl", distance=1e4), "beyond float64"),
    (lambda: nt.risk_bounds(L, radius=1), "needs a divergence"),
    (lambda: nt.risk_bounds(L, "kl", -1), "at least 0"),
    (lambda: nt.risk_bounds(L, "neyman", tail=0.1), "only for kl"),
    (lambda: nt.risk_bounds(L, tail=5), "at most 1"),
    (lambda: nt.risk_bounds(L, confidence=95), "as in 0.95"),
    (lambda: nt.solve(L, "kl", 1).expect([1, 2]), "lengths differ"),
    (lambda: nt.solve(L, "kl", 1).expect([1, NAN, 2]), "index 1 is nan"),
    (lambda: nt.solve(L, "kl", 1).density([1, NAN]), "index 1 is NaN"),
    (lambda: nt.solve(L, "kl", 1).density(-1000), "use log_density"),
    (lambda: nt.solve(L, "kl", 1).rejection_constant(0.5), "excludes the sample's own loss 0"),
]


@pytest.mark.parametrize(("call", "message"), CALLS, ids=[message for _, message in CALLS])
def test_bad_arguments(call, message):
    with pytest.raises(nt.InputError, match=message) as caught:
        call()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
