"""Spellings of gaps, truth values and labels."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import polars as pl

from .names import fold

# Gaps in any column. In text these exact spellings only: "None" and "Nan" can be real values.
GAPS = ("?", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "<NA>", "\\N", "NaT")
# Further gaps among numbers, dates and booleans, in lower case.
TYPED_GAPS = (
    *sorted({gap.lower() for gap in GAPS}),
    *("none", "nil", "missing", "unknown", "n.a.", "n.a", "(blank)", "-nan"),
    *("-", "--", "–", "—", ".", ".."),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv", "#spill!", "#calc!"),
)
# What a gap is called as a group or a category.
MISSING = "(missing)"
TRUTH = {
    **dict.fromkeys(("true", "yes", "t", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "f", "n", "0", "0.0"), False),
}
# Up to this many rows, plain Python is quicker than starting a query in polars.
FEW_ROWS = 32
_WHOLE_NUMBER = re.compile(r"0*([0-9]+)(\.0+)?")
PADDING = " \t\r\n\0\x1a\xa0\u2009\u202f\u3000\ufeff\u200b"


def as_text(column: pl.Series) -> pl.Series:
    """Any plain column as text, with 7.0 written 7, as a spreadsheet would show it."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def whole_if_possible(column: pl.Series) -> pl.Series:
    """Floats as integers, if that changes no value."""
    if column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    return column


def label_key(label: str, *, match_case: bool = False) -> str:
    """What the spellings of one label have in common."""
    return label.strip(PADDING) if match_case else fold(label).replace("’", "'").replace("–", "-")


def unify(counts: Iterable[tuple[str, int]], *, match_case: bool = False) -> dict[str, str]:
    """Map each spelling to the most frequent one of the same label."""
    usual: dict[str, str] = {}
    return {
        label: usual.setdefault(label_key(label, match_case=match_case), label)
        for label, _ in sorted(counts, key=lambda pair: (-pair[1], pair[0]))
    }


def recognise(
    labels: Iterable[str], known: Sequence[str], *, match_case: bool = False
) -> dict[str, str | None]:
    """Map labels to the known ones that they spell, or to ``None`` for a gap. Omits the rest."""
    exact = set(known)
    labels = list(labels)
    found: dict[str, str | None] = {label: label for label in labels if label in exact}
    if len(found) == len(labels):
        return found
    keys, values = _spellings(tuple(known), match_case)
    for label in labels:
        if label in found:
            continue
        if (key := label_key(label, match_case=match_case)) in keys:
            found[label] = keys[key]
        elif not key or label.strip() in GAPS:
            found[label] = None
        elif values and (spelled := values.get(_whole_number(key)) or values.get(TRUTH.get(key))):
            found[label] = spelled
    return found


@lru_cache(maxsize=256)  # one unseen label would otherwise cost a pass over all known ones
def _spellings(
    known: tuple[str, ...], match_case: bool
) -> tuple[dict[str, str], dict[object, str]]:
    """The known labels by their key, and by their value."""
    return {label_key(label, match_case=match_case): label for label in known}, _by_value(known)


def _by_value(known: Sequence[str]) -> dict[object, str]:
    """The known labels by the number or truth value that they spell, if no two share one.

    This undoes a spreadsheet's rewriting of 007 as 7, and of yes as TRUE.
    """
    if len(known) == 2 and {TRUTH.get(fold(label)) for label in known} == {True, False}:
        return {TRUTH[fold(label)]: label for label in known}
    pairs = [(number, label) for label in known if (number := _whole_number(label))]
    by_number: dict[object, str] = dict(pairs)
    return by_number if len(by_number) == len(pairs) else {}


def _whole_number(text: str) -> str | None:
    match = _WHOLE_NUMBER.fullmatch(text)
    return match and match[1]
