"""The results of partitions, as lazy Dask arrays."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from .._errors import InputError
from .._solvers.data import Held
from .cluster import ClusterData


def as_array(parts: Held, empty: Any, sizes: Sequence[float] | None = None) -> Any:
    """One Dask array of the parts, which are like ``empty`` but have so many rows."""
    blocks = [
        da.from_delayed(part, (size, *empty.shape[1:]), meta=empty)
        for part, size in zip(parts.parts, sizes or [np.nan] * len(parts.parts), strict=True)
    ]
    return da.concatenate(blocks)


def as_arrays(parts: Held) -> dict[str, Any]:
    """One Dask array for each name in the parts, which are dicts of arrays or are empty.

    The first part that has any arrays is computed now, for their shapes and types.
    """
    if (examples := first_result(ClusterData().plan(_emptied, parts))) is None:
        raise InputError("There are too few rows to share out. Work on them in memory.")
    arrays = {}
    for name, empty in examples.items():
        arrays[name] = as_array(ClusterData().plan(_pick, parts, name, empty), empty)
    return arrays


def first_result(planned: Held) -> Any:
    """The first of the results that is not None. Later ones are not computed."""
    results = (part.compute() for part in planned.parts)
    return next((result for result in results if result is not None), None)


def _pick(arrays: dict[str, Any], name: str, empty: Any) -> Any:
    return arrays.get(name, empty)


def _emptied(arrays: dict[str, Any]) -> dict[str, Any] | None:
    return {name: np.empty((0, *x.shape[1:]), x.dtype) for name, x in arrays.items()} or None
