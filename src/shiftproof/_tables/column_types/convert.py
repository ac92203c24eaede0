"""From columns of text to columns of numbers, booleans and dates, without changing a value."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import polars as pl

from ..._data.dates import (
    DATE,
    doubtful_century,
    has_zone,
    iso_dates,
    parse_dates,
    serial_dates,
)
from ..._errors import InputError
from ..._spelling import DATE_ORDERS, option
from ..._text import listing
from ..cells import GAPS, PADDING, TRUTH, TYPED_GAPS, as_text
from ..kinds import from_decimal, kind_of
from ..options import Kind, ReadOptions, Schema, log
from .numbers import (
    MULTIPLES,
    is_code,
    lookalikes,
    may_be_thousands,
    parse_numbers,
    plain_numbers,
    strip_units,
)

_EXPECTED = {"number": "numbers", "boolean": "true or false", "date": "dates", "sparse": "LIBSVM"}
_CONVENTIONS = {
    ",": "with a decimal comma",
    ".": "with a decimal point",
    "day-first": "as dates, day first",
    "month-first": "as dates, month first",
}
_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|datetime|timestamp|datum|day)$|^date[\W_]")
# A number has at most a unit's worth of letters, and they come last.
_NUMERAL = r"^[^\pL]*\d[^\pL]*([eE][-+]?\d+| \pL.{0,5}|[kmb]|bn)?$"


@dataclass(frozen=True)
class _Ambiguous:
    """A column that reads well under two conventions, with different values."""

    setting: str
    readings: dict[str, pl.Series]
    example: str
    usual: str | None


class Converter:
    """Types the columns of one file, batch after batch, and says what it had to guess.

    A column that leaves the decimal mark or the order of dates open follows the other columns.
    Failing that, it follows the format if ``expects_point``, and then the table ``like``.
    The texts in ``stored`` stand for a workbook's numbers, to which no decimal mark applies.
    """

    def __init__(
        self,
        name: str,
        options: ReadOptions,
        like: Schema | None = None,
        *,
        expects_point: bool = False,
        stored: Collection[str] = (),
    ) -> None:
        like = like or Schema()
        self.name = name
        self.options = options
        self.rows_before = 0
        self.missing = tuple(dict.fromkeys((*like.missing, *options.missing)))
        self.percent = set(like.percent)
        self._above_one = like.above_one
        self.optional: set[str] = set()  # columns that stay text if they are ambiguous
        self._expects_point = expects_point
        self._stored = pl.Series(list(stored), dtype=pl.String)
        self._hints = {"decimal": "." if expects_point else like.decimal, "dates": like.dates}
        self._shown: dict[str, set[str]] = {"decimal": set(), "dates": set()}
        self._assumed: dict[str, str] = {}
        self._guesses: defaultdict[str, list[str]] = defaultdict(list)

    def convention(self, setting: str) -> str | None:
        """The decimal mark or date order that was given, or the only one the file has shown."""
        shown = self._shown[setting]
        given: str | None = getattr(self.options, setting)
        return given or (next(iter(shown)) if len(shown) == 1 else None)

    def convert(self, frame: pl.DataFrame, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        """Read the columns in ``kinds`` as that kind, and infer the kind of other text."""
        columns = {
            column.name: self._convert_plain(column, kinds.get(column.name)) for column in frame
        }
        texts = (column for column in columns.values() if column.dtype == pl.String)
        read = {column.name: self._read(column, kinds.get(column.name)) for column in texts}
        # Ambiguous columns are settled last, once every column has shown its conventions.
        for name, result in read.items():
            if not isinstance(result, _Ambiguous):
                columns[name] = result
            elif name not in self.optional or self._convention_for(name, result):
                columns[name] = self._decide(name, result)
        for name in [name for name in columns if name not in kinds and _DATE_NAME.search(name)]:
            if (
                columns[name].dtype.is_numeric()
                and (dates := serial_dates(columns[name])) is not None
            ):
                self._note(name, "read a spreadsheet's serial numbers as dates", "text")
                columns[name] = dates
        for given in frame.select(pl.selectors.string()):
            if columns[given.name].dtype == pl.Datetime and has_zone(given):
                columns[given.name] = columns[given.name].dt.replace_time_zone("UTC")
        for guess, names in self._guesses.items():
            log.info(f"{self.name}: {listing(names, 4)}: {guess}.")
        self._guesses.clear()
        self.rows_before += len(frame)
        return pl.DataFrame(list(map(self._with_gaps, columns.values())))

    def _convert_plain(self, column: pl.Series, kind: Kind | None) -> pl.Series:
        """The finished column if it is typed or written as a program would, and else its text."""
        if column.dtype == pl.Decimal:
            column = from_decimal(column)
            kind = kind or kind_of(column.dtype)
        if kind == "date" and (column.dtype.is_numeric() or column.dtype == pl.String):
            serials = plain_numbers(as_text(column))
            if serials is not None and (dates := serial_dates(serials)) is not None:
                return dates
        if column.dtype != pl.String:
            found = kind_of(column.dtype)
            if kind is None or (kind == found and kind != "text"):
                return column
            if found in (None, "sparse"):
                raise InputError(
                    f"{self.name}: {column.name!r} has the type {column.dtype}, "
                    f"but held {_EXPECTED.get(kind, kind)} in training. Convert it."
                )
            column = as_text(column)
        if kind == "sparse":
            raise InputError(f"{self.name}: the model was trained on LIBSVM. Pass such a file.")
        if kind in (None, "date") and not self.missing and (dates := iso_dates(column)) is not None:
            return dates
        numbers = plain_numbers(column) if kind in (None, "number") else None
        if numbers is None or not numbers.count() or (kind is None and is_code(column, numbers)):
            return column
        if numbers.dtype.is_float():
            if self.options.decimal == "," or numbers.is_nan().any() or may_be_thousands(column):
                return column
            if kind is None and len(lookalikes(column)):
                return column
            typed = column.filter(~self._is_stored(column)) if len(self._stored) else column
            if typed.str.contains(".", literal=True).any():
                self._shown["decimal"].add(".")
        return numbers

    def _read(self, column: pl.Series, kind: Kind | None) -> pl.Series | _Ambiguous:
        """Read a column of text. If it repeats, each distinct value is worked out once."""
        raw = column.unique().drop_nulls().sort() if _repeats(column) else column
        text = raw.str.strip_chars(PADDING)
        signed = (f"{code}{sign}" for code in self.missing for sign in ("", "%", " %"))
        text = _without(text.is_in(["", *signed]), text)
        kind_or_guess = kind or _likely_kind(text)
        if kind == "text":
            read: pl.Series | _Ambiguous = text
        elif kind_or_guess == "text":
            read = self._text(text)
        else:
            read = self._values(column, raw, text, kind_or_guess, known=kind is not None)
        if isinstance(read, _Ambiguous):
            readings = {key: _map_cells(column, raw, each) for key, each in read.readings.items()}
            return replace(read, readings=readings)
        return _map_cells(column, raw, read)

    def _values(
        self, column: pl.Series, raw: pl.Series, text: pl.Series, kind: Kind, *, known: bool
    ) -> pl.Series | _Ambiguous:
        """Read ``text`` as ``kind``. If that was only guessed and fails, it stays text."""
        gaps = text.str.to_lowercase().is_in(TYPED_GAPS)
        filled = _without(gaps, text)
        readings, unit = self._readings(filled, kind, known=known)
        best = max(readings.values(), key=pl.Series.count)
        if kind == "number" and not known and is_code(filled, best):
            if best.count() == filled.count():
                self._guesses["kept as text, since these digits are codes"].append(column.name)
            return self._text(text)
        if best.count() < filled.count():
            unread = raw.filter(best.is_null() & filled.is_not_null())
            self._report_odd_cells(column, unread, kind, known)
            return self._text(text)
        self._note_gaps(text, gaps)
        if unit == "%":
            self._note_percent(column.name)
        elif unit in MULTIPLES:
            self._note(column.name, "read K, M and B as thousands, millions and billions", "text")
        elif unit:
            self._note(column.name, f"read as numbers without {unit!r}", "text")
        if kind == "number" and not known and len(odd := lookalikes(filled)):
            self._note(column.name, f"read {odd[0]!r} as a number", "text")
        if kind == "date" and (cell := doubtful_century(filled, best)):
            if column.name in self.optional:
                return self._text(text)
            raise InputError(
                f"{self.name}: {cell!r} in column {column.name!r} may be in the 1900s or the "
                f"2000s. Save the years with four digits, or pass {option('text', column.name)}."
            )
        if len(readings) == 1:
            return best
        complete = {key: each for key, each in readings.items() if each.count() == filled.count()}
        return self._choose("dates" if kind == "date" else "decimal", complete, filled)

    def _readings(
        self, text: pl.Series, kind: Kind, *, known: bool
    ) -> tuple[dict[str, pl.Series], str | None]:
        """The values under each convention that is possible, and the unit that was removed."""
        if kind == "date":
            if known:  # in a column of dates, 20250308 can be nothing else
                text = text.str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", "$1-$2-$3")
            orders = [self.options.dates] if self.options.dates else DATE_ORDERS
            return {order: parse_dates(text, order) for order in orders}, None
        if kind == "boolean" or known:
            spellings = TRUTH if known else {"true": True, "false": False}
            truth = text.str.to_lowercase().replace_strict(spellings, default=None)
            if kind == "boolean" or truth.count() == text.count():
                return {"": truth if kind == "boolean" else truth.cast(pl.Int64)}, None
        bare, unit = strip_units(text, known=known)
        spelled = {".": bare, ",": bare}
        if len(self._stored):
            with_comma = bare.str.replace(".", ",", literal=True)
            spelled[","] = with_comma.zip_with(self._is_stored(text), bare)
        return {m: parse_numbers(spelled[m], m) for m in self.options.decimal or ".,"}, unit

    def _is_stored(self, text: pl.Series) -> pl.Series:
        return text.is_in(self._stored.implode()).fill_null(False)

    def _choose(
        self, setting: str, readings: dict[str, pl.Series], text: pl.Series
    ) -> pl.Series | _Ambiguous:
        """Take the only reading, or any if they agree. Otherwise the column is ambiguous."""
        (key, first), *others = readings.items()
        if not others:
            if self._assumed.setdefault(text.name, key) != key:
                raise InputError(
                    f"{self.name}: from about data row {self.rows_before + 1:,}, {text.name!r} "
                    f"needs {option(setting, key)}, but the rows before were read the other way. "
                    "Pass that option."
                )
            self._shown[setting].add(key)
            if key != ".":
                self._note(text.name, f"read {_CONVENTIONS[key]}", setting)
            return first
        differing = text.filter(first != others[0][1])
        if differing.is_empty():
            return first
        # Where every cell has points, 1.234 is a decimal, and 01.02.2024 has the day first.
        if setting == "decimal":
            usual = "." if text.str.contains(r"^[^.]*\d\.\d").all() else None
        else:
            usual = "day-first" if text.str.contains(r"^\d+\.").all() else None
        return _Ambiguous(setting, readings, str(differing.min()), usual)

    def _convention_for(self, name: str, column: _Ambiguous) -> str | None:
        """The convention that settles an ambiguous column, if there is one."""
        shown = self._assumed.get(name) or self.convention(column.setting)
        if shown or self._shown[column.setting]:
            return shown
        return self._hints[column.setting] or column.usual

    def _decide(self, name: str, column: _Ambiguous) -> pl.Series:
        """Read an ambiguous column by `_convention_for`, or refuse it."""
        setting = column.setting
        shown = self._assumed.get(name) or self.convention(setting)
        key = self._convention_for(name, column)
        if key is None:
            choices = " or ".join(option(setting, key) for key in column.readings)
            raise InputError(
                f"{self.name}: {column.example!r} in column {name!r} can be read in two ways, and "
                f"the file does not show which is meant. Pass {choices}, or {option('text', name)}."
            )
        if not (key == "." and "." in column.example and (shown or self._expects_point)):
            self._note(name, f"read {_CONVENTIONS[key]}", setting)
        self._assumed[name] = key
        return column.readings[key]

    def _text(self, text: pl.Series) -> pl.Series:
        """The text with null for its gaps. Among codes such as "EU" and "SA", "NA" is no gap."""
        gaps = text.is_in(GAPS)
        if gaps.any() and "NA" in text:
            others = text.filter(~gaps)
            codes = others.str.contains("^[A-Z]{2,5}$") & ~others.is_in(["YES", "TRUE", "FALSE"])
            if len(others) and codes.all():
                self._note(text.name, "'NA' is kept as a code", "missing", "NA")
                gaps &= text != "NA"
        self._note_gaps(text, gaps)
        return _without(gaps, text)

    def _note(self, column: str, guess: str, *override: str) -> None:
        """Remember a guess, to be logged once for all its columns, with its overriding option."""
        self._guesses[f"{guess} ({option(*override)})"].append(column)

    def _note_percent(self, name: str) -> None:
        if name in self._above_one and name not in self.percent:
            raise InputError(
                f"{self.name}: {name!r} has percent signs, so 5% would be 0.05, but in training it "
                "had none and was mostly above 1. Write its numbers as they were then."
            )
        self._note(name, "read as fractions, so 5% is 0.05", "text")
        self.percent.add(name)

    def _note_gaps(self, text: pl.Series, gaps: pl.Series) -> None:
        if gaps.any():
            shown = listing(text.filter(gaps).unique().sort())
            self._note(text.name, f"read {shown} as missing", "text")

    def _report_odd_cells(self, column: pl.Series, odd: pl.Series, kind: Kind, known: bool) -> None:
        """Refuse cells that are not of the known kind, or say that they spoil an inferred one."""
        rows = column.is_in(odd.implode()).arg_true()
        where = f"{listing([column[rows[0]]])} in data row {self.rows_before + rows[0] + 1:,}"
        remedy = f"Correct it, or pass {option('missing', column[rows[0]].strip(PADDING)[:60])}"
        if known:
            raise InputError(
                f"{self.name}: column {column.name!r} held {_EXPECTED[kind]} in training, "
                f"but has {where}. {remedy}."
            )
        if column.count() >= max(2 * len(rows), 3):
            # A few are likely slips. Many may be meant, as in 1, 2, 3, "4 or more".
            log.log(
                logging.WARNING if len(rows) <= max(column.count() / 10, 1) else logging.INFO,
                f"{self.name}: column {column.name!r} is read as text, because it has {where} "
                f"among {_EXPECTED[kind]}. {remedy}, or {option('text')}.",
            )

    def _with_gaps(self, column: pl.Series) -> pl.Series:
        """Turn NaN into gaps, and likewise the ``missing`` values among typed ones."""
        if self.missing and kind_of(column.dtype) == "date":
            given = pl.Series(self.missing)
            days, swapped = (parse_dates(given, order) for order in DATE_ORDERS)
            days = days.filter(days == swapped)  # 01/02/2024 names no one day
            column = _without(column.dt.epoch("ms").is_in(days.dt.epoch("ms").implode()), column)
        if self.missing and column.dtype.is_numeric():
            sentinels = pl.Series(self.missing).cast(pl.Float64, strict=False).drop_nulls()
            column = _without(column.cast(pl.Float64).is_in(sentinels.implode()), column)
        if column.dtype.is_float() and not math.isfinite(column.sum()):
            column = column.fill_nan(None)
            if column.is_infinite().any():
                log.warning(f"{self.name}: {column.name!r} has infinities, which count as gaps.")
        return column


def _likely_kind(text: pl.Series) -> Kind:
    """The kind that a third or more of a sample looks like. Every cell must then bear it out."""
    sample = text.drop_nulls()
    sample = sample.gather_every(1 + len(sample) // 200)
    # The patterns are slow to compile, and plain words can match none of them.
    if (words := " ".join(sample)).isascii() and not re.search(r"(?i)\d|true|false", words):
        return "text"
    sample = sample.str.normalize("NFKC").str.to_lowercase()
    sample = sample.filter(~sample.is_in(TYPED_GAPS))
    patterns: dict[Kind, str] = {"date": DATE, "number": _NUMERAL, "boolean": "^(true|false)$"}
    for kind, pattern in patterns.items():
        matches = sample.str.contains(f"(?i){pattern}").sum() or 0
        if matches > 0 and 3 * matches >= len(sample):
            return kind
    return "text"


def _without(gaps: pl.Series, values: pl.Series) -> pl.Series:
    if not gaps.any():
        return values
    return pl.select(pl.when(~gaps).then(values).alias(values.name)).to_series()


def _repeats(column: pl.Series) -> bool:
    """Whether the first cells suggest that a column has far fewer distinct values than rows."""
    return column.head(1000).n_unique() < 900


def _map_cells(column: pl.Series, raw: pl.Series, values: pl.Series) -> pl.Series:
    """Give each cell the value that its text was read as. ``raw`` is the column or its values."""
    if not _repeats(column):
        return values
    if raw.is_empty() or (values.dtype == pl.String and values.equals(raw)):
        return column.cast(values.dtype)
    if len(raw) < 10_000:  # twice as fast as a join
        return values.gather(column.cast(pl.Enum(raw)).to_physical())
    return column.replace_strict(raw, values, default=None, return_dtype=values.dtype)
