"""A change in the level and slope of a model's scores, fitted under a Gaussian prior.

Scores have shape (K, n). A correction adds ``basis @ coef`` to them, in units of ``unit``, and the
slope's basis is the scores themselves, centred and scaled.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.groups import Groups
from .._losses.base import Loss
from .._typing import Floats, Matrix, Targets

# The variance of a level or slope where nothing is known of past environments.
_DEFAULT_VARIANCE = 0.04
_SMALLEST_VARIANCE = 0.002
_FEWEST_ROWS = 10
_MOST_ENVIRONMENTS = 40


@dataclass(frozen=True)
class DriftPrior:
    """The variance of the level and of the slope between environments.

    ``dispersion`` is a regression's mean loss within one, which says how noisy a row is.
    ``targets`` is a round range that holds its targets.
    """

    level: float = _DEFAULT_VARIANCE
    slope: float = _DEFAULT_VARIANCE
    dispersion: float | None = None
    environments: int = 0
    targets: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class ScoreProblem:
    """Rows to correct. The negative log-likelihood of one is its loss over ``temperature``."""

    loss: Loss
    scores: Floats
    target: Targets
    weights: Floats
    unit: float
    temperature: float

    @classmethod
    def of(
        cls, loss: Loss, scores: Floats, target: Targets, weights: Floats, dispersion: float | None
    ) -> "ScoreProblem":
        """For a regression, ``dispersion`` is the mean loss that noise alone causes."""
        weights = weights / weights.mean()
        if loss.for_classes:
            return cls(loss, scores, target, weights, 1.0, 1.0)
        dispersion = dispersion or 1e-300
        return cls(loss, scores, target, weights, _unit(loss, scores, dispersion), 2 * dispersion)

    def take(self, rows: np.ndarray) -> "ScoreProblem":
        columns = self.scores[:, rows], self.target[rows], self.weights[rows]
        return ScoreProblem(self.loss, *columns, self.unit, self.temperature)

    def costs(self, change: Floats | float) -> Floats:
        """Each row's weighted negative log-likelihood, with ``change`` added to its scores."""
        return self.weights * self.loss.value(self.scores + change, self.target) / self.temperature

    def fit(
        self, basis: Matrix, deviations: Floats, slope_basis: Floats, slope: float, signs: Any = 0
    ) -> tuple[Floats, float]:
        """The likeliest coefficients (columns, K) of ``basis``, and the one of ``slope_basis``.

        Their priors have the standard deviations ``deviations`` and ``slope``. With one score,
        a coefficient has the sign that ``signs`` gives it, unless that is zero.
        """
        from scipy.optimize import Bounds, minimize

        n_scores = len(self.scores)
        # Scaling by the posterior's rough deviations lets a few steps of L-BFGS suffice.
        curvature = 0.2 if self.loss.for_classes else 1.0
        squared_basis = basis.multiply(basis) if hasattr(basis, "multiply") else basis**2
        squares = np.asarray(squared_basis.T @ self.weights)
        steps = (deviations**-2 + curvature * squares) ** -0.5
        step = float((slope**-2 + curvature * np.sum(slope_basis**2 @ self.weights)) ** -0.5)
        smoothing = 0.0 if self.loss.smooth else 0.02 * self.temperature

        def unpack(point: Floats) -> tuple[Floats, float]:
            return steps[:, None] * point[1:].reshape(-1, n_scores), step * float(point[0])

        def objective(point: Floats) -> tuple[float, Floats]:
            coef, tilt = unpack(point)
            scores = self.scores + self.unit * ((basis @ coef).T + tilt * slope_basis)
            value, gradient, *_ = self.loss.expand(scores, self.target, smoothing)
            score_gradient = gradient * (self.weights * self.unit / self.temperature)
            prior_gradient = coef / deviations[:, None] ** 2
            total = value @ self.weights / self.temperature
            total += (np.vdot(coef, prior_gradient) + (tilt / slope) ** 2) / 2
            tilt_gradient = step * (np.vdot(score_gradient, slope_basis) + tilt / slope**2)
            coef_gradient = steps[:, None] * (basis.T @ score_gradient.T + prior_gradient)
            return float(total), np.r_[tilt_gradient, coef_gradient.ravel()]

        start = np.zeros(1 + basis.shape[1] * n_scores)
        options = {"maxiter": 40, "gtol": 1e-2, "ftol": 1e-7}
        bounds = None
        if np.any(signs):
            signs = np.r_[0, signs]
            bounds = Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))
        with np.errstate(over="ignore", invalid="ignore"):  # a trial step may overflow exp
            found = minimize(
                objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
            )
            return unpack(found.x)


