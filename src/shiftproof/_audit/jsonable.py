"""Figures as the types of JSON."""

import math
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from .._shifts.base import Shift


def jsonable(value: Any) -> Any:
    """Convert to the types of JSON. An infinite or undefined number becomes ``None``."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if is_dataclass(value) and not isinstance(value, Shift):
        value = vars(value)
    if isinstance(value, dict):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
