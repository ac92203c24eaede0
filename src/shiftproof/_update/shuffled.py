"""The update of a model that knows no time. It is validated on shuffled folds of the new rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import bdtr, stdtrit

from .._audit.audit import audit
from .._audit.figures import Figures
from .._data.arrays import take
from .._data.folds import Splits, make_folds
from .._data.groups import encode_columns
from .._data.rows import Rows
from .._data.units import mean_error
from .._errors import InputError
from .._estimators.encoding import Encoding, try_encoding
from .._losses import as_measure
from .._model.batches import with_batch
from .._model.correction import chained
from .._model.decision import Decision
from .._model.drift import DriftPrior, ScoreProblem, noise_level
from .._model.estimator import as_model
from .._model.intervals.calibration import Conformal, HeldOutRows, calibrate
from .._model.members import own_columns
from .._model.model import Model, as_scores
from .._monitor.reference import own_reference
from .._shifts.text import as_shift
from .._typing import Floats, Indices
from . import refit
from .batch import Batch
from .candidates import Chosen, Corrector, Matrices
from .estimators import Updated
from .result import Update, unchanged
from .screening import FEWEST_ROWS, seen_notes, selection_note, unseen_rows, without_wild_labels

_FOLDS = 5
# The noise that training saw counts as this many new rows.
_PRIOR_ROWS = 30
# Fewer rows than this replace the intervals and the limit only if they contradict them.
_ENOUGH_ROWS = 300
_TOO_NARROW, _TOO_WIDE = 0.1, 0.02


def update_shuffled(given: Batch, old: Rows | None) -> Updated:
    """Correct the model by those of the rows that are new to it, or refit it with the ``old``."""
    unseen = np.flatnonzero(unseen_rows(given))
    notes = seen_notes(len(given), len(unseen))
    if len(unseen) < FEWEST_ROWS:
        return unchanged(given, notes)
    fresh = given.take(unseen)
    if note := selection_note(fresh):
        return unchanged(fresh, [*notes, note])
    batch, more = without_wild_labels(fresh)
    notes += more
    new, model = batch.new, batch.model
    problem = _problem(batch)
    encoding = try_encoding(batch.readable)
    matrices = None
    if encoding is not None:
        matrices = Matrices(encoding.linear(batch.readable), encoding.trees(batch.readable))
    splits = _splits(batch)
    model, chosen = _corrected(batch, problem, encoding, matrices, splits)
    judged = np.arange(len(batch))
    refitted = None
    if old is not None and len(batch) < refit.FEWEST_ROWS:
        notes.append(f"The old rows were not used: a refit takes {refit.FEWEST_ROWS} new ones.")
    elif old is not None:
        refitted = refit.try_refit(batch, old, problem, chosen.scores, splits)
        if refitted is None:
            notes.append("A refit on the old and new rows was tried, and did no better.")
    if refitted is not None:
        new.estimator_ = refitted.model
        blend, card = as_model(refitted.model).blend, as_model(refitted.model).card
        card = replace(model.card, mixes=card.mixes, signs=model.card.signs | card.signs)
        model = replace(model, blend=blend, corrections=(), card=card)
        judged = refitted.held_out
        chosen = replace(chosen, kinds={refit.KIND: 1.0}, scores=refitted.scores)
    elif chosen.kinds:
        notes += batch.scope_notes
    held_out = batch.take(judged)
    predictions = batch.predictions(chosen.scores)
    decisions = None
    if model.decision is not None:
        decision = _with_smaller_offsets(model.decision, chosen.scores - held_out.scores)
        model = replace(model, decision=held_out.freed(decision, predictions))
        assert model.decision is not None
        decisions = model.decision.decide(predictions)
    trees = None if matrices is None else matrices.trees[judged]
    intervals = _calibrated(held_out, predictions, encoding, trees)
    # The earlier forecast and figures do not describe the corrected model.
    card = replace(
        model.card,
        per_exposure=batch.rows.exposure is not None,
        figures=_figures(held_out, predictions, decisions),
        shuffled_figures=None,
        forecast=None,
        limits=replace(model.card.limits, risk=None),
        batches=with_batch(model.card.batches, fresh.hashes),
    )
    new.update_ = _result(held_out, len(batch), predictions, decisions, chosen, notes)
    earlier = own_reference(new)
    new.model_ = replace(model, intervals=intervals, card=card)
    _keep_limit(new, earlier, len(held_out))
    return new


def _problem(batch: Batch) -> ScoreProblem:
    arrays = batch.loss, batch.scores, batch.target, batch.weights
    noise = noise_level(*arrays)
    if noise is not None:
        # A few rows of a skewed target mostly lack its large values, and so look too quiet.
        noise = max(noise, _pooled_noise(batch.model.card.drift_prior, noise, len(batch)))
        if batch.loss.link == "log" and not batch.target.any():
            # Without an event, the noise is that of counts with the model's own means.
            noise = batch.model.card.drift_prior.dispersion or 1 / batch.exposure.mean()
    return ScoreProblem.of(*arrays, noise)


def _corrected(
    batch: Batch,
    problem: ScoreProblem,
    encoding: Encoding | None,
    matrices: Matrices | None,
    splits: Splits,
) -> tuple[Model, Chosen]:
    """The model with the best correction. One that is full may trade its corrections for that."""
    model, prior = batch.model, batch.model.card.drift_prior
    earlier = model.corrections
    corrector = Corrector(problem, prior, encoding, matrices, model.card.signs)
    chosen = (corrector if batch.may_grow else replace(corrector, matrices=None)).choose(splits)
    if not batch.may_grow and batch.scope is None:
        bare = replace(problem, scores=as_scores(model.blend.predict(batch.dated), model.link))
        anew = replace(corrector, problem=bare).choose(splits)
        costs = [problem.costs(each.scores - problem.scores).sum() for each in (anew, chosen)]
        if costs[0] < costs[1]:
            chosen, earlier = anew, ()
    corrections = chained(earlier, replace(chosen.correction, scope=batch.scope))
    return replace(model, corrections=corrections), chosen


def _splits(batch: Batch) -> Splits:
    rows = replace(batch.rows, sample_group=None)
    count = len(rows) if rows.units is None else len(np.unique(rows.units))
    if count < 2:
        raise InputError("All rows are one unit, or copies of one row. Pass more.")
    return make_folds(min(_FOLDS, count), rows, classification=batch.loss.for_classes).splits


def _calibrated(
    batch: Batch, predictions: Floats, encoding: Encoding | None, trees: Any
) -> Conformal:
    """New thresholds. The earlier ones remain for the levels that these rows cannot give."""
    rows, before = batch.rows, batch.model.intervals
    if before is not None and (batch.scope is not None or len(batch) < _ENOUGH_ROWS):
        too_narrow, too_wide = _contradictions(before, batch, predictions)
        # Rows of a few categories cannot show that all others are easier too.
        if not too_narrow and (batch.scope is not None or not too_wide):
            return before if batch.never_negative else replace(before, floor=-np.inf)
    groups = None if rows.sample_group is None else encode_columns(rows.sample_group, len(rows))
    held_out = HeldOutRows(
        predictions=predictions,
        target=batch.target,
        weights=batch.weights,
        units=rows.units,
        exposure=rows.exposure,
        encoding=encoding,
        trees=trees,
        groups=groups,
        never_negative=batch.never_negative,
    )
    scale = None
    if before is not None and before.scale is not None:
        scale = before.scale, before.scale.of(batch.dated, predictions)
    found = calibrate(held_out, scale)
    return found if before is None else found.completed_by(before)


def _contradictions(before: Conformal, batch: Batch, predictions: Floats) -> tuple[bool, bool]:
    """Whether the rows show, beyond chance, that the thresholds are too narrow and too wide."""
    units = batch.rows.units
    count = len(batch) if units is None else len(np.unique(units))
    too_narrow = too_wide = False
    for coverage in (0.5, 0.9):
        needed = before.needed(batch.dated, predictions, batch.target, coverage, batch.exposure)
        hits = round(count * np.average(needed <= 1, weights=batch.weights / batch.exposure))
        too_narrow |= bdtr(hits, count, coverage) < _TOO_NARROW
        too_wide |= bdtr(count - hits, count, 1 - coverage) < _TOO_WIDE
    # A set always holds the likeliest class, so sets cover more than a low level asks.
    return too_narrow, too_wide and not batch.loss.for_classes


def _keep_limit(new: Updated, earlier: Any, n_rows: int) -> None:
    """Keep the monitor's ``earlier`` limit, unless the rows are many or contradict it."""
    own = own_reference(new)
    if earlier is None or own is None or n_rows >= _ENOUGH_ROWS:
        return
    (low, high), (own_low, own_high) = earlier.limit_interval, own.limit_interval
    if own_low <= high and (low <= own_high or n_rows < _PRIOR_ROWS):
        limits = replace(new.card_.limits, risk=(earlier.limit, low, high))
        new.model_ = replace(new.model_, card=replace(new.card_, limits=limits))


