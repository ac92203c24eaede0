"""Boxes of similar rows, each of which can be described in words."""

import heapq
from typing import NamedTuple

import numpy as np

from ..._data.groups import Groups
from ..._typing import Floats, Indices

_MOST_LISTED = 3  # categories of one column in a description


class _Cell(NamedTuple):
    """Some rows, the ``column`` and the rank at which to cut them, and the columns cut so far.

    Cells sort by ``priority``, which is minus their largest scatter, and then by ``first`` row.
    """

    priority: float
    first: int
    rows: Indices
    column: int
    rank: float
    cuts: tuple[int, ...]


def make_cells(features: Floats, names: list[str], p: Floats, count: int) -> Groups:
    """Up to ``count`` boxes, from halving whichever varies most in the ranks of some column.

    The losses play no part, so a box's mean loss is not inflated by the search. If there are no
    more than ``count`` distinct rows, each has a box of its own.
    """
    ranks = np.column_stack([_ranks(column, p) for column in features.T])

    def cell(rows: Indices, cuts: tuple[int, ...]) -> _Cell:
        centred = ranks[rows] - ranks[rows[0]]  # so that a constant column has no scatter at all
        mean = p[rows] @ centred / p[rows].sum()
        scatter = p[rows] @ centred**2 - p[rows].sum() * mean**2
        column = int(scatter.argmax())
        rank = ranks[rows[0], column] + mean[column]
        return _Cell(-scatter[column], rows[0], rows, column, rank, cuts)

    cells = [cell(np.arange(len(p)), ())]
    while len(cells) < count and cells[0].priority < -1e-18:
        widest = heapq.heappop(cells)
        lower = ranks[widest.rows, widest.column] <= widest.rank
        for side in (lower, ~lower):
            heapq.heappush(cells, cell(widest.rows[side], (*widest.cuts, widest.column)))
    labels = np.array([_describe(each, features, names) for each in cells])
    order = np.argsort(labels)
    codes = np.empty(len(p), dtype=np.intp)
    for code, index in enumerate(order):
        codes[cells[index].rows] = code
    return Groups(labels[order], codes)


def _ranks(column: Floats, p: Floats) -> Floats:
    """The share of the data below each value, counting ties as half."""
    codes = np.unique(column, return_inverse=True)[1]
    shares = np.bincount(codes, p)
    ranks: Floats = (np.cumsum(shares) - shares / 2)[codes]
    return ranks


def _describe(cell: _Cell, features: Floats, names: list[str]) -> str:
    """What the rows hold in each column that was cut. An indicator is named "column = value"."""
    parts = []
    for column in sorted(set(cell.cuts)):
        name = names[column]
        source, _, level = name.partition(" = ")
        values = features[cell.rows, column]
        if not level:
            low, high = values.min(), values.max()
            parts.append(f"{name} = {low:g}" if low == high else f"{name} {low:.4g} to {high:.4g}")
            continue
        indicators = [i for i, other in enumerate(names) if other.startswith(f"{source} = ")]
        counts = features[cell.rows[:, None], indicators].sum(axis=0)
        levels = [names[indicators[i]].partition(" = ")[2] for i in np.flatnonzero(counts)]
        if len(levels) <= _MOST_LISTED and counts.sum() == len(cell.rows):
            parts.append(f"{source} = {' or '.join(levels)}")
        else:
            parts.append(f"{source} ≠ {level}")
    return ", ".join(dict.fromkeys(parts)) or "all rows"
