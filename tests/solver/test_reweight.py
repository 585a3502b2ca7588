"""Reweighting against cvxpy, closed forms, raking and statsmodels."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from statsmodels.emplike.api import DescStat

import normtrace as nt

# Each generator's f, written for cvxpy.
COSTS = {
    "kl": lambda p: -cp.entr(p),
    "reverse_kl": lambda p: -cp.log(p),
    "jeffreys": lambda p: -cp.entr(p) - cp.log(p),
    "hellinger": lambda p: 1 + p - 2 * cp.sqrt(p),
    "jensen_shannon": lambda p: cp.rel_entr(p, (p + 1) / 2) - cp.log((p + 1) / 2),
    "chi_squared": lambda p: cp.square(p - 1),
    "neyman": lambda p: p - 2 + cp.inv_pos(p),
    "le_cam": lambda p: p - 3 + 4 * cp.inv_pos(p + 1),
    nt.Alpha(1.5): lambda p: (cp.power(p, 1.5) - 1.5 * p + 0.5) / 0.75,
    nt.Alpha(3): lambda p: (cp.power(p, 3) - 3 * p + 2) / 6,
}


@pytest.fixture(scope="module")
def people():
    rng, size = np.random.default_rng(0), 120
    return pd.DataFrame(
        {
            "age": rng.uniform(18, 80, size),
            "income": rng.lognormal(size=size, sigma=0.5),
            "hours": rng.normal(38, 6, size),
            "region": rng.choice(["north", "south", "west"], size),
            "sex": rng.choice(["f", "m"], size),
            "base": rng.uniform(1, 3, size),
        },
        index=[f"p{i}" for i in range(size)],
    )


def assert_met(weights, features, targets):
    """To 1e-10 of a deviation, by sums that are finer than float64's."""
    gaps = np.asarray(features, np.longdouble) - targets
    assert (np.abs(np.asarray(weights) @ gaps) <= 1e-10 * gaps.std(axis=0)).all()
    assert weights.sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("bounds", [None, (0.4, 2.2)])
@pytest.mark.parametrize("divergence", COSTS, ids=str)
def test_every_kind_of_target_agrees_with_cvxpy(people, divergence, bounds):
    found = nt.reweight(
        people,
        divergence,
        means={"age": 44},
        shares={"region": {"north": 0.45, "south": 0.3, "west": 0.25}},
        at_least={"income": 1.25, "hours": 30, "sex": {"f": 0.58}},
        at_most={"income": 2, "hours": 37},
        bounds=bounds,
        weights=people["base"],
    )
    q, p = (people["base"] / people["base"].sum()).to_numpy(), cp.Variable(len(people))

    def mean(column):
        return (q * column.to_numpy(float)) @ p

    age = mean(people["age"]) == 44
    rules = [age, q @ p == 1, p >= 0, mean(people["sex"] == "f") >= 0.58]
    rules += [mean(people["region"] == "north") == 0.45, mean(people["region"] == "south") == 0.3]
    rules += [mean(people["income"]) >= 1.25, mean(people["income"]) <= 2]
    rules += [mean(people["hours"]) >= 30, mean(people["hours"]) <= 37]
    rules += [p >= bounds[0], p <= bounds[1]] if bounds else []
    problem = cp.Problem(cp.Minimize(q @ COSTS[divergence](p)), rules)
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)

    assert found.distance == pytest.approx(problem.value, rel=1e-7)
    assert_allclose(found.densities(), p.value, rtol=1e-3, atol=1e-3)
    assert found.multipliers["age"] == pytest.approx(age.dual_value, rel=1e-3)
    assert_met(found.probabilities(), people[["age", "hours"]], [44, 37])
    assert found.probabilities() @ people["income"] >= 1.25 - 1e-11
    slack = found.to_frame().set_index(["column", "relation"])["multiplier"]
    assert slack["income", "<="].item() == slack["hours", ">="].item() == 0
    if bounds:
        assert found.densities().min() >= bounds[0] - 1e-14
        assert found.densities().max() == pytest.approx(bounds[1], abs=1e-14)


