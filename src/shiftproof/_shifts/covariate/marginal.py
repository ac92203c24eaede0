"""Marginal CVaR (Duchi, Hashimoto and Namkoong, arXiv:2007.13982)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from ..._data.groups import Groups
from ..._errors import InputError
from ..._losses.base import Loss
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.program.linear import ProgramModel, ProgramTask, fit_task
from ..._solvers.sample import Sample
from ..._solvers.smoothing import MixSet
from ..._typing import Floats
from ..._validation import as_mix, check_count, check_number
from ..adversary import Adversary
from ..base import fit_mixes, row_losses
from ..options import set_fields
from ..reweighting.polytopes import CVaR
from .base import Covariate, CovariateAdversary
from .cells import make_cells
from .lipschitz import LipschitzCVaR

_MAX_DEFAULT_CELLS = 64
_MAX_LIPSCHITZ_CELLS = 1000


@dataclass(frozen=True)
class MarginalCVaR(Covariate):
    """The worst subpopulation that some columns can describe. Text form ``marginal-cvar:0.2``.

    Only the distribution of ``columns`` changes, and everything given them stays. So the adversary
    cannot pick out rows for the noise in their labels, as `CVaR` over rows does. Rows that are
    alike in those columns form cells, which change their weight as one. An audit lists the cells as
    its groups.

    Parameters
    ----------
    fraction : float
        The smallest share of the data that a subpopulation may have.
    columns : sequence of names or positions, optional
        By default all. A few work far better than many.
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

    def own_groups(self, rows: Sample) -> Groups:
        features, names = self.features(rows)
        count = self.cells or min(math.ceil(math.sqrt(len(features))), _MAX_DEFAULT_CELLS)
        return make_cells(features, names, as_mix(rows.weights, len(features), "weights"), count)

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
