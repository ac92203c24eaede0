"""Kernel shifts written for CVXPY, from kernel matrices that scikit-learn computes."""

import cvxpy as cp
import numpy as np
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

import shiftproof as sp
from tests import conic

GAUSSIAN, LAPLACIAN = sp.Gaussian(3.0), sp.Laplacian(2.0)
SMOOTH, ROUGH = sp.MMD(0.02, kernel=GAUSSIAN), sp.MMD(0.05, kernel=LAPLACIAN)
COMBINATIONS = [
    SMOOTH,
    sp.Intersection(SMOOTH, ROUGH),
    sp.Intersection(SMOOTH, "kl:0.1"),
    sp.Intersection(SMOOTH, ROUGH, "cvar:0.5"),
    sp.Intersection("chi2:0.3", "tv:0.15"),
    sp.ConvexHull(SMOOTH, ROUGH),
    sp.ConvexHull(sp.Intersection(ROUGH, "chi2:1"), "tv:0.05"),
    sp.MinkowskiSum(SMOOTH, "chi2:0.02"),
    sp.MinkowskiSum(sp.MMD(0.01, kernel=sp.Laplacian(0.5)), sp.MMD(0.01, kernel=LAPLACIAN)),
    sp.MinkowskiSum("tv:0.02", "chi2:0.05"),
]


def kernel_matrix(kernel, points, labels=None, members=None):
    """Between points, or between the groups whose weights are the rows of ``members``."""
    function = {sp.Gaussian: rbf_kernel, sp.Laplacian: laplacian_kernel}[type(kernel)]
    matrix = function(points, gamma=1 / kernel.bandwidth)
    if labels is not None:
        matrix = matrix * (labels[:, None] == labels)
    return matrix if members is None else members @ matrix @ members.T


def root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-14 * values[-1]
    return vectors[:, kept] * np.sqrt(values[kept])


def allowed(shift, q, p, gram, mass=1.0):
    """Constraints that put ``q`` in ``mass`` times the set, straight from its definition."""
    rules = [q >= 0, cp.sum(q) == mass]
    match shift:
        case sp.MMD(radius=radius, kernel=kernel):
            return [*rules, cp.norm(root(gram(kernel)).T @ (q - mass * p)) <= mass * radius]
        case sp.KL(radius):
            return [*rules, cp.sum(cp.rel_entr(q, mass * p)) <= mass * radius]
        case sp.ChiSquare(radius):
            return [*rules, cp.norm((q - mass * p) / np.sqrt(p)) <= mass * np.sqrt(radius)]
        case sp.TotalVariation(radius):
            return [*rules, cp.norm1(q - mass * p) / 2 <= mass * radius]
        case sp.CVaR(fraction):
            return [*rules, q <= mass * p / fraction]
        case sp.Intersection(members=members):
            return [rule for member in members for rule in allowed(member, q, p, gram, mass)]
    parts = [cp.Variable(len(p)) for _ in shift.members]
    if isinstance(shift, sp.ConvexHull):
        for member, part in zip(shift.members, parts, strict=True):
            rules += allowed(member, part, p, gram, cp.sum(part))
        return [*rules, q == sum(parts)]
    for member, move in zip(shift.members, parts, strict=True):
        inside = allowed(member, mass * p + move, p, gram, mass)
        rules += inside[2:] if isinstance(member, sp.MMD) else inside  # a ball's move is signed
    return [*rules, q == mass * p + sum(parts)]


def worst_risk(shift, losses, p, gram):
    """The primal. ``gram`` maps a kernel to its matrix."""
    q = cp.Variable(len(p))
    return conic.solve(cp.Problem(cp.Maximize(q @ losses), allowed(shift, q, p, gram)))


def ball_risk(features, radius, losses, p):
    """The primal for a kernel with explicit features."""
    q = cp.Variable(len(p), nonneg=True)
    rules = [cp.sum(q) == 1, cp.norm(features.T @ (q - p)) <= radius]
    return conic.solve(cp.Problem(cp.Maximize(q @ losses), rules))


def dual_risk(shift, losses, p, gram):
    """An expression to minimise, and its constraints, for convex ``losses``."""
    if shift.kind == "reweighting":
        return conic.dual_risk(shift, losses, p)
    if isinstance(shift, sp.MMD):
        features = root(gram(shift.kernel))
        weights, offset = cp.Variable(features.shape[1]), cp.Variable()
        risk = offset + (p @ features) @ weights + shift.radius * cp.norm(weights)
        return risk, [losses <= offset + features @ weights]
    if isinstance(shift, sp.ConvexHull):
        risks, rules = zip(*(dual_risk(m, losses, p, gram) for m in shift.members), strict=True)
        return cp.maximum(*risks), [rule for group in rules for rule in group]
    if isinstance(shift, sp.Intersection):
        parts = [cp.Variable(len(p)) for _ in shift.members]
        pairs = [dual_risk(m, part, p, gram) for m, part in zip(shift.members, parts, strict=True)]
        rules = [rule for _, group in pairs for rule in group]
        return sum(risk for risk, _ in pairs), [*rules, losses <= sum(parts)]
    function, offset = cp.Variable(len(p)), cp.Variable()
    risk, rules = offset + p @ function, [losses <= offset + function]
    for member in shift.members:
        if isinstance(member, sp.MMD):
            features = root(gram(member.kernel))
            weights = cp.Variable(features.shape[1])
            risk += member.radius * cp.norm(weights)
            rules.append(function == features @ weights)
        else:
            own, more = dual_risk(member, function, p, gram)
            risk, rules = risk + own - p @ function, rules + more
    return risk, rules


def linear_optimum(X, y, *, shift, loss, alpha, groups=None, weights=None, **shape):
    """The estimators' optimal objective, with their kernel on features and label or target."""
    classification = loss in ("log_loss", "hinge")
    p, members = np.ones(len(y)) if weights is None else weights, None
    p = p / p.sum()
    standardised = (y - p @ y) / np.sqrt(p @ (y - p @ y) ** 2)
    points, labels = (X, y) if classification else (np.column_stack([X, standardised]), None)
    n_scores = y.max() + 1 if classification and y.max() > 1 else 1
    coef, intercept = cp.Variable((X.shape[1], n_scores)), cp.Variable((1, n_scores))
    losses = conic.row_losses(loss, X @ coef + np.ones((len(y), 1)) @ intercept, y, **shape)
    if groups is not None:
        members = (groups == np.unique(groups)[:, None]) * p
        p = members.sum(axis=1)
        members = members / p[:, None]
        losses = members @ losses
    risk, rules = dual_risk(shift, losses, p, lambda k: kernel_matrix(k, points, labels, members))
    return conic.solve(cp.Problem(cp.Minimize(risk + alpha / 2 * cp.sum_squares(coef)), rules))


def make_data(loss, n_rows, *, n_features=2, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    if loss in ("log_loss", "hinge"):
        centres = 1.5 * np.column_stack(
            [np.cos(np.arange(n_classes) * 2), np.sin(np.arange(n_classes) * 2)]
        )
        y = np.arange(n_rows) % n_classes
        X[:, :2] += centres[y]
        return X, y
    return X, X @ rng.normal(size=n_features) + 2 + rng.standard_t(5, size=n_rows)


def estimator(loss, **options):
    family = sp.RobustClassifier if loss in ("log_loss", "hinge") else sp.RobustRegressor
    return family(loss=loss, **options)
