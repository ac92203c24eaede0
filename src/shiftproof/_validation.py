"""Checks of scalars and weights, made once at the public boundary."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from ._errors import InputError
from ._typing import Floats


def check_number(
    value: object,
    name: str,
    *,
    low: float = 0.0,
    high: float = math.inf,
    exclusive: bool = False,
) -> float:
    """Return ``value`` as a finite float in [low, high], or in (low, high) if ``exclusive``."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and (low < number < high if exclusive else low <= number <= high):
            return number
    expected = f"above {low:g}" if exclusive else f"of at least {low:g}"
    if high < math.inf:
        expected += f" and {'below' if exclusive else 'at most'} {high:g}"
    raise _invalid(name, value, f"a finite number {expected}")


def check_confidence(value: object) -> float:
    """Return the level of an interval, between 0 and 1."""
    return check_number(value, "confidence", high=1.0, exclusive=True)


def check_count(value: object, name: str, *, low: int = 1) -> int:
    """Return ``value`` as an integer of at least ``low``."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= low:
        return int(value)
    raise _invalid(name, value, f"a whole number of at least {low}")


def check_choice(value: object, name: str, choices: Collection[str]) -> str:
    """Return ``value`` if it is one of ``choices``."""
    if isinstance(value, str) and value in choices:
        return value
    raise _invalid(name, value, f"one of {', '.join(map(repr, choices))}")


def check_vector(values: Any, name: str, *, size: int | None = None) -> Floats:
    """Return ``values`` as a finite one-dimensional float array, without a copy if possible."""
    try:
        vector = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only ({error}). Convert it first.") from error
    if vector.ndim != 1 or vector.size == 0 or size not in (None, vector.size):
        expected = "a list of numbers" if size is None else f"{size} numbers, one per row"
        raise InputError(f"{name} has shape {vector.shape}. Pass {expected}.")
    if bad := vector.size - np.count_nonzero(np.isfinite(vector)):
        raise InputError(f"{name} has {bad} NaN or infinite values. Fill them or drop their rows.")
    return vector


def check_weights(weights: Any, size: int, name: str = "sample_weight") -> Floats | None:
    """Return non-negative weights with a positive sum. ``None`` stays ``None``."""
    if weights is None:
        return None
    if isinstance(weights, Real):
        weights = np.full(size, weights)
    vector = check_vector(weights, name, size=size)
    if vector.min() < 0:
        raise InputError(f"{name} holds {vector.min():g}. Pass values that are not negative.")
    if vector.max() == 0:
        raise InputError(f"{name} is zero for all rows. Give at least one a weight above zero.")
    return vector


def _invalid(name: str, value: object, expected: str) -> InputError:
    """The error for a bad value. ``name`` is an argument's name, or a spelling from `option`."""
    return InputError(f"{name.removesuffix('=')}={value!r} is not valid. Pass {expected}.")


def as_mix(weights: Any, size: int, name: str) -> Floats:
    """Check weights and scale them to sum to one. ``None`` is the uniform mix."""
    checked = check_weights(weights, size, name)
    return np.full(size, 1 / size) if checked is None else checked / checked.sum()
