"""Leave the empty columns of a sparse matrix out of a fit. Hashed features have many."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..._typing import Indices, Matrix
from .results import LinearFit, Settings

_MOST_USED = 0.8  # with a larger share of the columns in use, renumbering them does not pay


@dataclass(frozen=True)
class UsedColumns:
    """The positions of the columns that hold an entry, among ``n_features``."""

    index: Indices
    n_features: int

    @classmethod
    def of(cls, X: Matrix) -> "UsedColumns | None":
        """Those of ``X``, or None if few are empty."""
        if not sparse.issparse(X):
            return None
        is_used = np.zeros(X.shape[1], bool)
        is_used[sparse.csr_array(X).indices] = True
        return cls(np.flatnonzero(is_used), X.shape[1]) if 0 < is_used.mean() < _MOST_USED else None

    def narrow_matrix(self, X: Matrix) -> Matrix:
        """``X[:, index]``, sharing its values."""
        X = sparse.csr_array(X)
        position = np.zeros(self.n_features, X.indices.dtype)
        position[self.index] = np.arange(len(self.index))
        shape = X.shape[0], len(self.index)
        return sparse.csr_array((X.data, position[X.indices], X.indptr), shape=shape)

    def narrow_settings(self, settings: Settings) -> Settings:
        """The settings for the used columns alone."""
        penalty = settings.penalty
        start = settings.start
        if penalty.signs is not None:
            penalty = replace(penalty, signs=penalty.signs[self.index])
        if start is not None:
            start = start[0][:, self.index], start[1]
        return replace(settings, penalty=penalty, start=start)

    def widen(self, fit: LinearFit) -> LinearFit:
        """The fit with a coefficient of zero for each empty column."""
        coef = np.zeros((len(fit.coef), self.n_features))
        coef[:, self.index] = fit.coef
        return replace(fit, coef=coef)
