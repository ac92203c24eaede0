"""Inverses of approximate Hessians: factored ones, and quasi-Newton corrections on top of them."""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgError, get_lapack_funcs

from ..._typing import Floats

# Applies an inverse Hessian to each row of an array.
Solve = Callable[[Floats], Floats]


class Factor:
    """The Cholesky factor of a semidefinite matrix, scaled to a unit diagonal.

    ``matrix`` is overwritten. ``pivot`` is the smallest squared pivot: near zero, the factor is
    only as good as the precision that the matrix was built in.
    """

    def __init__(self, matrix: Floats) -> None:
        diagonal = matrix.diagonal().astype(np.float64)
        self._gain = 1 / np.sqrt(np.maximum(diagonal, 1e-30))
        gain = self._gain.astype(matrix.dtype)
        matrix *= gain
        matrix *= gain[:, None]
        jitter = 50 * np.finfo(matrix.dtype).eps
        (factorise,) = get_lapack_funcs(("potrf",), (matrix,))
        while True:
            np.fill_diagonal(matrix, 1 + jitter)
            upper, failed = factorise(matrix.T)
            if not failed:
                break
            if jitter > len(matrix):
                raise LinAlgError("The Hessian is not positive semidefinite.")
            jitter *= 30
        # Steps at a tie are small differences of large solutions, so solving is always in double.
        self._upper = upper.astype(np.float64, copy=False)
        self.pivot = float(self._upper.diagonal().min()) ** 2
        (self._solve,) = get_lapack_funcs(("potrs",), (self._upper,))

    def __call__(self, vectors: Floats) -> Floats:
        solved: Floats = self._solve(self._upper, (vectors * self._gain).T)[0].T * self._gain
        return solved

    def root(self) -> Floats:
        """R with RᵀR equal to the matrix."""
        root: Floats = self._upper / self._gain
        return root


class Metric:
    """A base inverse Hessian with limited-memory BFGS corrections.

    ``rescale`` fits the base's overall size to the latest step, which a crude base needs.
    """

    def __init__(self, base: Solve, *, memory: int, rescale: bool) -> None:
        self._base = base
        self._rescale = rescale
        self._size = 1.0
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=memory)

    def learn(self, step: Floats, change: Floats) -> None:
        """Take in that moving by ``step`` changed the gradient by ``change``."""
        if (curvature := float(step @ change)) > 0:
            self._pairs.append((step, change, curvature))
            if self._rescale:
                self._size = curvature / float(change @ self._base(change[None])[0])

    def __call__(self, vectors: Floats) -> Floats:
        vectors = vectors.copy()
        parts = []
        for step, change, curvature in reversed(self._pairs):
            parts.append(vectors @ step / curvature)
            vectors -= parts[-1][:, None] * change
        vectors = self._size * self._base(vectors)
        for step, change, curvature in self._pairs:
            vectors += (parts.pop() - vectors @ change / curvature)[:, None] * step
        return vectors
