"""From the options of `audit_table` to the rows and predictions that are judged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .._audit.outcomes import check_probabilities
from .._audit.terms import Terms
from .._data.alignment import column_classes
from .._data.exposure import as_rates, per_unit
from .._data.labels import is_continuous
from .._data.roles import Roles
from .._errors import InputError
from .._losses import as_measure
from .._losses.measure import Measure, ZeroOne
from .._monitor.reference import Reference, own_reference
from .._shifts.text import as_shift
from .._spelling import option
from .._tables.cells import TRUTH, recognise
from .._tables.dataset import Dataset, labels_of, unit_column
from .._tables.derived_groups import make_grouped_dataset
from .._tables.names import find_column, match_columns
from .._tables.options import ReadOptions, Schema
from .._text import listing
from .._typing import Floats, Labels
from .._wrappers import inherited
from .inputs import Data, complete, numbers_in, read
from .table_model import TableModel, as_table_model


@dataclass(frozen=True)
class AuditRequest:
    """The options of `audit_table` that say what to judge, and how."""

    data: Data
    roles: Roles
    terms: Terms
    model: Any
    against: Any
    prediction: str | None
    probability: tuple[str, ...]
    task: str | None
    labels: tuple[str, ...]
    periods: str | int | None
    baseline: tuple[str, ...]
    fail_above: float | None
    reading: ReadOptions

    @property
    def loss(self) -> Measure | None:
        """The loss, if one was named."""
        return None if self.terms.loss == "auto" else as_measure(self.terms.loss)

    @property
    def shift_needs_features(self) -> bool:
        """Whether the shift compares rows by their features."""
        return self.terms.shift != "auto" and as_shift(self.terms.shift).needs_features


@dataclass(frozen=True)
class Subject:
    """The model if one is named, and the columns, task and classes that then follow."""

    model: TableModel | None
    columns: Roles
    task: str | None
    classes: list[Any] | None

    @property
    def like(self) -> Schema | None:
        return self.model.schema if self.model else None


@dataclass(frozen=True)
class JudgedRows:
    """The rows to judge. ``labels`` names the columns of ``probabilities``."""

    data: Dataset
    predicted: Labels | None
    probabilities: Floats | None
    labels: Labels | None
    weights: Floats | None
    frame: pl.DataFrame  # all their columns
    model: TableModel | None = None
    exposure: Floats | None = None  # with it, the target and the predictions are rates

    def judged(self, loss: Measure) -> Labels | None:
        """The labels, values or probabilities: whichever ``loss`` reads."""
        if loss.reads == "probabilities" or self.predicted is None:
            return check_probabilities(self.probabilities, option("probability"))
        return self.predicted


def on_own_terms(request: AuditRequest) -> AuditRequest:
    """The request with its model loaded, and with the model's loss and costs unless it has any."""
    if request.model is None:
        return request
    estimator = as_table_model(request.model).estimator
    request = replace(request, model=estimator)
    if (reference := own_reference(estimator)) is None or request.loss or request.terms.cost:
        return request
    loss = ZeroOne() if reference.costs else reference.measure
    pos_label = request.terms.pos_label
    if pos_label is None:
        pos_label = inherited(estimator, "card_").terms.pos_label
    terms = replace(request.terms, loss=loss, cost=reference.costs, pos_label=pos_label)
    return replace(request, terms=terms)


def with_own_columns(
    request: AuditRequest, model: TableModel | None, columns: Sequence[str]
) -> AuditRequest:
    """The request with the weight and the unit of the model, unless it names others."""
    if model is None:
        return request
    weight = request.roles.weight or model.own_column("weight", columns)
    unit = request.roles.unit or model.own_column("unit", columns)
    return replace(request, roles=replace(request.roles, weight=weight, unit=unit))


def read_rows(
    request: AuditRequest, reference: Reference | None
) -> tuple[AuditRequest, JudgedRows]:
    """Read the table, and predict or take the named columns. The request gains the model's."""
    classes = reference.classes if reference else None
    subject = find_subject(request, classes)
    table = read(request.data, request.reading, like=subject.like, needed=_needed(request, subject))
    request = replace(request, reading=replace(request.reading, match_case=table.schema.match_case))
    if reference is None:
        request = with_own_columns(request, subject.model, table.frame.columns)
    data = make_grouped_dataset(
        table,
        subject.columns,
        cut_numbers=bool(request.roles.groups) and reference is None,
        task=subject.task,
        classes=subject.classes,
        match_case=request.reading.match_case,
    )
    frame = table.frame[data.rows]
    return request, predictions_of(request, subject.model, frame, data, subject.classes)


