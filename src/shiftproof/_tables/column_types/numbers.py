"""Numbers as people write them: 1,234.5, 1.234,5, (12), −12, $5 and 12 kg."""

import polars as pl

from ..._data.dates import are_months

_SPACE = "[ '’\u00a0\u2009\u202f]"
_PATTERNS = {
    # The second grouping is India's: 12,34,567.
    ".": rf"\d+\.?\d*|\.\d+|[1-9]\d{{0,2}}(,\d{{2}})*((,|{_SPACE})\d{{3}})+(\.\d*)?",
    ",": rf"\d+(,\d+)?|,\d+|[1-9]\d{{0,2}}((\.|{_SPACE})\d{{3}})+(,\d+)?",
}
_MONEY = "[$€£¥₹]"
_BEFORE = rf"^([-+]?)({_MONEY}) *"
_AFTER = r"([\d.])(?: ?([$€£¥₹%])| (°?[[:alpha:]µ]{1,3}(?:/[[:alpha:]]{1,2})?))$"
MULTIPLES = {"K": "e3", "k": "e3", "M": "e6", "m": "e6", "B": "e9", "bn": "e9"}
_THOUSANDS = r"^[-+]?(\d{1,3}|[1-9]\d{0,2}\.\d{3})$"


def is_code(text: pl.Series, numbers: pl.Series) -> bool:
    """Whether some digits would not survive as a number: 007, 1E5, 01.2021, or too many."""
    # Text that starts with 0 and a digit sorts from "00" to before "0:". That is quick to test.
    suspects = text.filter((text >= "00") & (text < "0:"))
    if suspects.str.contains(r"^0\d+$").any():
        return True
    if numbers.dtype.is_float() and are_months(text):
        return True
    if numbers.dtype.is_float() and 2 * len(lookalikes(text)) >= text.count() > 0:
        return True
    inexact = numbers.dtype.is_float() and (numbers.abs() > 2.0**53).any()
    return bool(inexact and text.str.contains(r"^\d+$").all())


def lookalikes(text: pl.Series) -> pl.Series:
    """Cells such as 1E5 among bare digits. Programs give an exponent a sign or a point."""
    if not _all_match(text, r"^\d+(E\d+)?$"):
        return text.clear()
    return text.filter(text.str.contains("E", literal=True))


def plain_numbers(text: pl.Series) -> pl.Series | None:
    """Quickly parse a column of numbers as a program writes them, or give ``None``."""
    for dtype in (pl.Int64, pl.Float64):
        if text.head(64).cast(dtype, strict=False).null_count() == text.head(64).null_count():
            numbers = text.cast(dtype, strict=False)
            if numbers.null_count() == text.null_count():
                return numbers
    return None


def may_be_thousands(text: pl.Series) -> bool:
    """Whether every point in a column of plain numbers could as well mark thousands."""
    return _all_match(text, _THOUSANDS)


def _all_match(text: pl.Series, pattern: str) -> bool:
    """Whether every cell matches. The first few are tried alone, since they mostly settle it."""
    return bool(text.head(64).str.contains(pattern).all() and text.str.contains(pattern).all())


def strip_units(text: pl.Series, *, known: bool) -> tuple[pl.Series, str | None]:
    """Put the sign first and remove a unit. Mixed units stay, and so fail to parse.

    ``known`` says that the column is known to hold numbers.
    """
    text = (
        text.str.normalize("NFKC")
        .str.replace("^[−–]", "-")
        # A spreadsheet's accounting format writes 0 as "$ -", and -5 as "$ (5)".
        .str.replace(rf"^({_MONEY}) *-$|^- *({_MONEY})$", "${1}0${2}")
        .str.replace(rf"^({_MONEY} *)?\((.*\d.*)\)$", "-${1}${2}")
        .str.replace(r"^([^-+]*\d)-$", "-$1")
    )
    if multiple := _multiple(text, known=known):
        for letters, exponent in MULTIPLES.items():
            text = text.str.replace(rf"(\d){letters}$", f"${{1}}{exponent}")
    found = (text.str.extract(_BEFORE, 2), text.str.extract(_AFTER, 2), text.str.extract(_AFTER, 3))
    units = pl.concat(found).drop_nulls().unique()
    # "12 kg" is a measure if most cells say so. A lone "12 Oct" among numbers is not.
    if len(units) != 1 or 0 < 2 * found[2].count() < text.count():
        return text, multiple
    if units[0] == "%":
        return _hundredths(text), "%"
    return text.str.replace(_BEFORE, "$1").str.replace(_AFTER, "$1"), multiple or units[0]


def _multiple(text: pl.Series, *, known: bool) -> str | None:
    """One of the `MULTIPLES`, if the column uses them as in 820K and 1.5M.

    Without a K or a fraction, 3M and 12B may as well be months and seats. 5m may be metres.
    """
    letters = set(text.str.extract(rf"\d({'|'.join(MULTIPLES)})$").drop_nulls().unique())
    if not letters:
        return None
    has_fraction = text.str.contains(r"\d[.,]\d").any()
    is_clear = letters & {"K", "k", "bn"} or (letters - {"m"} and (known or has_fraction))
    return str(min(letters)) if is_clear else None


def _hundredths(text: pl.Series) -> pl.Series:
    """Spell 5% as 5e-2, since a workbook stores it as 0.05.

    A bare 7 among percentages could be either, so it becomes null and fails to parse.
    """
    marked = text.str.ends_with("%")
    if 2 * marked.sum() < text.count():
        return text
    is_zero = text.str.contains(r"^0([.,]0+)?$")
    plain = pl.when(marked | is_zero).then(text.str.replace(" ?%$", "e-2"))
    return pl.select(plain).to_series().alias(text.name)


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Text without units as numbers, with null where it is none under this decimal mark."""
    valid = text.str.contains(rf"^[-+]?(({_PATTERNS[decimal]})([eE][-+]?\d+)?|(?i:inf(inity)?))$")
    thousands = "," if decimal == "." else r"\."
    digits = text.str.replace_all(f"{thousands}|{_SPACE}", "").str.replace(",", ".", literal=True)
    digits = pl.select(pl.when(valid).then(digits)).to_series().alias(text.name)
    numbers = plain_numbers(digits)
    return digits.cast(pl.Float64, strict=False) if numbers is None else numbers
