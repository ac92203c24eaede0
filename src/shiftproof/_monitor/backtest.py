"""Judge later periods against the limit of a reference, and explain the change."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from .._audit.audit import column_name, report_from_tally, with_options
from .._audit.clustering import with_units
from .._audit.jsonable import jsonable
from .._audit.outcomes import Outcomes, evaluate
from .._audit.tally import Tally, tally_rows
from .._data.alignment import check_indexes, column_classes
from .._data.arrays import take
from .._data.exposure import as_compared_rates, require_exposure
from .._data.groups import Groups, encode_columns, resolve_by, unit_codes
from .._data.labels import is_table, label_text, label_texts
from .._data.periods import make_periods
from .._errors import InputError
from .._losses import as_measure
from .._losses.measure import Measure
from .._render.document import Document
from .._render.presentable import Presentable
from .._shifts.base import Shift
from .._shifts.text import as_shift, resolve_audit
from .._typing import Floats, Indices
from .._validation import check_confidence, check_weights
from .attribution import judge
from .reference import Reference, as_reference
from .sequential import SequentialTest
from .signals import Signal
from .wording.backtest import backtest_document


@dataclass(frozen=True, repr=False, eq=False)
class Backtest(Presentable):
    """Later data, judged against the limit of a reference.

    Attributes
    ----------
    periods : polars.DataFrame
        One row per period. ``risk`` has the interval ``low`` to ``high``. ``verdict`` is
        ``"held"``, ``"breached"``, or ``"unclear"`` for a risk above the limit by no more
        than noise. ``radius_used`` and ``mix_allowed`` describe the mix of the groups that the
        reference has, and ``unseen_share`` is the share of the others. The ``change`` in risk is
        exactly ``mix_effect + within_effect + unseen_effect``; ``groups_changed`` says whether
        the second is beyond noise. Against a model, it must also take the risk above all that
        validation saw, and ``mix_allowed`` is null.
    drivers : polars.DataFrame
        The same three effects for each period and group, with both shares and both risks.
    reference : Reference
        Its ``ordinary_risk``, ``worst_case_risk``, ``interval``, ``shift`` and ``by``, and the
        ``limit``: an audit's worst case, or what a model's validation led one to expect.
    sequential : SequentialTest or None
        If one was asked for, its ``evidence``, ``threshold``, ``looks`` and whether it ``fired``.
    signals : tuple
        What else a batch broke of a model's limits. Each has a ``sentence``, and a ``name``:
        "bias", "recall", "coverage" or "naive".
    coverage : float or None
        The share of a batch that the model's intervals or sets of 90% held.
    remedy : {"update", "refit"} or None
        For a batch that breached: "update" if a new level or mix of classes explains it.
    """

    reference: Reference
    periods: pl.DataFrame
    drivers: pl.DataFrame
    confidence: float
    sequential: SequentialTest | None = None
    signals: tuple[Signal, ...] = ()
    coverage: float | None = None
    remedy: str | None = None

    @property
    def breached(self) -> bool:
        """Whether a limit is broken beyond noise, or else whether a sequential test has fired."""
        if self.sequential is not None:
            return self.sequential.fired
        return "breached" in self.periods["verdict"] or bool(self.signals)

    def document(self) -> Document:
        """The result in words, tables and charts."""
        return backtest_document(self)

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types. Each period lists its groups' effects under ``drivers``."""
        names = ("name", "loss", "shift", "by", "ordinary_risk", "worst_case_risk", "interval")
        more = ("limit", "limit_interval")
        drivers = self.drivers.partition_by("period", include_key=False)
        pairs = zip(self.periods.to_dicts(), drivers, strict=True)
        result = {
            "breached": self.breached,
            "confidence": self.confidence,
            "reference": {name: getattr(self.reference, name) for name in names + more},
            "periods": [period | {"drivers": groups.to_dicts()} for period, groups in pairs],
            "signals": [vars(each) for each in self.signals],
            "coverage": self.coverage,
            "remedy": self.remedy,
        }
        if self.sequential is not None:
            result["sequential"] = self.sequential.to_dict()
        return dict(jsonable(result))


