"""The figures of an audit or a fit, against which later data is judged."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .._audit.intervals import Interval
from .._audit.report import AuditReport
from .._data.groups import BY
from .._errors import InputError
from .._losses import make_loss, regression_loss_of, saved_measure
from .._losses.measure import Measure
from .._model.card import Card
from .._model.limits import Limits
from .._shifts.base import Reweighting
from .._shifts.text import as_shift
from .._spelling import option
from .._typing import Floats
from .._validation import check_choice
from .._wrappers import inherited

# A model's limit is at least this many times its risk on rows like those of training.
_LEEWAY = 1.1


@dataclass(frozen=True)
class Expectation:
    """What a model's validation leads one to expect.

    ``highest`` is the upper end of its risk, on shuffled rows or on held-out environments.
    """

    limit: float
    limit_interval: Interval
    highest: float
    showed_skill: bool


@dataclass(frozen=True)
class Reference:
    """An audit's figures. The arrays have one entry for each of ``groups``.

    Later risks are held against the worst case or, for a model's own figures, the ``expectation``.
    A model may have further ``limits``.
    """

    name: str
    measure: Measure
    classes: list[Any] | None
    shift: Reweighting
    by: str
    group_name: str | None
    ordinary_risk: float
    worst_case_risk: float
    interval: Interval
    groups: list[str]
    rows: Floats
    shares: Floats
    risks: Floats
    standard_errors: Floats
    expectation: Expectation | None = None
    limits: Limits | None = None

    @property
    def limit(self) -> float:
        """The risk that later rows should not exceed."""
        return self.worst_case_risk if self.expectation is None else self.expectation.limit

    @property
    def limit_interval(self) -> Interval:
        """The interval of `limit`."""
        return self.interval if self.expectation is None else self.expectation.limit_interval

    @property
    def limit_high(self) -> float:
        """The upper end of that interval, or the limit itself if no loss varied in the reference.

        The interval of such a reference may be unbounded, which would silence the alarm.
        """
        return self.limit_interval[1] if self.standard_errors.any() else self.limit

    def for_batch(self, *, has_groups: bool) -> "Reference":
        """This reference, pooled if it is a model's and the batch lacks its groups."""
        if has_groups or self.expectation is None or "group" not in self.by:
            return self
        rows = self.rows.sum()
        between = self.shares @ (self.risks - self.ordinary_risk) ** 2 / rows
        error = math.sqrt(np.sum((self.shares * self.standard_errors) ** 2) + between)
        return replace(
            self,
            by="sample",
            groups=["all rows"],
            rows=np.array([rows]),
            shares=np.ones(1),
            risks=np.array([self.ordinary_risk]),
            standard_errors=np.array([error]),
        )

    @property
    def loss(self) -> str:
        """The loss's name."""
        return str(self.measure)

    @property
    def costs(self) -> dict[tuple[Any, Any], float] | None:
        """The cost of each pair of a true and a predicted label, if the audit priced errors."""
        return {(true, predicted): cost for true, predicted, cost in self.measure.costs} or None


def as_reference(source: Any, name: str | None = None) -> Reference:
    """Read a model, a report, its ``to_dict()``, or a JSON file of that. ``name`` is for errors."""
    if isinstance(source, Reference):
        return source
    if hasattr(source, "predict"):
        if (own := own_reference(source)) is None:
            raise InputError(
                "This model holds no figures of its own. Audit it on held-out rows, and pass that "
                f"audit as {option('reference')}."
            )
        return own
    if isinstance(source, AuditReport):
        # The objects are kept, since a user's own divergence or loss has no text form.
        shift = source.shift.as_reweighting("A reference")
        figures = _parse(source.to_dict() | {"shift": "kl:0", "loss": "custom"})
        return replace(figures, shift=shift, measure=source.measure)
    if isinstance(source, str | PathLike):
        name = str(source)
        source = read_saved(source)
    try:
        saved = source.to_dict() if hasattr(source, "to_dict") else source
        if "selection" in saved:  # only a fit has that
            return _of_model(
                saved, saved.get("shuffled_rows"), Limits(**saved.get("limits", {})), None
            )
        return _parse(saved)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise _not_an_audit(name or "reference", error) from error


