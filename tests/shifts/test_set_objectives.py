"""The further sets against the papers' formulas, their own limits, and their worst cases."""

import numpy as np
import pytest
from scipy import integrate, optimize, sparse, stats
from scipy.special import rel_entr

import shiftproof as sp
from shiftproof._losses import make_loss
from shiftproof._solvers.program import solve as program
from shiftproof._solvers.sample import Sample
from tests import conic_sets
from tests.conic_kernels import estimator, make_data

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.ShiftproofWarning")

OUTLIERS = "outlier-wasserstein:0.1,outliers=0.1,spread=4"
HOLISTIC = "holistic:0.05,noise=0.1,corruption=0.1,outlier_noise=0.2"
CONVEX = [
    ("extremile:2.5", "hinge", 2),
    ("esrm:3", "absolute_error", 2),
    ("spectral:0,1,4", "log_loss", 3),
    ("wasserstein:0.1,fixed=0", "log_loss", 3),
    ("wasserstein:0.1", "hinge", 3),
    ("wasserstein:0.1+chi2:0.2", "squared_error", 2),
    ("mot:0.05", "log_loss", 2),
    ("mot:0.05,fixed=1", "squared_error", 2),
    ("mot:0.05,order=2,move_cost=2", "hinge", 2),
    (HOLISTIC, "absolute_error", 2),
    ("holistic:0,noise=0.1,corruption=0.1", "hinge", 2),
    (OUTLIERS, "hinge", 2),
    (OUTLIERS, "absolute_error", 2),
    ("marginal-cvar:0.3,cells=16,lipschitz=1", "squared_error", 2),
    ("marginal-cvar:0.3,cells=16,columns=2", "hinge", 2),
    ("conditional-cvar:0.5,floor=0.5", "absolute_error", 2),
    ("conditional-cvar:0.5,columns=2", "log_loss", 2),
]


def data(loss, n_classes=2, n_rows=16):
    X, y = make_data(loss, n_rows, n_features=3, n_classes=n_classes)
    X[:, 2] = X[:, 2].round()
    return X, y


def fit(shift, loss, X, y, weights=None, **options):
    options = {"by": "sample", "alpha": 1e-2} | options
    return estimator(loss, shift=shift, **options).fit(X, y, weights)


def losses_of(model, X, y):
    classes = getattr(model, "classes_", None)
    loss = make_loss(model.loss, n_classes=None if classes is None else len(classes))
    return loss.value((X @ np.atleast_2d(model.coef_).T + model.intercept_).T, y)


def risk_of(model):
    return model.objective_ - model.alpha / 2 * np.sum(model.coef_**2)


@pytest.mark.parametrize(("shift", "loss", "n_classes"), CONVEX)
@pytest.mark.parametrize("degenerate", [False, True])
def test_the_objective_matches_a_conic_solver(shift, loss, n_classes, degenerate):
    X, y = data(loss, n_classes)
    if degenerate:  # repeated rows, a repeated column, and targets that are noise
        X, y = np.tile(X[:8, [0, 0, 2]], (2, 1)), np.tile(y[-8:], 2)
    problem = conic_sets.Linear(X, y, loss)
    expected = problem.minimum(conic_sets.risk(sp.as_shift(shift), problem), 1e-2)
    assert fit(shift, loss, X, y).objective_ == pytest.approx(expected, rel=1e-6)


def test_a_move_on_top_of_groups_matches_a_conic_solver():
    X, y = data("log_loss", 3)
    shift = sp.Composed("wasserstein:0.1", "kl:0.5")
    problem = conic_sets.Linear(X, y, "log_loss", groups=y)
    expected = problem.minimum(conic_sets.risk(shift, problem), 1e-2)
    assert fit(shift, "log_loss", X, y, by="auto").objective_ == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("shift", "loss", "n_classes"), [*CONVEX, ("trim:0.1+kl:0.1", "huber", 2)])
def test_weights_are_repeated_rows_also_in_a_sparse_matrix(shift, loss, n_classes):
    X, y = data(loss, n_classes)
    counts = np.arange(16) % 4
    weighted = fit(shift, loss, sparse.csr_array(X), y, counts)
    repeated = fit(shift, loss, X.repeat(counts, axis=0), y.repeat(counts))
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=2e-6)


