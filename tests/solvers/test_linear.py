"""The linear solver against a conic solver, closed forms and published values."""

import warnings
from functools import cache
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge
from sklearn.preprocessing import scale

import shiftproof as sp
from shiftproof._solvers.linear import curvature, prepare
from shiftproof._solvers.linear import solve as linear
from shiftproof._solvers.newton.metric import Metric
from tests import conic

pytestmark = pytest.mark.filterwarnings(
    "ignore::shiftproof.ShiftproofWarning", "ignore:Solution may be inaccurate"
)

SHIFTS = ["kl:0", "kl:0.5", "chi2:0.2", "hellinger:0.1", "reverse-kl:0.3", "tv:0.2", "cvar:0.4"]
CLASSIFIERS = product(
    ["log_loss", "hinge"], [2, 3], ["class", "group", "group_and_class", "sample"]
)
REGRESSORS = product(
    ["squared_error", "absolute_error", "huber", "quantile"], [0], ["group", "sample"]
)
TASKS = [*CLASSIFIERS, *REGRESSORS]


def problem(n_classes, seed, *, degenerate=False, n_rows=50):
    """A degenerate problem has repeated rows, equal and constant columns, and tied targets."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    if degenerate:
        X = np.round(X)
        X[:, 1], X[:, 2] = X[:, 0], 3.0
    scores = X @ rng.normal(size=(4, n_classes or 1)) + rng.normal(size=(n_rows, n_classes or 1))
    y = np.round(scores[:, 0], 0 if degenerate else 9)
    if n_classes:
        y = (scores - scores.mean(axis=0)).argmax(axis=1)
    return X, y, rng.integers(3, size=n_rows), rng.integers(1, 4, n_rows).astype(float)


def fit_and_check(X, y, group, weights, *, by, same_as=None, features=None, **options):
    """Fit, and compare the objective and the reported gap with the conic solver's optimum."""
    classifier = options["loss"] in ("log_loss", "hinge")
    if not classifier:
        options |= {"epsilon": 0.5, "quantile": 0.8}
    model = (sp.RobustClassifier if classifier else sp.RobustRegressor)(by=by, **options)
    model.fit(X if features is None else features, y, weights, sample_group=group)
    codes = {"class": y, "group": group, "group_and_class": 10 * group + y, "sample": None}[by]
    options["shift"] = sp.as_shift(same_as or options["shift"])
    best = conic.solve(conic.linear_problem(X, y, codes, weights=weights, **options))
    assert model.objective_ == pytest.approx(best, rel=1e-6, abs=1e-8)
    assert model.objective_ - best <= model.optimality_gap_ + 2e-8 * (1 + best)
    return model


