"""What a blend keeps of its held-out predictions: intervals, limits and a prior for updates."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._data.arrays import take
from .._data.groups import encode, encode_columns
from .._estimators.encoding import Encoding
from .._losses.regression import Squared
from .._model.drift import DriftPrior, learn_drift_prior
from .._model.intervals.blindness import learn_ranges
from .._model.intervals.calibration import Conformal, HeldOutRows, calibrate
from .._model.limits import Limits, bias_limit, recall_limits, risk_limit, usual_rows
from .._model.mix import CategoryMix, learn_mixes
from .._shifts.text import as_shift
from .._typing import Floats, Indices, Targets
from .figures import Judge
from .setup import Setup
from .task import Task

_CLEARLY_BELOW = 0.9


def calibrate_coverage(setup: Setup, predictions: Floats, series: tuple[int, ...]) -> Conformal:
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
        units=take(task.rows.units, rows),
        distances=task.plan.distances if task.plan.in_time else None,
        series=series,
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
    return replace(calibrate(held_out), ranges=learn_ranges(task.rows.X, held_out.encoding))


def monitor_limits(setup: Setup, predictions: Floats, decisions: Indices | None) -> Limits:
    """The limits that the held-out predictions set. In time, only those of usual periods count."""
    task, plan = setup.task, setup.task.plan
    losses = Judge(task, setup.terms, setup.measure).losses(predictions, decisions)
    kept, risk = np.arange(len(losses)), None
    if plan.in_time and plan.cells is not None:
        kept = np.flatnonzero(usual_rows(losses, task.data.weights[plan.rows], plan.cells))
    rows = plan.rows[kept]
    y, weights = task.data.target[rows], task.data.weights[rows]
    if plan.in_time:
        units = task.rows.units
        risk = risk_limit(losses[kept], weights, rows if units is None else units[rows])
    constant = _constant_to_beat(setup, y, weights, losses[kept])
    if decisions is not None:
        recalls = recall_limits(decisions[kept], y, weights, task.n_classes)
        return Limits(risk, None, recalls, constant)
    bias = None
    if task.loss == Squared() or task.loss.link == "log":
        cells = None if plan.cells is None else plan.cells.take(kept)
        bias = bias_limit(predictions[kept] - y, y, weights, cells)
    return Limits(risk, bias, None, constant)


def _constant_to_beat(setup: Setup, y: Targets, weights: Floats, losses: Floats) -> float | None:
    """The best value or class for all rows, if the model's losses are clearly below its own."""
    task, plain = setup.task, setup.plain_decision
    if setup.measure.reads == "probabilities":
        return None
    if plain is None:
        constant = task.loss.best_constant(y, weights)
    else:
        shares = np.bincount(y, weights, task.n_classes)
        constant = int(plain.decide(shares[None] / shares.sum())[0])
    others = setup.measure.judge(np.full(len(y), constant), y)
    return constant if weights @ losses < _CLEARLY_BELOW * (weights @ others) else None


def drift_prior(setup: Setup, predictions: Floats) -> DriftPrior:
    """How far each held-out environment would have moved the blend's level and slope."""
    task, plan = setup.task, setup.task.plan
    cells = None if plan.cells is None else encode(plan.cells.codes)
    scores = task.loss.scores(predictions)
    prior = learn_drift_prior(
        task.loss, scores, task.data.target[plan.rows], task.data.weights[plan.rows], cells
    )
    if task.data.classes is None and (span := np.ptp(y := task.data.target)):
        # Round figures give away no row's label.
        ends = np.round([y.min() - span, y.max() + span], -int(np.floor(np.log10(span))))
        prior = replace(prior, targets=(float(ends[0]), float(ends[1])))
    if plan.environments is None or not prior.environments:
        return prior
    count = len(np.unique(plan.environments.codes[plan.rows]))
    return replace(prior, environments=count)


def mixes_of(task: Task, encoding: Encoding, series: tuple[int, ...]) -> tuple[CategoryMix, ...]:
    """The shares of the categories in the task's rows, if the model's ``encoding`` is theirs."""
    if encoding is not task.encoding or not encoding.keeps_columns:
        return ()
    trees = task.rows.trees
    return () if sparse.issparse(trees) else learn_mixes(encoding, trees, series)
