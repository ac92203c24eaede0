"""The fast way through CSV: polars, with checks that its reading is the intended one.

`read_whole` and `parse_block` give ``None`` for text that needs the slow and tolerant way.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..cells import distinct_texts
from ..find.dialect import Dialect
from ..names import match_columns
from ..unpack import CHUNK, File

_WHOLE = re.compile(r"(-?(0|[1-9]\d{0,17}))?")
_NUMBER = re.compile(r"(-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)?")
# A point that cannot be marking thousands.
_DECIMAL = re.compile(r"-?(0\.\d+|\d+\.(\d{1,2}|\d{4,}))([eE][-+]?\d+)?")


def read_whole(
    file: File, dialect: Dialect, text: Iterable[str]
) -> tuple[pl.DataFrame, dict[str, pl.Series]] | None:
    """Read a file in one call, with plain numbers parsed at once, except in ``text`` columns.

    The frame comes with its `distinct_texts`, which several later steps need.
    """
    with file.path.open("rb") as stream:
        if file.encoding != "utf-8" or re.search(rb"\r[^\n]", stream.read(2**16)):
            return None
    names = dialect.layout.names
    unparsed = set(match_columns(names, text).values())
    types = [
        pl.String if name in unparsed else _likely_type([r[j] for r in dialect.sample if r[j:]])
        for j, name in enumerate(names)
    ]
    if any(re.match(r"0\d", cell) for row in dialect.sample for cell in row):
        types = [pl.String if dtype == pl.Int64 else dtype for dtype in types]
    with ThreadPoolExecutor(1) as pool:  # the bytes are surveyed while polars parses them
        survey = pool.submit(_survey, file.path, dialect, zeros=pl.Int64 in types)
        frame = _parse(file.path, dialect, types)
        quoted, zeros = survey.result()
    if frame is None and set(types) != {pl.String}:  # perhaps a later row does not fit a type
        frame = _parse(file.path, dialect, [])
    elif frame is not None and zeros:  # a code such as 007 may come in any row
        frame = _parse(file.path, dialect, [pl.String if t == pl.Int64 else t for t in types])
    if (frame := _named(frame, dialect)) is None:
        return None
    distinct = distinct_texts(frame)
    return (frame, distinct) if _is_regular(frame, distinct, file.path, dialect, quoted) else None


def parse_block(block: str, dialect: Dialect) -> pl.DataFrame | None:
    """Whole lines of data, as text."""
    data = block.encode()
    if (frame := _named(_parse(data, dialect, []), dialect)) is None:
        return None
    quoted = '"' in block
    distinct = distinct_texts(frame) if quoted else {}
    return frame if _is_regular(frame, distinct, data, dialect, quoted) else None


def _likely_type(cells: Sequence[str]) -> Any:
    if any(cells) and all(map(_WHOLE.fullmatch, cells)):
        return pl.Int64
    decimals = all(map(_NUMBER.fullmatch, cells)) and any(map(_DECIMAL.fullmatch, cells))
    return pl.Float64 if decimals else pl.String


def _chunks(source: Path | bytes, dialect: Dialect) -> Iterator[bytes]:
    """The data in pieces that fit the processor's cache."""
    if isinstance(source, bytes):
        yield source
        return
    with source.open("rb") as stream:
        for _ in range(dialect.lines_above):
            stream.readline()
        yield from iter(lambda: stream.read(CHUNK), b"")


def _survey(path: Path, dialect: Dialect, *, zeros: bool) -> tuple[bool, bool]:
    """Whether the data has quotes and, if ``zeros``, whether a cell starts with 0 and a digit."""
    quoted = False
    found = False
    before = b"\n\n"
    times = any(re.search(r" 0\d", cell) for row in dialect.sample for cell in row)
    for chunk in _chunks(path, dialect):
        quoted = quoted or b'"' in chunk
        if zeros and not found:
            across = np.frombuffer(before + chunk[:2], np.uint8)
            parts = across, np.frombuffer(chunk, np.uint8)
            found = any(_has_leading_zero(part, dialect.separator, times) for part in parts)
            before = (before + chunk[-2:])[-2:]
    return quoted, found


def _has_leading_zero(data: Any, separator: str, times: bool) -> bool:
    first, second, third = data[:-2], data[1:-1], data[2:]
    # Line ends, quotes and padding all come before "#" in ASCII.
    starts = first < ord("#")
    if times:  # a space before 05:30 is no padding
        starts &= first != ord(" ")
    starts |= first == ord(separator)
    starts &= second == ord("0")
    starts &= third - np.uint8(ord("0")) < 10
    return bool(starts.any())


def _parse(source: Path | bytes, dialect: Dialect, types: Sequence[Any]) -> pl.DataFrame | None:
    if dialect.separator == " ":
        return None
    try:
        return pl.read_csv(
            source,
            has_header=False,
            separator=dialect.separator,
            skip_lines=dialect.lines_above if isinstance(source, Path) else 0,
            schema={str(j): types[j] if types[j:] else pl.String for j in range(dialect.fields)},
            glob=False,
        )
    except pl.exceptions.PolarsError:
        return None


def _named(frame: pl.DataFrame | None, dialect: Dialect) -> pl.DataFrame | None:
    """The frame with its names, unless a column without one holds something."""
    names = dialect.layout.names
    if frame is None or any(column.count() for column in frame.get_columns()[len(names) :]):
        return None
    return pl.DataFrame(dict(zip(names, frame, strict=False)))


def _is_regular(
    frame: pl.DataFrame,
    distinct: dict[str, pl.Series],
    source: Path | bytes,
    dialect: Dialect,
    quoted: bool,
) -> bool:
    """Whether the frame is free of the signs of irregular rows and quotes."""
    texts = [column for column in frame if quoted and column.dtype == pl.String]
    # A stray quote, or a padded one, leaves a quote or a line break inside a cell.
    if any(distinct.get(c.name, c).str.contains_any(['"', "\n"]).any() for c in texts):
        return False
    ends_empty = frame.width < dialect.fields or frame.to_series(-1).has_nulls()
    return not (ends_empty and _has_short_rows(frame, texts, source, dialect))


def _has_short_rows(
    frame: pl.DataFrame, texts: Sequence[pl.Series], source: Path | bytes, dialect: Dialect
) -> bool:
    """Whether some rows lack cells. polars pads those silently, so the separators are counted."""
    mark = dialect.separator
    chunks = _chunks(source, dialect)
    count = sum(int(np.count_nonzero(np.frombuffer(c, np.uint8) == ord(mark))) for c in chunks)
    count -= sum(int(column.str.count_matches(mark, literal=True).sum()) for column in texts)
    if count == len(frame) * (dialect.fields - 1):
        return False
    blank = frame.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
    return bool(count != (len(frame) - blank) * (dialect.fields - 1))
