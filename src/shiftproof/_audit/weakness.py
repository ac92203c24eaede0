"""The slices of a report: those that are weak for their scale, and that can recur."""

from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import nnls

from .._data.arrays import take
from .._data.rows import Rows
from .._tables.frames import as_frame
from .._typing import Floats
from .outcomes import Outcomes
from .slices import Slice, find_slices

# A part of the data is called weak if its errors are this many times the usual ones.
WEAK = 1.25
_SAMPLE_ROWS = 20_000
_SCALE_STEPS = 5


def weak_slices(
    X: Any,
    outcomes: Outcomes,
    weights: Floats | None,
    confidence: float,
    units: Any = None,
    clocks: Collection[str] = (),
) -> tuple[Slice, ...] | None:
    """The weak slices, if the features are a dense table. None tests a date or the ``clocks``."""
    if not _is_dense_table(X):
        return None
    table = as_frame(X)
    table = table.drop(
        c.name for c in table if c.name in clocks or c.dtype in (pl.Date, pl.Datetime)
    )
    if not table.width:
        return ()
    relative = None
    if outcomes.target is not None and outcomes.fitted is not None:
        relative = _relative_misses(outcomes.target, outcomes.fitted, weights)
    found = find_slices(
        table,
        outcomes.losses,
        relative_losses=relative,
        sample_weight=weights,
        sample_unit=units,
        confidence=confidence,
    )
    return tuple(each for each in found if each.ratio is None or each.ratio >= WEAK)


def clock_columns(rows: Rows) -> tuple[str, ...]:
    """The time column, and any number that never turns back in time, such as a year."""
    if rows.time is None or not _is_dense_table(rows.X):
        return ()
    sample = np.arange(0, len(rows), 1 + len(rows) // _SAMPLE_ROWS)
    table = as_frame(take(rows.X, sample))
    instants = rows.instants.codes[sample]
    clocks = [name for name in table.columns if name == getattr(rows.time, "name", None)]
    for column in table.select(pl.selectors.numeric()):
        known = pl.DataFrame({"time": instants, "value": column}).drop_nulls()
        values = known.sort("time", "value")["value"]
        # A flag that came on once may mark a lasting state, which later rows share.
        if values.n_unique() > 2 and values.is_sorted():
            clocks.append(column.name)
    return tuple(clocks)


def _is_dense_table(X: Any) -> bool:
    return not sparse.issparse(X) and len(np.shape(X)) == 2 and 0 not in np.shape(X)


def _relative_misses(target: Floats, fitted: Floats, weights: Floats | None) -> Floats:
    """Each miss over the usual one for a prediction of its size.

    The usual miss is a + b √size + c size, with no negative term: constant, Poisson and
    proportional noise. It is fitted by iteratively reweighted least squares.
    """
    misses = np.abs(target - fitted)
    if not misses.any():
        return misses
    misses = misses / misses.mean()
    sizes = np.abs(fitted) / (np.abs(fitted).mean() or 1.0)
    terms = np.column_stack([np.ones(len(sizes)), np.sqrt(sizes), sizes])
    root_weights = np.ones(len(sizes)) if weights is None else np.sqrt(weights / weights.max())
    rows = np.random.default_rng(0).permutation(np.flatnonzero(root_weights))[:_SAMPLE_ROWS]
    usual = np.ones(len(sizes))
    for _ in range(_SCALE_STEPS):
        precision = root_weights[rows] / usual[rows]
        coefficients, _ = nnls(terms[rows] * precision[:, None], misses[rows] * precision)
        # The floor keeps a tiny miss of a prediction near zero from counting as a huge one.
        usual = np.maximum(terms @ coefficients, 0.02)
    return np.asarray(misses / usual)
