"""The same problems written for CVXPY, as independent truth for tests and benchmarks."""

import cvxpy as cp
import numpy as np
from scipy.special import xlogy

import shiftproof as sp


def solve(problem):
    """The optimal value, at tolerances well below those that the tests ask for."""
    for tolerance, step in [(1e-10, 0.99), (1e-10, 0.8), (1e-9, 0.6), (1e-8, 0.9)]:
        limits = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], tolerance)
        try:
            problem.solve(solver=cp.CLARABEL, max_step_fraction=step, **limits)
        except cp.SolverError:
            continue
        if problem.status == cp.OPTIMAL:
            return problem.value
    problem.solve(solver=cp.SCS, eps=1e-10, max_iters=500_000)  # slower, but it rarely stalls
    assert problem.status == cp.OPTIMAL
    return problem.value


def worst_risk(shift, losses, p):
    """The primal: a maximum over the mixes, with each set written as it is defined."""
    q = cp.Variable(len(p), nonneg=True)
    match shift:
        case sp.KL(radius):
            allowed = [cp.sum(cp.rel_entr(q, p)) <= radius]
        case sp.ChiSquare(radius):
            allowed = [cp.norm((q - p) / np.sqrt(p)) <= np.sqrt(radius)]
        case sp.Hellinger(radius):
            allowed = [2 - 2 * np.sqrt(p) @ cp.sqrt(q) <= radius]
        case sp.ReverseKL(radius):
            allowed = [cp.sum(cp.rel_entr(p, q)) <= radius]
        case sp.TotalVariation(radius):
            allowed = [cp.norm1(q - p) / 2 <= radius]
        case sp.CVaR(fraction):
            allowed = [q <= p / fraction]
        case sp.WorstGroup():
            allowed = []
    return solve(cp.Problem(cp.Maximize(q @ losses), [cp.sum(q) == 1, *allowed]))


def dual_risk(shift, losses, p):
    """The dual: an expression to minimise, and its constraints, for convex ``losses``."""
    if shift.is_plain:
        return p @ losses, []
    level, price, extra = cp.Variable(), cp.Variable(nonneg=True), cp.Variable(len(p))
    excess, prices = cp.Variable(len(p)), price * np.ones(len(p))
    rules = [excess >= losses - level]
    match shift:
        case sp.KL(radius):
            cone = cp.ExpCone(excess, prices, extra)
            return level + price * (radius - 1) + p @ extra, [*rules, cone]
        case sp.ChiSquare(radius):
            size = cp.norm(cp.multiply(np.sqrt(p), excess))
            return level + np.sqrt(1 + radius) * size, [*rules, excess >= 0]
        case sp.Hellinger(radius):
            cone = cp.SOC(extra - excess, cp.vstack([2 * prices, extra + excess]), axis=0)
            return level + price * (radius - 2) + p @ extra, [*rules, cone]
        case sp.ReverseKL(radius):
            return level + price * (radius - 1) + p @ cp.rel_entr(prices, -excess), rules
        case sp.TotalVariation(radius):
            return level + price * radius + p @ excess, [*rules, excess >= 0, excess <= price]
        case sp.CVaR(fraction):
            return level + p @ excess / fraction, [*rules, excess >= 0]
        case sp.WorstGroup():
            return cp.max(losses), []


def deviances(power, logs, y):
    """Each row's unit deviance, for the logarithms of the predictions."""
    if power == 1:
        return 2 * (xlogy(y, y) - cp.multiply(y, logs) - y + cp.exp(logs))
    if power == 2:
        return 2 * (logs - np.log(y) + cp.multiply(y, cp.exp(-logs)) - 1)
    a, b = 1 - power, 2 - power
    return 2 * (y**b / (a * b) + cp.multiply(-y / a, cp.exp(a * logs)) + cp.exp(b * logs) / b)


def row_losses(loss, scores, y, *, epsilon=1.35, quantile=0.5, power=1.5):
    """Each row's loss, for scores of shape (n, K)."""
    if scores.shape[1] > 1:
        onehot = np.eye(scores.shape[1])[y]
        own = cp.sum(cp.multiply(onehot, scores), axis=1)
        if loss == "hinge":
            return cp.max(scores + 1 - onehot, axis=1) - own
        return cp.log_sum_exp(scores, axis=1) - own
    if loss in ("poisson", "gamma", "tweedie"):
        return deviances({"poisson": 1, "gamma": 2}.get(loss, power), scores[:, 0], y)
    margin, residual = cp.multiply(2 * y - 1, scores[:, 0]), y - scores[:, 0]
    return {
        "log_loss": cp.logistic(-margin),
        "hinge": cp.pos(1 - margin),
        "squared_error": cp.square(residual),
        "absolute_error": cp.abs(residual),
        "huber": cp.huber(residual, epsilon) / 2,
        "quantile": cp.maximum(quantile * residual, (quantile - 1) * residual),
    }[loss]


def linear_problem(
    X,
    y,
    groups,
    *,
    shift,
    loss,
    alpha,
    weights=None,
    fit_intercept=True,
    l1_ratio=0,
    signs=None,
    **shape,
):
    """The estimators' objective. ``groups`` holds codes, or is None for one group per row."""
    n_scores = y.max() + 1 if loss in ("log_loss", "hinge") and y.max() > 1 else 1
    coef = cp.Variable((X.shape[1], n_scores))
    scores = X @ coef
    if fit_intercept:
        scores = scores + np.ones((len(y), 1)) @ cp.Variable((1, n_scores))
    losses = row_losses(loss, scores, y, **shape)
    p = np.ones(len(y)) if weights is None else weights
    if groups is not None:
        members = (groups == np.unique(groups)[:, None]) * p
        p = members.sum(axis=1)
        losses = (members / p[:, None]) @ losses
    risk, rules = dual_risk(shift, losses, p / p.sum())
    return penalised(risk, rules, coef, alpha, l1_ratio, signs)


def penalised(risk, rules, coef, alpha, l1_ratio=0, signs=None):
    """The problem of minimising a risk plus the elastic net, under bounds on signs."""
    penalty = alpha * (1 - l1_ratio) / 2 * cp.sum_squares(coef)
    if l1_ratio:
        penalty += alpha * l1_ratio * cp.sum(cp.abs(coef))
    if signs is not None:
        rules = [*rules, cp.multiply(signs, coef[:, 0]) >= 0]
    return cp.Problem(cp.Minimize(risk + penalty), rules)
