"""Judge each new batch against a model's own figures, or an earlier audit."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._audit.report import AuditReport
from .._data.alignment import check_indexes
from .._data.exposure import as_compared_rates, as_totals, predicts_rates, require_exposure
from .._data.labels import is_table
from .._errors import InputError
from .attribution import BATCH
from .backtest import Backtest, Batch, evaluate_like, judge_tallies
from .reference import Reference, as_reference
from .sequential import resume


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
    sequential: Any = None,
) -> Backtest:
    """Judge a new batch against a model's figures or an earlier audit. The alarm is ``breached``.

    Without a shift it sounds in about (1 − ``confidence``)/2 of batches or fewer, at any size.
    Parameters that are not listed are those of `audit`.

    Parameters
    ----------
    reference : fitted model, AuditReport, TableFit, dict or path
        A model of `fit_table` or `update`, or an automatic estimator. Its limit is the risk on the
        periods or domains that were held out, and at least 1.1 times that on shuffled rows. Or an
        audit, whose limit is its worst case. A result's ``to_dict()``, or a JSON file of that, will
        do too. It sets the shift, ``by`` and loss.
    X : array-like, optional
        In place of ``y_pred``, the features from which the model ``reference`` is to predict.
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
    if X is not None:
        if y_pred is not None or not hasattr(reference, "predict"):
            raise InputError("X= needs a model as the reference, and takes the place of y_pred.")
        soft = earlier.measure.reads == "probabilities"
        y_pred = reference.predict_proba(X) if soft else reference.predict(X)
        if predicts_rates(reference):
            y_pred = as_totals(y_pred, exposure)
    y_true, y_pred, weights = as_compared_rates(
        y_true, y_pred, sample_weight, exposure, classification=earlier.classes is not None
    )
    outcomes = evaluate_like(earlier, y_true, y_pred, labels, losses)
    rows = Batch.of(outcomes, earlier.by, sample_weight=weights, **columns)
    result = judge_tallies(earlier, {BATCH: rows.tally(np.arange(outcomes.n_rows))}, confidence)
    if sequential is None or sequential is False:
        return result
    test = resume(sequential, earlier, result.confidence)
    return replace(result, sequential=test.after(outcomes.losses, rows.weights, rows.units))


def monitor_report(reference: Reference, report: AuditReport, *, has_groups: bool) -> Backtest:
    """`monitor`, for rows of which only the sums of an audit are at hand."""
    if (report.loss, set(report.measure.costs)) != (reference.loss, set(reference.measure.costs)):
        raise InputError(f"The model's own figures are for the loss {reference.loss!r}.")
    earlier = reference.for_batch(has_groups=has_groups)
    return judge_tallies(earlier, {BATCH: report._tally}, report.confidence)
