"""Rows that belong together, and so must not be split between training and testing."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._typing import Indices
from .groups import encode, unit_codes

# Equal rows are copies if independent columns would repeat them by chance less often than this.
_CHANCE = 0.01
_RARE = 0.02
# A sparse row with so many entries is not repeated by chance.
_MANY_ENTRIES = 5


def find_units(X: Any, sample_unit: Any, n_rows: int) -> Indices | None:
    """A code for each row, shared by a unit's rows and by copies. None if all rows stand alone."""
    named = unit_codes(sample_unit, n_rows)
    copies = find_copies(X)
    if named is None or copies is None:
        return copies if named is None else named
    # Each row links its unit to its set of copies, so units that share a copy become one.
    edges = sparse.coo_array((np.ones(n_rows), (named, n_rows + copies)), shape=(2 * n_rows,) * 2)
    _, components = connected_components(edges, directed=False)
    return encode(components[named]).codes


def find_copies(X: Any) -> Indices | None:
    """A code that copies of one row share, or None if there are none.

    A table of a few coarse columns repeats its rows by chance, and so will new data. Those rows
    are no copies: keeping them together would hide every combination from training.
    """
    if sparse.issparse(X):
        X = sparse.csr_array(X).sorted_indices()
        keys = X @ np.random.default_rng(0).random(X.shape[1])
        distinctive = np.diff(X.indptr) >= _MANY_ENTRIES
    else:
        table = _comparable(X)
        if table is None:
            return None
        keys = table.hash_rows().to_numpy()
        if len(np.unique(keys)) == len(table):
            return None
        distinctive = _is_distinctive(table)
    # Each row's first equal one. Unlike a hash, it does not depend on the columns' order or types.
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    equal = firsts[codes]
    found = encode(np.where(distinctive, equal, len(equal) + np.arange(len(equal))))
    return found.codes if len(found) < len(equal) else None


def _is_distinctive(table: pl.DataFrame) -> Any:
    """Whether chance would hardly repeat each row: its values are rare, together or alone."""
    counts = table.select(pl.len().over(name).alias(name) for name in table.columns)
    log_chance = counts.select(pl.sum_horizontal((pl.all() / len(table)).log())).to_series()
    repeats = table.select(pl.len().over(table.columns)).to_series()
    # A measurement that occurs nowhere else, unlike a category, does not recur by chance.
    measured = [n for n in table.columns if table[n].dtype.is_float() and (table[n] % 1 > 0).any()]
    has_own_value = (repeats < _RARE * len(table)) & bool(measured)
    if measured:
        has_own_value &= counts[measured].min_horizontal() == repeats
    return (has_own_value | (log_chance < np.log(_CHANCE / len(table)))).to_numpy()


def _comparable(X: Any) -> pl.DataFrame | None:
    """X with one plain column for each of its own, in which equal values stay equal."""
    if isinstance(X, pl.DataFrame):
        columns = [column.hash() if column.dtype.is_nested() else column for column in X]
    elif hasattr(X, "iloc") and X.ndim == 2:
        columns = [_plain(X.iloc[:, j].to_numpy()) for j in range(X.shape[1])]
    elif isinstance(X, np.ndarray | list):
        table = np.asarray(X, dtype=getattr(X, "dtype", object))
        columns = list(map(_plain, table.T)) if table.ndim == 2 else []
    else:
        return None
    return pl.DataFrame({str(j): column for j, column in enumerate(columns)}) if columns else None


def _plain(column: Any) -> pl.Series:
    return pl.Series(
        np.ascontiguousarray(column if column.dtype.kind in "biuf" else column.astype(str))
    )
