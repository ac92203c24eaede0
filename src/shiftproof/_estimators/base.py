"""What passes between a linear estimator and the method that fits it."""

from dataclasses import dataclass

from .._groups import Groups
from .._losses.base import Targets
from .._solvers.results import LinearFit as LinearFit
from .._solvers.results import Settings as Settings
from .._typing import Floats, Labels, Matrix


@dataclass(frozen=True)
class TrainingSet:
    """Validated rows, all of positive weight.

    ``X`` is dense or CSR, in float32 or float64. ``y`` holds floats, or codes into ``classes``.
    ``groups`` is None when every row stands alone.
    """

    X: Matrix
    y: Targets
    weights: Floats | None
    groups: Groups | None
    classes: Labels | None
