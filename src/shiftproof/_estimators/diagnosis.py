"""Warnings about a fit that is finished, but is probably not what the user wanted."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._errors import CollapseWarning, ConcentrationWarning
from .._shifts.base import Shift
from .._solvers.results import LinearFit, Settings
from .._typing import Floats

_FEW_ROWS = 10
_STACKLEVEL = 4  # the caller of fit


def warn_unconverged(fit: LinearFit, settings: Settings) -> None:
    """Say how far from optimal the solver stopped, and what helps."""
    if fit.converged:
        return
    remedy = "Raise max_iter or alpha" if fit.n_iter >= settings.max_iter else "Raise alpha or tol"
    warnings.warn(
        f"The solver stopped after {fit.n_iter} iterations with the objective {fit.objective:.6g} "
        f"up to about {fit.gap:.2g} above its minimum, more than tol={settings.tol:g} allows. "
        f"{remedy}.",
        ConvergenceWarning,
        stacklevel=_STACKLEVEL,
    )


def warn_collapsed(shift: Shift, by: str) -> None:
    """Say that the optimum ignores the features."""
    coarser = "shift whole classes or groups instead of rows" if by == "sample" else "merge groups"
    warnings.warn(
        f"The model collapsed to a constant: under shift='{shift}' by {by}, no use of the features "
        f"lowers the worst case. Use a smaller shift, lower alpha, or {coarser}.",
        CollapseWarning,
        stacklevel=_STACKLEVEL,
    )


def warn_concentrated(
    fit: LinearFit, observed: Floats, sizes: Floats | float, shift: Shift, by: str
) -> None:
    """Warn if the shift hands most of the risk to a few rows. ``sizes`` are the groups' rows."""
    worst, ordinary = (
        _effective_rows(mix * fit.group_losses, sizes) for mix in (fit.probabilities, observed)
    )
    if worst < _FEW_ROWS and worst < ordinary / 2:
        remedy = "fit by class or group" if by == "sample" else "merge the smallest groups"
        warnings.warn(
            f"About {max(1, round(worst))} of the rows carry the worst case under shift='{shift}' "
            f"by {by}, so the model may be chasing outliers. Use a smaller or a chi2 shift, a loss "
            f"that grows more slowly, or {remedy}.",
            ConcentrationWarning,
            stacklevel=_STACKLEVEL,
        )


def _effective_rows(contributions: Floats, sizes: Floats | float) -> float:
    """How many rows of equal part would be as concentrated as these."""
    total = contributions.sum()
    return 1 / float(np.sum((contributions / total) ** 2 / sizes)) if total > 0 else np.inf
