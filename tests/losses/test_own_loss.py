"""A loss that is defined here alone works through the public interface."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import shiftproof as sp


class PseudoHuber(sp.Loss):
    name = "pseudo_huber"

    def expand(self, scores, y, smoothing):
        root = np.hypot(1, scores - y)
        return sp.Expansion(root[0] - 1, (scores - y) / root, root**-3)


class Exponential(sp.Loss):
    """AdaBoost's loss, in log-odds."""

    name = "exponential"
    link = "logit"

    def expand(self, scores, y, smoothing):
        against = 0.5 - y
        value = np.exp(against * scores)
        return sp.Expansion(value[0], against * value, value / 4)


rng = np.random.default_rng(0)
X = rng.normal(size=(200, 2))
group = rng.integers(3, size=200)
y = X @ [1, -2] + rng.standard_t(3, size=200) * (1 + group)


def worst_case(predicted):
    losses = np.hypot(1, predicted - y) - 1
    sizes = np.bincount(group)
    return sp.KL(0.2).worst_case(np.bincount(group, losses) / sizes, sizes).risk


def test_a_fit_minimises_its_worst_case():
    model = sp.RobustRegressor("kl:0.2", loss=PseudoHuber(), alpha=0).fit(X, y, sample_group=group)
    best = minimize(lambda w: worst_case(X @ w[:2] + w[2]), np.zeros(3))
    assert model.objective_ == pytest.approx(best.fun, rel=1e-6)
    assert_allclose(model.coef_, best.x[:2], atol=1e-2)


def test_an_audit_judges_and_names_it():
    report = sp.audit(y, X[:, 0], sample_group=group, shift="kl:0.2", loss=PseudoHuber())
    assert report.worst_case_risk == pytest.approx(worst_case(X[:, 0]))
    constant = minimize(lambda c: np.hypot(1, c - y).mean(), 0.0)
    assert report.constant.ordinary_risk == pytest.approx(constant.fun - 1)
    assert report.loss == report.to_dict()["loss"] == "pseudo_huber"
    assert "mean pseudo huber" in str(report)
    assert not sp.monitor(report, y, X[:, 0], sample_group=group).breached


def test_cross_validation_tunes_and_judges_by_it():
    model = sp.RobustRegressorCV("kl:0.2", loss=PseudoHuber(), alphas=[100, 0.01], cv=3)
    assert model.fit(X, y, sample_group=group).alpha_ == 0.01
    plain = sp.RobustRegressor("kl:0.2", loss=PseudoHuber(), alpha=0.01)
    report = sp.cross_val_audit(
        plain, X, y, sample_group=group, shift="kl:0.2", loss=PseudoHuber(), cv=3
    )
    assert report.worst_case_risk == pytest.approx(model.cv_risks_[1], rel=1e-3)


def test_a_classifier_gives_probabilities_through_its_link():
    model = sp.RobustClassifier("kl:0", loss=Exponential(), alpha=0).fit(X, y > 0)
    report = sp.audit(y > 0, model.predict_proba(X), loss=Exponential())
    assert report.ordinary_risk == pytest.approx(model.objective_)


def test_what_it_cannot_do_is_refused():
    with pytest.raises(sp.InputError, match="not a loss for classification"):
        sp.RobustClassifier(loss=PseudoHuber()).fit(X, y > 0)
    with pytest.raises(sp.InputError, match="no form for 3 classes"):
        sp.RobustClassifier(loss=Exponential()).fit(X, group)
    with pytest.raises(sp.InputError, match="no closed form"):
        sp.RobustRegressor("wasserstein:0.1", loss=PseudoHuber()).fit(X, y)