def _needed(request: AuditRequest, subject: Subject) -> list[str] | None:
    """The columns to judge by, beside the model's own, or ``None`` if all are needed."""
    if request.shift_needs_features or (subject.model is not None and not subject.model.features):
        return None
    columns = subject.columns
    named = [
        columns.target,
        columns.time,
        request.prediction,
        request.roles.weight or (subject.model and subject.model.roles.weight),
        request.against,
        exposure_column(request, subject.model),
    ]
    return [n for n in (*named, *columns.groups, *request.probability) if isinstance(n, str)]


def judged_columns(request: AuditRequest, model: TableModel | None, found: Roles) -> dict[str, Any]:
    """The names of the columns that the audit used. ``found`` has the target and the groups."""
    exposure = exposure_column(request, model)
    return replace(
        request.roles, target=found.target, groups=found.groups, exposure=exposure
    ).to_dict()


def units_of(request: AuditRequest, rows: JudgedRows) -> pl.Series | None:
    """The column that names the units."""
    return None if request.roles.unit is None else unit_column(rows.frame, request.roles.unit)


def find_subject(request: AuditRequest, classes: list[Any] | None = None) -> Subject:
    """Load the model if one is named, and settle the columns, the task and the classes."""
    if (request.model is not None) == bool(request.prediction or request.probability):
        raise InputError(f"Say what to judge: either {option('model')} or {option('prediction')}.")
    model = None
    if request.model is not None:
        model = as_table_model(request.model).with_exposure(request.roles.exposure)
    task = request.task or (request.roles.exposure and "regression")
    if request.loss or request.probability or request.terms.cost:
        by_loss = request.loss is None or request.loss.for_classes
        task = task or ("classification" if by_loss else "regression")
    if model is not None:
        own = "regression" if model.classes is None else "classification"
        if task not in (None, own):
            raise InputError(
                f"The model is for {own}, but the options ask for {task}. Change them."
            )
        task = own
        classes = None if model.classes is None else model.classes.tolist()
    if request.labels:
        if model is not None:
            raise InputError(f"The model knows its classes. Leave out {option('labels')}.")
        task = "classification"
    trained = model.roles if model else Roles()
    # Only a model that reads the time has it among its features.
    time = request.roles.time
    columns = Roles(
        request.roles.target or trained.target,
        request.roles.groups or trained.groups,
        time=time,
        drop=(time,) if time else (),
    )
    return Subject(model, columns, task, classes)


def predictions_of(
    request: AuditRequest,
    model: TableModel | None,
    frame: pl.DataFrame,
    data: Dataset,
    classes: list[Any] | None,
) -> JudgedRows:
    """The rows of ``data`` with their predictions and weights. ``frame`` has all their columns."""
    weights = (
        numbers_in(frame, request.roles.weight, option("weight")) if request.roles.weight else None
    )
    if model is not None:
        rows = _from_model(model, data, frame, weights)
    else:
        rows = _from_columns(request, data, frame, classes, weights)
    if (column := exposure_column(request, model)) is None:
        return rows
    exposure = numbers_in(frame, column, option("exposure"))
    rates, weights = as_rates(data.target, weights, exposure, classification=data.classification)
    return replace(
        rows,
        data=replace(data, target=rates),
        predicted=per_unit(rows.predicted, exposure, option("prediction")),
        weights=weights,
        exposure=exposure,
    )


def exposure_column(request: AuditRequest, model: TableModel | None) -> str | None:
    """The column of exposure: the one that was named, or else the model's."""
    return request.roles.exposure or (None if model is None else model.roles.exposure)


def other_predictions(request: AuditRequest, rows: JudgedRows, loss: Measure) -> Labels | None:
    """The predictions of ``against``, which is a model, its file, or a column."""
    if request.against is None:
        return None
    predicted = _other_totals(request, rows, loss)
    return predicted if rows.exposure is None else per_unit(predicted, rows.exposure, "against")


