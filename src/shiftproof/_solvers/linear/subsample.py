"""A much smaller problem with nearly the same minimum, on which the first steps are cheap."""

import numpy as np

from ..._typing import Floats
from ..data import LocalData
from ..smoothing import Unshifted
from .objective import Objective
from .prepare import partition, prepare
from .results import Settings
from .rows import ArrangedRows, Part, take_rows

_ROWS_PER_GROUP = 80
_BY_LEVERAGE = 0.8  # the share of a subsample that is drawn by leverage rather than evenly
_SEED = 7_340_033  # a common seed would repeat the very draws that made simulated data


def subsample(objective: Objective, settings: Settings) -> Objective | None:
    """The objective on a weighted sample of its rows, or None if that would not pay."""
    data = objective.data
    n_rows = objective.n_rows
    n_groups = objective.n_groups
    shift = objective.shift
    wanted = max(20 * objective.size, min(n_rows // 16, 200_000), 3000)
    if 3.5 * wanted > n_rows or objective.is_sparse:
        return None
    if 3.5 * _ROWS_PER_GROUP * n_groups > n_rows:
        # A sample of such small groups would show the adversary mostly noise.
        n_groups = 0
        shift = Unshifted()
    wanted = max(wanted, _ROWS_PER_GROUP * n_groups)
    # Half of the rows are shared equally among the groups, which keeps rare ones whole.
    boosts = (1 + 1 / (n_groups * objective.mix)) / 2 if n_groups else None
    typical = data.total(np.sum, objective.leverages) / n_rows
    parts = data.keep(
        _thin,
        objective.rows,
        wanted / n_rows,
        boosts,
        objective.leverages,
        typical,
        nbytes=8 * wanted * objective.width,
    )
    if isinstance(data, LocalData) and len(parts.parts) > 1:
        parts = partition(Part.joined(parts.parts), n_groups, objective.loss)
    sample = prepare(data, parts, n_groups, objective.loss, shift, settings, objective.scaling)
    complete = sample.group_weights is None or sample.group_weights.all()
    return sample if complete and 2 * sample.n_rows < n_rows else None


def _thin(
    rows: ArrangedRows, share: float, boosts: Floats | None, leverage: Floats, typical: float
) -> Part:
    """Draw about ``share`` of the rows. They keep their groups only if those have ``boosts``."""
    chance = leverage * (share * _BY_LEVERAGE / typical) + share * (1 - _BY_LEVERAGE)
    if boosts is not None:
        chance *= boosts[rows.codes]
    kept = np.flatnonzero(np.random.default_rng(_SEED).random(len(rows)) < chance)
    weights = rows.weights[kept] / np.minimum(chance[kept], 1)
    codes = None if boosts is None or rows.codes is None else rows.codes[kept]
    return Part(take_rows(rows.X, kept), rows.y[kept], weights, codes)
