"""Shifts that are defined here alone work through the public interface."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shiftproof as sp


@dataclass(frozen=True)
class CappedGrowth(sp.Reweighting):
    """No share grows by more than the fraction ``radius`` of itself."""

    radius: float

    name = "growth"

    def worst_mix(self, xp, losses, p):
        return sp.CVaR(1 / (1 + self.radius)).worst_mix(xp, losses, p)

    def smoothed(self, sample, temperature, near=None):
        return sp.CVaR(1 / (1 + self.radius)).smoothed(sample, temperature, near)

    def _distance(self, q, p):
        return max((q / p).max() - 1, 0.0)


@dataclass(frozen=True)
class FeatureNoise(sp.Shift):
    """A new family: noise of variance up to ``radius`` on each feature, for the squared error."""

    radius: float

    kind = name = "noise"
    needs_model = True

    def fit_linear(self, rows, loss, path):
        # Such noise adds radius·‖coef‖² to the mean squared error.
        for settings in path:
            penalty = replace(settings.penalty, alpha=settings.penalty.alpha + 2 * self.radius)
            yield from sp.KL(0).fit_linear(rows, loss, [replace(settings, penalty=penalty)])


rng = np.random.default_rng(0)
X = rng.normal(size=(150, 2))
group = np.repeat([0, 1, 2], [90, 30, 30])
y = X @ [1, -2] + rng.normal(size=150) + group * X[:, 0]


def test_a_new_set_of_mixes_is_fitted_and_audited():
    model = sp.RobustRegressor(CappedGrowth(0.5), alpha=0).fit(X, y, sample_group=group)
    report = sp.audit(
        y, model.predict(X), sample_group=group, shift=CappedGrowth(0.5), loss="squared_error"
    )
    # The groups take their capped shares in the order of their losses.
    order = np.argsort(-model.group_losses_)
    filled = np.minimum(np.cumsum(1.5 * np.array([0.6, 0.2, 0.2])[order]), 1)
    expected = np.diff(filled, prepend=0) @ model.group_losses_[order]
    assert [model.objective_, report.worst_case_risk] == pytest.approx([expected, expected])
    assert report.to_dict()["shift"] == "growth:0.5"
    assert report.curve([0])["worst_case_risk"][0] == pytest.approx(report.ordinary_risk)


def test_a_new_set_of_mixes_serves_decisions():
    decision = sp.minimize(lambda x, s: (x - s) ** 2, 0.0, [0, 0, 0, 4], shift=CappedGrowth(0.5))
    assert float(decision.x) == pytest.approx(4 * 0.375, abs=1e-3)


def test_a_new_family_is_fitted_and_tuned():
    centred = X - X.mean(axis=0)
    ridge = np.linalg.solve(centred.T @ centred / 150 + 0.3 * np.eye(2), centred.T @ y / 150)
    model = sp.RobustRegressorCV(FeatureNoise(0.3), alphas=[10, 0], cv=2, tol=1e-12).fit(X, y)
    assert_allclose(model.coef_, ridge, rtol=1e-5)


def test_a_new_family_is_refused_where_it_has_no_method():
    with pytest.raises(sp.InputError, match=r"noise:0\.3.*'kl:0\.5'"):
        sp.RobustBoostingRegressor(FeatureNoise(0.3)).fit(X, y)
    with pytest.raises(sp.InputError, match=r"noise:0\.3.*'kl:0\.5'"):
        sp.audit(y, y, shift=FeatureNoise(0.3), loss="squared_error")
