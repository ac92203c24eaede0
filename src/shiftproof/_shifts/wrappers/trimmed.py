"""Distributionally and outlier robust optimisation, or DORO (Zhai et al., arXiv:2106.06142)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._losses.base import Loss
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.sample import Sample
from ..._solvers.smoothing import MixSet, Unshifted, worst_case
from ..._typing import Floats
from ..base import fit_mixes, row_losses
from ..options import check_share, set_fields
from .base import Wrapper

_ROUGH = 1e-3  # the tolerance of the plain fits, which only provide a start


@dataclass(frozen=True)
class Trimmed(Wrapper):
    """Drop the largest losses as corrupt, then shift the rest. Text form ``trim:0.05+cvar:0.2``.

    The objective is not convex. A fit alternates between dropping rows and fitting the others,
    first without the shift and then with it, and ends in a local minimum.

    Parameters
    ----------
    fraction : float
        The share of the rows that may be corrupt. With groups, each loses this share.
    shift : reweighting shift, or its text

    Examples
    --------
    >>> import shiftproof as sp
    >>> X, y = [[0], [1], [2], [3], [4]], [0, 1, 50, 3, 4]
    >>> sp.RobustRegressor("trim:0.2+cvar:0.5", alpha=0).fit(X, y).predict([[2]]).round(2)
    array([2.])
    """

    fraction: float
    shift: Any

    name = "trim"
    size_field = "fraction"
    takes_sparse_penalty = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.shift.as_reweighting("Trimmed")
        set_fields(self, fraction=check_share(self.fraction, "fraction"))

    @property
    def is_plain(self) -> bool:
        return self.fraction == 0 and self.shift.is_plain

    def fit_linear(self, rows: Sample, loss: Loss, path: Sequence[Settings]) -> Iterator[LinearFit]:
        if self.fraction == 0:
            yield from fit_mixes(self.shift, rows, loss, path)
            return
        for settings in path:
            rough = replace(settings, tol=max(settings.tol, _ROUGH))
            fit = next(fit_mixes(Unshifted(), rows, loss, [rough]))
            fit = self._alternate(Unshifted(), rows, loss, rough, fit)
            yield self._alternate(self.shift, rows, loss, settings, fit)

    def linear_risk(self, rows: Sample, loss: Loss, coef: Floats, intercept: Floats) -> float:
        _, means, shares = self._trim(rows, loss, coef, intercept)
        return worst_case(self.shift, means, shares).risk

    def _alternate(
        self, shift: MixSet, rows: Sample, loss: Loss, settings: Settings, fit: LinearFit
    ) -> LinearFit:
        """Drop the largest losses and refit, until dropping no longer lowers the objective.

        Neither step can raise it.
        """
        weights = self._trim(rows, loss, fit.coef, fit.intercept)[0]
        n_iter = fit.n_iter
        for _ in range(settings.max_iter):
            kept = np.flatnonzero(weights)
            groups = rows.groups and rows.groups.take(kept)
            clean = Sample(rows.X[kept], rows.y[kept], weights[kept], groups, rows.classes)
            warm = replace(settings, start=(fit.coef, fit.intercept))
            fit = next(fit_mixes(shift, clean, loss, [warm]))
            n_iter += fit.n_iter
            weights, means, shares = self._trim(rows, loss, fit.coef, fit.intercept)
            case = worst_case(shift, means, shares)
            objective = case.risk + settings.penalty.value(fit.coef)
            settled = fit.objective - objective <= settings.tol * objective + 1e-15
            if settled:
                break
        return replace(
            fit,
            objective=objective,
            n_iter=n_iter,
            converged=fit.converged and settled,
            group_losses=means,
            probabilities=case.probabilities if groups is None else fit.probabilities,
        )

    def _trim(
        self, rows: Sample, loss: Loss, coef: Floats, intercept: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The weight that each row keeps, and the loss and the share of each group or row."""
        losses = row_losses(rows, loss, coef, intercept)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        codes = np.zeros(len(rows), np.intp) if rows.groups is None else rows.groups.codes
        order = np.argsort(losses)
        order = order[np.argsort(codes[order], kind="stable")]
        totals = np.bincount(codes, weights)
        limits = np.cumsum(totals) - self.fraction * totals
        room = np.empty(len(rows))
        room[order] = limits[codes[order]] - np.cumsum(weights[order]) + weights[order]
        kept = np.where(room > 1e-7 * weights, np.minimum(room, weights), 0.0)
        means = losses if rows.groups is None else rows.groups.means(losses, kept)
        return kept, means, replace(rows, weights=kept).shares
