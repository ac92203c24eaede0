"""JSON Lines and arrays of objects. polars' reader refuses mixed types, and names no line."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import polars as pl

from ..._errors import InputError
from .. import limits
from ..names import unique_names
from ..unpack import File
from .delimited import BLOCK

_NO_RECORD = re.compile(r"\s*($|#|//|```)")


def read_json_lines(file: File) -> Iterator[pl.DataFrame]:
    """Objects, one per line or in one array, as text. Nested fields are named ``outer.inner``."""
    with file.text() as stream:
        is_array = stream.read(BLOCK).lstrip().startswith("[")
        stream.seek(0)
        if is_array:
            yield _frame(_decode(stream.read(), file.name, 1), file.name)
            return
        before = 0
        seen = pl.DataFrame()
        while lines := stream.readlines(BLOCK):
            numbered = enumerate(lines, before + 1)
            records = [
                _decode(line, file.name, n) for n, line in numbered if not _NO_RECORD.match(line)
            ]
            before += len(lines)
            # A key that earlier objects had may be absent from a whole block.
            frame = pl.concat([seen, _frame(records, file.name)], how="diagonal_relaxed")
            seen = pl.DataFrame(schema=dict.fromkeys(frame.columns, pl.Null))
            yield frame


def _decode(text: str, name: str, line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1 if "\n" in text.rstrip() else 0
        raise InputError(
            f"{name}, line {line:,}, is not valid JSON ({getattr(error, 'msg', error)}). "
            "Write one object per line."
        ) from error


def _frame(records: list[Any], name: str) -> pl.DataFrame:
    """Values stay as typed where a column has one type. polars would coerce the others."""
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{name} holds JSON values that are not objects. Write one per row.")
    rows = [dict(_flatten(record, "")) for record in records]
    keys = list(dict.fromkeys(chain.from_iterable(rows)))
    limits.COLUMNS.check(len(keys), name)
    columns = []
    for key, column in zip(keys, unique_names(keys), strict=True):
        values = [row.get(key) for row in rows]
        if float in (types := set(map(type, values))) and types <= {int, float, type(None)}:
            columns.append(pl.Series(column, values, pl.Float64, strict=False).fill_nan(None))
        else:
            text = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
            columns.append(pl.Series(column, text, pl.String))
    return pl.DataFrame(columns)


def _flatten(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
