"""The promise of an audit, against which later data is judged."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .._audit.adversary import require_reweighting
from .._audit.intervals import Interval
from .._audit.outcomes import LOSSES
from .._audit.report import AuditReport
from .._data.groups import BY
from .._errors import InputError
from .._shifts.base import Reweighting
from .._shifts.text import as_shift
from .._typing import Floats
from .._validation import check_choice


@dataclass(frozen=True)
class Reference:
    """An audit's figures. The arrays have one entry for each of ``groups``."""

    name: str
    loss: str
    costs: dict[tuple[Any, Any], float] | None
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


def as_reference(source: Any, name: str | None = None) -> Reference:
    """Read a report, its ``to_dict()``, or a JSON file that holds one. ``name`` is for errors."""
    if isinstance(source, Reference):
        return source
    if isinstance(source, AuditReport):
        # The shift itself is kept, since a user's own divergence has no text form.
        shift = require_reweighting(source.shift, "A reference")
        return replace(_parse(source.to_dict() | {"shift": "kl:0"}), shift=shift)
    if isinstance(source, str | PathLike):
        source, name = read_saved(source), str(source)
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
        check_choice(saved["loss"], "The reference's loss", (*LOSSES, "cost", "custom")),
        {(true, predicted): cost for true, predicted, cost in saved["costs"]} or None,
        saved["classes"],
        require_reweighting(as_shift(saved["shift"]), "A reference"),
        check_choice(saved["by"], "The reference's by", BY[1:]),
        saved["group_name"],
        float(saved["ordinary_risk"]),
        float(saved["worst_case_risk"]),
        (float(low), math.inf if high is None else float(high)),
        [group["group"] for group in saved["groups"]],
        *table,
    )
