"""Which approximation of the Hessian to use, and when to build it again.

The problem's shape picks the first of three forms: the full matrix, one block per class, or a
diagonal. The full matrix starts from a sample of rows in single precision. Poor progress moves each
choice toward the exact Hessian, so a cheap start costs time at worst, never accuracy.
"""

import math
from functools import partial

import numpy as np

from ..._typing import Floats
from ..data import Held
from ..newton.metric import Factor, Metric, Solve
from ..newton.quadratic import Quadratic, factor_blocks
from ..smoothing import Smoothed
from . import hessian
from .objective import Objective
from .passes import Ratios

_ROWS_PER_PARAMETER = 32
_FEWEST_DRAWS = 4000  # over all classes; fewer would save no time
_SHARE_OF_PASS = 0.2  # what drawing more rows than those may cost

_ROUGH = 1e-2  # a tolerance that a few steps meet, even with a noisy Hessian
MAX_FULL = 6000  # parameters; the matrix then takes 290 MB
_MAX_MISMATCH = 0.1  # squared relative error in the last step's change of gradient
# Distances from where the Hessian was built, in its own norm and relative to the objective.
_NEAR, _FAR = 0.15, 0.35
_SINGLE_PIVOT = 1e-4  # below this, single precision hides real curvature


class Curvature:
    """Keeps ``metric``, an approximate inverse Hessian, fit for the next step."""

    metric: Metric | Quadratic

    def __init__(self, objective: Objective, tol: float) -> None:
        self._objective = objective
        self._draws = max(
            _ROWS_PER_PARAMETER * objective.width, _FEWEST_DRAWS // objective.n_scores
        )
        if tol > _ROUGH:
            self._draws //= 4
        elif objective.n_scores == 1:  # where a pass is slow, more draws cost less than a step
            affordable = _SHARE_OF_PASS * self._pass_seconds() / self._draw_seconds()
            self._draws = max(self._draws, int(affordable))
        self._all = objective.n_rows * objective.n_scores  # this many draws make it exact
        # A column of rounding noise is scaled up so far that its penalty would overflow float32.
        safe = objective.loss.smooth and objective.penalty_hessian.max() < 1e20
        safe = safe and 1e-12 < objective.total_weight / objective.n_rows < 1e12  # as would these
        self._single = safe and objective.n_rows * objective.size**2 > 1e6
        self.age = self._builds = self._steps = 0
        self.factor: Factor | None = None
        self.form = self._first_form()

    def _first_form(self) -> str:
        def costs_under(form: str, passes: int) -> bool:
            return self._seconds(form) <= max(passes * self._pass_seconds(), 0.05)

        has_blocks = self._objective.n_scores > 1 and costs_under("blocks", 25)
        # Blocks take two or three times as many steps as the full matrix, and a diagonal far more.
        if self._objective.size <= MAX_FULL and costs_under("full", 10 if has_blocks else 25):
            return "full"
        return "blocks" if has_blocks else "diagonal"

    def revise(
        self, step: Floats, change: Floats, expected: float, taken: float, value: float
    ) -> bool:
        """Learn from a step and its change of gradient. Return whether to :meth:`build` anew.

        ``expected`` is the curvature along the step under the current metric, and ``value`` is the
        objective.
        """
        self.age += 1
        self._steps += 1
        if self.form != "full":
            # Switch to the full matrix once cheap steps have cost as much as solving with it would.
            spent = self._steps * self._pass_seconds()
            if self._objective.size <= MAX_FULL and spent > 8 * self._seconds("full"):
                self.form = "full"
                return True
            self._single = self._single and taken > 0
            self.metric.learn(step, change)
            if self.form == "diagonal":
                return taken == 0 or self._steps in (2, 4, 8, 16, 32)
            self._moved += math.sqrt(max(expected, 0.0) / max(value, 1e-300))
            return taken == 0 or self._moved > _FAR
        if taken == 0:
            self._draws = self._all
            self._single = False
            return True
        # Close to the minimum, a fresh Hessian overshoots only if its sample was too small.
        if taken < 1 and self.age == 1 and expected < 0.01 * value:
            self._draws = min(2 * self._draws, self._all)
        if taken < 1 or min(expected, value) <= 0 or self._seconds("full") < 1e-4:
            return True
        self._moved += (expected / value) ** 0.5
        if self._moved > _FAR:
            return True
        if self._moved > _NEAR or self.age >= 3:
            mismatch = (change @ self.metric(change[None])[0] - 2 * step @ change) / expected + 1
            if mismatch > _MAX_MISMATCH:
                return True
        self.metric.learn(step, change)
        return False

    def build(self, scored: Held, ratios: Ratios, damping: float) -> None:
        """Approximate the Hessian at the rows ``scored``, weighted by the adversary."""
        self._ridge = self._objective.penalty_hessian + damping
        self.age = 0
        self._moved = 0.0
        self._builds += 1
        if self._builds % 12 == 0:
            self._draws = min(2 * self._draws, self._all)
        memory = int(np.clip(6e6 // self._objective.size, 5, 15))
        rescale = self.form != "full"
        solve: Solve
        if self._objective.kinks is not None:
            self.metric = Quadratic(self._base(scored, ratios), memory=memory, rescale=rescale)
            return
        if self.form == "full":
            self.factor = Factor(self._full(scored, ratios))
            if self._single and self.factor.pivot < _SINGLE_PIVOT:
                self._single = False
                self.factor = Factor(self._full(scored, ratios))
            solve = self.factor
        elif self.form == "blocks":
            solve = factor_blocks(self._blocks(scored, ratios))
        else:
            solve = partial(np.multiply, 1 / self._diagonal(scored, ratios))
        centred = self._objective.without_common_score
        self.metric = Metric(
            lambda vectors: centred(solve(centred(vectors))),
            size=self._objective.size,
            memory=memory,
            rescale=rescale,
        )

    def _base(self, scored: Held, ratios: Ratios) -> Floats:
        """The matrix as `Quadratic` takes it."""
        if self.form == "diagonal":
            return self._diagonal(scored, ratios)
        if self.form == "blocks":
            return self._blocks(scored, ratios)
        matrix = self._full(scored, ratios).astype(np.float64, copy=False)
        # Collinear columns would leave it indefinite by as much as its rounding error.
        matrix.flat[:: len(matrix) + 1] *= 1 + (1e-5 if self._single else 1e-12)
        return matrix[None]

    def _full(self, scored: Held, ratios: Ratios) -> Floats:
        objective = self._objective
        arguments = self._rows(), scored, ratios, *self._sampling()
        matrix = objective.data.total(hessian.loss_hessian, *arguments)
        if isinstance(ratios, Smoothed):
            for gram in objective.data.total(hessian.adversary_hessians, *arguments):
                matrix += _eliminate_constraints(gram)
        matrix /= objective.total_weight
        matrix.flat[:: objective.size + 1] += self._ridge
        if (n_scores := objective.n_scores) > 1:
            # Raising all scores alike changes no loss. Steps avoid it, so any curvature will do.
            common = matrix.diagonal().reshape(n_scores, -1).min(axis=0) / n_scores
            if objective.kinks is not None:  # only the intercepts are free to rise alike
                common[:-1] = 0
            features = np.arange(objective.width)
            blocks = matrix.reshape(n_scores, objective.width, n_scores, objective.width)
            blocks[:, features, :, features] += common[:, None, None]
        return matrix.astype(np.float32 if self._single else np.float64, copy=False)

    def _blocks(self, scored: Held, ratios: Ratios) -> Floats:
        objective = self._objective
        width = self._objective.width
        blocks = objective.data.total(
            hessian.score_hessians, self._rows(), scored, ratios, *self._sampling()
        )
        # Collinear columns would leave a block indefinite by as much as its rounding error.
        blocks *= (1 + (1e-5 if self._single else 0) * np.eye(width)) / objective.total_weight
        return np.asarray(blocks + np.diag(self._ridge[:width]))

    def _diagonal(self, scored: Held, ratios: Ratios) -> Floats:
        objective = self._objective
        sums = objective.data.total(hessian.mean_curvatures, objective.rows, scored, ratios)
        means = np.repeat(sums / objective.total_weight + 1e-12, objective.width)
        return np.asarray(means + self._ridge)

    def _rows(self) -> Held:
        copy = self._objective.memory.single
        return copy if copy is not None and self._single else self._objective.rows

    def _sampling(self) -> tuple[Held | None, hessian.Sampling]:
        share = None if self._is_exact() else self._draws / self._objective.n_rows
        dtype = np.float32 if self._single else np.float64
        sampling = hessian.Sampling(self._objective.scaling, share, dtype)
        return None if share is None else self._objective.leverages, sampling

    def _is_exact(self) -> bool:
        """Whether sampling would save too little to be worth its noise."""
        objective = self._objective
        terms = objective.n_rows * max(1, (objective.n_scores - 1) / 2)
        return terms <= 2 * self._draws or objective.n_rows * (objective.size + 20) ** 2 <= 2e6

    # The times below are rough estimates from the problem's shape. Nothing is measured, so the
    # choices are the same on any machine.

    def _pass_seconds(self) -> float:
        """The time of one pass over the rows, for the losses and the gradient."""
        objective = self._objective
        per_score = 2e-8 * objective.n_rows + 5e-8 * objective.width
        per_entry = 2e-9 * objective.n_scores if objective.is_sparse else 1e-9
        return 3e-4 + objective.n_scores * per_score + per_entry * objective.n_entries

    def _seconds(self, form: str) -> float:
        """The time to build and factor the Hessian in the form "full" or "blocks"."""
        objective = self._objective
        n_scores, width = objective.n_scores, objective.width
        side, count = (objective.size, 1) if form == "full" else (width, n_scores)
        terms = n_scores * min(self._draws, objective.n_rows * (side / width))
        sampling = 1e-8 * n_scores * objective.n_rows + terms * self._draw_seconds()
        return sampling + count * side**2 * (5e-9 + 1e-11 * side)

    def _draw_seconds(self) -> float:
        """The time that one drawn row adds to the Hessian."""
        width = self._objective.width
        return 5e-8 + 3e-9 * width + 2e-11 * width**2


def _eliminate_constraints(gram: Floats) -> Floats:
    """The Schur complement of the last two coordinates, of which either may be unused."""
    for _ in range(2):
        column = gram[:-1, -1]
        pivot = gram[-1, -1]
        gram = gram[:-1, :-1]
        if pivot > 1e-200:
            gram -= np.outer(column, column / pivot)
    return gram
