"""Kernel DRO's distance from a conic solver, and what a low rank costs.

Usage: python benchmarks/kernel_accuracy.py
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
from harness import publish, remembered

import shiftproof as sp

sys.path.append(str(Path(__file__).parents[1]))
from tests import conic_kernels as reference

ALPHA = 1e-4
LOSSES = [
    *((loss, n_classes) for loss in ("log_loss", "hinge") for n_classes in (2, 3)),
    *((loss, 2) for loss in ("squared_error", "absolute_error", "huber", "quantile")),
]


def compare(shift, loss, n_classes, n_rows, by):
    """Relative differences from the conic optimum, and between our primal and dual values."""
    X, y = reference.make_data(loss, n_rows, n_classes=n_classes)
    bands = np.argsort(np.argsort(X[:, 1])) * 6 // n_rows
    model = reference.estimator(loss, shift=shift, by=by, alpha=ALPHA)
    model.fit(X, y, sample_group=bands)
    groups = bands if by == "group" else None
    try:
        optimum = reference.linear_optimum(X, y, shift=shift, loss=loss, alpha=ALPHA, groups=groups)
    except cp.SolverError:
        return None
    return abs(model.objective_ / optimum - 1), np.ptp(model.bracket_) / model.objective_


def accuracy():
    rows = []
    for number, shift in enumerate(reference.COMBINATIONS):
        cases = [
            remembered(
                "kernel-accuracy",
                f"{number}-{loss}-{n_classes}-{by}",
                partial(compare, shift, loss, n_classes, 300 if number == 0 else 100, by),
            )
            for loss, n_classes in LOSSES
            for by in ("sample", "group")
        ]
        solved = np.array([case for case in cases if case is not None])
        largest = [f"{value:.0e}" for value in solved.max(axis=0)]
        rows.append(
            [f"`{shift}`", 300 if number == 0 else 100, f"{len(solved)} of {len(cases)}", *largest]
        )
    header = ["Shift", "Rows", "Solved by Clarabel", "From Clarabel", "Primal from dual"]
    publish("kernel-accuracy", header, rows, note="The largest relative differences.")


def ranks():
    rows = []
    for n_features in (2, 5, 20):
        X, y = reference.make_data("log_loss", 1000, n_features=n_features)
        fits = [
            sp.RobustClassifier(sp.MMD(0.01, rank=rank), alpha=1e-3).fit(X, y)
            for rank in (100, 300, None, 1000)
        ]
        objectives = [f"{fit.objective_:.4f}" for fit in fits]
        rows.append([n_features, *objectives, fits[2].rank_ or "exact"])
    header = ["Features", "Rank 100", "Rank 300", "Default", "Exact", "Default's rank"]
    publish("kernel-rank", header, rows, note="Optimal objectives; a constant model has 0.6931.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", sp.ConcentrationWarning)
    warnings.simplefilter("ignore", sp.CollapseWarning)
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    ranks()
    accuracy()