def centre_and_spread(scores: Floats) -> tuple[Floats, float]:
    """The mean of each score and their joint deviation, which standardise the slope's basis."""
    centre = scores.mean(axis=1)
    return centre, float(np.std(scores - centre[:, None])) or np.inf


def free_fit(problem: ScoreProblem) -> tuple[Floats, float, Floats]:
    """The levels and the slope under a vague prior, and the change in scores that they make."""
    centre, spread = centre_and_spread(problem.scores)
    basis = (problem.scores - centre[:, None]) / spread
    vague = 2.0 if problem.loss.for_classes else 100.0
    levels, slope = problem.fit(np.ones((len(problem.target), 1)), np.array([vague]), basis, vague)
    return levels[0], slope, problem.unit * (levels.T + slope * basis)


def noise_level(loss: Loss, scores: Floats, target: Targets, weights: Floats) -> float | None:
    """A regression's mean loss once its level and slope are right. None for classes."""
    if loss.for_classes:
        return None
    raw = float(np.average(loss.value(scores, target), weights=weights))
    if len(target) < 5 or raw <= 0:
        return raw
    _, _, change = free_fit(ScoreProblem.of(loss, scores, target, weights, raw))
    losses = loss.value(scores + change, target)
    if loss.link == "log":
        # Pearson's statistic, since the deviance of rare counts is far below their variance.
        gradient = loss.expand(scores + change, target, 0.0).gradient
        expected = loss.expand(scores + change, loss.predictions(scores + change), 0.0).curvature
        losses = (gradient**2 / np.maximum(2 * expected, 1e-300))[0]
    left = np.average(losses, weights=weights)
    return float(max(left * len(target) / (len(target) - 2), 1e-6 * raw))


def learn_drift_prior(
    loss: Loss, scores: Floats, target: Targets, weights: Floats, environments: Groups | None
) -> DriftPrior:
    """How far the best level and slope of held-out environments lay from the model's own."""
    if environments is None:
        return DriftPrior(dispersion=noise_level(loss, scores, target, weights))
    sizes = environments.sums()
    largest = np.argsort(-sizes, kind="stable")[:_MOST_ENVIRONMENTS]
    parts = [np.flatnonzero(environments.codes == k) for k in largest if sizes[k] >= _FEWEST_ROWS]
    if not parts:
        return DriftPrior(dispersion=noise_level(loss, scores, target, weights))
    parts = [rows[:: 1 + len(rows) // 2000] for rows in parts]
    dispersion = None
    if not loss.for_classes:
        noises = [noise_level(loss, scores[:, rows], target[rows], weights[rows]) for rows in parts]
        dispersion = float(np.mean(noises))  # type: ignore[arg-type]
    problem = ScoreProblem.of(loss, scores, target, weights, dispersion)
    excess = []
    for rows in parts:
        levels, slope, _ = free_fit(problem.take(rows))
        # Sampling alone gives an estimate about this variance.
        chance = (5.0 if loss.for_classes else 1.0) / len(rows)
        excess.append([np.mean(levels**2) - chance, slope**2 - chance])
    level, slope = np.maximum(np.mean(excess, axis=0), _SMALLEST_VARIANCE)
    return DriftPrior(float(level), float(slope), dispersion, len(parts))


def _unit(loss: Loss, scores: Floats, dispersion: float) -> float:
    """The error in the score that costs ``dispersion``: for squared error, its square root."""
    typical = np.median(scores, axis=1, keepdims=True)
    truth = loss.predictions(typical)
    # Bisection on the logarithm of the error.
    low, high = -300.0, (3.0 if loss.link == "log" else 300.0)
    for _ in range(50):
        middle = (low + high) / 2
        cost = sum(loss.value(typical + sign * np.exp(middle), truth)[0] for sign in (-1, 1)) / 2
        low, high = (middle, high) if cost < dispersion else (low, middle)
    return float(np.exp(high))