def backtest(
    y_true: Any,
    y_pred: Any,
    period: Any,
    *,
    sample_group: Any = None,
    reference: Any = None,
    every: str | int = "auto",
    shift: Shift | str = "auto",
    by: str = "auto",
    loss: Measure | str = "zero_one",
    confidence: float = 0.95,
    labels: Any = None,
    losses: Any = None,
    cost: Any = None,
    sample_weight: Any = None,
    sample_unit: Any = None,
    exposure: Any = None,
) -> Backtest:
    """Check each period against the worst case of a reference, and explain the difference.

    No row, of the reference either, should have trained the model. Parameters that are not listed
    are those of `audit`.

    Parameters
    ----------
    period : array-like of shape (n_rows,), or int
        Each row's date or period, or the number of rows if they are in time order; see `periods`.
    reference : period label, list of them, model, AuditReport, dict or pathlib.Path, optional
        The periods that set the worst case: by default the first. Or a reference of `monitor`,
        which then also sets the shift, ``by`` and the loss.
    every : str or int
        The length of a period, as for `periods`.
    exposure : array-like, optional
        As in `audit`, so ``y_true`` and ``y_pred`` are totals. Pass it if the reference had one.

    Returns
    -------
    Backtest

    Examples
    --------
    >>> import shiftproof as sp
    >>> y_true = [0, 1] * 200
    >>> y_pred = [0, 1] * 100 + [0, 0] * 100
    >>> result = sp.backtest(y_true, y_pred, period=[2023] * 200 + [2024] * 200)
    >>> result.periods.select("period", "verdict", "mix_effect", "within_effect").row(0)
    ('2024', 'breached', 0.0, 0.5)
    """
    columns = {"sample_group": sample_group, "sample_unit": sample_unit}
    amounts = {"losses": losses, "sample_weight": sample_weight, "exposure": exposure}
    check_indexes(y_true=y_true, y_pred=y_pred, period=period, **amounts, **columns)
    earlier = None
    is_model = hasattr(reference, "predict")
    if is_model or isinstance(reference, Presentable | Reference | Mapping | PathLike):
        earlier = as_reference(reference)
    if is_model:
        require_exposure(reference, exposure)
    measure = as_measure(loss) if earlier is None else earlier.measure
    y_true, y_pred, columns["sample_weight"] = as_compared_rates(
        y_true, y_pred, sample_weight, exposure, classification=measure.for_classes
    )
    if earlier is not None:
        _refuse_other_settings(earlier, shift=shift, by=by, loss=loss, cost=cost)
        earlier = earlier.for_batch(has_groups=sample_group is not None)
        outcomes = evaluate_like(earlier, y_true, y_pred, labels, losses)
        rows = Batch.of(outcomes, earlier.by, **columns)
        return judge_tallies(earlier, rows.tallies(rows.by_period(period, every)), confidence)

    if shift != "auto":
        as_shift(shift).as_reweighting("A backtest")
    outcomes = evaluate(y_true, y_pred, loss=loss, labels=labels, cost=cost, losses=losses)
    shift, by = resolve_audit(
        shift, by, classification=outcomes.classes is not None, has_groups=sample_group is not None
    )
    rows = Batch.of(outcomes, by, **columns)
    later = rows.by_period(period, every)
    names = _reference_periods(reference, list(later))
    reference_rows = np.concatenate([later.pop(name) for name in names])
    early = rows.tally(reference_rows, per_row=by == "sample")
    report = with_options(report_from_tally(early, shift, by), confidence)
    name = f"period “{names[0]}”" if len(names) == 1 else f"{len(names)} periods from “{names[0]}”"
    earlier = replace(as_reference(report), name=name, group_name=column_name(sample_group))
    return judge_tallies(earlier, rows.tallies(later), confidence)


