"""Inverses of approximate Hessians: factored, damped, and with quasi-Newton corrections."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, get_lapack_funcs, lapack

from ..._typing import Floats

# Applies an inverse Hessian to each row of an array.
Solve = Callable[[Floats], Floats]

_LONG = 1 << 17  # longer vectors are stored in single precision, since reading them takes the time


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

    ``rescale`` fits the base's overall size to the latest step, which a crude base needs. The
    corrections are applied in their compact form (Byrd, Nocedal and Schnabel, 1994), which reads
    the stored vectors in four matrix products.
    """

    def __init__(self, base: Solve, *, size: int, memory: int, rescale: bool) -> None:
        self.base = base
        self._rescale = rescale
        self._size = 1.0
        # Each new pair takes the row of the oldest.
        dtype = np.float32 if size > _LONG else np.float64
        self._steps: Floats = np.empty((memory, size), dtype)
        self._changes: Floats = np.empty((memory, size), dtype)
        self._n_learnt = 0
        # stepᵢ·changeⱼ where pair i is not newer than pair j, else zero; and its inverse.
        self._products = np.zeros((memory, memory))
        self._inverse: Any = np.empty((0, 0))

    def learn(self, step: Floats, change: Floats) -> None:
        """Make the BFGS update for a ``step`` that changed the gradient by ``change``."""
        if not (curvature := float(step @ change)) > 0:
            return
        row = self._n_learnt % len(self._steps)
        self._n_learnt += 1
        count = min(self._n_learnt, len(self._steps))
        # Steps shrink by orders of magnitude. At unit curvature the products stay well scaled.
        np.multiply(step, curvature**-0.5, out=self._steps[row])
        np.multiply(change, curvature**-0.5, out=self._changes[row])
        self._products[row] = 0
        self._products[:count, row] = self._steps[:count] @ self._changes[row]
        self._inverse = np.linalg.inv(self._products[:count, :count])
        if self._rescale:
            self._size = curvature / float(change @ self.base(change[None])[0])

    def __call__(self, vectors: Floats) -> Floats:
        count = len(self._inverse)
        if not count:
            return self.base(vectors)
        steps = self._steps[:count]
        changes = self._changes[:count]
        parts = _times(vectors, steps.T) @ self._inverse.T
        solved = self.base(vectors - _times(parts, changes))
        solved *= self._size
        solved += _times((parts - _times(solved, changes.T)) @ self._inverse, steps)
        return solved


def _times(rows: Floats, stored: Floats) -> Floats:
    """The product in the precision of ``stored``, which NumPy would otherwise convert."""
    return rows.astype(stored.dtype, copy=False) @ stored


def factorise(matrix: Floats) -> tuple[Floats, bool] | None:
    """The Cholesky factor for ``cho_solve`` from the lower triangle, inflated until it exists."""
    diagonal = matrix.diagonal().copy()
    diagonal[diagonal <= 0] = 1.0  # a variable that nothing depends on
    for inflation in (1e-14, 1e-11, 1e-8, 1e-5):
        np.fill_diagonal(matrix, diagonal * (1 + inflation))
        factor, failed = lapack.dpotrf(matrix, lower=True, clean=False)
        if not failed:
            return factor, True
    return None


def damping_diagonal(gradient: Floats, rates: Floats, temperature: float) -> Floats:
    """Damping for the Hessian's diagonal, like a barrier 1/``rates`` away in each variable.

    It fades with the gradient. A smooth problem never cools, so a fixed term would slow it down,
    and would hide how far the minimum still is.
    """
    pull = np.linalg.norm(gradient[rates > 0] / rates[rates > 0])
    return min(temperature, float(pull)) * rates**2
