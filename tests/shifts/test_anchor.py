"""Anchor regression, in a structural model with a hidden cause."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import shiftproof as sp
from tests import conic

CAUSAL = 1.0


def simulate(pushes, seed=0):
    """The environment pushes x, and a hidden cause moves both x and y."""
    hidden, noise_x, noise_y = np.random.default_rng(seed).normal(size=(3, len(pushes)))
    x = pushes + hidden + noise_x
    return x[:, None], CAUSAL * x + 2 * hidden + noise_y


def true_risk(slope, push):
    """The mean squared error of slope·x after an intervention that adds ``push`` to x."""
    miss = CAUSAL - slope
    return (miss * push) ** 2 + (miss + 2) ** 2 + miss**2 + 1


SITE = np.tile([-1.0, 1.0], 50_000)
X, Y = simulate(SITE)


@pytest.mark.parametrize("strength", [0, 1, 5, 25])
def test_the_objective_is_the_worst_risk_over_interventions(strength):
    model = sp.RobustRegressor(sp.Anchor(strength), alpha=0).fit(X, Y, sample_group=SITE)
    # The minimax slope and its risk, under pushes of up to √strength.
    slope = CAUSAL + 2 / (2 + strength)
    assert model.coef_[0] == pytest.approx(slope, abs=0.02)
    assert model.objective_ == pytest.approx(true_risk(slope, strength**0.5), rel=0.015)
    risks = []
    for push in np.linspace(-1, 1, 5) * strength**0.5:
        later, truth = simulate(np.full(100_000, push), seed=1)
        risks.append(np.mean((model.predict(later) - truth) ** 2))
    assert max(risks) == pytest.approx(model.objective_, rel=0.02)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("l1_ratio", "signs"), [(0, None), (0.5, None), (1, -1)])
def test_the_objective_matches_a_conic_solver(fit_intercept, l1_ratio, signs):
    rng = np.random.default_rng(0)
    site, p = rng.integers(4, size=60), rng.dirichlet(np.full(60, 5))
    features = rng.normal(size=(60, 3)) + rng.normal(size=(4, 3))[site]
    y = features[:, 0] + site + rng.normal(size=60)
    coef = cp.Variable(3)
    residual = y - features @ coef - fit_intercept * cp.Variable()
    members = (site[:, None] == site) * p
    between = (members / members.sum(axis=1, keepdims=True)) @ residual
    risk = p @ cp.square(residual - between) + 6 * p @ cp.square(between)
    penalty = 0.3 * (l1_ratio * cp.norm1(coef) + (1 - l1_ratio) / 2 * cp.sum_squares(coef))
    best = conic.solve(cp.Problem(cp.Minimize(risk + penalty), [coef <= 0] if signs else []))
    model = sp.RobustRegressor(
        "anchor:6", alpha=0.3, l1_ratio=l1_ratio, signs=signs, fit_intercept=fit_intercept
    )
    model.fit(sparse.csr_array(features), y, p, sample_group=site)
    assert model.objective_ == pytest.approx(best, rel=1e-6)
    assert_allclose(model.predict(features), y - residual.value, atol=1e-2)


def test_selection_and_the_automatic_regressor_train_against_it():
    rows = {"X": X[:20_000], "y": Y[:20_000], "sample_group": SITE[:20_000]}
    selection = sp.select_model(**rows, classification=False, shift="anchor:25")
    assert selection.best.training == "robust"
    assert selection.best.worst_case_risk == pytest.approx(true_risk(1 + 2 / 27, 5), rel=0.15)
    automatic = sp.RobustAutoRegressor("anchor:25").fit(**rows)
    assert np.ptp(automatic.predict([[0.0], [1.0]])) == pytest.approx(1 + 2 / 27, abs=0.15)


def test_it_needs_environments_and_the_squared_error():
    with pytest.raises(sp.InputError, match="sample_group"):
        sp.RobustRegressor("anchor:4").fit(X[:20], Y[:20])
    with pytest.raises(sp.InputError, match="squared error"):
        sp.RobustClassifier("anchor:4").fit(X[:20], Y[:20] > 0, sample_group=SITE[:20])
