"""One root search for every shift, free of branches so that it runs in batches and on a GPU."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from .._typing import Array, Namespace

State = TypeVar("State")

_NEWTON_STEPS = 12
_MAX_STEPS = 200

# The array namespace of single numbers, on which NumPy's own functions are ten times slower.
SCALARS: Any = SimpleNamespace(
    where=lambda condition, a, b: a if condition else b, abs=abs, log=np.log, all=bool
)


def find_root(
    xp: Namespace,
    equation: Callable[[Array], tuple[Array, Array, State]],
    start: Array,
    bracket: tuple[Array, Array],
    *,
    tolerance: float,
    max_step: float = np.inf,
) -> tuple[Array, State]:
    """Solve an increasing equation by Newton's method, kept inside a shrinking bracket.

    ``equation(x)`` returns the value, the slope and any by-product, which is returned with the
    root. Without a root in the bracket, the nearer end is returned. NumPy arrays stop at
    ``tolerance``. Others take a fixed number of steps, since a test would stall the device.
    """
    x = start
    low, high = bracket
    eager = xp is np
    if eager and np.ndim(start) == 0:
        xp = SCALARS
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for count in range(1, 1 + (_MAX_STEPS if eager else _NEWTON_STEPS)):
            value, slope, state = equation(x)
            root = x
            below = value < 0
            low, high = xp.where(below, x, low), xp.where(below, high, x)
            step = xp.abs(value / slope)
            step = xp.where(step < max_step, step, max_step)
            newton = xp.where(below, x + step, x - step)
            done = (value == 0) | (step <= tolerance) | (high - low <= tolerance)
            if eager and xp.all(done):
                break
            # Newton's method creeps along exponential tails, so later steps alternate.
            trusted = (newton > low) & (newton < high) & (count < _NEWTON_STEPS or count % 2 == 0)
            x = xp.where(done, x, xp.where(trusted, newton, (low + high) / 2))
    return root, state
