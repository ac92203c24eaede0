"""The deviances, the lasso and bounds on signs under the further shifts, against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest

import shiftproof as sp
from tests import conic, conic_sets

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.ConcentrationWarning")

ALPHA, N_ROWS = 0.05, 20
DEVIANCES = [{"loss": loss} for loss in ("poisson", "gamma", "tweedie")]
PENALTIES = [
    {"loss": "squared_error", "l1_ratio": 1},
    {"loss": "absolute_error", "l1_ratio": 0.5},
    {"loss": "poisson", "l1_ratio": 0.5, "signs": np.array([1, 1, 0])},
]


def each(variants):
    return pytest.mark.parametrize(
        "options", variants, ids=lambda options: "-".join([options["loss"], *list(options)[1:]])
    )


def amounts(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 3))
    X[:, 2] = X[:, 2].round()
    mean = np.exp(0.8 + X @ [0.5, -0.4, 0])
    return X, rng.gamma(2, mean / 2) if loss == "gamma" else rng.poisson(mean).astype(float)


def fit(shift, X, y, options):
    return sp.RobustRegressor(shift, by="sample", alpha=ALPHA, **options).fit(X, y)


def optimum(shift, X, y, options):
    problem = conic_sets.Linear(X, y, options["loss"])
    risk = conic_sets.risk(sp.as_shift(shift), problem)
    return problem.minimum(risk, ALPHA, options.get("l1_ratio", 0), options.get("signs"))


def check(shift, options):
    X, y = amounts(options["loss"])
    expected = optimum(shift, X, y, options)
    assert fit(shift, X, y, options).objective_ == pytest.approx(expected, rel=1e-6)


@each(DEVIANCES + PENALTIES)
@pytest.mark.parametrize("shift", ["extremile:2.5", "esrm:3", "spectral:0,1,4"])
def test_spectral_shifts(shift, options):
    check(shift, options)


@each(DEVIANCES)
@pytest.mark.parametrize("shift", ["hellinger:0.05", "reverse-kl:0.1", "worst"])
def test_further_divergences(shift, options):
    check(shift, options)


@each(DEVIANCES)
@pytest.mark.parametrize(
    "shift",
    [
        "marginal-cvar:0.3,cells=20,lipschitz=1",
        "marginal-cvar:0.3,cells=20,columns=2",
        "conditional-cvar:0.5,floor=0.5",
        "conditional-cvar:0.5,columns=2",
    ],
)
def test_covariate_shifts(shift, options):
    check(shift, options)


@each(DEVIANCES + PENALTIES)
def test_a_trimmed_fit_is_the_optimum_on_the_rows_of_least_loss(options):
    X, y = amounts(options["loss"])
    y[:2] += 40
    model = fit("trim:0.1+kl:0.1", X, y, options)
    scores = cp.Constant((X @ model.coef_ + model.intercept_)[:, None])
    kept = np.argsort(conic.row_losses(options["loss"], scores, y).value)[:-2]
    assert sorted(kept) == list(range(2, N_ROWS))
    assert model.objective_ == pytest.approx(optimum("kl:0.1", X[kept], y[kept], options), rel=1e-6)


@each(DEVIANCES)
def test_satisficing_finds_the_radius_whose_optimum_is_the_limit(options):
    X, y = amounts(options["loss"])
    limit = optimum("kl:0.3", X, y, options)
    model = fit(sp.Satisficing(limit, "kl:0.05"), X, y, options)
    assert model.objective_ == pytest.approx(limit, rel=1e-6)
    assert optimum(model.fitted_shift_, X, y, options) == pytest.approx(limit, rel=1e-6)
