"""The papers' formulas of the sets beyond divergences and kernels, written for CVXPY."""

from itertools import combinations

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist

import shiftproof as sp
from tests import conic

SLOPES = {"huber": 1.35, "quantile": 0.5}


class Linear:
    """A linear model's variables, and the constraints gathered for it."""

    def __init__(self, X, y, loss, weights=None, groups=None):
        self.X, self.y, self.loss, self.groups = X, y, loss, groups
        self.n = len(y)
        self.p = np.full(self.n, 1 / self.n) if weights is None else weights / weights.sum()
        self.for_classes = loss in ("log_loss", "hinge")
        n_scores = y.max() + 1 if self.for_classes and y.max() > 1 else 1
        self.coef = cp.Variable((X.shape[1], n_scores))
        self.intercept = cp.Variable((1, n_scores))
        self.scores = X @ self.coef + np.ones((self.n, 1)) @ self.intercept
        self.losses = conic.row_losses(loss, self.scores, y)
        self.rules = []

    def above(self, expression):
        """A new variable that is at least the expression."""
        variable = cp.Variable(expression.shape)
        self.rules.append(variable >= expression)
        return variable

    def norm(self, fixed):
        coef = self.coef[np.delete(np.arange(self.X.shape[1]), list(fixed))]
        if coef.shape[1] == 1:
            return cp.norm(coef[:, 0])
        pairs = combinations(range(coef.shape[1]), 2)
        return cp.max(cp.hstack([cp.norm(coef[:, k] - coef[:, j]) for k, j in pairs]))

    def pieces(self):
        """The slope and the offset of each affine piece of the loss."""
        if self.loss == "hinge":
            return [(np.zeros(self.n), np.zeros(self.n)), (1.0 - 2 * self.y, np.ones(self.n))]
        slope = np.full(self.n, SLOPES.get(self.loss, 1.0))
        return [(slope, -slope * self.y), (-slope, slope * self.y)]

    def worst_mean(self, shift, losses):
        p = self.p
        if self.groups is not None:
            members = (self.groups == np.unique(self.groups)[:, None]) * p
            p = members.sum(axis=1)
            losses = (members / p[:, None]) @ losses
        risk, rules = conic.dual_risk(shift, losses, p)
        self.rules += rules
        return risk

    def minimum(self, risk, alpha, l1_ratio=0, signs=None):
        return conic.solve(conic.penalised(risk, self.rules, self.coef, alpha, l1_ratio, signs))


def spectrum(shift, n):
    """The weights of n sorted losses, from the smallest up."""
    edges = np.arange(n + 1) / n
    match shift:
        case sp.Extremile(draws):
            return np.diff(edges**draws)
        case sp.ExponentialSpectral(aversion):
            return np.diff(np.exp(aversion * (edges - 1))) / (1 - np.exp(-aversion))
    steps = np.repeat(shift.spectrum, n).reshape(n, -1).sum(axis=1)
    return steps / steps.sum()


def risk(shift, model):
    """The worst case, as an expression to minimise."""
    match shift:
        case sp.Extremile() | sp.ExponentialSpectral() | sp.Spectral():
            return cp.dotsort(model.above(model.losses), spectrum(shift, model.n))
        case sp.Wasserstein():
            return _wasserstein(shift, sp.KL(0), model)
        case sp.Composed(move, mix):
            return _wasserstein(move, mix, model)
        case sp.MOT():
            return _mot(shift, model)
        case sp.Holistic():
            return _holistic(shift, model)
        case sp.OutlierWasserstein():
            return _outliers(shift, model)
        case sp.MarginalCVaR():
            return _marginal(shift, model)
        case sp.ConditionalCVaR():
            return _conditional(shift, model)
    return model.worst_mean(shift, model.losses)


def _wasserstein(shift, mix, model):
    price = shift.radius * model.norm(shift.fixed)
    if model.loss != "squared_error":
        return model.worst_mean(mix, model.losses) + SLOPES.get(model.loss, 1) * price
    # (√A + b)² is the least A/(1 − t) + b²/t, and the worst mean is homogeneous.
    share = cp.Variable()
    errors = [cp.quad_over_lin(error, 1 - share) for error in model.scores[:, 0] - model.y]
    return model.worst_mean(mix, cp.hstack(errors)) + cp.quad_over_lin(model.above(price), share)


