"""Columns that should probably not be features: identifiers, and copies of the target."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from .._spelling import option
from .._tables.kinds import kind_of
from .._typing import Indices, Labels
from .summary import TableSummary, as_floats

_FEWEST_ROWS = 50
_SAMPLE = 20_000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key))$|[a-z]I[dD]$")


def identifier_remarks(summary: TableSummary) -> Iterator[str]:
    """A sentence on each column that seems to number or name the rows."""
    for name, column in summary.columns.items():
        numbers = column.moments
        labels = column.counts
        size = numbers.count
        # The numbers 1 to n, in any order, have this span and this sum of squares.
        counts_rows = numbers.high - numbers.low == size - 1 and math.isclose(
            numbers.squares, size * (size**2 - 1) / 12
        )
        named = _ID_NAME.search(name) and numbers.high - numbers.low >= size - 1
        numbered = column.kind == "number" and numbers.whole and (counts_rows or named)
        if (numbered and size >= _FEWEST_ROWS) or len(labels) > max(
            0.8 * labels.total(), _FEWEST_ROWS
        ):
            yield (
                f"{name!r} looks like an identifier: nearly every row has its own value. "
                f"If so, leave it out ({option('drop')})."
            )


def leak_remarks(
    frame: pl.DataFrame, y: Any, *, classification: bool | None = None
) -> Iterator[str]:
    """A sentence on each column that alone removes nine tenths of a constant model's error.

    The column is binned, and a look-up table learned on half of the rows is judged on the others.
    """
    target = np.asarray(y)
    if target.shape != (len(frame),) or len(frame) < _FEWEST_ROWS:
        return
    rows = np.random.default_rng(0).permutation(len(frame))[:_SAMPLE]
    frame = frame[rows]
    target = target[rows]
    half = len(rows) // 2
    if classification is None:
        classification = target.dtype.kind not in "iuf" or len(np.unique(target)) <= 10
    if classification:
        target = np.unique(target.astype(str), return_inverse=True)[1]
        if target.max() > min(half / 5, 1000):
            return
    baseline = _lookup_error(np.zeros(len(rows), np.intp), target, half, classification)
    for column in frame:
        if kind_of(column.dtype) in (None, "sparse"):
            continue
        error = _lookup_error(_bins(column), target, half, classification)
        if error < 0.1 * baseline:
            score = (
                f"gets {1 - error:.1%} of rows right"
                if classification
                else (f"explains {1 - error / baseline:.1%} of its variance")
            )
            yield (
                f"{column.name!r} may give the target away: alone it {score}. "
                f"If it is not known at the time of prediction, leave it out ({option('drop')})."
            )


def _bins(column: pl.Series) -> Indices:
    if kind_of(column.dtype) == "text":
        return column.cast(pl.String).rank("dense").fill_null(0).to_numpy().astype(np.intp)
    values = as_floats(column)
    finite = values[np.isfinite(values)]
    edges = np.unique(finite)
    most = int(math.sqrt(len(values)))
    if len(edges) > most:
        edges = np.unique(np.quantile(finite, np.arange(1, most) / most))
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))


def _lookup_error(bins: Indices, target: Labels, half: int, classification: bool) -> float:
    size = bins.max() + 1
    seen = bins[:half]
    known = target[:half]
    if classification:
        classes = target.max() + 1
        votes = np.bincount(seen * classes + known, minlength=size * classes).reshape(size, -1)
        guess = (votes + np.bincount(known, minlength=classes) / (half + 1)).argmax(axis=1)
        return float(np.mean(guess[bins[half:]] != target[half:]))
    counts = np.bincount(seen, minlength=size)
    means = np.where(counts, np.bincount(seen, known, size) / np.maximum(counts, 1), known.mean())
    return float(np.mean((means[bins[half:]] - target[half:]) ** 2))
