"""Whether a model does better, beyond chance, than one that ignores its input."""

import numpy as np
from scipy.special import ndtri

from .diagnostics import Diagnostics
from .tally import Tally


def skill_level(
    tally: Tally,
    diagnostics: Diagnostics,
    gain: float,
    margin: float,
    confidence: float,
    *,
    mutual: bool,
) -> str:
    """Grade a model "clear", "ranking" or "none", as `AuditReport.skill` describes.

    ``gain`` is over the best constant, and ``margin`` is the risk's margin of error. In folds that
    are ``mutual``, each of two rows helps to predict the other. Without any signal, that doubles
    the variance of the figures.
    """
    z = -ndtri((1 - confidence) / 2)
    if diagnostics.residuals is not None:
        # Both losses are large on the same rows, so their difference is surer than either.
        margin = z * diagnostics.residuals.gain_error
    widening = np.sqrt(2) if mutual else 1.0
    if gain > max(widening * margin, 0.0):
        return "clear"
    return "ranking" if _separation(tally, diagnostics) > widening * z else "none"


def mean_auc(diagnostics: Diagnostics, positive: int | None) -> float | None:
    """The AUC of the ``positive`` class against the rest, or the mean over the classes."""
    areas = [table.auc for code, table in diagnostics.scores.items() if positive in (None, code)]
    return float(np.mean(areas)) if areas else None


def _separation(tally: Tally, diagnostics: Diagnostics) -> float:
    """By how many standard errors the mean AUC of the classes exceeds that of guessing."""
    sums = tally.sums
    weight = sums.w.sum(axis=0)
    present = np.flatnonzero(weight)
    if len(present) < 2:
        return 0.0
    weight = weight[present]
    correct = sums.correct.sum(axis=0)[present]
    false_alarms = sums.predicted.sum(axis=0)[present] - correct
    # Labels alone are scores of 0 and 1, whose AUC is the balanced accuracy.
    auc = (1 + correct / weight - false_alarms / (weight.sum() - weight)).mean() / 2
    rows = weight**2 / sums.ww.sum(axis=0)[present] / tally.design_effect("class").risk
    # Mann and Whitney's variance, for each class against the rest.
    variances = (rows.sum() + 1) / (12 * rows * (rows.sum() - rows))
    best = max(auc, mean_auc(diagnostics, None) or 0.0)
    return float((best - 0.5) / np.sqrt(variances.mean() / (len(present) - 1)))
