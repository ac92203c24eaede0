import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from scipy.stats import norm
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import shiftproof as sp

WEIGHTS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "repeated rows fall into different folds"
    for kind in ("dense", "sparse")
}


def classifier(**options):
    return sp.RobustBoostingClassifier(**{"random_state": 0, "n_jobs": 1} | options)


def regressor(**options):
    return sp.RobustBoostingRegressor(**{"random_state": 0, "n_jobs": 1} | options)


@parametrize_with_checks(
    [classifier(n_estimators=10), regressor(n_estimators=20)],
    expected_failed_checks=lambda _: WEIGHTS,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_class_shift_comes_near_the_best_possible_error(imbalanced, worst_error):
    training, test = imbalanced(3000), imbalanced(40_000, seed=1)
    robust, plain = (classifier(shift=shift).fit(*training) for shift in ("kl:0.5", "kl:0"))
    assert worst_error(robust, *test) < norm.cdf(-1) + 0.02
    assert worst_error(plain, *test) > norm.cdf(-1) + 0.08


def test_the_adversary_serves_a_sub_category_that_offsets_cannot():
    # Class 1 has a large part and a rare one, on either side of class 0. One threshold on
    # P(class 1 | x) cannot give both the same boundary, at which all errors would tie.
    def draw(n_rows, seed):
        rng = np.random.default_rng(seed)
        group = rng.choice(3, n_rows, p=[0.48, 0.48, 0.04])
        return (np.array([0, 2, -2])[group] + rng.normal(size=n_rows))[:, None], group > 0, group

    (X, y, group), test = draw(3000, 0), draw(30_000, 1)
    errors = {}
    for training in ("robust", "plain"):
        model = classifier(shift="worst", training=training).fit(X, y, sample_group=group)
        errors[training] = np.bincount(test[2], model.predict(test[0]) != test[1]) / np.bincount(
            test[2]
        )
    assert errors["robust"].max() < errors["plain"].max() - 0.05


def test_regression_moves_to_the_minimax_prediction():
    # With nothing to tell the groups apart, the mean is 0.4 and the minimax prediction is 2.
    rng, group = np.random.default_rng(0), np.arange(2000) % 10 == 0
    X, y = rng.integers(2, size=(2000, 1)), 4 * group + rng.normal(size=2000) / 10
    for training, expected in {"robust": 2, "plain": 0.4, "reweighted": 2}.items():
        model = regressor(shift="worst", training=training).fit(X, y, sample_group=group)
        assert model.predict(X).mean() == pytest.approx(expected, abs=0.15)


def test_over_rows_the_tail_of_the_losses_falls():
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(4000, 1)), rng.exponential(size=4000)
    shift = sp.CVaR(0.2)
    best = min(shift.worst_case((y - value) ** 2).risk for value in np.linspace(1, 2, 50))
    robust, plain = (
        shift.worst_case((regressor(shift=each).fit(X, y).predict(X) - y) ** 2).risk
        for each in (shift, "kl:0")
    )
    assert robust - best < (plain - best) / 4


NEYMAN = sp.FDivergence(0.5, f=lambda t: (t - 1) ** 2 / t)


@pytest.mark.parametrize(
    ("shift", "by", "loss"),
    [
        ("chi2:0.5", "class", "zero_one"),
        ("hellinger:0.1", "group", "zero_one"),
        ("reverse-kl:0.5", "group_and_class", "zero_one"),
        ("tv:0.2", "class", "log_loss"),
        ("cvar:0.2", "group_and_class", "log_loss"),
        ("worst", "group", "zero_one"),
        ("auto", "sample", "zero_one"),
        (NEYMAN, "class", "log_loss"),
    ],
    ids=str,
)
def test_every_shift_and_grouping_learns(shift, by, loss):
    rng, y = np.random.default_rng(0), np.arange(600) % 7 // 3
    X, group = rng.normal(size=(600, 2)) + 4 * y[:, None], rng.integers(2, size=600)
    model = classifier(shift=shift, by=by, loss=loss, n_estimators=30)
    assert model.fit(X[:300], y[:300], sample_group=group[:300]).score(X[300:], y[300:]) > 0.95
    if by == "sample":
        assert model.groups_ is model.group_losses_ is None
    else:
        assert len(model.groups_) == {"class": 3, "group": 2, "group_and_class": 6}[by]
        observed = {"class": y, "group": group, "group_and_class": 3 * group + y}[by][:300]
        case = model.shift_.worst_case(model.group_losses_, np.bincount(observed))
        assert model.worst_case_probabilities_ @ model.group_losses_ == pytest.approx(case.risk)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"loss": "squared_error"}, 1),
        ({"loss": "absolute_error"}, np.log(2)),
        ({"loss": "quantile", "quantile": 0.9}, np.log(10)),
        ({"loss": "huber", "epsilon": 1e30}, 1),
    ],
)
@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_each_regression_loss_finds_its_statistic_in_any_unit(options, expected, unit):
    x = np.arange(3000) % 2
    y = unit * (5 * x + np.random.default_rng(0).exponential(size=3000))
    model = regressor(shift="kl:0", **options).fit(x[:, None], y)
    found = model.predict([[0], [1]]) / unit - [0, 5]
    # Compare the share of the distribution below, since the loss is flat where that is sparse.
    np.testing.assert_allclose(np.exp(-found), np.exp(-expected), atol=0.03)


