"""Partitions that each hold several arrays, as one Dask array for each."""

from typing import Any

import dask
import dask.array as da
import numpy as np

from .._errors import InputError
from .._solvers.data import Held


def as_arrays(parts: Held) -> dict[str, Any]:
    """One Dask array for each name in the parts, which are dicts of arrays or are empty.

    The first part that has any arrays is computed now, for their shapes and types.
    """
    described = (dask.delayed(_describe, pure=False)(part).compute() for part in parts.parts)
    if not (examples := next(filter(None, described), None)):
        raise InputError("There are too few rows to share out. Work on them in memory.")
    pick = dask.delayed(_pick, pure=False)
    arrays = {}
    for name, (shape, dtype) in examples.items():
        blocks = [
            da.from_delayed(pick(part, name, shape, dtype), (np.nan, *shape), dtype=dtype)
            for part in parts.parts
        ]
        arrays[name] = da.concatenate(blocks)
    return arrays


def _pick(arrays: dict[str, Any], name: str, shape: tuple[int, ...], dtype: Any) -> Any:
    return arrays[name] if arrays else np.empty((0, *shape), dtype)


def _describe(arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: (array.shape[1:], array.dtype) for name, array in arrays.items()}
