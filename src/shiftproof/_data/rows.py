"""The rows of a problem: features, targets and all that is known of each row besides."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._errors import InputError
from .._typing import Floats, Indices, Labels
from .._validation import check_weights
from .alignment import check_indexes
from .arrays import count_rows, take
from .exposure import check_exposure
from .instants import Instants, time_order
from .labels import as_column
from .units import find_units


@dataclass(frozen=True)
class Rows:
    """Features and targets, with the per-row arguments of ``fit`` under their own names."""

    X: Any
    y: Labels
    sample_weight: Floats | None = None
    sample_group: Any = None
    groups: Any = None
    time: Any = None
    sample_unit: Any = None
    exposure: Floats | None = None  # with one, y is a rate and the weights include it

    @classmethod
    def checked(cls, X: Any, y: Any, sample_weight: Any = None, **labels: Any) -> Self:
        """Check a caller's arguments. ``labels`` are the other fields."""
        from sklearn.utils import column_or_1d, indexable

        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None.")
        check_indexes(X=X, y=y, sample_weight=sample_weight, **labels)
        (X,) = indexable(X)
        if np.asarray(y).ndim == 2:
            y = column_or_1d(y, warn=True)
        y = as_column(y, "y", size=count_rows(X) or len(X))
        if y.dtype.kind == "c":
            raise InputError("y holds complex numbers. Complex data not supported.")
        for name, column in labels.items():
            if (size := count_rows(column)) not in (None, len(y)):
                raise InputError(
                    f"{name} has {size} entries, but there are {len(y)} rows. "
                    "Pass one label per row."
                )
        return cls(X, y, check_weights(sample_weight, len(y)), **labels)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def instants(self) -> Instants:
        """The distinct times, earliest first. Without ``time``, the rows are in time order."""
        return time_order(len(self) if self.time is None else self.time, len(self))

    @cached_property
    def units(self) -> Indices | None:
        """A code for each row, shared by the rows of a unit and by copies of a row.

        Later periods and other domains hold the units that they will hold in use, so with those
        no unit is inferred.
        """
        return find_units(self.X, self.sample_unit, len(self), infer=not self.has_environments)

    @property
    def weights(self) -> Floats:
        """``sample_weight``, or else ones."""
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    @property
    def has_environments(self) -> bool:
        return self.time is not None or self.groups is not None

    def with_exposure(self, exposure: Any) -> Self:
        """The rows with a caller's ``exposure``, if there is one."""
        if exposure is None:
            return self
        return replace(self, exposure=check_exposure(exposure, len(self)))

    def take(self, rows: Indices) -> Self:
        """Some of the rows."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.time is not None:
            # Some rows alone might not show the order of labels such as month names.
            columns["time"] = self.instants.codes
        return replace(self, **{name: take(column, rows) for name, column in columns.items()})

    def take_dated(self, rows: Indices) -> Self:
        """Some of the rows, with their times as they were given."""
        return replace(replace(self, time=None).take(rows), time=take(self.time, rows))
