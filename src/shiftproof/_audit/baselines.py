"""Figures that give an audit its scale: a constant model, and groups that mean nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._typing import Floats
from .adversary import Adversary
from .intervals import loss_range
from .outcomes import probability_losses
from .tally import Cells, Tally, cells_of


@dataclass(frozen=True)
class Constant:
    """The best constant ``prediction``: a label, a number, or ``None`` for the class shares."""

    prediction: Any
    ordinary_risk: float
    worst_case_risk: float


def best_constant(loss: str, target: Floats, weights: Floats | None) -> float:
    """The mean or median target of a regression."""
    if loss != "absolute_error":
        return float(np.average(target, weights=weights))
    return float(np.quantile(target, 0.5, weights=weights, method="inverted_cdf"))


def constant_model(tally: Tally, by: str, adversary: Adversary) -> Constant | None:
    """What ignoring the features achieves, if the loss is known."""
    if tally.measure.name == "custom" or (tally.classes is None and tally.constant is None):
        return None
    sums, prediction = tally.sums, tally.constant
    if tally.classes is None:
        totals, atoms = sums.baseline, tally.baseline_atoms
        losses, shares = (None, None) if atoms is None else (atoms.values, atoms.shares)
    else:
        shares = sums.w.sum(axis=0) / sums.w.sum()
        if tally.measure.name == "zero_one":
            best = int(shares.argmax())
            prediction, losses = tally.classes[best], 1.0 * (np.arange(len(shares)) != best)
        elif tally.measure.name == "cost":
            matrix = tally.measure.matrix(tally.classes)
            best = int((shares @ matrix).argmin())
            prediction, losses = tally.classes[best], matrix[:, best]
        else:
            table = np.broadcast_to(shares, (len(shares), len(shares)))
            losses = probability_losses(tally.measure.name, table, np.arange(len(shares)))
        totals = sums.w * losses
    if by != "sample":
        cells = cells_of(tally, by)
        worst = adversary.risk(cells.pool(totals) / cells.sums.w)
    elif losses is None or adversary.solver:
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
    rng, floor = np.random.default_rng(0), loss_range(tally)[0]
    within_classes = by == "group_and_class"
    pool = np.zeros(len(cells.labels), dtype=np.intp)
    pool = cells.classes if within_classes and cells.classes is not None else pool
    w, wl, wll = (np.bincount(pool, x)[pool] for x in (cells.sums.w, cells.sums.wl, cells.sums.wll))
    mean = np.maximum(wl / w - floor, 1e-100)
    variance = np.maximum(wll / w - (wl / w) ** 2, 1e-20 * mean**2)

    # A loss that is either 0 or `size` has that mean and variance, and is exact for errors.
    size, rows = mean + variance / mean, np.rint(cells.sums.w**2 / cells.sums.ww).astype(np.int64)
    draws = 20 if adversary.solver else int(np.clip(20_000 / len(rows), 20, 400))
    risks = rng.binomial(rows, mean / size, (draws, len(rows))) * (size / rows)
    # A shuffle keeps each pool's total loss.
    for code in np.unique(pool):
        members = pool == code
        drawn = np.average(risks[:, members], axis=1, weights=cells.sums.w[members])
        risks[:, members] += mean[members] - drawn[:, None]
    return floor + float(adversary.risk(risks).mean())