def test_chi_squared_is_linear_calibration():
    features = np.random.default_rng(0).normal(size=(500, 3))
    targets, centred = np.array([0.1, -0.05, 0.02]), features - features.mean(axis=0)
    slopes = np.linalg.solve(centred.T @ centred / 500, targets - features.mean(axis=0))
    found = nt.reweight(features, "chi_squared", means=targets)
    assert_allclose(found.densities(), 1 + centred @ slopes, rtol=1e-10)
    assert_allclose(found.multipliers, -2 * slopes, rtol=1e-10)
    assert found.effective_samples == pytest.approx(500 / (1 + found.distance))


def test_reverse_kl_is_empirical_likelihood():
    features, targets = np.random.default_rng(0).normal(size=(80, 2)), np.array([0.3, -0.2])
    statistic, _, weights = DescStat(features).mv_test_mean(targets, return_weights=True)
    found = nt.reweight(features, "reverse_kl", means=targets)
    assert 2 * 80 * found.distance == pytest.approx(statistic, rel=1e-9)
    assert_allclose(found.probabilities(), weights.ravel(), rtol=1e-6)


@pytest.mark.parametrize("size", [30, 5000])  # the larger is solved on its cells
def test_kl_is_raking(size):
    rng = np.random.default_rng(size)
    table = {"a": rng.integers(0, 3, size), "b": rng.integers(0, 4, size)}
    shares = {"a": [0.2, 0.3, 0.5], "b": [0.1, 0.2, 0.3, 0.4]}
    base = rng.random(size) * (np.arange(size) != 3)
    raked = base.copy()
    for _ in range(500):
        for name, codes in table.items():
            raked *= (shares[name] / np.bincount(codes, raked))[codes]
    wanted = {name: dict(enumerate(own)) for name, own in shares.items()}
    found = nt.reweight(table, shares=wanted, weights=base)
    assert_allclose(found.probabilities(), raked, rtol=1e-9)
    assert [line.before for line in found.targets[:3]] == pytest.approx(
        np.bincount(table["a"], base) / base.sum()
    )


@pytest.mark.parametrize("divergence", ["kl", "reverse_kl", "chi_squared", "neyman"])
def test_units_duplicates_and_constants_change_nothing(divergence):
    plain = np.random.default_rng(0).normal(size=(400, 3))
    targets = np.array([0.25, -0.125, 0.375])

    def disguise(x):
        a, b, c = x.T
        columns = [3e5 + 1e5 * a, 1e-3 * b, 1e-200 * c, 1e200 * a, a + 2 * b, b, 0 * a + 0.1]
        return np.stack(columns, axis=-1)

    found = nt.reweight(disguise(plain), divergence, means=disguise(targets)).probabilities()
    assert_met(found, plain, targets)
    assert_allclose(found, nt.reweight(plain, divergence, means=targets).probabilities(), 1e-7)


def test_a_column_far_from_zero_keeps_its_digits():
    seconds = 1.7e9 + np.random.default_rng(0).integers(0, 1000, (300, 1))
    assert_met(nt.reweight(seconds, means=1.7e9 + 400).probabilities(), seconds, 1.7e9 + 400)


