"""`minimize` over Wasserstein balls, against their duals written out for CVXPY."""

from itertools import product

import cvxpy as cp
import numpy as np
import polars as pl
import pytest
from scipy.optimize import Bounds, LinearConstraint

import shiftproof as sp
from tests import conic


def optimum(pieces, samples, radius, rules=(), p=None):
    """Mohajerin Esfahani and Kuhn's programme, for the largest of affine pieces a·sample + b."""
    p = np.full(len(samples), 1 / len(samples)) if p is None else p / p.sum()
    price, tops = cp.Variable(), cp.Variable(len(samples))
    rules = list(rules)
    for a, b in pieces:
        rules += [samples @ a + b <= tops, cp.norm(a) <= price]
    return conic.solve(cp.Problem(cp.Minimize(radius * price + p @ tops), rules))


@pytest.mark.parametrize("radius", [0.01, 0.3, 5])
def test_portfolio(radius):
    rng = np.random.default_rng(0)
    returns = rng.normal(np.linspace(0.1, 1, 6), np.linspace(0.3, 2, 6), size=(40, 6))
    weights = rng.uniform(1, 2, 40)
    result = sp.minimize(
        lambda x, r: -r @ x[:6] + x[6] + np.maximum(-r @ x[:6] - x[6], 0) / 0.2,
        np.zeros(7),
        returns,
        shift=sp.Wasserstein(radius),
        sample_weight=weights,
        bounds=Bounds([0] * 6 + [-np.inf], np.inf),
        constraints=LinearConstraint([1] * 6 + [0], 1, 1),
    )
    x, level = cp.Variable(6, nonneg=True), cp.Variable()
    pieces = [(-x, level), (-6 * x, -4 * level)]
    expected = optimum(pieces, returns, radius, [cp.sum(x) == 1], weights)
    assert result.worst_case_risk == pytest.approx(expected, rel=1e-6)
    assert result.worst_case.bracket[0] == pytest.approx(expected, rel=1e-5)


def test_newsvendor_whose_steepest_direction_has_mixed_signs():
    demand = np.random.default_rng(0).gamma(4, 25, size=(20, 4))
    over, under = np.array([1, 5, 2, 3.0]), np.array([4, 1, 2.5, 1])

    def cost(order, demand):
        return np.maximum(over * (order - demand), under * (demand - order)).sum(axis=-1)

    result = sp.minimize(cost, np.zeros(4), demand, shift="wasserstein:10")
    x = cp.Variable(4)
    slopes = [np.where(short, under, -over) for short in product([False, True], repeat=4)]
    expected = optimum([(a, -a @ x) for a in slopes], demand, 10)
    assert result.worst_case_risk == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", [0, 2])  # with the second, the first search misses a piece
def test_pieces_whose_slopes_depend_on_the_decision(seed):
    rng = np.random.default_rng(seed)
    A, a, B = rng.normal(size=(20, 8, 3)), rng.normal(size=(20, 8)), rng.normal(size=(20, 3))
    samples = rng.normal(size=(15, 8))

    def loss(x, s):
        return np.max(s @ (A @ x + a).T + B @ x, axis=-1)

    result = sp.minimize(loss, np.zeros(3), samples, shift="wasserstein:2")
    x = cp.Variable(3)
    pieces = [(A[k] @ x + a[k], B[k] @ x) for k in range(20)]
    expected = optimum(pieces, samples, 2)
    assert result.worst_case_risk == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("power", [1, 2])
def test_regression_with_a_fixed_target(power):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 2))
    y = X @ [1, -2] + rng.normal(size=30)
    result = sp.minimize(
        lambda w, rows: np.abs(rows[:, :2] @ w - rows[:, 2]) ** power,
        np.zeros(2),
        pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}),
        shift=sp.Wasserstein(0.3, fixed="y"),
    )
    w = cp.Variable(2)
    root = cp.norm(X @ w - y, power) / 30 ** (1 / power) + 0.3 * cp.norm(w)
    expected = conic.solve(cp.Problem(cp.Minimize(root))) ** power
    assert result.worst_case_risk == pytest.approx(expected, rel=1e-6)
    np.testing.assert_allclose(result.worst_case.support[:30, 2], y)
    assert result.worst_case.bracket[0] == pytest.approx(expected, rel=1e-5)


def test_least_squares_with_several_curvatures():
    rng = np.random.default_rng(0)
    A, C, samples = rng.normal(size=(4, 2)), rng.normal(size=(4, 3)), rng.normal(size=(6, 3))
    result = sp.minimize(
        lambda x, s: np.sum((A @ x + C @ s) ** 2), np.ones(2), samples, shift="wasserstein:0.5"
    )
    # ‖r + Cδ‖² − λ‖δ‖² ≤ t for all δ, as a matrix inequality.
    x, price, tops = cp.Variable(2), cp.Variable(), cp.Variable(6)
    rules = []
    for top, sample in zip(tops, samples, strict=True):
        rest = cp.hstack([(A @ x + C @ sample)[:, None], C])
        corner = cp.diag(cp.hstack([top, price, price, price]))
        rules.append(cp.bmat([[np.eye(4), rest], [rest.T, corner]]) >> 0)
    expected = conic.solve(cp.Problem(cp.Minimize(0.25 * price + cp.mean(tops)), rules))
    assert result.worst_case_risk == pytest.approx(expected, rel=1e-6)
    moves = result.worst_case.support - samples
    assert np.mean(np.sum(moves**2, axis=1)) == pytest.approx(0.25)


@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e-3, 0), (1, 1e3)])
def test_the_units_of_the_samples_do_not_matter(scale, offset):
    samples = np.array([0.0, 1, 2, 7])
    shift = sp.Wasserstein(scale)
    result = sp.minimize(lambda x, s: (x - s) ** 2, 0.0, scale * samples + offset, shift=shift)
    assert result.worst_case_risk == pytest.approx((scale * (samples.std() + 1)) ** 2, rel=1e-6)


def test_satisficing_finds_the_radius():
    # The median leaves a mean distance of 1, and the slope is 1.
    shift = "satisfice:1.25+wasserstein:1"
    result = sp.minimize(lambda x, s: np.abs(x - s), 0.0, [0, 1, 3], shift=shift)
    assert result.shift.radius == pytest.approx(0.25, abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": lambda x, s: (x - s) ** 4}, "no limit.*not one quadratic"),
        ({"loss": lambda x, s: np.exp(s - x) + x}, "no limit"),
        ({"loss": lambda x, s: (x - np.tanh(s)) ** 2}, "not convex in the sample"),
        ({"loss": lambda x, s: (x - np.log(s)) ** 2}, "not defined"),
        ({"shift": "wasserstein:1,order=1"}, "no limit"),
        ({"shift": "wasserstein:1,order=2", "loss": lambda x, s: abs(x - s)}, "quadratic"),
        ({"shift": "wasserstein:1,fixed=0"}, "every column"),
        ({"sample_group": [0, 0, 1]}, "sample_group"),
    ],
)
def test_a_loss_without_a_formula_is_refused(changes, message):
    arguments = {"loss": lambda x, s: (x - s) ** 2, "shift": "wasserstein:1", **changes}
    with pytest.raises(sp.InputError, match=message):
        sp.minimize(start=0.3, samples=[1, 2, 4], **arguments)
