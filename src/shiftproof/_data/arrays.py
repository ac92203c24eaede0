"""Counting and selecting the rows of arrays, lists and frames alike."""

from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Indices
from .tensors import is_tensor


def take(data: Any, rows: Indices) -> Any:
    """Some rows of an array, list, sparse matrix or frame. ``None`` stays ``None``."""
    if data is None:
        return None
    if sparse.issparse(data):
        return as_csr(data)[rows]
    rows = np.asarray(rows)
    if rows.dtype == bool:  # a user's splitter may give masks
        rows = np.flatnonzero(rows)
    if isinstance(data, list | tuple | range):
        return [data[row] for row in rows]
    if isinstance(data, np.ndarray) or is_tensor(data) or not hasattr(data, "take"):
        return data[rows]
    return data.take(rows)  # pandas and Arrow


def as_csr(matrix: Any) -> Any:
    """A sparse matrix as compiled code expects it: by rows, without duplicates, in 32 bits."""
    csr = matrix.tocsr()
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    if csr.indices.dtype != np.int32 and max(csr.nnz, *csr.shape) < 2**31:
        indices, starts = sparse.safely_cast_index_arrays(csr, np.int32)
        csr = type(csr)((csr.data, indices, starts), shape=csr.shape)
    return csr


def count_rows(data: Any) -> int | None:
    """The length of an array, list or frame, and ``None`` for anything else."""
    if shape := getattr(data, "shape", None):
        return int(shape[0])
    is_column = isinstance(data, list | tuple | range) or hasattr(data, "to_pylist")  # or Arrow's
    return len(data) if is_column else None


def slices(stop: int, step: int, start: int = 0) -> list[slice]:
    """Consecutive slices of at most ``step`` items, from ``start`` to ``stop``."""
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]
