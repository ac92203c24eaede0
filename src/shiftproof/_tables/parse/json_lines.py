"""JSON Lines and arrays of objects. polars' reader refuses mixed types, and names no line."""

import json
import re
from collections.abc import Iterator
from itertools import chain, filterfalse, islice
from typing import Any, TextIO

import polars as pl

from ..._errors import InputError
from .. import limits
from ..names import unique_names
from ..unpack import File
from .delimited import BLOCK

_NO_RECORD = re.compile(r"\s*($|#|//|```)")


def read_json_lines(file: File) -> Iterator[pl.DataFrame]:
    """The rows as text or floats. Nested fields are named ``outer.inner``."""
    with file.text() as stream:
        if (document := _whole_document(stream, file.name)) is not None:
            yield _frame(_records_of(document, file.name), file.name)
            return
        stream.seek(0)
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


def _whole_document(stream: TextIO, name: str) -> Any:
    """The file's one JSON value, or ``None`` if it has a value on each of several lines."""
    lines = list(islice(filterfalse(_NO_RECORD.match, stream), 2))
    if len(lines) == 1:
        return _decode(lines[0], name, 1)
    if lines and (lines[0].lstrip().startswith("[") or lines[0].strip() == "{"):
        stream.seek(0)
        return _decode(stream.read(), name, 1)
    return None


def _records_of(document: Any, name: str) -> list[Any]:
    """The rows of an array, of an object as pandas' ``to_json`` writes it, or of one record."""
    match document:
        case list():
            return document
        case {"columns": list(columns), "data": list(rows)}:
            return [dict(zip(map(str, columns), row, strict=False)) for row in rows]
        case {"data": [dict(), *_] as records}:
            return list(records)
    parts = list(document.values()) if isinstance(document, dict) else []
    if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        if len(parts) == 1 and all(isinstance(row, dict) for row in parts[0]):
            return list(parts[0])
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    if not parts or not all(isinstance(p, dict) and p.keys() == parts[0].keys() for p in parts):
        return [document]
    if all(map(str.isdecimal, parts[0])):
        return [{column: document[column][row] for column in document} for row in parts[0]]
    if all(map(str.isdecimal, document)):
        return parts
    raise InputError(
        f"{name} is a JSON object of objects, which may be columns or rows. "
        "Write one object per row, as to_json(orient='records') does."
    )


def _decode(text: str, name: str, line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if "\n" in text.rstrip():
            line += getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{name}, line {line:,}, is not valid JSON ({getattr(error, 'msg', error)}). "
            "Write one object per line."
        ) from error


def _frame(records: list[Any], name: str) -> pl.DataFrame:
    """The records as columns of floats, or else of text, since polars would coerce mixed types."""
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{name} holds JSON values that are not objects. Write one per row.")
    rows = [dict(_flatten(record, "")) for record in records]
    keys = list(dict.fromkeys(chain.from_iterable(rows)))
    limits.COLUMNS.check(len(keys), name)
    columns = []
    for key, column in zip(keys, unique_names(keys), strict=True):
        values = [row.get(key) for row in rows]
        types = set(map(type, values))
        if float in types and types <= {int, float, type(None)}:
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
