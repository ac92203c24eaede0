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

    def keep(self, function: Callable[..., Any], *args: Any) -> Held:
        """Leave the results with the partitions."""

    def total(self, function: Callable[..., T], *args: Any) -> T:
        """The sum of the results."""

    def collect(self, function: Callable[..., T], *args: Any) -> list[T]:
        """The results, which should be small."""


def arguments_of(partition: int, args: tuple[Any, ...]) -> list[Any]:
    """``args`` as one partition sees them."""
    return [arg.parts[partition] if isinstance(arg, Held) else arg for arg in args]


class LocalData:
    """All rows in this process, as a single partition."""

    def keep(self, function: Callable[..., Any], *args: Any) -> Held:
        return Held(self.collect(function, *args))

    def total(self, function: Callable[..., T], *args: Any) -> T:
        return function(*arguments_of(0, args))

    def collect(self, function: Callable[..., T], *args: Any) -> list[T]:
        return [self.total(function, *args)]
