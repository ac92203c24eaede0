"""Plain logistic regressions, each set to the loosest tolerance that is as accurate as ours."""

import warnings
from functools import partial

from harness import best_times, remembered
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import shiftproof as sp

ALPHA = 1e-4
ACCURACY = 1e-6
TOLERANCES = [mantissa * 10.0**-power for power in range(3, 10) for mantissa in (3, 1)]


def scikit_learn(solver, X, y, tol=1e-4, max_iter=10_000):
    return LogisticRegression(
        C=1 / (ALPHA * len(y)), solver=solver, tol=tol, max_iter=max_iter
    ).fit(X, y)


def glum(X, y, tol):
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(family="binomial", alpha=ALPHA, gradient_tol=tol).fit(X, y)


def objective(model, X, y):
    shares = model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)
    return log_loss(y, shares) + ALPHA / 2 * (model.coef_**2).sum()


def scikit_learn_solvers(key, X, y):
    """Both solvers, calibrated, unless two Newton steps already outlast all of L-BFGS."""
    lbfgs = calibrated("lbfgs", key, X, y)

    def newton_is_hopeless():
        two_steps = partial(scikit_learn, "newton-cholesky", X, y, max_iter=2)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            times = best_times({"lbfgs": lbfgs, "newton": two_steps}, repeats=1)
        return times["newton"] > times["lbfgs"]

    if y.max() > 1 and remembered("peers", f"{key}-hopeless", newton_is_hopeless):
        return {"lbfgs": lbfgs}
    return {"lbfgs": lbfgs, "newton-cholesky": calibrated("newton-cholesky", key, X, y)}


def calibrated(name, key, X, y):
    """A callable that runs the peer ``name`` to a relative error of ``ACCURACY``."""
    fit = glum if name == "glum" else partial(scikit_learn, name)

    def loosest():
        best = objective(sp.RobustClassifier("kl:0", alpha=ALPHA, tol=1e-12).fit(X, y), X, y)
        return next(t for t in TOLERANCES if objective(fit(X, y, t), X, y) <= best * (1 + ACCURACY))

    return partial(fit, X, y, remembered("peers", f"{key}-{name}", loosest))
