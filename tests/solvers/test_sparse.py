"""The lasso, the elastic net and bounds on signs."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import nnls
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.pipeline import make_pipeline

import shiftproof as sp
from shiftproof._solvers.linear import curvature
from tests import conic
from tests.conic_kernels import estimator

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.ConcentrationWarning")

LOSSES = [
    *((loss, n_classes) for loss in ("log_loss", "hinge") for n_classes in (2, 3)),
    *((loss, 2) for loss in ("squared_error", "huber", "quantile", "poisson", "gamma", "tweedie")),
]
SHIFTS = ["kl:0.2", "chi2:0.3", "hellinger:0.05", "reverse-kl:0.1", "cvar:0.5", "tv:0.1"]


def data(loss="squared_error", n_classes=2, n=80, d=8):
    """Three useful columns among noise, on unequal scales, and four groups."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    signal = X[:, :3] @ [1.5, -1, 0.7]
    y = signal + rng.normal(size=n)
    if loss in ("log_loss", "hinge"):
        y = np.digitize(y, np.quantile(y, [0.4, 0.8][: n_classes - 1]))
    elif loss in ("poisson", "gamma", "tweedie"):
        y = rng.gamma(2, np.exp(signal / 2))
    return X * rng.uniform(0.5, 2, d) + 1, y, rng.integers(4, size=n)


def check_against_conic(X, y, groups, shift, **options):
    by = "sample" if groups is None else "group"
    model = estimator(shift=shift, by=by, **options).fit(X, y, sample_group=groups)
    best = conic.solve(conic.linear_problem(X, y, groups, shift=sp.as_shift(shift), **options))
    assert model.objective_ == pytest.approx(best, rel=1e-6)
    assert model.objective_ - model.optimality_gap_ <= best * (1 + 1e-8)
    assert model.optimality_gap_ <= 2e-6 * best
    return model


@pytest.mark.parametrize(("loss", "n_classes"), LOSSES)
@pytest.mark.parametrize(("l1_ratio", "n_groups"), [(1, 0), (1, 2), (0.5, 4)])
def test_every_loss_matches_a_conic_solver_with_a_certified_gap(
    loss, n_classes, l1_ratio, n_groups
):
    X, y, groups = data(loss, n_classes)
    groups = groups % n_groups if n_groups else None
    check_against_conic(X, y, groups, "chi2:0.2", loss=loss, alpha=0.03, l1_ratio=l1_ratio)


