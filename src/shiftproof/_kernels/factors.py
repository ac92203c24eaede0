"""Kernel matrices a block at a time, and their low-rank factors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .._typing import Floats, Indices, Matrix
from .kernels import Kernel
from .points import Points

# A block of this many kernel values stays in cache.
_BLOCK_CELLS = 1 << 17
# Pivots below this share of the largest are rounding error.
_RANK_TOLERANCE = 1e-14


def gram(kernel: Kernel, left: Points, right: Points) -> Floats:
    """The kernel between two sets of points, zero where their labels differ."""
    values = kernel.matrix(left.coordinates, right.coordinates)
    if left.labels is not None and right.labels is not None:
        values *= left.labels[:, None] == right.labels
    return values


def gram_blocks(kernel: Kernel, left: Points, right: Points) -> Iterator[tuple[slice, Floats]]:
    """Slices of ``left``, each with its rows of the kernel matrix."""
    step = max(_BLOCK_CELLS // len(right), 128)
    for start in range(0, len(left), step):
        rows = slice(start, start + step)
        yield rows, gram(kernel, left[rows], right)


def gram_product(kernel: Kernel, left: Points, right: Points, weights: Floats) -> Floats:
    """K(left, right) @ weights, without holding K."""
    return np.concatenate([block @ weights for _, block in gram_blocks(kernel, left, right)])


def inner_products(kernel: Kernel, points: Points, measures: Matrix) -> Floats:
    """WᵀKW for the columns W of ``measures``, dense or CSR, from the upper blocks of K alone."""
    side = 384
    total = np.zeros((measures.shape[1],) * 2)
    for i in range(0, len(points), side):
        rows = slice(i, i + side)
        pulled = measures[rows].T @ gram(kernel, points[rows], points[rows]) / 2
        total += pulled @ measures[rows]
        for j in range(i + side, len(points), side):
            block = gram(kernel, points[j : j + side], points[rows])
            total += (measures[j : j + side].T @ block) @ measures[rows]
    return total + total.T


def pivoted_cholesky(matrix: Floats) -> tuple[Floats, Indices]:
    """Φ with ΦΦᵀ = ``matrix`` to rounding error, and the rows in which Φ is lower triangular."""
    scale = matrix.diagonal().max()
    if scale <= 0:  # a zero kernel: one zero feature keeps every shape valid
        return np.zeros((len(matrix), 1)), np.zeros(0, dtype=np.intp)
    factor, pivots, rank, _ = lapack.dpstrf(matrix, tol=_RANK_TOLERANCE * scale, lower=True)
    order = pivots.astype(np.intp) - 1
    features = np.empty((len(matrix), rank))
    features[order] = np.tril(factor[:, :rank])
    return features, order[:rank]


def candidate_landmarks(points: Points, rank: int, rng: np.random.Generator) -> Indices:
    """A random pool of rows from which to choose ``rank``, in which every label occurs."""
    pool = rng.choice(len(points), min(len(points), 2 * rank), replace=False)
    if points.labels is None:
        return pool
    return np.union1d(pool, np.unique(points.labels, return_index=True)[1][:rank])


@dataclass(frozen=True, eq=False)
class Nystrom:
    """Features φ(z) = L⁻¹k(landmarks, z), where LLᵀ is the kernel among the landmarks.

    They project onto the landmarks' span, so K − ΦΦᵀ is positive semidefinite: distances between
    distributions are never overstated.
    """

    kernel: Kernel
    landmarks: Points
    rows: Indices
    factor: Floats

    @classmethod
    def choose(
        cls,
        kernel: Kernel,
        points: Points,
        candidates: Indices,
        rank: int,
        priority: Floats | None = None,
    ) -> Self:
        """Take up to ``rank`` of the ``candidates``, each time the one with the largest residual.

        ``priority`` multiplies the residuals' roots.
        """
        pool = points[candidates]
        scale = np.ones((len(pool), 1)) if priority is None else priority[:, None]
        features, pivots = pivoted_cholesky(gram(kernel, pool, pool) * scale * scale.T)
        features = features / scale
        pivots = pivots[:rank]
        if len(pivots) == 0:
            return cls(kernel, pool[:1], candidates[:1], np.ones((1, 1)))
        return cls(kernel, pool[pivots], candidates[pivots], features[pivots, : len(pivots)])

    @classmethod
    def sample(cls, kernel: Kernel, points: Points, rank: int, rng: np.random.Generator) -> Self:
        """Choose the landmarks from a random pool."""
        return cls.choose(kernel, points, candidate_landmarks(points, rank, rng), rank)

    @property
    def rank(self) -> int:
        return len(self.landmarks)

    def whiten(self, values: Floats) -> Floats:
        """Turn kernel values against the landmarks (the last axis) into features."""
        return solve_triangular(self.factor, values.T, lower=True, check_finite=False).T  # type: ignore[no-any-return]

    def features(self, points: Points) -> Floats:
        """One row of features per point."""
        return self.whiten(gram(self.kernel, points, self.landmarks))

    def design(self, rows: Floats) -> Floats:
        """`features` of rows without labels, a block at a time."""
        design = np.empty((len(rows), self.rank))
        for block, values in gram_blocks(self.kernel, Points(rows), self.landmarks):
            design[block] = self.whiten(values)
        return design

    def means(self, points: Points, measures: Matrix) -> Floats:
        """The features summed under each column of ``measures``, dense or CSR."""
        total = np.zeros((measures.shape[1], self.rank))
        for rows, block in gram_blocks(self.kernel, points, self.landmarks):
            total += measures[rows].T @ block
        return self.whiten(total)

    def coefficients(self, weights: Floats) -> Floats:
        """The α for which Σ αⱼk(landmarkⱼ, z) equals ``weights``·φ(z)."""
        return solve_triangular(self.factor, weights, lower=True, trans="T", check_finite=False)  # type: ignore[no-any-return]
