"""Audit an estimator on pooled out-of-fold predictions."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from .._data.arrays import take
from .._data.exposure import as_rates
from .._data.folds import Folds, make_folds, usable_splits
from .._data.groups import Groups, encode
from .._data.rows import Rows
from .._errors import InputError
from .._losses import as_measure
from .._losses.measure import Measure
from .._shifts.base import Shift
from .._shifts.text import resolve_audit
from .._text import counted
from .._validation import check_confidence, check_weights
from .audit import asks_for_worst_case, audit_outcomes
from .out_of_fold import OutOfFold, out_of_fold, row_counts
from .outcomes import evaluate
from .report import AuditReport
from .weakness import clock_columns


def cross_val_audit(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sample_group: Any = None,
    shift: Shift | str = "auto",
    by: str = "auto",
    loss: Measure | str = "auto",
    cv: Any = 5,
    groups: Any = None,
    time: Any = None,
    sample_unit: Any = None,
    params: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    exposure: Any = None,
    cost: Any = None,
    pos_label: Any = None,
    limit: float | None = None,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> AuditReport:
    """Audit an estimator on rows that it did not see, taking the worst case once over all folds.

    Averaging each fold's worst case would be biased upward, and undefined for a fold that lacks a
    group. Parameters that are not listed are those of `audit`.

    Parameters
    ----------
    estimator : scikit-learn estimator or pipeline
        It is cloned, and left unchanged.
    X, y : array-like
        Features and target.
    sample_group : array-like, optional
        The groups of the audit. Like ``sample_weight``, they reach ``fit`` where it takes them.
    exposure : array-like, optional
        The estimator is then fitted to rates, with the exposure as weight.
    loss : str or Loss
        ``"auto"`` is ``"zero_one"`` for a classifier and ``"squared_error"`` otherwise.
    cv : int, {"rows", "group", "time"}, splitter, pairs of row indices, or boolean array
        ``"rows"`` shuffles rows, stratified by group and class. ``"group"`` holds out whole
        ``groups``, or else whole sample groups. ``"time"`` trains on the past and tests on what
        follows, by ``time`` or else by row order. A number of folds uses ``"time"`` if ``time`` is
        given, ``"group"`` if ``groups`` is, and ``"rows"`` otherwise. A boolean array marks the
        rows of a separate test set. Rows that are never tested are left out of the audit.
    groups : array-like, optional
        Labels for the splitter.
    time : array-like, optional
        Each row's date or other place in time, as for `periods`.
    sample_unit : array-like, optional
        Names the rows that belong together, such as one patient's visits. A unit is never both
        trained on and judged, and the intervals count it as one draw. Shuffled folds also keep
        exact copies of a row together.
    params : dict, optional
        Further arguments of ``fit``. Those with one entry per row are split, so
        ``{"time": time}`` makes a CV estimator tune forward in time too.
    n_jobs : int, optional
        Folds to fit at once.
    random_state : int, RandomState or None
        Seeds the shuffle.

    Returns
    -------
    AuditReport
        Its ``validation`` names the scheme.

    Examples
    --------
    >>> import shiftproof as sp
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.naive_bayes import GaussianNB
    >>> report = sp.cross_val_audit(GaussianNB(), *load_breast_cancer(return_X_y=True))
    >>> report.validation
    '5-fold validation on shuffled rows, stratified by class'
    """
    y, sample_weight = as_rates(y, sample_weight, exposure, classification=is_classifier(estimator))
    rows = Rows.checked(
        X,
        y,
        sample_weight,
        sample_group=sample_group,
        groups=groups,
        time=time,
        sample_unit=sample_unit,
    )
    validation = CrossValidation.of(
        estimator,
        rows,
        shift=shift,
        by=by,
        loss=loss,
        confidence=confidence,
        cv=cv,
        random_state=random_state,
    )
    report = validation.audit(
        estimator, params=params, n_jobs=n_jobs, cost=cost, pos_label=pos_label, limit=limit
    )
    return replace(report, worst_case_asked=asks_for_worst_case(shift, by, limit, sample_group))


@dataclass(frozen=True)
class CrossValidation:
    """Rows, their folds and the terms of an audit, settled before any model is trained."""

    rows: Rows
    folds: Folds
    shift: Shift
    by: str
    loss: Measure
    confidence: float

    @classmethod
    def of(
        cls,
        estimator: Any,
        rows: Rows,
        *,
        shift: Shift | str,
        by: str,
        loss: Measure | str,
        confidence: float,
        cv: Any,
        random_state: Any,
    ) -> Self:
        """Check the arguments, which are those of `cross_val_audit`, and make the folds."""
        classification = is_classifier(estimator)
        loss = as_measure(loss, classification=classification)
        shift, by = resolve_audit(
            shift, by, classification=classification, has_groups=rows.sample_group is not None
        )
        confidence = check_confidence(confidence)
        folds = make_folds(cv, rows, classification=classification, random_state=random_state)
        if classification:
            folds = _with_two_classes(folds, rows)
        return cls(rows, folds, shift, by, loss, confidence)

    def audit(
        self,
        estimator: Any,
        *,
        params: Mapping[str, Any] | None,
        n_jobs: int | None,
        balance: Groups | None = None,
        **options: Any,
    ) -> AuditReport:
        """Train on each fold as `out_of_fold` does, and audit with `audit`'s ``options``."""
        held_out = out_of_fold(
            estimator, self.rows, self.folds, params=params, balance=balance, n_jobs=n_jobs
        )
        return audit_held_out(
            held_out,
            self.folds,
            self.rows,
            X=self.rows.X if self.shift.needs_features else None,
            shift=self.shift,
            by=self.by,
            loss=self.loss,
            confidence=self.confidence,
            **options,
        )


