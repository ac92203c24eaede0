"""Blend the learners' held-out predictions, and judge each blend on rows that did not weight it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.groups import Groups, encode
from .._model.blend import mix
from .._shifts.base import Reweighting
from .._shifts.reweighting.power import KL
from .._typing import Floats, Indices
from .constant import ConstantLearner
from .schedule import Tried
from .task import Task
from .weights import blend_risks, blend_weights

# How far the adversary may re-mix the held-out environments when it weights the blend.
_ENVIRONMENT_SHIFT = KL(0.2)
_FEWEST_ENVIRONMENTS = 3
# Where single rows shift, those of like loss are pooled into so many groups.
_LOSS_BINS = 50
# Keeping the usual learners in the blend may add this share to its held-out risk.
_PRIOR_COST = 0.02


@dataclass(frozen=True)
class Combination:
    """A blend's ``weights``, and held-out ``predictions`` under weights tuned on other rows."""

    weights: Floats
    predictions: Floats
    training: str


def combine(task: Task, tried: Sequence[Tried], *, against_shift: bool) -> list[Combination]:
    """The blend with the lowest mean risk and, where there is one, that with the lowest worst case.

    The worst case is over the task's own groups with ``against_shift``, and else over the held-out
    environments. A learner that extrapolates in time must beat the usual ones by itself, overall
    and in the last fold.
    """
    weights = task.held_out_weights
    in_last_fold = task.plan.fold == task.plan.fold.max()
    losses = np.array([task.losses(each.predictions) for each in tried])
    alone = losses @ np.column_stack([weights, weights * in_last_fold])
    usual = np.array([each.learner.usual for each in tried])
    extrapolates = np.array([each.learner.extrapolates for each in tried])
    beats_usual = (alone <= alone[usual].min(axis=0, initial=np.inf)).all(axis=1)
    is_constant = np.array([isinstance(each.learner, ConstantLearner) for each in tried])
    eligible = np.flatnonzero(~is_constant & (~extrapolates | beats_usual))
    members = [tried[i].predictions for i in eligible.tolist()]
    blends = _combine(task, members, usual[eligible], against_shift)
    to_all_learners = np.eye(len(tried))[eligible]
    return [replace(each, weights=each.weights @ to_all_learners) for each in blends]


def each_alone(tried: Sequence[Tried]) -> list[Combination]:
    """For each learner, the blend that has no other."""
    return [
        Combination(weights, each.predictions, each.learner.training)
        for each, weights in zip(tried, np.eye(len(tried)), strict=True)
    ]


def pooled_weights(task: Task, predictions: Sequence[Floats], rows: Indices) -> Floats:
    """The weights with the lowest mean risk, given each member's predictions of ``rows``."""
    y = task.data.target[rows]
    together = encode(np.zeros(len(rows), dtype=np.intp))
    risks = blend_risks(
        predictions, lambda each: task.measure.judge(each, y), together, task.data.weights[rows]
    )
    return blend_weights(risks)


def _combine(
    task: Task, predictions: Sequence[Floats], usual: Any, against_shift: bool
) -> list[Combination]:
    plan = task.plan
    weights = task.held_out_weights
    shift: Reweighting | None = None
    if against_shift:
        groups = _shifting_groups(task, predictions)
        weights = task.data.weights[plan.rows]
        shift = task.data.reweighting("A blend")
    elif plan.cells is not None:
        groups = encode(plan.cells.codes)
        if len(np.unique(plan.parts)) >= _FEWEST_ENVIRONMENTS:
            shift = _ENVIRONMENT_SHIFT
    else:
        groups = encode(np.zeros(len(plan.rows), dtype=np.intp))
    pieces = groups.cross(encode(plan.parts))
    group_of, part_of = np.array(pieces.labels.tolist()).T
    risks = blend_risks(predictions, task.losses, pieces, weights)
    prior = None
    if plan.environments is not None and not against_shift:
        risks = risks.relative()
        count = len(np.unique(plan.environments.codes[plan.rows]))
        prior = usual / max(usual.sum(), 1) * _prior_weight(task, predictions, usual, count)

    def blend(worst_case: Reweighting | None) -> Combination:
        final = blend_weights(risks.pooled(group_of, part_of >= 0), worst_case, prior)
        blended = mix(predictions, final)
        for part in np.unique(part_of):
            if (others := part_of != part).any():
                own = plan.parts == part
                tuned = blend_weights(risks.pooled(group_of, others), worst_case, prior)
                blended[own] = mix([each[own] for each in predictions], tuned)
        return Combination(final, blended, "plain" if worst_case is None else "robust")

    if shift is None or len(predictions) == 1:
        return [blend(None)]
    return [blend(None), blend(shift)]


def _prior_weight(task: Task, predictions: Sequence[Floats], usual: Any, count: int) -> float:
    """The usual learners' say: that of one more environment, unless validation shows it costly."""
    risks = np.array([task.risk(each) for each in predictions])
    excess = risks[usual].mean() - risks.min() if usual.any() else 0.0
    # A weight w on a model that is worse by so much adds about w² times that to the risk.
    affordable = np.sqrt(_PRIOR_COST * risks.min() / excess) if excess > 0 else 1.0
    return float(min(1 / (count + 1), affordable))


def _shifting_groups(task: Task, predictions: Sequence[Floats]) -> Groups:
    """The task's groups or, where single rows shift, bins of rows with like losses."""
    if task.data.groups is not None:
        return encode(task.data.groups.codes[task.plan.rows])
    losses = task.losses(np.median(predictions, axis=0))
    edges = np.quantile(losses, np.linspace(0, 1, _LOSS_BINS + 1)[1:-1])
    return encode(np.searchsorted(edges, losses))