@pytest.mark.parametrize("shift", [*SHIFTS, "worst"])
@pytest.mark.parametrize(("loss", "n_classes", "by"), TASKS)
def test_objective_matches_a_conic_solver(shift, loss, n_classes, by):
    seed = TASKS.index((loss, n_classes, by))
    # Each task and each shift meets both kinds of problem.
    if (seed // 2 + [*SHIFTS, "worst"].index(shift)) % 2:
        fit_and_check(*problem(n_classes, seed), by=by, shift=shift, loss=loss, alpha=1e-2)
        return
    alpha = 1e-3 if loss == "log_loss" else 0.0
    data = problem(n_classes, seed, degenerate=True, n_rows=30)
    fit_and_check(*data, by=by, shift=shift, loss=loss, alpha=alpha, fit_intercept=seed % 3 > 0)


@pytest.mark.parametrize(("loss", "n_classes", "by"), TASKS)
def test_own_divergence_matches_a_conic_solver(loss, n_classes, by):
    own = sp.FDivergence(0.2, f=lambda t: (t - 1) ** 2)
    fit_and_check(
        *problem(n_classes, 1), by=by, shift=own, same_as="chi2:0.2", loss=loss, alpha=0.1
    )


@pytest.mark.parametrize("form", ["blocks", "diagonal"])
@pytest.mark.parametrize("by", ["group", "sample"])
@pytest.mark.parametrize("by_group", [True, False])
def test_cheap_hessians_reach_the_same_optimum(monkeypatch, form, by, by_group):
    """These are the routes of very wide data, and of very many groups."""
    monkeypatch.setattr(curvature, "MAX_FULL", 0)
    monkeypatch.setattr(curvature.Curvature, "_seconds", lambda _, asked: 9.0 * (asked != form))
    if not by_group:
        monkeypatch.setattr(prepare, "_affords_group_gradients", lambda *_: False)
    X, *rest = problem(3, 0, n_rows=80)
    options = {"by": by, "shift": "chi2:0.2", "loss": "log_loss", "alpha": 1e-2}
    fit_and_check(X, *rest, features=sparse.csr_array(X), **options)


@pytest.mark.parametrize("shift", [*SHIFTS, "kl:3", "worst"])
@pytest.mark.parametrize(
    ("loss", "n_classes", "alpha", "is_wide"),
    [("log_loss", 2, 1e-2, True), ("log_loss", 3, 1e-3, False), ("squared_error", 0, 0.0, False)],
)
def test_groups_without_gradients_of_their_own(monkeypatch, shift, loss, n_classes, alpha, is_wide):
    """Wide rows let the fit make many groups' losses equal, which is a kink of the worst case."""
    monkeypatch.setattr(prepare, "_affords_group_gradients", lambda *_: False)
    X, y, _, weights = problem(n_classes, 3, n_rows=60)
    if is_wide:
        monkeypatch.setattr(curvature, "MAX_FULL", 0)
        X = np.hstack([X, np.eye(60)])
    options = {"by": "group", "shift": shift, "loss": loss, "alpha": alpha}
    fit_and_check(X, y, np.arange(60) % 15, weights, **options)


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5}, {"signs": [1, 0, -1, -1, 1, 0, 0, 1]}])
def test_empty_sparse_columns_get_zeros(options):
    narrow, y, *_ = problem(2, 0)
    X = np.zeros((len(y), 8))
    X[:, [1, 2, 4, 7]] = narrow
    model = sp.RobustClassifier(alpha=0.01, tol=1e-10, warm_start=True, **options)
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit(sparse.csr_array(X), y).coef_, expected, atol=1e-5)
    assert model.n_iter_ <= 1
    assert not model.coef_[0, [0, 3, 5, 6]].any()


@pytest.mark.parametrize(("long", "error"), [(6, 1e-10), (5, 1e-4)])
def test_limited_memory_metric_is_the_bfgs_update_of_its_last_pairs(monkeypatch, long, error):
    monkeypatch.setattr("shiftproof._solvers.newton.metric._LONG", long)
    rng = np.random.default_rng(0)
    root = rng.normal(size=(6, 6))
    pairs = [(step, root.T @ root @ step) for step in rng.normal(size=(5, 6))]
    metric = Metric(lambda vectors: 2 * vectors, size=6, memory=3, rescale=False)
    for pair in pairs:
        metric.learn(*pair)
    inverse = 2 * np.eye(6)
    for step, change in pairs[-3:]:
        side = np.eye(6) - np.outer(step, change) / (step @ change)
        inverse = side @ inverse @ side.T + np.outer(step, step) / (step @ change)
    assert_allclose(metric(np.eye(6)), inverse, atol=error)


