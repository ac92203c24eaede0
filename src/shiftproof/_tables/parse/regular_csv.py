"""The fast way through CSV: polars, with checks that its reading is the intended one.

Each function gives ``None`` for a file that needs the slow and tolerant way.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..cells import repeats
from ..find.dialect import Dialect
from ..names import match_columns
from ..unpack import CHUNK, File
from .trim import drop_fillers

_WHOLE = re.compile(r"(-?(0|[1-9]\d{0,17}))?")
_NUMBER = re.compile(r"(-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)?")
# A point that cannot be marking thousands.
_DECIMAL = re.compile(r"-?(0\.\d+|\d+\.(\d{1,2}|\d{4,}))([eE][-+]?\d+)?")


def read_whole(file: File, dialect: Dialect, text: Iterable[str]) -> pl.DataFrame | None:
    """Read a file in one call, with plain numbers parsed at once, except in ``text`` columns."""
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
    frame = _checked(frame, file.path, dialect, quoted=quoted)
    return frame if frame is None else drop_fillers(frame, dialect.layout.header, file.name)


def parse_block(block: str, dialect: Dialect) -> pl.DataFrame | None:
    """Whole lines of data, as text."""
    data = block.encode()
    return _checked(_parse(data, dialect, []), data, dialect, quoted='"' in block)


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
            data = np.frombuffer(before + chunk, np.uint8)
            first, second, third = data[:-2], data[1:-1], data[2:]
            # Line ends, quotes and padding all come before "#" in ASCII.
            starts = (first == ord(dialect.separator)) | (first < ord("#"))
            starts &= second == ord("0")
            if times:  # a space before 05:30 is no padding
                starts &= first != ord(" ")
            found = bool((starts & (third - np.uint8(ord("0")) < 10)).any())
            before = data[-2:].tobytes()
    return quoted, found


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


def _checked(
    frame: pl.DataFrame | None, source: Path | bytes, dialect: Dialect, *, quoted: bool
) -> pl.DataFrame | None:
    """The frame with its names, unless it shows signs of irregular rows or quotes."""
    names = dialect.layout.names
    if frame is None or any(column.count() for column in frame.get_columns()[len(names) :]):
        return None
    texts = [column for column in frame if quoted and column.dtype == pl.String]
    if any(map(_holds_quotes, texts)):
        return None
    if frame.to_series(-1).has_nulls() and _has_short_rows(frame, texts, source, dialect):
        return None
    return pl.DataFrame(dict(zip(names, frame, strict=False)))


def _holds_quotes(column: pl.Series) -> bool:
    """A stray quote, or a padded one, leaves a quote or a line break inside a cell."""
    values = column.unique() if repeats(column) else column
    return bool(values.str.contains_any(['"', "\n"]).any())


def _has_short_rows(
    frame: pl.DataFrame, texts: Sequence[pl.Series], source: Path | bytes, dialect: Dialect
) -> bool:
    """polars pads them without a word, so count the separators."""
    mark = dialect.separator
    chunks = _chunks(source, dialect)
    count = sum(int(np.count_nonzero(np.frombuffer(c, np.uint8) == ord(mark))) for c in chunks)
    count -= sum(int(column.str.count_matches(mark, literal=True).sum()) for column in texts)
    if count == len(frame) * (dialect.fields - 1):
        return False
    blank = frame.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
    return bool(count != (len(frame) - blank) * (dialect.fields - 1))
