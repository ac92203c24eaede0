"""A copy of the rows in single precision, on which the early passes take half the time.

Its rounding moves a mean loss by about 1e-8, so the last passes of a fit read the rows themselves.
"""

from dataclasses import replace

import numpy as np

from ..._typing import Floats
from ..data import Held, LocalData
from .objective import Objective
from .rows import ArrangedRows
from .scaling import leverages

_MOST_ENTRIES = 1 << 23  # a larger table needs few passes, and its copy much memory
_FEWEST_ENTRIES = 1 << 14
_LEAST_RIDGE = 1e-7  # with less, the gradient's rounding would drive steps along flat directions
_RANGE = 1e8  # products of numbers within this factor of one stay far from the limits of float32
_FARTHEST_CENTRE = 10  # in standard deviations; farther out, centring cancels too many digits


def single_rows(objective: Objective) -> Held | None:
    """Each partition's copy, or None if it would not pay or not be accurate enough."""
    if not _suits(objective):
        return None
    memory, data = objective.memory, objective.data
    if memory.single is None:
        with np.errstate(over="ignore", invalid="ignore"):
            copies = data.keep(_copy, objective.rows)
            lengths = data.keep(leverages, copies, objective.scaling, np.float32)
        if not all(data.collect(_is_in_range, objective.rows, lengths)):
            return None
        memory.single, memory.leverages = copies, lengths
    return memory.single


def _suits(objective: Objective) -> bool:
    if not (objective.by_group and objective.loss.takes_single):
        return False
    if not (isinstance(objective.data, LocalData) and objective.penalty.is_smooth):
        return False
    gain = objective.scaling.gain[:-1]
    return bool(
        _FEWEST_ENTRIES <= objective.n_entries <= _MOST_ENTRIES
        and all(isinstance(rows.X, np.ndarray) for rows in objective.rows.parts)
        and objective.penalty_hessian[: objective.n_features].min() >= _LEAST_RIDGE
        and np.all((gain == 0) | ((gain > 1 / _RANGE) & (gain < _RANGE)))
        and np.abs(objective.scaling.centre * gain).max() <= _FARTHEST_CENTRE
    )


def _copy(rows: ArrangedRows) -> ArrangedRows:
    X = rows.X.astype(np.float32, copy=False)
    return replace(rows, X=X, blocks=[replace(block, X=X[block.rows]) for block in rows.blocks])


def _is_in_range(rows: ArrangedRows, lengths: Floats) -> bool:
    return bool(
        lengths.max() < _RANGE and rows.weights.min() > 1 / _RANGE and rows.weights.max() < _RANGE
    )
