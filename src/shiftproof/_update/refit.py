"""The richest update: the model fitted anew on old and new rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import clone

from .._audit.out_of_fold import fit_keyword, fit_keywords
from .._data.arrays import take
from .._data.folds import Splits
from .._data.labels import as_column
from .._data.rows import Rows
from .._data.times import as_dates
from .._errors import InputError
from .._estimators.encoding import Dated, Features
from .._features.timeline import Timeline
from .._fit.fitting import fit_rows
from .._fit.portfolio import Portfolio
from .._fit.recipe import follow_recipe
from .._fit.setup import set_up
from .._fit.training import quiet_learners
from .._fit.uncertainty import mixes_of
from .._model.batches import hashes_of
from .._model.blend import Blend
from .._model.card import Recipe
from .._model.decision import Decision
from .._model.drift import ScoreProblem
from .._model.estimator import as_model
from .._model.mix import CategoryMix
from .._spelling import option
from .._tables.frames import as_frame
from .._tables.names import require_columns
from .._typing import Floats, Indices
from .._wrappers import inherited, layers
from .batch import Batch
from .screening import without_wild_old_labels

KIND = "refit with the old rows"
FEWEST_ROWS = 100
# The new rows carry at least this share of the weight, unless each would count for too many.
_NEW_SHARE = 0.4
_LARGEST_FACTOR = 30.0
# In time, the old rows must be at least this share of those that trained the model.
_COMPLETE = 0.8


@dataclass(frozen=True)
class Refit:
    """A refitted model, and the ``scores`` of the ``held_out`` new rows by a fit without them."""

    model: Any
    held_out: Indices
    scores: Floats


@dataclass(frozen=True)
class Refitted:
    """A blend that was fitted again in time, with the parts of its card that belong to it."""

    blend: Blend
    recipe: Recipe | None
    series: tuple[int, ...]
    mixes: tuple[CategoryMix, ...]
    decision: Decision | None
    signs: dict[str, int]


def try_refit(
    batch: Batch, old: Rows, problem: ScoreProblem, corrected: Floats, splits: Splits
) -> Refit | None:
    """Refit with the new rows weighted up, if that beats the ``corrected`` scores beyond noise."""
    model = batch.new.estimator_
    held_out = np.sort(np.concatenate([test for _, test in splits[:2]]))
    others = np.setdiff1d(splits[0][0], held_out)
    if not len(others):
        return None
    template = model.for_refit() if hasattr(model, "for_refit") else clone(model)
    if "group" in inherited(model, "by_", ""):
        # The refit has no groups, and the same radius over rows would bias it.
        for layer in layers(template):
            if hasattr(layer, "by"):
                layer.set_params(shift="kl:0", by="auto")
    if fit_keyword(template, "sample_weight") is None:
        raise InputError(
            f"{option('old')} weights recent rows up, but {type(model).__name__} takes no "
            "sample_weight. Leave it out."
        )
    old = without_wild_old_labels(_without_copies(batch, old), batch.model.card.drift_prior.targets)

    def fit(recent: Batch) -> Any:
        factor = _NEW_SHARE / (1 - _NEW_SHARE) * old.weights.sum() / recent.weights.sum()
        weights = np.clip(factor, 1.0, _LARGEST_FACTOR) * recent.weights
        both = _concatenated(batch, old, replace(recent.rows, sample_weight=weights))
        labels = {"sample_weight": both.weights / both.weights.mean()}
        if fit_keyword(template, "sample_unit") is not None:
            labels["sample_unit"] = both.sample_unit
        return clone(template).fit(both.X, both.y, **fit_keywords(template, **labels))

    scores = as_model(fit(batch.take(others))).scores(take(batch.rows.X, held_out))
    judged = problem.take(held_out)
    if scores.shape != judged.scores.shape:
        return None  # the rows lack a class of the model's
    correction_costs = judged.costs(corrected[:, held_out] - judged.scores)
    refit_costs = judged.costs(scores - judged.scores)
    gains = correction_costs - refit_costs
    if gains.mean() <= gains.std() / np.sqrt(len(gains)):
        return None
    return Refit(fit(batch), held_out, scores)


def stacked(given: Batch, old: Rows, earlier: Batch) -> Rows:
    """The ``old`` rows that are not ``given`` again, and the ``earlier`` ones of those."""
    old = _without_copies(given, old)
    rows = _concatenated(given, old, replace(earlier.rows, time=earlier.time))
    return without_wild_old_labels(rows, given.model.card.drift_prior.targets)


def in_time(batch: Batch, old: Rows) -> Refitted | str:
    """The blend fitted on the old and new rows as it was first, or why it cannot be."""
    model, estimator = batch.model, batch.new.estimator_
    timeline, recipe = model.blend.encoding.timeline, model.card.recipe
    assert timeline is not None
    rows = _concatenated(batch, old, replace(batch.rows, time=batch.time))
    if timeline.column is None and rows.time is None:
        return (
            "The old rows were not used: a refit needs the date or the number of each row's time."
        )
    times = Features(Dated(rows.X, rows.time), model.blend.encoding).times
    known = times[times <= timeline.last]
    is_whole = len(known) and np.ptp(known) >= timeline.last - timeline.first - timeline.period / 2
    if not is_whole or (recipe is not None and len(known) < _COMPLETE * recipe.rows):
        return (
            "The old rows were not used, since they lack part of what trained the model. Pass "
            f"all earlier labels to {option('old')}, those of earlier updates too."
        )
    if model.classes is not None and len(np.unique(rows.y)) != len(model.classes):
        return "The old rows were not used, since their classes are not those of the model."
    template = estimator.for_refit()
    if "group" in model.card.terms.by and rows.sample_group is not None:
        template.set_params(by=model.card.terms.by)
    elif "group" in model.card.terms.by and template.shift != "auto":
        return "The old rows were not used: the model guards groups that these rows do not name."
    unit = "d" if timeline.unit == "day" else ""
    template.set_params(horizon=f"{timeline.horizon:f}{unit}", delay=f"{timeline.delay:f}{unit}")
    if timeline.column is not None:
        rows = replace(rows, time=rows.X[timeline.column])
    if recipe is not None:
        setup = set_up(clone(template).set_params(time_limit=None), rows, timeline.column)
        portfolio = Portfolio.of(setup.task, setup.learners, setup.alpha, robust=False)
        with quiet_learners(setup.task):
            blend = follow_recipe(portfolio, setup, recipe, model.blend)
        if blend is not None:
            series = portfolio.series(setup.task.rows)
            mixes = mixes_of(setup.task, blend.encoding, series)
            recipe = replace(recipe, rows=len(rows))
            blend = _on_clock_of(blend, timeline)
            return Refitted(blend, recipe, series, mixes, model.decision, dict(setup.task.signs))
    fit_rows(template, rows, timeline.column)
    blend, card = _on_clock_of(template.model_.blend, timeline), template.card_
    return Refitted(
        blend,
        card.recipe,
        card.persistence.series,
        card.mixes,
        template.model_.decision,
        card.signs,
    )


def _on_clock_of(blend: Blend, first: Timeline) -> Blend:
    """The blend, which reads times as the ``first`` fit did and keeps its period."""
    assert blend.encoding.timeline is not None
    timeline = replace(
        blend.encoding.timeline, period=first.period, zone=first.zone, order=first.order
    )
    return replace(blend, encoding=replace(blend.encoding, timeline=timeline))


def _without_copies(batch: Batch, old: Rows) -> Rows:
    """The old rows, without those that are among the new ones, as when both are one log."""
    hashes = hashes_of(old, batch.columns)
    if hashes is None or batch.hashes is None or len(np.unique(batch.hashes)) < len(batch) / 2:
        return old  # coarse rows are equal by chance
    return old.take_dated(np.flatnonzero(~np.isin(hashes, batch.hashes)))


def _concatenated(batch: Batch, old: Rows, new: Rows) -> Rows:
    """The rows of both, with what is known of each row if both know it."""
    if not len(old) or not len(new):
        old = old if len(old) else new
        new = old.take_dated(np.arange(0))
    X = _stacked(old.X, new.X, batch.columns)
    rows = Rows(X, np.r_[old.y, new.y], np.r_[old.weights, new.weights])
    if old.sample_unit is not None and new.sample_unit is not None:
        units = [as_column(each.sample_unit, "sample_unit") for each in (old, new) if len(each)]
        rows = replace(rows, sample_unit=np.concatenate(units))
    if isinstance(old.sample_group, pl.DataFrame) and isinstance(new.sample_group, pl.DataFrame):
        groups = pl.concat([old.sample_group, new.sample_group], how="vertical_relaxed")
        rows = replace(rows, sample_group=groups)
    timeline = batch.model.blend.encoding.timeline
    if timeline is not None and old.time is not None and new.time is not None:
        parts = [timeline.times(None, each.time, len(each)) for each in (old, new) if len(each)]
        times = np.concatenate(parts)
        rows = replace(rows, time=as_dates(times) if timeline.unit == "day" else times)
    return rows


def _stacked(old: Any, new: Any, names: Any) -> Any:
    """The rows of both, in the columns that the model takes and the form of the new ones."""
    if sparse.issparse(new):
        return sparse.vstack([old, new], format="csr")
    if not hasattr(new, "columns"):
        return np.concatenate([np.asarray(old), np.asarray(new)])
    frames = [as_frame(old), as_frame(new)]
    names = frames[1].columns if names is None else list(names)
    frames = [frame[require_columns(frame.columns, names)] for frame in frames]
    for frame in frames:
        frame.columns = names
    both = pl.concat(frames, how="vertical_relaxed")
    if isinstance(new, pl.DataFrame):
        return both
    categories = [name for name in names if name in new and new[name].dtype.name == "category"]
    return type(new)(both.to_dict(as_series=False)).astype(dict.fromkeys(categories, "category"))
