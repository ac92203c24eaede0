"""Dask collections as partitions that stay on their workers. Dask does all the scheduling."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from numbers import Real
from operator import add
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import get_client

from .._data.alignment import index_mismatch
from .._errors import InputError
from .._solvers.data import Held, is_dask
from .._spelling import spelling_as_here

T = TypeVar("T")

_FAN_IN = 8
_ROOM = 0.3  # the share of memory that the rows may keep; sorting and scoring them need more


@dataclass(frozen=True)
class _Call:
    """A function with its shared arguments, hidden from Dask's search for collections."""

    function: Callable[..., Any]
    shared: tuple[Any, ...]
    held: tuple[int, ...]

    def __call__(self, *values: Any) -> Any:
        args = list(self.shared)
        for position, value in zip(self.held, values, strict=True):
            args[position] = value
        return self.function(*args)


class ClusterData:
    """The ``Data`` of a Dask scheduler. Anything lost with a worker is computed again."""

    def plan(self, function: Callable[..., Any], *args: Any) -> Held:
        """Results that are computed anew whenever they are needed."""
        held = tuple(i for i, arg in enumerate(args) if isinstance(arg, Held))
        shared = tuple(None if i in held else arg for i, arg in enumerate(args))
        task = _Call(spelling_as_here(function), shared, held)
        call = dask.delayed(task.__call__, pure=False, traverse=False)
        return Held([call(*row) for row in zip(*(args[i].parts for i in held), strict=True)])

    def keep(self, function: Callable[..., Any], *args: Any, nbytes: float = 0) -> Held:
        planned = self.plan(function, *args)
        if nbytes and nbytes > _ROOM * _memory():
            return planned
        return Held(list(dask.persist(*planned.parts)))

    def total(self, function: Callable[..., T], *args: Any) -> T:
        total: T = self.merge(_sum, function, *args)
        return total

    def merge(self, combine: Callable[[list[T]], T], function: Callable[..., T], *args: Any) -> T:
        """The results, combined on the workers a few at a time."""
        parts = self.plan(function, *args).parts
        task = dask.delayed(combine, pure=False)
        while len(parts) > 1:
            parts = [task(parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
        result: T = parts[0].compute()
        return result

    def collect(self, function: Callable[..., T], *args: Any) -> list[T]:
        return list(dask.compute(*self.plan(function, *args).parts))


def align(**columns: Any) -> list[Held | None]:
    """Cut each argument into the partitions of the first that is a Dask collection."""
    name, first = next(item for item in columns.items() if is_dask(item[1]))
    count = _count(first)
    sizes = first.chunks[0] if isinstance(first, da.Array) and _is_sized(first) else None
    reference = _split(first)
    aligned: list[Held | None] = []
    for other, column in columns.items():
        if column is None:
            aligned.append(None)
            continue
        if isinstance(column, Real):  # one weight for all rows
            aligned.append(ClusterData().plan(_repeated, column, reference))
            continue
        sized = not is_dask(column) or (isinstance(column, da.Array) and _is_sized(column))
        if sized:
            sizes = sizes or ClusterData().collect(_length, reference)
            if _length(column) != sum(sizes):
                raise InputError(
                    f"{other} has {_length(column)} rows, but {name} has {sum(sizes)}."
                )
            column = column if is_dask(column) else np.asarray(column)
            column = da.asarray(column, chunks=-1).rechunk({0: tuple(sizes)})
        if _count(column) != count:
            raise InputError(
                f"{other} has {_count(column)} partitions, but {name} has {count}. Take both from "
                "one frame, or convert them with to_dask_array(lengths=True)."
            )
        parts = _split(column)
        if _shuffled_apart(parts, reference):
            raise InputError(
                f"{other} and {name} do not come from the same shuffle or merge, which orders rows "
                "differently each time it runs. Take both from one frame without converting them, "
                "or persist that frame first."
            )
        if column is not first and hasattr(column, "index") and hasattr(first, "index"):
            parts = ClusterData().plan(_in_same_order, other, name, parts, reference)
        aligned.append(parts)
    return aligned


def map_rows(function: Callable[[Any], Any], X: Any, example: Any) -> Any:
    """A lazy array of ``function`` on each partition. ``example`` is one of its results."""
    empty = example[:0]
    results = ClusterData().plan(_unless_empty, function, empty, _split(X)).parts
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(results)
    blocks = [
        da.from_delayed(result, (size, *empty.shape[1:]), meta=empty)
        for result, size in zip(results, sizes, strict=True)
    ]
    return da.concatenate(blocks)


def column_header(X: Any) -> Any:
    """No rows, but the columns of ``X``."""
    if isinstance(X, da.Array):
        if X.ndim != 2 or np.isnan(X.shape[1]):
            raise InputError(f"X has shape {X.shape}. Pass a table of rows and known columns.")
        return np.empty((0, X.shape[1]))
    import pandas as pd

    return pd.DataFrame(columns=X.columns)


def _split(collection: Any) -> Held:
    if isinstance(collection, da.Array):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        # Optimising would rename a shuffle, which the other collections then could not share.
        is_shuffled = any("shuffle" in str(key) for key in whole_rows.__dask_graph__())
        return Held(list(whole_rows.to_delayed(optimize_graph=not is_shuffled).ravel()))
    # Optimising would fuse the files of a narrow column into fewer partitions than a wide one's.
    return Held(list(collection.to_delayed(optimize_graph=False)))


def _shuffled_apart(first: Held, second: Held) -> bool:
    """Whether only one of two collections comes out of some shuffle that orders rows by arrival.

    Dask tells that only by the names of its tasks. Such a shuffle waits at a barrier. One on disk
    gets a new barrier in each graph, but keeps the name of its output.
    """
    graphs = (held.parts[0].__dask_graph__() for held in (first, second))
    ours, theirs = ({str(k[0] if isinstance(k, tuple) else k) for k in graph} for graph in graphs)
    shares_disk_shuffle = any("diskshuffle-" in name for name in ours & theirs)
    signs = ("diskshuffle-", "shuffle-barrier-") if shares_disk_shuffle else ("barrier-",)
    return any(sign in name for name in ours ^ theirs for sign in signs)


def _in_same_order(name: str, other_name: str, part: Any, other_part: Any) -> Any:
    if (problem := index_mismatch(**{other_name: other_part, name: part})) is not None:
        raise InputError(problem)
    return part


def _repeated(value: float, rows: Any) -> Any:
    return np.full(_length(rows), value)


def _count(collection: Any) -> int:
    return int(
        collection.numblocks[0] if isinstance(collection, da.Array) else collection.npartitions
    )


def _is_sized(array: Any) -> bool:
    return not np.isnan(array.shape[0])


def _length(rows: Any) -> int:
    return int(rows.shape[0]) if hasattr(rows, "shape") else len(rows)


def _unless_empty(function: Callable[[Any], Any], empty: Any, X: Any) -> Any:
    return function(X) if _length(X) else empty


def _sum(parts: list[Any]) -> Any:
    return reduce(add, parts)


def _memory() -> float:
    """The workers' combined memory limit, or without a cluster this machine's free memory."""
    try:
        workers = get_client().scheduler_info(n_workers=-1)["workers"].values()
    except ValueError:
        return float(psutil.virtual_memory().available)
    return float(sum(worker["memory_limit"] or np.inf for worker in workers))
