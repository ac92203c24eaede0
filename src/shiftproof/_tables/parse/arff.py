"""Weka's ARFF, whose rows liac-arff parses.

It is told that every attribute is a string. Left to convert values, it would cut 2.5 to 2 in an
``integer`` attribute, refuse dates, and take hours over a long list of labels with a slip in it.
"""

import re
from collections.abc import Iterator

import arff
import polars as pl

from ..._errors import InputError
from ..._text import counted
from .. import limits
from ..names import unique_names
from ..options import Kind
from ..unpack import File
from .delimited import BLOCK

_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+('(?:\\.|[^'\\])*'|"[^"]*"|[^\s{]+)\s*(.*)""")
_TEXT = re.compile(r"(?i)\{|string")
# Dates in another order than year, month and day would be left to a guess.
_VALUES = re.compile(r"""(?i)numeric|real|integer|date\s*($|%|["']?yyyy\WMM\Wdd)""")


def declared_kinds(file: File) -> dict[str, Kind]:
    """The columns that the header declares to be text."""
    with file.text() as stream:
        types, _ = _read_header(stream, file.name)
    return {name: "text" for name, declared in types.items() if _TEXT.match(declared)}


def read_arff(file: File) -> Iterator[pl.DataFrame]:
    """The rows as text, a few megabytes at a time."""
    with file.text() as stream:
        types, lines_before = _read_header(stream, file.name)
        schema = dict.fromkeys(types, pl.String)
        header = ["@relation r", *(f"@attribute a{j} string" for j in range(len(types))), "@data"]
        yield pl.DataFrame(schema=schema)
        while lines := stream.readlines(BLOCK):
            if any(line.lstrip().startswith("{") for line in lines):
                raise InputError(f"{file.name} is sparse ARFF. Save it as dense ARFF or LIBSVM.")
            try:
                rows = arff.load(header + lines)["data"]
            except arff.ArffException as error:
                raise InputError(
                    f"{file.name}, line {lines_before + error.line - len(header):,}, is not "
                    f"{counted(len(types), 'value')} between commas. Put quotes around values "
                    "with spaces, and remove any remark or instance weight."
                ) from error
            except ValueError as error:
                raise InputError(f"{file.name} is not valid ARFF ({error}). Correct it.") from error
            lines_before += len(lines)
            yield pl.DataFrame(rows, schema=schema, orient="row")


def _read_header(lines: Iterator[str], name: str) -> tuple[dict[str, str], int]:
    """Each attribute's declared type, and the number of lines above the data."""
    names: list[str] = []
    types: list[str] = []
    for number, line in enumerate(lines, 1):
        if types and line.lstrip().lower().startswith("@data"):
            return dict(zip(unique_names(names), types, strict=True)), number
        if match := _ATTRIBUTE.match(line):
            attribute, declared = match.groups()
            if not (_TEXT.match(declared) or _VALUES.match(declared)):
                raise InputError(
                    f"{name}, line {number:,}, declares the type {declared.strip()!r}, which is "
                    "not read. Save the table as CSV."
                )
            names.append(re.sub(r"""\\(.)|^['"]|['"]$""", r"\1", attribute))
            types.append(declared)
            limits.COLUMNS.check(len(types), name)
    raise InputError(f"{name} is not valid ARFF: it lacks @attribute or @data. Save it again.")
