"""The maximum mean discrepancy between two samples (Gretton et al., JMLR 2012)."""

import math
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._data.arrays import slices
from .._errors import InputError, ShiftproofWarning
from .._typing import Floats
from .._validation import check_confidence, check_count, check_number
from .factors import Nystrom, gram_product, inner_products
from .kernels import Kernel, Linear, as_kernel
from .norms import norm_bound
from .points import Points, as_generator, check_points

_DEFAULT_RANK = 300
_MAX_RANK = 2000
_MAX_EXACT_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """How far apart two samples are. ``float()`` gives ``distance``.

    Attributes
    ----------
    squared : float
        The biased estimate of MMD²: exact for the two samples as distributions.
    unbiased_squared : float
        The unbiased estimate of MMD² between their populations. It may be negative, and is NaN
        if a sample has one row.
    kernel : Kernel
        The kernel, with its bandwidth.
    rank : int or None
        ``None`` for the exact kernel. Otherwise both estimates are those of a kernel of this
        rank, and ``squared`` is a lower bound; see ``bracket``.
    """

    squared: float
    unbiased_squared: float
    kernel: Kernel
    rank: int | None
    _centres: Points = field(repr=False)
    _coefficients: Floats = field(repr=False)
    # For a low rank: the basis, the pooled rows, and how many come from the first sample.
    _approximated: tuple[Nystrom, Points, int] | None = field(default=None, repr=False)

    @property
    def distance(self) -> float:
        """The root of ``squared``: the radius of the smallest MMD ball around A that holds B."""
        return math.sqrt(self.squared)

    @cached_property
    def bracket(self) -> tuple[float, float]:
        """Bounds on ``distance`` under the exact kernel, which meet if that was used.

        They cover the error of a low rank, and say nothing about the populations.
        """
        if self._approximated is None:
            return self.distance, self.distance
        basis, pooled, size = self._approximated
        mass = np.full(len(pooled), -1 / (len(pooled) - size))
        mass[:size] = 1 / size
        return self.distance, max(self.distance, norm_bound(basis, pooled, mass))

    def __float__(self) -> float:
        return self.distance

    def witness(self, points: Any) -> Floats:
        """The function of unit norm that best separates the samples, at each of ``points``.

        It is positive where the first sample has more mass, and negative where the second has.
        """
        rows = Points(check_points(points, "points", columns=self._centres.coordinates.shape[1]))
        if self.squared == 0:
            return np.zeros(len(rows))
        return gram_product(self.kernel, rows, self._centres, self._coefficients) / self.distance


def mmd(
    A: Any,
    B: Any,
    *,
    kernel: Any = None,
    rank: int | None = None,
    rank_tol: float | None = None,
    random_state: Any = 0,
) -> Discrepancy:
    """Estimate the maximum mean discrepancy: the distance between two samples' kernel means.

    Parameters
    ----------
    A, B : array-like of shape (rows, columns) or (rows,)
        The samples. Put the columns on a common scale first.
    kernel : Kernel or callable, optional
        By default Gaussian, with the median heuristic on the pooled sample.
    rank : int, optional
        Approximate the kernel at this rank, in linear time. By default the kernel is exact up to
        20,000 rows in all, and of rank 300 beyond.
    rank_tol : float, optional
        Instead of rank 300, take the lowest rank that leaves out at most this share of the
        kernel's trace, such as 0.001. It stops at rank 2,000, with a warning.
    random_state : int or None, default 0
        Seeds the approximation.

    Returns
    -------
    Discrepancy
        With ``distance``, ``squared``, ``unbiased_squared``, ``bracket`` and ``witness(points)``.

    Examples
    --------
    >>> import shiftproof as sp
    >>> result = sp.mmd([0, 1], [2, 4], kernel=sp.Gaussian(2.0))
    >>> round(result.squared, 4), round(result.unbiased_squared, 4)
    (0.9943, 0.3652)
    >>> result.witness([0]).round(4)
    array([0.7375])
    """
    pooled, size = pool(A, B)
    fitted = as_kernel(kernel).fit(pooled.coordinates)
    pooled = centred(pooled, [fitted])
    rng = as_generator(random_state)
    bases = choose_bases([fitted], pooled, rank, rank_tol, _MAX_EXACT_ROWS, rng)
    if bases is None:
        return exact_discrepancy(fitted, pooled, size)
    (basis,) = bases
    sums = np.zeros((2, basis.rank))
    norms = np.zeros(2)
    for side, sample in enumerate([pooled[:size], pooled[size:]]):
        for rows in slices(len(sample), 4096):
            features = basis.design(sample.coordinates[rows])
            sums[side] += features.sum(axis=0)
            norms[side] += np.vdot(features, features)
    return low_rank_discrepancy(basis, sums, norms, pooled, size)


