"""Counting and selecting the rows of arrays, lists and frames alike."""

from typing import Any

from sklearn.utils import _safe_indexing  # documented as public, despite its name

from .._typing import Indices


def take(data: Any, rows: Indices) -> Any:
    """Some rows of an array, list, sparse matrix or frame. ``None`` stays ``None``."""
    return None if data is None else _safe_indexing(data, rows)


def count_rows(data: Any) -> int | None:
    """The length of an array, list or frame, and ``None`` for anything else."""
    if shape := getattr(data, "shape", None):
        return int(shape[0])
    return len(data) if isinstance(data, list | tuple) else None
