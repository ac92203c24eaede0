"""Without a named shift, a model follows the user's loss and costs."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import shiftproof as sp
from shiftproof._fit.choice import Chooser
from shiftproof._fit.portfolio import Portfolio

QUICK = {"learners": "linear"}


def rare(rows, seed, strength=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    return X, rng.random(rows) < expit(strength * X[:, 0] - 3.3)


def test_the_decision_takes_the_least_expected_cost():
    X, y = rare(3000, 0, strength=1.5)
    model = sp.RobustAutoClassifier(cost={True: 5}, **QUICK).fit(X, y)
    assert (model.predict(X) == (model.predict_proba(X)[:, 1] > 1 / 6)).all()
    assert model.report_.ordinary_risk < model.report_.constant.ordinary_risk


def test_what_guarding_would_buy_and_cost_comes_true():
    X, y = rare(4000, 0, strength=1.5)
    table = pl.DataFrame(X).with_columns(y=y)
    plain = sp.fit_table(table, target="y", learner="linear").selection
    named = sp.fit_table(table, target="y", learner="linear", shift="kl:0.5").selection
    assert named.guarded is None
    assert plain.guarded.worst_case_risk == pytest.approx(named.best.worst_case_risk)
    assert plain.guarded.worst_case_risk < 0.7 * plain.best.worst_case_risk
    assert plain.guarded.ordinary_risk > 2 * plain.best.ordinary_risk


def test_a_regression_of_skewed_amounts_predicts_their_mean():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    y = np.exp(X[:, 0] / 2 + rng.normal(size=1500))
    plain = sp.RobustAutoRegressor().fit(X, y)
    assert plain.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)
    guarded = sp.RobustAutoRegressor("chi2:0.1", **QUICK).fit(X, y)
    assert guarded.predict(X).sum() > 1.2 * y.sum()


@pytest.mark.parametrize("seed", range(4))
def test_no_decision_is_saved_that_validation_shows_worse_than_a_constant(seed):
    X, y = rare(400, seed, strength=0.7)
    model = sp.RobustAutoClassifier(cost={True: 9}, **QUICK).fit(X, y)
    assert model.report_.ordinary_risk <= model.report_.constant.ordinary_risk + 1e-12
    if model.model_.decision.always is not None:
        assert len(set(model.predict(X))) == 1
        assert "No rule beat always answering" in " ".join(model.notes_)


def test_a_constant_decision_keeps_the_probabilities_of_a_member_that_clearly_leads(monkeypatch):
    """The held-out blend is made to trail a constant, as a blend of few folds can."""
    finish = Chooser._finish

    def unlucky(self, combination):
        return finish(self, replace(combination, predictions=combination.predictions[::-1]))

    monkeypatch.setattr(Chooser, "_finish", unlucky)
    monkeypatch.setattr(Chooser, "_calibration", lambda *_, **__: None)
    X, y = rare(2000, 0, strength=2.5)
    model = sp.RobustAutoClassifier(**QUICK).fit(X, y)
    assert model.model_.decision.always is not None
    probabilities = model.predict_proba(X)[:, 1]
    assert probabilities[y].mean() > 2 * probabilities[~y].mean()


def test_freeing_the_folds_changes_no_prediction(monkeypatch):
    X, y = rare(600, 0, strength=1.5)
    freed = sp.RobustAutoClassifier().fit(X, y)
    monkeypatch.setattr(Portfolio, "release_folds", lambda _: None)
    kept = sp.RobustAutoClassifier().fit(X, y)
    np.testing.assert_array_equal(freed.predict_proba(X), kept.predict_proba(X))


def test_a_constant_decision_gives_way_when_new_labels_show_a_better_one():
    X, y = rare(400, 0, strength=0.0)
    model = sp.RobustAutoClassifier(**QUICK).fit(X, y)
    model.model_ = replace(model.model_, decision=replace(model.model_.decision, always=0))
    later = X[:, 0] > 0
    assert (sp.update(model, X, later).predict(X) == later).mean() > 0.9


def test_noise_gives_the_constant():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 30)), rng.normal(size=200)
    model = sp.RobustAutoRegressor(alpha=1e-6, **QUICK).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y.mean())
    assert "this is a constant" in " ".join(model.notes_)
    assert model.leaderboard_["name"][0] == "plain constant"


def stations(effect):
    rng = np.random.default_rng(0)
    station, x = rng.integers(4, size=400), rng.normal(size=400)
    y = effect * station + x + rng.normal(size=400) / 2
    return pl.DataFrame({"station": [f"s{each}" for each in station], "x": x, "y": y})


def test_a_group_that_the_model_would_need_must_be_kept_or_dropped():
    options = {"target": "y", "group": "station", "learner": "linear"}
    with pytest.raises(sp.InputError, match=r"'station' would remove about 9\d%.*keep=.*drop="):
        sp.fit_table(stations(3), **options)
    kept, dropped = (
        sp.fit_table(stations(3), **options, **{f: "station"}) for f in ("keep", "drop")
    )
    assert kept.report.ordinary_risk < 0.3 < 10 < dropped.report.ordinary_risk
    assert len(dropped.report.groups) == 4
    assert list(sp.fit_table(stations(0), **options).model.feature_names_in_) == ["x"]
    assert sp.fit_table(stations(3), **options, cv="group").report.ordinary_risk > 10


def test_a_group_that_restates_the_class_stays_out_without_a_question():
    table = stations(0).with_columns(y=pl.col("station").is_in(["s0", "s1"]))
    model = sp.fit_table(table, target="y", group="station", learner="linear").model
    assert list(model.feature_names_in_) == ["x"]


def test_audits_and_updates_use_what_the_fit_was_told():
    X, y = rare(1500, 0, strength=2)
    table = pl.DataFrame(X).with_columns(y=y, w=1.0 + 9 * ~y, who=np.arange(1500) // 5)
    told = {"cost": {True: 5}, "weight": "w", "unit": "who"}
    model = sp.fit_table(table, target="y", learner="linear", **told).model
    for each in (model, sp.update_table(model, table[:500])):
        found = sp.audit_table(table, model=each).to_dict()
        assert found["loss"] == "cost"
        assert (found["columns"]["weight"], found["columns"]["unit"]) == ("w", "who")
        costs = np.where(y, 5, 1) * (each.predict(table) != y)
        assert found["ordinary_risk"] == pytest.approx(np.average(costs, weights=table["w"]))
    assert each.predict_proba(table)[:, 1].mean() < y.mean() / 3
    assert sp.audit_table(table, model=model, loss="brier").report.loss == "brier"


def test_an_audit_judges_a_median_by_its_absolute_error():
    table = stations(0).drop("station")
    model = sp.fit_table(table, target="y", learner="linear", loss="absolute_error").model
    found = sp.audit_table(table, model=model).report
    assert found.ordinary_risk == pytest.approx(np.abs(model.predict(table) - table["y"]).mean())
