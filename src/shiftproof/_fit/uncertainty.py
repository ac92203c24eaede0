"""What a blend keeps of its held-out predictions: intervals, and a prior for updates."""

import numpy as np

from .._data.arrays import take
from .._data.groups import encode, encode_columns
from .._model.drift import DriftPrior, learn_drift_prior
from .._model.intervals.calibration import Conformal, HeldOutRows, calibrate
from .._shifts.text import as_shift
from .._typing import Floats
from .setup import Setup


def calibrate_coverage(setup: Setup, predictions: Floats) -> Conformal:
    """Thresholds for the named shift, or else for a new environment or for rows like these."""
    task = setup.task
    data, rows = task.data, task.plan.rows
    shift = as_shift(setup.terms.shift)
    over_shift = shift.reweights and setup.named_shift
    groups, environments = task.rows.sample_group, task.plan.environments
    has_scale = data.classes is None and task.encoder.has_matrices
    held_out = HeldOutRows(
        predictions=predictions,
        target=data.target[rows],
        weights=data.weights[rows],
        index=rows,
        exposure=take(task.rows.exposure, rows),
        encoding=task.encoding if has_scale else None,
        trees=task.rows.trees[rows] if has_scale else None,
        shift=shift.as_reweighting("Coverage") if over_shift else None,
        shifting=None if data.groups is None else data.groups.take(rows),
        groups=None if groups is None else encode_columns(groups, len(task.rows)).take(rows),
        environments=None if environments is None else environments.take(rows),
        environment=task.plan.noun,
        never_negative=task.floor == 0,
    )
    return calibrate(held_out)


def drift_prior(setup: Setup, predictions: Floats) -> DriftPrior:
    """How far each held-out environment would have moved the blend's level and slope."""
    task, plan = setup.task, setup.task.plan
    cells = None if plan.cells is None else encode(plan.cells.codes)
    scores = task.loss.scores(predictions)
    prior = learn_drift_prior(
        task.loss, scores, task.data.target[plan.rows], task.data.weights[plan.rows], cells
    )
    if plan.environments is None or not prior.environments:
        return prior
    count = len(np.unique(plan.environments.codes[plan.rows]))
    return DriftPrior(prior.level, prior.slope, prior.dispersion, count)
