"""How solvers reach the rows: they send functions, and get sums back."""

import operator
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import reduce
from itertools import repeat
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Held:
    """One value per partition, left where that partition lives."""

    parts: list[Any]


class Data(Protocol):
    """Runs a function once per partition. :class:`Held` arguments give that partition's value."""

    def keep(self, function: Callable[..., Any], *args: Any, nbytes: float = 0) -> Held:
        """Leave the results with the partitions. If ``nbytes`` is too much, recompute on demand."""

    def total(self, function: Callable[..., T], *args: Any) -> T:
        """The sum of the results."""

    def collect(self, function: Callable[..., T], *args: Any) -> list[T]:
        """The results, which should be small."""


class Sized:
    """A record that counts its arrays in its size, by which Dask decides what not to move."""

    def __sizeof__(self) -> int:
        arrays = [getattr(v, "data", v) if hasattr(v, "nnz") else v for v in vars(self).values()]
        return sum(getattr(array, "nbytes", 8) for array in arrays)


def is_dask(value: Any) -> bool:
    """Whether ``value`` is a Dask collection, without importing Dask."""
    return hasattr(value, "__dask_graph__")


@dataclass(frozen=True)
class LocalData:
    """Partitions in this process, on which ``threads`` work side by side if there are any.

    Sums are taken in the partitions' order, so they do not depend on the threads.
    """

    threads: Executor | None = None

    def keep(self, function: Callable[..., Any], *args: Any, nbytes: float = 0) -> Held:
        return Held(self.collect(function, *args))

    def total(self, function: Callable[..., T], *args: Any) -> T:
        return reduce(operator.add, self._results(function, args))

    def collect(self, function: Callable[..., T], *args: Any) -> list[T]:
        return list(self._results(function, args))

    def _results(self, function: Callable[..., T], args: tuple[Any, ...]) -> Iterator[T]:
        count = next(len(arg.parts) for arg in args if isinstance(arg, Held))
        columns = [arg.parts if isinstance(arg, Held) else repeat(arg) for arg in args]
        if self.threads is None or count == 1:
            return map(function, *columns)
        # The context holds NumPy's error state, which a thread does not inherit.
        contexts = [copy_context() for _ in range(count)]
        return self.threads.map(Context.run, contexts, repeat(function), *columns)
