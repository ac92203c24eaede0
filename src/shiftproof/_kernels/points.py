"""Points as kernels see them: checked rows, with labels that must match."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._errors import InputError
from .._typing import Floats, Indices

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
