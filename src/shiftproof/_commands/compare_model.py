"""What a model adds to a comparison: the columns it relies on, the class mix, and its risk."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from .._audit.importance import MOST_COLUMNS, shuffled_losses
from .._audit.outcomes import evaluate
from .._data.exposure import as_rates, predicts_rates
from .._data.roles import Roles
from .._errors import InputError
from .._losses import as_measure
from .._losses.measure import Measure
from .._monitor.class_mix import ClassMix, estimate_class_mix
from .._monitor.comparison import ColumnChange
from .._monitor.decomposition import RiskChange, explain_change
from .._monitor.density_ratio import FEWEST_ROWS, UnlikeRowsError
from .._monitor.reference import own_reference
from .._monitor.risk_estimate import RiskEstimate, estimate_risk
from .._spelling import option
from .._tables.dataset import make_dataset, unit_column
from .._tables.kinds import kind_of
from .._tables.names import find_column, match_columns
from .._tables.options import ReadOptions, log
from .._tables.tables import Table
from .._typing import Floats, Indices, Labels
from .inputs import numbers_in
from .table_model import TableModel


def find_target(model: TableModel, old: Table, new: Table, given: str | None) -> str | None:
    """The column of true values, if it is known."""
    if given is not None:
        return find_column(old.frame.columns, given, option("target"))
    if model.roles.target is not None:
        return model.roles.target
    # A model saved from Python does not know its target, but the new table often lacks only that.
    spare = [c for c in old.frame.columns if c not in {*new.frame.columns, *model.features}]
    return spare[0] if len(spare) == 1 else None


def ranked_by_importance(
    changes: tuple[ColumnChange, ...], model: TableModel, old: Table, target: str | None
) -> tuple[ColumnChange, ...]:
    """The changes, first those of the columns that move the model's predictions most."""
    features = _features(model, old.frame, target)
    shares: dict[str, float | None] = dict.fromkeys(features.columns)
    if features.width <= MOST_COLUMNS:
        shares = _shares_of_movement(model, features)
    marked = [
        each if each.column == target else replace(each, importance=shares.get(each.column, 0.0))
        for each in changes
    ]
    return tuple(sorted(marked, key=lambda each: (each.importance == 0, -(each.importance or 0))))


def class_mix(
    model: TableModel, old: Table, new: Table, target: str | None, reading: ReadOptions
) -> ClassMix:
    """The classes of the new rows, estimated without their labels."""
    if model.classes is None or not model.has_probabilities:
        reason = "The model gives no class probabilities, so no class mix is estimated."
        return ClassMix({}, None, None, reason)
    labelled, y = _labelled(model, old, target, reading)
    before = _features(model, labelled, target)
    after = _features(model, new.frame, target)
    dense = all(kind_of(dtype) != "sparse" for dtype in before.dtypes)
    return estimate_class_mix(
        y,
        model.predict_proba(before),
        model.predict_proba(after),
        labels=model.classes,
        X=before if dense else None,
        new_X=after if dense else None,
    )


def risk_change(
    model: TableModel,
    old: Table,
    new: Table,
    target: str | None,
    reading: ReadOptions,
    unit: str | None,
) -> RiskChange | None:
    """Why the model's risk changed, if both tables have enough labels."""
    counts = [t.frame[target].count() if target in t.frame.columns else 0 for t in (old, new)]
    if min(counts) < FEWEST_ROWS:
        if min(counts):
            log.info(f"Explaining a change in risk takes {FEWEST_ROWS} labels in each table.")
        return None
    measure = _own_measure(model)

    def judged(table: Table) -> tuple[Any, ...]:
        frame, totals = _labelled(model, table, target, reading)
        features = _features(model, frame, target)
        y, weights = as_rates(totals, _weights(model, frame), _exposure(model, frame))
        predicted = model.estimator.predict(model.select(features))
        soft = model.predict_proba(features) if measure.reads == "probabilities" else None
        found = evaluate(y, predicted, loss=measure, labels=model.classes, probabilities=soft)
        units = None if unit is None else unit_column(frame, unit)
        # The time alone would tell the tables apart.
        time = match_columns(features.columns, filter(None, [model.roles.time])).values()
        return features.drop(time) if features.width > 1 else features, found.losses, weights, units

    features, losses, weights, units = zip(judged(old), judged(new), strict=True)
    change = explain_change(
        features[0],
        losses[0],
        features[1],
        losses[1],
        old_weight=weights[0],
        new_weight=weights[1],
        old_unit=units[0],
        new_unit=units[1],
    )
    return replace(change, measure=measure)


