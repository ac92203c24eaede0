"""Judge one batch against a reference, and split the change in risk by its causes.

With reference shares p and risks a, overall risk A, and the batch's shares q and risks b:

    change = Σ (q − p)(a − A)  +  Σ q (b − a)  +  Σ q (b − A)
             the mix              within groups   groups that the reference lacks
"""

import math
from typing import Any

import numpy as np
import polars as pl

from .._audit.intervals import critical_value, mean_interval, weigh_evidence
from .._audit.tally import Tally, cells_of
from .._data.labels import label_texts
from .._typing import Floats
from .reference import Reference

# The name of the one period that is judged when no periods are asked for.
BATCH = "new batch"


def judge(
    name: str, tally: Tally, reference: Reference, confidence: float
) -> tuple[dict[str, Any], pl.DataFrame]:
    """A batch's row of `Backtest.periods`, and its rows of `Backtest.drivers`."""
    cells = cells_of(tally, reference.by)
    labels = label_texts(cells.labels)
    known = len(reference.groups)
    position = {group: i for i, group in enumerate(dict.fromkeys(reference.groups + labels))}
    present = [position[label] for label in labels]
    unseen = np.arange(len(position)) >= known

    def padded(values: Floats, where: list[int] | slice, fill: float = 0.0) -> Floats:
        """The values at their places among all groups, with ``fill`` at the others."""
        full = np.full(len(position), fill)
        full[where] = values
        return full

    overall = reference.ordinary_risk
    z = critical_value(confidence)
    p = padded(reference.shares, np.s_[:known])
    a = padded(reference.risks, np.s_[:known], overall)
    q = padded(cells.shares, present)
    b = padded(cells.risks, present)
    mix = (q - p) * (a - overall)
    moved = q * (b - a)
    within = moved * ~unseen
    new = moved * unseen

    # A few new rows say little about their own noise, so the reference's spread sets a floor.
    evidence = weigh_evidence(tally, cells)
    old_variances = padded(reference.standard_errors**2, np.s_[:known])
    floors = old_variances * padded(reference.rows, np.s_[:known])
    floors /= padded(evidence.effective_rows, present, 1.0)
    new_variances = np.maximum(padded(evidence.standard_errors**2, present), floors)
    noise = math.sqrt((q**2 * ~unseen) @ (old_variances + new_variances))

    risk = float(q @ b)
    low, high = mean_interval(tally, confidence)
    excess = risk - reference.limit
    # Both figures are estimates; their margins add in quadrature.
    margin = math.hypot(risk - low, reference.limit_high - reference.limit)
    rounding = 1e-12 * abs(risk)
    margin = max(margin, rounding)
    if excess > margin:
        verdict = "breached"
    elif excess > rounding:
        verdict = "unclear"
    else:
        verdict = "held"
    comparable = reference.by != "sample" and q[:known].any()
    changed = bool(abs(within.sum()) > z * noise + rounding)
    if (expectation := reference.expectation) is not None:
        # A risk no higher than validation saw, on shuffled rows or in environments, is no news.
        changed = changed and low > expectation.highest
    has_ball = comparable and expectation is None
    period = {
        "period": name,
        "rows": round(float(cells.sums.rows.sum())),
        "risk": risk,
        "low": low,
        "high": high,
        "verdict": verdict,
        "radius_used": reference.shift.distance(q[:known], p[:known]) if comparable else None,
        "mix_allowed": reference.shift.contains(q[:known], p[:known]) if has_ball else None,
        "groups_changed": changed,
        "unseen_share": float(q[known:].sum()),
        "change": risk - overall,
        "mix_effect": float(mix.sum()),
        "within_effect": float(within.sum()),
        "unseen_effect": float(new.sum()),
    }
    drivers = {
        "period": [name] * len(position),
        "group": list(position),
        "unseen": unseen,
        "reference_share": p,
        "share": q,
        "reference_risk": np.where(unseen, np.nan, a),
        "risk": np.where(q > 0, b, np.nan),
        "mix_effect": mix,
        "within_effect": within,
        "unseen_effect": new,
    }
    return period, pl.DataFrame(drivers).fill_nan(None)
