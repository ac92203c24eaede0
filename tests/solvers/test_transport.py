import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import huber
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC, LinearSVR

import shiftproof as sp
from shiftproof._losses import make_loss
from shiftproof._losses.regression import Squared
from shiftproof._solvers.program import solve as program
from shiftproof._solvers.program.transform import kernel_transform
from tests import conic
from tests.conic_kernels import estimator, make_data

LOSSES = ["log_loss", "hinge", "squared_error", "absolute_error", "huber", "quantile"]


def row_loss(name):
    return make_loss(name, n_classes=2 if name in ("log_loss", "hinge") else None, quantile=0.8)


def fit(name, X, y, **options):
    return estimator(name, **options, **({"quantile": 0.8} if name == "quantile" else {})).fit(X, y)


@pytest.mark.parametrize(
    ("name", "score", "bandwidth", "expected"),
    [("squared_error", 2, 2, 2.426123), ("hinge", 2, 4, 0.367879), ("log_loss", 0, 1, 0.781766)],
)
def test_worked_transforms(name, score, bandwidth, expected):
    result = kernel_transform(row_loss(name), np.array([1.0 * score]), np.ones(1), 1.0, bandwidth)
    assert result.value[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", LOSSES)
def test_transform_is_the_supremum_and_has_its_derivatives(name):
    loss, scores, y = row_loss(name), np.linspace(-4, 4, 12), np.arange(12) % 2
    t = np.linspace(-8, 8, 32_001)
    moved = [
        loss.value((s + 1.3 * t)[None], np.full(len(t), label))
        for s, label in zip(scores, y, strict=True)
    ]
    result = kernel_transform(loss, scores, y, 1.3, 0.7)
    np.testing.assert_allclose(result.value, (moved * np.exp(-(t**2) / 0.7)).max(axis=1), rtol=1e-4)
    for axis, (ds, da) in enumerate(1e-5 * np.eye(2)):
        up, down = (kernel_transform(loss, scores + k * ds, y, 1.3 + k * da, 0.7) for k in (1, -1))
        np.testing.assert_allclose((up.value - down.value) / 2e-5, result.gradient[axis], atol=1e-6)
        np.testing.assert_allclose(
            (up.gradient - down.gradient) / 2e-5, result.hessian[axis], atol=1e-5
        )


@pytest.mark.parametrize("name", LOSSES)
def test_kernel_smoothing_matches_a_direct_search(name):
    X, y = make_data(name, 40)
    model = fit(name, X, y, shift="arks:0.3", alpha=1e-2)

    def objective(x):
        rows = kernel_transform(row_loss(name), X @ x[:2] + x[2], y, np.linalg.norm(x[:2]), 0.3)
        return rows.value.mean() + 1e-2 * (x[:2] @ x[:2]) / 2

    found = np.append(model.coef_, model.intercept_)
    search = minimize(objective, found + 0.05, method="Nelder-Mead", tol=1e-7)
    assert model.objective_ == pytest.approx(objective(found), rel=1e-9)
    assert model.objective_ <= search.fun * (1 + 1e-6)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.filterwarnings("ignore::shiftproof.CollapseWarning")
@pytest.mark.parametrize("radius", [0.1, 5])
def test_wasserstein_matches_a_conic_solver(name, radius):
    X, y = make_data(name, 60)
    coef = cp.Variable((2, 1))
    scores, price = X @ coef + cp.Variable(), radius * cp.norm(coef)
    if name == "squared_error":
        risk = cp.square(cp.norm(scores[:, 0] - y) / np.sqrt(60) + price)
    else:
        slope = {"huber": 1.35, "quantile": 0.8}.get(name, 1)
        risk = cp.sum(conic.row_losses(name, scores, y, quantile=0.8)) / 60 + slope * price
    expected = conic.solve(cp.Problem(cp.Minimize(risk + 5e-4 * cp.sum_squares(coef))))
    model = fit(name, X, y, shift=sp.Wasserstein(radius), alpha=1e-3)
    assert model.objective_ == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("shift", ["arks:1e-9", "wasserstein:1e-12", sp.Intersection("kl:0")])
def test_a_rare_separable_class_converges(shift):
    X = np.random.default_rng(0).normal(size=(400, 10))
    y = X[:, 0] >= np.sort(X[:, 0])[-2]
    model = sp.RobustClassifier(shift, max_iter=50).fit(X, y)
    plain = sp.RobustClassifier("kl:0").fit(X, y)
    assert model.objective_ == pytest.approx(plain.objective_, rel=2e-6)


def test_an_explicit_move_attains_the_wasserstein_objective():
    X, y = make_data("squared_error", 60)
    model = sp.RobustRegressor(shift="wasserstein:0.2", alpha=0).fit(X, y)
    moves = np.outer(model.predict(X) - y, model.coef_)
    moves *= 0.2 / np.sqrt(np.mean(np.sum(moves**2, axis=1)))
    assert np.mean((model.predict(X + moves) - y) ** 2) == pytest.approx(model.objective_)


@pytest.mark.parametrize("shift", ["wasserstein:0.02", "arks:0.1"])
def test_wide_data_gives_the_same_fit_without_a_factorisation(monkeypatch, shift):
    X = sparse.random_array((200, 300), density=0.05, rng=0, format="csr")
    y = X @ np.random.default_rng(0).normal(size=300) > 0
    direct = sp.RobustClassifier(shift=shift).fit(X, y)
    monkeypatch.setattr(program, "_MAX_DIRECT_COLUMNS", 0)
    iterative = sp.RobustClassifier(shift=shift).fit(X, y)
    assert iterative.objective_ == pytest.approx(direct.objective_, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "n_classes", "shift", "remedy"),
    [
        ("log_loss", 3, "sinkhorn:1", "OneVsRestClassifier"),
        ("hinge", 3, "holistic:0.1,noise=0.1", "OneVsRestClassifier"),
        ("huber", 2, "sinkhorn:1", "absolute_error"),
        ("log_loss", 2, "outlier-wasserstein:0.1", "hinge"),
        ("log_loss", 2, "mot:0.1,order=2", "order=1"),
        ("log_loss", 2, "wasserstein:0.1,fixed=0,1", "Leave one free"),
        ("log_loss", 2, "wasserstein:0.1,fixed=age", "a data frame"),
        ("hinge", 2, "outlier-wasserstein:0.1,spread=0.1", "allows no distribution"),
        ("squared_error", 2, sp.Wasserstein(1, order=1), "order=2"),
        ("log_loss", 2, sp.Wasserstein(1, order=2), "order=1"),
    ],
)
def test_a_missing_method_names_one_that_exists(name, n_classes, shift, remedy):
    with pytest.raises(sp.InputError, match=remedy):
        fit(name, *make_data(name, 30, n_classes=n_classes), shift=shift)