def mmd_radius(n_samples: int, *, confidence: float = 0.95, kernel_bound: float = 1.0) -> float:
    """The radius of an MMD ball around an independent sample that holds its population.

    It is √(C/n)·(1 + √(2·ln(1/δ))), where δ = 1 − ``confidence`` and k(x, x) ≤ C, the
    ``kernel_bound``. The kernel must be chosen without looking at the sample. A worst case over
    a finite support does not inherit this guarantee, and models often collapse at smaller radii.

    Examples
    --------
    >>> import shiftproof as sp
    >>> round(sp.mmd_radius(100), 6)
    0.344775
    """
    size = check_count(n_samples, "n_samples")
    level = check_confidence(confidence)
    bound = check_number(kernel_bound, "kernel_bound", exclusive=True)
    return math.sqrt(bound / size) * (1 + math.sqrt(-2 * math.log1p(-level)))


def pool(A: Any, B: Any) -> tuple[Points, int]:
    """Both samples as one, and the number of rows that come from the first."""
    names = [list(table.columns) for table in (A, B) if hasattr(table, "columns")]
    if len(names) == 2 and names[0] != names[1]:
        raise InputError(
            f"A has columns {names[0]}, but B has {names[1]}. Select the same, in the same order."
        )
    first = check_points(A, "A")
    second = check_points(B, "B", columns=first.shape[1])
    return Points(np.concatenate([first, second])), len(first)


def centred(pooled: Points, kernels: list[Kernel]) -> Points:
    """Remove the mean under a linear kernel: no result depends on it, but rounding error does."""
    if all(isinstance(each, Linear) for each in kernels):
        return Points(pooled.coordinates - pooled.coordinates.mean(axis=0))
    return pooled


def choose_bases(
    kernels: list[Kernel],
    pooled: Points,
    rank: int | None,
    rank_tol: float | None,
    max_exact_rows: int,
    rng: np.random.Generator,
) -> list[Nystrom] | None:
    """The approximation of each kernel that a caller's options ask for, or None for no need."""
    if rank is not None and rank_tol is not None:
        raise InputError(
            f"rank={rank} fixes the rank, which rank_tol={rank_tol} would choose. Pass one of them."
        )
    tol = None if rank_tol is None else check_number(rank_tol, "rank_tol", high=1, exclusive=True)
    if rank is None and len(pooled) <= max_exact_rows:
        return None
    if tol is None:
        rank = _DEFAULT_RANK if rank is None else check_count(rank, "rank")
        return [Nystrom.sample(kernel, pooled, rank, rng) for kernel in kernels]
    bases = []
    for kernel in kernels:
        basis, left_out = Nystrom.within(kernel, pooled, tol, _MAX_RANK, rng)
        if left_out > tol:
            warnings.warn(
                f"At rank {basis.rank}, {left_out:.2g} of the trace of {kernel} is still left out, "
                f"above rank_tol={tol}. The discrepancy's bracket bounds the error. Widen the "
                "bandwidth, use fewer columns, or pass a higher rank=.",
                ShiftproofWarning,
                stacklevel=3,
            )
        bases.append(basis)
    return bases


def exact_discrepancy(kernel: Kernel, pooled: Points, size: int) -> Discrepancy:
    """The discrepancy between the first ``size`` rows and the rest."""
    first = np.arange(len(pooled)) < size
    sides = np.column_stack([first, ~first]).astype(np.float64)
    sizes = sides.sum(axis=0)
    norms = kernel.diagonal(pooled.coordinates) @ sides
    squared, unbiased = _estimates(inner_products(kernel, pooled, sides), norms, sizes)
    return Discrepancy(squared, unbiased, kernel, None, pooled, sides @ ([1, -1] / sizes))


def low_rank_discrepancy(
    basis: Nystrom, sums: Floats, norms: Floats, pooled: Points, size: int
) -> Discrepancy:
    """The discrepancy from each sample's sum of features and of their squared norms."""
    sizes = np.array([size, len(pooled) - size], dtype=np.float64)
    squared, unbiased = _estimates(sums @ sums.T, norms, sizes)
    coefficients = basis.coefficients(([1, -1] / sizes) @ sums)
    source = basis, pooled, size
    return Discrepancy(
        squared, unbiased, basis.kernel, basis.rank, basis.landmarks, coefficients, source
    )


def _estimates(totals: Floats, norms: Floats, sizes: Floats) -> tuple[float, float]:
    """Both estimates, from the sums of the 2 × 2 blocks of K and of its diagonal."""
    within = float(np.sum(totals.diagonal() / sizes**2))
    between = float(2 * totals[0, 1] / sizes.prod())
    # Below this the difference is rounding error, whose root would look like a distance.
    squared = within - between if within - between > 1e-14 * within else 0.0
    if sizes.min() < 2:
        return squared, math.nan
    off_diagonal_means = (totals.diagonal() - norms) / (sizes * (sizes - 1))
    return squared, float(np.sum(off_diagonal_means)) - between
