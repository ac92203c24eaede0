"""What the charts of an audit need from its rows: their order in time, and the columns' effects."""

import numpy as np
import polars as pl

from .._audit.effects import ColumnEffect, column_effects
from .._audit.outcomes import evaluate
from .._audit.over_time import MeansOverTime, means_over_time
from .._audit.report import AuditReport
from .._data.instants import Instants, time_order
from .._typing import Floats, Indices
from .audit_inputs import JudgedRows


def instants_of(rows: JudgedRows) -> Instants | None:
    """The times of the named column, or else of the model's if it has complete dates or numbers."""
    if rows.data.time is not None:
        return time_order(rows.data.time)
    return None if rows.model is None else rows.model.instants(rows.frame)


def over_time_of(rows: JudgedRows, report: AuditReport, instants: Instants) -> MeansOverTime | None:
    """The truth beside the values, the probabilities, or else the labels that were predicted."""
    truth = rows.data.target
    predicted = rows.predicted
    classes = None
    if rows.data.classification:
        found = evaluate(truth, predicted, labels=rows.labels, probabilities=rows.probabilities)
        assert found.classes is not None
        classes = found.classes
        truth = classes[found.true]
        predicted = found.probabilities
        if predicted is None:
            predicted = np.eye(len(classes))[found.predicted]
    assert predicted is not None
    series = {"The model": predicted}
    return means_over_time(instants, truth, series, rows.weights, classes, report.pos_label)


def effects_of(
    rows: JudgedRows, report: AuditReport, importance: pl.DataFrame | None
) -> tuple[ColumnEffect, ...]:
    """How the model's prediction moves with its most important columns."""
    model = rows.model
    if model is None:
        return ()

    def scores_of(frame: pl.DataFrame, _: Indices) -> Floats:
        scores = model.scores(frame)
        if model.classes is not None and scores.ndim == 1:
            scores = scores[:, None] == model.classes
        return np.asarray(scores, dtype=np.float64)

    features = model.inputs(rows.frame if model.features else rows.data.features)
    return column_effects(
        features, scores_of, importance, rows.weights, model.classes, report.pos_label
    )
