"""The update of a model that was fitted in time. It is for the period that it will serve.

Each kind of change in the latest period is followed as far as such changes lasted in the past.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from .._data.rows import Rows
from .._data.times import usual_step
from .._estimators.encoding import Encoding, try_encoding
from .._features.timeline import Timeline
from .._losses import as_measure
from .._model.batches import with_batch
from .._model.changes import LEVEL, ScoredRows, fit_changes
from .._model.correction import Correction, chained
from .._model.intervals.calibration import Conformal
from .._model.limits import Limits
from .._model.model import Model
from .._model.persistence import ENOUGH_ROWS, Persistence, latest_period, trial
from .._monitor.signals import COVERAGE
from .._text import counted
from .._typing import Floats
from . import refit
from .batch import Batch
from .estimators import Updated
from .following import follow, with_trials
from .result import Update, unchanged
from .screening import FEWEST_ROWS, seen_notes, selection_note, unseen_rows, without_wild_labels

_MOST_PENDING = 4
# Months differ in length, so one may be this many times the mean period.
_LONG_PERIOD = 1.1
# A correction must be expected to remove this share of the risk.
_LEAST_GAIN = 0.003
# More rows of the same kind cannot lower the risk faster than in proportion.
_MOST_RATE, _HARMFUL_RATE = 1.0, -0.25
# A refit may have this many times the model's risk in the latest period.
_REFIT_SLACK = 1.1
# At most this share of the rows, or one, lie so many periods after all others by a typing error.
_STRAY_SHARE, _STRAY_PERIODS = 0.02, 2
# The width of the intervals moves this far toward what the rows needed, once they are many.
_WIDEN, _NARROW, _HALF_ROWS = 0.7, 0.3, 50
# New changes will come, so it may be so many times what the corrected rows needed.
_NEW_CHANGES = 1.6

Refitter = Callable[[Batch, Rows], refit.Refitted | str]


@dataclass(frozen=True)
class _Step:
    """A new ``model`` and its ``record``, with the ``changes`` that made it and their ``gain``.

    ``scores`` are its own for the latest period, and ``held_out`` those by fits without each row.
    """

    model: Model
    record: Persistence
    changes: dict[str, float]
    gain: float
    margin: float
    scores: Floats
    held_out: Floats


def update_forward(given: Batch, old: Rows | None, refitter: Refitter) -> Updated:
    """Correct the model by the rows after its last label, or refit it with the ``old`` too."""
    timeline, record = _timeline(given.model), _record(given.model)
    given, notes = _without_strays(given)
    times = given.times
    is_fresh = _fresh_rows(given)
    if old is not None and not is_fresh.any():
        is_fresh = times > timeline.last  # a refit still gains from rows that corrected the model
    notes += seen_notes(len(given), int(is_fresh.sum()), in_time=True)
    if is_fresh.sum() < FEWEST_ROWS:
        return unchanged(given, notes)
    fresh = given.take(np.flatnonzero(is_fresh))
    if note := selection_note(fresh):
        return unchanged(fresh, [*notes, note])
    end = max(record.end, float(times.max()))
    elapsed = min(max(end - record.end, np.ptp(times[is_fresh])) / timeline.period, 1.0)
    # A whole period starts anew from the blend, so that no passing change stays in the model.
    is_whole = len(fresh) >= ENOUGH_ROWS and elapsed >= 0.5 and fresh.scope is None
    is_used = times > timeline.last if is_whole else is_fresh
    batch, more = without_wild_labels(given.take(np.flatnonzero(is_used)))
    notes += more
    latest = batch
    if np.ptp(batch.times) + usual_step(batch.times) > _LONG_PERIOD * timeline.period:
        latest = batch.take(latest_period(batch.times, end, timeline.period))

    step: _Step | str = ""
    if old is not None:
        earlier = refit.stacked(given, old, given.take(np.flatnonzero(~is_used)))
        step = _refit(latest, end, partial(refitter, batch, earlier))
    if isinstance(step, str):
        notes += filter(None, [step])
        step = _correct(batch, latest, end, 1.0 if is_whole else elapsed, anew=is_whole)
    if step.model.corrections and step.changes:
        notes += latest.scope_notes

    held_out, risk = latest.predictions(step.held_out), latest.with_scores(latest.scores).risk()
    card = replace(
        step.model.card,
        limits=_limits(latest, held_out, step.gain / (risk or 1.0)),
        forecast=None if step.changes else step.model.card.forecast,
        persistence=replace(step.record, end=end),
        batches=with_batch(step.model.card.batches, fresh.hashes),
    )
    given.new.update_ = Update(
        rows=len(fresh),
        loss=str(latest.measure),
        risk_before=risk,
        risk_after=risk - step.gain,
        gain_interval=(step.gain - step.margin, step.gain + step.margin),
        changes=step.changes,
        prior_environments=card.drift_prior.environments,
        notes=tuple(notes),
        past_periods=len(step.record.of(LEVEL)),
        **latest.means(latest.predictions(latest.scores), latest.predictions(step.scores)),
    )
    decision = latest.freed(step.model.decision, held_out)
    intervals = _stretched(latest, held_out, _timeline(step.model).last)
    given.new.model_ = replace(step.model, decision=decision, intervals=intervals, card=card)
    return given.new


def _without_strays(batch: Batch) -> tuple[Batch, list[str]]:
    """The rows but for the few that are far later than all others, as by a mistyped year."""
    times = batch.times
    others_end = np.sort(times)[-max(int(_STRAY_SHARE * len(times)), 1) - 1]
    is_stray = times > others_end + _STRAY_PERIODS * _timeline(batch.model).period
    if not is_stray.any() or len(batch) <= FEWEST_ROWS:
        return batch, []
    note = f"Left out {counted(int(is_stray.sum()), 'row')} whose time is far after all others."
    return batch.take(np.flatnonzero(~is_stray)), [note]


def _fresh_rows(batch: Batch) -> np.ndarray:
    """Which rows are later than the model's labels, or of other entities in their last period."""
    timeline, end, times = _timeline(batch.model), _record(batch.model).end, batch.times
    is_unseen = unseen_rows(batch) & (times > timeline.last)
    is_recent = times >= end if batch.scope is None else times > end - timeline.period
    return np.asarray(is_unseen & is_recent)


