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
from distributed import get_client, get_worker

from .._data.alignment import index_mismatch
from .._errors import InputError
from .._solvers.data import Held, is_dask
from .._spelling import spelling_as_here

T = TypeVar("T")

NO_ROWS = "X has no rows of positive weight. Pass at least one."

_FAN_IN = 8
_LIBRARY_BYTES = 4e8  # what Python and the libraries take of a worker's memory
_WAIT = 300  # seconds for a first worker, which may be restarting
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


class _Reread(Held):
    """Rows that are too many to keep, and are read again whenever they are needed."""


@dataclass(frozen=True)
class _Derived(Held):
    """Kept results of `_Reread` rows. A task that reads those anyway recomputes the ``recipe``.

    That costs less than the reading, and the task can then run on any worker without fetching them.
    """

    recipe: Held


class ClusterData:
    """The ``Data`` of a Dask scheduler. Anything lost with a worker is computed again."""

    def plan(self, function: Callable[..., Any], *args: Any) -> Held:
        """Results that are computed anew whenever they are needed."""
        if any(isinstance(arg, _Reread) for arg in args):
            args = tuple(arg.recipe if isinstance(arg, _Derived) else arg for arg in args)
        held = tuple(i for i, arg in enumerate(args) if isinstance(arg, Held))
        shared = tuple(None if i in held else arg for i, arg in enumerate(args))
        task = _Call(spelling_as_here(function), shared, held)
        call = dask.delayed(task.__call__, pure=False, traverse=False)
        return Held([call(*row) for row in zip(*(args[i].parts for i in held), strict=True)])

    def keep(self, function: Callable[..., Any], *args: Any, nbytes: float = 0) -> Held:
        planned = self.plan(function, *args)
        if nbytes and nbytes > _ROOM * _memory():
            return _Reread(planned.parts)
        kept = list(dask.persist(*planned.parts))
        if any(isinstance(arg, _Reread) for arg in args):
            return _Derived(kept, planned)
        return Held(kept)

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
        return self.compute(self.plan(function, *args))

    def gather(self, function: Callable[..., T], planned: Held, *args: Any) -> T:
        """``function(all the planned results, *args)``, as one task on one worker."""
        task = _Call(spelling_as_here(function), (None, *args), held=(0,))
        call = dask.delayed(task.__call__, pure=False, traverse=False)
        # Scattering the arguments instead, as Dask's warning advises, loses them with a worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"}):
            result: T = call(planned.parts).compute()
        return result

    def compute(self, planned: Held) -> list[Any]:
        """The planned results, which should be small."""
        return list(dask.compute(*planned.parts))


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


def column_header(X: Any) -> Any:
    """An empty array or frame with the columns of ``X``."""
    if isinstance(X, da.Array):
        if X.ndim != 2 or np.isnan(X.shape[1]):
            raise InputError(f"X has shape {X.shape}. Pass a table of rows and known columns.")
        return np.empty((0, X.shape[1]))
    import pandas as pd

    return pd.DataFrame(columns=X.columns)


def is_weightless(X: Any, y: Any, *weights: Any) -> bool:
    """Whether a partition has no rows, or one of its ``weights`` is zero throughout."""
    is_empty = X.shape[0] == 0 == len(y)
    return is_empty or any(column is not None and not np.any(column) for column in weights)


def _split(collection: Any) -> Held:
    """The partitions, with all columns in each.

    Optimising would rename a shuffle, which the other collections then could not share. It would
    also fuse the files of a narrow column into fewer partitions than a wide one's.
    """
    if isinstance(collection, da.Array):
        collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return Held(list(collection.to_delayed(optimize_graph=False).ravel()))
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


def _sum(parts: list[Any]) -> Any:
    return reduce(add, parts)


def _memory() -> float:
    """The workers' combined memory limit, or without a cluster this machine's free memory."""
    limits = _worker_limits()
    return float(psutil.virtual_memory().available if limits is None else sum(limits.values()))


def _worker_limits() -> dict[str, float] | None:
    """Each worker's memory limit by its address, or None without a cluster."""
    try:
        client = get_client()
    except ValueError:
        return None
    try:
        client.wait_for_workers(1, timeout=_WAIT)
    except TimeoutError as error:
        raise InputError(f"The cluster has had no worker for {_WAIT} s. Start some.") from error
    workers = client.scheduler_info(n_workers=-1)["workers"]
    return {address: worker["memory_limit"] or np.inf for address, worker in workers.items()}


def worker_room() -> float:
    """The bytes that the smallest worker may fill with the rows of one task."""
    limits = _worker_limits()
    least = _memory() if limits is None else min(limits.values())
    if least == np.inf:  # workers without a limit are taken to share a machine like this one
        least = psutil.virtual_memory().total / len(limits or ())
    return float(np.clip((least - _LIBRARY_BYTES) / 2, _ROOM * least / 4, _ROOM * least))


def threads_here() -> int:
    """The threads of the worker that runs this task, or zero for OpenMP's default."""
    try:
        return int(get_worker().state.nthreads)
    except ValueError:
        return 0
