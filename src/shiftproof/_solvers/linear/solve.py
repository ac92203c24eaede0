"""Fit a linear model under a reweighting shift."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..._losses.base import Loss
from ..._typing import Floats, Indices, Matrix
from ..data import Data, Held, LocalData
from ..newton.descent import Descent, minimise
from ..smoothing import MixSet
from ..threads import one_blas_pool, threads_in_place_of_blas
from .duality import certify
from .multipliers import MultiplierProblem
from .objective import Baseline, Objective
from .prepare import partition, prepare, subsample
from .problems import ExactObjective, GroupProblem, LinearProblem, SmoothedProblem
from .results import LinearFit, Settings
from .rows import Part

_FIRST_TEMPERATURE = 0.2  # as a share of a constant model's loss
_MISSED = 0.1  # a rise of the objective from a sample to all rows that chance does not explain
_MOST_USED = 0.8  # with a larger share of the columns in use, renumbering them does not pay


def solve_in_memory(
    rows: Part, n_groups: int, loss: Loss, shift: MixSet, path: Sequence[Settings]
) -> list[LinearFit]:
    """:func:`solve_linear` for rows in this process, which are shared out among its threads."""
    if used := UsedColumns.of(rows.X):
        rows = replace(rows, X=used.narrow_matrix(rows.X))
        path = [used.narrow_settings(settings) for settings in path]
    parts = partition(rows, n_groups, loss)
    with threads_in_place_of_blas(len(parts.parts)) as threads:
        fits = solve_linear(LocalData(threads), parts, n_groups, loss, shift, path)
        return [used.widen(fit) if used else fit for fit in fits]


def solve_linear(
    data: Data,
    parts: Held,
    n_groups: int,
    loss: Loss,
    shift: MixSet,
    path: Sequence[Settings],
) -> Iterator[LinearFit]:
    """Minimise the objective of ``objective.py`` along a path, each fit starting from the last.

    The settings differ in the penalty alone. With no groups, every row stands alone.
    """
    first = path[0]
    prepared = prepare(data, parts, n_groups, loss, shift, first)
    start = None
    mix = None
    if first.start is not None:
        start = prepared.allowed(prepared.scaling.from_model(*first.start))
    for settings in path:
        objective = replace(prepared, penalty=settings.penalty)
        problem, descent = _descend(objective, settings, start, mix)
        outcome = _prefer_constant(problem, descent)
        start = descent.point.x
        mix = outcome.mix
        gap = descent.gap
        if not settings.penalty.is_smooth:
            outcome, gap = certify(problem, descent, outcome)
        coef, intercept = prepared.scaling.to_model(outcome.x)
        if loss.n_scores > 1:  # a common intercept changes nothing, and the kinks let it drift
            intercept = intercept - intercept.mean()
        yield LinearFit(
            coef,
            intercept,
            objective=outcome.value,
            gap=gap,
            n_iter=descent.n_iter,
            converged=descent.converged,
            group_losses=outcome.losses,
            probabilities=outcome.mix,
        )


@one_blas_pool()
def _descend(
    objective: Objective, settings: Settings, start: Floats | None, mix: Floats | None
) -> tuple[LinearProblem[Any], Descent[Any]]:
    """Minimise one objective. Without a ``start``, a subsample is solved first if that pays.

    ``start`` and ``mix`` are guesses of the minimiser and its worst mix.
    """
    baseline = objective.baseline()
    temperature = _FIRST_TEMPERATURE * baseline.loss
    near = None
    sample = subsample(objective, settings) if start is None else None
    if sample is not None:
        # Solving the subsample beyond its own sampling error would gain nothing.
        rough = replace(settings, tol=3 * sample.size / sample.n_rows, max_iter=30)
        coarse, first = _descend(sample, rough, None, None)
        assert coarse.last is not None
        start = first.point.x
        if first.converged:  # the subsample's next step is known, so taking it costs nothing
            start = start + coarse.last.direction
        if sample.n_groups and isinstance(coarse, GroupProblem):
            mix = coarse.mix
    start = baseline.x if start is None else start
    problem = _problem(objective, settings, baseline, mix)
    if isinstance(problem, MultiplierProblem):
        return problem, problem.minimise(start, settings.max_iter)
    if sample is not None and sample.n_groups == objective.n_groups:
        temperature, near = _next_temperature(problem, start, sample, first)
    if isinstance(problem, GroupProblem):
        return problem, problem.minimise(start, temperature, settings.max_iter)
    return problem, minimise(problem, start, temperature, max_iter=settings.max_iter, near=near)


def _problem(
    objective: Objective, settings: Settings, baseline: Baseline, mix: Floats | None
) -> LinearProblem[Any]:
    if objective.by_group:
        return GroupProblem(objective, settings.tol, baseline, mix)
    if MultiplierProblem.suits(objective):
        return MultiplierProblem(objective, settings.tol, baseline)
    return SmoothedProblem(objective, settings.tol, baseline)


def _next_temperature(
    problem: LinearProblem[Any], start: Floats, sample: Objective, first: Descent[Any]
) -> tuple[float, Any]:
    """The temperature at which all rows go on from their sample's minimum, and the point there."""
    objective = problem.objective
    near = first.point if isinstance(problem, SmoothedProblem) and not sample.by_group else None
    if objective.n_groups or not objective.loss.smooth:
        return first.temperature, near
    # More rows keep as many near a kink at a lower temperature. The slack falls with its square.
    enough = math.sqrt(0.3 * problem.tolerance(first.point) / max(first.gap, 1e-300))
    coldest = 0.25 * sample.n_rows / objective.n_rows
    temperature = first.temperature * min(max(enough, coldest), 1)
    point = problem.evaluate(start, temperature, near)
    if (excess := point.value - first.point.value) > _MISSED * first.point.value:
        # The sample missed the rows that matter, which a low temperature is slow to find.
        return max(first.temperature, _FIRST_TEMPERATURE * excess), point
    return temperature, point


