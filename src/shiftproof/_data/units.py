"""Rows that belong together, and so must not be split between training and testing."""

import re
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from .._typing import Floats, Indices
from .groups import encode, unit_codes

# Equal rows are copies if independent columns would repeat them by chance less often than this.
_CHANCE = 0.01
_RARE = 0.02
# A sparse row with so many entries is not repeated by chance.
_MANY_ENTRIES = 5

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key))$|[a-z]I[dD]$")
FEWEST_UNITS = 20
_ROWS_PER_UNIT = 1.8
_AGREEMENT = 0.7  # less than all, since two units may share a rounded value
_SAMPLE, _MOST_PAIRS, _MOST_KEYS = 20_000, 2000, 100


def find_units(X: Any, sample_unit: Any, n_rows: int, *, infer: bool = True) -> Indices | None:
    """A code for each row, shared by a unit's rows and by copies. None if all rows stand alone.

    Where no unit is named, ``infer`` takes those of `find_traits`.
    """
    from scipy.sparse.csgraph import connected_components

    named = unit_codes(sample_unit, n_rows)
    if named is None and infer:
        named = find_traits(X)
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


def find_traits(X: Any) -> Indices | None:
    """A code for each unit that has no name, but shows in measurements that recur together.

    The readings of one machine repeat its size and its age. Where one such column fixes another
    that is no smooth function of it, its values are the units. A table that has a column of their
    names means them to be known, and gives None.
    """
    table = None if sparse.issparse(X) else _comparable(X)
    if table is None:
        return None
    sample = table.sample(min(len(table), _SAMPLE), shuffle=True, seed=0)
    counts = {column.name: column.n_unique() for column in sample}
    fine = [name for name, count in counts.items() if count >= FEWEST_UNITS]
    numeric = [name for name in fine if table[name].dtype.is_numeric()]
    recurring = [name for name in numeric if _recurs(table[name])]
    if len(recurring) < 2:
        return None
    values = sample[recurring].cast(pl.Float64).to_numpy()
    finest_first = np.argsort([-counts[name] for name in recurring], kind="stable")
    key = next((recurring[j] for j in finest_first[:_MOST_KEYS] if _fixes_another(values, j)), None)
    if key is None:
        return None
    given = list(map(str, getattr(X, "columns", table.columns)))
    for name in (name for name in fine if name not in numeric or ID_NAME.search(given[int(name)])):
        if counts[name] <= 2 * counts[key] and sample.n_unique({name, key}) < 1.1 * counts[name]:
            return None
    keys = table[key].cast(pl.Float64).to_numpy()
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True, equal_nan=False)
    return encode(firsts[codes]).codes


def _recurs(column: pl.Series) -> bool:
    """Whether the values repeat as those of units do: all a few times, and none all over."""
    counts = column.drop_nulls().unique_counts().to_numpy()
    return 0 < _ROWS_PER_UNIT * len(counts) <= len(column) and counts.max() < len(column) / 5


def _fixes_another(values: Floats, key: int) -> bool:
    """Whether rows that agree in the column ``key`` agree in another, which jumps as it rises."""
    order = np.argsort(values[:, key], kind="stable")
    _, starts, sizes = np.unique(values[order, key], return_index=True, return_counts=True)
    starts = starts[sizes > 1][:_MOST_PAIRS]
    if len(starts) < FEWEST_UNITS:
        return False
    first, second = values[order[starts]], values[order[starts + 1]]
    for trait in first[:, (first == second).mean(axis=0) > _AGREEMENT].T:
        distinct, ranks = np.unique(trait, return_inverse=True)
        if len(distinct) >= min(len(trait) / 2, FEWEST_UNITS) and _jumps(ranks):
            ties = np.random.default_rng(0).random(len(ranks))
            if _jumps(np.lexsort([ties, ranks])):  # nor is the key a function of the other
                return True
    return False


def _jumps(ranks: Indices) -> bool:
    """Von Neumann's ratio is 2 for values in random order, and near 0 for a smooth curve."""
    return bool(np.mean(np.diff(ranks) ** 2) > 0.5 * np.var(ranks))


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


def mean_error(values: Floats, weights: Floats, units: Indices) -> float:
    """The standard error of a weighted mean, where the rows of a unit count as one draw."""
    deviations = weights * (values - np.average(values, weights=weights))
    return float(np.linalg.norm(np.bincount(units, deviations)) / weights.sum())