def risk_estimate(
    model: TableModel,
    old: Table,
    new: Table,
    target: str | None,
    reading: ReadOptions,
    unit: str | None,
    method: str,
) -> RiskEstimate | None:
    """The model's risk on the new rows, without their labels, if the old rows can tell."""
    if method == "confidence" and model.classes is not None and not model.has_probabilities:
        raise InputError(
            f"The model gives no probabilities. Use {option('estimate', 'importance')}."
        )
    labelled, y = _labelled(model, old, target, reading)
    before = model.select(_features(model, labelled, target))
    after = model.select(_features(model, new.frame, target))
    try:
        return estimate_risk(
            model.estimator,
            before,
            y,
            after,
            method=method,
            loss=_own_measure(model),
            sample_weight=_weights(model, labelled),
            new_weight=_weights(model, new.frame),
            exposure=_exposure(model, labelled),
            new_exposure=_exposure(model, new.frame),
            sample_unit=None if unit is None else unit_column(labelled, unit),
            new_unit=None if unit is None else unit_column(new.frame, unit),
        )
    except UnlikeRowsError as error:
        log.warning(str(error))
        return None


def _weights(model: TableModel, frame: pl.DataFrame) -> Floats | None:
    name = model.own_column("weight", frame.columns)
    return None if name is None else numbers_in(frame, name, option("weight"))


def _exposure(model: TableModel, frame: pl.DataFrame) -> Floats | None:
    exposure = model.with_exposure(model.roles.exposure).exposure(frame)
    if exposure is None and predicts_rates(model.estimator):
        raise InputError(
            "The model was fitted with an exposure, but does not know its column. Train it with "
            f"shiftproof fit and {option('exposure')}."
        )
    return exposure


def _own_measure(model: TableModel) -> Measure:
    """The loss, with any costs, by which the model was validated."""
    reference = own_reference(model.estimator)
    if reference is None:
        return as_measure("auto", classification=model.classes is not None)
    return reference.measure


def _shares_of_movement(model: TableModel, features: pl.DataFrame) -> dict[str, float | None]:
    """Each column's share of how far the predictions move when columns are shuffled in turn."""
    sample = features.sample(min(len(features), 2000), seed=0)
    before = model.scores(sample)

    def movement(frame: pl.DataFrame, rows: Indices) -> Floats:
        after = model.scores(frame)
        moved = np.abs(after - before[rows]) if after.dtype.kind == "f" else after != before[rows]
        return np.asarray(moved.reshape(len(rows), -1).sum(axis=1), dtype=np.float64)

    totals = shuffled_losses(sample, movement)[2].mean(axis=1)
    # Rounding alone moves a prediction a little.
    totals[totals < 1e-9 * totals.max()] = 0.0
    return dict(zip(sample.columns, (totals / (totals.sum() or 1.0)).tolist(), strict=True))


def _labelled(
    model: TableModel, table: Table, target: str | None, reading: ReadOptions
) -> tuple[pl.DataFrame, Labels]:
    """The rows that have a target, and those targets."""
    if target not in table.frame.columns:
        lack = f"has no column {target!r}" if target else f"need a name ({option('target')})"
        raise InputError(
            f"{option('model')} calibrates on the labels of OLD, which {lack}. "
            "Pass labelled rows as OLD."
        )
    data = make_dataset(
        table,
        Roles(target),
        task="regression" if model.classes is None else "classification",
        classes=None if model.classes is None else model.classes.tolist(),
        match_case=reading.match_case,
    )
    return table.frame[data.rows], data.target


def _features(model: TableModel, frame: pl.DataFrame, target: str | None) -> pl.DataFrame:
    return model.inputs(frame.drop([target] if target in frame.columns else []))
