"""Judge one new batch against the limits of a model or of an earlier audit."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from .._audit.report import AuditReport
from .._data.alignment import check_indexes
from .._data.exposure import as_compared_rates, as_totals, predicts_rates, require_exposure
from .._data.labels import is_table
from .._errors import InputError, ShiftproofWarning
from .._model.intervals.mixin import CoverageMixin, covers
from .._typing import Floats
from .attribution import BATCH
from .backtest import Backtest, Batch, evaluate_like, judge_tallies
from .reference import Reference, as_reference
from .sequential import resume
from .signals import COVERAGE, Watch


def monitor(
    reference: Any,
    y_true: Any = None,
    y_pred: Any = None,
    *,
    X: Any = None,
    sample_group: Any = None,
    confidence: float = 0.95,
    labels: Any = None,
    losses: Any = None,
    sample_weight: Any = None,
    sample_unit: Any = None,
    exposure: Any = None,
    time: Any = None,
    sequential: Any = None,
) -> Backtest:
    """Judge a new batch against a model's figures or an earlier audit. The alarm is ``breached``.

    Without a shift it sounds in about (1 − ``confidence``)/2 of batches or fewer, at any size.
    Parameters that are not listed are those of `audit`.

    Parameters
    ----------
    reference : fitted model, AuditReport, TableFit, dict or path
        A model of `fit_table` or `update`, or an automatic estimator. Its limit follows from its
        validation. A bias, a rare class that it no longer finds, and a constant that beats it
        sound the alarm too. Or an audit, whose limit is its worst case. A result's ``to_dict()``,
        or a JSON file of that, will do too. It sets the shift, ``by`` and loss.
    X : array-like, optional
        In place of ``y_pred``, the features from which the model ``reference`` is to predict.
        Then its intervals or sets are watched too.
    time : array-like, optional
        With ``X``, each row's time, for a model that was given it beside X.
    exposure : array-like, optional
        As in `audit`, so ``y_true`` and ``y_pred`` are totals. Pass it if the reference had one.
    sequential : True, Backtest or dict, optional
        True starts a sequential test. To continue it, pass the last result or its ``to_dict()``.
        The alarm then rests on all batches so far, and the chance that it ever sounds falsely is
        at most 1 − ``confidence``, however many there are. Pass each row once.

    Returns
    -------
    Backtest
        With a single period.

    Examples
    --------
    >>> import shiftproof as sp
    >>> saved = sp.audit([0, 1] * 100, [0, 1] * 95 + [1, 0] * 5).to_dict()
    >>> sp.monitor(saved, [0, 1] * 50, [0, 0] * 50).breached
    True
    >>> result = True
    >>> for _ in range(10):
    ...     result = sp.monitor(saved, [0, 1, 0, 1], [0, 0, 0, 0], sequential=result)
    >>> result.breached, result.sequential.looks
    (True, 10)
    """
    columns = {"sample_group": sample_group, "sample_unit": sample_unit}
    amounts = {"losses": losses, "sample_weight": sample_weight, "exposure": exposure}
    check_indexes(y_true=y_true, y_pred=y_pred, X=X, **amounts, **columns)
    earlier = as_reference(reference).for_batch(has_groups=sample_group is not None)
    if hasattr(reference, "predict"):
        if is_table(y_true):
            raise InputError("y_true is a table. Call monitor(model, y_true, X=features).")
        require_exposure(reference, exposure)
    covered = None
    if X is not None:
        if y_pred is not None or not hasattr(reference, "predict"):
            raise InputError("X= needs a model as the reference, and takes the place of y_pred.")
        soft = earlier.measure.reads == "probabilities"
        dated = {} if time is None else {"time": time}
        y_pred = (reference.predict_proba if soft else reference.predict)(X, **dated)
        if predicts_rates(reference):
            y_pred = as_totals(y_pred, exposure)
        covered = coverage_of(reference, X, y_true, exposure=exposure, time=time)
    elif time is not None:
        raise InputError("time= goes with X=. Leave it out, or use backtest for periods.")
    y_true, y_pred, weights = as_compared_rates(
        y_true, y_pred, sample_weight, exposure, classification=earlier.classes is not None
    )
    return monitor_batch(
        earlier,
        y_true,
        y_pred,
        sample_weight=weights,
        covered=covered,
        labels=labels,
        losses=losses,
        confidence=confidence,
        sequential=sequential,
        **columns,
    )


def coverage_of(model: Any, X: Any, y: Any, **options: Any) -> np.ndarray | None:
    """Whether each row's interval or set holds its target, if the model gives any."""
    if not isinstance(model, CoverageMixin) or model.conformal_ is None:
        return None
    # Thresholds that rule nothing out are no news here.
    with warnings.catch_warnings(action="ignore", category=ShiftproofWarning):
        return covers(model, X, y, COVERAGE, **options)


def monitor_batch(
    reference: Reference,
    y_true: Any,
    y_pred: Any,
    *,
    sample_group: Any,
    sample_weight: Any,
    sample_unit: Any,
    covered: np.ndarray | None,
    confidence: float,
    labels: Any = None,
    losses: Any = None,
    sequential: Any = None,
) -> Backtest:
    """`monitor`, for rates in place of totals, and with whether each row was ``covered``."""
    reference = reference.for_batch(has_groups=sample_group is not None)
    outcomes = evaluate_like(reference, y_true, y_pred, labels, losses)
    rows = Batch.of(outcomes, reference.by, sample_group, sample_weight, sample_unit)
    every = np.arange(outcomes.n_rows)
    result = judge_tallies(reference, {BATCH: rows.tally(every)}, confidence)
    weights = np.ones(len(every)) if rows.weights is None else rows.weights
    watch = Watch(reference, weights, every if rows.units is None else rows.units, confidence)
    if covered is not None:
        result = replace(result, coverage=watch.mean(covered))
    if sequential is not None and sequential is not False:
        test = resume(sequential, reference, result.confidence)
        result = replace(result, sequential=test.after(outcomes.losses, rows.weights, rows.units))
    elif reference.expectation is not None:

        def judge_other(predictions: Any) -> Floats:
            return evaluate_like(reference, y_true, predictions, labels, None).losses

        signals = watch.signals(y_true, y_pred, outcomes, judge_other)
        signals += [] if covered is None else watch.coverage_signals(covered)
        result = replace(result, signals=tuple(signals))
    if not result.breached or reference.expectation is None:
        return result
    period = result.periods.row(0, named=True)
    if reference.classes is None:
        is_simple = watch.level_suffices(y_true, y_pred)
    else:
        is_simple = period["risk"] - period["mix_effect"] <= reference.limit_high
        is_simple &= all(each.name != "recall" for each in result.signals)
    return replace(result, remedy="update" if is_simple else "refit")


def monitor_report(reference: Reference, report: AuditReport, *, has_groups: bool) -> Backtest:
    """`monitor`, for rows of which only the sums of an audit are at hand."""
    if (report.loss, set(report.measure.costs)) != (reference.loss, set(reference.measure.costs)):
        raise InputError(f"The model's own figures are for the loss {reference.loss!r}.")
    earlier = reference.for_batch(has_groups=has_groups)
    return judge_tallies(earlier, {BATCH: report._tally}, report.confidence)
