"""The update of a model that was fitted in time. It is for the period that it will serve.

Each kind of change in the latest period is followed as far as such changes lasted in the past.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from .._data.rows import Rows
from .._estimators.encoding import Encoding, Features, try_encoding
from .._features.timeline import Timeline
from .._losses import as_measure
from .._model.batches import with_batch
from .._model.changes import LEVEL, ScoredRows, fit_changes
from .._model.correction import Correction, chained, sum_corrections
from .._model.intervals.calibration import Conformal
from .._model.model import Model, as_scores
from .._model.persistence import ENOUGH_ROWS, Persistence, forward_trials, latest_period, trial
from .._typing import Floats
from . import refit
from .batch import Batch
from .estimators import Updated
from .result import Update, unchanged
from .screening import FEWEST_ROWS, seen_notes, selection_note, unseen_rows, without_wild_labels

# A trial inside the new rows counts as this share of a past one. It decides only where a change
# is far larger than any before it, of which the past says nothing.
_OWN_TRIAL = 0.125
# What held in the past counts for so many of its standard errors less.
_DOUBT = 0.7
_MOST_TRIALS, _MOST_PENDING, _FEWEST_TRIALS = 6, 4, 3
# A correction must be expected to remove this share of the risk.
_LEAST_GAIN = 0.003
# More rows of the same kind cannot lower the risk faster than in proportion.
_MOST_RATE, _HARMFUL_RATE = 1.0, -0.25
# The width of the intervals moves this far toward what the rows needed, once they are many.
_WIDEN, _NARROW, _HALF_ROWS = 0.7, 0.3, 50
_COVERAGE = 0.9

Refitter = Callable[[Batch, Rows], refit.Refitted | str]


@dataclass(frozen=True)
class _Followed:
    """A correction, the share of each kind in it, and what it adds to the rows that it held out.

    ``margin`` is that of its gain in one later period, or NaN if too few were tried.
    """

    correction: Correction
    shares: dict[str, float]
    held_out: Floats
    margin: float


def update_forward(given: Batch, old: Rows | None, refitter: Refitter) -> Updated:
    """Correct the model by the rows after its last label, or refit it with the ``old`` too."""
    model, timeline, record = given.model, _timeline(given.model), _record(given.model)
    times = _times(given)
    is_fresh = unseen_rows(given) & (times > max(timeline.last, record.end - timeline.period))
    if old is not None and not is_fresh.any():
        is_fresh = times > timeline.last  # a refit still gains from rows that corrected the model
    notes = seen_notes(len(given), int(is_fresh.sum()))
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

    refitted = None
    origin = timeline.first - timeline.period
    growth = (end - origin) / (timeline.last - origin)
    if old is not None and record.refit_rate < _HARMFUL_RATE and end < timeline.end:
        notes.append(
            "The old rows were not used: in validation, training on later rows made the model "
            "worse. It will be refitted once its horizon has passed."
        )
    elif old is not None:
        found = refitter(batch, refit.stacked(given, old, given.take(np.flatnonzero(~is_used))))
        if isinstance(found, str):
            notes.append(found)
        else:
            refitted = found
    start = replace(model, corrections=()) if is_whole else model
    rows = _scored(batch, start)
    if is_whole and refitted is None:
        record = _with_trials(record, rows, timeline)
    window = latest_period(rows.times, end, timeline.period)
    batch, rows = batch.take(window), rows.take(window)
    rich = refitted is None and (is_whole or batch.may_grow)
    changes = fit_changes(rows, rich=rich)
    followed = _follow(rows, changes, record, 1.0 if is_whole else elapsed, batch.rows.units)
    after = rows.scores + followed.correction.change(rows.scores, rows)
    risk = replace(rows, scores=batch.scores).risk()
    gain = min(trial(replace(rows, scores=after), batch.scores - after)[0, 0], 0.99 * risk)
    kinds, margin = followed.shares, followed.margin
    held_out = batch.predictions(rows.scores + followed.held_out)
    intervals = _stretched(batch, held_out)

    if refitted is not None:
        gain = max(gain, risk * (1 - growth ** -min(record.refit_rate, _MOST_RATE)))
        model, kinds, after = _after_refit(refitted, batch, record)
        record, margin = replace(record, series=refitted.series, pending=()), np.nan
        if intervals.scale is not None:
            intervals = replace(intervals, scale=replace(intervals.scale, origin=end))
    elif gain > _LEAST_GAIN * risk:
        correction = replace(followed.correction, scope=batch.scope)
        model = replace(model, corrections=chained(start.corrections, correction))
        if batch.time is not None:
            model = _moved_on(model, end - record.end)
        notes += batch.scope_notes
        kinds = kinds or {"the earlier correction is dropped": 1.0}
    else:
        kinds, gain, after, margin = {}, 0.0, batch.scores, 0.0
    if is_whole and refitted is None:
        pending = (*record.pending, (end, changes[LEVEL]))
        record = replace(record, pending=pending[-_MOST_PENDING:])

    decision = batch.freed(model.decision, held_out)
    card = replace(
        model.card,
        forecast=None if kinds else model.card.forecast,
        persistence=replace(record, end=end),
        limits=model.card.limits.following(_monitored_risk(batch, held_out), len(batch)),
        batches=with_batch(model.card.batches, fresh.hashes),
    )
    given.new.update_ = Update(
        rows=len(fresh),
        loss=str(batch.measure),
        risk_before=risk,
        risk_after=risk - gain,
        gain_interval=(gain - margin, gain + margin),
        changes=kinds,
        prior_environments=card.drift_prior.environments,
        notes=tuple(notes),
        past_periods=len(record.of(LEVEL)),
        **batch.means(batch.predictions(batch.scores), batch.predictions(after)),
    )
    given.new.model_ = replace(model, decision=decision, intervals=intervals, card=card)
    return given.new


def _timeline(model: Model) -> Timeline:
    assert model.blend.encoding.timeline is not None
    return model.blend.encoding.timeline


def _record(model: Model) -> Persistence:
    assert model.card.persistence is not None
    return model.card.persistence


def _times(batch: Batch) -> Floats:
    """Each row's time. Rows that come without one are of the next period."""
    timeline = _timeline(batch.model)
    if batch.time is None and timeline.column is None:
        return np.full(len(batch), _record(batch.model).end + timeline.period)
    return Features(batch.dated, batch.model.blend.encoding).times


