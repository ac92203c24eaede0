"""What gives an audit its scale: a constant model, skill beyond it, and groups of no meaning."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._shifts.adversary import Adversary
from .diagnostics import Diagnostics
from .intervals import critical_value, loss_range
from .tally import Cells, Tally, cells_of


@dataclass(frozen=True)
class Constant:
    """The best constant ``prediction``: a label, a number, or ``None`` for the class shares."""

    prediction: Any
    ordinary_risk: float
    worst_case_risk: float


def constant_model(tally: Tally, by: str, adversary: Adversary) -> Constant | None:
    """What ignoring the features achieves, if the loss is known."""
    if tally.measure.is_given or (tally.classes is None and tally.constant is None):
        return None
    sums = tally.sums
    prediction = tally.constant
    if tally.classes is None:
        totals = sums.baseline
        atoms = tally.baseline_atoms
        losses, shares = (None, None) if atoms is None else (atoms.values, atoms.shares)
    else:
        shares = sums.w.sum(axis=0) / sums.w.sum()
        measure = tally.measure.over(tally.classes)
        codes = np.arange(len(shares))
        if measure.reads == "labels":
            matrix = measure.judge(codes, codes[:, None])
            # Rounding lets the first of several equally good classes win.
            best = int((shares @ matrix).round(14).argmin())
            prediction = tally.classes[best]
            losses = matrix[:, best]
        else:
            losses = measure.judge(np.tile(shares, (len(shares), 1)), codes)
        totals = sums.w * losses
    if by != "sample":
        cells = cells_of(tally, by)
        worst = adversary.risk(cells.pool(totals) / cells.sums.w)
    elif losses is None or adversary.is_costly:
        return None
    else:
        worst = adversary.risk(losses, shares)
    return Constant(prediction, float(totals.sum() / sums.w.sum()), float(worst))


def shuffled_worst_case(tally: Tally, by: str, cells: Cells, adversary: Adversary) -> float:
    """The mean worst case if rows were dealt to groups at random, simulated from the sums.

    Under "group_and_class" each row keeps its class, so that only the groups lose their meaning.
    """
    if tally.lowest == tally.highest:
        return tally.lowest
    rng = np.random.default_rng(0)
    floor = loss_range(tally)[0]
    # Rows are shuffled among the cells of one pool.
    pool = np.zeros(len(cells.labels), dtype=np.intp)
    if by == "group_and_class" and cells.classes is not None:
        pool = cells.classes
    w, wl, wll = (np.bincount(pool, x)[pool] for x in (cells.sums.w, cells.sums.wl, cells.sums.wll))
    mean = np.maximum(wl / w - floor, 1e-100)
    variance = np.maximum(wll / w - (wl / w) ** 2, 1e-20 * mean**2)

    # A loss that is either 0 or `size` has that mean and variance, and is exact for errors.
    size = mean + variance / mean
    effective = cells.sums.w**2 / cells.sums.ww / tally.design_effect(by).risk
    rows = np.rint(effective).clip(min=1).astype(np.int64)
    draws = 20 if adversary.is_costly else int(np.clip(20_000 / len(rows), 20, 400))
    risks = rng.binomial(rows, mean / size, (draws, len(rows))) * (size / rows)
    # A shuffle keeps each pool's total loss.
    for code in np.unique(pool):
        members = pool == code
        drawn = np.average(risks[:, members], axis=1, weights=cells.sums.w[members])
        risks[:, members] += mean[members] - drawn[:, None]
    return floor + float(adversary.risk(risks).mean())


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
    z = critical_value(confidence)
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
