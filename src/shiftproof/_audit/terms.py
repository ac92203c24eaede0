"""The terms on which a model is judged."""

from dataclasses import dataclass
from typing import Any

from .._losses.measure import Measure
from .._shifts.base import Shift


@dataclass(frozen=True, eq=False)
class Terms:
    """The options of `audit` that a model is also trained for, under the same names."""

    shift: Shift | str = "auto"
    by: str = "auto"
    loss: Measure | str = "auto"
    cost: Any = None
    pos_label: Any = None
    confidence: float = 0.95
