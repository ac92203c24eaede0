"""Rows in memory, as a shift takes them."""

from dataclasses import dataclass
from typing import Any

from .._data.groups import Groups
from .._kernels.factors import Nystrom
from .._typing import Floats, Labels, Matrix
from .._validation import as_mix


@dataclass(frozen=True)
class Sample:
    """Checked rows of positive weight. An audit may lack ``X`` or ``y``.

    ``y`` holds floats, or codes into ``classes``. ``groups`` says which rows shift together, and is
    None when every row stands alone. In a kernel model, ``X`` holds the features that ``basis``
    makes of the ``inputs``.
    """

    X: Matrix
    y: Any
    weights: Floats | None = None
    groups: Groups | None = None
    classes: Labels | None = None
    inputs: Matrix = None
    basis: Nystrom | None = None

    @property
    def columns(self) -> Matrix:
        """The user's own columns, by which a shift compares rows."""
        return self.X if self.inputs is None else self.inputs

    def design(self, points: Floats) -> Floats:
        """What the coefficients multiply at other values of those columns."""
        return points if self.basis is None else self.basis.design(points)

    def __len__(self) -> int:
        codes = None if self.groups is None else self.groups.codes
        columns = [column for column in (self.y, self.weights, codes) if column is not None]
        return len(columns[0]) if columns else int(self.X.shape[0])

    @property
    def shares(self) -> Floats:
        """The observed mix of the groups, or else of the rows."""
        if self.groups is None:
            return as_mix(self.weights, len(self), "sample_weight")
        return self.groups.shares(self.weights)

    @property
    def class_groups(self) -> Groups | None:
        """The rows by class."""
        return None if self.classes is None else Groups(self.classes, self.y)
