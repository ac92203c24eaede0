"""The one criterion by which `select_model` judges every candidate."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from .._data.groups import encode
from .._estimators.adversary import HeldOutAdversary
from .._estimators.offsets import SmoothedErrors, per_class, tune_offsets
from .._estimators.supervision import Splits, Supervision
from .._losses import make_loss
from .._shifts.base import Reweighting
from .._shifts.transport.moves import KernelSmoothing, Wasserstein
from .._typing import Floats, Indices, Matrix

_OFFSET_FOLDS = 5


class Risks(NamedTuple):
    """A candidate's pooled held-out figures."""

    ordinary_risk: float
    worst_case_risk: float
    group_risks: Floats | None


class Judge:
    """Turns the held-out scores of all folds, side by side, into risks.

    ``points`` are the features of all rows, which only a kernel shift needs.
    """

    def __init__(self, data: Supervision, splits: Splits, points: Matrix | None) -> None:
        self.data, self.points = data, points
        self.rows: Indices = np.concatenate([test for _, test in splits])
        self.target, self.weights = data.target[self.rows], data.weights[self.rows]
        self.groups = None if data.groups is None else data.groups.take(self.rows)
        self.loss = "squared_error" if data.classes is None else "zero_one"
        if data.classes is not None and data.shift.kind == "transport":
            self.loss = "log_loss"  # the worst case of moved features is known for convex losses
        self.tunes_offsets = data.classes is not None and isinstance(data.shift, Reweighting)

    @cached_property
    def adversary(self) -> HeldOutAdversary:
        """The adversary of all held-out rows."""
        return self._adversary(self.rows)

    def risks(self, scores: Floats) -> Risks:
        """Of the predictions that the scores make as they are."""
        if self.data.classes is None:
            return self._of_losses((scores[0] - self.target) ** 2)
        return self._of_losses(1.0 * (per_class(scores).argmax(axis=0) != self.target))

    def risks_when_moved(self, fits: Iterable[tuple[Any, Matrix, Indices]]) -> Risks:
        """Under a transport shift, of each fold's (linear model, held-out features, rows)."""
        from .._solvers.transport.solve import transport_risk

        data, totals = self.data, np.zeros(2)
        assert isinstance(data.shift, Wasserstein | KernelSmoothing)
        loss = make_loss(self.loss, n_classes=None if data.classes is None else len(data.classes))
        for model, X, rows in fits:
            y, weights = data.target[rows], data.weights[rows]
            parameters = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
            features = check_array(X, accept_sparse="csr")
            totals += [
                weights.sum() * transport_risk(shift, loss, features, y, weights, *parameters)
                for shift in (data.shift, data.shift.with_radius(0))
            ]
        worst, ordinary = totals / self.weights.sum()
        return Risks(float(ordinary), float(worst), None)

    def promise(self, scores: Floats) -> float:
        """The smoothed worst-case error after offsets: steadier than a count, to choose alpha."""
        offsets = tune_offsets(scores, self.target, self.adversary)
        errors = SmoothedErrors(scores, self.target, self.adversary).errors(offsets)
        return self.adversary.assess(errors).risk

    def risks_with_offsets(self, scores: Floats) -> Risks:
        """Each row is judged under offsets tuned on other rows, so that tuning earns no credit."""
        scores = per_class(scores)
        overall, shifted = tune_offsets(scores, self.target, self.adversary), scores.copy()
        part = np.empty(len(self.rows), dtype=np.intp)
        order = np.argsort(self.adversary.groups.codes, kind="stable")
        part[order] = np.arange(len(order)) % _OFFSET_FOLDS
        for judged in (part == k for k in np.unique(part)):
            if (others := ~judged).any():
                adversary = self._adversary(self.rows[others])
                smoothed = SmoothedErrors(scores[:, others], self.target[others], adversary)
                shifted[:, judged] += smoothed.shrink(smoothed.descend(overall))[:, None]
        return self.risks(shifted)

    def _adversary(self, rows: Indices) -> HeldOutAdversary:
        shift = self.data.reweighting("Tuning offsets")
        return HeldOutAdversary(shift, self.data.partition(), self.data.weights, rows)

    def _of_losses(self, losses: Floats) -> Risks:
        shift = self.data.shift
        means = None if self.groups is None else self.groups.means(losses, self.weights)
        ordinary = float(np.average(losses, weights=self.weights))
        if not isinstance(shift, Reweighting):
            case = self._ball.worst_case(losses if means is None else means)
        elif means is None:
            case = shift.worst_case(losses, self.weights)
        else:
            case = shift.worst_case(means, self.adversary.shares)
            ordinary = float(self.adversary.shares @ means)
        return Risks(ordinary, case.risk, means)

    @cached_property
    def _ball(self) -> Any:
        from .._solvers.kernel import bind

        classification = self.data.classes is not None
        return bind(
            self.data.shift,
            None if self.points is None else self.points[self.rows],
            classes=encode(self.target) if classification else None,
            target=None if classification else self.target,
            groups=self.groups,
            weights=self.weights,
        )
