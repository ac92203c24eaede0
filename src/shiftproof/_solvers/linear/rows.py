"""Training rows held in one place, cut into blocks that stay in cache."""

import math
import operator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ..._data.tensors import TensorMatrix
from ..._typing import Floats, Indices, Matrix, Targets
from ..data import Sized
from ..sample import Sample

_BLOCK_CELLS = 1 << 19
_BLOCK_SCORES = 1 << 16
_BLOCK_ROWS = 1 << 14
_DEVICE_CELLS = 1 << 22
_OWN_BLOCK = 64  # a group of this many rows is worth a matrix product of its own


@dataclass(frozen=True)
class Part(Sized):
    """One partition's rows, all of positive weight. ``codes`` number the groups of all of them."""

    X: Matrix
    y: Targets
    weights: Floats | None
    codes: Indices | None

    @classmethod
    def of(cls, rows: Sample) -> "Part":
        return cls(rows.X, rows.y, rows.weights, rows.groups.codes if rows.groups else None)

    @classmethod
    def joined(cls, parts: list["Part"]) -> "Part":
        """The rows of several dense partitions as one."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        X, y, weights, codes = (None if c[0] is None else np.concatenate(c) for c in columns)
        return cls(X, np.asarray(y), weights, codes)

    def split(self, count: int) -> list["Part"]:
        """So many partitions of consecutive rows."""
        if count == 1:
            return [self]
        cuts = np.linspace(0, len(self.y), count + 1).astype(int).tolist()
        return [self._take(slice(*ends)) for ends in pairwise(cuts)]

    def _take(self, rows: slice) -> "Part":
        weights = None if self.weights is None else self.weights[rows]
        codes = None if self.codes is None else self.codes[rows]
        return Part(self.X[rows], self.y[rows], weights, codes)


@dataclass(frozen=True)
class Block:
    """Consecutive rows. ``members[s, i]`` is row i's weight if it is in the s-th of ``groups``."""

    rows: slice
    X: Matrix
    groups: slice
    members: Matrix

    def features(self, dtype: type = np.float64) -> Matrix:
        """The rows in ``dtype``. Converting block by block spares float32 data a whole copy."""
        return self.X.astype(dtype, copy=False)

    def add_group_gradients(self, X: Matrix, slopes: Floats, out: Floats) -> None:
        """Add each group's weighted sum of slopes ⊗ (x, 1) to ``out``, of shape (S, K, d + 1)."""
        out = out[self.groups]
        if sparse.issparse(self.members):
            for k, slope in enumerate(slopes):
                data = np.multiply(self.members.data, slope, dtype=slopes.dtype)
                parts = (data, self.members.indices, self.members.indptr)
                weighted = type(self.members)(parts, shape=self.members.shape)
                out[:, k, :-1] += dense(weighted @ X)
                out[:, k, -1] += self.members @ slope
        else:
            weighted = self.members.astype(slopes.dtype, copy=False)[:, None, :] * slopes
            flat = weighted.reshape(-1, X.shape[0])
            out[:, :, :-1] += weighted_sums(flat, X).reshape(*out.shape[:2], -1)
            out[:, :, -1] += weighted.sum(axis=2)


@dataclass(frozen=True)
class ArrangedRows(Sized):
    """One partition of the data. ``codes`` are group numbers, or None if rows stand alone."""

    X: Matrix
    y: Targets
    weights: Floats
    codes: Indices | None
    blocks: list[Block]

    def __len__(self) -> int:
        return len(self.y)


def weighted_sums(weights: Floats, X: Matrix) -> Floats:
    """weights @ X, for a few rows of weights."""
    # `@` keeps other threads waiting when its result is small. `dot` does not, but copies a slice
    # of an array that is stored by columns.
    multiply = np.dot if _is_stored_by_rows(X) else operator.matmul
    if len(weights) > 3 or not isinstance(X, np.ndarray):
        return np.asarray(multiply(weights, X))
    # With so few rows, a matrix product spends most of its time copying X.
    return np.array([multiply(row, X) for row in weights])


def _is_stored_by_rows(X: Matrix) -> bool:
    return isinstance(X, np.ndarray) and X.flags.c_contiguous


def take_rows(X: Matrix, index: Indices) -> Matrix:
    """X[index]. NumPy's `take` is quicker, but would first copy an array in any other order."""
    return X.take(index, axis=0) if _is_stored_by_rows(X) else X[index]


def dense(matrix: Matrix) -> Floats:
    """A matrix of any kind as a NumPy array."""
    is_other = sparse.issparse(matrix) or isinstance(matrix, TensorMatrix)
    array: Floats = matrix.toarray() if is_other else matrix
    return array


