"""The further shifts' objectives beside CVXPY on the papers' formulas."""

import warnings

import cvxpy as cp
import numpy as np
from harness import publish

import shiftproof as sp
from tests import conic_sets
from tests.conic_kernels import estimator, make_data

PIECEWISE = [("hinge", 2), ("absolute_error", 2)]
BINARY = [*PIECEWISE, ("log_loss", 2), ("squared_error", 2)]
EVERY = [*BINARY, ("log_loss", 3), ("hinge", 3)]
SHIFTS = {
    "extremile:2.5": EVERY,
    "esrm:3": BINARY,
    "spectral:0,1,4": BINARY,
    "outlier-wasserstein:0.1,outliers=0.1,spread=4": PIECEWISE,
    "marginal-cvar:0.3,cells=24,lipschitz=1": EVERY,
    "conditional-cvar:0.5,floor=0.5": EVERY,
    "wasserstein:0.1,fixed=0": EVERY,
    "wasserstein:0.1+kl:0.2": BINARY,
    "mot:0.05": EVERY,
    "mot:0.05,order=2": PIECEWISE,
    "holistic:0.05,noise=0.1,corruption=0.05,outlier_noise=0.2": BINARY,
}


def problems(loss, n_classes):
    """Random rows; repeated rows and columns with shuffled targets; and an exact fit."""
    X, y = make_data(loss, 24, n_features=3, n_classes=n_classes, seed=1)
    yield X, y
    yield (
        np.tile(X[:12, [0, 0, 2]], (2, 1)),
        np.tile(np.random.default_rng(0).permutation(y[:12]), 2),
    )
    separable = np.argsort(np.argsort(X[:, 0])) * n_classes // 24
    yield X, X @ [0.3, 0.5, 0] if loss.endswith("error") else separable


def error(shift, loss, X, y):
    """Our objective minus Clarabel's, or None where Clarabel fails."""
    model = conic_sets.Linear(X, y, loss)
    risk = conic_sets.risk(sp.as_shift(shift), model) + 5e-3 * cp.sum_squares(model.coef)
    problem = cp.Problem(cp.Minimize(risk), model.rules)
    limits = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-9)
    try:
        problem.solve(solver=cp.CLARABEL, max_step_fraction=0.8, **limits)
    except cp.SolverError:
        return None
    ours = estimator(loss, shift=shift, by="sample", alpha=1e-2).fit(X, y).objective_
    return (ours - problem.solution.opt_val) / max(problem.solution.opt_val, 0.01)


def main():
    warnings.simplefilter("ignore")
    rows = []
    for shift, losses in SHIFTS.items():
        errors = [error(shift, loss, *rows) for loss, k in losses for rows in problems(loss, k)]
        solved = [abs(each) for each in errors if each is not None]
        rows.append([f"`{shift}`", len(solved), f"{max(solved):.0e}"])
    note = "Differences are relative to the objective, or to 0.01 if that is larger."
    publish("sets-accuracy", ["Shift", "Problems", "Largest difference"], rows, note=note)


if __name__ == "__main__":
    main()
