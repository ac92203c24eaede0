"""A lower bound on the objective's minimum, by weak duality. It certifies a sparse fit's gap.

Fix an allowed mix, and put an affine minorant in the place of each row's loss. What remains is
linear plus the penalty, and its minimum is known. That minimum is finite only if the slope in each
intercept is zero and, without a ridge, the kinks can hold the other slopes. Shrinking the rows'
slopes a little brings both about. No loss is negative, so a shrunken tangent is still a minorant.
"""

from typing import Any

import numpy as np

from ..._losses.base import Loss
from ..._typing import Floats, Indices
from ..newton.descent import Descent
from . import passes
from .objective import Objective
from .problems import ExactObjective, LinearProblem
from .rows import ArrangedRows, linear_scores

_POLISHING_STEPS = 12  # plus twice those of the descent, which are many under a crude Hessian


def certify(
    problem: LinearProblem[Any], descent: Descent[Any], best: ExactObjective
) -> tuple[ExactObjective, float]:
    """Polish a sparse fit until its zeros are exact and its duality gap is small. Return both.

    A small gap needs a gradient so accurate that the objective can no longer show the progress,
    so these are full Newton steps without a line search. Without a penalty there is no bound, and
    the gap is the descent's estimate.
    """
    objective = problem.objective
    point = descent.point
    tolerance = problem.tolerance(point)
    bound = 0.0
    steps = _POLISHING_STEPS + 2 * descent.n_iter if descent.converged else 1
    for remaining in reversed(range(steps)):
        assert problem.last is not None
        x, gradient, direction, _ = problem.last
        settled = np.array_equal(x == 0, x + direction == 0)
        if not remaining or (settled and _likely_gap(objective, x, gradient) <= tolerance):
            outcome = problem.exact(point)
            if outcome.value <= best.value + 0.01 * tolerance:
                best = outcome
            if objective.penalty.alpha == 0:
                break
            ratios = problem.ratios(point)
            enough = best.value - tolerance
            bound = max(bound, lower_bound(objective, x, ratios, descent.temperature, enough))
            if not remaining or best.value - bound <= tolerance:
                break
        for length in (1.0, 0.3, 0.1, 0.01, 0.0):
            trial = problem.evaluate(x + length * direction, descent.temperature, point)
            if trial.value <= point.value + 0.1 * tolerance:
                break
        point = trial
        problem.step(point, length)
    gap = max(best.value - bound, 0.0) if objective.penalty.alpha else descent.gap
    return best, gap


def _likely_gap(objective: Objective, x: Floats, gradient: Floats) -> float:
    """The duality gap that the gradient suggests, found without a pass over the rows."""
    kinks = objective.kinks
    assert kinks is not None
    gaps = []
    if objective.penalty.ridge:
        gaps.append(objective.ridge_conjugate(objective.residual(x, gradient)))
    if objective.penalty.lasso:
        pull = objective.penalty_hessian * x - gradient
        gaps.append(objective.penalty_at(x) - kinks.reach(pull) * float(pull @ x))
    return min(gaps, default=0.0)


class _Tangents:
    """One partition's tangents at a model, and the rows' weights under the adversary."""

    def __init__(
        self,
        rows: ArrangedRows,
        scored: passes.Scored,
        ratios: passes.Ratios,
        loss: Loss,
        model: tuple[Floats, Floats],
        smoothing: float,
    ) -> None:
        self.loss = loss
        self.rows = rows
        self.weights = passes.adversarial_weights(rows, scored, ratios)
        self.scores = np.ascontiguousarray(linear_scores(rows.X, *model).T)
        value, self.slopes, self.curvatures, slack = loss.expand(self.scores, rows.y, smoothing)
        self.offsets = value - (self.slopes * self.scores).sum(axis=0)
        self.offsets -= 0.0 if slack is None else slack
        # The rows of one kind all pull the same score up, and shrink by the same factor.
        self.kinds: Indices = (
            rows.y.astype(np.intp) if loss.n_scores > 1 else 1 * (self.slopes[0] < 0)
        )

    def intercept_slopes(self) -> Floats:
        """The slope in each intercept (a row) that comes from each kind of row (a column)."""
        count = max(2, len(self.slopes))
        return np.array([np.bincount(self.kinds, self.weights * s, count) for s in self.slopes])

    def gradient(self, factors: Floats) -> Floats:
        """The slope (K, d + 1) of the sum, with each kind of row shrunk by its factor."""
        return passes.chain(self.rows, self.slopes, self.weights * factors[self.kinds])

    def offset(self, factors: Floats) -> float:
        """The value of that sum at zero scores."""
        share = factors[self.kinds]
        offsets = share * self.offsets
        if self.loss.smooth:
            offsets = np.fmax(offsets, self._chord(share))
        return float(self.weights @ offsets)

    def _chord(self, share: Floats) -> Floats:
        """Tighter offsets, from a mixture with a flatter tangent nearby. NaN where none serves."""
        with np.errstate(all="ignore"):
            # With several classes this moves the true class's score alone, against all others.
            # So the new slopes are a multiple of the old.
            scores = self.scores + 2 * (share - 1) * self.slopes / self.curvatures
            value, slopes, *_ = self.loss.expand(scores, self.rows.y, 0.0)
            offsets = value - (slopes * scores).sum(axis=0)
            flatter = (slopes * self.slopes).sum(axis=0) / (self.slopes**2).sum(axis=0)
            part = (1 - share) / (1 - flatter)
            mixed = (1 - part) * self.offsets + part * offsets
            return np.where((part >= 0) & (part <= 1) & np.isfinite(mixed), mixed, np.nan)


def lower_bound(
    objective: Objective, x: Floats, ratios: passes.Ratios, smoothing: float, enough: float
) -> float:
    """A number that no model's objective is below.

    It is tight if ``x`` and the mix are optimal, but no work is spent to raise it above ``enough``.
    """
    data = objective.data
    kinks = objective.kinks
    assert kinks is not None
    scored = objective.score(x, smoothing)
    model = objective.scaling.to_model(x)
    tangents = data.keep(
        _Tangents, objective.rows, scored, ratios, objective.loss, model, smoothing
    )
    factors = np.ones(max(2, objective.n_scores))
    if objective.scaling.gain[-1]:
        factors = _balance(data.total(_Tangents.intercept_slopes, tangents))
    sums = data.total(_Tangents.gradient, tangents, factors)
    pull = -objective.scaling.gradient(sums / objective.total_weight)

    def offset(share: float) -> float:
        return data.total(_Tangents.offset, tangents, share * factors) / objective.total_weight

    bounds = [0.0]
    if objective.penalty.ridge > 0:
        bounds.append(offset(1.0) - objective.ridge_conjugate(kinks.excess(pull)))
    if objective.penalty.lasso > 0 and max(bounds) < enough:
        bounds.append(offset(kinks.reach(pull)))
    return max(bounds)


def _balance(slopes: Floats) -> Floats:
    """Factors of at most one for the kinds of rows, under which each intercept's slope is zero."""
    factors = np.abs(np.linalg.svd(slopes)[2][-1])
    balanced = np.abs(slopes @ factors).max() <= 1e-12 * np.abs(slopes).max()
    return factors / factors.max() if balanced else np.zeros(len(factors))