@pytest.mark.parametrize(
    ("name", "n_classes"), [("log_loss", 2), ("log_loss", 3), ("hinge", 3), ("huber", 2)]
)
def test_certificate_holds_under_attack(name, n_classes):
    X, y = make_data(name, 60, n_classes=n_classes)
    model = fit(name, X, y, shift="kl:0", alpha=1e-2)
    certificate = sp.certify(model, X, y, cost=0.09)
    loss = make_loss(name, n_classes=None if name == "huber" else n_classes)
    angles = np.linspace(0, 2 * np.pi, 90)
    moved = [X + 0.3 * np.array([np.cos(angle), np.sin(angle)]) for angle in angles]
    scores = [(rows @ np.atleast_2d(model.coef_).T + model.intercept_).T for rows in moved]
    attacked = np.max([loss.value(each, y) for each in scores], axis=0).mean()
    assert certificate.ordinary_risk < attacked <= certificate.risk < 1.35 * attacked


def test_certificate_formula():
    X, y = make_data("log_loss", 50)
    model = sp.RobustClassifier(shift="arks:0.5", alpha=0).fit(X, y)
    empirical = sp.certify(model, X, y, cost=0.2)
    population = sp.certify(model, X, y, cost=0.2, loss_ceiling=20, confidence=0.9)
    assert empirical.log_risk == pytest.approx(np.log(model.objective_) + 0.4)
    margin = 20 * np.sqrt(np.log(10) / 100)
    assert population.log_risk == pytest.approx(np.log(model.objective_ + margin) + 0.4)
    with pytest.raises(sp.InputError, match="holds for every row"):
        sp.certify(model, X, y, cost=0.2, loss_ceiling=0.1)


