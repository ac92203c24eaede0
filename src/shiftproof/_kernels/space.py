"""From a user's rows and targets to a kernel's points, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.groups import positions
from .._errors import InputError
from .._typing import Floats, Indices, Labels
from .._validation import check_vector
from .points import Points, check_points


@dataclass(frozen=True, eq=False)
class Space:
    """How a user's rows and targets become the points that a kernel sees.

    With ``classes``, targets are labels. With ``target_scale``, they are standardised into a last
    coordinate. With neither, there are no targets.
    """

    columns: int
    classes: Labels | None = None
    target_centre: float = 0.0
    target_scale: float | None = None

    @property
    def has_targets(self) -> bool:
        return self.classes is not None or self.target_scale is not None

    def encode(self, X: Any, y: Any, names: tuple[str, str] = ("X", "y")) -> Points:
        """Check rows and their targets, whose argument ``names`` appear in errors."""
        rows = check_points(X, names[0], columns=self.columns)
        if (y is None) == self.has_targets:
            raise InputError(
                f"{names[1]} is missing. Pass one label or target for each row of {names[0]}."
                if y is None
                else f"{names[1]} was given, but these points have no targets. Leave it out."
            )
        if self.classes is not None:
            return Points(rows, class_codes(self.classes, y, len(rows), names[1]))
        if self.target_scale is None:
            return Points(rows)
        targets = check_vector(y, names[1], size=len(rows))
        return Points(np.column_stack([rows, (targets - self.target_centre) / self.target_scale]))

    def decode(self, points: Points) -> tuple[Floats, Any]:
        """The rows and their targets: class codes, numbers or None."""
        rows = points.coordinates[:, : self.columns]
        if self.target_scale is None:
            return rows, points.labels
        return rows, points.coordinates[:, -1] * self.target_scale + self.target_centre


def class_codes(classes: Labels, y: Any, size: int, name: str) -> Indices:
    """The position of each of ``size`` labels among the ``classes``."""
    labels = np.ravel(y)
    known = classes.tolist()
    if len(labels) != size or not set(known) >= set(labels.tolist()):
        raise InputError(f"{name} must hold {size} labels, each among {known}.")
    return positions(labels, classes)
