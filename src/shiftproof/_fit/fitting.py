"""The one fit path: train on some rows, and give the estimator its model and its report."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import validate_data
from threadpoolctl import threadpool_limits

from .._audit.figures import Figures
from .._audit.report import AuditReport
from .._audit.weakness import clock_columns
from .._data.folds import Folds
from .._data.rows import Rows
from .._estimators.encoding import Features
from .._losses.measure import Measure
from .._model.batches import hashes_of, with_batch
from .._model.card import Card
from .._model.model import Model
from .figures import audit_predictions, out_of_fold
from .held_out import HeldOut
from .selection import Selection
from .setup import Setup, set_up
from .training import Outcome, train
from .uncertainty import calibrate_coverage, drift_prior, mixes_of, monitor_limits

if TYPE_CHECKING:
    from .._cluster.spread import Spread


def fit_rows(
    estimator: Any,
    rows: Rows,
    time_column: str | None = None,
    test: Rows | None = None,
    spread: "Spread | None" = None,
    clocks: tuple[str, ...] = (),
) -> tuple[Selection, HeldOut]:
    """Fit ``estimator``, and also return what validation saw, which the model does not keep.

    ``time_column`` is the column of X that holds the time, if one does. With ``test``, the report
    is of those rows. With ``spread``, ``rows`` are a sample of those. ``clocks`` are the
    `clock_columns`, for rows that do not have their time.
    """
    validate_data(estimator, rows.X, skip_check_array=True)
    setup = set_up(estimator, rows, time_column)
    setup = replace(setup, clocks=clocks or clock_columns(rows))
    refit = None
    if spread is not None:
        from .whole import RefitOnCluster

        refit = RefitOnCluster(setup.task, spread)
        note = spread.note(rows)
        setup = replace(setup, notes=(note, *setup.notes), cautions=(note, *setup.cautions))
    outcome = train(setup, refit)
    report = outcome.report if test is None else _test_report(setup, outcome, test)
    report = replace(report, notes=(*report.notes, *setup.cautions))
    report = replace(report, worst_case_asked=setup.named_shift)
    with threadpool_limits(setup.task.threads):
        estimator.model_ = _model(setup, outcome, report, estimator.loss)
    estimator._report = report
    estimator._shuffled_report = outcome.shuffled_report
    selection = Selection(
        estimator,
        outcome.candidates,
        setup.task.data.shift,
        setup.terms.by,
        str(setup.measure),
        outcome.groups,
        len(setup.task.plan.judged),
        outcome.notes,
    )
    return selection, HeldOut.of(setup.task, outcome, is_reported=test is None)


def _model(setup: Setup, outcome: Outcome, report: AuditReport, loss: Measure | str) -> Model:
    """The blend with its intervals and its card. ``loss`` is as the user gave it."""
    task, shuffled = setup.task, outcome.shuffled_report
    series = () if outcome.persistence is None else outcome.persistence.series
    names = outcome.blend.columns or list(map(str, getattr(task.rows.X, "columns", ())))
    # In time, the rows of training are known by their dates.
    hashes = None if task.encoding.time_column else hashes_of(task.rows, names)
    card = Card(
        replace(setup.terms, shift=task.data.shift, by=task.data.by, loss=loss),
        per_exposure=task.rows.exposure is not None,
        figures=Figures(report.to_dict()),
        shuffled_figures=None if shuffled is None else Figures(shuffled.to_dict()),
        forecast=outcome.forecast,
        environments=outcome.environments,
        candidates=outcome.candidates,
        notes=outcome.notes,
        drift_prior=drift_prior(setup, outcome.predictions),
        persistence=outcome.persistence,
        recipe=outcome.recipe,
        limits=monitor_limits(setup, outcome.predictions, outcome.decisions),
        mixes=mixes_of(task, outcome.blend.encoding, series),
        batches=with_batch((), hashes),
        signs=dict(task.signs),
    )
    intervals = calibrate_coverage(setup, outcome.predictions, series)
    return Model(
        outcome.blend, task.loss.link, card, task.data.classes, outcome.decision, intervals
    )


def _test_report(setup: Setup, outcome: Outcome, test: Rows) -> AuditReport:
    rows = np.arange(len(test))
    features = Features(test.X, outcome.blend.encoding)
    predictions = outcome.blend.predictions(features)
    decisions = None if outcome.decision is None else outcome.decision.decide(predictions)
    folds = Folds(((rows[:0], rows),), "test", "a separate test set")
    held_out = out_of_fold(rows, predictions, decisions, setup.task.data.classes)
    return audit_predictions(
        setup.terms, test, folds, held_out, features, slices=True, clocks=setup.clocks
    )
