"""Which rows shift together."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .._errors import InputError, ShiftproofWarning
from .._spelling import option
from .._text import counted
from .._typing import Floats, Indices, Labels
from .._validation import check_choice

BY = ("auto", "class", "group", "group_and_class", "sample")


@dataclass(frozen=True)
class Groups:
    """A partition of rows: row ``i`` is in the group ``labels[codes[i]]``.

    Labels are sorted and every one occurs. Those of crossed columns are flat tuples.
    """

    labels: Labels
    codes: Indices

    def __len__(self) -> int:
        return len(self.labels)

    def sums(self, values: Floats | None = None) -> Floats:
        """Each group's sum of ``values``, or its number of rows."""
        return np.bincount(self.codes, values, len(self)).astype(np.float64, copy=False)

    def shares(self, weights: Floats | None = None) -> Floats:
        """The observed mix."""
        sums = self.sums(weights)
        return sums / float(sums.sum())

    def means(self, values: Floats, weights: Floats | None = None) -> Floats:
        """Each group's weighted mean of ``values``."""
        return self.sums(values if weights is None else values * weights) / self.sums(weights)

    def balanced(self, weights: Floats | None = None) -> Floats:
        """Row weights with the same total, under which all groups weigh alike."""
        shares = self.shares(weights)
        scale = 1 / (np.where(shares > 0, shares, 1.0) * np.count_nonzero(shares))
        return np.asarray(scale[self.codes] * (1.0 if weights is None else weights))

    def take(self, rows: Any) -> "Groups":
        """The groups of some rows, without those left empty."""
        kept = encode(self.codes[rows])
        return Groups(self.labels[kept.labels], kept.codes)

    def cross(self, other: "Groups") -> "Groups":
        """The combinations of both partitions that occur."""
        pairs = encode(self.codes * len(other) + other.codes)
        left, right = np.divmod(pairs.labels, len(other))
        parts = zip(_as_list(self.labels[left]), _as_list(other.labels[right]), strict=True)
        return Groups(label_array([(*_as_tuple(a), *_as_tuple(b)) for a, b in parts]), pairs.codes)


def as_labels(values: Any) -> Labels:
    """An array in which a NaN among text stays missing. NumPy alone would make it "nan"."""
    column = np.asarray(values)
    if column.dtype.kind == "U" and isinstance(values, list | tuple):
        return np.asarray(values, dtype=object)
    return column


def label_array(labels: list[Any]) -> Labels:
    """An array of Python objects, in which a tuple stays one label."""
    return np.fromiter(labels, dtype=object, count=len(labels))


def encode(values: Any, name: str = "sample_group") -> Groups:
    """Number the distinct values of one column. Missing values are an error."""
    column = as_labels(values)
    if column.dtype.kind in "biu" and column.size and (small := _encode_small_integers(column)):
        return small
    if column.dtype.kind == "O":
        return _encode_objects(column, name)
    if column.dtype.kind in "fmM":
        _refuse_missing(int(np.count_nonzero(column != column)), name)
    labels = np.unique(column)
    return Groups(labels, np.searchsorted(labels, column))


def encode_columns(sample_group: Any, n_rows: int, name: str = "sample_group") -> Groups:
    """Encode one label per row, or several columns, which are crossed."""
    columns: list[Any]
    if isinstance(sample_group, str):
        raise InputError(
            f"{name}={sample_group!r} is a name. Pass the column itself, as in X[{sample_group!r}]."
        )
    if isinstance(sample_group, pl.DataFrame):
        columns = sample_group.get_columns()
    elif hasattr(sample_group, "iloc") and sample_group.ndim == 2:
        columns = [sample_group.iloc[:, j] for j in range(sample_group.shape[1])]
    else:
        table = np.asarray(sample_group, dtype=None if hasattr(sample_group, "dtype") else object)
        columns = list(table.T) if table.ndim == 2 else [table]
    if not columns or np.shape(columns[0]) != (n_rows,):
        raise InputError(
            f"{name} has shape {np.shape(sample_group)}, but there are {n_rows} rows. "
            "Pass one label per row, or a table with one column per attribute, as in "
            "frame[['region', 'sex']]."
        )
    groups = encode(columns[0], name)
    for column in columns[1:]:
        groups = groups.cross(encode(column, name))
    return groups


def unit_codes(sample_unit: Any, n_rows: int) -> Indices | None:
    """A code for each row's unit, if units are given."""
    return None if sample_unit is None else encode_columns(sample_unit, n_rows, "sample_unit").codes