def test_scikit_learn_models_can_be_certified():
    X, y = make_data("log_loss", 50)
    labels = np.array(["a", "b"])[y]
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, labels)
    plain = -model.predict_log_proba(X)[np.arange(50), y].mean()
    assert sp.certify(model, X, labels, cost=0).risk == pytest.approx(plain)
    with pytest.raises(sp.InputError, match="plain linear"):
        sp.certify(PoissonRegressor().fit(X, y), X, y, cost=1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_squared_hinge_is_smoothed_as_a_search_finds(n_classes):
    X, y = make_data("hinge", 12, n_classes=n_classes)
    model = LinearSVC().fit(X, y)
    certificate = sp.certify(model, X, y, cost=0.1, bandwidth=0.5)
    moves = np.stack(np.meshgrid(*[np.linspace(-3, 3, 301)] * 2), axis=-1).reshape(-1, 2)
    hinge, smoothed = make_loss("hinge", n_classes=n_classes), []
    for row, label in zip(X, y, strict=True):
        scores = np.atleast_2d(model.decision_function(row + moves).T)
        losses = hinge.value(scores, np.full(len(moves), label)) ** 2
        smoothed.append(np.max(losses * np.exp(-np.sum(moves**2, axis=1) / 0.5)))
    assert certificate.smoothed_risk == pytest.approx(np.mean(smoothed), rel=1e-3)
    assert "squared_hinge" in str(certificate)


def test_a_loss_without_a_certificate_names_the_remedy():
    X, y = make_data("huber", 30)
    model = LinearSVR(max_iter=100_000, random_state=0).fit(X, y)
    with pytest.raises(sp.InputError, match="another loss="):
        sp.certify(model, X, y, cost=0.1)
    expected = huber(1.35, model.predict(X) - y).mean()  # not the model's epsilon of 0
    assert sp.certify(model, X, y, cost=0, loss="huber").risk == pytest.approx(expected, rel=1e-5)


def test_a_certificate_above_the_entropy_of_the_labels_is_vacuous():
    X, y = make_data("log_loss", 50)
    small, large = sp.certify(LogisticRegression().fit(X, y), X, y, cost=[1e-6, 100])
    shares = np.bincount(y) / 50
    assert small.trivial_risk == pytest.approx(-shares @ np.log(shares))
    assert (small.vacuous, large.vacuous) == (False, True)
    assert "Try a cost below" in str(large)


def test_several_costs_give_a_certificate_each():
    X, y = make_data("log_loss", 30)
    model, costs = LogisticRegression().fit(X, y), np.array([0.01, 0.5])
    assert sp.certify(model, X, y, cost=costs) == [sp.certify(model, X, y, cost=c) for c in costs]


@pytest.mark.parametrize("shift", ["wasserstein:1", "arks:1"])
def test_losses_alone_have_no_worst_case(shift):
    with pytest.raises(sp.InputError, match="certify"):
        sp.as_shift(shift).worst_case([1, 2])


def test_a_new_loss_is_not_taken_for_a_known_one():
    class Quartic(Squared):
        name = "quartic"

    with pytest.raises(sp.InputError, match="'quartic' has no closed form"):
        sp.KernelSmoothing(1).check_loss(Quartic())
