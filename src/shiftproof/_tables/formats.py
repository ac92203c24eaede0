"""Telling a file's format from its first bytes."""

import re

from .._errors import InputError
from .._spelling import option

ZIP = b"PK\x03\x04"
_CONTROL = re.compile("[\0-\x08\x0e-\x19]")
# Text that is no CSV: HTML, XML, LaTeX, PDF and Matrix Market.
_MARKUP = re.compile(r"(?i)\s*(<(\?xml|!doctype|html|table)|\\begin\{|%PDF-|%%MatrixMarket)")
# The line below the header of a table that Markdown or a database shell draws.
_RULE = re.compile(r"[|+]?([ :]*-{2,}[ :]*[|+])+[-: ]*")
_NUMBER = r"(?:[-+.\deE]+|[-+]?(?i:nan|inf(?:inity)?))"
# Several labels are matched too, so that they are refused rather than read as CSV.
_LIBSVM_ROW = re.compile(rf"[-+.,\deE]*(\s+qid:\d+)?((^|\s+)\d+:{_NUMBER})*\s*(#.*)?")


def binary_format(head: bytes) -> str | None:
    """The format, or ``None`` if it is none of the binary ones that are read."""
    if head.startswith((ZIP, b"\xd0\xcf\x11\xe0")):
        return "excel"
    if head.startswith(b"PAR1") and b"\0" in head:
        return "parquet"
    return "feather" if head.startswith(b"ARROW1\0") else None


def text_format(text: str, name: str) -> str:
    """The format of a file that starts with ``text``. One that is not read is refused."""
    is_binary = len(_CONTROL.findall(text[:4096])) > len(text[:4096]) / 50
    lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] not in "%#`/"]
    if is_binary or _MARKUP.match(text) or any(map(_RULE.fullmatch, lines[:2])):
        raise InputError(
            f"{name} is not a table in a format that is read. Unpack it, or save it as CSV, "
            f"Parquet, Feather, Excel or JSON Lines. If it is text, pass {option('encoding')}."
        )
    first = lines[0] if lines else ""
    if first.lower().startswith("@relation"):
        return "arff"
    if re.match(r'\{\s*("|$)|\[\s*([{[]|$)', first):
        return "jsonl"
    rows = lines[:-1][:20] or lines  # the last line of the sample may be cut
    if any(":" in line for line in rows) and all(map(_LIBSVM_ROW.fullmatch, rows)):
        return "libsvm"
    return "csv"