def _mot(shift, model):
    price, level, mass = cp.Variable(nonneg=True), cp.Variable(), cp.Variable(model.n)
    norm, toll, score = model.above(model.norm(shift.fixed)), price * shift.move_cost, model.scores
    if model.loss == "squared_error":
        spare = 1 - cp.quad_over_lin(norm, toll)
        losses = cp.hstack([cp.quad_over_lin(error, spare) for error in score[:, 0] - model.y])
    elif shift.order == 2:
        gain = cp.quad_over_lin(norm, 4 * toll)
        sides = [cp.multiply(k, score[:, 0]) + b + k**2 * gain for k, b in model.pieces()]
        losses = cp.maximum(*sides)
    else:
        losses = model.losses
        model.rules.append(SLOPES.get(model.loss, 1) * norm <= toll)
    heat = price * shift.reweight_cost
    cone = cp.ExpCone(model.above(losses) - level, heat * np.ones(model.n), mass)
    model.rules += [cone, model.p @ mass <= heat]
    return price * shift.radius + level


def _holistic(shift, model):
    def inflated(distance):
        if distance == 0:
            return model.losses
        reach = distance * model.above(model.norm(shift.fixed))
        sides = [conic.row_losses(model.loss, model.scores + k * reach, model.y) for k in (1, -1)]
        return cp.maximum(*sides)

    losses = model.above(inflated(shift.noise))
    worst = model.above(cp.max(inflated(shift.outlier_noise or shift.noise)))
    price, fee, level = cp.Variable(nonneg=True), cp.Variable(nonneg=True), cp.Variable()
    if shift.radius == 0:
        return model.p @ cp.maximum(losses, worst - fee) + fee * shift.corruption
    stay = cp.rel_entr(price * np.ones(model.n), level - losses)
    each = cp.maximum(stay, cp.rel_entr(price, level - worst) - fee)
    return model.p @ each + price * (shift.radius - 1) + fee * shift.corruption + level


def _outliers(shift, model):
    """Each piece's slope is split between the bound on the spread and the transport cost."""
    rows = model.X if model.for_classes else np.column_stack([model.X, model.y])
    slope = model.coef[:, 0] if model.for_classes else cp.hstack([model.coef[:, 0], -1])
    centre = np.quantile(rows, 0.5, axis=0, weights=model.p, method="inverted_cdf")
    pull, price, level = cp.Variable(nonneg=True), cp.Variable(nonneg=True), cp.Variable()
    excess = cp.Variable(model.n, nonneg=True)
    for k, offset in model.pieces():
        inner, height = cp.Variable(rows.shape), cp.Variable(model.n)
        outer = cp.outer(k, slope) - inner
        constant = k * model.intercept[0, 0] + offset * model.for_classes
        top = constant + inner @ centre + height + cp.sum(cp.multiply(rows, outer), axis=1)
        cone = cp.SOC(height + pull, cp.hstack([inner, (height - pull)[:, None]]), axis=1)
        model.rules += [excess >= top - level, cone]
        model.rules += [cp.norm(outer, axis=1) <= price] if shift.radius else [inner == 0]
        if not shift.radius:
            model.rules[-3] = excess >= top - height - pull * ((rows - centre) ** 2).sum(1) - level
    tail = model.p @ excess / (1 - shift.outliers)
    return pull * shift.spread**2 + price * shift.radius + level + tail


def _marginal(shift, model):
    """Loss may flow between any two rows, at a price for the distance."""
    points = model.X[:, list(shift.columns or range(model.X.shape[1]))]
    distances = cdist(points, points)
    flows, level = cp.Variable(distances.shape, nonneg=True), cp.Variable()
    net = (cp.sum(flows, axis=1) - cp.sum(flows, axis=0)) / model.p
    if shift.lipschitz is None:
        model.rules.append(flows[distances > 0] == 0)
    toll = (shift.lipschitz or 0) * cp.sum(cp.multiply(distances, flows))
    return level + model.p @ cp.pos(model.losses - net - level) / shift.fraction + toll


def _conditional(shift, model):
    points = model.X[:, list(shift.columns or range(model.X.shape[1]))]
    threshold = points @ cp.Variable(points.shape[1]) + cp.Variable()
    excess = cp.pos(model.losses - threshold) * (1 / shift.fraction - shift.floor)
    return model.p @ (shift.floor * model.losses + (1 - shift.floor) * threshold + excess)
