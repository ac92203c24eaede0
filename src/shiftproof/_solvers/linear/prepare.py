"""From partitions of rows to an :class:`Objective`, and to one on a sample of them."""

import math
from functools import reduce

import numpy as np
from scipy import sparse

from ..._data.tensors import TensorMatrix
from ..._losses.base import Loss
from ..._typing import Floats
from ..data import Data, Held, LocalData
from ..smoothing import MixSet, Unshifted
from .curvature import MAX_FULL
from .objective import Objective, Shape
from .results import Settings
from .rows import ArrangedRows, Part, arrange, take_rows
from .scaling import Scaling, choose_scaling
from .single import single_rows

_SCORE_COST = 30  # one score's loss takes as long as this many entries of X
_PARTITION_COST = 1 << 22  # entries of X; with fewer, a thread costs more than it saves
_MAX_PARTITIONS = 64
_ROWS_PER_GROUP = 80
_NARROW = 500  # coefficients, for which the full Hessian is cheap
_BY_LEVERAGE = 0.8  # the share of a subsample that is drawn by leverage rather than evenly
_SEED = 7_340_033  # a common seed would repeat the very draws that made simulated data


def partition(rows: Part, n_groups: int, loss: Loss) -> Held:
    """Cut rows in memory into partitions for threads.

    The shape alone decides, so a fit is the same with any number of threads. Each partition has
    gradients and a Hessian of its own, which must stay small beside its rows.
    """
    if isinstance(rows.X, TensorMatrix):  # PyTorch has threads of its own
        return Held([rows])
    shape = _measure(rows, n_groups)
    size = loss.n_scores * (shape.n_features + 1)
    gradients = size * (n_groups if _affords_group_gradients(shape, loss) else 1)
    hessian = size**2 if size <= MAX_FULL else 0
    cost = shape.n_entries + _SCORE_COST * shape.n_rows * loss.n_scores
    room = shape.n_entries / max(16 * gradients, 4 * hessian)
    most = max(min(cost / _PARTITION_COST, room, _MAX_PARTITIONS), 1)
    return Held(rows.split(2 ** int(math.log2(most))))


def prepare(
    data: Data,
    parts: Held,
    n_groups: int,
    loss: Loss,
    shift: MixSet,
    settings: Settings,
    scaling: Scaling | None = None,
) -> Objective:
    """Arrange the rows for passes, and choose the coordinates unless ``scaling`` gives them."""
    shape = reduce(Shape.merge, data.collect(_measure, parts, n_groups))
    by_group = _affords_group_gradients(shape, loss)
    rows = data.keep(arrange, parts, loss.n_scores, by_group, nbytes=8 * shape.n_entries)
    # Only a full Hessian copes with far cells that keep their curvature. A diagonal one assumes
    # columns of unit variance.
    is_narrow = loss.n_scores * shape.n_features <= _NARROW
    trim = is_narrow and (loss.for_classes or not shape.is_sparse)
    return Objective(
        **vars(shape),
        data=data,
        rows=rows,
        by_group=by_group,
        loss=loss,
        shift=shift,
        penalty=settings.penalty,
        scaling=scaling
        or choose_scaling(data, rows, fit_intercept=settings.fit_intercept, trim=trim),
        is_sample=scaling is not None,
    )


def _measure(part: Part, n_groups: int) -> Shape:
    weight = len(part.y) if part.weights is None else float(part.weights.sum())
    by_group = None
    if part.codes is not None:
        by_group = np.bincount(part.codes, part.weights, n_groups).astype(np.float64)
    n_rows, n_features = part.X.shape
    return Shape(n_rows, n_features, part.X.size, sparse.issparse(part.X), weight, by_group)


def _affords_group_gradients(shape: Shape, loss: Loss) -> bool:
    """Whether one gradient per group fits beside the data, and their small problem stays small."""
    size = loss.n_scores * (shape.n_features + 1)
    fits = shape.n_groups <= 2 or shape.n_groups * size <= max(4e6, shape.n_entries / 4)
    step_cost = shape.n_groups * min(shape.n_groups, size) ** 2
    return shape.n_groups > 0 and fits and step_cost <= 4e9


def subsample(objective: Objective, settings: Settings) -> Objective | None:
    """The objective on a weighted sample of its rows, or None if that would not pay.

    It has nearly the same minimum, and the first steps are cheap on it.
    """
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
    rows = single_rows(objective) or objective.rows
    typical = data.total(np.sum, objective.leverages) / n_rows
    parts = data.keep(
        _thin,
        rows,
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