def own_reference(model: Any) -> Reference | None:
    """The reference that a fitted model carries, if it carries one."""
    card: Card = inherited(model, "card_", Card(), same_predictions=True)
    if card.figures is None:
        return None
    shuffled = None if card.shuffled_figures is None else card.shuffled_figures.entries
    return _of_model(card.figures.entries, shuffled, card.limits, model)


def read_saved(path: str | PathLike[str]) -> dict[str, Any]:
    """The JSON object in a file, in any Unicode encoding that a shell may have written."""
    try:
        return dict(json.loads(Path(path).read_bytes()))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    except (TypeError, ValueError) as error:
        raise _not_an_audit(str(path), error) from error


def _not_an_audit(name: str, error: Exception) -> InputError:
    return InputError(
        f"{name} is not a saved audit ({type(error).__name__}: {error}). Save one with "
        "`shiftproof audit ... --json`, or from report.to_dict()."
    )


def _of_model(
    held_out: Mapping[str, Any], shuffled: Mapping[str, Any] | None, limits: Limits, model: Any
) -> Reference:
    """The figures on rows like those of training, and the limit.

    Unless ``limits`` has one, it is the higher of both risks. A worst case would be a poor limit:
    a real breach is often just a larger share of one class.
    """
    familiar = shuffled or held_out
    risks = np.array([_risk_and_interval(each) for each in (familiar, held_out)])
    measure = _measure_of(familiar, model)
    own = np.maximum(_LEEWAY * risks[0], risks[1])
    if limits.risk is not None:
        own = np.array([math.inf if each is None else each for each in limits.risk])
    limit, low, high = np.minimum(own, 1.0 if measure.is_rate else math.inf).tolist()
    showed_skill = familiar.get("skill") in ("clear", "ranking")
    return replace(
        _parse({**familiar, "shift": _mix_shift(familiar["shift"]), "loss": "custom"}),
        name="the model's validation",
        measure=measure,
        limits=limits,
        expectation=Expectation(limit, (low, high), float(risks[:, 2].max()), showed_skill),
    )


def _risk_and_interval(saved: Mapping[str, Any]) -> tuple[float, float, float]:
    low, high = _interval(saved, "ordinary_interval")
    return float(saved["ordinary_risk"]), float(low), math.inf if high is None else float(high)


def _interval(saved: Mapping[str, Any], name: str) -> tuple[float, float | None]:
    """An interval without its margin for a heavy tail, which would silence the alarm."""
    low, high = saved[name]
    return low, None if high is None else high - saved.get("tail_margin", 0.0)


def _mix_shift(text: str) -> str:
    """The shift if it can measure a mix, and else ``kl:0``. A model's limit needs no shift."""
    try:
        as_shift(text).as_reweighting("A reference")
    except InputError:
        return "kl:0"
    return text


def _measure_of(saved: Mapping[str, Any], model: Any) -> Measure:
    """The loss of a model's figures. Only the model knows a setting such as its quantile."""
    if saved["classes"] is not None:
        return saved_measure(saved)
    own = regression_loss_of(model)
    return own if str(own) == saved["loss"] else make_loss(saved["loss"])


def _parse(saved: Mapping[str, Any]) -> Reference:
    columns = ("rows", "share", "risk", "standard_error")
    table = np.array([[float(group[key]) for group in saved["groups"]] for key in columns])
    low, high = _interval(saved, "interval")
    return Reference(
        "the reference",
        saved_measure(saved),
        saved["classes"],
        as_shift(saved["shift"]).as_reweighting("A reference"),
        check_choice(saved["by"], "The reference's by", BY[1:]),
        saved["group_name"],
        float(saved["ordinary_risk"]),
        float(saved["worst_case_risk"]),
        (float(low), math.inf if high is None else float(high)),
        [group["group"] for group in saved["groups"]],
        *table,
    )
