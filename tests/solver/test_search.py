"""The transitions of the two searches, one at a time, on sums that are written by hand.

The kernels' routines are plain Python until a kernel calls them, so they run here uncompiled.
"""

import math

import numpy as np
import pytest

import normtrace as nt
from normtrace._kernels import root, targets
from normtrace._kernels.results import empty_y
from normtrace._kernels.state import FAILED, NO_START, PENDING, SOLVED, UNVERIFIED
from normtrace._kernels.targets import MISSED, REACHED, SEARCHING, Target, Targets

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def begun(generator="kl", y=0.5):
    """A point with a quarter of Q on its least loss, so that y lies in [0, log 4]."""
    point = nt.divergence(generator).points(np.ones(1)).one(0)
    point.samples.least_weight, point.samples.other_weight = 0.25, 0.75
    point.samples.mean = point.samples.spread = 1.0
    point.search.y = y
    root.begin(point)
    return point


def step(point, mass, rate=None, edge=0.0, mode=root.EXACT):
    sums = point.sums
    sums.mass, sums.excess, sums.variation = mass, mass - 1, 1.0
    sums.rate, sums.edge = mass if rate is None else rate, edge
    root.step(point, mode)
    return point.search


def test_the_bracket_runs_from_the_flat_density_to_the_point_mass():
    search = begun(y=9.0).search
    assert (search.low, search.y, search.high) == pytest.approx((0, math.log(4), math.log(4)))
    assert begun(y=NO_START).search.y == 1.0  # mean / λ


def test_a_mass_of_one_ends_the_search():
    point = begun()
    assert step(point, 1.0).y == 0.5
    assert point.status == SOLVED


def test_newton_moves_the_end_that_the_mass_rules_out():
    heavy, light = step(begun(), 1.25), step(begun(), 0.8)
    assert (heavy.high, heavy.y) == pytest.approx((0.5, 0.5 - math.log(1.25)))
    assert (light.low, light.y) == pytest.approx((0.5, 0.5 + math.log(1.25)))


def test_a_step_past_an_end_tries_that_end_once_and_then_bisects():
    point = begun()
    assert step(point, 0.1).y == pytest.approx(math.log(4))
    assert step(point, 100.0).y == pytest.approx((0.5 + math.log(4)) / 2)


def test_a_step_that_did_not_pay_is_followed_by_bisection():
    point = begun()
    for mass in (0.9, 1.01):
        search = step(point, mass)
    low, high = search.y, search.high
    assert step(point, 0.991).y == pytest.approx((low + high) / 2)


def test_the_anchor_only_bisects_and_an_overflow_counts_as_too_heavy():
    assert step(begun(), 0.8, mode=root.BISECTED).y == pytest.approx((0.5 + math.log(4)) / 2)
    assert step(begun(), math.nan).high == 0.5


@pytest.mark.parametrize(
    ("mode", "steps", "status"),
    [(root.EXACT, root.MAX_STEPS, FAILED), (root.SKETCHED, root.MAX_SKETCH_STEPS, UNVERIFIED)],
)
def test_too_many_steps_end_the_search(mode, steps, status):
    point = begun()
    point.search.steps = steps
    step(point, 0.8, mode=mode)
    assert point.status == status


def probing():
    point = begun("chi_squared")
    search = step(point, 1.0, rate=1e6, edge=0.75)
    assert (search.probing, search.pivot, search.y) == (True, 0.75, empty_y(1.0))
    return point


def test_a_light_probe_moves_the_pivot():
    search = step(probing(), 0.9, rate=1e-40, edge=0.5)
    assert (search.probing, search.pivot, search.low) == (False, 0.75, empty_y(1.0))


def test_a_heavy_probe_goes_back_with_the_next_candidate():
    search = step(probing(), 1.1, edge=0.5)
    assert (search.probing, search.pivot, search.candidate) == (False, 0.0, 0.5)


@pytest.mark.parametrize(
    ("generator", "mode"), [("kl", root.EXACT), ("chi_squared", root.SKETCHED)]
)
def test_only_clipped_generators_on_real_samples_probe(generator, mode):
    point = begun(generator)
    assert not step(point, 1.0, rate=1e6, edge=0.75, mode=mode).probing
    assert point.status == SOLVED


def aimed(field=targets.DISTANCE, value=1.0):
    """At a field that falls from ∞ to 0."""
    target = Target(Targets.zeros(1).data[0])
    target.field, target.value, target.at_zero, target.at_infinity = field, value, math.inf, 0.0
    targets.open_search(target)
    return begun(), target


def update(point, target, distance, status=SOLVED):
    """With the derivative of a distance that falls as 1/λ."""
    point.status, point.result.distance, point.pivot.curvature = status, distance, 1.0
    point.sums.rate, point.sums.rate_d2 = 1.0, distance
    targets.update_lambda(point, target)
    return point.lam


def test_a_field_on_its_target_is_reached():
    point, target = aimed()
    assert update(point, target, 1.0) == 1.0
    assert (target.status, point.status) == (REACHED, SOLVED)


def test_widening_takes_newtons_step_up_to_a_stride_that_doubles():
    point, target = aimed()
    assert update(point, target, 3.0) == pytest.approx(3.0)
    assert (target.status, point.status, target.low) == (SEARCHING, PENDING, 1.0)
    point, target = aimed()
    assert np.log([update(point, target, 1e30) for _ in range(3)]) == pytest.approx([4, 12, 28])


def test_narrowing_stays_inside_the_bracket():
    point, target = aimed()
    update(point, target, 4.0)
    assert update(point, target, 1e-3) == pytest.approx(2.0)


def test_a_failed_point_means_that_lambda_was_too_small():
    point, target = aimed()
    assert update(point, target, math.nan, FAILED) == pytest.approx(math.exp(4))
    assert not target.low_solved


@pytest.mark.parametrize(("distance", "status"), [(1 + 1e-10, REACHED), (1.5, MISSED)])
def test_the_last_round_is_reached_only_if_it_is_close(distance, status):
    point, target = aimed()
    target.rounds = targets.MAX_ROUNDS - 1
    update(point, target, distance)
    assert target.status == status


def test_an_effective_sample_size_between_two_lambdas_slides_y():
    point, target = aimed(targets.ESS_FRACTION, 0.25)
    target.at_zero, target.at_infinity, target.rounds = 0.1, 1.0, targets.MAX_ROUNDS - 1
    point.result.ess_fraction, point.sums.square, point.sums.rate_p = 0.5, 2.0, 2.0
    assert update(point, target, 1.0) == 1.0
    assert (point.search.fixed_y, point.status) == (True, PENDING)
    assert point.search.y == pytest.approx(0.5 + math.log(2) / 2)  # p² doubles