def test_without_shift_the_probabilities_are_calibrated(imbalanced):
    model, (X, y) = classifier(shift="kl:0").fit(*imbalanced(3000)), imbalanced(20_000, seed=1)
    truth = 1 / (1 + 9 * np.exp(2 - 2 * X[:, 0]))
    assert log_loss(y, model.predict_proba(X)) < 1.06 * log_loss(y, truth)
    assert model.feature_importances_[0] > 0.8


@pytest.fixture
def table():
    """The class is the parity of a town's number, or "gap" where the age is missing."""
    rng = np.random.default_rng(0)
    town, age = rng.integers(12, size=600), np.where(rng.random(600) < 0.2, np.nan, rng.random(600))
    frame = pl.DataFrame({"town": [f"t{each}" for each in town], "age": age}, nan_to_null=True)
    return frame, np.where(np.isnan(age), "gap", np.where(town % 2, "odd", "even"))


def test_categories_and_gaps_work_alike_in_every_container(table):
    frame, y = table
    model = classifier(n_estimators=30).fit(frame, y)
    assert model.score(frame, y) > 0.99
    as_pandas = frame.to_pandas()
    for same in (
        as_pandas,
        as_pandas.astype({"town": pd.CategoricalDtype(frame["town"].unique()), "age": "Float64"}),
        frame.with_columns(pl.col("town").cast(pl.Categorical)),
        as_pandas.astype(object),
    ):
        assert classifier(n_estimators=1).fit(same, y).categories_ == model.categories_
        np.testing.assert_array_equal(model.predict_proba(same), model.predict_proba(frame))
    objects = as_pandas.to_numpy()
    other = classifier(n_estimators=30, categorical_features=[0]).fit(objects, y)
    np.testing.assert_array_equal(other.predict_proba(objects), model.predict_proba(frame))
    unseen = model.predict_proba(pl.DataFrame({"town": ["new", None], "age": [0.5, 0.5]}))
    np.testing.assert_array_equal(*unseen)


def test_numeric_codes_and_dates_survive_a_change_of_type():
    code, day = np.arange(300) % 6, np.arange(300)
    dates = [datetime.date(2020, 1, 1) + datetime.timedelta(int(each)) for each in day]
    frame, y = pl.DataFrame({"code": code, "day": dates}), code % 2 + day / 300
    model = regressor(categorical_features=["code"], n_estimators=50).fit(frame, y)
    assert model.score(frame, y) > 0.95
    retyped = frame.to_pandas().astype({"code": float})
    np.testing.assert_array_equal(model.predict(retyped), model.predict(frame))


def test_sparse_input_gives_the_dense_model(imbalanced):
    X, y = imbalanced(300)
    X[X < 0.5] = 0
    scores = [
        classifier().fit(each, y).decision_function(each) for each in (X, sparse.csc_array(X))
    ]
    np.testing.assert_allclose(*scores)


@pytest.mark.parametrize("rows", [1, 2, 4])
def test_a_class_of_very_few_rows_is_kept(imbalanced, rows):
    X, y = imbalanced(500)
    X[1 : 1 + rows, 1], y[1 : 1 + rows] = 20, 2
    model = classifier().fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    assert model.score(X, y) > 0.7
    assert rows < 4 or model.predict([[0, 20]]) == 2
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.predict_proba(X).shape == (500, 3)
    assert np.mean(model.predict(X[y < 2]) == 2) < 0.1


