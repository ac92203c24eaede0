"""Counting and selecting the rows of arrays, lists and frames alike."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing  # documented as public, despite its name

from .._typing import Indices


def take(data: Any, rows: Indices) -> Any:
    """Some rows of an array, list, sparse matrix or frame. ``None`` stays ``None``."""
    if data is None:
        return None
    if sparse.issparse(data):
        return as_csr(data)[rows]
    if hasattr(data, "take") and not hasattr(data, "iloc") and len(np.shape(data)) == 1:
        return data.take(rows)  # also pandas' indexes and extension arrays
    return _safe_indexing(data, rows)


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