def linear_scores(X: Matrix, coef: Floats, intercept: Any) -> Floats:
    """X·coefᵀ + intercept in float64, without converting all of a float32 X at once."""
    if X.dtype == np.float64:
        scores: Floats = X @ coef.T
    else:
        size = 1 + _BLOCK_CELLS * X.shape[0] // max(X.size, 1)
        scores = np.concatenate([X[i : i + size] @ coef.T for i in range(0, X.shape[0], size)])
    scores += intercept
    return scores


def arrange(part: Part, n_scores: int, by_group: bool) -> ArrangedRows:
    """Cut rows into blocks. ``by_group`` prepares them to give each group's own gradient.

    With more than a few groups, each row is added to its own group's gradient. Several scores or a
    sparse X make that slow, so such rows are sorted by group, at the cost of one copy of X.
    """
    X = part.X
    y = part.y
    codes = part.codes
    n_rows, n_features = part.X.shape
    weights = np.ones(n_rows) if part.weights is None else part.weights
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    if sparse.issparse(X):  # every block yields a dense gradient, so it must hold many entries
        size = max(3 * _BLOCK_CELLS, 8 * n_features) * n_rows // max(X.nnz, 1)
    elif isinstance(X, TensorMatrix):  # a device gains nothing from blocks that fit a cache
        size = min(_DEVICE_CELLS // n_features, _DEVICE_CELLS // (8 * n_scores))
    else:
        size = min(_BLOCK_CELLS // n_features, _BLOCK_SCORES // n_scores, _BLOCK_ROWS)
    size = max(size, 64)
    cuts = np.arange(0, n_rows, size)
    if by_group and n_rows:
        assert codes is not None
        n_groups = int(codes.max()) + 1
        are_many = not _masks_are_cheap(X, n_groups, n_scores)
        if are_many and n_scores == 1 and not sparse.issparse(X):
            # Every block yields all the groups' gradients, so it must hold many rows of each.
            cuts = np.arange(0, n_rows, max(4 * size, 8 * n_groups))
        elif are_many:
            # NumPy sorts 16-bit keys in linear time.
            order = np.argsort(codes.astype(np.min_scalar_type(n_groups)), kind="stable")
            X, y, weights, codes = take_rows(X, order), y[order], weights[order], codes[order]
            cuts = _cuts_between_groups(np.bincount(codes), n_scores, size)
    blocks = []
    for start, stop in pairwise(np.union1d(cuts, [n_rows]).tolist()):
        rows = slice(start, stop)
        piece = X[rows] if stop - start < n_rows else X
        groups = slice(0)
        members = None
        if by_group and codes is not None:
            groups, members = _memberships(piece, codes[rows], weights[rows], n_scores)
        blocks.append(Block(rows, piece, groups, members))
    return ArrangedRows(X, y, weights, codes, blocks)


def _cuts_between_groups(counts: Indices, n_scores: int, size: int) -> Indices:
    """Where blocks of at most ``size`` sorted rows start. Large groups get blocks of their own."""
    ends = np.cumsum(counts)
    large = counts * n_scores >= 8 * _OWN_BLOCK
    edges = np.unique(np.r_[0, ends[large], (ends - counts)[large], ends[-1]]).tolist()
    stretches = [
        np.linspace(start, stop, math.ceil((stop - start) / size), endpoint=False)
        for start, stop in pairwise(edges)
    ]
    return np.concatenate(stretches).astype(np.intp)


def _masks_are_cheap(X: Matrix, n_groups: int, n_scores: int) -> bool:
    """Whether multiplying X by one masked copy of the slopes per group costs next to nothing."""
    copies = n_groups * n_scores
    tiny = copies * X.shape[0] * (X.shape[1] + 32) <= 2e6
    return n_groups == 1 or tiny or (copies <= 4 and not sparse.issparse(X))


def _memberships(X: Matrix, codes: Indices, weights: Floats, n_scores: int) -> tuple[slice, Matrix]:
    """The ``groups`` and the ``members`` of a `Block`."""
    first, stop = int(codes.min()), int(codes.max()) + 1
    if _masks_are_cheap(X, stop - first, n_scores):
        return slice(first, stop), (codes == np.arange(first, stop)[:, None]) * weights
    one_per_row = np.arange(len(codes) + 1, dtype=np.int32)
    members = sparse.csc_array((weights, (codes - first).astype(np.int32), one_per_row))
    return slice(first, stop), members.tocsr() if sparse.issparse(X) else members
