"""Recognise rows that a model has had before, without keeping anything of a single row.

A batch is kept as its size and the sum of its rows' hashes, which their order does not change.
"""

from typing import Any

import numpy as np

from .._data.rows import Rows
from .._estimators.encoding import has_columns
from .._features.hashing import row_hashes
from .._tables.frames import as_frame
from .._tables.names import match_columns

Batches = tuple[tuple[int, int], ...]

# With fewer distinct rows than this, another batch could be the same by chance.
_FEWEST_DISTINCT = 10
_MOST_BATCHES = 100


def hashes_of(rows: Rows, names: Any) -> np.ndarray | None:
    """A hash of each row's target and of its columns with these ``names``, or of all."""
    X = rows.X
    if not has_columns(X) or not (hasattr(X, "columns") or isinstance(X, np.ndarray)):
        return None
    frame = as_frame(X)
    if names is not None and hasattr(X, "columns"):
        frame = frame[list(match_columns(frame.columns, sorted(names)).values())]
    return row_hashes([*frame, *as_frame(rows.y[:, None])])


def with_batch(batches: Batches, hashes: np.ndarray | None) -> Batches:
    """The first of the batches and the latest ones, with one more."""
    if hashes is None or len(np.unique(hashes)) < _FEWEST_DISTINCT:
        return batches
    return (*batches[:1], *batches[1:][-_MOST_BATCHES:], (len(hashes), int(hashes.sum())))


def seen_before(batches: Batches, hashes: np.ndarray) -> np.ndarray:
    """Whether each row is in a run of rows that is one of the batches."""
    seen = np.zeros(len(hashes), dtype=bool)
    totals = np.concatenate([np.zeros(1, np.uint64), hashes.cumsum()])
    for size, total in batches:
        if size <= len(hashes):
            for start in np.flatnonzero(totals[size:] - totals[:-size] == np.uint64(total)):
                seen[start : start + size] = True
    return seen