def _result(
    batch: Batch,
    n_rows: int,
    after: Floats,
    decisions: Indices | None,
    chosen: Chosen,
    notes: list[str],
) -> Update:
    y, weights, before = batch.target, batch.weights, batch.predictions(batch.scores)
    old_losses, new_losses = batch.measure.judge(before, y), batch.measure.judge(after, y)
    gain = batch.mean(old_losses - new_losses)
    units = np.arange(len(y)) if batch.rows.units is None else batch.rows.units
    error = mean_error(old_losses - new_losses, weights, units)
    margin = stdtrit(max(units.max(), 1), 0.975) * error
    errors: dict[str, Any] = {}
    if decisions is not None:
        earlier = batch.estimator.predict(own_columns(batch.estimator, batch.rows.X))
        errors["error_before"] = batch.mean(np.asarray(earlier) != batch.rows.y)
        errors["error_after"] = batch.mean(decisions != y)
    return Update(
        rows=n_rows,
        loss=str(batch.measure),
        risk_before=batch.mean(old_losses),
        risk_after=batch.mean(new_losses),
        gain_interval=(gain - float(margin), gain + float(margin)),
        changes=chosen.kinds,
        prior_environments=batch.model.card.drift_prior.environments,
        notes=tuple(notes),
        **errors,
        **batch.means(before, after),
    )


