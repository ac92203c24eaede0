"""From columns of text to columns of numbers, booleans and dates, without changing a value."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from .._errors import InputError
from .cells import GAPS, PADDING, TRUTH, TYPED_GAPS, as_text
from .dates import DATE, parse_dates
from .names import listing
from .numbers import is_code, may_be_thousands, parse_numbers, plain_numbers, undress
from .options import DATE_ORDERS, Kind, ReadOptions, Schema, log

# A LIBSVM row: the features that are not zero.
SPARSE = pl.List(pl.Struct({"index": pl.Int32, "value": pl.Float64}))

_EXPECTED = {"number": "numbers", "boolean": "true or false", "date": "dates", "sparse": "LIBSVM"}
_GUESSES = {
    ",": "read with a decimal comma (--decimal)",
    ".": "read with a decimal point (--decimal)",
    "day-first": "read as dates, day first (--dates)",
    "month-first": "read as dates, month first (--dates)",
}


def kind_of(dtype: pl.DataType) -> Kind | None:
    """What a column of this type is to a model, or ``None`` if it cannot be a feature."""
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Time):
        return "number"
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return "text"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    return "boolean" if dtype == pl.Boolean else "sparse" if dtype == SPARSE else None


@dataclass(frozen=True)
class _Undecided:
    """A column that reads well under two conventions, with different values."""

    option: str
    readings: dict[str, pl.Series]
    example: str
    usual: str | None = None


class Converter:
    """Types the columns of one file, batch after batch, and says what it had to guess."""

    def __init__(
        self,
        name: str,
        options: ReadOptions,
        like: Schema | None = None,
        *,
        decimal_hint: str | None = None,
    ) -> None:
        self.name, self.options = name, options
        like = like or Schema()
        self.missing = tuple(dict.fromkeys((*like.missing, *options.missing)))
        # What settles an ambiguous column when the rest of the file does not.
        self.hints = {"decimal": decimal_hint or like.decimal, "dates": like.dates}
        self.evidence: dict[str, set[str]] = {"decimal": set(), "dates": set()}
        self.rows_before = 0
        self._guesses: defaultdict[str, list[str]] = defaultdict(list)

    def convention(self, option: str) -> str | None:
        """The decimal mark or date order of the file, if it has shown exactly one."""
        shown = self.evidence[option]
        given: str | None = getattr(self.options, option)
        return given or (next(iter(shown)) if len(shown) == 1 else None)

    def convert(self, frame: pl.DataFrame, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        """Read the columns in ``kinds`` as that kind, and infer the kind of other text."""
        read = {column.name: self._column(column, kinds.get(column.name)) for column in frame}
        columns = [
            self._decide(name, c) if isinstance(c, _Undecided) else c for name, c in read.items()
        ]
        for guess, names in self._guesses.items():
            log.info(f"{self.name}: {listing(names, 4)}: {guess}.")
        self._guesses.clear()
        self.rows_before += len(frame)
        return pl.DataFrame([self._with_gaps(column) for column in columns])

    def _column(self, column: pl.Series, kind: Kind | None) -> pl.Series | _Undecided:
        if column.dtype != pl.String:
            found = kind_of(column.dtype)
            if kind is None or (kind == found and kind != "text"):
                return column
            if found in (None, "sparse") or kind == "sparse":
                raise InputError(
                    f"{self.name}: {column.name!r} has the type {column.dtype}, "
                    f"but held {_EXPECTED.get(kind, kind)} in training. Convert it."
                )
            column = as_text(column)
        if kind in (None, "number") and (numbers := self._plain(column, kind)) is not None:
            return numbers
        # Everything else is worked out on the distinct values, which are usually few.
        raw = column.unique().drop_nulls()
        text = raw.str.strip_chars(PADDING).replace(["", *self.missing], None)
        read = text if kind == "text" else self._values(column, raw, text, kind)
        if isinstance(read, _Undecided):
            readings = {key: _spread(column, raw, each) for key, each in read.readings.items()}
            return _Undecided(read.option, readings, read.example, read.usual)
        return _spread(column, raw, read)

    def _plain(self, column: pl.Series, kind: Kind | None) -> pl.Series | None:
        numbers = plain_numbers(column)
        if numbers is None or not numbers.count() or (kind is None and is_code(column, numbers)):
            return None
        if numbers.dtype.is_float():
            if self.options.decimal == "," or numbers.is_nan().any() or may_be_thousands(column):
                return None
            if column.str.contains(".", literal=True).any():
                self.evidence["decimal"].add(".")
        return numbers

    def _values(
        self, column: pl.Series, raw: pl.Series, text: pl.Series, kind: Kind | None
    ) -> pl.Series | _Undecided:
        lower = text.str.to_lowercase()
        gaps = lower.is_in(TYPED_GAPS).fill_null(False)
        filled = _where(~gaps, text)
        if kind is None and not filled.count():
            return self._text(text)
        words = _where(~gaps, lower)
        if kind == "boolean" or (kind is None and words.is_in(["true", "false"]).all()):
            option, readings = "", {"": words.replace_strict(TRUTH, default=None)}
        elif kind == "date" or (
            kind is None
            and (filled.head(200).str.contains(DATE).sum() or 0) * 2 > filled.head(200).count()
        ):
            orders = [self.options.dates] if self.options.dates else DATE_ORDERS
            option, readings = "dates", {order: parse_dates(filled, order) for order in orders}
        elif kind == "number" and words.count() and words.is_in(list(TRUTH)).all():
            option, readings = "", {"": words.replace_strict(TRUTH, default=None).cast(pl.Int64)}
        elif kind == "sparse":
            raise InputError(f"{self.name}: the model was trained on LIBSVM. Pass such a file.")
        elif kind is None and not filled.head(200).str.normalize("NFKC").str.contains(r"\d").any():
            return self._text(text)
        else:
            bare, unit = undress(filled)
            marks = self.options.decimal or ".,"
            option, readings = "decimal", {mark: parse_numbers(bare, mark) for mark in marks}
        best = max(readings.values(), key=pl.Series.count)
        if kind is None and option == "decimal" and is_code(filled, best):
            if best.count() == filled.count():
                self._guesses["kept as text, since these digits are codes"].append(column.name)
            return self._text(text)
        if best.count() < filled.count():
            self._object(column, raw.filter(best.is_null() & filled.is_not_null()), kind, option)
            return self._text(text)
        if gaps.any():
            self._note_gaps(text.filter(gaps))
        if option == "decimal" and unit:
            self._guesses[f"read as numbers without {unit!r} (--text COL)"].append(column.name)
        complete = {key: each for key, each in readings.items() if each.count() == filled.count()}
        return self._choose(option, complete, filled) if len(readings) > 1 else best

    def _choose(
        self, option: str, readings: dict[str, pl.Series], text: pl.Series
    ) -> pl.Series | _Undecided:
        (key, first), *others = readings.items()
        if not others:
            self.evidence[option].add(key)
            if key != ".":
                self._guesses[_GUESSES[key]].append(text.name)
            return first
        differing = text.filter(first != others[0][1])
        if differing.is_empty():
            return first
        # Without a sign to the contrary, 1.234 is a decimal, and 01.02.2024 has the day first.
        example = differing.sort()[0]
        usual = None if "." not in example else "." if option == "decimal" else "day-first"
        return _Undecided(option, readings, example, usual)

    def _decide(self, name: str, column: _Undecided) -> pl.Series:
        shown = self.convention(column.option)
        hint = None if self.evidence[column.option] else self.hints[column.option]
        key = shown or (hint or column.usual if len(self.evidence[column.option]) < 2 else None)
        if key is None:
            choices = " or ".join(f"--{column.option} {key}" for key in column.readings)
            raise InputError(
                f"{self.name}: {column.example!r} in column {name!r} can be read in two ways, and "
                f"the file does not show which is meant. Pass {choices}, or --text {name!r}."
            )
        obvious = key == column.usual == "." and (shown or hint)
        if not obvious:
            self._guesses[_GUESSES[key]].append(name)
        if not shown:
            self.evidence[column.option].add(key)  # later batches must agree
        return column.readings[key]

    def _text(self, text: pl.Series) -> pl.Series:
        gaps = text.is_in(GAPS).fill_null(False)
        others = text.filter(~gaps).drop_nulls()
        codes = others.str.contains("^[A-Z]{2,5}$") & ~others.is_in(["YES", "TRUE", "FALSE"])
        if "NA" in text and len(others) and codes.all():
            self._guesses["'NA' is kept as a code (--missing NA)"].append(text.name)
            gaps &= text.ne_missing("NA")
        if gaps.any():
            self._note_gaps(text.filter(gaps))
        return _where(~gaps, text)

    def _note_gaps(self, spellings: pl.Series) -> None:
        shown = listing(spellings.unique().sort())
        self._guesses[f"read {shown} as missing (--text COL)"].append(spellings.name)

    def _object(self, column: pl.Series, odd: pl.Series, kind: Kind | None, option: str) -> None:
        """Refuse cells that are not of the known kind, or warn if a few spoil an inferred one."""
        rows = column.is_in(odd.implode()).arg_true()
        where = f"{column[rows[0]]!r} in data row {self.rows_before + rows[0] + 1:,}"
        remedy = f"Correct it, or pass --missing {column[rows[0]].strip(PADDING)!r}"
        if kind is not None:
            raise InputError(
                f"{self.name}: column {column.name!r} held {_EXPECTED[kind]} in training, "
                f"but has {where}. {remedy}."
            )
        if len(rows) <= max(column.count() / 10, 1) and column.count() > 2:
            log.warning(
                f"{self.name}: column {column.name!r} is read as text, because it has {where} "
                f"among {'dates' if option == 'dates' else 'numbers'}. {remedy}, or --text."
            )

    def _with_gaps(self, column: pl.Series) -> pl.Series:
        """NaN is a gap, and ``--missing 999`` also holds where the file stores real numbers."""
        if column.dtype.is_float() and not column.is_finite().all():
            column = column.fill_nan(None)
            if column.is_infinite().any():
                log.warning(
                    f"{self.name}: {column.name!r} has infinities, which features take as gaps."
                )
        if not (self.missing and column.dtype.is_numeric()):
            return column
        sentinels = pl.Series(self.missing).cast(pl.Float64, strict=False).drop_nulls()
        return _where(~column.cast(pl.Float64).is_in(sentinels.implode()), column)


def _where(keep: pl.Series, values: pl.Series) -> pl.Series:
    return pl.select(pl.when(keep).then(values).alias(values.name)).to_series()


def _spread(column: pl.Series, raw: pl.Series, values: pl.Series) -> pl.Series:
    """Give each cell the value that its text was read as."""
    if raw.is_empty() or (values.dtype == pl.String and values.equals(raw)):
        return column.cast(values.dtype)
    if len(raw) < 10_000:  # twice as fast as a join
        return values.gather(column.cast(pl.Enum(raw)).to_physical())
    return column.replace_strict(raw, values, default=None, return_dtype=values.dtype)
