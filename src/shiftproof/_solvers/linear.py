"""Fit a linear model under a reweighting shift."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse

from .._losses.base import Loss, Targets
from .._shifts.base import Reweighting
from .._shifts.smoothing import LocalSample
from .._typing import Floats, Indices, Matrix
from . import passes
from .data import Data, Held, LocalData
from .descent import minimise
from .objective import Objective, Shape
from .problems import GroupProblem, SmoothedProblem
from .results import LinearFit, Settings
from .rows import Rows, arrange
from .scaling import choose_scaling

_FIRST_TEMPERATURE = 0.2  # as a share of a constant model's loss


@dataclass(frozen=True)
class Part:
    """One partition's rows, all of positive weight. ``codes`` number the groups of all of them."""

    X: Matrix
    y: Targets
    weights: Floats | None
    codes: Indices | None


def solve_linear(
    data: Data, parts: Held, n_groups: int, loss: Loss, shift: Reweighting, settings: Settings
) -> LinearFit:
    """Minimise the objective of ``objective.py``. With no groups, every row stands alone."""
    shape = _measure(data, parts, n_groups)
    by_group = _affords_group_gradients(shape, loss)
    rows = data.keep(partial(_arrange, n_scores=loss.n_scores, by_group=by_group), parts)
    scaling = choose_scaling(data, rows, fit_intercept=settings.fit_intercept)
    objective = Objective(
        **vars(shape),
        data=data,
        rows=rows,
        loss=loss,
        shift=shift,
        alpha=settings.alpha,
        scaling=scaling,
    )
    baseline = objective.baseline()
    start = baseline.x
    if settings.start is not None:
        start = objective.without_common_score(scaling.from_model(*settings.start))
    problem: Any = (GroupProblem if by_group else SmoothedProblem)(
        objective, settings.tol, baseline
    )
    result = minimise(
        problem, start, _FIRST_TEMPERATURE * baseline.loss, max_iter=settings.max_iter
    )
    point = result.point
    model = scaling.to_model(point.x)
    if n_groups:
        losses = point.group_sums[0]
        if not loss.smooth:
            losses = data.total(_group_sums, rows, loss, model, n_groups) / shape.group_weights
        risk = shift.worst_case(losses, objective.mix).risk
        mix = problem.mix if by_group else objective.mix * point.adversary.ratios(losses)
    else:
        held = data.keep(attrgetter("losses"), point.scored)
        if not loss.smooth:
            held = data.keep(passes.exact_losses, rows, loss, model)
        losses, p = held.parts[0], rows.parts[0].weights / shape.total_weight
        mix = p * point.adversary.ratios(point.scored.parts[0].losses)
        risk = point.adversary.bound
        if risk != point.adversary.risk or not loss.smooth:
            risk = shift.worst_case(losses, p).risk
    return LinearFit(
        *model,
        objective=risk + objective.penalty(point.x),
        gap=result.gap,
        n_iter=result.n_iter,
        converged=result.converged,
        group_losses=losses,
        probabilities=mix / mix.sum(),
    )


def _measure(data: Data, parts: Held, n_groups: int) -> Shape:
    n_features, is_sparse = data.collect(_layout, parts)[0]
    n_rows, n_entries, total_weight, *weights = data.total(_counts, parts, n_groups)
    group_weights = np.array(weights) if n_groups else None
    return Shape(int(n_rows), n_features, int(n_entries), is_sparse, total_weight, group_weights)


def _layout(part: Part) -> tuple[int, bool]:
    return part.X.shape[1], sparse.issparse(part.X)


def _counts(part: Part, n_groups: int) -> Floats:
    total = len(part.y) if part.weights is None else part.weights.sum()
    by_group = [] if part.codes is None else np.bincount(part.codes, part.weights, n_groups)
    return np.concatenate([[len(part.y), part.X.size, total], by_group], dtype=np.float64)


def _affords_group_gradients(shape: Shape, loss: Loss) -> bool:
    """Whether one gradient per group fits beside the data, and their small problem stays small."""
    size = loss.n_scores * (shape.n_features + 1)
    cells = shape.n_groups * size
    fits = shape.n_groups <= 2 or cells <= max(4e6, shape.n_entries / 4)
    return shape.n_groups > 0 and fits and shape.n_groups * min(shape.n_groups, size) ** 2 <= 4e9


def _arrange(part: Part, *, n_scores: int, by_group: bool) -> Rows:
    return arrange(part.X, part.y, part.weights, part.codes, n_scores=n_scores, by_group=by_group)


def _group_sums(rows: Rows, loss: Loss, model: tuple[Floats, Floats], n_groups: int) -> Floats:
    losses = rows.weights * passes.exact_losses(rows, loss, model)
    return np.bincount(rows.codes, losses, n_groups)
