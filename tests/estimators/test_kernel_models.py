"""Nonlinear models on a kernel."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import shiftproof as sp
from tests import conic, conic_kernels

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 2))
TARGET = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + 0.2 * rng.normal(size=40)
GROUP = np.arange(40) % 3
KERNEL = sp.Gaussian(1.0)
GRAM = KERNEL(X)
TARGETS = {
    "log_loss": 1 * (TARGET > 0.5),
    "squared_error": TARGET,
    "poisson": np.exp(TARGET).round(),
}


@pytest.mark.filterwarnings("ignore::shiftproof.ShiftproofWarning")
@parametrize_with_checks(
    [sp.RobustKernelClassifier(tol=1e-12), sp.RobustKernelRegressor(tol=1e-12)]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def fitted(shift, loss, **options):
    family = sp.RobustKernelClassifier if loss == "log_loss" else sp.RobustKernelRegressor
    model = family(shift, kernel=KERNEL, loss=loss, alpha=0.01, **options)
    return model.fit(X, TARGETS[loss], sample_group=GROUP)


@pytest.mark.filterwarnings("ignore::shiftproof.ConcentrationWarning")
@pytest.mark.parametrize("loss", TARGETS)
@pytest.mark.parametrize("shift", [sp.KL(0.1), sp.CVaR(0.7), sp.MMD(0.03, kernel=sp.Gaussian(2.0))])
def test_the_objective_matches_a_conic_solver(loss, shift):
    y, weights = TARGETS[loss], cp.Variable((40, 1))
    losses = conic.row_losses(loss, conic_kernels.root(GRAM) @ weights + cp.Variable(), y)
    # The shift compares the original columns, with the label or the standardised target.
    classes = loss == "log_loss"
    points = X if classes else np.column_stack([X, (y - y.mean()) / y.std()])
    risk, rules = conic_kernels.dual_risk(
        shift,
        losses,
        np.full(40, 1 / 40),
        lambda kernel: conic_kernels.kernel_matrix(kernel, points, y if classes else None, None),
    )
    best = conic.solve(cp.Problem(cp.Minimize(risk + 0.005 * cp.sum_squares(weights)), rules))
    assert fitted(shift, loss, by="sample").objective_ == pytest.approx(best, rel=1e-6)


def test_a_transport_shift_moves_rows_in_the_kernels_distance():
    weights = cp.Variable((40, 1))
    scores = conic_kernels.root(GRAM) @ weights + cp.Variable()
    mean = cp.sum(conic.row_losses("log_loss", scores, TARGETS["log_loss"])) / 40
    objective = mean + 0.02 * cp.norm(weights) + 0.005 * cp.sum_squares(weights)
    model = fitted("wasserstein:0.02", "log_loss", by="sample")
    assert model.objective_ == pytest.approx(conic.solve(cp.Problem(cp.Minimize(objective))), 1e-6)


def test_without_a_shift_the_models_are_kernel_ridge_and_the_support_vector_machine():
    new = rng.normal(size=(20, 2))
    gamma = -np.log(KERNEL([[0.0]], [[1.0]]).item())
    assert_allclose(rbf_kernel(X, gamma=gamma), GRAM, atol=1e-12)
    ridge = KernelRidge(alpha=0.005 * 40, kernel="rbf", gamma=gamma).fit(X, TARGET)
    model = fitted("kl:0", "squared_error", fit_intercept=False, tol=1e-12)
    assert_allclose(model.predict(new), ridge.predict(new), atol=1e-6)

    y = TARGETS["log_loss"]
    machine = SVC(C=1 / 0.4, gamma=gamma, tol=1e-9).fit(X, y)
    model = sp.RobustKernelClassifier("kl:0", kernel=KERNEL, loss="hinge", alpha=0.01, tol=1e-9)
    assert_allclose(
        model.fit(X, y).decision_function(new), machine.decision_function(new), atol=1e-3
    )


def test_fewer_landmarks_approach_the_exact_model_from_above():
    models = [fitted("kl:0.1", "squared_error", max_rank=rank) for rank in (5, 20, 40)]
    coarse, finer, exact = (model.objective_ for model in models)
    assert coarse > finer > exact > 0.9 * finer
    assert [len(model.landmarks_) for model in models] == [5, 20, 40]
    assert all((landmark == X).all(axis=1).any() for landmark in models[0].landmarks_)


def test_added_points_get_the_kernels_features():
    shift = sp.MMD(0.05, support=[[3.0, 3.0]], support_targets=[0.0])
    model = fitted(shift, "squared_error", by="sample")
    assert model.group_losses_[-1] == pytest.approx(model.predict([[3.0, 3.0]]).item() ** 2)


def test_a_path_gives_the_single_fits():
    model = sp.RobustKernelRegressor("kl:0.1", kernel=KERNEL, tol=1e-10)
    path = sp.fit_path(model, X, TARGET, alphas=[1, 0.01], sample_group=GROUP)
    assert_allclose(path[1].predict(X), fitted("kl:0.1", "squared_error").predict(X), atol=1e-2)
