"""Which columns of two tables are compared, and a summary of how each one moved."""

from collections.abc import Mapping, Sequence
from math import asin

import numpy as np
import polars as pl

from .._errors import InputError
from .._monitor.comparison import Distribution
from .._monitor.table_test import fences
from .._spelling import option
from .._tables.bins import can_bin, make_bins
from .._tables.cells import MISSING, as_text, unify
from .._tables.kinds import kind_of
from .._tables.names import find_column
from .._tables.options import ReadOptions, log
from .._tables.rules import comparable
from .._tables.tables import Table
from .._text import listing
from .._typing import Floats
from .compare_clocks import find_clocks

_MOST_BARS = 8


def pooled_column(before: pl.Series, after: pl.Series) -> pl.Series:
    """One column for both tables. A stray word must not turn measurements into unique labels."""
    both = pl.concat([before.to_frame(), after.to_frame()], how="vertical_relaxed").to_series()
    if both.dtype != pl.String:
        return both
    numbers = both.cast(pl.Float64, strict=False)
    words = numbers.null_count() - both.null_count()
    measured = 0 < words < both.count() / 10 and both.n_unique() > both.count() / 2
    if not (measured or before.dtype.is_numeric() or after.dtype.is_numeric()):
        return both
    log.info(f"{both.name!r} is compared as numbers, and its text counts as gaps.")
    return numbers


def choose_columns(
    old: Table, new: Table, drop: Sequence[str], keep: Sequence[str], share: float = 1.0
) -> list[str]:
    """The columns that both tables have, without those that are bound to differ.

    The tables may be samples, each of at least this ``share`` of the rows.
    """
    before, after = ([c for c in t.frame.columns if c != t.file_column] for t in (old, new))
    every = list(dict.fromkeys(before + after))
    dropped = {find_column(every, name, option("drop")) for name in drop}
    kept = {find_column(every, name, option("keep")) for name in keep}
    for name, own, other in (("OLD", before, after), ("NEW", after, before)):
        if lone := [column for column in own if column not in {*other, *dropped}]:
            log.info(f"Only {name} has {listing(lone)}: not compared.")
    shared = [column for column in before if column in after and column not in dropped]
    running = find_clocks(old.frame.select(shared), new.frame.select(shared), share)
    clocks = [column for column in running if column not in kept]
    if clocks:
        log.info(
            f"Not compared, as time or a counter only runs on: {listing(clocks)} "
            f"({option('keep')})."
        )
    if len(clocks) == len(shared):
        raise InputError(
            f"No column is left to compare. OLD has {listing(before)}, and NEW {listing(after)}. "
            "Give both the same header."
        )
    return [column for column in shared if column not in clocks]


def with_one_spelling(frame: pl.DataFrame, reading: ReadOptions) -> pl.DataFrame:
    """The frame, in which labels that differ only in letter case or spacing are the same."""
    texts = [column for column in frame if column.dtype == pl.String]
    spellings = (
        unify(
            c.drop_nulls().alias("label").value_counts().iter_rows(), match_case=reading.match_case
        )
        for c in texts
    )
    return frame.with_columns(map(pl.Series.replace, texts, spellings))


def clipped(frame: pl.DataFrame, limits: Mapping[str, tuple[float, float] | None]) -> pl.DataFrame:
    """The frame with outliers at their `fences`, where they cannot flatten the other values."""
    return frame.with_columns(
        frame[name].cast(pl.Float64).clip(*ends) for name, ends in limits.items() if ends
    )


def describe_change(before: pl.Series, after: pl.Series) -> str:
    """The plainest summary of a column that moved: its gaps, a category, its mean or its spread."""
    kind = kind_of(before.dtype)
    if kind == "number":
        before, after = (c.cast(pl.Float64).fill_nan(None) for c in (before, after))
    gaps = [column.null_count() / len(column) for column in (before, after)]
    if _moved_much(*gaps) or max(gaps) == 1:
        return f"missing {gaps[0]:.1%} → {gaps[1]:.1%}"
    if kind == "number":
        both = pl.concat([before, after])
        if (
            both.filter(both.is_finite()).n_unique() != 2
            or max(before.n_unique(), after.n_unique()) == 1
        ):
            return _describe_numbers(before, after, fences(both))
    if kind == "date":
        return f"median {before.median()!s:.10} → {after.median()!s:.10}"
    if kind == "sparse":
        return ""
    old = _shares(before)
    new = _shares(after)
    unseen = sum(share for value, share in new.items() if value not in old)
    moves = {value: abs(new.get(value, 0) - old.get(value, 0)) for value in sorted(old | new)}
    if unseen > 2 * max(moves.values()):
        return f"{unseen:.1%} of rows have new values"
    # On the arcsine scale, a rare value that multiplies outweighs the common one that gives way.
    angles = {v: abs(asin(new.get(v, 0) ** 0.5) - asin(old.get(v, 0) ** 0.5)) for v in moves}
    label = min(moves, key=lambda value: (-round(angles[value], 9), old.get(value, 0)))
    return f"{label[:30]!r} {old.get(label, 0):.1%} → {new.get(label, 0):.1%}"


