"""From partitions of rows to an :class:`Objective`."""

import math
from functools import reduce

import numpy as np
from scipy import sparse

from ..._data.tensors import TensorMatrix
from ..._losses.base import Loss
from ..data import Data, Held
from ..smoothing import MixSet
from .curvature import MAX_FULL
from .objective import Objective, Shape
from .results import Settings
from .rows import Part, arrange
from .scaling import Scaling, choose_scaling

_SCORE_COST = 30  # one score's loss takes as long as this many entries of X
_PARTITION_COST = 1 << 22  # entries of X; with fewer, a thread costs more than it saves
_MAX_PARTITIONS = 64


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
    scaling = scaling or choose_scaling(data, rows, fit_intercept=settings.fit_intercept)
    return Objective(
        **vars(shape),
        data=data,
        rows=rows,
        by_group=by_group,
        loss=loss,
        shift=shift,
        penalty=settings.penalty,
        scaling=scaling,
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