def _with_two_classes(folds: Folds, rows: Rows) -> Folds:
    """Leave out the splits whose training rows have one class, as the first period's may."""
    usable = tuple(usable_splits(folds.splits, encode(rows.y, "y").codes))
    if not (skipped := len(folds.splits) - len(usable)):
        return folds
    note = f"Skipped {counted(skipped, 'split')} whose training rows have only one class."
    return replace(folds, splits=usable, notes=(*folds.notes, note))


def audit_held_out(
    held_out: OutOfFold,
    folds: Folds,
    given: Rows,
    *,
    loss: Measure | str,
    X: Any = None,
    cost: Any = None,
    clocks: Collection[str] = (),
    **options: Any,
) -> AuditReport:
    """Audit pooled predictions. ``given`` and ``X`` cover all rows; ``options`` are `audit`'s."""
    y = given.y
    rows = held_out.rows
    if as_measure(loss).reads == "probabilities" and held_out.probabilities is None:
        raise InputError(
            f"loss='{loss}' needs predict_proba, which the estimator lacks. Use loss='zero_one', "
            "or wrap it in CalibratedClassifierCV."
        )
    outcomes = evaluate(
        y[rows],
        held_out.predictions,
        loss=loss,
        labels=held_out.classes,
        probabilities=held_out.probabilities,
        cost=cost,
    )
    weights = check_weights(take(given.sample_weight, rows), len(rows))
    report = audit_outcomes(
        outcomes,
        take(given.sample_group, rows),
        weights,
        X=take(X, rows),
        counts=row_counts(rows),
        units=take(given.units, rows),
        clocks=clocks or (() if X is None else clock_columns(given)),
        **options,
    )
    validation = folds.description
    tested = np.count_nonzero(np.bincount(rows))
    if tested < len(y) and folds.scheme != "test":
        validation += f"; {tested:,} of {len(y):,} rows were tested"
    mutual = len(folds.splits) > 1 and folds.scheme != "time"
    return replace(report, validation=validation, notes=folds.notes, _mutual_folds=mutual)