def _correct(batch: Batch, latest: Batch, end: float, elapsed: float, *, anew: bool) -> _Step:
    """Follow the changes of the ``latest`` rows, which span the share ``elapsed`` of a period.

    With ``anew``, the correction takes the place of the earlier ones.
    """
    model, record = batch.model, _record(batch.model)
    start = replace(model, corrections=()) if anew else model
    rows = _scored(latest, start, record.series)
    changes = fit_changes(rows, rich=anew or batch.may_grow)
    if anew:
        every = rows if len(batch) == len(latest) else _scored(batch, start, record.series)
        record = with_trials(record, every, _timeline(model))
    followed = follow(rows, changes, record, dict.fromkeys(changes, elapsed), latest.rows.units)
    if anew:
        record = replace(record, pending=(*record.pending, (end, changes[LEVEL]))[-_MOST_PENDING:])
    scores = rows.scores + followed.correction.change(rows.scores, rows)
    held_out = rows.scores + followed.held_out
    gain = _gain(latest, scores, held_out)
    if gain > _LEAST_GAIN * latest.with_scores(latest.scores).risk():
        correction = replace(followed.correction, scope=latest.scope)
        model = replace(model, corrections=chained(start.corrections, correction))
        kinds = followed.shares or {"the earlier correction is dropped": 1.0}
        step = _Step(model, record, kinds, gain, followed.margin, scores, held_out)
    else:
        step = _Step(model, record, {}, 0.0, 0.0, latest.scores, latest.scores)
    if batch.time is None:
        return step
    return replace(step, model=_moved_on(step.model, end - record.end))


def _refit(latest: Batch, end: float, train: Callable[[], refit.Refitted | str]) -> _Step | str:
    """The refitted model, which follows what it still misses of the ``latest`` rows, or why not."""
    model, timeline, record = latest.model, _timeline(latest.model), _record(latest.model)
    if record.refit_rate < _HARMFUL_RATE and end < timeline.end:
        return (
            "The old rows were not used: in validation, training on later rows made the model "
            "worse. It will be refitted once its horizon has passed."
        )
    if isinstance(found := train(), str):
        return found
    signs = model.card.signs | found.signs  # an array's columns get new names
    card = replace(model.card, recipe=found.recipe, mixes=found.mixes, signs=signs)
    model = replace(model, blend=found.blend, decision=found.decision, corrections=(), card=card)
    record = replace(record, series=found.series, pending=())
    rows = _scored(latest, model, found.series)
    changes = fit_changes(rows)
    if latest.loss.for_classes:
        # A classifier is too sure of its training rows already, so it takes no steeper slope.
        excess = max(changes[LEVEL].slope, 0.0)
        level = changes[LEVEL].level + excess * rows.scores.mean(axis=1)
        changes[LEVEL] = Correction(level, changes[LEVEL].slope - excess)
    # The refit has learned what lasts of the other kinds, unless that is beyond all in the past.
    followed = follow(rows, changes, record, {LEVEL: 1.0}, latest.rows.units)
    before = latest.with_scores(latest.scores)
    risk = before.risk()
    if rows.risk(followed.held_out) > _REFIT_SLACK * risk:
        return "A refit on the old and new rows was tried, and did worse on the latest period."
    correction = replace(followed.correction, scope=latest.scope)
    scores = rows.scores + correction.change(rows.scores, rows)
    # It has seen these rows, so what it gains on them says little. A correction is judged instead.
    level_only = follow(before, fit_changes(before), record, {LEVEL: 1.0}, latest.rows.units)
    held_out = latest.scores + level_only.held_out
    origin = timeline.first - timeline.period
    growth = (end - origin) / (timeline.last - origin)
    by_more_rows = risk * (1 - growth ** -min(record.refit_rate, _MOST_RATE))
    gain = max(_gain(latest, held_out, held_out), by_more_rows, 0.0)
    model = replace(model, corrections=chained((), correction))
    return _Step(model, record, {refit.KIND: 1.0} | followed.shares, gain, np.nan, scores, held_out)


