"""How each kind of column becomes features, for linear models and for trees."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from scipy import sparse

from .._errors import InputError
from .._tables import limits
from .._tables.cells import FEW_ROWS, MISSING, PADDING, recognise, unify
from .._tables.options import Kind
from .._typing import Floats, Indices, Matrix
from .summary import ColumnSummary, as_floats

RARE = "(rare)"
# In days. A cycle is used when the training rows span it.
CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}


@dataclass(frozen=True)
class NumberCoding:
    """Standardises numbers, with gaps at the mean and flagged.

    ``scale`` is 0 if only gaps differ. Dates are numbers of days, and also give their place in each
    of the ``cycles``. ``zone`` is that of times whose hour matters, and empty if they named none.
    """

    column: str
    kind: Kind
    mean: float
    scale: float
    flags_gaps: bool
    cycles: tuple[str, ...] = ()
    zone: str | None = None

    def linear_names(self) -> list[str]:
        waves = [f"{self.column} ({c}, {wave})" for c in self.cycles for wave in ("sin", "cos")]
        value = [self.column] if self.scale else []
        flag = [f"{self.column}={MISSING}"] if self.flags_gaps else []
        return value + waves + flag

    def linear(self, column: pl.Series) -> Matrix:
        values = as_floats(self._on_same_clock(column))
        parts = [(values - self.mean) / self.scale] if self.scale else []
        for cycle in self.cycles:
            angle = 2 * np.pi * (values / CYCLES[cycle] % 1)
            parts += [np.sin(angle), np.cos(angle)]
        gaps = np.isnan(values)
        block = [np.where(gaps, 0.0, part) for part in parts]
        if self.flags_gaps:
            block.append(1.0 * gaps)
        return np.stack(block, axis=1)

    def tree_names(self) -> list[str]:
        return [self.column, *(f"{self.column} ({cycle})" for cycle in self.cycles)]

    def trees(self, column: pl.Series) -> list[Any]:
        values = as_floats(self._on_same_clock(column))
        return [values, *(values % CYCLES[cycle] for cycle in self.cycles)]

    def _on_same_clock(self, column: pl.Series) -> pl.Series:
        """Times without a zone are in that of training, unless that does not tell the place."""
        if self.zone is None or not isinstance(column.dtype, pl.Datetime) or not column.count():
            return column
        if bool(self.zone) == bool(column.dtype.time_zone):
            return column
        if not self.zone:
            raise InputError(
                f"The times in {self.column!r} have a zone or an offset, but those of training "
                "had none. Pass them without, on the same clock as those."
            )
        if self.zone == "UTC":
            raise InputError(
                f"The times in {self.column!r} have no zone, but those of training had one. Give "
                "them their zone or offset, as in 2024-12-31T23:59+01:00, or Z for UTC."
            )
        local = column.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
        # The hour that is skipped in spring counts as the next.
        later = column.dt.offset_by("1h")
        return local.fill_null(
            later.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
        )


@dataclass(frozen=True)
class TextCoding:
    """One indicator per category. Rare and unseen values share one, if training had rare ones."""

    column: str
    categories: tuple[str, ...]
    rare_share: float
    flags_gaps: bool
    match_case: bool
    kind: Kind = "text"

    def linear_names(self) -> list[str]:
        others = [RARE] * bool(self.rare_share) + [MISSING] * self.flags_gaps
        return [f"{self.column}={label}" for label in (*self.categories, *others)]

    @property
    def indicators(self) -> Indices:
        """The indicator that each of the `codes` sets, or −1 if it sets none."""
        size = len(self.categories)
        rare = size if self.rare_share else -1
        gap = size + bool(self.rare_share) if self.flags_gaps else -1
        return np.append(np.arange(size), [rare, gap])

    def linear(self, column: pl.Series) -> Matrix:
        codes = self.codes(column)
        places = self.indicators[codes]
        shape = len(codes), len(self.categories) + bool(self.rare_share) + self.flags_gaps
        if len(codes) <= FEW_ROWS:
            return 1.0 * (places[:, None] == np.arange(shape[1]))
        rows = np.flatnonzero(places >= 0)
        return sparse.csr_matrix((np.ones(len(rows)), (rows, places[rows])), shape=shape)

    def tree_names(self) -> list[str]:
        return [self.column]

    def trees(self, column: pl.Series) -> list[Any]:
        labels = [*self.categories, RARE, None]
        codes = self.codes(column)
        if len(codes) <= FEW_ROWS:
            return [pl.Series([labels[code] for code in codes], dtype=pl.String)]
        return [pl.Series(labels, dtype=pl.String)[codes]]

    def coder(self, missing: Collection[str]) -> Callable[[str | None], int]:
        """A function that gives one cell's code, as in `codes`. The ``missing`` texts are gaps."""
        size = len(self.categories)
        place = {None: size + 1} | {label: j for j, label in enumerate(self.categories)}

        def code(cell: str | None) -> int:
            if cell is None or cell.strip(PADDING) in missing:
                return place[None]
            if cell in place:
                return place[cell]
            spelled = recognise([cell], self.categories, match_case=self.match_case)
            return place[spelled[cell]] if spelled else size

        return code

    def codes(self, column: pl.Series) -> Indices:
        """Each cell's place among the categories, followed by "unknown" and "missing"."""
        text = column.cast(pl.String)
        size = len(self.categories)
        is_short = len(text) <= FEW_ROWS
        cells = (text if is_short else text.unique()).to_list()
        labels = [cell for cell in cells if cell is not None]
        place: dict[str | None, int] = {label: j for j, label in enumerate(self.categories)}
        place[None] = size + 1
        spelled = recognise(labels, self.categories, match_case=self.match_case)
        if is_short:
            known = {None: size + 1} | {cell: place[label] for cell, label in spelled.items()}
            return np.array([known.get(cell, size) for cell in cells], dtype=np.intp)
        places = [place[spelled[label]] if label in spelled else size for label in labels]
        which = text.cast(pl.Enum(labels)).to_physical().to_numpy()  # NaN where null
        codes: Indices = np.array([*places, size + 1])[np.nan_to_num(which, nan=-1).astype(int)]
        return codes