@pytest.mark.parametrize(
    ("loss", "n_classes", "by", "shift"),
    [
        ("log_loss", 2, "class", "kl:0.5"),
        ("log_loss", 4, "group_and_class", "worst"),
        ("log_loss", 3, "sample", "chi2:0.1"),
        ("hinge", 2, "sample", "cvar:0.8"),
        ("quantile", 0, "group", "tv:0.1"),
    ],
)
def test_sampling_rows_costs_no_accuracy(monkeypatch, loss, n_classes, by, shift):
    X, y, group, _ = problem(n_classes, 2, n_rows=20_000)
    model = (sp.RobustClassifier if n_classes else sp.RobustRegressor)(shift, by=by, loss=loss)
    sampled = model.fit(X, y, sample_group=group).objective_
    gap = model.optimality_gap_
    monkeypatch.setattr(curvature.Curvature, "_is_exact", lambda _: True)
    monkeypatch.setattr(linear, "subsample", lambda *_: None)
    exact = model.set_params(tol=1e-9).fit(X, y, sample_group=group).objective_
    assert -1e-9 <= sampled - exact <= gap + 1e-12 <= 1.001e-6 * exact


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("flaw", ["none", "far centre", "tiny unit", "outlier", "huge weights"])
def test_early_passes_in_single_precision_cost_no_accuracy(n_classes, flaw):
    X, y, *_ = problem(n_classes, 4, n_rows=5000)
    X[:, 0] = X[:, 0] * (1e-30 if flaw == "tiny unit" else 1) + 1e5 * (flaw == "far centre")
    X[1, 1] *= 1e6 if flaw == "outlier" else 1
    weights = np.full(len(y), 1e50 if flaw == "huge weights" else 1.0)
    exact = sp.RobustClassifier(tol=1e-9).fit(sparse.csr_array(X), y).objective_
    for options in ({}, {"tol": 1e-9}, {"max_iter": 1}):
        with warnings.catch_warnings(action="ignore" if "max_iter" in options else None):
            model = sp.RobustClassifier(**options).fit(X, y, weights)
        losses = -model.predict_log_proba(X)[np.arange(len(y)), y]
        assert_allclose(model.group_losses_, np.bincount(y, losses) / np.bincount(y), rtol=1e-9)
        assert "max_iter" in options or model.objective_ == pytest.approx(exact, rel=2 * model.tol)


def with_far_cell(value, n_classes, n_rows):
    """Rows of which one has a far cell, on the side that its class lies on."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6))
    scores = X[:, [0]] * np.arange(n_classes) + X[:, 1 : n_classes + 1]
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    X[7, 0], y[7] = value, n_classes - 1
    return X, y


@pytest.mark.parametrize(
    ("n_classes", "n_rows", "as_matrix", "options"),
    [
        (2, 1000, np.asarray, {}),
        (2, 20_000, np.asarray, {}),  # the sample that sets the scales misses the row
        (3, 1000, np.asarray, {}),
        (2, 1000, sparse.csr_array, {}),
        (2, 1000, np.asarray, {"tol": 1e-4}),
        (2, 1000, np.asarray, {"l1_ratio": 1}),
        (2, 1000, np.asarray, {"shift": "kl:0.05", "by": "sample"}),
    ],
)
@pytest.mark.parametrize("code", [9_999_999, 1e11])
def test_a_far_cell_that_costs_nothing_changes_nothing(code, n_classes, n_rows, as_matrix, options):
    """At 50 the row's loss is lost in rounding already, so both problems have one minimum."""
    near = sp.RobustClassifier(**options).fit(*with_far_cell(50, n_classes, n_rows))
    X, y = with_far_cell(code, n_classes, n_rows)
    far = sp.RobustClassifier(**options).fit(as_matrix(X), y)
    assert far.objective_ == pytest.approx(near.objective_, rel=2 * far.tol)
    assert_allclose(far.coef_, near.coef_, atol=0.03)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("shift", "code"), [("kl:0.5", 1e20), ("wasserstein:0.01", 1e12)])
def test_a_far_cell_that_stops_the_descent_is_named(shift, code):
    with pytest.warns(sp.ShiftproofWarning, match="Feature 0 holds 1e.* may flatten its coef"):
        sp.RobustClassifier(shift).fit(*with_far_cell(code, 2, 300))


@pytest.mark.parametrize("n_features", [300, 3000])
def test_a_far_cell_does_not_stop_a_sparse_regression(n_features):
    rng = np.random.default_rng(0)
    X = sparse.random_array((800, n_features), density=0.02, rng=rng, format="csr")
    y = X @ rng.normal(size=n_features) + rng.normal(size=800)
    X.data[5] = 9_999_999
    model = sp.RobustRegressor("kl:0", alpha=0.01).fit(X, y)
    exact = Ridge(alpha=4, solver="svd").fit(X.toarray(), y)
    least = np.mean((exact.predict(X) - y) ** 2) + 0.005 * exact.coef_ @ exact.coef_
    assert model.objective_ == pytest.approx(least, rel=1e-5)


