"""Fit a linear model under a reweighting shift."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from ..._losses.base import Loss
from ..._typing import Floats
from ..data import Data, Held
from ..newton.descent import Descent, minimise
from ..smoothing import MixSet
from ..threads import one_blas_pool
from .duality import certify
from .objective import Objective, Shape
from .problems import GroupProblem, LinearProblem, Outcome, SmoothedProblem
from .results import LinearFit, Settings
from .rows import Part, Rows, arrange
from .scaling import Scaling, choose_scaling

_FIRST_TEMPERATURE = 0.2  # as a share of a constant model's loss
_BY_LEVERAGE = 0.8  # the share of a subsample that is drawn by leverage rather than evenly
_SEED = 7_340_033  # a common seed would repeat the very draws that made simulated data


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
    prepared = _prepare(data, parts, n_groups, loss, shift, first)
    start = None
    mix = None
    if first.start is not None:
        start = prepared.allowed(prepared.scaling.from_model(*first.start))
    for settings in path:
        problem, descent = _descend(
            replace(prepared, penalty=settings.penalty), settings, start, mix
        )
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


def _prepare(
    data: Data,
    parts: Held,
    n_groups: int,
    loss: Loss,
    shift: MixSet,
    settings: Settings,
    scaling: Scaling | None = None,
) -> Objective:
    shape = reduce(Shape.merge, data.collect(_measure, parts, n_groups))
    by_group = _affords_group_gradients(shape, loss)
    rows = data.keep(arrange, parts, loss.n_scores, by_group, nbytes=8 * shape.n_entries)
    scaling = scaling or choose_scaling(data, rows, fit_intercept=settings.fit_intercept)
    return Objective(
        **vars(shape),
        data=data,
        rows=rows,
        by_group=by_group,
        loss=loss,
        shift=shift,
        penalty=settings.penalty,
        scaling=scaling,
    )


@one_blas_pool()
def _descend(
    objective: Objective, settings: Settings, start: Floats | None, mix: Floats | None
) -> tuple[LinearProblem[Any], Descent[Any]]:
    """``start`` and ``mix`` are guesses of the minimiser and its worst mix."""
    baseline = objective.baseline()
    temperature = _FIRST_TEMPERATURE * baseline.loss
    near = None
    if start is None and (sample := _subsample(objective, settings)) is not None:
        # Solving the subsample beyond its own sampling error would gain nothing.
        rough = replace(settings, tol=3 * sample.size / sample.n_rows, max_iter=30)
        coarse, first = _descend(sample, rough, None, None)
        assert coarse.last is not None
        start = first.point.x + first.converged * coarse.last.direction  # that step is already paid
        temperature = first.temperature
        mix, near = (coarse.mix, None) if isinstance(coarse, GroupProblem) else (None, first.point)
    problem: LinearProblem[Any]
    if objective.by_group:
        problem = GroupProblem(objective, settings.tol, baseline, mix)
    else:
        problem = SmoothedProblem(objective, settings.tol, baseline)
    start = baseline.x if start is None else start
    return problem, minimise(problem, start, temperature, max_iter=settings.max_iter, near=near)


def _subsample(objective: Objective, settings: Settings) -> Objective | None:
    """A much smaller problem with nearly the same minimum, on which the first steps are cheap."""
    data = objective.data
    n_rows = objective.n_rows
    n_groups = objective.n_groups
    wanted = max(20 * objective.size, min(n_rows // 16, 200_000), 3000, 80 * n_groups)
    if 3.5 * wanted > n_rows or objective.is_sparse:
        return None
    # Half of the rows are shared equally among the groups, which keeps rare ones whole.
    chances = (
        wanted / n_rows * ((1 + 1 / (n_groups * objective.mix)) / 2 if n_groups else np.ones(1))
    )
    typical = data.total(np.sum, objective.leverages) / n_rows
    parts = data.keep(
        _thin,
        objective.rows,
        chances,
        objective.leverages,
        typical,
        nbytes=8 * wanted * objective.width,
    )
    sample = _prepare(
        data, parts, n_groups, objective.loss, objective.shift, settings, objective.scaling
    )
    complete = sample.group_weights is None or sample.group_weights.all()
    return sample if complete and 2 * sample.n_rows < n_rows else None


def _thin(rows: Rows, chances: Floats, leverage: Floats, typical: float) -> Part:
    chance = leverage * (_BY_LEVERAGE / typical) + (1 - _BY_LEVERAGE)
    chance *= chances if rows.codes is None else chances[rows.codes]
    kept = np.flatnonzero(np.random.default_rng(_SEED).random(len(rows)) < chance)
    weights = rows.weights[kept] / np.minimum(chance[kept], 1)
    return Part(
        rows.X[kept], rows.y[kept], weights, None if rows.codes is None else rows.codes[kept]
    )


def _prefer_constant(problem: LinearProblem[Any], descent: Descent[Any]) -> Outcome:
    """A collapsed model is a kink, which smoothing only comes near. Try the kink itself."""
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


def _measure(part: Part, n_groups: int) -> Shape:
    weight = len(part.y) if part.weights is None else float(part.weights.sum())
    by_group = None
    if part.codes is not None:
        by_group = np.bincount(part.codes, part.weights, n_groups).astype(np.float64)
    n_rows, n_features = part.X.shape
    return Shape(n_rows, n_features, part.X.size, sparse.issparse(part.X), weight, by_group)


def _affords_group_gradients(shape: Shape, loss: Loss) -> bool:
    """Whether one gradient per group fits beside the data, and their small problem stays small."""
    size = loss.n_scores * (shape.n_features + 1)
    fits = shape.n_groups <= 2 or shape.n_groups * size <= max(4e6, shape.n_entries / 4)
    return shape.n_groups > 0 and fits and shape.n_groups * min(shape.n_groups, size) ** 2 <= 4e9
