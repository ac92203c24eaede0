"""Figures that give an audit its scale: a constant model, and groups that mean nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._shifts.adversary import Adversary
from .intervals import loss_range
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