def _moved_much(old: float, new: float) -> bool:
    return abs(new - old) > 0.05 or max(old, new) > 0.005 + 4 * min(old, new)


def _describe_numbers(before: pl.Series, after: pl.Series, ends: tuple[float, float] | None) -> str:
    sides = [column.drop_nulls().to_numpy() for column in (before, after)]
    low, high = ends or (-np.inf, np.inf)
    values = [side[(low < side) & (side < high)] for side in sides]
    outside = [1 - len(kept) / len(side) for kept, side in zip(values, sides, strict=True)]
    means = [np.mean(side) if len(side) else np.nan for side in values]
    spreads = [np.std(side) if len(side) else np.nan for side in values]
    barely_moved = np.ptp(means) + np.ptp(spreads) < 0.25 * max(spreads)
    if max(outside) == 1 or (_moved_much(*outside) and barely_moved):
        return f"{'extreme' if ends else 'infinite'} values {outside[0]:.1%} → {outside[1]:.1%}"
    remark = ", without outliers" if ends else ""
    if abs(means[0] - means[1]) >= abs(spreads[0] - spreads[1]) / 2:
        return f"mean {means[0]:.4g} → {means[1]:.4g}{remark}"
    return f"standard deviation {spreads[0]:.4g} → {spreads[1]:.4g}{remark}"


def _shares(column: pl.Series) -> dict[str, float]:
    """Each value's share of all rows, gaps included."""
    counts = as_text(column).drop_nulls().alias("value").value_counts()
    return {value: count / len(column) for value, count in counts.iter_rows()}


def distribution_of(before: pl.Series, after: pl.Series) -> Distribution | None:
    """A column in both tables: a histogram of many numbers, or else its most common values."""
    if not can_bin(before):
        return None
    sides = [comparable(column) for column in (before, after)]
    missing = [side.null_count() / len(side) for side in sides]
    # Equal samples of both choose the bins, so that a small table is resolved too.
    size = min(len(before), len(after), 10_000)
    both = pl.concat([side.sample(size, seed=0) for side in sides])
    if both.dtype == pl.Float64 and len(edges := _histogram_edges(both)) > 1:
        values = [side.drop_nulls().to_numpy().clip(edges[0], edges[-1]) for side in sides]
        old = np.histogram(values[0], edges)[0] / len(before)
        new = np.histogram(values[1], edges)[0] / len(after)
        return Distribution(
            old.tolist(), new.tolist(), missing[0], missing[1], edges=tuple(edges.tolist())
        )
    bins = make_bins(both, _MOST_BARS)
    labels = np.array([*bins.labels, MISSING], dtype=object)
    old, new = (np.bincount(bins.codes(side), minlength=len(labels)) / len(side) for side in sides)
    kept = old + new > 0
    return Distribution(
        old[kept].tolist(), new[kept].tolist(), missing[0], missing[1], labels=tuple(labels[kept])
    )


def _histogram_edges(column: pl.Series) -> Floats:
    """The edges of even bins over all but the outer 1% of the values. Empty if those are few."""
    values = column.filter(column.is_finite()).to_numpy()
    distinct = np.unique(values)
    if len(distinct) <= _MOST_BARS:
        return np.zeros(0)
    low, high = np.quantile(values, [0.005, 0.995], method="nearest")
    count = int(np.clip(np.sqrt(len(values)) / 2, 8, 24))
    # Each bin spans equally many steps between rounded values, or the histogram would zigzag.
    unit = np.median(np.diff(distinct))
    width = unit * np.ceil((high - low + unit) / count / unit)
    return np.unique(low - unit / 2 + width * np.arange(np.ceil((high - low + unit) / width) + 1))
