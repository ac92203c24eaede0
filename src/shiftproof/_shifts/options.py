"""The options of shifts: their values in a text form, and lists of columns."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any
from urllib.parse import unquote

from .._errors import InputError
from .._validation import check_number

COLUMN_OPTIONS = ("columns", "fixed")

Columns = tuple[str | int, ...]


def text_of(value: Any) -> str:
    """A value as a text form gives it. Separators within a name are escaped as in a URL."""
    if isinstance(value, tuple):
        return ",".join(map(text_of, value))
    if isinstance(value, str):
        return re.sub(r"[,=+%]|^[-.\d ]| $", lambda match: f"%{ord(match[0]):02X}", value)
    return f"{value:.15g}"


def value_of(text: str) -> int | float | str:
    """The inverse of `text_of`, for one value."""
    text = text.strip()
    if text.isdecimal():
        return int(text)
    if re.fullmatch(r"[-+]?(\d+\.?|\.\d)\d*(e[-+]?\d+)?", text):
        return float(text)
    return unquote(text)


def set_fields(shift: Any, /, **checked: Any) -> None:
    """Replace the fields of a frozen dataclass by their checked values."""
    for name, value in checked.items():
        object.__setattr__(shift, name, value)


def check_share(value: object, name: str) -> float:
    """Return ``value`` as a float of at least 0 and below 1."""
    return 0.0 if value == 0 else check_number(value, name, high=1.0, exclusive=True)


def check_columns(columns: Any, name: str) -> Columns:
    """One column or several, each a name or a position, as a tuple."""
    if columns is None:
        return ()
    several = hasattr(columns, "__iter__") and not isinstance(columns, str)
    listed = list(columns) if several else [columns]
    if not all(isinstance(c, str | Integral) and not isinstance(c, bool) for c in listed):
        raise InputError(f"{name}={columns!r} is not valid. Pass names or positions of columns.")
    return tuple(str(c) if isinstance(c, str) else int(c) for c in listed)


def positions_of(columns: Columns, names: Sequence[str | None]) -> tuple[int, ...]:
    """Where the columns are among ``names``. A name stands for every feature that bears it."""
    found: set[int] = set()
    for column in columns:
        named = [i for i, name in enumerate(names) if name == column]
        if isinstance(column, int) and 0 <= column < len(names):
            named = [column]
        if not named:
            known = ", ".join(map(repr, list(dict.fromkeys(filter(None, names)))[:20]))
            remedy = f"one of {known}" if known else "a data frame as X"
            raise InputError(
                f"The shift names the column {column!r}, which the features lack. Give a position "
                f"from 0 to {len(names) - 1}, or {remedy}."
            )
        found.update(named)
    return tuple(sorted(found))
