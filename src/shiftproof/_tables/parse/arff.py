"""Weka's ARFF, dense or sparse.

SciPy's reader refuses text attributes. liac-arff refuses dates, tabs and comments after a row.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import polars as pl

from ..._errors import InputError
from .. import limits
from ..names import unique_names
from ..options import Kind
from ..unpack import File
from .delimited import BLOCK

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}},]|[^\s,{{}}]+")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# Java's SimpleDateFormat, as polars writes it.
_DATE_FIELDS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "h": "%I",
    "a": "%p",
    "mm": "%M",
    "ss": "%S",
    "SSS": "%3f",
    "Z": "%#z",
    "X": "%#z",
    "XXX": "%#z",
}


@dataclass(frozen=True)
class _Attribute:
    """A column. ``default`` is its value in a sparse row that leaves it out."""

    name: str
    is_text: bool = False
    default: str | None = "0"
    date_format: str | None = None


def declared_kinds(file: File) -> dict[str, Kind]:
    """The columns that the header declares to be text."""
    with file.text() as stream:
        attributes = _read_header(enumerate(stream), file.name)
    return {name: "text" for name, attribute in attributes.items() if attribute.is_text}


def read_arff(file: File) -> Iterator[pl.DataFrame]:
    """The rows as text, except for dates whose format is declared."""
    with file.text() as stream:
        lines = enumerate(stream, 1)
        attributes = _read_header(lines, file.name)
        schema = dict.fromkeys(attributes, pl.String)
        defaults = [attribute.default for attribute in attributes.values()]
        rows: list[list[str | None]] = []
        left_out = 0
        for number, line in chain(lines, [(0, "")]):
            if tokens := _tokens(line):
                rows.append(_row(tokens, defaults, f"{file.name}, line {number:,},"))
                if tokens[0] == "{":
                    left_out += len(defaults) - tokens.count(",") - 1
                    limits.IMPLIED_CELLS.check(left_out, file.name)
            if not line or 8 * len(rows) * len(defaults) > BLOCK:
                frame = pl.DataFrame(rows, schema=schema, orient="row")
                yield pl.DataFrame([_dates(c, attributes[c.name]) for c in frame])
                rows = []


def _read_header(lines: Iterator[tuple[int, str]], name: str) -> dict[str, _Attribute]:
    attributes: list[_Attribute] = []
    for _, line in lines:
        keyword, *words = _tokens(line) or [""]
        if keyword.lower() == "@data":
            names = unique_names([attribute.name for attribute in attributes])
            return dict(zip(names, attributes, strict=True))
        if keyword.lower() == "@attribute" and len(words) > 1:
            attributes.append(_attribute(words, name))
            limits.COLUMNS.check(len(attributes), name)
    raise InputError(f"{name} is not valid ARFF: it has no @data line. Save it again.")


def _attribute(words: list[str], file_name: str) -> _Attribute:
    name, declared, *details = map(_unquote, words)
    match declared.lower():
        case "{" if details:
            return _Attribute(name, is_text=True, default=details[0])
        case "string":
            return _Attribute(name, is_text=True, default=None)
        case "date":
            return _Attribute(name, default=None, date_format=" ".join(details) or None)
        case "relational":
            raise InputError(f"{file_name} is relational ARFF. Save it as one flat table.")
    return _Attribute(name)


def _tokens(line: str) -> list[str]:
    """The values, commas and braces of a line, up to any comment."""
    tokens = _TOKEN.findall(line)
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def _row(tokens: list[str], defaults: list[str | None], where: str) -> list[str | None]:
    if tokens[-3:-2] == ["{"] and tokens[-1] == "}":
        if not re.fullmatch(r"1(\.0*)?", tokens[-2]):
            raise InputError(f"{where} has an instance weight. Save the weights as an attribute.")
        tokens = tokens[:-4] if tokens[-4:-3] == [","] else tokens[:-3]
    if tokens[:1] == ["{"]:
        return _sparse_row(tokens[1:-1], defaults, where)
    values = [token for token in tokens if token != ","]
    if len(values) != len(defaults) or tokens.count(",") == len(defaults) - 1:
        values = [" ".join(words) for words in _split_at_commas(tokens)]
    if len(values) != len(defaults):
        raise InputError(
            f"{where} has {len(values)} values for {len(defaults)} attributes. Correct it."
        )
    return list(map(_value, values))


def _sparse_row(tokens: list[str], defaults: list[str | None], where: str) -> list[str | None]:
    row = list(defaults)
    for index, *words in filter(None, _split_at_commas(tokens)):
        if not (index.isdecimal() and int(index) < len(row) and words):
            raise InputError(f"{where} has {index!r} for an attribute's index. Correct it.")
        row[int(index)] = _value(" ".join(words))
    return row


def _split_at_commas(tokens: list[str]) -> list[list[str]]:
    cells: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            cells.append([])
        else:
            cells[-1].append(token)
    return cells


def _value(token: str) -> str | None:
    return None if token == "?" else _unquote(token)


def _unquote(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[0] != token[-1]:
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _dates(text: pl.Series, attribute: _Attribute) -> pl.Series:
    """A column in its declared date format. Without a whole known one, it is left as text."""
    parts = [m[0] for m in re.finditer(r"'[^']*'|(\w)\1*|.", attribute.date_format or "")]
    pattern = "".join(_DATE_FIELDS.get(part, part.strip("'")) for part in parts)
    if "%d" not in pattern or any(part.isalpha() and part not in _DATE_FIELDS for part in parts):
        return text
    if "%M" in pattern:
        dates = text.str.to_datetime(pattern, time_unit="us", strict=False)
    else:
        dates = text.str.to_date(pattern, strict=False)
    # Some writers declare one format and use another, which inference may still read.
    return dates if dates.count() == text.count() else text
