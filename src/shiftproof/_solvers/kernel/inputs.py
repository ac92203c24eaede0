"""A caller's rows, weights and groups, checked and turned into atoms."""

from typing import Any

import numpy as np

from ..._data.groups import Groups, encode_columns
from ..._errors import InputError
from ..._kernels.points import Points, check_points
from ..._kernels.space import Space
from ..._typing import Floats
from ..._validation import check_weights
from .embedding import Atoms
from .sets import KernelSet


def embed_rows(
    X: Any, classes: Groups | None, target: Floats | None, weights: Floats | None, name: str = "X"
) -> tuple[Points, Space]:
    """The points of labelled rows: classes must match, and a target is standardised."""
    rows = check_points(X, name)
    if classes is not None:
        return Points(rows, classes.codes), Space(rows.shape[1], classes.labels)
    if target is None:
        return Points(rows), Space(rows.shape[1])
    centre = float(np.average(target, weights=weights))
    scale = float(np.sqrt(np.average((target - centre) ** 2, weights=weights)))
    space = Space(rows.shape[1], None, centre, scale if scale > 1e-14 * abs(centre) else 1.0)
    return space.encode(rows, target), space


def make_atoms(
    points: Points | None, size: int, weights: Any, sample_group: Any, name: str
) -> tuple[Atoms, Floats | None]:
    """Check the weights, called ``name``, and the groups of ``size`` rows."""
    checked = check_weights(weights, size, name)
    groups = None if sample_group is None else encode_columns(sample_group, size)
    if groups is not None and not groups.sums(checked).all():
        raise InputError(f"{name} is zero for a whole group, which has no mean. Drop its rows.")
    return Atoms.of(points, size, checked, groups), checked


def fit_to_support(shift: KernelSet, points: Points, weights: Floats | None) -> KernelSet:
    """Set bandwidths from the weighted points, or from all if only one has any weight."""
    lone = weights is not None and np.count_nonzero(weights) == 1
    return shift.fit(points.coordinates, None if lone else weights)