def _prefer_constant(problem: LinearProblem[Any], descent: Descent[Any]) -> ExactObjective:
    """The descent's outcome, or a model that ignores the features if that is close and no worse.

    Such a model lies at a kink of the objective, which smoothing only comes near.
    """
    best = problem.exact(descent.point)
    objective = problem.objective
    x = best.x.reshape(objective.n_scores, -1)
    if 0 < np.abs(x[:, :-1]).max() < 1e-3 * problem.baseline.unit:
        intercepts = np.zeros_like(x)
        intercepts[:, -1] = x[:, -1]
        for constant in (intercepts.ravel(), np.zeros(x.size)):
            outcome = problem.exact(problem.evaluate(constant, descent.temperature, None))
            if outcome.value <= best.value:
                best = outcome._replace(mix=best.mix)
    return best


@dataclass(frozen=True)
class UsedColumns:
    """The positions of the columns that hold an entry, among ``n_features``.

    A fit leaves out the empty columns of a sparse matrix. Hashed features have many.
    """

    index: Indices
    n_features: int

    @classmethod
    def of(cls, X: Matrix) -> "UsedColumns | None":
        """Those of ``X``, or None if few are empty."""
        if not sparse.issparse(X):
            return None
        is_used = np.zeros(X.shape[1], bool)
        is_used[sparse.csr_array(X).indices] = True
        return cls(np.flatnonzero(is_used), X.shape[1]) if 0 < is_used.mean() < _MOST_USED else None

    def narrow_matrix(self, X: Matrix) -> Matrix:
        """``X[:, index]``, sharing its values."""
        X = sparse.csr_array(X)
        position = np.zeros(self.n_features, X.indices.dtype)
        position[self.index] = np.arange(len(self.index))
        shape = X.shape[0], len(self.index)
        return sparse.csr_array((X.data, position[X.indices], X.indptr), shape=shape)

    def narrow_settings(self, settings: Settings) -> Settings:
        """The settings for the used columns alone."""
        penalty = settings.penalty
        start = settings.start
        if penalty.signs is not None:
            penalty = replace(penalty, signs=penalty.signs[self.index])
        if start is not None:
            start = start[0][:, self.index], start[1]
        return replace(settings, penalty=penalty, start=start)

    def widen(self, fit: LinearFit) -> LinearFit:
        """The fit with a coefficient of zero for each empty column."""
        coef = np.zeros((len(fit.coef), self.n_features))
        coef[:, self.index] = fit.coef
        return replace(fit, coef=coef)
