"""All that an encoder needs to know of a table, in a form that adds up across partitions."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from .._errors import InputError
from .._tables.kinds import kind_of
from .._tables.options import Kind
from .._typing import Floats


@dataclass(frozen=True)
class Moments:
    """The moments of a column's finite values. ``squares`` sums their squared deviations."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    low: float = np.inf
    high: float = -np.inf
    whole: bool = True

    @classmethod
    def of(cls, values: Floats) -> "Moments":
        values = values[np.isfinite(values)]
        if not values.size:
            return cls()
        with np.errstate(over="ignore", invalid="ignore"):
            mean = float(values.mean())
            squares = float(values.var() * values.size)
        whole = bool((values == np.rint(values)).all())
        return cls(values.size, mean, squares, float(values.min()), float(values.max()), whole)

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.count and other.count):
            return self if self.count else other
        # The pairwise update of Chan, Golub and LeVeque, which large means do not spoil.
        count = self.count + other.count
        step = other.mean - self.mean
        return Moments(
            count,
            self.mean + step * other.count / count,
            self.squares + other.squares + step * step * self.count * other.count / count,
            min(self.low, other.low),
            max(self.high, other.high),
            self.whole and other.whole,
        )


@dataclass(frozen=True)
class ColumnSummary:
    """What an encoder needs to know of a column. ``kind`` is None if it cannot be a feature.

    Text has ``counts`` of its labels, a sparse column the ``largest`` magnitude at each index, and
    the other kinds have ``moments``. Times have a ``zone``, which is empty if they name none.
    """

    kind: Kind | None
    moments: Moments = Moments()
    counts: Counter[str] = field(default_factory=Counter)
    largest: dict[int, float] = field(default_factory=dict)
    zone: str | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.moments.count or self.counts or self.largest)


@dataclass(frozen=True)
class TableSummary:
    """The number of rows, and each column's summary in the table's order."""

    rows: int
    columns: dict[str, ColumnSummary]

    def __add__(self, other: "TableSummary") -> "TableSummary":
        """The summary of both tables stacked."""
        if odd := set(self.columns) ^ set(other.columns):
            raise InputError(f"Only some partitions have {min(odd)!r}. Give all the same columns.")
        columns = {}
        for name, a in self.columns.items():
            b = other.columns[name]
            if a.is_empty or b.is_empty:
                columns[name] = b if a.is_empty else a
            elif a.kind != b.kind:
                raise InputError(
                    f"{name!r} is {a.kind} in one partition and {b.kind} in another. Convert it."
                )
            else:
                larger = {j: max(top, a.largest.get(j, 0.0)) for j, top in b.largest.items()}
                moments = a.moments + b.moments
                counts = a.counts + b.counts
                columns[name] = ColumnSummary(a.kind, moments, counts, a.largest | larger, a.zone)
        return TableSummary(self.rows + other.rows, columns)


def as_floats(column: pl.Series) -> Floats:
    """A column of numbers, booleans, dates (days since 1970) or durations (seconds)."""
    if kind_of(column.dtype) == "date":
        # Time zones are read as UTC, like the offsets in a text file.
        column = column.dt.epoch("us") / 86_400e6
    elif column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    elif column.dtype == pl.Time:
        column = column.cast(pl.Int64) / 1e9
    values = column.cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def summarise(frame: pl.DataFrame) -> TableSummary:
    """Summarise a table, or one partition of it."""
    return TableSummary(len(frame), {column.name: _summarise(column) for column in frame})


def _summarise(column: pl.Series) -> ColumnSummary:
    kind = kind_of(column.dtype)
    if kind == "text":
        counts = column.cast(pl.String).drop_nulls().alias("label").value_counts()
        return ColumnSummary(kind, counts=Counter(dict(counts.iter_rows())))
    if kind == "sparse":
        entries = column.explode().struct.unnest().filter(pl.col("value").is_finite())
        largest = entries.group_by("index").agg(pl.col("value").abs().max())
        return ColumnSummary(kind, largest=dict(largest.iter_rows()))
    zone = (column.dtype.time_zone or "") if isinstance(column.dtype, pl.Datetime) else None
    return ColumnSummary(kind, Moments.of(as_floats(column)) if kind else Moments(), zone=zone)
