"""A column cut into a few bins: ranges between round numbers, or its frequent values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl

from .._typing import Floats, Indices
from .rules import comparable


@dataclass(frozen=True)
class Ranges:
    """Bins of numbers or dates. Bin i ends at ``edges[i]``, inclusive, and the last is open.

    If each bin holds one value, ``values`` lists them. Dates count days from 1970.
    """

    edges: Floats
    dated: bool
    values: Floats | None = None

    def __len__(self) -> int:
        return len(self.edges) + 1

    def codes(self, column: pl.Series) -> Indices:
        """The bin of each row. Gaps get the code after the last bin's."""
        numbers = _numbers(comparable(column))
        return np.where(np.isnan(numbers), len(self), np.searchsorted(self.edges, numbers))

    def text(self, number: float) -> str:
        """An edge or a value, written so that it reads back exactly."""
        if self.dated:
            return str(date(1970, 1, 1) + timedelta(days=number))
        return repr(float(number) + 0.0).removesuffix(".0")

    @property
    def labels(self) -> list[str]:
        """A name for each bin."""
        if self.values is not None:
            return list(map(self.text, self.values))
        ends = list(map(self.text, self.edges))
        if not ends:
            return ["any"]
        inner = [f"over {ends[i - 1]} to {ends[i]}" for i in range(1, len(ends))]
        return [f"up to {ends[0]}", *inner, f"over {ends[-1]}"]


@dataclass(frozen=True)
class Categories:
    """A bin for each of the frequent ``values``, and a last one for all others."""

    values: Sequence[str]

    def __len__(self) -> int:
        return len(self.values) + 1

    def codes(self, column: pl.Series) -> Indices:
        """The bin of each row. Gaps get the code after the last bin's."""
        text = comparable(column)
        known = text.cast(pl.Enum(self.values), strict=False).to_physical().cast(pl.Int64)
        codes = known.fill_null(len(self.values)).to_numpy()
        return np.where(text.is_null().to_numpy(), len(self), codes)

    @property
    def labels(self) -> list[str]:
        """A name for each bin."""
        return [*self.values, "(other)"]


def can_bin(column: pl.Series) -> bool:
    """Whether the column holds plain values, and not lists, bytes or objects."""
    return not (column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Null))


def make_bins(column: pl.Series, count: int) -> Ranges | Categories:
    """At most about ``count`` bins. Ranges hold roughly equal numbers of rows."""
    column = comparable(column)
    if column.dtype == pl.String:
        counts = column.drop_nulls().alias("value").value_counts()
        frequent = counts.sort("count", "value", descending=[True, False]).head(count)
        return Categories(frequent["value"].to_list())
    dated = column.dtype == pl.Date
    numbers = _numbers(column)
    ordered = np.sort(numbers[np.isfinite(numbers)])
    distinct = np.unique(ordered)
    if 0 < len(distinct) <= count and not np.isinf(numbers).any():
        edges = [_roundest(distinct[i], distinct[i + 1]) for i in range(len(distinct) - 1)]
        return Ranges(distinct[:-1] if dated else np.array(edges), dated, distinct)
    return Ranges(_quantile_edges(ordered, count, exact=dated), dated)


def _quantile_edges(ordered: Floats, count: int, *, exact: bool) -> Floats:
    """A round number near each quantile of sorted values."""
    edges = set()
    slack = min(0.3 / count, 0.03)  # the share of the rows by which an edge may move
    for step in range(1, count if len(ordered) else 0):
        low = ordered[int((step / count - slack) * len(ordered))]
        high = ordered[int((step / count + slack) * len(ordered))]
        if low == ordered[-1]:
            # Many rows share the largest value, so the edge goes just below it.
            low = high = ordered[max(np.searchsorted(ordered, low) - 1, 0)]
        beyond = ordered[min(np.searchsorted(ordered, high, side="right"), len(ordered) - 1)]
        edges.add(low if exact else _roundest(low, beyond))
    return np.array(sorted(edges))


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits from ``low`` up to, but not including, ``high``."""
    if low <= 0 < high:
        return 0.0
    size = max(abs(low), abs(high), 1e-290)
    coarsest = -math.floor(math.log10(size))
    for decimals in range(coarsest, coarsest + 15):
        # Of the two nearest, the lower is preferred: it may be a value that occurs.
        for near in (low, low + 10.0**-decimals / 2):
            number = round(float(near), decimals)
            if low <= number < high:
                return number
    return low


def _numbers(column: pl.Series) -> Floats:
    return column.to_physical().cast(pl.Float64).to_numpy()
