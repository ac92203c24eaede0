"""Counts and amounts: the deviances, and exposure."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

import shiftproof as sp
from tests import conic, conic_kernels

POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.5, "tweedie:1.2": 1.2}
every_deviance = pytest.mark.parametrize("loss", POWERS)


def counts(loss="poisson", n=120):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    group = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    years = rng.uniform(0.2, 2, n)
    mean = years * np.exp(0.3 + X @ [0.5, -0.3, 0] + 0.3 * group * X[:, 2])
    y = rng.gamma(2, mean / 2) if loss == "gamma" else rng.poisson(mean).astype(float)
    return X, y, group, years


@pytest.mark.filterwarnings("ignore::shiftproof.ConcentrationWarning")
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("by", ["group", "sample"])
@pytest.mark.parametrize("shift", ["kl:0.1", "chi2:0.2", "cvar:0.5", "tv:0.05"])
def test_the_objective_matches_a_conic_solver(loss, by, shift):
    X, y, group, years = counts(loss, 60)
    model = sp.RobustRegressor(shift, by=by, loss=loss, alpha=0.01)
    model.fit(X, y, sample_group=group, exposure=years)
    problem = conic.linear_problem(
        X,
        y / years,
        group if by == "group" else None,
        shift=sp.as_shift(shift),
        loss=loss,
        alpha=0.01,
        weights=years,
    )
    assert model.objective_ == pytest.approx(conic.solve(problem), rel=1e-6)


@every_deviance
def test_without_a_shift_the_coefficients_are_scikit_learns(loss):
    X, y, _, years = counts(loss)
    ours = sp.RobustRegressor("kl:0", loss=loss, alpha=0.2, tol=1e-12).fit(X, y, exposure=years)
    # scikit-learn minimises half the deviance.
    theirs = TweedieRegressor(power=POWERS[loss], alpha=0.1, link="log", tol=1e-10)
    theirs.fit(X, y / years, sample_weight=years)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.predict(X, exposure=years), years * theirs.predict(X), rtol=1e-5)


@every_deviance
def test_an_audit_gives_scikit_learns_deviance(loss):
    X, y, _, _ = counts(loss)
    predicted = np.exp(X[:, 0] / 2)
    report = sp.audit(y, predicted, loss=loss)
    constant = np.full(len(y), y.mean())
    expected = [
        mean_tweedie_deviance(y, each, power=POWERS[loss]) for each in (predicted, constant)
    ]
    assert [report.ordinary_risk, report.constant.ordinary_risk] == pytest.approx(expected)
    assert report.loss == loss
    assert not sp.monitor(report.to_dict(), y, predicted).breached


def test_the_adversary_compares_deviances_and_not_likelihoods():
    # Large counts have the lower likelihood however well they are predicted.
    y = np.array([1000, 1000, 0, 4, 0, 4])
    X = np.array([[1], [1], [0], [0], [0], [0]])
    model = sp.RobustRegressor("kl:0.1", loss="poisson", alpha=0).fit(X, y, sample_group=X[:, 0])
    assert_allclose(model.group_losses_, [4 * np.log(2), 0], atol=1e-4)
    assert model.worst_case_probabilities_[0] > 2 / 3


def test_splitting_a_policy_in_two_changes_nothing():
    X, y, group, years = counts()
    whole = sp.RobustRegressor(loss="poisson", tol=1e-10)
    whole.fit(X, y, sample_group=group, exposure=years)
    split = sp.RobustRegressor(loss="poisson", tol=1e-10).fit(
        np.tile(X, (2, 1)),
        np.r_[y, y] / 2,
        sample_group=np.tile(group, 2),
        exposure=np.r_[years, years] / 2,
    )
    assert_allclose(split.coef_, whole.coef_, atol=1e-5)


@every_deviance
def test_trees_learn_positive_rates(loss):
    X, y, _, years = counts(loss, 1500)
    model = sp.RobustBoostingRegressor("kl:0", loss=loss).fit(X, y, exposure=years)
    rates = model.predict(X)
    assert rates.min() > 0
    assert np.corrcoef(np.log(rates), X @ [0.5, -0.3, 0.15])[0, 1] > 0.85
    assert model.predict(X, exposure=years).sum() == pytest.approx(y.sum(), rel=0.06)


@pytest.mark.parametrize("family", [sp.RobustRegressor, sp.RobustBoostingRegressor])
def test_the_units_of_the_target_do_not_matter(family):
    X, y, _, _ = counts(n=300)
    small, large = (family(loss="poisson").fit(X, y * unit) for unit in (1e-6, 1e6))
    assert_allclose(1e12 * small.predict(X), large.predict(X), rtol=1e-2)


@every_deviance
def test_the_unit_of_the_exposure_does_not_change_the_effects(loss):
    X, y, _, years = counts(loss)
    exact = TweedieRegressor(power=POWERS[loss], alpha=0, link="log", tol=1e-10)
    exact.fit(X, y / years, sample_weight=years)
    seconds = sp.RobustRegressor("kl:0", loss=loss).fit(X, y, exposure=3e7 * years)
    assert_allclose(seconds.coef_, exact.coef_, atol=2e-3)


@pytest.mark.filterwarnings("ignore::shiftproof.CollapseWarning")
@pytest.mark.parametrize("family", [sp.RobustRegressor, sp.RobustBoostingRegressor])
@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_targets_that_are_all_zero_predict_zero(family, loss):
    X = counts()[0]
    assert family(loss=loss).fit(X, np.zeros(len(X))).predict(X).max() < 1e-9


def test_rows_without_exposure_are_left_out():
    X, y, _, years = counts("gamma")
    y[:5] = years[:5] = 0
    model = sp.RobustRegressor(loss="gamma")
    assert_allclose(
        model.fit(X, y, exposure=years).coef_, model.fit(X[5:], y[5:], exposure=years[5:]).coef_
    )


@pytest.mark.parametrize("family", [sp.RobustRegressor, sp.RobustBoostingRegressor])
def test_bad_input_is_refused(family):
    X, y, _, years = counts()
    for options, target, exposure, message in [
        ({"loss": "poisson"}, y - 1, None, "negative values"),
        ({"loss": "gamma"}, y, None, "use 'tweedie'"),
        ({"loss": "tweedie", "power": 3}, y, None, "power=3"),
        ({"loss": "tweedie:x"}, y, None, "power from 1 to 2"),
        ({"loss": "poisson"}, y, -years, "not negative"),
        ({"loss": "poisson"}, y, years * (y == 0), "zero in"),
        ({"loss": "poisson"}, y, years[1:], "one per row"),
    ]:
        with pytest.raises(sp.InputError, match=message):
            family(**options).fit(X, target, exposure=exposure)


def test_predictions_and_classes_that_a_deviance_cannot_take_are_refused():
    with pytest.raises(sp.InputError, match="positive predictions"):
        sp.audit([1, 2], [-1, 2], loss="poisson")
    with pytest.raises(sp.InputError, match="for regression"):
        sp.RobustClassifier().fit([[0], [1]], [0, 1], exposure=[1, 2])


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("by", ["group", "sample"])
def test_the_objective_under_a_kernel_shift_matches_a_conic_solver(loss, by):
    X, y, group, _ = counts(loss, 50)
    options = {"shift": conic_kernels.SMOOTH, "loss": loss, "alpha": 0.01}
    model = sp.RobustRegressor(by=by, **options).fit(X, y, sample_group=group)
    groups = group if by == "group" else None
    expected = conic_kernels.linear_optimum(X, y, groups=groups, **options)
    assert model.objective_ == pytest.approx(expected, rel=1e-6)