def _gain(latest: Batch, scores: Floats, held_out: Floats) -> float:
    """What new ``scores`` gain if they prove right, but no more than they did on held-out rows."""
    current = latest.with_scores(latest.scores)
    if_right = trial(replace(current, scores=scores), latest.scores - scores)[0, 0]
    return float(min(if_right, current.risk() - current.risk(held_out - latest.scores)))


def _timeline(model: Model) -> Timeline:
    assert model.blend.encoding.timeline is not None
    return model.blend.encoding.timeline


def _record(model: Model) -> Persistence:
    assert model.card.persistence is not None
    return model.card.persistence


def _scored(batch: Batch, model: Model, series: tuple[int, ...]) -> ScoredRows:
    """The rows with the scores of ``model``, and the features that a correction may read."""
    same = model.blend is batch.model.blend and model.corrections == batch.model.corrections
    scores = batch.scores if same else model.scores(batch.dated)
    rows = batch.with_scores(scores)
    encoding: Encoding | None = model.blend.encoding
    X = batch.dated
    if batch.extra or not model.blend.encoding.keeps_columns:
        encoding, X, series = try_encoding(batch.readable), batch.readable, ()
    if encoding is None or sparse.issparse(trees := encoding.trees(X)):
        return rows
    return replace(rows, encoding=encoding, trees=trees, series=series)


def _moved_on(model: Model, span: float) -> Model:
    """The model, which takes rows without a time to be so much later."""
    timeline = _timeline(model)
    encoding = replace(
        model.blend.encoding, timeline=replace(timeline, ahead=timeline.ahead + span)
    )
    return replace(model, blend=replace(model.blend, encoding=encoding))


def _stretched(batch: Batch, corrected: Floats, last: float) -> Conformal:
    """The intervals or sets, moved part of the way to the width that the rows needed.

    They widen with the time after ``last``.
    """
    intervals = batch.model.intervals
    assert intervals is not None

    def factor_for(predictions: Floats) -> float:
        needed = intervals.needed(batch.dated, predictions, batch.target, COVERAGE, batch.exposure)
        weights = batch.weights / batch.exposure
        return float(np.quantile(needed, COVERAGE, weights=weights, method="inverted_cdf"))

    factor = min(factor_for(batch.predictions(batch.scores)), _NEW_CHANGES * factor_for(corrected))
    # No row needs a width where the likeliest class is right, which says nothing of the others.
    if not factor or (factor < 1 and batch.scope is not None):
        factor = 1.0
    step = (_WIDEN if factor > 1 else _NARROW) * len(batch) / (len(batch) + _HALF_ROWS)
    return replace(
        intervals,
        stretch=float(intervals.stretch * np.clip(factor, 0.1, 100) ** step),
        floor=intervals.floor if batch.never_negative else -np.inf,
        scale=intervals.scale and replace(intervals.scale, origin=last),
    )


def _limits(batch: Batch, predictions: Floats, gain: float) -> Limits:
    """The monitor's limits after an update that gains this share, with held-out ``predictions``."""
    card = batch.model.card
    assert card.figures is not None
    validated = card.figures.entries["ordinary_risk"]
    return card.limits.following(_monitored_risk(batch, predictions), len(batch), gain, validated)


def _monitored_risk(batch: Batch, predictions: Floats) -> float:
    """The risk of held-out predictions, in the loss of the monitor."""
    model = batch.model
    if model.decision is None:
        return batch.mean(batch.loss.judge(predictions, batch.target))
    measure = as_measure(model.card.terms.loss, classification=True)
    if measure.reads == "probabilities":
        return batch.mean(measure.judge(predictions, batch.target))
    return batch.mean(model.decision.row_costs(model.decision.decide(predictions), batch.target))
