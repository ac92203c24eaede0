"""The figures of an audit, against which later data is judged."""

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
from .._losses import saved_measure
from .._losses.measure import Measure
from .._shifts.base import Reweighting
from .._shifts.text import as_shift
from .._typing import Floats
from .._validation import check_choice


@dataclass(frozen=True)
class Reference:
    """An audit's figures. The arrays have one entry for each of ``groups``."""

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

    @property
    def loss(self) -> str:
        """The loss's name."""
        return str(self.measure)

    @property
    def costs(self) -> dict[tuple[Any, Any], float] | None:
        """The cost of each pair of a true and a predicted label, if the audit priced errors."""
        return {(true, predicted): cost for true, predicted, cost in self.measure.costs} or None


def as_reference(source: Any, name: str | None = None) -> Reference:
    """Read a report, its ``to_dict()``, or a JSON file that holds one. ``name`` is for errors."""
    if isinstance(source, Reference):
        return source
    if isinstance(source, AuditReport):
        # The objects are kept, since a user's own divergence or loss has no text form.
        shift = source.shift.as_reweighting("A reference")
        figures = _parse(source.to_dict() | {"shift": "kl:0", "loss": "custom"})
        return replace(figures, shift=shift, measure=source.measure)
    if isinstance(source, str | PathLike):
        name = str(source)
        source = read_saved(source)
    try:
        return _parse(source)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise _not_an_audit(name or "reference", error) from error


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


def _parse(saved: Mapping[str, Any]) -> Reference:
    columns = ("rows", "share", "risk", "standard_error")
    table = np.array([[float(group[key]) for group in saved["groups"]] for key in columns])
    low, high = saved["interval"]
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
