"""Rows that are given as dicts: as a frame, and as the values that a graph starts from."""

import datetime as dt
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from ..._features.codings import TextCoding
from ..._features.words import WordCoding
from ..._tables.frames import as_frame
from ..._typing import Floats, Indices

Records = Sequence[Mapping[Any, Any]]

_ABSENT = object()
_NUMBERS = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32})
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?")
_ASCII_WORD = re.compile("[a-z]+|[0-9]+")
_EPOCH = dt.datetime(1970, 1, 1)


class Unusual(Exception):
    """A value is absent or not plain. The reader of frames converts it, or says what is wrong."""


def is_record(X: Any) -> bool:
    """Whether X is one row as a dict. One of SciPy's sparse formats is a dict too."""
    return isinstance(X, Mapping) and not sparse.issparse(X)


def as_records(X: Any) -> Records | None:
    """X as a list of rows, if it is a dict or a list of dicts."""
    if is_record(X):
        return [X]
    is_list = isinstance(X, list | tuple) and len(X) > 0
    return X if is_list and all(isinstance(row, Mapping) for row in X) else None


def records_frame(records: Records) -> pl.DataFrame:
    """The rows as a frame. A key that only some of them have is a gap in the others."""
    names = list(dict.fromkeys(name for row in records for name in row))
    cells = np.empty((len(records), len(names)), dtype=object)
    for position, name in enumerate(names):
        cells[:, position] = np.fromiter((_plain(row.get(name)) for row in records), object)
    columns = (as_frame(cells[:, [position]]).to_series() for position in range(len(names)))
    return pl.DataFrame(dict(zip(map(str, names), columns, strict=True)))


def _plain(cell: Any) -> Any:
    """NumPy would give a time in nanoseconds as a bare integer."""
    return cell.astype("datetime64[us]") if isinstance(cell, np.datetime64) else cell


def _numbers(names: list[str], records: Records) -> Floats:
    cells = [row.get(name, _ABSENT) for name in names for row in records]
    if not _NUMBERS.issuperset(map(type, cells)):
        raise Unusual
    values = np.array(cells, dtype=np.float64)
    values[np.isinf(values)] = np.nan
    return values.reshape(len(names), -1)


def _microseconds(names: list[str], records: Records) -> Floats:
    return np.array([[_instant(row.get(name, _ABSENT)) for row in records] for name in names])


def _instant(cell: Any) -> float:
    """The microseconds since 1970 of a date or a time in whole seconds, without a zone."""
    if cell is None:
        return math.nan
    if type(cell) is dt.date or (isinstance(cell, str) and _ISO_DATE.fullmatch(cell)):
        try:
            cell = dt.datetime.fromisoformat(str(cell))
        except ValueError:
            raise Unusual from None
    if not isinstance(cell, dt.datetime) or cell.tzinfo is not None or cell.microsecond:
        raise Unusual
    return (cell - _EPOCH).total_seconds() * 1e6


def _text(row: Mapping[Any, Any], name: str) -> str | None:
    cell = row.get(name, _ABSENT)
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float) and math.isnan(cell):
        return None
    raise Unusual


def _coder(codings: list[TextCoding], missing: Sequence[str]) -> Callable[[Records], Indices]:
    """Gives the `TextCoding.codes` of each column."""
    coders = [(each.column, each.coder(missing)) for each in codings]
    return lambda records: np.array(
        [[code(_text(row, name)) for row in records] for name, code in coders]
    )


def _length(name: str, records: Records) -> Floats:
    texts = (_text(row, name) for row in records)
    return np.array([[math.nan if text is None else len(text) for text in texts]], np.float64)


def _word_finder(coding: WordCoding) -> Callable[[Records], Indices]:
    """Gives the positions of each row's known words in a column, padded with their count."""
    positions = {word: position for position, word in enumerate(coding.words)}

    def known(text: str) -> list[int]:
        if not text.isascii():  # Python has no class of letters that is the same as in polars
            return list(coding.matrix(pl.Series([text])).indices)
        return [positions[word] for word in positions.keys() & _ASCII_WORD.findall(text.lower())]

    def find(records: Records) -> Indices:
        rows = [sorted(known(_text(row, coding.column) or "")) for row in records]
        most = max(map(len, rows))
        return np.array([row + [len(positions)] * (most - len(row)) for row in rows], np.intp).T

    return find


READERS: dict[str, Callable[[Any], Callable[..., Any]]] = {
    "Numbers": lambda names: partial(_numbers, names),
    "Microseconds": lambda names: partial(_microseconds, names),
    "Codes": lambda setting: _coder(*setting),
    "Length": lambda name: partial(_length, name),
    "Words": _word_finder,
}