def test_constant_features_and_targets_give_a_constant_model():
    y = np.arange(100) % 4 == 0
    assert np.ptp(classifier().fit(np.ones((100, 2)), y).decision_function([[0, 0], [1, 1]])) == 0
    assert regressor().fit(y[:, None], np.full(100, 3.0)).predict([[0]]) == 3


@pytest.mark.parametrize("cv", [None, KFold(3)])
def test_rows_of_zero_weight_do_not_matter_nor_does_the_weights_scale(imbalanced, cv):
    X, y = imbalanced(300)
    weights, group = np.arange(300) % 3.0, np.arange(300) % 2
    spoilt = np.where(weights == 0, 7, y)
    first = classifier(cv=cv).fit(X, spoilt, weights, sample_group=group)
    second = classifier(cv=cv).fit(X * (weights > 0)[:, None], y, weights / 64, sample_group=group)
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))


def test_weights_set_the_observed_mix():
    y, X = np.arange(400) % 2 * 1.0, np.arange(400)[:, None] // 200
    assert regressor(shift="kl:0").fit(X, y, 1 + 2 * y).predict(X) == pytest.approx(0.75, abs=0.01)


def test_a_seed_reproduces_the_fit_through_both_phases():
    X = np.random.default_rng(0).normal(size=(4000, 3))
    y, options = np.sin(3 * X).sum(axis=1), {"n_estimators": 70}
    first = regressor(**options).fit(X, y)
    assert first.n_iter_ == 70
    np.testing.assert_array_equal(first.predict(X), regressor(**options).fit(X, y).predict(X))
    assert (first.predict(X) != regressor(random_state=1, **options).fit(X, y).predict(X)).any()


def test_early_stopping_keeps_the_round_of_the_lowest_risk(imbalanced):
    model = classifier(cv=TimeSeriesSplit(3)).fit(*imbalanced(1000))
    rounds, risks = model.validation_risks_.T
    assert model.n_iter_ == rounds[risks.argmin()] < rounds[-1] < 200
    assert model.booster_.current_iteration() == model.n_iter_


def test_saving_keeps_predictions_exactly(table, tmp_path):
    frame, y = table
    for model, target, method in (
        (classifier(n_estimators=10), y, "predict_proba"),
        (regressor(n_estimators=10), (y == "odd") / 3, "predict"),
    ):
        expected = getattr(model.fit(frame, target, sample_group=frame["town"] > "t4"), method)(
            frame
        )
        sp.save(model, tmp_path / "trees.model")
        for copy in (sp.load(tmp_path / "trees.model"), pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(getattr(copy, method)(frame), expected)


def test_routing_delivers_the_groups(imbalanced):
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(classifier(by="group", n_estimators=5), {"num_leaves": [4]}, cv=2)
        search.fit(*imbalanced(200), sample_group=np.arange(200) % 3)
    assert search.best_estimator_.groups_.tolist() == [0, 1, 2]


def test_lightgbm_parameters_reach_the_trees():
    x = np.linspace(0, 6, 500)[:, None]
    model = regressor(lightgbm_params={"monotone_constraints": [1]}).fit(x, np.sin(x[:, 0] - 1))
    assert np.diff(model.predict(x)).min() >= 0 < np.ptp(model.predict(x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shift": "mmd:0.1"}, "RobustClassifier"),
        ({"by": "group"}, "sample_group"),
        ({"loss": "hinge"}, "loss="),
        ({"training": "hard"}, "training="),
        ({"tune_offsets": "no"}, "tune_offsets="),
        ({"learning_rate": 0}, "learning_rate"),
        ({"categorical_features": ["town"]}, "not a column"),
        ({"lightgbm_params": {"eta": 0.5}}, "learning_rate"),
    ],
)
def test_bad_options_are_named(imbalanced, options, message):
    with pytest.raises(sp.InputError, match=message):
        classifier(**options).fit(*imbalanced(50))


def test_text_in_a_numeric_column_is_an_error(table):
    frame, y = table
    model = classifier(n_estimators=5).fit(frame, y)
    with pytest.raises(sp.InputError, match="'age'"):
        model.predict(frame.with_columns(age=pl.lit("old")))


def test_a_transport_shift_is_refused_for_its_kind_not_for_its_groups(imbalanced):
    X, y = imbalanced(100)
    with pytest.raises(sp.InputError, match="use RobustClassifier"):
        sp.RobustBoostingClassifier("wasserstein:0.1", by="group").fit(X, y, sample_group=y)
