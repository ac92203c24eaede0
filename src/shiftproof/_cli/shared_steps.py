"""What ``fit`` and ``audit`` both do with their flags and their report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._audit.report import AuditReport
from .._data.periods import UNITS
from .._errors import InputError
from .._shifts.text import as_shift
from .._tables.options import Schema, log
from .._validation import check_choice, check_count


def check_shift(text: str) -> None:
    """Refuse a --shift that does not parse."""
    if text != "auto":
        as_shift(text)


def period_unit(periods: str | None, time: str | None) -> str | int:
    """The value of --periods, as the library's ``every``."""
    if periods is None:
        return "auto"
    if periods.isdecimal():
        return check_count(int(periods), "--periods", low=2)
    if check_choice(periods, "--periods", ("auto", *UNITS)) != "auto" and time is None:
        raise InputError(f"--periods {periods} needs dates. Name them with --time.")
    return periods


def check_by(by: str, *, has_groups: bool) -> None:
    """Refuse a --by that needs groups when there are none, and say so if groups go unused."""
    if "group" in by and not has_groups:
        raise InputError(f"--by {by} needs groups. Name a column with --group.")
    if by in ("class", "sample") and has_groups:
        log.info(f"With --by {by}, the groups play no part in the shift.")


def with_group_names(report: AuditReport, names: Sequence[str]) -> AuditReport:
    """The report, calling its groups by the columns that they came from."""
    return replace(report, group_name=" × ".join(names) or None)


def figures_of(report: AuditReport, schema: Schema, weight: str | None = None) -> dict[str, Any]:
    """What --json prints for both commands, and --reference reads."""
    figures = report.to_dict()
    return figures | {
        "task": "regression" if figures["classes"] is None else "classification",
        "columns": {"target": schema.target, "groups": schema.groups, "weight": weight},
    }
