"""Warnings about a fit that is finished, but is probably not what the user wanted."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from ..._data.outliers import far_value_remark
from ..._errors import CollapseWarning, ConcentrationWarning, ShiftproofWarning
from ..._losses.base import Loss
from ..._shifts.base import Shift
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.linear.rows import dense, linear_scores
from ..._solvers.sample import Sample
from ..._spelling import option
from ..._typing import Floats
from .training_set import Summary

_FEW_ROWS = 10
_LARGE_UNIT = 100
_FLAT = 1e-3  # a feature's effect on the scores, between its quartiles
_CALLER = 4  # the stack level of the call to fit


def diagnose(
    fit: LinearFit,
    summary: Summary,
    rows: Sample | None,
    *,
    loss: Loss,
    shift: Shift,
    by: str,
    settings: Settings,
) -> None:
    """Warn, naming the remedy. ``rows`` is None if they are not in memory."""
    if not fit.converged:
        remedy = "max_iter or alpha" if fit.n_iter >= settings.max_iter else "alpha or tol"
        message = (
            f"The solver stopped after {fit.n_iter} iterations with the objective "
            f"{fit.objective:.6g} up to about {fit.gap:.2g} above its minimum, more than "
            f"tol={settings.tol:g} allows. Raise {remedy}."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=_CALLER)
    if rows is not None:
        doubt = _doubt_about_scales(fit, rows, loss, settings)
        # The solver for mixes gets past a far row, unless it says that it has not converged.
        if not (doubt or (fit.converged and shift.reweights)):
            doubt = _flattened_feature(fit, rows, loss)
        if doubt:
            warnings.warn(doubt, ShiftproofWarning, stacklevel=_CALLER)
    if shift.is_plain:
        return
    if not fit.coef.any() or (rows is not None and _is_constant(fit, rows, loss)):
        coarser = "shift whole classes or groups" if by == "sample" else "merge groups"
        message = (
            f"The model collapsed to a constant: under {option('shift', str(shift))} by {by}, no "
            "use of the features lowers the worst case. Use a smaller shift, lower alpha, or "
            f"{coarser}."
        )
        warnings.warn(message, CollapseWarning, stacklevel=_CALLER)
    elif count := _rows_that_carry(fit, summary, rows, shift):
        coarser = "shift whole classes or groups" if by == "sample" else "merge the smallest groups"
        message = (
            f"About {count} of the rows carry the worst case under {option('shift', str(shift))} "
            f"by {by}, so the model may be chasing outliers. Use a smaller or a chi2 shift, a loss "
            f"that grows more slowly, or {coarser}."
        )
        warnings.warn(message, ConcentrationWarning, stacklevel=_CALLER)


def _doubt_about_scales(fit: LinearFit, rows: Sample, loss: Loss, settings: Settings) -> str | None:
    """Say if the target's unit, or a few far values, have flattened the model."""
    every = _subsample(rows)
    y = rows.y[every]
    scores = linear_scores(rows.X[every], fit.coef, fit.intercept).T
    unit = float(np.std(y)) if loss.link == "identity" else 1.0
    if unit > _LARGE_UNIT and (spread := float(scores.std())) > 0:
        # At the optimum, the penalty's slope along the coefficients equals that of the loss.
        slope = np.abs(loss.expand(scores, y, 1e-100).gradient).mean()
        is_bounded = slope < 0.01 * np.abs(scores[0] - y).mean()
        if is_bounded and settings.penalty.alpha * np.square(fit.coef).sum() > 0.1 * slope * spread:
            return (
                f"The target varies by about {unit:.2g}. In such units the penalty outweighs "
                f"{option('loss', str(loss))}, and flattens the model. Divide alpha or the target "
                "by that number."
            )
    quartiles = np.percentile(scores, [25, 75], axis=1)
    if np.ptp(quartiles, axis=0).max() > 0.1 * unit or sparse.issparse(rows.columns):
        return None
    for j in range(rows.columns.shape[1]):
        if remark := far_value_remark(dense(rows.columns[:, j]), f"Feature {j}"):
            return f"{remark} That flattens the model. Correct those rows, or drop them."
    return None


def _flattened_feature(fit: LinearFit, rows: Sample, loss: Loss) -> str | None:
    """Say if a few far values have left a classifier without use of a feature."""
    if not loss.for_classes or rows.columns is not rows.X or sparse.issparse(rows.X):
        return None
    spreads = np.ptp(np.percentile(dense(rows.X[_subsample(rows)]), [25, 75], axis=0), axis=0)
    effects = np.abs(fit.coef).max(axis=0) * spreads
    for j in np.flatnonzero((spreads > 0) & (effects < _FLAT)):
        if remark := far_value_remark(dense(rows.X[:, j]), f"Feature {j}"):
            return f"{remark} That may flatten its coefficient. Correct those rows, or drop them."
    return None


def _subsample(rows: Sample) -> slice:
    """Evenly spaced rows, enough to judge the spread of the scores."""
    return slice(None, None, 1 + len(rows.y) // 2048)


def _is_constant(fit: LinearFit, rows: Sample, loss: Loss) -> bool:
    """Whether the scores vary by less than the solver's tolerance can explain."""
    every = _subsample(rows)
    unit = float(np.std(rows.y[every])) if loss.link == "identity" else 1.0
    if np.std(linear_scores(rows.X[every], fit.coef, 0.0), axis=0).max() >= 1e-3 * unit:
        return False
    return bool(np.ptp(linear_scores(rows.X, fit.coef, 0.0), axis=0).max() < 1e-2 * unit)


def _rows_that_carry(fit: LinearFit, summary: Summary, rows: Sample | None, shift: Shift) -> int:
    """How many rows hold most of the risk, if the shift has made them few. Otherwise zero."""
    sizes: Floats | float
    observed: Floats | float
    if summary.groups is not None:
        sizes = summary.sizes
        observed = summary.weights
    elif rows is not None and len(fit.probabilities) == len(rows.y):
        sizes = 1.0
        observed = 1.0 if rows.weights is None else rows.weights
        # A few points reproduce any kernel mean, so under a kernel shift the mix is always sparse.
        ordinary = np.average(fit.group_losses, weights=rows.weights)
        if shift.needs_features and fit.probabilities @ fit.group_losses < 2 * ordinary:
            return 0
    else:
        return 0
    worst = _effective_rows(fit.probabilities * fit.group_losses, sizes)
    few = worst < _FEW_ROWS and 2 * worst < _effective_rows(observed * fit.group_losses, sizes)
    return max(1, round(worst)) if few else 0


def _effective_rows(contributions: Floats, sizes: Floats | float) -> float:
    """How many rows of equal part would be as concentrated as these."""
    squares = float(contributions @ (contributions / sizes))
    return float(contributions.sum()) ** 2 / squares if squares > 0 else np.inf
