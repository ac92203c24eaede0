"""An approximate Hessian that can be solved on any subset of the variables."""

from collections import deque
from copy import copy
from typing import Any

import numpy as np

from ..._typing import Floats
from .metric import Factor, Solve


class Quadratic:
    """A base matrix with limited-memory BFGS corrections: base + Σ sign·v·vᵀ.

    The base is a diagonal, or diagonal blocks of shape (count, side, side). `Metric` is the
    inverse of such a matrix, which is quicker to apply but cannot be restricted to some variables.
    ``rescale`` is as there.
    """

    def __init__(self, base: Floats, *, memory: int, rescale: bool) -> None:
        self._base = base
        self._rescale = rescale
        self._size = 1.0
        self._pairs: deque[tuple[Floats, Floats]] = deque(maxlen=memory)
        self._free = np.ones(base.size if base.ndim == 1 else base.shape[0] * base.shape[1], bool)
        self._vectors = np.empty((0, len(self._free)))
        self._signs = np.empty(0)
        # Both hold the latest subset alone. The base's is shared with the results of `plus`.
        self._solves: dict[bytes, Solve] = {}
        self._base_solves: dict[bytes, Solve] = {}

    def learn(self, step: Floats, change: Floats) -> None:
        """Make the BFGS update for a ``step`` that changed the gradient by ``change``."""
        if (curvature := float(step @ change)) <= 0:
            return
        self._pairs.append((step, change))
        if self._rescale:
            free_change = change[self._free]
            solved = self._base_solve(self._free)(free_change[None])[0]
            self._size = float(free_change @ solved) / curvature or self._size
        steps, changes = map(np.array, zip(*self._pairs, strict=True))
        images = self._size * self._base_times(steps)
        vectors = np.empty((2 * len(steps), len(step)))
        self._signs = np.tile([-1.0, 1.0], len(steps))
        for k, (moved, changed, image) in enumerate(zip(steps, changes, images, strict=True)):
            image += (self._signs[: 2 * k] * (vectors[: 2 * k] @ moved)) @ vectors[: 2 * k]
            bend = moved @ image
            vectors[2 * k] = image / np.sqrt(bend) if bend > 0 else 0.0
            vectors[2 * k + 1] = changed / np.sqrt(moved @ changed)
        self._vectors = vectors
        self._solves = {}

    def plus(self, root: Floats) -> "Quadratic":
        """This matrix plus rootᵀ·root."""
        larger = copy(self)
        larger._vectors = np.vstack([self._vectors, root])
        larger._signs = np.append(self._signs, np.ones(len(root)))
        larger._solves = {}
        return larger

    def times(self, vectors: Floats) -> Floats:
        """The matrix times a vector, or times each row of an array."""
        corrections = (vectors @ self._vectors.T * self._signs) @ self._vectors
        product: Floats = self._size * self._base_times(vectors) + corrections
        return product

    def solve(self, free: Any, vector: Floats) -> Floats:
        """The inverse of the rows and columns ``free``, times a vector. The rest is zero."""
        self._free = free
        solution = np.zeros(len(vector))
        if not free.any():
            return solution
        if (key := free.tobytes()) not in self._solves:
            self._solves = {key: self._factor(free)}
        solution[free] = self._solves[key](vector[None, free])[0]
        return solution

    def __call__(self, vectors: Floats) -> Floats:
        """`solve` for each row, on the variables that were free last."""
        return np.array([self.solve(self._free, vector) for vector in vectors])

    def _factor(self, free: Any) -> Solve:
        vectors = self._vectors[:, free]
        if self._base.shape[:-2] == (1,):
            matrix = self._size * self._base[0][free][:, free]
            return Factor(matrix + (vectors.T * self._signs) @ vectors)
        # Woodbury's identity spares forming a large matrix.
        base_solve = self._base_solve(free)
        images = base_solve(vectors) / self._size if len(vectors) else vectors
        core = np.diag(self._signs) + vectors @ images.T

        def solve(rows: Floats) -> Floats:
            return base_solve(rows) / self._size - np.linalg.solve(core, images @ rows.T).T @ images

        return solve

    def _base_times(self, vectors: Floats) -> Floats:
        if self._base.ndim == 1:
            return vectors * self._base
        if len(self._base) == 1:
            return np.asarray(vectors @ self._base[0])
        parts = np.split(vectors, len(self._base), axis=-1)
        return np.hstack([part @ block for part, block in zip(parts, self._base, strict=True)])

    def _base_solve(self, free: Any) -> Solve:
        if self._base.ndim == 1:
            diagonal = self._base[free]
            return lambda vectors: vectors / diagonal
        if (key := free.tobytes()) not in self._base_solves:
            self._base_solves.clear()
            pairs = zip(self._base, free.reshape(len(self._base), -1), strict=True)
            blocks = [block[np.ix_(kept, kept)] for block, kept in pairs if kept.any()]
            self._base_solves[key] = factor_blocks(blocks)
        return self._base_solves[key]


def factor_blocks(blocks: Any) -> Solve:
    """The inverse of a block-diagonal matrix. The blocks are overwritten."""
    ends = np.cumsum([len(block) for block in blocks])
    factors = [Factor(block) for block in blocks]

    def solve(vectors: Floats) -> Floats:
        parts = np.hsplit(vectors, ends[:-1])
        return np.hstack([factor(part) for factor, part in zip(factors, parts, strict=True)])

    return solve
