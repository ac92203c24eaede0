"""Keeping a Newton system solvable where the losses have no curvature."""

import numpy as np
from scipy.linalg import lapack

from ..._typing import Floats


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
