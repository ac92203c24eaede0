"""The linear estimators as scikit-learn users meet them."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

import shiftproof as sp

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 4))
TARGET = X @ [2, -1, 0.5, 0] + rng.normal(size=200)
Y = (TARGET > 1).astype(int)
GROUP = rng.choice(["north", "south", "west"], 200, p=[0.6, 0.3, 0.1])


@pytest.mark.filterwarnings("ignore::shiftproof.ShiftproofWarning")
@parametrize_with_checks([sp.RobustClassifier(), sp.RobustRegressor()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_the_tags_say_whether_targets_may_be_negative(loss):
    assert get_tags(sp.RobustRegressor(loss=loss)).target_tags.positive_only == (loss == "poisson")


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_fit_through_a_pipeline_and_a_search(routing):
    pipeline = make_pipeline(StandardScaler(), sp.RobustClassifier(by="group"))
    grid = {"robustclassifier__shift": ["kl:0.1", sp.ChiSquare(0.5)]}
    name = "sample_group" if routing else "robustclassifier__sample_group"
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, Y, **{name: GROUP})
    assert search.best_estimator_[-1].groups_.tolist() == ["north", "south", "west"]


@pytest.mark.parametrize(
    ("family", "group", "shift", "by"),
    [
        (sp.RobustClassifier, None, sp.KL(0.5), "class"),
        (sp.RobustClassifier, GROUP, sp.KL(0.5), "group_and_class"),
        (sp.RobustRegressor, None, sp.ChiSquare(0.1), "sample"),
        (sp.RobustRegressor, GROUP, sp.KL(0.5), "group"),
    ],
)
def test_auto_reports_what_it_chose(family, group, shift, by):
    model = family().fit(X, Y, sample_group=group)
    assert (model.shift_, model.by_) == (shift, by)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [0, 2], [-1.0, 1.0]])
def test_labels_keep_their_spelling(labels):
    model = sp.RobustClassifier().fit(X, np.array(labels)[Y])
    expected = sp.RobustClassifier().fit(X, Y).predict(X)
    assert_array_equal(model.predict(X), np.array(labels)[expected], strict=True)


def test_a_column_of_labels_is_flattened():
    with pytest.warns(sklearn.exceptions.DataConversionWarning):
        model = sp.RobustClassifier().fit(X, Y[:, None])
    assert_allclose(model.coef_, sp.RobustClassifier().fit(X, Y).coef_, atol=1e-10)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.DataFrame,
        sparse.csr_array,
        sparse.coo_matrix,
        np.asfortranarray,
        np.float32,
    ],
)
@pytest.mark.parametrize("by", ["group_and_class", "sample"])
def test_every_container_gives_the_same_model(convert, by):
    expected = sp.RobustClassifier(by=by).fit(X, Y, sample_group=GROUP).predict_proba(X)
    model = sp.RobustClassifier(by=by).fit(convert(X), pl.Series(Y), sample_group=pd.Series(GROUP))
    assert_allclose(model.predict_proba(convert(X)), expected, atol=1e-5)


def test_float32_features_are_never_copied_to_float64():
    wide = np.random.default_rng(0).standard_normal((100_000, 80), dtype=np.float32)
    y = wide[:, 0] + np.random.default_rng(1).normal(size=len(wide)) > 0
    sp.RobustClassifier().fit(X, Y)  # imports allocate too
    tracemalloc.start()
    sp.RobustClassifier().fit(wide, y).predict(wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < wide.nbytes


@pytest.mark.parametrize(
    "wrap", [np.column_stack, lambda c: pl.DataFrame(dict(zip("ab", c, strict=True)))]
)
def test_several_group_columns_are_crossed(wrap):
    first, second = X[:, 0] > 0, X[:, 3] > 0
    model = sp.RobustRegressor().fit(X, TARGET, sample_group=wrap([first, second]))
    assert model.groups_.tolist() == [(False, False), (False, True), (True, False), (True, True)]
    crossed = sp.RobustRegressor().fit(X, TARGET, sample_group=2 * first + second)
    assert_allclose(model.coef_, crossed.coef_, atol=1e-10)


@pytest.mark.parametrize(
    "group",
    [
        ["a", None, None] + ["b"] * 197,
        ["a", np.nan, np.nan] + ["b"] * 197,
        np.r_[np.nan, np.nan, np.ones(198)],
        pd.Series([pd.NA, pd.NA] + ["b"] * 198, dtype="string"),
        pl.Series([None, None] + [1] * 198),
    ],
)
def test_missing_groups_are_counted_not_dropped(group):
    with pytest.raises(sp.InputError, match=r"sample_group has 2 missing values. Fill"):
        sp.RobustClassifier().fit(X, Y, sample_group=group)


def test_a_continuous_group_column_is_pointed_out():
    with pytest.warns(sp.ShiftproofWarning, match="nearly every row is its own group"):
        sp.RobustRegressor("chi2:0.1").fit(X, TARGET, sample_group=X[:, 0])


@pytest.mark.parametrize("by", ["group_and_class", "sample"])
def test_weights_remove_and_repeat_rows(by):
    weights = np.where(GROUP == "west", 0, np.random.default_rng(1).choice([0, 1, 3], len(Y)))
    weighted = sp.RobustClassifier(by=by).fit(X, Y, weights, sample_group=GROUP)
    rows = np.repeat(np.arange(len(Y)), weights)
    repeated = sp.RobustClassifier(by=by).fit(X[rows], Y[rows], sample_group=GROUP[rows])
    assert_allclose(weighted.coef_, repeated.coef_, rtol=1e-6)
    assert_array_equal(weighted.groups_, repeated.groups_)


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
@pytest.mark.parametrize("by", ["group_and_class", "sample"])
def test_awkward_columns_change_nothing(loss, by):
    onehot = GROUP[:, None] == np.unique(GROUP)
    clean = np.column_stack([X, onehot[:, 1:]])
    awkward = np.column_stack(
        [X * [1e6, 1e-6, 1, 1] + [0, 0, 1e7, 0], X[:, 3], 0 * Y + 0.1, onehot]
    )
    model = sp.RobustClassifier(by=by, loss=loss, alpha=0)
    expected = model.fit(clean, Y, sample_group=GROUP).objective_
    assert model.fit(awkward, Y, sample_group=GROUP).objective_ == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("noise", [1e-10, 1e-16, 1e-40])
@pytest.mark.parametrize("by", ["group_and_class", "sample"])
@pytest.mark.parametrize("copies", [1, 200])
def test_a_column_of_rounding_noise_is_ignored(noise, by, copies):
    rows, model = np.tile(np.arange(len(Y)), copies), sp.RobustClassifier(by=by)
    expected = model.fit(X[:, :3], Y, sample_group=GROUP).objective_
    model.fit(X[rows] * [1, 1, 1, noise], Y[rows], sample_group=GROUP[rows])
    assert model.objective_ == pytest.approx(expected, rel=1e-6)


def test_dates_stay_dates_when_crossed():
    months = np.array(["2020-01", "2020-02"], dtype="datetime64[ns]")[1 * (X[:, 3] > 0)]
    first = sp.RobustClassifier().fit(X, Y, sample_group=months).groups_[0]
    assert str(first[0]).startswith("2020-01-01")


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-8, 0), (1e8, 0), (1, 1e7)])
def test_the_target_may_have_any_units(loss, scale, offset):
    model = sp.RobustRegressor(loss=loss, alpha=0)
    expected = model.fit(X, TARGET).predict(X)
    assert_allclose(
        (model.fit(X, scale * TARGET + offset).predict(X) - offset) / scale, expected, atol=2e-3
    )


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
def test_separable_classes_converge_without_a_penalty(loss):
    model = sp.RobustClassifier(loss=loss, alpha=0).fit(X, X[:, 0] > 0)
    assert model.objective_ < 1e-10


def test_noisy_labels_collapse_to_exactly_the_constant_model():
    noise = np.random.default_rng(2).integers(2, size=len(X))
    with pytest.warns(sp.CollapseWarning, match="smaller shift"):
        model = sp.RobustClassifier("kl:0.5", by="sample").fit(X, noise)
    assert model.objective_ == pytest.approx(np.log(2), abs=1e-12)
    assert not model.coef_.any()


def test_outliers_that_carry_the_worst_case_are_pointed_out():
    heavy = TARGET + np.random.default_rng(3).standard_t(2, len(X))
    with pytest.warns(sp.ConcentrationWarning, match="chi2"):
        sp.RobustRegressor("kl:0.5").fit(X, heavy)


def test_stopping_early_warns_and_reports_the_gap():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        early = sp.RobustClassifier(max_iter=2).fit(X, Y)
    assert (
        1e-4 < early.objective_ - sp.RobustClassifier().fit(X, Y).objective_ < early.optimality_gap_
    )


def test_a_warm_start_saves_steps_and_survives_other_shapes():
    cold = sp.RobustClassifier(alpha=2e-3).fit(X, Y)
    warm = (
        sp.RobustClassifier(alpha=1e-3, warm_start=True).fit(X, Y).set_params(alpha=2e-3).fit(X, Y)
    )
    assert warm.n_iter_ < cold.n_iter_
    assert warm.objective_ == pytest.approx(cold.objective_, rel=1e-6)
    assert warm.fit(X[:, :3], Y + (X[:, 2] > 1)).coef_.shape == (3, 3)


@pytest.mark.parametrize("options", [{}, {"by": "sample"}, {"loss": "hinge"}])
def test_a_path_gives_the_models_of_separate_fits(options):
    frame, alphas = pd.DataFrame(X, columns=list("abcd")), [1, 0.1, 1e-3]
    path = sp.fit_path(sp.RobustClassifier(**options), frame, Y, alphas=alphas, sample_group=GROUP)
    for alpha, model in zip(alphas, path, strict=True):
        alone = sp.RobustClassifier(alpha=alpha, **options).fit(frame, Y, sample_group=GROUP)
        assert model.objective_ == pytest.approx(alone.objective_, rel=1e-6)
        assert_allclose(model.decision_function(frame), alone.decision_function(frame), atol=0.02)


def test_a_fit_leaves_the_thread_pools_as_they_were():
    with threadpool_limits(2):
        before = threadpool_info()
        sp.RobustClassifier().fit(X, Y)
        assert threadpool_info() == before


def test_predictions_repeat_and_refuse_gaps():
    model = sp.RobustRegressor().fit(X, TARGET)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    with pytest.raises(ValueError, match="NaN"):
        model.predict([[np.nan, 0, 0, 0]])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sp.RobustClassifier(alpha=-1), "alpha=-1 .* at least 0"),
        (sp.RobustClassifier(tol=0), "tol=0"),
        (sp.RobustClassifier(max_iter=1.5), "max_iter=1.5"),
        (sp.RobustClassifier(fit_intercept="yes"), "fit_intercept='yes'"),
        (sp.RobustClassifier(loss="huber"), "loss='huber' .* 'log_loss', 'hinge'"),
        (sp.RobustClassifier("kl:abc"), "shift='kl:abc'"),
        (sp.RobustClassifier(by="groups"), "by='groups'"),
        (sp.RobustClassifier(by="group"), "needs sample_group"),
        (sp.RobustRegressor(by="class"), "this is regression"),
        (sp.RobustRegressor(loss="quantile", quantile=1), "quantile=1 .* below 1"),
    ],
)
def test_bad_options_are_named_with_their_remedy(model, message):
    with pytest.raises(sp.InputError, match=message):
        model.fit(X, Y)


def test_far_values_are_sought_only_if_the_model_is_flat():
    stray = np.where(np.arange(200) == 0, 1e9, X[:, 0])[:, None]
    with pytest.warns(sp.ShiftproofWarning, match="flattens the model"):
        sp.RobustRegressor("kl:0").fit(stray, TARGET)
    both = np.hstack([X, stray])
    assert sp.RobustRegressor("kl:0").fit(both, TARGET).score(both, TARGET) > 0.8
