"""JSON Lines and arrays of objects, which polars parses."""

import json
import re
from collections.abc import Iterator

import polars as pl

from ..._errors import InputError
from .. import limits
from ..kinds import plain_types
from ..names import unique_names
from ..unpack import File
from .delimited import BLOCK

_TEXT = r'"(?:[^"\\]|\\.)*"'
_KEY = rf"{_TEXT}\s*:"
_REMEDY = (
    "Write one object per row, with null for a gap and one type for each field, as pandas' "
    "to_json(orient='records') does."
)


def read_json_lines(file: File) -> Iterator[pl.DataFrame]:
    """The rows as text or floats. Nested fields are named ``outer.inner``."""
    with file.text() as stream:
        is_document = stream.read(BLOCK).lstrip().startswith(("[", "{\n"))
        stream.seek(0)
        if is_document:
            yield _parse(stream.read(), 1, file.name, is_document=True)
            return
        first_line = 1
        seen = pl.DataFrame()
        while lines := stream.readlines(BLOCK):
            frame = _parse("".join(lines), first_line, file.name, is_document=False)
            first_line += len(lines)
            # A key that earlier objects had may be absent from a whole block.
            frame = pl.concat([seen, frame], how="diagonal_relaxed")
            limits.COLUMNS.check(frame.width, file.name)
            seen = pl.DataFrame(schema=dict.fromkeys(frame.columns, pl.Null))
            yield frame


def _parse(text: str, first_line: int, name: str, *, is_document: bool) -> pl.DataFrame:
    if "NaN" in text:  # which Python writes for a gap
        text = re.sub(f"({_TEXT})|NaN", lambda found: found[1] or "null", text)
    # The keys are counted first, since polars takes minutes to find a schema with very many.
    keys = pl.Series([text]).str.extract_all(_KEY).explode()
    limits.COLUMNS.check(keys.n_unique(), name)
    read = pl.read_json if is_document else pl.read_ndjson
    try:
        records = read(text.encode(), infer_schema_length=None)
        frame = plain_types(records)
    except pl.exceptions.PolarsError as error:
        _check_syntax([text] if is_document else text.split("\n"), first_line, name)
        cause = str(error).splitlines()[0]
        raise InputError(f"{name} is not a table of JSON objects ({cause}). {_REMEDY}") from error
    if first_line == 1 and not text.lstrip().startswith("[") and _wraps_a_table(records):
        raise InputError(f"{name} is one JSON object, which holds columns or rows. {_REMEDY}")
    return pl.DataFrame(dict(zip(unique_names(frame.columns), map(_cells, frame), strict=True)))


def _check_syntax(values: list[str], first_line: int, name: str) -> None:
    """Name the line of a value that is not valid JSON, which polars does not."""
    for line, value in enumerate(values, first_line):
        try:
            json.loads(value.strip() or "{}", parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1
            cause = getattr(error, "msg", error)
            raise InputError(
                f"{name}, line {line:,}, is not valid JSON ({cause}). {_REMEDY}"
            ) from error


def _refuse_constant(constant: str) -> None:
    raise ValueError(f"it has {constant}")


def _wraps_a_table(records: pl.DataFrame) -> bool:
    """Whether the only record has nothing but nested fields, or has a list of rows."""
    lists = (dtype for dtype in records.dtypes if isinstance(dtype, pl.List))
    has_rows = any(dtype.inner.is_nested() for dtype in lists)
    return len(records) == 1 and (has_rows or all(dtype.is_nested() for dtype in records.dtypes))


def _cells(column: pl.Series) -> pl.Series:
    """Floats as they are, and all else as text, which is then typed like the cells of CSV."""
    if column.dtype.is_nested():
        texts = [None if cell is None else json.dumps(cell) for cell in column.to_list()]
        return pl.Series(texts, dtype=pl.String)
    return column if column.dtype.is_float() else column.cast(pl.String)