def _other_totals(request: AuditRequest, rows: JudgedRows, loss: Measure) -> Labels | None:
    if column := _other_column(request, rows):
        if _has_fractions(rows.frame[column]) and rows.data.classification:
            return check_probabilities(numbers_in(rows.frame, column, option("against")), column)
        other = replace(request, prediction=column, probability=())
        return _from_columns(other, rows.data, rows.frame, None, None).judged(loss)
    model = as_table_model(request.against).with_exposure(request.roles.exposure)
    if (model.classes is not None) != rows.data.classification:
        raise InputError(f"The model of {option('against')} is for another task. Pass a like one.")
    if loss.reads == "probabilities" and not model.has_probabilities:
        raise InputError(f"The model of {option('against')} gives no probabilities for {loss}.")
    return _from_model(model, rows.data, rows.frame, None).judged(loss)


def features_of(request: AuditRequest, rows: JudgedRows) -> pl.DataFrame:
    """The columns that describe a row: not a model's output, a weight or a unit."""
    features = rows.data.features
    outputs = [
        request.prediction,
        request.roles.weight,
        request.roles.exposure,
        request.roles.unit,
        _other_column(request, rows),
        *request.probability,
    ]
    return features.drop(match_columns(features.columns, filter(None, outputs)).values())


def _other_column(request: AuditRequest, rows: JudgedRows) -> str | None:
    """The column that ``against`` names, if it names no file."""
    name = request.against
    if not isinstance(name, str) or Path(name).exists():
        return None
    return match_columns(rows.frame.columns, [name]).get(name)


def _from_model(
    model: TableModel, data: Dataset, frame: pl.DataFrame, weights: Floats | None
) -> JudgedRows:
    # A model without column names takes the columns that have no other role.
    features = frame if model.features else data.features
    table = model.predict_proba(features) if model.has_probabilities else None
    return JudgedRows(data, model.predict(features), table, model.classes, weights, frame, model)


def _from_columns(
    request: AuditRequest,
    data: Dataset,
    frame: pl.DataFrame,
    classes: list[Any] | None,
    weights: Floats | None,
) -> JudgedRows:
    scores = request.probability
    predicted = None
    if request.prediction and request.loss and request.loss.reads == "probabilities" and not scores:
        scores = (request.prediction,)
    elif request.prediction and data.classification:
        predicted = _predicted_labels(frame, request, data)
    elif request.prediction:
        predicted = numbers_in(frame, request.prediction, option("prediction"))
    columns = [numbers_in(frame, name, option("probability")) for name in scores]
    table = np.column_stack(columns) if columns else None
    if data.classification:
        present = classes or sorted(set(data.target.tolist()))
        classes = listed_classes(replace(request, probability=scores), frame, present) or classes
    labels = None if classes is None else np.array(classes, dtype=object)
    return JudgedRows(data, predicted, table, labels, weights, frame)


def listed_classes(
    request: AuditRequest, frame: pl.DataFrame, present: list[Any]
) -> list[Any] | None:
    """All classes in the order of the probabilities, if ``labels`` or the columns' names say."""
    listed = _typed_like(request.labels, present) if request.labels else None
    if not request.probability:
        return listed
    names = [find_column(frame.columns, n, option("probability")) for n in request.probability]
    classes: list[Any] | None = column_classes(frame[names], present, listed)
    return classes


def _typed_like(texts: Sequence[str], present: list[Any]) -> list[Any]:
    """Classes that were given as text, in the type and spelling of the target."""
    if isinstance(present[0], str):
        spelled = recognise(texts, present)
        return [spelled.get(text) or text for text in texts]
    try:
        return [TRUTH[t.lower()] if isinstance(present[0], bool) else int(t) for t in texts]
    except (KeyError, ValueError):
        raise InputError(
            f"{option('labels')} has {listing(texts)}, but the target holds values such as "
            f"{present[0]!r}. Spell them alike."
        ) from None


def _predicted_labels(frame: pl.DataFrame, request: AuditRequest, data: Dataset) -> Labels:
    column = frame[find_column(frame.columns, str(request.prediction), option("prediction"))]
    if _has_fractions(column):
        raise InputError(
            f"{column.name!r} holds fractions, but the target holds classes. For probabilities use "
            f"{option('probability')}, and for numbers {option('task', 'regression')}."
        )
    known = list(dict.fromkeys(data.target.tolist()))
    # Text is compared as written, so that another spelling is reported rather than guessed at.
    as_written = column.dtype == pl.String and isinstance(known[0], str)
    spelled = labels_of(
        column, None if as_written else known, match_case=request.reading.match_case
    )
    return complete(spelled, option("prediction")).to_numpy()


def _has_fractions(column: pl.Series) -> bool:
    return column.dtype.is_float() and is_continuous(column.to_numpy())