def _with_scores(batch: Batch, scores: Floats) -> ScoredRows:
    arrays = scores, batch.target, batch.weights, _times(batch)
    return ScoredRows(batch.loss, *arrays, signs=batch.model.card.signs)


def _scored(batch: Batch, model: Model) -> ScoredRows:
    """The rows with the scores of ``model``, and the features that a correction may read."""
    same = model.blend is batch.model.blend and model.corrections == batch.model.corrections
    scores = batch.scores if same else model.scores(batch.dated)
    rows = _with_scores(batch, scores)
    encoding: Encoding | None = model.blend.encoding
    X, series = batch.dated, _record(model).series
    if batch.extra or not model.blend.encoding.keeps_columns:
        encoding, X, series = try_encoding(batch.readable), batch.readable, ()
    if encoding is None or sparse.issparse(trees := encoding.trees(X)):
        return rows
    return replace(rows, encoding=encoding, trees=trees, series=series)


def _with_trials(record: Persistence, rows: ScoredRows, timeline: Timeline) -> Persistence:
    """The record with what these rows show of earlier changes: their own, or else an update's."""
    found = list(forward_trials(rows, timeline.period, timeline.delay, record.end, _MOST_TRIALS))
    for time, level in () if found else reversed(record.pending):
        served = rows.take(np.flatnonzero(rows.times > max(time + timeline.delay, record.end)))
        if 2 * len(served) >= np.sum(rows.times > record.end) > 0:
            found = [{LEVEL: trial(served, level.change(served.scores, served))}]
            break
    for trials in found:
        record = record.after(trials)
    return record


