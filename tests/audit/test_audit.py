"""The audit's figures, against scikit-learn, closed forms and brute force."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import shiftproof as sp

rng = np.random.default_rng(0)
N = 900
GROUP = rng.choice(["a", "b", "c"], N, p=[0.6, 0.3, 0.1])
SCORE = rng.uniform(size=N).round(2).clip(0.01, 0.99)
Y = (rng.random(N) < np.where(GROUP == "c", 0.5, SCORE**2)).astype(int)
PREDICTED = (SCORE > 0.7).astype(int)
WEIGHTS = rng.integers(4, size=N)
Y3, TABLE3 = rng.integers(3, size=N), rng.dirichlet(np.ones(3), N)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("loss", "y", "predicted", "metric"),
    [
        ("zero_one", Y, PREDICTED, metrics.zero_one_loss),
        ("log_loss", Y, SCORE, metrics.log_loss),
        ("log_loss", Y3, TABLE3, metrics.log_loss),
        ("brier", Y, SCORE, metrics.brier_score_loss),
        ("brier", Y3, TABLE3, metrics.brier_score_loss),
        ("squared_error", SCORE, Y, metrics.mean_squared_error),
        ("absolute_error", SCORE, Y, metrics.mean_absolute_error),
    ],
)
def test_risks_are_those_of_scikit_learn(loss, y, predicted, metric, weights):
    report = sp.audit(
        y, predicted, sample_group=GROUP, by="group", loss=loss, sample_weight=weights
    )
    w = np.ones(N) if weights is None else weights
    members = [name == GROUP for name in "abc"]
    risks = [metric(y[rows], predicted[rows], sample_weight=w[rows]) for rows in members]
    case = sp.KL(0.5).worst_case(risks, [w[rows].sum() for rows in members])
    assert_allclose(report.ordinary_risk, metric(y, predicted, sample_weight=weights))
    assert_allclose(report.groups["risk"], risks)
    assert_allclose(report.groups["worst_case_share"], case.probabilities)
    assert_allclose(report.worst_case_risk, case.risk)
    assert report.interval[0] < report.worst_case_risk < report.interval[1]


def test_pearson_sensitivity_is_the_standard_deviation_term():
    report = sp.audit(Y, PREDICTED, sample_group=GROUP, shift="chi2:0.1")
    share, risk = report.groups["share"].to_numpy(), report.groups["risk"].to_numpy()
    assert_allclose(report.sensitivity, np.sqrt(0.1 * share @ (risk - share @ risk) ** 2))


@pytest.mark.parametrize("by", ["group_and_class", "sample"])
def test_weights_act_as_repeated_rows(by):
    weighted = sp.audit(Y, SCORE, sample_group=GROUP, by=by, loss="brier", sample_weight=WEIGHTS)
    y, score, group = (np.repeat(column, WEIGHTS) for column in (Y, SCORE, GROUP))
    repeated = sp.audit(y, score, sample_group=group, by=by, loss="brier")
    assert_allclose(weighted.worst_case_risk, repeated.worst_case_risk)
    assert_allclose(weighted.constant.worst_case_risk, repeated.constant.worst_case_risk)
    assert weighted.rows == np.count_nonzero(WEIGHTS)
    assert np.ptp(weighted.interval) > np.ptp(repeated.interval)
    scaled = sp.audit(Y, SCORE, sample_group=GROUP, by=by, loss="brier", sample_weight=WEIGHTS / 50)
    assert_allclose(scaled.interval, weighted.interval, rtol=1e-3)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_classifier_metrics_are_those_of_scikit_learn(weights):
    report = sp.audit(Y, PREDICTED, probabilities=SCORE, sample_group=GROUP, sample_weight=weights)
    for row in report.metrics.to_dicts():
        rows = row["group"] == GROUP
        y, w = Y[rows], {"sample_weight": None if weights is None else weights[rows]}
        specificity = metrics.recall_score(y, PREDICTED[rows], pos_label=0, **w)
        assert_allclose(row["recall"], metrics.recall_score(y, PREDICTED[rows], **w))
        assert_allclose(row["precision"], metrics.precision_score(y, PREDICTED[rows], **w))
        assert_allclose(row["false_positive_rate"], 1 - specificity)
        assert_allclose(row["auc"], metrics.roc_auc_score(y, SCORE[rows], **w))


def test_metrics_of_several_classes_are_macro_averages():
    row = sp.audit(Y3, TABLE3).metrics.row(0, named=True)
    assert_allclose(row["recall"], metrics.recall_score(Y3, TABLE3.argmax(1), average="macro"))
    assert_allclose(row["auc"], metrics.roc_auc_score(Y3, TABLE3, multi_class="ovr"))


def test_labels_name_the_columns_of_probabilities():
    names = np.array(["z", "m", "a"])
    report = sp.audit(names[Y3], TABLE3, labels=names, loss="log_loss")
    assert_allclose(report.ordinary_risk, metrics.log_loss(Y3, TABLE3))


@pytest.mark.parametrize("cost", [{1: 5}, {(1, 0): 5}, [[0, 1], [5, 0]]])
def test_costs_price_each_kind_of_error(cost):
    losses = np.where(Y == 1, 5, 1) * (Y != PREDICTED)
    report, expected = sp.audit(Y, PREDICTED, cost=cost), sp.audit(Y, losses=losses)
    assert_allclose(report.worst_case_risk, expected.worst_case_risk)
    assert report.constant.prediction == 1


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pd.Series,
        pl.Series,
        lambda y: y[:, None],
        lambda y: y == 1,
        lambda y: y * 2.0 - 1,
        lambda y: pd.Series(np.array(["no", "yes"])[y], dtype="category"),
    ],
)
def test_any_spelling_of_the_labels_gives_the_same_audit(convert):
    report = sp.audit(convert(Y), convert(PREDICTED), sample_group=GROUP)
    assert report.interval == pytest.approx(sp.audit(Y, PREDICTED, sample_group=GROUP).interval)


def test_every_grouping_and_the_constant_model_match_their_own_audits():
    report = sp.audit(Y, PREDICTED, sample_group=GROUP)
    assert set(report.worst_case_by) == {"class", "group", "group_and_class"}
    for by, risk in report.worst_case_by.items():
        assert_allclose(risk, sp.audit(Y, PREDICTED, sample_group=GROUP, by=by).worst_case_risk)
    constant = sp.audit(Y, 0 * Y, sample_group=GROUP)
    assert_allclose(report.constant.worst_case_risk, constant.worst_case_risk)
    for group in (GROUP, None):
        options = {"loss": "absolute_error", "sample_group": group}
        median = sp.audit(SCORE, np.full(N, np.median(SCORE)), **options)
        assert_allclose(
            sp.audit(SCORE, Y, **options).constant.worst_case_risk, median.worst_case_risk
        )


def test_the_shuffled_figure_is_what_real_shuffles_give():
    rng = np.random.default_rng(1)
    group, options = rng.integers(30, size=N), {"by": "group"}
    shuffles = [
        sp.audit(Y, PREDICTED, sample_group=rng.permutation(group), **options) for _ in range(100)
    ]
    report = sp.audit(Y, PREDICTED, sample_group=group, **options)
    expected = np.mean([each.sensitivity for each in shuffles])
    assert_allclose(report.shuffled_risk - report.ordinary_risk, expected, rtol=0.08)


@pytest.mark.parametrize("shift", ["kl:0.5", "chi2:0.5", "tv:0.2", "cvar:0.5", "reverse-kl:0.1"])
@pytest.mark.parametrize("by", ["group_and_class", "sample"])
def test_the_breaking_point_reaches_the_limit_exactly(shift, by):
    def audit(shift):
        return sp.audit(Y, PREDICTED, sample_group=GROUP, shift=shift, by=by)

    report = audit(shift)
    assert_allclose(audit(report.breaking_point(0.4)).worst_case_risk, 0.4, rtol=1e-6)
    assert report.breaking_point(0.01).is_plain
    curve = report.curve()["worst_case_risk"].to_numpy()
    assert (np.diff(curve) > -1e-9).all()
    assert_allclose(
        curve[[0, -1]], [report.ordinary_risk, audit("worst").worst_case_risk], atol=1e-3
    )


def test_a_limit_above_every_group_has_no_breaking_point():
    assert sp.audit(Y, PREDICTED).breaking_point(0.99) is None


def test_the_largest_share_uses_up_the_radius():
    groups = sp.audit(Y, PREDICTED, sample_group=GROUP, by="group", shift="kl:0.3").groups
    for p, q in groups.select("share", "largest_share").rows():
        assert_allclose(q * np.log(q / p) + (1 - q) * np.log((1 - q) / (1 - p)), 0.3)


@pytest.mark.parametrize("by", ["sample", "group_and_class"])
def test_a_kernel_shift_grows_from_the_ordinary_risk(by):
    rows = slice(120)
    columns = {"sample_group": GROUP[rows], "X": SCORE[rows, None], "by": by}
    columns["sample_weight"] = WEIGHTS[rows]
    none, some = (sp.audit(Y[rows], PREDICTED[rows], shift=sp.MMD(r), **columns) for r in (0, 0.05))
    assert_allclose(none.worst_case_risk, none.ordinary_risk, atol=1e-3)
    assert some.ordinary_risk + 0.01 < some.worst_case_risk <= some.interval[1] <= 1
    assert "mmd:0.05" in some.to_html()


def test_a_report_survives_json_and_pickle():
    report = sp.audit(SCORE, Y, loss="squared_error", shift="worst", limit=0.5)
    figures = json.loads(json.dumps(pickle.loads(pickle.dumps(report)).to_dict(), allow_nan=False))
    assert figures["interval"][1] is None
    assert figures["rows"] == figures["groups"][0]["rows"] == N


@pytest.mark.parametrize(
    ("y", "predicted"),
    [([">50K", "<=50K"], [">50K.", "<=50K."]), ([">50K", "no"], [">50K.", "no"])],
)
def test_labels_spelled_two_ways_are_an_error_that_shows_both(y, predicted):
    with pytest.raises(sp.InputError, match=r"'>50K\.'.*'>50K'"):
        sp.audit(y, predicted)


def test_a_class_on_one_side_only_is_just_an_error_of_the_model():
    assert sp.audit([0, 0, 0, 0], [0, 0, 0, 1]).ordinary_risk == 0.25
    assert sp.audit([0, 0, 0, 1], [0, 0, 0, 0]).ordinary_risk == 0.25
    assert sp.audit([1, 1], [0, 0], labels=[0, 1]).ordinary_risk == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y_pred": SCORE}, "continuous"),
        ({"y_pred": PREDICTED.astype(str)}, "never has"),
        ({"y_pred": PREDICTED[1:]}, "900 values"),
        ({"y_pred": SCORE * 3, "loss": "log_loss"}, "not hold probabilities"),
        ({"y_pred": TABLE3}, "labels="),
        ({"y_pred": np.where(Y, np.nan, 0)}, "missing"),
        ({"sample_group": [None, *GROUP[1:]]}, "1 missing value"),
        ({"cost": {"yes": 2}}, "classes are"),
        ({"limit": 30}, "pass 0.3"),
        ({"confidence": 95}, "confidence=95"),
        ({"shift": "wasserstein:0.1"}, "certify"),
        ({"shift": "mmd:0.1"}, "X="),
        ({"pos_label": "yes"}, "pos_label"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(sp.InputError, match=message):
        sp.audit(**{"y_true": Y, "y_pred": PREDICTED} | options)


def test_one_column_of_probabilities_is_not_guessed_to_be_of_the_other_class():
    y = np.where(Y, "churn", "stay")
    for given in ({"y_pred": SCORE, "loss": "brier"}, {"probabilities": SCORE}):
        with pytest.raises(sp.InputError, match=r"labels=\['stay', 'churn'\]"):
            sp.audit(y, pos_label="churn", **given)
    report = sp.audit(y, SCORE, loss="brier", pos_label="churn", labels=["stay", "churn"])
    assert_allclose(report.ordinary_risk, metrics.brier_score_loss(Y, SCORE))
    assert_allclose(report.metrics["auc"][0], metrics.roc_auc_score(Y, SCORE))


def test_a_model_or_ignored_predictions_are_refused():
    with pytest.raises(sp.InputError, match="y_true is a model"):
        sp.audit(sp.RobustClassifier(), [[0], [1]])
    with pytest.raises(sp.InputError, match="one or the other"):
        sp.audit([0, 1], [0, 1], losses=[1, 1])


def test_a_column_named_fit_is_no_model():
    predicted = pd.DataFrame({"fit": [1.0, 2, 5]})
    assert sp.audit([1.0, 2, 2], predicted, loss="squared_error").ordinary_risk == 3
