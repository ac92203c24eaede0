"""Time Kernel DRO against a conic solver, and as the rows grow.

Usage: python benchmarks/kernel_speed.py [conic|growth]
"""

import sys
import warnings
from functools import partial

import cvxpy as cp
import numpy as np
from harness import best_times, publish

import shiftproof as sp

RADIUS, RANK, ALPHA = 0.01, 100, 1e-3


def make_data(n_rows, loss):
    """Five Gaussian features and a noisy linear target."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    target = X @ np.array([1.0, -1.0, 0.5, 0.5, 0.25]) + 0.5 * rng.normal(size=n_rows)
    return X, 1 * (target > 0) if loss in ("log_loss", "hinge") else target


def fit(X, y, loss):
    family = sp.RobustClassifier if loss in ("log_loss", "hinge") else sp.RobustRegressor
    with warnings.catch_warnings(action="ignore", category=sp.ConcentrationWarning):
        return family(sp.MMD(RADIUS, rank=RANK), loss=loss, alpha=ALPHA).fit(X, y)


def features_of(model, X, y):
    """The centred factor that the model used, rebuilt from its landmarks."""
    kernel, landmarks, *_ = model.majorant_.expansions[0]
    points = model.majorant_.space.encode(X, y)
    across = kernel(points.coordinates, landmarks.coordinates)
    among = kernel(landmarks.coordinates)
    if points.labels is not None:
        across *= points.labels[:, None] == landmarks.labels
        among *= landmarks.labels[:, None] == landmarks.labels
    features = np.linalg.solve(np.linalg.cholesky(among), across.T).T
    return features - features.mean(axis=0)


def conic(X, y, loss, features):
    coef, weights, level = cp.Variable(5), cp.Variable(features.shape[1]), cp.Variable()
    scores = X @ coef + cp.Variable()
    margins = cp.multiply(2 * y - 1, scores)
    losses = {
        "log_loss": cp.logistic(-margins),
        "hinge": cp.pos(1 - margins),
        "squared_error": cp.square(scores - y),
        "absolute_error": cp.abs(scores - y),
    }[loss]
    objective = level + RADIUS * cp.norm(weights) + ALPHA / 2 * cp.sum_squares(coef)
    problem = cp.Problem(cp.Minimize(objective), [losses - features @ weights <= level])
    return problem.solve(solver=cp.CLARABEL)


def against_conic():
    rows = []
    for loss in ("log_loss", "hinge", "squared_error", "absolute_error"):
        X, y = make_data(1000, loss)
        model = fit(X, y, loss)
        peer = partial(conic, X, y, loss, features_of(model, X, y))
        difference = abs(model.objective_ / peer() - 1)
        times = best_times({"ours": partial(fit, X, y, loss), "peer": peer}, repeats=3)
        ours, theirs = times["ours"], times["peer"]
        rows.append(
            [loss, f"{ours:.3f}", f"{theirs:.2f}", f"{theirs / ours:.0f}", f"{difference:.0e}"]
        )
    header = ["Loss", "shiftproof (s)", "CVXPY (s)", "Times faster", "Relative difference"]
    publish("kernel-conic", header, rows, note="1,000 rows at rank 100.")


def growth():
    rows = []
    for loss in ("log_loss", "squared_error"):
        runs = {n: partial(fit, *make_data(n, loss), loss) for n in (10_000, 100_000, 1_000_000)}
        small, middle, large = best_times(runs, repeats=2).values()
        seconds = [f"{time:.2f}" for time in (small, middle, large)]
        rows.append([loss, *seconds, f"{middle / small:.1f}", f"{large / middle:.1f}"])
    sizes = ["10,000 rows (s)", "100,000 (s)", "1,000,000 (s)"]
    publish(
        "kernel-growth", ["Loss", *sizes, "First ratio", "Second ratio"], rows, note="Rank 100."
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["conic", "growth"]:
        {"conic": against_conic, "growth": growth}[name]()
