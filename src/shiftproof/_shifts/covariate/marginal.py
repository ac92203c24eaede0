"""Marginal CVaR (Duchi, Hashimoto and Namkoong, arXiv:2007.13982)."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..._data.groups import Groups
from ..._errors import InputError
from ..._losses.base import Loss
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.program.linear import ProgramModel, ProgramTask, fit_task
from ..._solvers.sample import Sample
from ..._solvers.smoothing import MixSet
from ..._typing import Floats, Indices
from ..._validation import as_mix, check_count, check_number
from ..adversary import Adversary
from ..base import fit_mixes, row_losses
from ..options import set_fields
from ..reweighting.polytopes import CVaR
from .base import Covariate, CovariateAdversary
from .lipschitz import LipschitzCVaR

_MAX_DEFAULT_CELLS = 64
_MAX_LIPSCHITZ_CELLS = 1000
_RESOLVED_COLUMNS = 2
_FEWEST_IN_A_CUT = 20
_BINS = 32
_LEVEL = 0.001
_MOST_LISTED = 3  # categories of one column in a description


@dataclass(frozen=True)
class MarginalCVaR(Covariate):
    """The worst subpopulation that some columns can describe. Text form ``marginal-cvar:0.2``.

    Only the distribution of ``columns`` changes, and everything given them stays. So the adversary
    cannot pick out rows for the noise in their labels, as `CVaR` over rows does. Rows that are
    alike in those columns form cells, which change their weight as one. An audit lists the cells as
    its groups. Among more than two columns, it first cuts where the losses clearly differ.

    Parameters
    ----------
    fraction : float
        The smallest share of the data that a subpopulation may have.
    columns : sequence of names or positions, optional
        By default all. In training, a few work far better than many.
    cells : int, optional
        The most cells, by default the root of the number of rows, up to 64. With no more distinct
        values than cells, each has its own.
    lipschitz : float, optional
        The most that a cell's weight, as a multiple of its observed one, may change per unit of
        distance between the cells' means. It lets small cells share their evidence.

    Examples
    --------
    >>> import shiftproof as sp
    >>> shift = sp.MarginalCVaR(0.5)
    >>> sp.audit(losses=[0, 1, 1, 1], X=[[0], [0], [1], [1]], shift=shift).worst_case_risk
    1.0
    """

    _: KW_ONLY
    cells: int | None = None
    lipschitz: float | None = None

    name = "marginal-cvar"
    text_options = ("cells", "lipschitz", "columns")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cells is not None:
            set_fields(self, cells=check_count(self.cells, "cells"))
        if self.lipschitz is not None:
            set_fields(self, lipschitz=check_number(self.lipschitz, "lipschitz", exclusive=True))
            if (self.cells or 0) > _MAX_LIPSCHITZ_CELLS:
                raise InputError(
                    f"cells={self.cells} is too many with lipschitz=, which limits every pair of "
                    f"them. Use at most {_MAX_LIPSCHITZ_CELLS}, or leave lipschitz out."
                )

    def own_groups(self, rows: Sample, losses: Floats | None = None) -> Groups:
        features, names = self.features(rows)
        count = self.cells or min(math.ceil(math.sqrt(len(features))), _MAX_DEFAULT_CELLS)
        p = as_mix(rows.weights, len(features), "weights")
        # Halving resolves a few columns. Among more, it would miss the one that matters.
        is_guided = self.cells is None and len(names) > _RESOLVED_COLUMNS
        return make_cells(features, names, p, count, losses if is_guided else None)

    def bind(self, rows: Sample) -> Adversary:
        """The adversary of the cells if the rows are grouped by `own_groups`, else of the rows."""
        cells = rows.groups or self.own_groups(rows)
        limits = self._limits(replace(rows, groups=cells))

        def over_cells(fraction: float, losses: Floats, p: Floats) -> Floats:
            return np.asarray(_mixes(fraction, limits).worst_mix(np, losses, p))

        def over_rows(fraction: float, losses: Floats, p: Floats) -> Floats:
            shares = cells.sums(p)
            mix = over_cells(fraction, cells.means(losses, p), shares)
            return p * (mix / shares)[cells.codes]

        return CovariateAdversary(self, rows.shares, over_cells if rows.groups else over_rows)

    def fit_linear(self, rows: Sample, loss: Loss, path: Sequence[Settings]) -> Iterator[LinearFit]:
        cells = self.own_groups(rows)
        grouped = replace(rows, groups=cells)
        mixes = _mixes(self.fraction, self._limits(grouped))
        if isinstance(mixes, CVaR):
            fits = fit_mixes(mixes, grouped, loss, path)
        else:
            fits = fit_task(ProgramTask(grouped, loss, ProgramModel.mean_loss, mix=mixes), path)
        for fit in fits:
            losses = row_losses(rows, loss, fit.coef, fit.intercept)
            mix = rows.shares * (fit.probabilities / grouped.shares)[cells.codes]
            yield replace(fit, group_losses=losses, probabilities=mix)

    def _limits(self, rows: Sample) -> Floats | None:
        """How far the weights of each two cells may differ."""
        from scipy.spatial.distance import cdist

        if self.lipschitz is None:
            return None
        assert rows.groups is not None
        columns = self.features(rows)[0].T
        centres = np.column_stack([rows.groups.means(column, rows.weights) for column in columns])
        return np.asarray(self.lipschitz * cdist(centres, centres))


def _mixes(fraction: float, limits: Floats | None) -> MixSet:
    return CVaR(fraction) if limits is None or fraction == 1 else LipschitzCVaR(fraction, limits)


class _Cell(NamedTuple):
    """Some rows, the ``column`` and the rank at which to cut them, and the columns cut so far.

    Cells sort by ``priority``, which is minus the z of a clear cut or else minus their largest
    scatter, and then by ``first`` row.
    """

    priority: float
    first: int
    rows: Indices
    column: int
    rank: float
    cuts: tuple[int, ...]


def make_cells(
    features: Floats, names: list[str], p: Floats, count: int, losses: Floats | None = None
) -> Groups:
    """Up to ``count`` boxes, from halving whichever varies most in the ranks of some column.

    Any ``losses`` decide only cuts that are far beyond chance, so a box's mean loss is not inflated
    by the search. If there are no more than ``count`` distinct rows, each has a box of its own.
    """
    ranks = np.column_stack([_ranks(column, p) for column in features.T])

    def cell(rows: Indices, cuts: tuple[int, ...]) -> _Cell:
        if losses is not None and (cut := _clear_cut(ranks[rows], losses[rows], p[rows])):
            return _Cell(-cut[0], rows[0], rows, cut[1], cut[2], cuts)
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


def _clear_cut(ranks: Floats, losses: Floats, p: Floats) -> tuple[float, int, float] | None:
    """The z, column and rank of the cut that best parts the losses, if it is beyond chance."""
    if not p.any():
        return None
    p = p / p.sum()
    # As ranks, so that a few huge losses do not draw the cut to themselves.
    excess = _ranks(losses, p) - 0.5
    variance = p @ excess**2
    if variance < 1e-12:
        return None
    bins = np.minimum(ranks * _BINS, _BINS - 1).astype(np.intp)
    sums = [[np.bincount(column, x, _BINS) for column in bins.T] for x in (p * excess, p)]
    totals, shares = np.cumsum(sums, axis=2)
    effective_rows = 1 / (p @ p)
    is_allowed = np.minimum(shares, 1 - shares) * effective_rows >= _FEWEST_IN_A_CUT
    spread = variance * np.where(is_allowed, shares * (1 - shares), np.inf) / effective_rows
    z = np.abs(totals) / np.sqrt(spread)
    column, last = np.unravel_index(z.argmax(), z.shape)
    if z[column, last] < -ndtri(_LEVEL / z.size):
        return None
    return z[column, last], int(column), ranks[bins[:, column] <= last, column].max()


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
