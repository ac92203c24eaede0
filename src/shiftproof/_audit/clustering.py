"""Design effects: how much less rows tell when those of one unit resemble each other.

The derivation is in docs/mathematics/intervals.md.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtrit

from .._data.groups import Groups, encode
from .._typing import Floats, Indices
from .outcomes import Outcomes
from .tally import DesignEffects, Tally, cells_of

_POOLINGS = ("all", "group", "class", "group_and_class")


def with_units(
    tally: Tally,
    outcomes: Outcomes,
    groups: Groups | None,
    weights: Floats | None,
    units: Indices | None,
) -> Tally:
    """The tally of these rows, with the design effects of their ``units``."""
    if units is None:
        return tally
    w = np.ones(outcomes.n_rows) if weights is None else weights
    rows = np.flatnonzero(w)
    losses = outcomes.losses[rows]
    effects = {}
    for by in _POOLINGS:
        cell = np.zeros(outcomes.n_rows, dtype=np.intp)
        if "group" in by and groups is not None:
            cell = groups.codes
        if "class" in by and outcomes.true is not None:
            cell = cell * tally.table.shape[2] + outcomes.true
        cells = encode(cell[rows])
        effects[by] = _effects(tally, by, cells, units[rows], w[rows], losses)
    return replace(tally, design_effects=effects)


def _effects(
    tally: Tally, by: str, cells: Groups, units: Indices, w: Floats, losses: Floats
) -> DesignEffects:
    """The design effects of the ``cells`` that ``by`` makes, from rows of positive weight."""
    parts = encode(units * len(cells) + cells.codes)  # a unit's rows in one cell
    part_unit, part_cell = np.divmod(parts.labels, len(cells))

    def by_cell(values: Floats) -> Floats:
        return Groups(cells.labels, part_cell).sums(values)

    sums = cells_of(tally, by).sums
    mean = sums.wl / sums.w
    row_variance = sums.wwll - 2 * mean * sums.wwl + mean**2 * sums.ww
    varies = row_variance > 1e-9 * sums.wwll
    # If a unit's rows were all alike, it would count as one row.
    largest = np.maximum(by_cell(parts.sums(w) ** 2) / sums.ww, 1.0)

    residuals = parts.sums(w * (losses - mean[cells.codes]))
    unit_variance = by_cell(residuals**2)
    scores = residuals / np.sqrt(np.where(unit_variance > 0, unit_variance, 1.0))[part_cell]
    estimate = unit_variance / np.where(varies, row_variance, 1.0)

    # Few units give a noisy variance, so widen it as Student's t does, with Satterthwaite's
    # degrees of freedom.
    n_units = np.bincount(part_cell)
    degrees = np.clip(3 / np.maximum(by_cell(scores**4), 1e-12), 1, np.maximum(n_units - 1, 1))
    widened = estimate * n_units / np.maximum(n_units - 1, 1)
    widened *= (stdtrit(degrees, 0.975) / ndtri(0.975)) ** 2
    is_known = varies & (n_units > 1)
    effect = np.where(is_known, np.clip(widened, 1.0, np.maximum(largest, estimate)), largest)

    # A unit with rows in several cells makes their errors move together.
    together = np.square(np.bincount(part_unit, scores)).sum() / max(scores @ scores, 1e-12)
    return DesignEffects(effect * max(float(together), 1.0), largest)
