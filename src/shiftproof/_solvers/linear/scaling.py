"""The solver's own coordinates, in which every feature is centred and of unit scale.

This is a change of variables. The data is not touched and the minimiser does not depend on it, so
a sample of the rows is enough to choose it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..._typing import Floats, Indices, Matrix
from ..data import Data, Held
from .rows import ArrangedRows, dense

_SAMPLE_ROWS = 2048
FAR_CELL = 1e3  # times the usual size of a column's cells


@dataclass(frozen=True)
class Scaling:
    """Parameters (K, d + 1) act on the features ((x − centre)·gain, 1).

    ``gain`` has d + 1 entries. A zero freezes that parameter: a constant column's, or the
    intercept's when there is none.
    """

    centre: Floats
    gain: Floats

    def to_model(self, x: Floats) -> tuple[Floats, Floats]:
        """The coefficients and intercepts of flat parameters."""
        scaled = x.reshape(-1, len(self.gain)) * self.gain
        return scaled[:, :-1], scaled[:, -1] - scaled[:, :-1] @ self.centre

    def from_model(self, coef: Floats, intercept: Floats) -> Floats:
        """The inverse of :meth:`to_model`."""
        scaled = np.column_stack([coef, intercept + coef @ self.centre])
        return np.ravel(scaled / np.where(self.gain > 0, self.gain, np.inf))

    def gradient(self, raw: Floats) -> Floats:
        """Turn gradients (…, K, d + 1) in (coef, intercept) into flat ones, in place."""
        raw[..., :-1] -= raw[..., -1:] * self.centre
        raw *= self.gain
        return raw.reshape(*raw.shape[:-2], -1)

    def features(self, X: Floats, dtype: type) -> Floats:
        """Dense rows in these coordinates."""
        scaled: Floats = np.empty((len(X), len(self.gain)), dtype)
        if X.dtype == dtype:
            scaled[:, :-1] = X
            scaled[:, -1] = 1
            scaled -= np.append(self.centre, 0).astype(dtype)
            scaled *= self.gain.astype(dtype)
            return scaled
        centred = X - self.centre
        centred *= self.gain[:-1]
        scaled[:, :-1] = centred
        scaled[:, -1] = self.gain[-1]
        return scaled


def choose_scaling(data: Data, rows: Held, *, fit_intercept: bool, trim: bool) -> Scaling:
    """Centre the features if an intercept can absorb that, and scale them.

    With ``trim``, a few far cells do not set their column's centre and scale.
    """
    count, sums, _ = data.total(_column_sums, rows, None, None, trim)
    centre = sums / count if fit_intercept else np.zeros_like(sums)

    def spread(columns: Indices | None) -> Floats:
        chosen = slice(None) if columns is None else columns
        count, sums, squares = data.total(_column_sums, rows, centre[chosen], columns, trim)
        variance = squares / count - fit_intercept * (sums / count) ** 2
        return np.where(variance > (1e-15 * centre[chosen]) ** 2, variance, 0.0)

    variance = spread(None)
    if (unseen := np.flatnonzero(variance == 0)).size:  # rare or constant: only all rows can tell
        variance[unseen] = spread(unseen)
    gain = np.divide(1, np.sqrt(variance), out=np.zeros_like(variance), where=variance > 0)
    return Scaling(centre, np.append(gain, float(fit_intercept)))


def leverages(rows: ArrangedRows, scaling: Scaling, dtype: type = np.float64) -> Floats:
    """Each row's squared length in the solver's coordinates. Rare features make it large."""
    gain = scaling.gain[:-1]
    # Expanding the square spares a copy of the rows, but cancels in a column far from zero.
    weights = np.where(np.abs(scaling.centre * gain) < 1e6, gain**2, 0.0)
    cross = 2 * weights * scaling.centre
    lengths = np.empty(len(rows))
    for block in rows.blocks:
        X = block.features(dtype)
        lengths[block.rows] = (X * X) @ weights.astype(dtype) - X @ cross.astype(dtype)
    lengths += 1 + weights @ scaling.centre**2
    return np.maximum(lengths, 1.0, out=lengths)


def _column_sums(
    rows: ArrangedRows, centre: Floats | None, columns: Indices | None, trim: bool
) -> Floats:
    """Counts, sums and squares about ``centre``: of ``columns`` in all rows, else of a sample."""
    width = rows.X.shape[1] if columns is None else len(columns)
    totals = np.zeros((3, width))
    if columns is not None:
        parts = (block.X[:, columns] for block in rows.blocks)
    elif sparse.issparse(rows.X):  # a sample would miss most columns
        parts = (block.X for block in rows.blocks)
    else:
        parts = (X for X in [dense(rows.X[:: max(1, len(rows) // _SAMPLE_ROWS)])])
    for X in map(_without_far_cells, parts) if trim and columns is None else parts:
        totals[0] += X.shape[0]
        if centre is None:
            totals[1] += np.ones(X.shape[0]) @ X
        elif sparse.issparse(X):
            stored = X.data - centre[X.indices]
            zeros = X.shape[0] - np.bincount(X.indices, minlength=width)
            totals[1] += np.bincount(X.indices, stored, width) - zeros * centre
            totals[2] += np.bincount(X.indices, stored * stored, width) + zeros * centre**2
        else:
            centred = dense(X) - centre
            totals[1] += np.ones(len(centred)) @ centred
            totals[2] += np.einsum("ij,ij->j", centred, centred)
    return totals


def _without_far_cells(X: Matrix) -> Matrix:
    """``X`` with ordinary values in place of cells like 9999999, which would set the scale."""
    values = X.data if sparse.issparse(X) else X
    if max(values.max(initial=0), -values.min(initial=0)) <= FAR_CELL:
        return X
    sizes = abs(X)
    logs = sizes.log1p() if sparse.issparse(X) else np.log1p(sizes)
    counts = np.maximum(np.ravel((sizes > 0).sum(axis=0)), 1)
    limits = FAR_CELL * np.exp(np.ravel(logs.sum(axis=0, dtype=np.float64)) / counts)
    if not sparse.issparse(X):
        is_near = sizes <= limits
        return np.where(is_near, X, X.mean(axis=0, where=is_near))
    X = X.copy()
    X.data[np.abs(X.data) > limits[X.indices]] = 0
    return X