@dataclass(frozen=True, eq=False)
class SparseCoding:
    """The indices seen in training, each divided by its largest magnitude. Zeros stay zero."""

    column: str
    indices: Indices
    scales: Floats
    kind: Kind = "sparse"

    def linear_names(self) -> list[str]:
        return [f"{self.column}[{index}]" for index in self.indices]

    def linear(self, column: pl.Series) -> Matrix:
        sizes = column.list.len().fill_null(0).to_numpy()
        entries = column.filter(sizes > 0).explode().struct.unnest()
        index, value = (entries[name].to_numpy() for name in ("index", "value"))
        rows = np.repeat(np.arange(len(column)), sizes)
        places = np.searchsorted(self.indices, index).clip(max=len(self.indices) - 1)
        kept = (self.indices[places] == index) & np.isfinite(value) & (value != 0)
        scaled = value[kept] / self.scales[places[kept]]
        shape = len(column), len(self.indices)
        return sparse.csr_matrix((scaled, (rows[kept], places[kept])), shape=shape)


Coding: TypeAlias = NumberCoding | TextCoding | SparseCoding


def learn_coding(
    name: str, summary: ColumnSummary, rows: int, min_count: int, *, match_case: bool
) -> Coding | None:
    """The coding of one column, or ``None`` if the column cannot tell rows apart."""
    if summary.kind is None or summary.is_empty:
        return None
    if summary.kind == "text":
        return _text_coding(name, summary.counts, rows, min_count, match_case)
    if summary.kind == "sparse":
        indices = sorted(index for index, top in summary.largest.items() if top)
        scales = np.array([summary.largest[index] for index in indices])
        return SparseCoding(name, np.array(indices), scales) if indices else None
    return _number_coding(name, summary.kind, summary, rows)


def _number_coding(name: str, kind: Kind, summary: ColumnSummary, rows: int) -> NumberCoding | None:
    moments = summary.moments
    span = moments.high - moments.low
    gaps = moments.count < rows
    if not (span or gaps):
        return None
    if not math.isfinite(moments.squares):
        raise InputError(
            f"{name!r} holds {max(moments.low, moments.high, key=abs):g}, too large to compute "
            "with. Rescale the column, or pass that value as missing."
        )
    cycles = [cycle for cycle, days in CYCLES.items() if kind == "date" and span >= 0.98 * days]
    if moments.whole and "day" in cycles:
        cycles.remove("day")
    # The span stands in for a deviation that underflows.
    scale = (math.sqrt(moments.squares / moments.count) or span) if span else 0.0
    zone = None if moments.whole else summary.zone
    return NumberCoding(name, kind, moments.mean, scale, gaps, tuple(cycles), zone)


def _text_coding(
    name: str, spellings: Counter[str], rows: int, min_count: int, match_case: bool
) -> TextCoding | None:
    counts = Counter[str]()
    for spelling, label in unify(spellings.items(), match_case=match_case).items():
        if label.strip(PADDING):
            counts[label] += spellings[spelling]
    categories = sorted(label for label, count in counts.items() if count >= min_count)
    limits.CATEGORIES.check(len(categories), f"The column {name!r}")
    rare = counts.total() - sum(counts[label] for label in categories)
    gaps = counts.total() < rows
    if len(categories) + bool(rare) + gaps < 2:
        return None
    return TextCoding(name, tuple(categories), rare / rows, gaps, match_case)