@pytest.mark.parametrize("divergence", ["kl", "reverse_kl", "chi_squared", "neyman", "le_cam"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_table_has_the_posterior_of_its_multipliers(divergence, order):
    """With the targets met, that is the condition for the optimum."""
    features = np.asarray(np.random.default_rng(0).gamma(4, size=(50_000, 5)), order=order)
    targets = np.array([4.3, 3.8, 4.1, 3.9, 4.0])
    found = nt.reweight(features, divergence, means=targets)
    assert_met(found.probabilities(), features, targets)
    again = nt.posterior(features @ found.multipliers, divergence, 1.0)
    assert_allclose(found.probabilities(), again, rtol=1e-5, atol=1e-15)


def test_a_divergence_of_ones_own_is_consistent_with_the_built_in_one(people):
    own = nt.Divergence(lambda x: -np.log(x), lambda x: -1 / x, lambda x: x**-2.0)
    for bounds in (None, (0.5, 1.8)):
        found, built_in = (
            nt.reweight(people, each, means={"age": 45, "hours": 39}, bounds=bounds)
            for each in (own, "reverse_kl")
        )
        assert_allclose(found.probabilities(), built_in.probabilities(), rtol=1e-8)


def test_free_columns_and_targets_that_already_hold():
    features = np.array([[0.0, np.nan], [1, np.nan]])
    found = nt.reweight(features, means=[0.75, np.nan])
    assert_allclose(found.probabilities(), [0.25, 0.75])
    assert_allclose(found.multipliers, [-np.log(3), 0])
    for idle in ({"means": np.nan}, {"at_most": [0.9, np.inf]}):
        found = nt.reweight(features, **idle)
        assert (found.distance, found.probabilities().tolist()) == (0, [0.5, 0.5])


def test_every_kind_of_table_gives_the_same_weights(people):
    targets = {"means": {"age": 45}, "shares": {"sex": {"f": 0.6}}}
    found = nt.reweight(people, **targets).probabilities()
    assert found.index.equals(people.index)
    assert found[people["sex"] == "f"].sum() == pytest.approx(0.6)
    for table in (people.to_dict("list"), pa.table(people), people.to_records(), dict(people)):
        assert_allclose(nt.reweight(table, **targets).probabilities(), found, rtol=1e-12)


def test_labelled_arguments_are_paired_by_label(people):
    table, targets = people[["age", "hours"]], pd.Series({"hours": 39.0, "age": 45.0})
    expected = nt.reweight(table.to_numpy(), means=[45, 39], weights=people["base"].to_numpy())
    for given in ({"weights": people["base"][::-1]}, {"log_weights": np.log(people["base"]) - 900}):
        found = nt.reweight(table, means=targets, **given)
        assert_allclose(found.probabilities(), expected.probabilities(), rtol=1e-9)
    with pytest.raises(nt.InvalidWeightsError, match="paired with the features"):
        nt.reweight(table, means=targets, weights=people["base"].reset_index(drop=True))


def test_a_target_on_the_edge_takes_weights_of_zero_if_the_divergence_allows():
    table, wanted = {"x": [0.0, 1, 1], "g": ["a", "b", "b"]}, [0, 0.5, 0.5]
    for targets in ({"means": {"x": 1}}, {"shares": {"g": {"a": 0, "b": 1}}}):
        for divergence in ("kl", "chi_squared", "hellinger"):
            found = nt.reweight(table, divergence, **targets)
            assert_allclose(found.probabilities(), wanted, atol=1e-10)
        for divergence in ("reverse_kl", "neyman", "jeffreys"):
            with pytest.raises(nt.UnreachableTargetError, match="infinitely far"):
                nt.reweight(table, divergence, **targets)


@pytest.mark.parametrize("divergence", ["kl", "reverse_kl", "chi_squared"])
@pytest.mark.parametrize("bounds", [None, (0.2, 4)])
def test_a_conflict_names_its_targets_and_how_far_the_data_can_go(divergence, bounds):
    features = np.random.default_rng(0).normal(size=(300, 4))
    features[:, 3] = features[:, 1] + 0.1 * features[:, 3]
    targets = np.array([0.1, 0.4, -0.1, -0.4])
    with pytest.raises(nt.ConflictingTargetsError, match=r"1 = 0\.4; .* column 3 = -0\.4") as info:
        nt.reweight(features, divergence, means=targets, bounds=bounds)
    error = pickle.loads(pickle.dumps(info.value))
    assert error.conflict == {"means": {1: 0.4, 3: -0.4}}

    start = features.mean(axis=0)
    rows = np.block([[features.T / 300, (start - targets)[:, None]], [np.ones(300) / 300, 0]])
    limits = [bounds or (0, None)] * 300 + [(0, 1)]
    farthest = -linprog([0] * 300 + [-1], A_eq=rows, b_eq=[*start, 1], bounds=limits).fun
    assert 0.998 * farthest <= error.fraction <= farthest
    found = nt.reweight(features, divergence, bounds=bounds, **error.reachable)
    assert_met(found.probabilities(), features, start + error.fraction * (targets - start))


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"means": {"age": 90, "hours": 39}}, r"this target: the mean of 'age' = 90\. "),
        ({"at_least": {"age": 50}, "at_most": {"age": 49}}, "'age' >= 50; the mean of 'age' <= 49"),
        ({"means": {"age": 45, "months": 541}}, "'months' = 541. The data can go no part"),
        ({"means": {"one": 1.5}}, "this target: the mean of 'one'"),
        (
            {"shares": {"sex": {"f": 0.9}}, "bounds": (0.5, 2)},
            "within 0.5 to 2 times.*'f' in 'sex'",
        ),
        ({"shares": {"sex": {"F": 0.5}}}, "category that no row with weight has.*'m'"),
        ({"shares": {"sex": {"f": 51, "m": 49}}}, "divide counts or percentages"),
        ({"shares": {"sex": {"f": 0.5, "m": 0.49}}}, "sum to 0.99,"),
        ({"shares": {"region": {"north": 0.5, "south": 0.5}}}, "nothing for 'west'"),
        ({"shares": {"sex": 0.5}}, "map each category"),
        ({"means": {"Age": 45}}, "columns are 'age'"),
        ({"means": {"sex": 0.5}}, "by their shares"),
        ({"means": [45, 1]}, "have 10 columns"),
        ({"means": {"age": np.inf}}, "not finite"),
        ({"means": {"gap": 1}}, "'gap' is nan in row p7"),
        ({"shares": {"blank": {"f": 0.5}}}, "'blank' is missing in row p7"),
        ({}, "give a target"),
        ({"means": {"age": 45}, "bounds": (1.5, 3)}, "least < 1 < greatest"),
        ({"means": {"age": 45}, "weights": [1, 2]}, "one weight for each row"),
        ({"means": {"age": 45}, "weights": -np.ones(120)}, "negative"),
        ({"means": {"age": 45}, "log_weights": -10.0 * np.arange(120)}, "below 1e-300"),
    ],
)
def test_bad_input_names_its_cause(people, targets, message):
    known = people.index != "p7"
    table = people.assign(months=12 * people["age"], one=1.0, gap=people["age"].where(known))
    with pytest.raises(nt.InputError, match=message):
        nt.reweight(table.assign(blank=people["sex"].where(known)), **targets)