def _follow(
    rows: ScoredRows,
    changes: dict[str, Correction],
    record: Persistence,
    elapsed: float,
    units: np.ndarray | None,
) -> _Followed:
    """Take a share of each change. The rows span the share ``elapsed`` of a period."""
    crossed = {kind: np.zeros_like(rows.scores) for kind in changes}
    codes = np.arange(len(rows)) if units is None else units
    halves = np.random.default_rng(0).permutation(codes.max() + 1)[codes] % 2
    for half in (0, 1) if np.ptp(halves) else ():
        own = rows.take(np.flatnonzero(halves == half))
        others = rows.take(np.flatnonzero(halves != half))
        for kind, each in fit_changes(others, rich=len(changes) > 1).items():
            crossed[kind][:, halves == half] = each.change(own.scores, own)
    shares, variance = {}, 0.0
    for kind, change in crossed.items():
        past, own_trial = record.of(kind), trial(rows, change)[0]
        size, held = past.sum(axis=0)
        held = elapsed * (held - _DOUBT * _standard_error(past))
        size, held = np.array([size, held]) + _OWN_TRIAL * own_trial
        share = float(np.clip(held / size, 0, 1)) if size else 0.0
        shares[kind] = share
        if len(past) >= _FEWEST_TRIALS and past[:, 0].any():
            spread = np.sum((past[:, 1] - share * past[:, 0]) ** 2) / past[:, 0].sum()
            variance += 4 * share**2 * own_trial[0] * spread
    count = len(record.of(LEVEL))
    margin = stdtrit(count - 1, 0.975) * variance**0.5 if count >= _FEWEST_TRIALS else np.nan
    weights = np.array(list(shares.values()))
    return _Followed(
        sum_corrections(list(changes.values()), weights, rows.encoding),
        {kind: share for kind, share in shares.items() if share >= 0.005},
        np.tensordot(weights, list(crossed.values()), 1),
        float(margin),
    )


def _standard_error(trials: Floats) -> float:
    """That of the sum of what held. A single trial is taken to be uncertain by its whole size."""
    sizes, held = trials[trials[:, 0] > 0].T
    if not len(sizes):
        return 0.0
    residuals = held - sizes * held.sum() / sizes.sum()
    return float(np.hypot(np.linalg.norm(residuals), np.abs(held).min()))


def _after_refit(
    refitted: refit.Refitted, batch: Batch, record: Persistence
) -> tuple[Model, dict[str, float], Floats]:
    """The refitted model, its changes and its scores. It follows any level that it has not."""
    card = replace(batch.model.card, recipe=refitted.recipe, mixes=refitted.mixes)
    card = replace(card, signs=card.signs | refitted.signs)  # an array's columns get new names
    model = replace(batch.model, blend=refitted.blend, decision=refitted.decision, card=card)
    scores = as_scores(model.blend.predict(batch.dated), model.link)
    rows = _with_scores(batch, scores)
    followed = _follow(rows, fit_changes(rows), record, 1.0, batch.rows.units)
    correction = replace(followed.correction, scope=batch.scope)
    if batch.loss.for_classes:
        # A classifier is too sure of its training rows already, so it takes no steeper slope.
        slope = min(correction.slope, 0.0)
        level = correction.level + (correction.slope - slope) * scores.mean(axis=1)
        correction = replace(correction, level=level, slope=slope)
    after = scores + correction.change(scores, rows)
    kinds = {refit.KIND: 1.0} | followed.shares
    return replace(model, corrections=chained((), correction)), kinds, after


def _moved_on(model: Model, span: float) -> Model:
    """The model, which takes rows without a time to be so much later."""
    timeline = _timeline(model)
    encoding = replace(
        model.blend.encoding, timeline=replace(timeline, ahead=timeline.ahead + span)
    )
    return replace(model, blend=replace(model.blend, encoding=encoding))


def _stretched(batch: Batch, predictions: Floats) -> Conformal:
    """The intervals or sets, moved part of the way to the width that the rows needed."""
    intervals = batch.model.intervals
    assert intervals is not None
    if not batch.never_negative:
        intervals = replace(intervals, floor=-np.inf)
    needed = intervals.needed(batch.dated, predictions, batch.target, _COVERAGE, batch.exposure)
    weights = batch.weights / batch.exposure
    factor = np.quantile(needed, _COVERAGE, weights=weights, method="inverted_cdf")
    # No row needs a width where the likeliest class is right, which says nothing of the others.
    if not factor or (factor < 1 and batch.scope is not None):
        return intervals
    step = (_WIDEN if factor > 1 else _NARROW) * len(batch) / (len(batch) + _HALF_ROWS)
    return replace(intervals, stretch=float(intervals.stretch * np.clip(factor, 0.1, 100) ** step))


def _monitored_risk(batch: Batch, predictions: Floats) -> float:
    """The risk of held-out predictions, in the loss of the monitor."""
    model = batch.model
    if model.decision is None:
        return batch.mean(batch.loss.judge(predictions, batch.target))
    measure = as_measure(model.card.terms.loss, classification=True)
    if measure.reads == "probabilities":
        return batch.mean(measure.judge(predictions, batch.target))
    return batch.mean(model.decision.row_costs(model.decision.decide(predictions), batch.target))
