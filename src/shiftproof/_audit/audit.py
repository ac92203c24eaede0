"""Audit any model's predictions."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from .._data.alignment import check_indexes, column_classes
from .._data.arrays import take
from .._data.exposure import as_compared_rates, per_unit
from .._data.groups import Groups, encode, group_rows, make_groups, unit_codes
from .._data.labels import as_column, is_continuous, is_table
from .._data.tensors import to_host
from .._errors import InputError, ShiftproofWarning
from .._losses import as_measure
from .._losses.measure import Measure
from .._shifts.adversary import Adversary
from .._shifts.base import Shift
from .._shifts.text import resolve_audit
from .._solvers.data import is_dask
from .._solvers.sample import Sample
from .._spelling import option
from .._tables.derived_groups import range_labels, ranges_of
from .._typing import Floats, Indices
from .._validation import check_confidence, check_vector, check_weights
from .clustering import with_units
from .diagnostics import diagnose
from .metrics import group_auc, positive_class
from .outcomes import Outcomes, evaluate
from .paired import paired_difference
from .report import AuditReport, check_limit
from .tally import Tally, cells_of, tally_rows, times
from .weakness import weak_slices


def audit(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    sample_group: Any = None,
    shift: Shift | str = "auto",
    by: str = "auto",
    loss: Measure | str = "zero_one",
    confidence: float = 0.95,
    labels: Any = None,
    probabilities: Any = None,
    pos_label: Any = None,
    losses: Any = None,
    cost: Any = None,
    limit: float | None = None,
    X: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    against: Any = None,
    sample_unit: Any = None,
) -> AuditReport:
    """Find how bad a model's predictions can get if the mix of the data changes.

    The per-row arguments may be Dask collections, which stay on their workers. The report then
    has no AUC, curves or slices. They may also be PyTorch tensors, which are copied to the host.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels or values, of rows that did not train the model.
    y_pred : array-like of shape (n_rows,) or (n_rows, n_classes)
        Predicted labels or values, or the output of ``predict_proba``. Under log and Brier loss,
        one column is the probability of the second of two classes.
    sample_group : array-like of shape (n_rows,) or (n_rows, n_columns), optional
        Each row's group. Several columns are crossed. One column of many fractional numbers is cut
        into ranges.
    shift : Shift or str
        What may change. ``"auto"`` is ``"kl:0.5"``, or ``"chi2:0.1"`` over single rows.
    by : {"auto", "class", "group", "group_and_class", "sample"}
        Which rows shift together. ``"auto"`` uses the groups and classes that there are.
    loss : str or Loss
        What a prediction costs. For classes "zero_one", "log_loss" or "brier". For numbers
        "squared_error", "absolute_error", or a deviance: "poisson", "gamma" or "tweedie", whose
        power of 1.5 can be changed as in "tweedie:1.2".
    confidence : float
        The level of the intervals.
    labels : array-like, optional
        The classes, in the order of the probabilities' columns. By default those that a frame's
        columns are named for, and else the sorted labels.
    probabilities : array-like, optional
        Probabilities beside predicted labels, for the AUC.
    pos_label : optional
        The class of recall, false-positive rate and precision. By default the second of two;
        more classes are averaged.
    losses : array-like of shape (n_rows,), optional
        Your own loss of each row, in place of ``y_pred``. ``y_true`` then only gives the classes.
    cost : dict or array-like of shape (n_classes, n_classes), optional
        The cost of each kind of error: ``{(true, predicted): cost}`` or ``{true: cost}``, where
        other errors cost 1, or a matrix with a row per true class.
    limit : float, optional
        A risk that is unacceptable. The report gives the smallest shift that reaches it.
    X : array-like of shape (n_rows, n_features), optional
        The features. The report then has weak ``slices``, unless they are sparse.
        Kernel shifts such as `MMD` need them.
    sample_weight : array-like of shape (n_rows,), optional
        Weights. Intervals use the effective number of rows, whatever the weights' scale.
    exposure : array-like of shape (n_rows,), optional
        The years or other units over which ``y_true`` was collected and ``y_pred`` predicted.
        Rates are then compared, and risks are per unit of exposure.
    against : array-like, optional
        Another model's predictions of the same rows, in the form of ``y_pred`` or of ``losses``.
        The report's ``difference`` compares the two.
    sample_unit : array-like of shape (n_rows,), optional
        Names the rows that belong together, such as one patient's visits. The intervals then allow
        for how alike their losses are.

    Returns
    -------
    AuditReport

    Examples
    --------
    >>> import shiftproof as sp
    >>> y_true = ["no"] * 90 + ["yes"] * 10
    >>> y_pred = ["no"] * 95 + ["yes"] * 5
    >>> report = sp.audit(y_true, y_pred, shift="kl:0.5")
    >>> report.ordinary_risk, round(report.worst_case_risk, 3)
    (0.05, 0.248)
    """
    loss = as_measure(loss)
    y_true, y_pred, probabilities, losses = map(to_host, (y_true, y_pred, probabilities, losses))
    sample_group, sample_weight = map(to_host, (sample_group, sample_weight))
    labels, cost, X, exposure = map(to_host, (labels, cost, X, exposure))
    against, sample_unit = map(to_host, (against, sample_unit))
    if exposure is not None:
        if losses is not None or is_dask(y_true):
            raise InputError(
                "exposure= needs predictions in memory. Pass rates, with the exposure as weight."
            )
        check_indexes(y_true=y_true, y_pred=y_pred, sample_group=sample_group)
        y_true, y_pred, sample_weight = as_compared_rates(
            y_true, y_pred, sample_weight, exposure, classification=loss.for_classes
        )
        against = None if against is None else per_unit(against, exposure, "against")
    scores = y_pred if probabilities is None and loss.reads == "probabilities" else probabilities
    # Whether one column of probabilities came without the name of its class.
    unnamed = scores is not None and losses is None and labels is None and not is_table(scores)
    columns = {"y_true": y_true, "y_pred": y_pred, "probabilities": probabilities, "losses": losses}
    columns |= {"sample_group": sample_group, "sample_weight": sample_weight}
    in_memory = {"against": against, "sample_unit": sample_unit}
    if any(map(is_dask, columns.values())):
        from .partitioned import tally_partitions

        for name, value in in_memory.items():
            if value is not None:
                raise InputError(f"{option(name)} needs all rows in memory. Compute them first.")
        tally = tally_partitions(columns, loss=loss, labels=labels, cost=cost, shift=shift, by=by)
        report = with_options(report_from_tally(tally, shift, by), confidence, limit, pos_label)
        _warn_if_unused(X, report)
        asked = asks_for_worst_case(shift, by, limit, sample_group)
        report = replace(report, group_name=column_name(sample_group), worst_case_asked=asked)
        return _unambiguous(report, unnamed)
    check_indexes(X=X, **columns, **in_memory)
    outcomes = evaluate(
        y_true,
        y_pred,
        loss=loss,
        labels=labels,
        probabilities=probabilities,
        cost=cost,
        losses=losses,
    )
    sample_group, notes = _with_ranges(sample_group)
    other = None
    if against is not None:
        other = _other_losses(against, y_true, outcomes, loss, labels, cost)
    report = audit_outcomes(
        outcomes,
        sample_group,
        check_weights(sample_weight, outcomes.n_rows),
        shift=shift,
        by=by,
        confidence=confidence,
        limit=limit,
        pos_label=pos_label,
        X=X,
        other_losses=other,
        units=unit_codes(sample_unit, outcomes.n_rows),
    )
    _warn_if_unused(X, report)
    if unnamed and outcomes.classes is not None:
        unnamed = column_classes(scores, list(outcomes.classes), None) is None
    return _unambiguous(replace(report, notes=notes), unnamed)


def audit_outcomes(
    outcomes: Outcomes,
    sample_group: Any = None,
    weights: Floats | None = None,
    *,
    shift: Shift | str = "auto",
    by: str = "auto",
    confidence: float = 0.95,
    limit: float | None = None,
    pos_label: Any = None,
    X: Any = None,
    counts: Floats | None = None,
    other_losses: Floats | None = None,
    units: Indices | None = None,
    clocks: Collection[str] = (),
) -> AuditReport:
    """`audit` for checked predictions.

    ``counts`` is that of `tally_rows`, and ``clocks`` are the columns of X that tell the time.
    """
    if X is not None and np.shape(X)[:1] != (outcomes.n_rows,):
        raise InputError(f"X has {np.shape(X)[0]} rows, but y_true has {outcomes.n_rows}.")
    asked = asks_for_worst_case(shift, by, limit, sample_group)
    shift, by = resolve_audit(
        shift, by, classification=outcomes.classes is not None, has_groups=sample_group is not None
    )
    mass = times(weights, counts)
    group_name = column_name(sample_group)
    groups = shift.own_groups(Sample(X, None, mass), outcomes.losses)
    if groups is not None:
        by = "group"
        group_name = "subpopulation"
    elif sample_group is not None:
        groups = make_groups("group", None, sample_group, outcomes.n_rows)
    target = outcomes.target
    constant = None if target is None else outcomes.measure.best_constant(target, mass)
    per_row = by == "sample" and shift.reweights
    tally = tally_rows(outcomes, groups, weights, per_row=per_row, constant=constant, counts=counts)
    tally = with_units(tally, outcomes, groups, mass, units)
    if shift.reweights:
        report = report_from_tally(tally, shift, by)
    else:
        report = _row_report(tally, shift, by, outcomes, groups, mass, X)
    report = with_options(report, confidence, limit, pos_label)
    difference = None
    if other_losses is not None:
        reweighting = shift.as_reweighting("A comparison of two models")
        classes = None if outcomes.true is None else encode(outcomes.true)
        cells = group_rows(by, classes, sample_group, outcomes.n_rows)
        difference = paired_difference(
            outcomes.losses, other_losses, cells, weights, reweighting, confidence, units
        )
    # A row that was predicted twice could both find a rule and confirm it.
    searched = X if counts is None else None
    return replace(
        report,
        group_name=group_name,
        worst_case_asked=asked,
        slices=weak_slices(searched, outcomes, weights, confidence, units, clocks),
        difference=difference,
        diagnostics=diagnose(outcomes, mass, report._positive, constant),
        _auc=group_auc(outcomes, groups, mass, report._positive),
    )


def report_from_tally(tally: Tally, shift: Shift | str, by: str) -> AuditReport:
    """Audit a shift of the mix from sums alone, such as those of partitions. It has no AUC."""
    shift, by = resolve_audit(
        shift, by, classification=tally.classes is not None, has_groups=tally.groups is not None
    )
    mixed = tally.atoms if by == "sample" else cells_of(tally, by)
    assert mixed is not None
    return AuditReport(tally, Adversary(shift, mixed.shares), by)


def with_options(
    report: AuditReport, confidence: float, limit: float | None = None, pos_label: Any = None
) -> AuditReport:
    """The report with these options of `audit`, checked."""
    return replace(
        report,
        confidence=check_confidence(confidence),
        limit=None if limit is None else check_limit(limit, report.measure),
        _positive=positive_class(report.classes, pos_label),
    )


def column_name(sample_group: Any) -> str | None:
    """What a series or frame calls its columns."""
    # A Dask array's name is its key in the graph.
    name = None if hasattr(sample_group, "chunks") else getattr(sample_group, "name", None)
    names = getattr(sample_group, "columns", [name])
    return " / ".join(names) if all(isinstance(name, str) and name for name in names) else None


def asks_for_worst_case(shift: Shift | str, by: str, limit: float | None, groups: Any) -> bool:
    """Whether the user said what may change, or set a limit on the worst case."""
    return shift != "auto" or by != "auto" or limit is not None or groups is not None


def _with_ranges(sample_group: Any) -> tuple[Any, tuple[str, ...]]:
    """The groups, with measurements cut into ranges, and a note if they were."""
    # A column of text is slow to convert, so its declared type is asked first.
    declared = str(getattr(sample_group, "dtype", "float")).lower()
    if sample_group is None or "float" not in declared or is_table(sample_group):
        return sample_group, ()
    values = as_column(sample_group, "sample_group")
    if not is_continuous(values):
        return sample_group, ()
    column = pl.Series(column_name(sample_group) or "", values)
    ranges = ranges_of(column)
    if ranges is None:
        return sample_group, ()
    note = f"The groups are {len(ranges)} ranges of the {column.n_unique():,} numbers given."
    return range_labels(column, ranges), (note,)


def _other_losses(
    against: Any, y_true: Any, ours: Outcomes, loss: Measure, labels: Any, cost: Any
) -> Floats:
    """The loss of each row under the model that is compared with."""
    if ours.measure.is_given:
        return check_vector(against, "against", size=ours.n_rows)
    try:
        return evaluate(y_true, against, loss=loss, labels=labels, cost=cost).losses
    except InputError as error:
        raise InputError(f"{option('against')} is read as y_pred is: {error}") from error


def _warn_if_unused(X: Any, report: AuditReport) -> None:
    if X is not None and report.slices is None and not report.shift.needs_features:
        warnings.warn(
            f"X has no effect under {option('shift', str(report.shift))}, since slices need a "
            "dense table in memory. Pass one, or leave X out.",
            ShiftproofWarning,
            stacklevel=3,
        )


def _unambiguous(report: AuditReport, unnamed_column: bool) -> AuditReport:
    """Return the report, unless it is unclear which class one column of probabilities is for.

    Such a column is read as the second class's, but the caller may mean the positive class's.
    """
    if unnamed_column and report.classes is not None and report.pos_label == report.classes[0]:
        first, second = report.classes.tolist()
        raise InputError(
            f"One column of probabilities is read as that of {second!r}, but the positive class is "
            f"{first!r}. Pass a column for {first!r} and then one for {second!r}. In Python, "
            f"labels={[second, first]} says that the one column is that of {first!r}."
        )
    return report


def _row_report(
    tally: Tally,
    shift: Shift,
    by: str,
    outcomes: Outcomes,
    groups: Groups | None,
    weights: Floats | None,
    X: Any,
) -> AuditReport:
    """The report under a shift that needs more of the rows than their sums."""
    rows = np.arange(outcomes.n_rows) if weights is None else np.flatnonzero(weights)
    weights = take(weights, rows)
    classes = None if outcomes.true is None else encode(outcomes.true[rows])
    cells = classes if "class" in by else None
    if "group" in by and groups is not None:
        cells = groups.take(rows) if cells is None else groups.take(rows).cross(cells)
    y = take(outcomes.target, rows) if classes is None else classes.codes
    labels = None if classes is None else classes.labels
    if y is None and weights is None:
        weights = np.ones(len(rows))  # nothing else tells how many rows there are
    adversary = shift.bind(Sample(take(X, rows), y, weights, cells, labels))
    row_losses = outcomes.losses[rows] if cells is None else None
    return AuditReport(tally, adversary, by, _row_losses=row_losses)
