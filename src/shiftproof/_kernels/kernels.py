"""Positive definite kernels, as immutable values, and the median heuristic for their bandwidths."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from .._data.alignment import in_column_order
from .._errors import InputError
from .._typing import Floats
from .._validation import check_count, check_number, check_weights
from .points import check_points

# Gives a new array of the kernel's values between a slice of some rows and a slice of others.
Blocks = Callable[[slice, slice], Floats]
_REMOTE = 1e3  # a squared distance from the centre, in bandwidths
# Two million pairs fix a median to about a percent.
_MEDIAN_ROWS = 2000


class Kernel(ABC):
    """A positive definite similarity between points.

    Kernels combine with ``+`` and ``*``, and scale by a positive number. For your own, subclass
    this and write ``matrix``, or pass a function of two arrays of rows wherever a kernel is taken.

    Examples
    --------
    >>> import shiftproof as sp
    >>> kernel = sp.Gaussian(bandwidth=2.0) + 0.5 * sp.Linear()
    >>> kernel([[0.0], [1.0]], [[1.0]]).round(3)
    array([[0.607],
           [1.5  ]])
    """

    @abstractmethod
    def matrix(self, A: Floats, B: Floats) -> Floats:
        """A new array of the values between each row of ``A`` and each row of ``B``, unchecked."""

    def diagonal(self, A: Floats) -> Floats:
        """The value between each row and itself."""
        blocks = np.array_split(A, len(A) // 64 + 1)
        return np.concatenate([self.matrix(block, block).diagonal() for block in blocks])

    def fit(self, points: Any, weights: Any = None) -> Self:
        """This kernel with every missing bandwidth set by the median heuristic."""
        return self

    def __call__(self, A: Any, B: Any = None) -> Floats:
        """The values between the rows of ``A`` and those of ``B``, by default ``A`` again."""
        left = check_points(A, "A")
        if B is None:
            return self.fit(left).matrix(left, left)
        right = check_points(in_column_order(B, A, "B"), "B", columns=left.shape[1])
        return self.fit(np.concatenate([left, right])).matrix(left, right)

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other)

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return Scaled(self, other) if isinstance(other, Real) else Product(self, as_kernel(other))

    __rmul__ = __mul__


@dataclass(frozen=True)
class Radial(Kernel):
    """A kernel that falls from 1 as a distance grows relative to ``bandwidth``."""

    metric: ClassVar[str]
    bandwidth: float | None = None

    def __post_init__(self) -> None:
        if self.bandwidth is not None:
            bandwidth = check_number(self.bandwidth, "bandwidth", exclusive=True)
            object.__setattr__(self, "bandwidth", bandwidth)

    def fit(self, points: Any, weights: Any = None) -> Self:
        if self.bandwidth is not None:
            return self
        rows = check_points(points, "points")
        median = median_distance(rows, check_weights(weights, len(rows), "weights"), self.metric)
        return replace(self, bandwidth=median)

    def diagonal(self, A: Floats) -> Floats:
        return np.ones(len(A))

    def _width(self) -> float:
        if self.bandwidth is None:
            raise InputError(f"{self} has no bandwidth yet. Pass one, or call fit(points) first.")
        return self.bandwidth


@dataclass(frozen=True)
class Gaussian(Radial):
    """The kernel exp(−‖x−z‖²/bandwidth).

    Parameters
    ----------
    bandwidth : float, optional
        In squared feature units: 2s² for a length scale s, or 1/gamma in scikit-learn's terms.
        By default the median squared distance between the points.

    Examples
    --------
    >>> import shiftproof as sp
    >>> sp.Gaussian().fit([0, 1, 2, 4])
    Gaussian(bandwidth=4.0)
    """

    metric: ClassVar[str] = "sqeuclidean"

    def matrix(self, A: Floats, B: Floats) -> Floats:
        return _gaussian_blocks(self._width(), A, B)(slice(None), slice(None))


def _gaussian_blocks(bandwidth: float, A: Floats, B: Floats) -> Blocks:
    """The blocks of the Gaussian kernel, from −‖a−b‖² = (a, ‖a‖², 1)·(2b, −1, −‖b‖²)."""
    from scipy.spatial.distance import cdist

    # Centring first keeps a common offset from cancelling the differences away.
    few = np.sort(B[:: len(B) // 32 + 1], axis=0)
    centre = (few[len(few) // 2] + few[(len(few) - 1) // 2]) / 2  # np.median is slow on so few
    same = A is B
    A, norms_a = _scaled(A, centre, bandwidth)
    B, norms_b = (A, norms_a) if same else _scaled(B, centre, bandwidth)
    left = np.empty((A.shape[1] + 2, len(A)))
    left[:-2] = A.T
    left[-2] = norms_a
    left[-1] = 1
    right = np.empty((B.shape[1] + 2, len(B)))
    np.multiply(B.T, 2, out=right[:-2])
    right[-2] = -1
    right[-1] = -norms_b
    # Rounding grows with the squared norms; pairs that are both remote need differences.
    has_remote = min(norms_a.max(), norms_b.max()) > _REMOTE

    def block(rows: slice, columns: slice) -> Floats:
        if has_remote and min(norms_a[rows].max(), norms_b[columns].max()) > _REMOTE:
            exponent = -cdist(A[rows], B[columns], "sqeuclidean")
        else:
            exponent = left[:, rows].T @ right[:, columns]
        return np.exp(exponent, out=exponent)  # type: ignore[no-any-return]

    return block


def _scaled(rows: Floats, centre: Floats, bandwidth: float) -> tuple[Floats, Floats]:
    """The rows from the centre in units of the length scale, and their squared norms."""
    is_tall = len(rows) > 500 * rows.shape[1]  # NumPy is slow along short rows
    scaled = np.subtract(rows, centre, dtype=np.float64, order="F" if is_tall else "K")
    scaled *= bandwidth**-0.5
    return scaled, np.einsum("ij,ij->i", scaled, scaled)


@dataclass(frozen=True)
class Laplacian(Radial):
    """The kernel exp(−‖x−z‖₁/bandwidth). For Euclidean distance use ``Matern(smoothness=0.5)``.

    Parameters
    ----------
    bandwidth : float, optional
        In feature units. By default the median city-block distance between the points.
    """

    metric: ClassVar[str] = "cityblock"

    def matrix(self, A: Floats, B: Floats) -> Floats:
        from scipy.spatial.distance import cdist

        exponent: Floats = cdist(A, B, self.metric) / -self._width()
        return np.exp(exponent, out=exponent)


@dataclass(frozen=True)
class Matern(Radial):
    """The Matérn kernel of the Euclidean distance, rougher than the Gaussian.

    Parameters
    ----------
    bandwidth : float, optional
        The length scale, in feature units. By default the median distance between the points.
    smoothness : {0.5, 1.5, 2.5}, default 1.5
        The order ν.
    """

    metric: ClassVar[str] = "euclidean"
    _: KW_ONLY
    smoothness: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.smoothness not in (0.5, 1.5, 2.5):
            raise InputError(
                f"smoothness={self.smoothness!r} is not valid. Pass 0.5, 1.5 or 2.5, or use "
                "Gaussian, which is the limit of large values."
            )

    def matrix(self, A: Floats, B: Floats) -> Floats:
        from scipy.spatial.distance import cdist

        r: Floats = cdist(A, B, self.metric) * (math.sqrt(2 * self.smoothness) / self._width())
        values = np.exp(-r)
        if self.smoothness > 0.5:
            values *= 1 + (r if self.smoothness == 1.5 else r * (1 + r / 3))
        return values


@dataclass(frozen=True)
class Linear(Kernel):
    """The kernel x·z, whose MMD is the distance between means."""

    def matrix(self, A: Floats, B: Floats) -> Floats:
        return A @ B.T


@dataclass(frozen=True)
class Polynomial(Kernel):
    """The kernel (scale·x·z + offset)^degree, whose MMD compares moments up to ``degree``."""

    degree: int = 2
    _: KW_ONLY
    offset: float = 1.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", check_count(self.degree, "degree"))
        object.__setattr__(self, "offset", check_number(self.offset, "offset"))
        object.__setattr__(self, "scale", check_number(self.scale, "scale", exclusive=True))

    def matrix(self, A: Floats, B: Floats) -> Floats:
        return (self.scale * A @ B.T + self.offset) ** self.degree


@dataclass(frozen=True)
class _Pair(Kernel):
    left: Kernel
    right: Kernel

    def __post_init__(self) -> None:
        object.__setattr__(self, "right", as_kernel(self.right))

    def fit(self, points: Any, weights: Any = None) -> Self:
        return type(self)(self.left.fit(points, weights), self.right.fit(points, weights))


@dataclass(frozen=True)
class Sum(_Pair):
    """The kernel ``left + right``."""

    def matrix(self, A: Floats, B: Floats) -> Floats:
        return self.left.matrix(A, B) + self.right.matrix(A, B)


@dataclass(frozen=True)
class Product(_Pair):
    """The kernel ``left * right``."""

    def matrix(self, A: Floats, B: Floats) -> Floats:
        return self.left.matrix(A, B) * self.right.matrix(A, B)


@dataclass(frozen=True)
class Scaled(Kernel):
    """The kernel ``factor * kernel``."""

    kernel: Kernel
    factor: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "factor", check_number(self.factor, "factor", exclusive=True))

    def fit(self, points: Any, weights: Any = None) -> Self:
        return replace(self, kernel=self.kernel.fit(points, weights))

    def matrix(self, A: Floats, B: Floats) -> Floats:
        return self.factor * self.kernel.matrix(A, B)


@dataclass(frozen=True)
class CustomKernel(Kernel):
    """A kernel from the user's function of two arrays of rows."""

    function: Callable[[Floats, Floats], Any]

    def fit(self, points: Any, weights: Any = None) -> Self:
        """Refuse a function that a few of the points show to be no kernel."""
        rows = check_points(points, "points")
        rows = rows[:: len(rows) // 100 + 1]
        gram = self.matrix(rows, rows)
        slack = 1e-8 * len(rows) * np.abs(gram).max()
        if np.abs(gram - gram.T).max() > slack or np.linalg.eigvalsh(gram)[0] < -slack:
            raise InputError(
                f"kernel={self.function!r} is not symmetric and positive definite on these "
                "points, so it defines no distance. Pass a similarity such as Gaussian()."
            )
        return self

    def matrix(self, A: Floats, B: Floats) -> Floats:
        values = np.array(self.function(A, B), dtype=np.float64)
        if values.shape != (len(A), len(B)) or not np.isfinite(values).all():
            raise InputError(
                f"kernel={self.function!r} returned shape {values.shape} for {len(A)} and "
                f"{len(B)} rows. Return one finite number for each pair of rows."
            )
        return values


def blocks_of(kernel: Kernel, A: Floats, B: Floats) -> Blocks:
    """The blocks of ``kernel.matrix(A, B)``, with the work that they share done once."""
    if type(kernel) is Gaussian:  # a subclass may have a matrix of its own
        return _gaussian_blocks(kernel._width(), A, B)
    if isinstance(kernel, Scaled):
        inner = blocks_of(kernel.kernel, A, B)
        return lambda rows, columns: kernel.factor * inner(rows, columns)
    if isinstance(kernel, Sum | Product):
        left = blocks_of(kernel.left, A, B)
        right = blocks_of(kernel.right, A, B)
        combine = np.add if isinstance(kernel, Sum) else np.multiply
        return lambda rows, columns: combine(left(rows, columns), right(rows, columns))
    return lambda rows, columns: kernel.matrix(A[rows], B[columns])


def as_kernel(kernel: object) -> Kernel:
    """Accept a kernel, a function of two arrays of rows, or ``None`` for the Gaussian."""
    if kernel is None:
        return Gaussian()
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel) and not isinstance(kernel, type):
        return CustomKernel(kernel)
    raise InputError(
        f"kernel={kernel!r} is not valid. Pass a kernel such as shiftproof.Gaussian(), or a "
        "function that maps two arrays of rows to the matrix of their similarities."
    )