def test_a_column_can_have_a_mean_and_shares():
    found = nt.reweight({"x": [0, 1, 2]}, means={"x": 1.2}, shares={"x": {1: 0.2}})
    assert_allclose(found.probabilities(), [0.3, 0.2, 0.5])
    slope = -np.log(5 / 3) / 2
    assert found.multipliers == {"x": pytest.approx({None: slope, 1: np.log(1.5) - slope})}


def test_a_missing_value_with_no_weight_is_no_sample():
    table = {"x": [0.0, np.nan, 1, 1], "g": ["a", None, "a", "b"]}
    found = nt.reweight(table, means={"x": 0.8}, shares={"g": {"b": 0.5}}, weights=[1, 0, 1, 1])
    assert_allclose(found.probabilities(), [0.2, 0, 0.3, 0.5])


@pytest.mark.parametrize(
    "targets",
    [
        {"means": {"x": np.nan}},
        {"at_least": pd.Series({"x": np.nan})},
        {"shares": {"x": {0: np.nan}}},
    ],
)
def test_a_named_target_that_is_nan_is_not_dropped(targets):
    with pytest.raises(nt.InvalidParameterError, match="nan is not finite"):
        nt.reweight({"x": [0, 1]}, **targets)


@pytest.mark.parametrize("target", [1e4, 1e8, 1e12])
def test_the_reach_is_true_of_a_target_in_the_wrong_units(target):
    with pytest.raises(nt.ConflictingTargetsError) as caught:
        nt.reweight({"x": [0, 1, 5]}, means={"x": target})
    assert 4.99 < caught.value.reachable["means"]["x"] <= 5


@pytest.mark.parametrize("divergence", ["jeffreys", "neyman"])
def test_a_share_of_0_is_infinitely_far_beside_other_targets(people, divergence):
    with pytest.raises(nt.UnreachableTargetError, match="infinitely far"):
        nt.reweight(people, divergence, means={"age": 40}, shares={"region": {"west": 0}})
