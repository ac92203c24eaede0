"""``shiftproof audit``: from flags and files to the library's arguments."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .._audit.outcomes import CLASSIFICATION_LOSSES
from .._data.labels import is_continuous, label_text
from .._errors import InputError
from .._tables.dataset import ColumnFlags, Dataset, labels_of, make_dataset
from .._tables.names import find_column
from .._tables.options import ReadOptions, Schema
from .._tables.tables import load_table
from .._text import counted, listing
from .._typing import Floats, Labels
from .._workflows.table_model import TableModel, load_table_model


@dataclass(frozen=True)
class Request:
    """The command's arguments."""

    data: tuple[str, ...]
    target: str | None
    model: str | None
    prediction: str | None
    probabilities: tuple[str, ...]
    groups: tuple[str, ...]
    by: str
    shift: str
    loss: str | None
    task: str | None
    costs: tuple[str, ...]
    positive: str | None
    weight: str | None
    confidence: float
    time: str | None
    periods: str | None
    baseline: tuple[str, ...]
    reference: str | None
    fail_above: float | None
    gate: str | None
    report: str | None
    as_json: bool
    scheduler: str | None
    reading: ReadOptions


@dataclass(frozen=True)
class Subject:
    """The model if one is named, and the columns, task and classes that then follow."""

    model: TableModel | None
    columns: ColumnFlags
    task: str | None
    classes: list[Any] | None

    @property
    def like(self) -> Schema | None:
        return self.model.schema if self.model else None


@dataclass(frozen=True)
class Predictions:
    """The rows to judge. ``labels`` names the columns of ``probabilities``."""

    data: Dataset
    predicted: Labels | None
    probabilities: Floats | None
    labels: Labels | None
    weights: Floats | None


def read_predictions(request: Request, classes: list[Any] | None = None) -> Predictions:
    """Read the table, and predict or take the named columns. ``classes`` are a reference's."""
    subject = find_subject(request, classes)
    table = load_table(request.data, request.reading, like=subject.like)
    data = make_dataset(
        table,
        subject.columns,
        task=subject.task,
        classes=subject.classes,
        match_case=request.reading.match_case,
    )
    return predictions_of(request, subject.model, table.frame[data.rows], data, subject.classes)


def find_subject(request: Request, classes: list[Any] | None = None) -> Subject:
    """What is to be judged."""
    if bool(request.model) == bool(request.prediction or request.probabilities):
        raise InputError("Say what to judge: either --model MODEL or --prediction COL.")
    model = load_table_model(request.model) if request.model else None
    task = request.task
    if request.loss or request.probabilities or request.costs:
        by_loss = request.loss is None or request.loss in CLASSIFICATION_LOSSES
        task = task or ("classification" if by_loss else "regression")
    if model is not None:
        own = "regression" if model.classes is None else "classification"
        if task not in (None, own):
            raise InputError(f"The model is for {own}, but the flags ask for {task}. Change them.")
        task, classes = own, None if model.classes is None else model.classes.tolist()
    trained = model.schema if model else Schema()
    columns = ColumnFlags(
        request.target or trained.target, request.groups or trained.groups, time=request.time
    )
    return Subject(model, columns, task, classes)


def predictions_of(
    request: Request,
    model: TableModel | None,
    frame: pl.DataFrame,
    data: Dataset,
    classes: list[Any] | None,
) -> Predictions:
    """``frame`` has all columns of the rows of ``data``."""
    weights = _numbers(frame, request.weight, "--weight") if request.weight else None
    if model is not None:
        return _from_model(model, data, frame, weights)
    return _from_columns(request, data, frame, classes, weights)


def class_named(text: str, classes: list[Any], flag: str) -> Any:
    """The class that the user typed."""
    for spell in (str, str.casefold):
        for label in classes:
            if spell(label_text(label)) == spell(text):
                return label
    raise InputError(f"{flag} names {text!r}, but the classes are {listing(classes)}.")


def parse_costs(entries: tuple[str, ...], classes: list[Any]) -> dict[Any, float] | None:
    """Read the values of --cost."""
    costs, names = {}, set(map(label_text, classes))
    for entry in entries:
        kind, _, value = entry.rpartition("=")
        try:
            cost = float(value if kind else "")
        except ValueError:
            raise InputError(f"--cost {entry!r} is not valid. Write it as yes=5.") from None
        parts = [kind] if kind in names else kind.split(":", 1)
        pair = tuple(class_named(part, classes, "--cost") for part in parts)
        costs[pair if len(pair) == 2 else pair[0]] = cost
    return costs or None


def _from_model(
    model: TableModel, data: Dataset, frame: pl.DataFrame, weights: Floats | None
) -> Predictions:
    # A model without column names takes the columns that have no other role.
    features = frame if model.features else data.features
    table = model.predict_proba(features) if model.has_probabilities else None
    return Predictions(data, model.predict(features), table, model.classes, weights)


def _from_columns(
    request: Request,
    data: Dataset,
    frame: pl.DataFrame,
    classes: list[Any] | None,
    weights: Floats | None,
) -> Predictions:
    names, predicted = request.probabilities, None
    labels = None if classes is None else np.array(classes, dtype=object)
    if request.prediction and request.loss in ("log_loss", "brier") and not names:
        names = (request.prediction,)
    elif request.prediction and data.classification:
        predicted = _predicted_labels(frame, request, data)
    elif request.prediction:
        predicted = _numbers(frame, request.prediction, "--prediction")
    columns = [_numbers(frame, name, "--probability") for name in names]
    table = np.column_stack(columns) if columns else None
    return Predictions(data, predicted, table, labels, weights)


def _predicted_labels(frame: pl.DataFrame, request: Request, data: Dataset) -> Labels:
    column = frame[find_column(frame.columns, str(request.prediction), "--prediction")]
    if column.dtype.is_float() and is_continuous(column.to_numpy()):
        raise InputError(
            f"{column.name!r} holds fractions, but the target holds classes. For probabilities use "
            "--probability, and for numbers --task regression."
        )
    known = list(dict.fromkeys(data.target.tolist()))
    # Text is compared as written, so that another spelling is reported rather than guessed at.
    as_written = column.dtype == pl.String and isinstance(known[0], str)
    spelled = labels_of(
        column, None if as_written else known, match_case=request.reading.match_case
    )
    return _complete(spelled, "--prediction").to_numpy()


def _numbers(frame: pl.DataFrame, name: str, flag: str) -> Floats:
    column = frame[find_column(frame.columns, name, flag)]
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise InputError(f"{flag} needs numbers, but {column.name!r} holds {column.dtype}.")
    return _complete(column.cast(pl.Float64).fill_nan(None), flag).to_numpy()


def _complete(column: pl.Series, flag: str) -> pl.Series:
    if gaps := column.null_count():
        raise InputError(
            f"{column.name!r} ({flag}) is missing in {counted(gaps, 'row')}. Leaving them out "
            "could flatter the model, so fill them or remove them yourself."
        )
    return column
