"""The weights of a convex blend, for the mean or for the worst case over groups of held-out rows.

Each group's risk is a quadratic form wᵀ·G·w of the weights w. That is exact for the Brier score
and the squared error. For other losses it interpolates the members and their pairwise means.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.optimize import minimize

from .._data.groups import Groups, encode
from .._shifts.base import Reweighting
from .._typing import Floats, Indices

# The weights move this far toward equal ones among the members that are nearly the best alone.
_SHRINKAGE = 0.3
_NEARLY_BEST = 1.05
# Over environments, a member within this many standard errors of the best is nearly the best too.
_STANDARD_ERRORS = 1.25
# A member with less is not worth refitting and storing.
_SMALLEST_WEIGHT = 0.04


@dataclass(frozen=True)
class BlendRisks:
    """One matrix G for each group, stacked in ``forms``, and each group's weight."""

    forms: Floats
    masses: Floats

    def pooled(self, into: Indices, kept: Any) -> "BlendRisks":
        """The ``kept`` groups, merged where they have the same entry of ``into``."""
        merged = encode(into[kept])
        masses = self.masses[kept]
        forms = np.zeros((len(merged), *self.forms.shape[1:]))
        np.add.at(forms, merged.codes, self.forms[kept] * masses[:, None, None])
        totals = merged.sums(masses)
        return BlendRisks(forms / totals[:, None, None], totals)

    def relative(self) -> "BlendRisks":
        """Risks in units of each group's difficulty, so that one hard group does not decide."""
        typical = np.median(np.diagonal(self.forms, axis1=1, axis2=2), axis=1)
        units = typical + np.average(typical, weights=self.masses) / 2
        return BlendRisks(self.forms / np.where(units > 0, units, 1.0)[:, None, None], self.masses)


def blend_risks(
    predictions: Sequence[Floats],
    losses: Callable[[Floats], Floats],
    groups: Groups,
    weights: Floats,
) -> BlendRisks:
    """The quadratic forms, from the ``losses`` of the members and of each pair's mean."""
    forms = np.empty((len(groups), len(predictions), len(predictions)))
    for a, member in enumerate(predictions):
        forms[:, a, a] = groups.means(losses(member), weights)
    for a, b in combinations(range(len(predictions)), 2):
        middle = groups.means(losses((predictions[a] + predictions[b]) / 2), weights)
        forms[:, a, b] = forms[:, b, a] = 2 * middle - (forms[:, a, a] + forms[:, b, b]) / 2
    return BlendRisks(forms, groups.sums(weights))


def best_weights(risks: BlendRisks, shift: Reweighting | None = None) -> Floats:
    """The weights with the lowest mean risk, or the lowest worst case under ``shift``."""
    shares = risks.masses / risks.masses.sum()
    alone = shares @ np.diagonal(risks.forms, axis1=1, axis2=2)
    start: Floats = np.eye(len(alone))[alone.argmin()]
    if len(alone) == 1 or alone.min() <= 0:
        return start
    forms = risks.forms / alone.min()

    def objective(weights: Floats) -> tuple[float, Floats]:
        slopes = forms @ weights
        group_risks = slopes @ weights
        mix = shares if shift is None else shift.worst_mix(np, group_risks, shares)
        return float(mix @ group_risks), 2 * mix @ slopes

    simplex = {"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like}
    bounds = [(0.0, 1.0)] * len(start)
    found = minimize(
        objective, start, jac=True, method="SLSQP", bounds=bounds, constraints=simplex, tol=1e-8
    )
    clipped = np.maximum(found.x, 0.0)
    weights: Floats = clipped / clipped.sum()
    return weights if objective(weights)[0] <= objective(start)[0] else start


def blend_weights(
    risks: BlendRisks, shift: Reweighting | None = None, prior: Floats | None = None
) -> Floats:
    """`best_weights`, shrunk against the noise of validation, and without the negligible ones.

    ``prior`` is given where the groups are a sample of environments. It holds weights that sum to
    less than one, and validation shares out the rest.
    """
    shares = risks.masses / risks.masses.sum()
    by_group = np.diagonal(risks.forms, axis1=1, axis2=2).T
    if shift is None:
        alone = by_group @ shares
    else:
        alone = np.vecdot(shift.worst_mix(np, by_group, shares), by_group)
    good = alone <= alone.min() + (_NEARLY_BEST - 1) * abs(alone.min())
    if prior is not None:
        gaps = by_group - by_group[alone.argmin()]
        mean_gaps = gaps @ shares
        standard_errors = np.linalg.norm((gaps - mean_gaps[:, None]) * shares, axis=1)
        good |= mean_gaps <= _STANDARD_ERRORS * standard_errors
    weights = (1 - _SHRINKAGE) * best_weights(risks, shift) + _SHRINKAGE * good / good.sum()
    if prior is not None:
        weights = prior + (1 - prior.sum()) * weights
    weights[weights < min(_SMALLEST_WEIGHT, weights.max())] = 0.0
    return np.asarray(weights / weights.sum())
