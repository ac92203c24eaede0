"""The figures behind the charts, against scikit-learn and closed forms."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import shiftproof as sp
from shiftproof._audit.importance import feature_importance


@pytest.mark.parametrize("offset", [0, -6])
def test_curves_agree_with_scikit_learn(offset):
    rng = np.random.default_rng(0)
    p = 1 / (1 + np.exp(-offset - 2 * rng.normal(size=30_000)))
    y = rng.random(30_000) < p
    w = rng.integers(0, 4, 30_000)
    report = sp.audit(y, probabilities=p, sample_weight=w, sample_group=np.arange(30_000) % 2)
    table = report.diagnostics.scores[1]
    assert report.auc == pytest.approx(metrics.roc_auc_score(y, p, sample_weight=w))
    exact = metrics.average_precision_score(y, p, sample_weight=w)
    assert table.average_precision == pytest.approx(exact, abs=0.005)
    top = p > np.quantile(p, 0.9, weights=w, method="inverted_cdf")
    assert table.lift(0.1) == pytest.approx(10 * (w @ (y & top)) / (w @ y), rel=0.01)
    expected, observed, shares = table.calibration()
    np.testing.assert_allclose(observed, expected, atol=0.03)
    assert shares @ expected == pytest.approx(np.average(p, weights=w))


def test_many_classes_and_regression_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.ones(4), 3000)
    y = (rng.random((3000, 1)) > p.cumsum(axis=1)).sum(axis=1)
    report = sp.audit(y, p, sample_group=y % 2 == 0, by="class")
    confusion = metrics.confusion_matrix(y, p.argmax(axis=1), normalize="all")
    np.testing.assert_allclose(report.diagnostics.confusion, confusion)
    assert report.auc == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr"))
    residuals = sp.audit(y, 3 * p[:, 3], loss="absolute_error").diagnostics.residuals
    assert residuals.explained == pytest.approx(metrics.r2_score(y, 3 * p[:, 3]))
    assert residuals.mean == pytest.approx(np.mean(y - 3 * p[:, 3]))


def test_skill_is_told_from_luck():
    rng = np.random.default_rng(0)
    lucky = 0
    for _ in range(100):
        y, guess = rng.integers(3, size=(2, 300))
        lucky += sp.audit(y, guess).skill != "none"
    assert lucky <= 7
    p = rng.uniform(0, 0.3, 3000)
    y = rng.random(3000) < p
    assert sp.audit(y, probabilities=p).skill == "ranking"
    assert sp.audit(y, y).skill == "clear"
    signal, noise = rng.normal(size=(2, 20_000))
    assert sp.audit(signal + 10 * noise, signal, loss="squared_error").skill == "clear"
    assert sp.audit(noise, signal / 10, loss="squared_error").skill == "none"


def test_importance_has_its_closed_form_and_shows_a_reversal():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(6000, 3)), ["steady", "flips", "idle"])
    site = np.arange(6000) % 4
    y = 2 * table["steady"].to_numpy() + np.where(site, 1, -1) * table["flips"].to_numpy()

    def losses_of(frame, rows):
        return (2 * frame["steady"].to_numpy() + frame["flips"].to_numpy() - y[rows]) ** 2

    found = feature_importance(table, losses_of, site)
    # The mean loss is 1. Shuffling adds 2·β·b, for the true slope β and the model's b.
    assert found["importance"].to_list() == pytest.approx([8, 1, 0], rel=0.15)
    assert found["by_environment"][1].to_list() == pytest.approx([-2, 2, 2, 2], rel=0.2)
    assert found["hurts"].to_list() == [0, 1, 0]