@pytest.mark.parametrize(
    ("shift", "simpler", "loss"),
    [
        *((text, "kl:0", "hinge") for text in ["extremile:1", "esrm:0", "spectral:2,2", "mot:0"]),
        *((text, "kl:0", "hinge") for text in ["marginal-cvar:1", "conditional-cvar:1"]),
        *((text, "kl:0", "hinge") for text in ["sinkhorn:1e-9", "holistic:0", "mot:1e-14"]),
        ("outlier-wasserstein:0,outliers=0", "kl:0", "hinge"),
        ("outlier-wasserstein:0.1,outliers=0,spread=1e5", "wasserstein:0.1", "hinge"),
        ("outlier-wasserstein:0,outliers=0.2,spread=100", "cvar:0.8", "hinge"),
        ("spectral:0,0,0,1", "cvar:0.25", "squared_error"),
        ("trim:0+kl:0.1", "kl:0.1", "log_loss"),
        ("marginal-cvar:0.5,cells=16", "cvar:0.5", "squared_error"),
        ("marginal-cvar:0.5,cells=16,lipschitz=1e-9", "kl:0", "squared_error"),
        ("wasserstein:0+kl:0.1", "kl:0.1", "log_loss"),
        ("wasserstein:1e-9+kl:0.1", "kl:0.1", "log_loss"),
        ("arks:0.2+kl:0", "arks:0.2", "log_loss"),
        ("sinkhorn:1e-9+cvar:0.8", "cvar:0.8", "squared_error"),
        ("mot:0.1,move_cost=1e9", "kl:0.1", "log_loss"),
        ("mot:0.01,reweight_cost=1e7", "wasserstein:0.1", "squared_error"),
        ("holistic:0.1", "reverse-kl:0.1", "log_loss"),
        ("holistic:0,corruption=0.1", "tv:0.1", "log_loss"),
        ("holistic:0,noise=0.1", "wasserstein:0.1", "absolute_error"),
    ],
)
def test_a_set_reduces_to_its_parts(shift, simpler, loss):
    X, y = data(loss)
    expected = fit(simpler, loss, X, y).objective_
    assert fit(shift, loss, X, y).objective_ == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("loss", ["log_loss", "hinge", "squared_error", "quantile"])
def test_sinkhorn_matches_quadrature_and_is_minimal(loss):
    X, y = data(loss, n_rows=6)
    shift = sp.Sinkhorn(0.3, blur=0.8)
    model = fit(shift, loss, X, y)
    judged = make_loss(loss, n_classes=2 if hasattr(model, "classes_") else None)
    coef, noise = np.atleast_2d(model.coef_), np.linspace(-14, 14, 20_001)
    scores = (X @ coef.T + model.intercept_) + 0.24 * np.linalg.norm(coef) * noise
    losses = judged.value(scores.reshape(1, -1), y.repeat(len(noise))).reshape(6, -1)

    def dual(heat):
        moments = integrate.trapezoid(np.exp(losses / heat + stats.norm.logpdf(noise)), noise)
        return heat * (0.5 / 0.8**2 + np.log(moments).mean())

    with np.errstate(over="ignore"):
        expected = optimize.minimize_scalar(dual, bounds=(0.02, 5), options={"xatol": 1e-7}).fun
    assert risk_of(model) == pytest.approx(expected, rel=1e-6)
    for step in np.random.default_rng(0).normal(size=(3, 1, 3)) / 50:
        risk = shift.linear_risk(Sample(X, y), judged, coef + step, np.atleast_1d(model.intercept_))
        assert risk + 5e-3 * np.sum((coef + step) ** 2) > model.objective_


def test_a_sharp_sinkhorn_ball_is_a_wasserstein_ball():
    X, y = data("squared_error")
    shifts = "sinkhorn:0.1,blur=0.01", "wasserstein:0.1"
    blurred, sharp = (fit(shift, "squared_error", X, y).objective_ for shift in shifts)
    assert sharp < blurred < sharp * (1 + 1e-4)


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
def test_kernel_smoothing_over_three_classes_is_a_close_bound(loss):
    X, y = make_data(loss, 12, n_classes=3)
    model = fit("arks:0.3", loss, X, y)
    moves = np.stack(np.meshgrid(*[np.linspace(-2, 2, 101)] * 2), axis=-1).reshape(-1, 2)
    kernel = np.exp(-np.sum(moves**2, axis=1) / 0.3)
    searched = [
        np.max(losses_of(model, row + moves, np.full(len(moves), label)) * kernel)
        for row, label in zip(X, y, strict=True)
    ]
    assert np.mean(searched) <= risk_of(model) < 1.3 * np.mean(searched)


