"""Points as kernels see them, and the way to them from a user's rows and targets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._data.groups import positions
from .._errors import InputError
from .._typing import Floats, Indices, Labels
from .._validation import check_vector

_MAX_DENSE_CELLS = 250_000_000


@dataclass(frozen=True, eq=False)
class Points:
    """Rows of coordinates. With ``labels``, the kernel is zero between rows whose labels differ."""

    coordinates: Floats
    labels: Indices | None = None

    def __len__(self) -> int:
        return len(self.coordinates)

    def __getitem__(self, rows: Any) -> "Points":
        return Points(self.coordinates[rows], None if self.labels is None else self.labels[rows])

    def by_label(self) -> dict[int, Indices]:
        """The rows of each label. Points without labels all count as label 0."""
        if self.labels is None:
            return {0: np.arange(len(self))}
        # NumPy sorts small integers in linear time.
        order = np.argsort(self.labels.astype(np.min_scalar_type(self.labels.max())), kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(self.labels))[:-1])
        return {label: rows for label, rows in enumerate(parts) if len(rows)}

    def join(self, other: "Points") -> "Points":
        """These rows followed by the other's."""
        coordinates = np.concatenate([self.coordinates, other.coordinates])
        if self.labels is None or other.labels is None:
            return Points(coordinates)
        return Points(coordinates, np.concatenate([self.labels, other.labels]))


def check_points(values: Any, name: str, *, columns: int | None = None) -> Floats:
    """Return ``values`` as finite dense rows. A flat sequence is one number per point."""
    if sparse.issparse(values):
        if values.shape[0] * values.shape[1] > _MAX_DENSE_CELLS:
            raise InputError(
                f"{name} is sparse with shape {values.shape}, too large for kernel methods, which "
                "hold it densely. Reduce the columns first, for example with TruncatedSVD."
            )
        values = values.toarray()
    try:
        points = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must hold numbers only ({error}). Encode it first, for example with "
            "shiftproof.TableEncoder."
        ) from error
    if points.ndim == 1:
        points = points[:, None]
    if points.ndim != 2 or points.size == 0 or columns not in (None, points.shape[1]):
        width = "" if columns is None else f" of {columns} number{'s' * (columns > 1)}"
        raise InputError(f"{name} has shape {np.shape(values)}. Pass one row{width} per point.")
    if bad := points.size - np.count_nonzero(np.isfinite(points)):
        raise InputError(f"{name} has {bad} NaN or infinite values. Fill them or drop their rows.")
    return points


def as_generator(random_state: Any) -> np.random.Generator:
    """A generator from a seed, ``None``, a generator or a legacy ``RandomState``."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state={random_state!r} is not valid. Pass a whole number or None."
        ) from error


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
