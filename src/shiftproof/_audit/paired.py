"""The difference between two models on the same rows, by a paired Bayesian bootstrap.

The derivation is in docs/mathematics/intervals.md.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._data.groups import Groups
from .._shifts.adversary import Adversary
from .._shifts.base import Reweighting
from .._typing import Floats, Indices
from .intervals import Interval, critical_value

_DRAWS = 400
_BLOCKS = 1000  # rows are reweighted in so many random blocks, which bounds the cost
# Among tied groups the bias is proportional to the noise, which a draw raises by a factor of √2.
_TIED = 1 / (math.sqrt(2) - 1)
# When rows shift alone, their losses are pooled at this many quantiles and this many even steps.
_LEVELS = 100


@dataclass(frozen=True)
class Difference:
    """This model's risk minus another's, on the same rows. Below zero, this model is better.

    Attributes
    ----------
    ordinary, ordinary_interval
        The difference in mean loss, and its interval.
    worst_case, worst_case_interval
        The difference in worst-case risk, each model meeting its own worst mix.
    other_ordinary_risk, other_worst_case_risk : float
        The other model's own figures.
    """

    ordinary: float
    ordinary_interval: Interval
    worst_case: float
    worst_case_interval: Interval
    other_ordinary_risk: float
    other_worst_case_risk: float


@dataclass(frozen=True)
class _Risks:
    """A model's risk and its bootstrap draws. ``heaviest`` is the most that one row counts for."""

    estimate: float
    draws: Floats
    heaviest: float


def paired_difference(
    losses: Floats,
    other: Floats,
    cells: Groups | None,
    weights: Floats | None,
    shift: Reweighting,
    confidence: float,
    units: Indices | None = None,
) -> Difference:
    """Compare two models' losses. The ``cells`` shift together; without them, each row does."""
    w = np.ones(len(losses)) if weights is None else weights / weights.max()
    rng = np.random.default_rng(0)
    units = np.arange(len(losses)) if units is None else units
    blocks = rng.permutation(units.max() + 1)[units] % _BLOCKS
    # The first draw leaves the rows as they are.
    factors = rng.standard_exponential((1 + _DRAWS, blocks.max() + 1))
    factors[0] = 1.0

    def risks(values: Floats) -> tuple[_Risks, _Risks]:
        codes = _levels(values) if cells is None else cells.codes
        present = np.flatnonzero(np.bincount(codes, w))
        mass = sparse.csc_array((w, (blocks, codes)))[:, present]
        total = sparse.csc_array((w * values, (blocks, codes)))[:, present]
        ordinary = (factors @ total.sum(axis=1)) / (factors @ mass.sum(axis=1))
        adversary = Adversary(shift, mass.sum(axis=0) / w.sum())
        worst = []
        for batch in np.array_split(factors, min(1 + len(present) // 2000, len(factors))):
            drawn = batch @ mass
            worst.append(adversary.risk(batch @ total / drawn, drawn / drawn.sum(1, keepdims=True)))
        draws = np.concatenate(worst)
        mix = adversary.mix(total.sum(axis=0) / mass.sum(axis=0))
        estimate = draws[0] if cells is not None else shift.worst_case(values, w).risk
        sizes = np.bincount(codes, w)[present] ** 2 / np.bincount(codes, w**2)[present]
        return (
            _Risks(float(ordinary[0]), ordinary[1:] - ordinary[0], float(w @ w / w.sum() ** 2)),
            _Risks(float(estimate), draws[1:] - draws[0], float((mix / sizes).max())),
        )

    ordinary, worst = risks(losses)
    other_ordinary, other_worst = risks(other)
    gaps = np.abs(losses - other)
    typical_gap = float(w @ gaps**2 / (w @ gaps)) if w @ gaps else 0.0
    return Difference(
        *_contrast(ordinary, other_ordinary, typical_gap, confidence),
        *_contrast(worst, other_worst, typical_gap, confidence),
        other_ordinary.estimate,
        other_worst.estimate,
    )


def _contrast(
    ours: _Risks, theirs: _Risks, typical_gap: float, confidence: float
) -> tuple[float, Interval]:
    """The difference of two risks, and its interval."""
    difference = ours.estimate - theirs.estimate
    deviations = ours.draws - theirs.draws
    # One more imagined disagreement keeps a handful of real ones from looking sure.
    imagined = typical_gap * max(ours.heaviest, theirs.heaviest)
    margin = critical_value(confidence) * math.hypot(deviations.std(), imagined)
    # Noise inflates each worst case, by between one and `_TIED` times what the draws show.
    our_bias = max(float(ours.draws.mean()), 0.0) if typical_gap else 0.0
    their_bias = max(float(theirs.draws.mean()), 0.0) if typical_gap else 0.0
    low = difference - margin - max(_TIED * our_bias - their_bias, 0.0)
    high = difference + margin + max(_TIED * their_bias - our_bias, 0.0)
    return difference, (low, high)


def _levels(losses: Floats) -> Indices:
    """Codes that pool rows of nearly equal loss."""
    by_rank = np.quantile(losses, np.arange(_LEVELS) / _LEVELS)
    edges = np.union1d(by_rank, np.linspace(losses.min(), losses.max(), _LEVELS))
    return np.searchsorted(edges, losses, side="right")
