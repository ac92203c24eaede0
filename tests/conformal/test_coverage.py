"""Intervals and sets, against order statistics and simulated worst cases."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import shiftproof as sp

ZERO = DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])


def calibrated(y, shift, **labels):
    """Intervals around zero for a target that no feature explains."""
    return sp.RobustConformal(ZERO, shift, cv="prefit").fit(np.zeros((len(y), 1)), y, **labels)


def covered(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


@pytest.mark.filterwarnings("ignore::shiftproof.ShiftproofWarning")
@parametrize_with_checks(
    [sp.RobustConformal(model, cv=2) for model in (LinearRegression(), LogisticRegression())],
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_without_a_shift_the_bounds_are_split_conformal_order_statistics():
    y = np.random.default_rng(0).normal(size=99)
    np.testing.assert_allclose(
        calibrated(y, "kl:0").predict_interval([[0]])[0], np.sort(y)[[4, -5]]
    )


def test_too_few_rows_give_infinite_bounds_and_say_so():
    y = np.random.default_rng(0).normal(size=19)
    assert np.isfinite(calibrated(y, "kl:0").predict_interval([[0]])).all()
    with pytest.warns(sp.ShiftproofWarning, match="too few held-out rows, 18"):
        assert np.isinf(calibrated(y[1:], "kl:0").predict_interval([[0]])).all()


@pytest.mark.parametrize("text", ["kl:0.05", "chi2:0.1", "tv:0.05", "cvar:0.5"])
def test_coverage_holds_at_the_worst_distribution_of_the_ball(text):
    shift, worst = sp.as_shift(text), []
    for seed in range(40):
        y = np.random.default_rng(seed).normal(size=1000)
        low, high = calibrated(y, shift).predict_interval([[0]])[0]
        missed = norm.cdf(low) + norm.sf(high)
        worst.append(shift.worst_case([1, 0], [missed, 1 - missed]).risk)
    assert 0.085 < np.mean(worst) < 0.1 + 2 * np.std(worst) / np.sqrt(40)


def test_coverage_holds_for_the_worst_mix_of_groups_and_for_each_group():
    rng = np.random.default_rng(0)
    noisy = np.arange(20_000) % 5 == 0
    model = calibrated(
        np.where(noisy, 3, 1) * rng.normal(size=20_000), "kl:0.3", sample_group=noisy
    )
    low, high = model.predict_interval([[0]])[0]
    missed = norm.cdf(low / np.array([1, 3])) + norm.sf(high / np.array([1, 3]))
    assert sp.KL(0.3).worst_case(missed, [0.8, 0.2]).risk == pytest.approx(0.1, abs=0.01)
    own = model.predict_interval([[0], [0]], sample_group=[False, True])
    np.testing.assert_allclose(own, np.outer([1, 3], [-1.645, 1.645]), rtol=0.05)
    with pytest.raises(sp.InputError, match="no row was held out"):
        model.predict_interval([[0]], sample_group=["other"])


def test_coverage_holds_in_a_new_domain():
    coverages = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        site = np.arange(800) // 100
        y = rng.normal(size=8)[site] + rng.normal(size=800)
        low, high = calibrated(y, "auto", groups=site).predict_interval([[0]])[0]
        coverages.append(norm.cdf(high / 2**0.5) - norm.cdf(low / 2**0.5))
    assert 0.885 < np.mean(coverages) < 0.94


@pytest.mark.parametrize(
    "model", [sp.RobustConformal(LinearRegression(), "kl:0"), sp.RobustAutoRegressor("kl:0")]
)
def test_widths_follow_the_row(model):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(12_000, 2))
    y = X[:, 0] + (0.1 + X[:, 1]) * rng.normal(size=12_000)
    hits = covered(model.fit(X[:2500], y[:2500]).predict_interval(X), y)
    assert hits.mean() == pytest.approx(0.9, abs=0.02)
    assert hits[X[:, 1] > 0.7].mean() > 0.83  # one width for all would give 0.75
    assert hits[X[:, 1] < 0.3].mean() < 0.96


def test_counts_get_no_negative_bound():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1))
    y = rng.poisson(np.exp(X[:, 0]))
    for model in (sp.RobustConformal(PoissonRegressor()), sp.RobustAutoRegressor()):
        assert model.fit(X, y).predict_interval(3 * X).min() == 0
        assert model.predict(3 * X).min() >= 0


def test_bounds_of_counts_follow_the_exposure():
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(4000, 1)), np.tile([1, 25], 2000)
    y = rng.poisson(20 * years)
    model = sp.RobustAutoRegressor("kl:0", loss="poisson", learners="linear").fit(
        X, y, exposure=years
    )
    hits = covered(model.predict_interval(X, exposure=years), y)
    np.testing.assert_allclose(hits.reshape(-1, 2).mean(axis=0), 0.9, atol=0.03)


def test_sets_cover_on_average_or_for_each_class(imbalanced):
    model = sp.RobustConformal(LogisticRegression(), "kl:0").fit(*imbalanced(4000))
    X, y = imbalanced(20_000, seed=1)
    plain, each = (model.predict_set(X, 0.95, per_class=flag) for flag in (False, True))
    assert plain.any(axis=1).all()
    assert plain[np.arange(len(y)), y].mean() == pytest.approx(0.95, abs=0.015)
    assert plain[y == 1, 1].mean() < 0.7
    assert each[y == 1, 1].mean() == pytest.approx(0.95, abs=0.025)
    assert not hasattr(model, "predict_interval")


def test_a_stream_regains_its_coverage():
    rng = np.random.default_rng(0)
    model, X = calibrated(rng.normal(size=500), "kl:0"), np.zeros((50, 1))
    hits = []
    for _ in range(60):
        y = 4 * rng.normal(size=50)
        hits.append(covered(model.predict_interval(X), y).mean())
        model.adapt_coverage(X, y)
    assert hits[0] < 0.5
    assert np.mean(hits[5:]) == pytest.approx(0.9, abs=0.015)


def test_what_cannot_work_is_refused(imbalanced):
    X, y = imbalanced(200)
    with pytest.raises(sp.InputError, match="predict_proba"):
        sp.RobustConformal(LinearSVC()).fit(X, y)
    with pytest.raises(sp.InputError, match=r"kl:0\.5"):
        sp.RobustConformal(LogisticRegression(), "mmd:0.1").fit(X, y)
    with pytest.raises(sp.InputError, match="coverage=90"):
        sp.RobustConformal(LogisticRegression()).fit(X, y).predict_set(X, 90)
