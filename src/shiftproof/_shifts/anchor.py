"""Anchor regression, the method of Rothenhäusler, Meinshausen, Bühlmann and Peters."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._data.groups import Groups
from .._errors import InputError
from .._kernels.points import check_points
from .._losses.base import Loss
from .._losses.regression import Squared
from .._solvers.linear.results import LinearFit, Settings
from .._solvers.sample import Sample
from .._solvers.smoothing import Unshifted
from .._spelling import group_option, option
from .._typing import Floats
from .._validation import check_number
from .base import Shift, fit_mixes
from .options import set_fields


@dataclass(frozen=True)
class Anchor(Shift):
    """Interventions like those that set the environments apart. Text form ``anchor:4``.

    The environments are the ``sample_group``. In a linear structural model, let each add its own
    constant to the features, the target and any hidden causes. A new environment may add anything
    whose second moment is at most ``strength`` times theirs. For the residual r, the worst mean
    squared error is then exactly

        E[(r − E[r | environment])²] + strength · E[E[r | environment]²].

    It is for regression with the squared error.

    Parameters
    ----------
    strength : float
        Often written γ. 1 gives least squares, and 4 guards against shifts twice as large as those
        seen. Very large values approach two-stage least squares with the environment as the
        instrument, and 0 gives each environment its own intercept during training.

    Examples
    --------
    >>> import shiftproof as sp
    >>> X, y, site = [[0], [2], [2], [4]], [0, 4, 2, 6], ["a", "a", "b", "b"]
    >>> for strength in (1, 9):
    ...     model = sp.RobustRegressor(sp.Anchor(strength), alpha=0).fit(X, y, sample_group=site)
    ...     print(model.coef_.round(2))
    [1.5]
    [1.1]
    """

    strength: float

    kind = name = "anchor"
    size_field = "strength"
    plain_size = 1.0
    needs_model = True
    takes_sparse_penalty = True

    def __post_init__(self) -> None:
        set_fields(self, strength=check_number(self.strength, "strength"))

    def default_radii(self) -> list[float]:
        return [2.0, 4.0, 8.0, 16.0, 32.0]

    def fit_linear(self, rows: Sample, loss: Loss, path: Sequence[Settings]) -> Iterator[LinearFit]:
        """Least squares, after stretching the environments' means by the root of the strength."""
        environments = self._environments(rows, loss)
        table = np.column_stack([check_points(rows.X, "X"), rows.y])
        centre = path[0].fit_intercept * np.average(table, axis=0, weights=rows.weights)
        table -= centre
        means = np.column_stack([environments.means(column, rows.weights) for column in table.T])
        table += (math.sqrt(self.strength) - 1) * means[environments.codes]
        stretched = Sample(np.ascontiguousarray(table[:, :-1]), table[:, -1], rows.weights)
        centred = [replace(settings, fit_intercept=False) for settings in path]
        for fit in fit_mixes(Unshifted(), stretched, loss, centred):
            intercept = centre[-1] - fit.coef @ centre[:-1]
            losses = (rows.X @ fit.coef[0] + intercept - rows.y) ** 2
            yield replace(
                fit,
                intercept=intercept,
                group_losses=environments.means(losses, rows.weights),
                probabilities=rows.shares,
            )

    def linear_risk(self, rows: Sample, loss: Loss, coef: Floats, intercept: Floats) -> float:
        environments = self._environments(rows, loss)
        residuals = rows.X @ coef[0] + intercept[0] - rows.y
        between = rows.shares @ environments.means(residuals, rows.weights) ** 2
        return float(np.average(residuals**2, weights=rows.weights) + (self.strength - 1) * between)

    def _environments(self, rows: Sample, loss: Loss) -> Groups:
        if loss != Squared():
            raise InputError(
                f"{option('shift', str(self))} is for regression with the squared error, not "
                f"{option('loss', str(loss))}. Use the default loss, or a shift of "
                "the mix such as 'kl:0.5'."
            )
        if rows.groups is None:
            raise InputError(
                f"{option('shift', str(self))} learns from environments. Pass each row's as "
                f"{group_option()}, with {option('by', 'group')}. Without them, use a shift of the "
                "mix such as 'kl:0.5'."
            )
        return rows.groups