def _figures(batch: Batch, predictions: Floats, decisions: Indices | None) -> Figures:
    """The audit that later batches are held against, on the terms of the model's own."""
    model, rows = batch.model, batch.rows
    terms = model.card.terms
    reweights = terms.shift == "auto" or as_shift(terms.shift).reweights
    if not reweights or ("group" in terms.by and rows.sample_group is None):
        terms = replace(terms, shift="auto", by="auto")
    labels = ("sample_group", "sample_weight", "sample_unit")
    options: dict[str, Any] = {name: getattr(rows, name) for name in labels} | vars(terms)
    options["loss"] = batch.loss
    if model.classes is None:
        report = audit(rows.y, predictions, **options)
    else:
        options |= {"labels": model.classes, "probabilities": predictions}
        options["loss"] = as_measure(terms.loss, classification=True)
        report = audit(rows.y, take(model.classes, np.asarray(decisions)), **options)
    return Figures(replace(report, validation="validation on the rows of an update").to_dict())


def _pooled_noise(prior: DriftPrior, noise: float, n_rows: int) -> float:
    """The noise of the new rows, averaged with that of training."""
    if prior.dispersion is None:
        return noise
    return (n_rows * noise + _PRIOR_ROWS * prior.dispersion) / (n_rows + _PRIOR_ROWS)


def _with_smaller_offsets(decision: Decision, change: Floats) -> Decision:
    """Shrink the decision's offsets by as far as the scores' ``change`` went in their direction.

    They guarded against a shift, and the corrected scores now hold that part of it.
    """
    moved = change.mean(axis=1)
    moved = np.r_[-moved, moved] / 2 if len(moved) == 1 else moved - moved.mean()
    size = decision.offsets @ decision.offsets
    share = np.clip(moved @ decision.offsets / size, 0.0, 1.0) if size else 0.0
    return replace(decision, offsets=(1 - share) * decision.offsets)
