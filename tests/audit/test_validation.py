"""Folds, periods and pooled validation."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import shiftproof as sp
from shiftproof._data.folds import make_folds
from shiftproof._data.periods import drift_note
from shiftproof._data.rows import Rows

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3))
TARGET = X @ [1.5, -1, 0] + rng.normal(size=400)
Y = np.where(TARGET > 1.5, "yes", "no")
GROUP = rng.permutation(np.repeat(list("abcd"), [200, 120, 78, 2]))


def folds(cv, **options):
    labels = {name: options.pop(name) for name in ("groups", "time") if name in options}
    rows = Rows.checked(X, Y, sample_group=GROUP, **labels)
    return make_folds(cv, rows, classification=True, **options).splits


def test_row_folds_spread_every_group_and_class_evenly():
    tests = [test for _, test in folds(5)]
    assert_array_equal(np.sort(np.concatenate(tests)), np.arange(400))
    for members in (Y == "yes", (GROUP == "c") & (Y == "no"), GROUP == "d"):
        assert np.ptp([members[test].sum() for test in tests]) <= 1


def test_group_folds_never_train_on_a_tested_group():
    assert all(not set(GROUP[train]) & set(GROUP[test]) for train, test in folds("group"))


def test_time_folds_train_strictly_on_the_past():
    time = np.random.default_rng(1).integers(40, size=400)
    assert len(splits := folds(4, time=time)) == 4
    assert all(time[train].max() < time[test].min() for train, test in splits)
    assert all(train.max() < test.min() for train, test in folds("time"))


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, pl.DataFrame, sparse.coo_matrix])
def test_pooled_validation_audits_the_out_of_fold_predictions(convert):
    model = LogisticRegression()
    report = sp.cross_val_audit(model, convert(X), Y, sample_group=GROUP, cv=KFold(4))
    expected = sp.audit(Y, cross_val_predict(model, X, Y, cv=KFold(4)), sample_group=GROUP)
    assert report.interval == pytest.approx(expected.interval, rel=1e-9)
    assert not hasattr(model, "coef_")


def test_untested_rows_are_left_out_and_the_scheme_is_named():
    report = sp.cross_val_audit(Ridge(), X, TARGET, cv=TimeSeriesSplit(3), n_jobs=2)
    scores = cross_val_score(
        Ridge(), X, TARGET, cv=TimeSeriesSplit(3), scoring="neg_mean_squared_error"
    )
    assert_allclose(report.ordinary_risk, -scores.mean())
    assert report.validation == "validation by TimeSeriesSplit; 300 of 400 rows were tested"
    assert sp.cross_val_audit(Ridge(), X, TARGET, cv=np.arange(400) >= 350).rows == 50
    assert sp.cross_val_audit(Ridge(), X, TARGET, cv=GroupKFold(2), groups=GROUP).rows == 400


def test_testing_rows_again_does_not_narrow_the_interval():
    once, thrice = (
        sp.cross_val_audit(LogisticRegression(), X, Y, cv=list(KFold(3).split(X)) * times)
        for times in (1, 3)
    )
    assert thrice.rows == 400
    assert_allclose(thrice.interval, once.interval, rtol=1e-6)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_fit_through_a_pipeline_and_a_search(routing):
    pipeline = make_pipeline(StandardScaler(), sp.RobustRegressor(by="group"))
    search = GridSearchCV(pipeline, {"robustregressor__alpha": [0.1]}, cv=2, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=routing):
        assert sp.cross_val_audit(search, X, TARGET, sample_group=X[:, 2] > 0, cv=2).rows == 400


class AlwaysZero(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return np.zeros(len(X), dtype=int)


def test_pooling_is_less_biased_than_averaging_over_folds():
    rng, risks, group = np.random.default_rng(0), np.linspace(0.15, 0.25, 10), np.arange(1000) % 10
    pooled, averaged, features = [], [], np.zeros((1000, 1))
    for _ in range(20):
        y = 1 * (rng.random(1000) < risks[group])
        options = {"sample_group": group, "by": "group"}
        pooled.append(sp.cross_val_audit(AlwaysZero(), features, y, cv=KFold(5), **options))
        for _, test in KFold(5).split(y):
            averaged.append(sp.audit(losses=y[test], sample_group=group[test]))
    truth = sp.KL(0.5).worst_case(risks).risk
    bias = [np.mean([r.worst_case_risk for r in reports]) - truth for reports in (pooled, averaged)]
    assert 0 < bias[0] < bias[1] / 2


def test_drift_with_row_order_is_pointed_out():
    order = np.argsort(TARGET)
    assert "cv='time'" in sp.cross_val_audit(Ridge(), X[order], TARGET[order]).notes[0]
    assert drift_note(Y[order], classification=True)
    assert not sp.cross_val_audit(Ridge(), X, TARGET).notes


def test_the_scorer_takes_groups_only_by_routing():
    with pytest.raises(sp.InputError, match="routing"):
        sp.worst_case_scorer("kl:0.5", by="group")
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = sp.worst_case_scorer("kl:0.5", by="group")
        search = GridSearchCV(Ridge(), {"alpha": [1.0]}, scoring=scorer, cv=KFold(2))
        search.fit(X, TARGET, sample_group=GROUP)
    predicted = Ridge().fit(X[200:], TARGET[200:]).predict(X[:200])
    report = sp.audit(TARGET[:200], predicted, sample_group=GROUP[:200], loss="squared_error")
    assert_allclose(search.cv_results_["split0_test_score"], -report.worst_case_risk)


@pytest.mark.parametrize("cv", [3, "time"])
def test_the_tuned_estimator_agrees_with_separate_cold_fits(cv):
    alphas, group = [10.0, 0.1, 1e-3], np.where(GROUP == "d", "d", "rest")
    options = {"shift": "chi2:0.01", "tol": 1e-10}
    tuned = sp.RobustClassifierCV(alphas=alphas, cv=cv, criterion="log_loss", **options)
    tuned.fit(pd.DataFrame(X, columns=list("uvw")), Y, sample_group=group)
    models = [sp.RobustClassifier(alpha=alpha, **options) for alpha in alphas]
    judged = {"sample_group": group, "shift": "chi2:0.01", "cv": cv, "loss": "log_loss"}
    risks = [sp.cross_val_audit(model, X, Y, **judged).worst_case_risk for model in models]
    assert_allclose(tuned.cv_risks_, risks, rtol=1e-4)
    assert_allclose(tuned.coef_, models[np.argmin(risks)].fit(X, Y, sample_group=group).coef_)
    assert list(tuned.feature_names_in_) == list("uvw")


@pytest.mark.filterwarnings("ignore::shiftproof.ShiftproofWarning")
@parametrize_with_checks(
    [kind(alphas=[0.1], cv=2) for kind in (sp.RobustClassifierCV, sp.RobustRegressorCV)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_tradeoff_marks_plain_and_reweighted_fits():
    result = sp.tradeoff(sp.RobustClassifier(alpha=0), X, Y, radii=[0.05, 0.5], cv=3)
    for name, weight in (("plain", None), ("reweighted", "balanced")):
        peer = LogisticRegression(C=1e9, class_weight=weight, tol=1e-8)
        expected = sp.cross_val_audit(peer, X, Y, cv=3).worst_case_risk
        assert_allclose(result.reports[name].worst_case_risk, expected)
    plain, robust = result.reports["plain"], result.reports["kl:0.5"]
    assert robust.worst_case_risk < plain.worst_case_risk
    assert {str(report.shift) for report in result.reports.values()} == {"kl:0.5"}
    assert "reweighted" in result.to_html()


DAYS = [datetime.date(2023, 12, 31), datetime.date(2024, 1, 1), datetime.date(2023, 11, 5)]


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        pl.Series(DAYS),
        pd.to_datetime(DAYS),
        pd.Series(pd.to_datetime(DAYS).tz_localize("Japan")),
        [f"{day}T23:30:00-08:00" for day in DAYS],
    ],
)
def test_dates_of_any_type_make_calendar_periods(dates):
    assert list(sp.periods(dates, every="month")) == ["2023-12", "2024-01", "2023-11"]


@pytest.mark.parametrize(
    ("time", "rank"),
    [
        (["week 10", "week 9", "week 10"], [1, 0, 1]),
        (["2024-Q1", "2023-Q4"], [1, 0]),
        (np.repeat(["may", "jun", "may"], 20), np.repeat([0, 1, 2], 20)),
        (pd.Categorical(["late", "soon"], ["soon", "late"], ordered=True), [1, 0]),
        (20, np.arange(20) // 2),
    ],
)
def test_period_labels_sort_in_time_order(time, rank):
    labels = sp.periods(time)
    assert_array_equal(np.unique(labels, return_inverse=True)[1], rank)
    assert_array_equal(sp.periods(labels), labels)


@pytest.mark.parametrize("time", [["may", "jun"] * 30, ["01/02/2024", "02/01/2024"] * 30])
def test_text_of_unknown_order_is_refused(time):
    with pytest.raises(sp.InputError, match="order in time"):
        sp.periods(time)


def test_row_order_does_not_override_the_dates_in_text():
    with pytest.raises(sp.InputError, match="order in time"):
        sp.periods(["1/2/2024", "3/15/2024", "2/20/2024"])
    later, earlier = sp.periods(["Q1 2024", "Q4 2023"])
    assert earlier < later


@pytest.mark.parametrize("time", [["1/20/2024", "2/3/2024"], ["20.1.24", "3.2.24"]])
def test_sorted_dates_in_text_keep_their_order(time):
    assert list(sp.periods(time)) == [f"1: {time[0]}", f"2: {time[1]}"]


def test_a_routed_pipeline_is_still_reweighted():
    pipeline = make_pipeline(StandardScaler(), sp.RobustClassifier())
    expected = sp.tradeoff(pipeline, X, Y, radii=[0.1], cv=2).table
    with sklearn.config_context(enable_metadata_routing=True):
        assert_frame_equal(sp.tradeoff(pipeline, X, Y, radii=[0.1], cv=2).table, expected)
        assert not pipeline.get_metadata_routing().consumes("fit", ["sample_weight"])
    assert expected["worst_case_risk"][0] > expected["worst_case_risk"][1]


def test_a_plain_estimator_is_not_judged_under_no_shift():
    result = sp.tradeoff(sp.RobustClassifier("kl:0"), X, Y, radii=[0.1], cv=2)
    assert result.reports["plain"].shift == sp.KL(0.5)


def test_a_wrapper_that_withholds_the_groups_is_pointed_out():
    model, options = VotingClassifier([("a", sp.RobustClassifier())]), {"cv": 2}
    with pytest.warns(sp.ShiftproofWarning, match="trains without groups") as caught:
        sp.cross_val_audit(model, X, Y, sample_group=X[:, 2] > 0, **options)
    assert caught[0].filename == __file__
    with sklearn.config_context(enable_metadata_routing=True):
        wrapped, bare = (
            sp.cross_val_audit(each, X, Y, sample_group=X[:, 2] > 0, **options).interval
            for each in (model, sp.RobustClassifier())
        )
    assert wrapped == bare


class Untrainable(AlwaysZero):
    def fit(self, X, y):
        raise AssertionError("The mistake should have been found before training.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": TimeSeriesSplit(2), "time": TARGET}, "would ignore time="),
        ({"cv": "rows", "groups": GROUP}, "would ignore groups="),
        ({"time": TARGET, "groups": GROUP}, "would ignore groups="),
        ({"confidence": 95}, "confidence=95"),
        ({"shift": "arks:1"}, "certify"),
        ({"sample_group": "region"}, "the column itself"),
    ],
)
def test_mistakes_are_refused_before_training(options, message):
    with pytest.raises(sp.InputError, match=message):
        sp.cross_val_audit(Untrainable(), X, Y, **options)
