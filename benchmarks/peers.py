"""Plain logistic regressions, each set to the loosest tolerance that is as accurate as ours."""

from functools import partial

from harness import remembered
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import shiftproof as sp

ALPHA = 1e-4
ACCURACY = 1e-6
TOLERANCES = [mantissa * 10.0**-power for power in range(3, 10) for mantissa in (3, 1)]


def scikit_learn(solver, X, y, tol=1e-4):
    return LogisticRegression(C=1 / (ALPHA * len(y)), solver=solver, tol=tol, max_iter=10_000).fit(
        X, y
    )


def glum(X, y, tol):
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(family="binomial", alpha=ALPHA, gradient_tol=tol).fit(X, y)


def objective(model, X, y):
    shares = model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)
    return log_loss(y, shares) + ALPHA / 2 * (model.coef_**2).sum()


def calibrated(name, key, X, y):
    """A callable that runs the peer ``name`` to a relative error of ``ACCURACY``."""
    fit = glum if name == "glum" else partial(scikit_learn, name)

    def loosest():
        best = objective(sp.RobustClassifier("kl:0", alpha=ALPHA, tol=1e-12).fit(X, y), X, y)
        return next(t for t in TOLERANCES if objective(fit(X, y, t), X, y) <= best * (1 + ACCURACY))

    return partial(fit, X, y, remembered("peers", f"{key}-{name}", loosest))