@pytest.mark.parametrize("shift", [*SHIFTS, "worst"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_every_shift_matches_a_conic_solver_under_bounds_on_signs(shift, l1_ratio):
    X, y, groups = data("log_loss")
    signs = np.array([1, 1, 0, -1, -1, 1, 1, 0])
    options = {"loss": "log_loss", "alpha": 0.02, "l1_ratio": l1_ratio, "signs": signs}
    coef = check_against_conic(X, y, groups, shift, **options).coef_[0]
    assert (coef * signs >= 0).all()
    assert coef[1] == 0


@pytest.mark.parametrize(("form", "n_classes"), [("diagonal", 2), ("blocks", 3), ("diagonal", 3)])
def test_the_cheap_hessians_of_wide_problems_reach_the_same_minimum(monkeypatch, form, n_classes):
    monkeypatch.setattr(curvature, "MAX_FULL", 0)
    monkeypatch.setattr(curvature.Curvature, "_seconds", lambda _, asked: 9.0 * (asked != form))
    X, y, groups = data("log_loss", n_classes)
    check_against_conic(X, y, groups, "kl:0.2", loss="log_loss", alpha=0.02, l1_ratio=0.5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_the_gap_is_a_bound_when_the_solver_is_stopped_early(l1_ratio):
    X, y, groups = data("log_loss", 3)
    model = sp.RobustClassifier(alpha=0.01, l1_ratio=l1_ratio)
    best = model.fit(X, y, sample_group=groups).objective_
    for steps in (1, 2, 3):
        model.set_params(max_iter=steps).fit(X, y, sample_group=groups)
        assert 0 < model.objective_ - best <= model.optimality_gap_


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_without_a_shift_the_coefficients_and_zeros_are_scikit_learns(l1_ratio):
    X, y, _ = data(n=30, d=60)
    ours = sp.RobustRegressor("kl:0", alpha=0.4, l1_ratio=l1_ratio, tol=1e-10).fit(X, y)
    theirs = ElasticNet(0.2, l1_ratio=l1_ratio, tol=1e-12, max_iter=10**5).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)

    X, y, _ = data("log_loss")
    ours = sp.RobustClassifier("kl:0", alpha=0.05, l1_ratio=l1_ratio, tol=1e-10).fit(X, y)
    theirs = LogisticRegression(C=0.25, l1_ratio=l1_ratio, solver="saga", tol=1e-10, max_iter=10**5)
    assert_allclose(ours.coef_, theirs.fit(X, y).coef_, atol=1e-5)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


def test_positive_coefficients_without_a_penalty_are_nonnegative_least_squares():
    X, y, _ = data()
    model = sp.RobustRegressor("kl:0", alpha=0, signs=1, fit_intercept=False, tol=1e-10).fit(X, y)
    assert_allclose(model.coef_, nnls(X, y)[0], atol=1e-6)


def test_a_path_sparse_rows_and_a_warm_start_give_the_single_fits():
    X, y, groups = data()
    X[X < 0.5] = 0
    model = sp.RobustRegressor(l1_ratio=1)
    alphas = [100, 0.5, 0.01]
    path = sp.fit_path(model, sparse.csr_array(X), y, alphas=alphas, sample_group=groups)
    counts = [np.count_nonzero(each.coef_) for each in path]
    assert counts[0] == 0 < counts[1] < counts[2]
    model.set_params(warm_start=True)
    for alpha, expected in zip(alphas[:0:-1], path[:0:-1], strict=True):
        model.set_params(alpha=alpha).fit(X, y, sample_group=groups)
        assert model.objective_ == pytest.approx(expected.objective_, rel=2e-6)
        assert_array_equal(model.coef_ == 0, expected.coef_ == 0)
    assert model.set_params(signs=1).fit(X, y, sample_group=groups).coef_.min() == 0


def test_signs_and_coefficients_go_by_the_names_of_columns():
    X, y, _ = data(d=3)
    frame = pl.DataFrame(X, schema=["a", "b", "c"])
    model = sp.RobustRegressorCV(alphas=[1, 0.01], cv=2, signs={"b": 1}).fit(frame, y)
    table = sp.coefficients(model)
    assert table["feature"].to_list() == ["(intercept)", "a", "b", "c"]
    assert table["coefficient"].to_list() == [model.intercept_, *model.coef_]
    assert model.coef_[1] == 0


def test_coefficients_undo_the_encoder():
    size = np.arange(40.0)
    frame = pl.DataFrame({"size": size, "town": ["a", "b"] * 20})
    model = make_pipeline(sp.TableEncoder(), sp.RobustRegressor("kl:0", alpha=1e-9))
    table = sp.coefficients(model.fit(frame, 7 + 3 * size + size % 2))
    assert table["column"].to_list() == [None, "size", "town", "town"]
    assert_allclose(table["per_unit"], [7.5, 3, -0.5, 0.5], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratio": 2}, "l1_ratio=2"),
        ({"l1_ratio": 1, "shift": "mmd:0.1"}, "ridge penalty only"),
        ({"signs": 1}, "OneVsRestClassifier"),
        ({"signs": [1, 0]}, "each of the 8 features"),
        ({"signs": "positive"}, "is not valid"),
        ({"signs": {"age": 1}}, "names 'age'"),
    ],
)
def test_bad_options_are_refused(options, message):
    X, y, _ = data("log_loss", 3)
    with pytest.raises(sp.InputError, match=message):
        sp.RobustClassifier(**options).fit(X, y)
