"""How solvers reach the rows: they send functions, and get sums back."""

from collections.abc import Callable
from dataclasses import dataclass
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


class LocalData:
    """All rows in this process, as a single partition."""

    def keep(self, function: Callable[..., Any], *args: Any, nbytes: float = 0) -> Held:
        return Held(self.collect(function, *args))

    def total(self, function: Callable[..., T], *args: Any) -> T:
        return function(*(arg.parts[0] if isinstance(arg, Held) else arg for arg in args))

    def collect(self, function: Callable[..., T], *args: Any) -> list[T]:
        return [self.total(function, *args)]