def median_distance(points: Floats, weights: Floats | None, metric: str) -> float:
    """The median distance over pairs of rows; over the positive ones if it would be zero.

    A weight counts as that many copies of its row. Large samples use a fixed random subset.
    """
    from scipy.spatial.distance import pdist

    if weights is not None and np.ptp(weights) == 0 and weights[0] <= 1:
        weights = None
    if len(points) > _MEDIAN_ROWS:
        rows = np.random.default_rng(0).choice(
            len(points),
            _MEDIAN_ROWS,
            replace=weights is not None,
            p=None if weights is None else weights / weights.sum(),
        )
        points = points[rows]
        weights = None
    distances = pdist(points, metric)
    counts = None
    if weights is not None:
        first, second = np.triu_indices(len(points), 1)
        among_copies = np.maximum(weights * (weights - 1), 0).sum() / 2
        counts = np.append(weights[first] * weights[second], among_copies)
        distances = np.append(distances, 0.0)[counts > 0]
        counts = counts[counts > 0]
    apart = distances > 0
    if not apart.any():
        return 1.0  # every bandwidth gives the same kernel on identical points
    if median := _median(distances, counts):
        return median
    return _median(distances[apart], None if counts is None else counts[apart])


def _median(values: Floats, counts: Floats | None) -> float:
    """The median of values that each occur ``counts`` times."""
    if counts is None:
        return float(np.median(values))
    order = np.argsort(values)
    below = np.cumsum(counts[order])
    # Both neighbours count when half of the total falls exactly between them.
    middle = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[middle]].mean())