def positions(labels: Iterable[Any], among: Labels) -> Indices:
    """The index of each label in ``among``."""
    position = {label: code for code, label in enumerate(among.tolist())}
    wanted = labels.tolist() if isinstance(labels, np.ndarray) else labels
    return np.fromiter(map(position.__getitem__, wanted), dtype=np.intp)


def resolve_by(by: str, *, classification: bool, has_groups: bool, reweighting: bool = True) -> str:
    """Turn ``by="auto"`` into a definite choice, and refuse one that the data cannot serve."""
    if check_choice(by, "by", BY) == "auto":
        if has_groups:
            return "group_and_class" if classification else "group"
        return "class" if classification and reweighting else "sample"
    if "class" in by and not classification:
        raise InputError(
            f"{option('by', by)} needs classes, but this is regression. Use 'group' or 'sample'."
        )
    if "group" in by and not has_groups:
        raise InputError(
            f"{option('by', by)} needs sample_group, which was not given. Pass sample_group=, or "
            f"use {option('by', 'auto')}. In a pipeline, enable metadata routing or pass "
            "<step>__sample_group=."
        )
    return by


def group_rows(by: str, classes: Groups | None, sample_group: Any, n_rows: int) -> Groups | None:
    """The groups for a resolved ``by``; ``None`` when every row stands alone."""
    if by == "sample":
        return None
    if by == "class":
        return classes
    groups = encode_columns(sample_group, n_rows)
    return groups if by == "group" or classes is None else groups.cross(classes)


def make_groups(by: str, classes: Groups | None, sample_group: Any, n_rows: int) -> Groups | None:
    """`group_rows` for a whole data set, with a warning if the groups are too fine."""
    groups = group_rows(by, classes, sample_group, n_rows)
    if groups is not None and "group" in by:
        warn_if_too_fine(len(groups), n_rows)
    return groups


def warn_if_too_fine(n_groups: int, n_rows: int) -> None:
    """Warn when the groups look like the values of a continuous column."""
    if n_rows >= 50 and n_groups > n_rows / 2:
        warnings.warn(
            f"sample_group makes {n_groups} groups of {n_rows} rows, so nearly every row is its "
            f"own group. Bin a continuous column first, or use {option('by', 'sample')}.",
            ShiftproofWarning,
            stacklevel=3,
        )


def _encode_small_integers(column: Labels) -> Groups | None:
    """Encode by counting instead of sorting, or give ``None`` if the values span a long range."""
    low, high = int(column.min()), int(column.max())
    if high - low > 2 * column.size or high > np.iinfo(np.intp).max:
        return None
    offsets = column.astype(np.intp, copy=False)
    offsets = offsets - low if low else offsets
    present = np.bincount(offsets) > 0
    labels = (np.flatnonzero(present) + low).astype(column.dtype)
    codes = offsets if present.all() else (np.cumsum(present) - 1)[offsets]
    return Groups(labels, codes)


def _encode_objects(column: Labels, name: str) -> Groups:
    """Encode by hashing, so that only the distinct values are sorted."""
    values = column.tolist()
    distinct = set(values)
    if any(map(is_missing, distinct)):
        _refuse_missing(sum(map(is_missing, values)), name)
    try:
        labels = sorted(distinct)
    except TypeError as error:
        kinds = " and ".join(sorted({type(value).__name__ for value in distinct}))
        raise InputError(f"{name} mixes values of type {kinds}. Convert them to one.") from error
    ordered = label_array(labels)
    return Groups(ordered, positions(values, ordered))


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, NaT or pandas' NA."""
    if value is None:
        return True
    same = value == value
    # pandas' NA compares to NA, which is neither true nor false.
    return not isinstance(same, bool | np.bool_) or not same


def _refuse_missing(count: int, name: str) -> None:
    if count:
        fill = "in" if name == "time" else "with a label of their own, such as 'unknown'"
        raise InputError(
            f"{name} has {counted(count, 'missing value')}. Fill them {fill}, or drop those rows."
        )


def _as_list(labels: Labels) -> list[Any]:
    if labels.dtype.kind in "mM" and np.datetime_data(labels.dtype)[0] == "ns":
        coarser = labels.astype(f"{labels.dtype.kind}8[us]")  # nanoseconds would become integers
        labels = coarser if (coarser == labels).all() else labels
    return list(labels.tolist())


def _as_tuple(label: Any) -> tuple[Any, ...]:
    return label if isinstance(label, tuple) else (label,)
