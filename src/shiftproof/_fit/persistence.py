"""Try, with the blends of the folds, what updates and refits would have gained in the past."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from .._data.arrays import take
from .._estimators.encoding import Features
from .._features.timeline import Timeline
from .._model.blend import Blend
from .._model.changes import ScoredRows
from .._model.model import as_scores
from .._model.persistence import Persistence, forward_trials
from .features import encoded
from .portfolio import Portfolio
from .task import Task

_MOST_ROWS = 100_000
_TRIALS = 12


def learn_persistence(portfolio: Portfolio, blends: Sequence[Blend]) -> Persistence | None:
    """The record of a fit in time. Each fold's blend serves until the next one's could."""
    task, timeline = portfolio.task, portfolio.task.encoding.timeline
    if timeline is None:
        return None
    record = Persistence(timeline.last, portfolio.series(task.rows))
    if task.clock.left <= 0:
        return record
    period, delay = timeline.period, timeline.delay
    lasts = [float(encoded(fold.train).times.max()) for fold in task.folds]
    stops = [*(last + delay + 2 * period for last in lasts[1:]), np.inf]
    served = []
    for fold, blend, last, stop in zip(task.folds, blends, lasts, stops, strict=True):
        rows = _scored(task, blend, last, stop)
        served.append(replace(rows, series=portfolio.series(encoded(fold.train))))
        for trials in forward_trials(served[-1], period, delay, last, _TRIALS // len(blends)):
            record = record.after(trials)
    return replace(record, refit_rate=_refit_rate(served, lasts, timeline))


def _scored(task: Task, blend: Blend, start: float, stop: float) -> ScoredRows:
    """A sample of the rows after ``start`` and up to ``stop``, with the blend's scores."""
    times = task.rows.times
    # The same draws for all folds let two of them be compared on the same rows.
    draws = np.random.default_rng(task.seed).random(len(times))
    is_drawn = draws < _MOST_ROWS / len(times)
    is_later = (times > start) & (times <= max(stop, times[times > start].min()))
    rows = np.flatnonzero(is_later & is_drawn if (is_later & is_drawn).any() else is_later)
    features = Features(take(task.rows.X, rows), blend.encoding)
    features.times = times[rows]
    scores = as_scores(blend.predictions(features), task.loss.link)
    data = task.data
    arrays = scores, data.target[rows], data.weights[rows], times[rows]
    scored = ScoredRows(task.loss, *arrays, signs=task.signs)
    if not task.encoder.has_matrices or sparse.issparse(features.trees):
        return scored
    return replace(scored, encoding=blend.encoding, trees=features.trees)


def _refit_rate(served: Sequence[ScoredRows], lasts: Sequence[float], timeline: Timeline) -> float:
    """The elasticity of the risk to the span of training, from each fold's blend to the next."""
    delay, origin = timeline.delay, timeline.first - timeline.period
    fall = span = 0.0
    for (older, newer), (before, last) in zip(pairwise(served), pairwise(lasts), strict=True):
        shared = [
            each.take(
                np.flatnonzero((each.times > last + delay) & (each.times <= older.times.max()))
            )
            for each in (older, newer)
        ]
        if all(map(len, shared)) and min(risks := [each.risk() for each in shared]) > 0:
            fall += np.log(risks[0] / risks[1])
            span += np.log((last - origin) / (before - origin))
    return float(fall / span) if span else 0.0
