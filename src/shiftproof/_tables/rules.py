"""Rules that pick rows, such as ``age > 40 and job in (retired, student)``."""

import json
import operator
import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from .._errors import InputError
from .._typing import Mask
from .cells import as_text
from .frames import as_frame
from .names import find_column

_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_KEYWORDS = ("and", "in", "is", "missing", "not")

# A name or a value is a plain word, or else is quoted as in JSON.
_PLAIN = r"[\w.+\-]+"
_WORD = rf'(?:{_PLAIN}|"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{{4}})*")'
_CONDITION = re.compile(
    rf"\s*(?:(?P<low>{_WORD})\s*(?P<low_sign><=|<)\s*)?(?P<column>{_WORD})(?:"
    r"\s+(?P<gap>is missing|is not missing)"
    rf"|\s*(?P<sign><=|>=|!=|<|>|=|(?<=\s)is not\s)\s*(?P<value>{_WORD})"
    rf"|\s+(?P<member>in|not in)\s*\((?P<values>\s*{_WORD}(?:\s*,\s*{_WORD})*\s*)\)"
    r")(?:\s+and\s+(?=\S)|\s*\Z)"
)


@dataclass(frozen=True)
class Condition:
    """A test of one column, against values as they are written.

    ``test`` is an inequality's sign, "in", "not in", "is missing" or "is not missing". A gap
    passes only "not in" and "is missing".
    """

    column: str
    test: str
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        name = _written(self.column)
        values = ", ".join(map(_written, self.values))
        if len(self.values) > 1:
            return f"{name} {self.test} ({values})"
        sign = {"in": "=", "not in": "is not"}.get(self.test, self.test)
        return f"{name} {sign} {values}".rstrip()

    def holds(self, frame: pl.DataFrame) -> pl.Series:
        """Whether each row passes."""
        column = comparable(frame[find_column(frame.columns, self.column, "In the rule,")])
        if not self.values:
            return column.is_null() if self.test == "is missing" else column.is_not_null()
        values = pl.Series(self.values)
        if column.dtype == pl.Date:
            values = values.str.to_date("%Y-%m-%d", strict=False)
        values = values.cast(column.dtype, strict=False)
        if values.has_nulls() or (self.test in _ORDER and column.dtype == pl.String):
            raise InputError(
                f"The rule {str(self)!r} does not fit {column.name!r}, which holds "
                f"{column.dtype}. Compare numbers and dates by size, and text with = or in."
            )
        if self.test in _ORDER:
            passes: pl.Series = _ORDER[self.test](column, values[0])
            return passes.fill_null(False)
        listed = column.is_in(values.implode()).fill_null(False)
        return listed if self.test == "in" else ~listed


@dataclass(frozen=True)
class Rule:
    """Conditions that must all hold."""

    conditions: tuple[Condition, ...]

    def __str__(self) -> str:
        parts = []
        for _, run in groupby(self.conditions, key=lambda condition: condition.column):
            tests = list(run)
            if [each.test for each in tests] == [">", "<="]:
                parts.append(f"{_written(tests[0].values[0])} < {tests[1]}")
            else:
                parts += map(str, tests)
        return " and ".join(parts)

    def mask(self, table: Any) -> Mask:
        """Whether each row of a frame or array passes."""
        frame = as_frame(table)
        passes = [condition.holds(frame).to_numpy() for condition in self.conditions]
        return np.asarray(np.all(passes, axis=0))


def parse_rule(text: str) -> Rule | None:
    """The rule that prints as ``text``, or ``None`` if the text is no rule."""
    conditions = []
    position = 0
    while position < len(text):
        match = _CONDITION.match(text, position)
        if match is None:
            return None
        test = match["sign"] or match["member"] or match["gap"]
        test = {"=": "in", "!=": "not in", "is not": "not in"}.get(test.strip(), test)
        if match["low"]:
            sign = match["low_sign"].replace("<", ">")
            conditions.append(Condition(_read(match["column"]), sign, (_read(match["low"]),)))
        words = re.findall(_WORD, match["value"] or match["values"] or "")
        conditions.append(Condition(_read(match["column"]), test, tuple(map(_read, words))))
        position = match.end()
    return Rule(tuple(conditions)) if conditions else None


def comparable(column: pl.Series) -> pl.Series:
    """A column as rules see it: floats, dates or text, with null for a gap.

    Durations and times of day count seconds.
    """
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    elif column.dtype == pl.Time:
        column = column.cast(pl.Int64) / 1e9
    elif column.dtype == pl.Float32:
        # Through its digits, since a plain cast would put 0.3 above 0.3.
        column = column.cast(pl.String).cast(pl.Float64)
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).fill_nan(None)
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.date()
    return as_text(column)


def _written(word: str) -> str:
    if re.fullmatch(_PLAIN, word) and word not in _KEYWORDS:
        return word
    return json.dumps(word, ensure_ascii=not word.isprintable())


def _read(word: str) -> str:
    return str(json.loads(word)) if word.startswith('"') else word
