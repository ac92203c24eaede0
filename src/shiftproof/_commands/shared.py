"""What several workflows do with their options and their report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._audit.report import AuditReport
from .._data.periods import UNITS
from .._errors import InputError
from .._outputs import check_replaceable
from .._shifts.base import Shift
from .._shifts.text import as_shift
from .._spelling import option
from .._tables.derived_groups import short_name
from .._tables.locate import PathLike, check_outputs
from .._tables.options import log
from .._validation import check_choice, check_count


def check_shift(shift: Shift | str) -> None:
    """Refuse a shift that does not parse."""
    if shift != "auto":
        as_shift(shift)


def check_report(report: PathLike | None, inputs: Sequence[PathLike]) -> None:
    """Refuse, before any work, a page that cannot be written or would replace another file."""
    if report == "-":
        raise InputError("The report cannot go to standard output. Name a file.")
    check_outputs([report], inputs)
    check_replaceable(report, "page")


def period_unit(periods: str | int | None, time: str | None, name: str = "periods") -> str | int:
    """The option ``name``, as the ``every`` of `periods`."""
    if periods is None:
        return "auto"
    if not isinstance(periods, str) or periods.isdecimal():
        return check_count(int(periods), option(name), low=2)
    check_choice(periods, option(name), ("auto", *UNITS))
    if periods != "auto" and time is None:
        raise InputError(f"{option(name, periods)} needs dates. Name them with {option('time')}.")
    return periods


def check_by(by: str, *, has_groups: bool) -> None:
    """Refuse a ``by`` that needs groups when there are none, and say so if groups go unused."""
    if "group" in by and not has_groups:
        raise InputError(f"{option('by', by)} needs groups. Name a column with {option('group')}.")
    if by in ("class", "sample") and has_groups:
        log.info(f"With {option('by', by)}, the groups play no part in the shift.")


def with_group_names(report: AuditReport, names: Sequence[str]) -> AuditReport:
    """The report, calling its groups by the columns that they came from."""
    return replace(report, group_name=" × ".join(map(short_name, names)) or None)


def refuse(options: Mapping[str, object], beside: str = "") -> None:
    """Refuse, on a cluster, those of the options that were given. The keys are their spellings."""
    if given := [name for name, value in options.items() if value]:
        raise InputError(
            f"{' and '.join(given)} cannot be used with {option('scheduler')}{beside}. "
            "Leave out one or the other."
        )