def test_a_tie_of_many_groups_with_unequal_shares_takes_few_steps(monkeypatch):
    """Without steps of dual ascent, the small shares take over 400."""
    monkeypatch.setattr(prepare, "_affords_group_gradients", lambda *_: False)
    rng = np.random.default_rng(0)
    X = sparse.random_array((2000, 20_000), density=1e-3, rng=rng, format="csr")
    model = sp.RobustClassifier("worst", by="group", alpha=0.005)
    assert model.fit(X, rng.random(2000) < 0.3, sample_group=np.arange(2000) % 500).n_iter_ < 200


@cache
def bundled(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    if name == "digits":
        return X / 16, y % 2, y
    return scale(X), scale(y) if name == "diabetes" else y, X[:, 1] > 0


@pytest.mark.parametrize(
    ("name", "shift", "by", "alpha", "objective"),
    [
        ("breast_cancer", "kl:0.5", "class", 1e-3, 0.0655044),
        ("breast_cancer", "kl:0.5", "sample", 1e-3, 0.314403),
        ("wine", "kl:0.5", "class", 1e-2, 0.0923631),
        ("digits", "kl:0.5", "group", 1e-3, 0.3019543),
        ("digits", "chi2:0.5", "group", 1e-3, 0.2969549),
        ("diabetes", "chi2:0.5", "group", 1e-3, 0.498109),
    ],
)
def test_known_objectives(name, shift, by, alpha, objective):
    X, y, group = bundled(name)
    family = sp.RobustRegressor if name == "diabetes" else sp.RobustClassifier
    model = family(shift, by=by, alpha=alpha).fit(X, y, sample_group=group)
    assert model.objective_ == pytest.approx(objective, rel=2e-6)


def test_the_solver_leaves_the_tie_at_zero():
    X, y = datasets.load_digits(return_X_y=True)
    assert sp.RobustClassifier(alpha=1e-3).fit(X / 16, y).objective_ == pytest.approx(
        0.28, abs=0.01
    )


def test_radius_zero_is_an_ordinary_fit():
    X, y, _ = bundled("wine")
    plain = LogisticRegression(C=100 / len(y), tol=1e-10, solver="newton-cholesky").fit(X, y)
    model = sp.RobustClassifier("kl:0", alpha=0.01, tol=1e-12).fit(X, y)
    assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-6)
    X, y, _ = bundled("diabetes")
    ridge = Ridge(alpha=0.1 * len(y) / 2).fit(X, y)
    assert_allclose(sp.RobustRegressor("kl:0", alpha=0.1).fit(X, y).coef_, ridge.coef_, atol=1e-6)
    quantile = sp.RobustRegressor("kl:0", loss="quantile", quantile=0.9, alpha=0, tol=1e-9)
    expected = QuantileRegressor(quantile=0.9, alpha=0).fit(X, y).coef_
    assert_allclose(quantile.fit(X, y).coef_, expected, atol=1e-4)


@pytest.mark.parametrize("by", ["group", "sample"])
def test_fitted_attributes_describe_the_model(by):
    X, y, group, weights = problem(0, 3)
    model = sp.RobustRegressor("chi2:0.2", by=by, alpha=0.1).fit(X, y, weights, sample_group=group)
    codes = group if by == "group" else np.arange(len(y))
    mass = np.bincount(codes, weights)
    losses = np.bincount(codes, weights * (model.predict(X) - y) ** 2) / mass
    case = model.shift_.worst_case(losses, mass)
    assert_allclose(model.group_losses_, losses)
    assert_allclose(model.worst_case_probabilities_, case.probabilities, atol=2e-3)
    assert model.objective_ == pytest.approx(
        case.risk + 0.05 * model.coef_ @ model.coef_, rel=1e-10
    )
