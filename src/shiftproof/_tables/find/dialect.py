"""The separator of a CSV file, and the line on which its data starts."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TextIO

from ..._spelling import option
from .. import limits
from ..cells import PADDING
from ..options import ReadOptions, Schema, log
from ..unpack import File
from .header import FEWEST_ABOVE_NOTES, SAMPLE_ROWS, Layout, find_layout, is_value

_SAMPLE_CHARACTERS = 2**21
# In order of preference: a comma may also be a decimal mark.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}


@dataclass(frozen=True)
class Dialect:
    """How a file is written.

    ``lines_above`` precede its data. A row has up to ``fields`` cells, which is more than the
    layout names if rows end in a separator.
    """

    separator: str
    layout: Layout
    lines_above: int
    fields: int


def find_dialect(file: File, options: ReadOptions, like: Schema | None) -> Dialect:
    """Work out the dialect from the first lines."""
    skipped = options.skip_rows or 0
    with file.text() as stream:
        head = stream.readline(100)
        stream.seek(0)
        hint = re.fullmatch(r'"?sep=(.)"?[,;\t]*\n', head, re.IGNORECASE)
        skipped = max(skipped, bool(hint))
        lines = []
        size = 0
        for line in islice(read_lines(stream, file.name), skipped, skipped + SAMPLE_ROWS):
            lines.append(line)
            size += len(line)
            if size > _SAMPLE_CHARACTERS and len(lines) > 10:
                break
    separator = options.separator or (hint[1] if hint else _guess_separator(lines))
    if options.separator is None and separator != ",":
        unlisted = separator if hint else "nothing: there is one column"
        words = _SEPARATORS.get(separator, unlisted)
        log.info(f"{file.name}: cells are separated by {words} ({option('separator')}).")
    reader = csv_reader(lines, separator)
    rows = []
    ends = [0]
    for row in reader:
        rows.append([cell.strip(PADDING) for cell in row])
        ends.append(reader.line_num)
    if _is_from_r(lines) and [len(row) for row in rows[:2]] == [1, 2]:
        rows[0].insert(0, "")  # a lone name would pass for a title
    layout = find_layout(rows, file.name, options, like)
    fields = max([len(layout.names), *map(len, rows[layout.start :])])
    return Dialect(separator, layout, skipped + ends[layout.start], fields)


def read_lines(stream: TextIO, name: str) -> Iterator[str]:
    """The lines of a file, within the limit on their length."""
    while line := stream.readline(limits.LINE_CHARACTERS.most + 1):
        limits.LINE_CHARACTERS.check(len(line), name)
        yield line


def csv_reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    """A `csv.reader`, for which a space stands for any run of spaces and tabs."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.LINE_CHARACTERS.most))
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _guess_separator(lines: Sequence[str]) -> str:
    """The mark that splits most rows into the same number of cells."""
    if _is_from_r(lines):
        return " "
    scores: dict[str, int] = {}
    for mark in _SEPARATORS:
        rows = [row for row in csv_reader(lines, mark) if "".join(row).strip()]
        split = Counter(len(row) for row in rows if len(row) > 1)
        while split.total() >= FEWEST_ABOVE_NOTES and mark != " " and len(rows[-1]) == 1:
            rows.pop()  # notes below the table
        if 2 * split.total() < len(rows) or not split:
            continue
        width, agreeing = split.most_common(1)[0]
        agreeing += mark == " " and len(rows[0]) == width - 1  # an index has no name
        if mark == " " and (scores or agreeing < 0.9 * len(rows) or len(rows[0]) == 1):
            continue  # one column of words
        if (
            mark == ","
            and len(rows[0]) == 1
            and all(re.fullmatch(r"-?\d+,?\d*", ",".join(row)) for row in rows[1:])
            and width == 2
        ):
            continue  # one column of decimal commas
        if mark != " " or any(map(is_value, rows[-1])):
            scores[mark] = agreeing + split.total()
    if not scores:  # any mark will do that does not occur outside quotes
        unused = (m for m in ",\t;|" if all(len(row) < 2 for row in csv_reader(lines, m)))
        return next(unused, ",")
    return max(scores, key=scores.__getitem__)


def _is_from_r(lines: Sequence[str]) -> bool:
    """Whether quoted names stand above rows that start with a quoted name, as in write.table."""
    if len(lines) < 2 or not re.fullmatch(r'"[^"]*"( "[^"]*")*\n', lines[0]):
        return False
    return re.match(r'"[^"]*" [^ ,;|\t]', lines[1]) is not None