@dataclass(frozen=True)
class Batch:
    """Checked rows to judge."""

    outcomes: Outcomes
    groups: Groups | None
    weights: Floats | None
    units: Indices | None

    @classmethod
    def of(
        cls, outcomes: Outcomes, by: str, sample_group: Any, sample_weight: Any, sample_unit: Any
    ) -> "Batch":
        """The rows, with their groups if ``by`` needs them."""
        if "group" in by and sample_group is None:
            raise InputError(f"The reference's by={by!r} needs sample_group. Pass its groups.")
        classification = outcomes.classes is not None
        resolve_by(by, classification=classification, has_groups=sample_group is not None)
        groups = encode_columns(sample_group, outcomes.n_rows) if "group" in by else None
        weights = check_weights(sample_weight, outcomes.n_rows)
        return cls(outcomes, groups, weights, unit_codes(sample_unit, outcomes.n_rows))

    def by_period(self, period: Any, every: str | int) -> dict[str, Indices]:
        """The rows of each period that has any weight, earliest first."""
        spans = make_periods(period, self.outcomes.n_rows, every=every, name="period")
        order = np.argsort(spans.codes, kind="stable")
        members = np.split(order, np.cumsum(np.bincount(spans.codes))[:-1])
        entries = zip(label_texts(spans.labels), members, spans.sums(self.weights), strict=True)
        return {name: rows for name, rows, weight in entries if weight > 0}

    def tally(self, rows: Indices, *, per_row: bool = False) -> Tally:
        """The sums of some of the rows."""
        groups = None if self.groups is None else self.groups.take(rows)
        weights = take(self.weights, rows)
        outcomes = self.outcomes.take(rows)
        tally = tally_rows(outcomes, groups, weights, per_row=per_row)
        return with_units(tally, outcomes, groups, weights, take(self.units, rows))

    def tallies(self, parts: dict[str, Indices]) -> dict[str, Tally]:
        """The sums of each named part."""
        return {name: self.tally(rows) for name, rows in parts.items()}


def judge_tallies(reference: Reference, tallies: dict[str, Tally], confidence: float) -> Backtest:
    """The verdict on each named part of the data."""
    confidence = check_confidence(confidence)
    judged = [judge(name, tally, reference, confidence) for name, tally in tallies.items()]
    periods = pl.DataFrame(
        [period for period, _ in judged],
        schema_overrides={"radius_used": pl.Float64, "mix_allowed": pl.Boolean},
    )
    return Backtest(reference, periods, pl.concat([drivers for _, drivers in judged]), confidence)


def evaluate_like(
    reference: Reference, y_true: Any, y_pred: Any, labels: Any, losses: Any
) -> Outcomes:
    """Each row's loss, as the reference measured it."""
    if reference.measure.is_given != (losses is not None):
        remedy = "Pass losses= again." if losses is None else "Pass predictions, not losses=."
        raise InputError(f"The reference measured the loss {reference.loss!r}. {remedy}")
    if labels is None and reference.classes is not None and is_table(y_pred):
        labels = column_classes(y_pred, list(reference.classes), None)
    return evaluate(
        y_true,
        y_pred,
        loss="zero_one" if reference.measure.is_given else reference.measure,
        labels=reference.classes if labels is None else labels,
        cost=reference.costs,
        losses=losses,
    )


def _refuse_other_settings(reference: Reference, **given: Any) -> None:
    defaults = {"shift": "auto", "by": "auto", "loss": "zero_one", "cost": None}
    for name, value in given.items():
        if str(value) not in (str(defaults[name]), str(getattr(reference, name, None))):
            raise InputError(
                f"The reference sets {name}, so {name}={value!r} cannot apply. Omit it."
            )


def _reference_periods(reference: Any, names: list[str]) -> list[str]:
    """Those of the periods' ``names`` that ``reference`` stands for: by default the first."""
    if len(names) < 2:
        raise InputError(
            f"All rows are in one period, {names[0]!r}, so there is nothing to compare. Choose "
            "shorter periods, or pass an earlier audit as the reference."
        )
    if reference is None:
        reference = names[0]
    wanted = [reference] if np.ndim(reference) == 0 else reference
    chosen: set[str] = set()
    for text in map(label_text, wanted):
        # A numbered period such as "03: july" also answers to "03", and to "july" if it is alone.
        matches = [text] if text in names else [n for n in names if text in n.split(": ", 1)]
        if len(matches) != 1:
            shown = ", ".join(matches or names[:12])
            if len(names) > 12 and not matches:
                shown += ", ..."
            hint = " For a saved audit, pass a pathlib.Path." if text.endswith(".json") else ""
            raise InputError(f"{text!r} does not name one period. Choose from {shown}.{hint}")
        chosen.update(matches)
    if not 0 < len(chosen) < len(names):
        raise InputError("Name some periods to compare with, and leave at least one to judge.")
    return [name for name in names if name in chosen]
