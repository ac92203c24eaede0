"""Kernel matrices a block at a time, and their low-rank factors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack, solve_triangular

from .._data.arrays import slices
from .._typing import Floats, Indices, Matrix
from .kernels import Blocks, Kernel, blocks_of
from .points import Points

# A block of this many kernel values stays in cache.
BLOCK_CELLS = 1 << 15
# Coordinates are prepared for the kernel about this many at a time.
_BATCH_CELLS = 1 << 16
# Pivots below this share of the largest are rounding error.
_RANK_TOLERANCE = 1e-14
_FIRST_RANK = 125  # where the search for a sufficient rank starts
_PROBES = 2000  # the rows on which that search measures the trace


def gram(kernel: Kernel, left: Points, right: Points) -> Floats:
    """The kernel between two sets of points, zero where their labels differ."""
    values = kernel.matrix(left.coordinates, right.coordinates)
    if left.labels is not None and right.labels is not None:
        values *= left.labels[:, None] == right.labels
    return values


def gram_blocks(
    kernel: Kernel, left: Points, right: Points, cells: int = BLOCK_CELLS
) -> Iterator[tuple[Indices, Indices, Floats]]:
    """The kernel matrix in blocks of about ``cells`` values, each with its rows and columns.

    Values between different labels are zero, and are left out.
    """
    labelled = left.by_label()
    for label, columns in right.by_label().items():
        if label not in labelled:
            continue
        own = right.coordinates[columns]
        height = max(cells // len(own), 128)
        for batch in slices(len(labelled[label]), batch_rows(own, max(height, len(own)))):
            rows = labelled[label][batch]
            block = blocks_of(kernel, left.coordinates.take(rows, axis=0), own)
            for part in slices(len(rows), height):
                yield rows[part], columns, block(part, slice(None))


def batch_rows(coordinates: Floats, unit: int) -> int:
    """How many rows to prepare at once, as a multiple of ``unit``."""
    return unit * max(_BATCH_CELLS // (unit * coordinates.shape[1]), 1)


def gram_product(kernel: Kernel, left: Points, right: Points, weights: Floats) -> Floats:
    """K(left, right) @ weights, without holding K."""
    product = np.zeros((len(left), *weights.shape[1:]))
    for rows, columns, block in gram_blocks(kernel, left, right):
        product[rows] = block @ (weights if len(columns) == len(right) else weights[columns])
    return product


def inner_products(kernel: Kernel, points: Points, measures: Matrix) -> Floats:
    """WᵀKW for the columns W of ``measures``, dense or CSR, from half of K's blocks."""
    total = np.zeros((measures.shape[1],) * 2)
    for rows in points.by_label().values():
        own = points.coordinates[rows]
        total += half_products(blocks_of(kernel, own, own), measures[rows], slice(0, len(rows)))
    return total + total.T


def half_products(block: Blocks, measures: Matrix, span: slice) -> Any:
    """WᵀHW within ``span``, where H holds K's blocks above the diagonal and half of those on it."""
    # Small blocks stay in cache, but slices of a sparse matrix are slow.
    height, width = (384, 384) if sparse.issparse(measures) else (64, 768)
    total = 0.0
    for rows in slices(span.stop, height, span.start):
        pulled = 0.0
        for columns in slices(span.stop, width, rows.start):
            values = block(rows, columns)
            if columns.start == rows.start:
                values[:, :height] *= 0.5
            pulled += values @ measures[columns]
        total += measures[rows].T @ pulled
    return total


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

    @classmethod
    def within(
        cls, kernel: Kernel, points: Points, tol: float, max_rank: int, rng: np.random.Generator
    ) -> tuple[Self, float]:
        """The lowest rank that leaves out at most ``tol`` of the kernel's trace, and that share.

        The share is measured on random rows. At ``max_rank`` it may still be larger.
        """
        probes = points[rng.choice(len(points), min(len(points), _PROBES), replace=False)]
        trace = kernel.diagonal(probes.coordinates).sum()
        asked = _FIRST_RANK
        while True:
            basis = cls.sample(kernel, points, min(asked, max_rank), rng)
            # The first landmarks give the first features, so one factor shows every lower rank.
            kept = np.square(basis.features(probes)).sum(axis=0).cumsum()
            left_out = (trace - kept) / (trace or 1.0)
            if left_out[-1] <= tol or asked >= max_rank:
                break
            asked *= 2
        rank = min(int(np.count_nonzero(left_out > tol)) + 1, basis.rank)
        lower = cls(kernel, basis.landmarks[:rank], basis.rows[:rank], basis.factor[:rank, :rank])
        return lower, float(left_out[rank - 1])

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
        for block, _, values in gram_blocks(self.kernel, Points(rows), self.landmarks, 1 << 18):
            # A triangular product is over twice as fast as a triangular solve.
            design[block] = blas.dtrmm(1.0, self._inverse, values.T, lower=1, overwrite_b=1).T
        return design

    @cached_property
    def _inverse(self) -> Floats:
        return self.whiten(np.eye(self.rank)).T

    def means(self, points: Points, measures: Matrix) -> Floats:
        """The features summed under each column of ``measures``, dense or CSR."""
        total = np.zeros((measures.shape[1], self.rank))
        cells = BLOCK_CELLS * (8 if sparse.issparse(measures) else 1)
        for rows, columns, block in gram_blocks(self.kernel, points, self.landmarks, cells):
            own = columns if len(columns) < self.rank else slice(None)
            total[:, own] += measures[rows].T @ block
        return self.whiten(total)

    def coefficients(self, weights: Floats) -> Floats:
        """The α for which Σ αⱼk(landmarkⱼ, z) equals ``weights``·φ(z)."""
        return solve_triangular(self.factor, weights, lower=True, trans="T", check_finite=False)  # type: ignore[no-any-return]


def fourier_basis(
    bandwidth: float, n_inputs: int, rank: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Frequencies Ω (inputs × rank) and phases b of φ(x) = √(2/rank)·cos(xΩ + b).

    These are the random Fourier features of Rahimi and Recht (2007). The mean of φ(x)·φ(z) over
    draws is exp(−‖x−z‖²/bandwidth).
    """
    frequencies = rng.normal(scale=np.sqrt(2 / bandwidth), size=(n_inputs, rank))
    return frequencies, rng.uniform(0, 2 * np.pi, rank)