def test_many_classes_give_the_same_fit_without_a_factorisation(monkeypatch):
    X, y = data("log_loss", 3)
    direct = fit("wasserstein:0.1+kl:0.1", "log_loss", X, y)
    monkeypatch.setattr(program, "_MAX_DIRECT_COLUMNS", 0)
    iterative = fit("wasserstein:0.1+kl:0.1", "log_loss", X, y)
    assert iterative.objective_ == pytest.approx(direct.objective_, rel=1e-6)


@pytest.mark.parametrize(
    ("shift", "loss"),
    [
        ("wasserstein:0.1,fixed=0", "hinge"),
        ("wasserstein:0.1+kl:0.1", "squared_error"),
        ("mot:0.05", "absolute_error"),
        ("mot:0.05", "squared_error"),
        ("mot:0.05,order=2", "hinge"),
        ("holistic:0.05,noise=0.1", "log_loss"),
        ("holistic:0,noise=0.1,corruption=0.1,outlier_noise=0.2", "absolute_error"),
        (OUTLIERS, "hinge"),
        (OUTLIERS, "absolute_error"),
    ],
)
def test_the_moved_rows_are_allowed_and_attain_the_worst_case(shift, loss):
    X, y = data(loss)
    model = fit(shift, loss, X, y)
    worst = sp.worst_case_rows(model, X, y)
    mass, origins = worst.probabilities, worst.origins
    assert mass.sum() == pytest.approx(1)
    assert worst.risk == pytest.approx(risk_of(model), rel=1e-6)
    assert mass @ losses_of(model, worst.X, worst.y) == pytest.approx(worst.risk, rel=1e-4)
    distances = np.hypot(np.linalg.norm(worst.X - X[origins], axis=1), worst.y - y[origins])
    mix = np.bincount(origins, mass, 16)
    divergence = rel_entr(mix, 1 / 16).sum()
    match model.shift_:
        case sp.Wasserstein():
            assert np.array_equal(worst.X[:, 0], X[origins, 0])
            used = [mass @ distances / 0.1]
        case sp.Composed():
            used = [mass @ distances**2 / 0.01, divergence / 0.1]
        case sp.MOT(order=order):
            power = order or (2 if loss == "squared_error" else 1)
            used = [(mass @ distances**power + divergence) / 0.05]
        case sp.Holistic(radius=0):
            stayed = np.bincount(origins, mass * (distances < 0.1001), 16)
            used = [distances.max() / 0.2, np.maximum(1 / 16 - stayed, 0).sum() / 0.1]
        case sp.Holistic():
            used = [distances.max() / 0.1, rel_entr(1 / 16, mix).sum() / 0.05]
        case sp.OutlierWasserstein():
            before, after = np.column_stack([X, y]), np.column_stack([worst.X, worst.y])
            centred = after - np.quantile(before, 0.5, axis=0, method="inverted_cdf")
            squares = np.sum(centred[:, : 3 if loss == "hinge" else 4] ** 2, axis=1)
            used = [mass @ distances / 0.1, mass @ squares / 4**2, mix.max() * 16 * 0.9]
    assert max(used) <= 1 + 1e-3


def test_a_worst_case_that_is_only_approached_has_no_rows():
    X, y = data("log_loss")
    for shift in ["wasserstein:0.1", "sinkhorn:0.1", "kl:0.1"]:
        with pytest.raises(sp.InputError, match=r"holistic:|wasserstein:"):
            sp.worst_case_rows(fit(shift, "log_loss", X, y), X, y)


@pytest.mark.parametrize("shift", ["esrm:2", "marginal-cvar:0.4", "conditional-cvar:0.5"])
def test_the_worst_mix_is_allowed_and_attains_the_objective(shift):
    X, y = data("squared_error", n_rows=40)
    model = fit(shift, "squared_error", X, y)
    mix, losses = model.worst_case_probabilities_, losses_of(model, X, y)
    assert mix @ losses == pytest.approx(risk_of(model), rel=1e-4)
    audited = sp.audit(losses=losses, X=X, shift=shift, by="sample").worst_case_risk
    assert audited == pytest.approx(risk_of(model), rel=1e-6)
    match model.shift_:
        case sp.ExponentialSpectral():
            assert model.shift_.contains(mix, np.ones(40))
        case sp.MarginalCVaR():
            assert 40 * mix.max() <= 1 / 0.4 + 1e-6
        case sp.ConditionalCVaR():
            assert 40 * mix.max() <= 2 + 1e-4
            np.testing.assert_allclose(mix @ X, X.mean(axis=0), atol=1e-3)
