"""The figures of a blend, from its predictions of rows that did not train it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._audit.cross_validation import audit_held_out
from .._audit.out_of_fold import OutOfFold
from .._audit.report import AuditReport
from .._audit.terms import Terms
from .._data.arrays import take
from .._data.folds import Folds
from .._data.groups import encode
from .._data.labels import label_texts
from .._data.rows import Rows
from .._estimators.encoding import Encoded, has_columns
from .._losses.measure import Measure
from .._model.forecast import Forecast, forecast_domain, forecast_period
from .._shifts.adversary import Adversary
from .._shifts.text import as_shift
from .._solvers.sample import Sample
from .._typing import Floats, Indices, Labels
from .task import Task


def audit_predictions(
    terms: Terms,
    given: Rows,
    folds: Folds,
    held_out: OutOfFold,
    features: Encoded,
    *,
    slices: bool = False,
    clocks: tuple[str, ...] = (),
) -> AuditReport:
    """Audit predictions of some ``given`` rows, whose ``features`` a kernel shift needs."""
    shift = as_shift(terms.shift)
    X = given.X if (slices and has_columns(given.X)) or shift.reads_table else None
    if shift.needs_features and not shift.reads_table:
        X = features.linear
    return audit_held_out(held_out, folds, given, X=X, clocks=clocks, **vars(terms))


def out_of_fold(
    rows: Indices, predictions: Floats, decisions: Indices | None, classes: Labels | None
) -> OutOfFold:
    """Predictions in the form that an audit takes."""
    if classes is None or decisions is None:
        return OutOfFold(rows, predictions)
    return OutOfFold(rows, classes[decisions], predictions, classes)


class Risks(NamedTuple):
    """A model's figures, pooled over the folds."""

    ordinary_risk: float
    worst_case_risk: float
    group_risks: Floats | None


@dataclass(frozen=True)
class Judge:
    """Turns a task's held-out predictions into figures in the units of ``measure``."""

    task: Task
    terms: Terms
    measure: Measure

    def losses(self, predictions: Floats, decisions: Indices | None) -> Floats:
        """The loss of each held-out prediction."""
        predicted = decisions if self.measure.reads == "labels" else predictions
        return self.measure.judge(predicted, self.task.data.target[self.task.plan.rows])

    def risks(self, losses: Floats) -> Risks:
        """The ordinary and the worst-case risk of the judged rows."""
        rows = self.sample
        losses = losses[self.task.plan.judged]
        means = None if rows.groups is None else rows.groups.means(losses, rows.weights)
        worst = self._adversary.risk(losses if means is None else means)
        return Risks(float(np.average(losses, weights=rows.weights)), float(worst), means)

    def environments(self, losses: Floats) -> tuple[dict[str, Any], ...]:
        """Each held-out environment's name, number of rows and risk."""
        plan = self.task.plan
        if plan.environments is None:
            return ()
        found = plan.environments.take(plan.rows[plan.judged])
        risks = found.means(losses[plan.judged], self.sample.weights)
        columns = zip(label_texts(found.labels), found.sums(), risks.tolist(), strict=True)
        return tuple(
            {"environment": name, "rows": int(n), "risk": risk} for name, n, risk in columns
        )

    def forecast(self, losses: Floats, predictions: Floats) -> Forecast | None:
        """The risk to expect in the next environment, if there are environments."""
        data, plan = self.task.data, self.task.plan
        if plan.cells is None:
            return None
        risks = plan.cells.means(losses, data.weights[plan.rows])
        ceiling = np.inf
        if data.classes is not None:
            # Every row is wrong, in the dearest mix of classes that was held out.
            worst = self.measure.ceilings(data.classes)[data.target[plan.rows]]
            ceiling = plan.cells.means(worst, data.weights[plan.rows]).max()
        if not plan.in_time:
            return forecast_domain(risks, float(ceiling))
        periods = np.array([period for period, _ in plan.cells.labels])
        timeline = self.task.encoding.timeline
        assert timeline is not None
        distances = plan.cells.means(np.ceil((plan.distances - plan.delay) / timeline.period - 0.1))
        horizon = round(plan.horizon / timeline.period)
        walk = 0.0 if data.classes is not None else self._walk(predictions)
        return forecast_period(risks, periods, distances, horizon, float(ceiling), walk)

    def _walk(self, predictions: Floats) -> float:
        """The mean squared step of a regression's bias from period to period, over the noise."""
        data, plan = self.task.data, self.task.plan
        assert plan.cells is not None
        errors, weights = predictions - data.target[plan.rows], data.weights[plan.rows]
        biases = plan.cells.means(errors, weights)
        noise = np.average((errors - biases[plan.cells.codes]) ** 2, weights=weights)
        periods, folds = np.array(plan.cells.labels.tolist()).T
        order = np.lexsort([periods, folds])
        follows = np.diff(folds[order]) == 0
        if not (noise and follows.any()):
            return 0.0
        chance = 2 * np.mean(1 / plan.cells.sums())
        return max(float(np.mean(np.diff(biases[order])[follows] ** 2) / noise - chance), 0.0)

    @cached_property
    def sample(self) -> Sample:
        """The judged rows, as the shift takes them."""
        data, plan = self.task.data, self.task.plan
        rows = plan.rows[plan.judged]
        shift = as_shift(self.terms.shift)
        points = None
        if shift.needs_features:
            points = take(self.task.rows.X if shift.reads_table else self.task.rows.linear, rows)
        groups = None if data.groups is None else data.groups.take(rows)
        if groups is None and data.classes is not None and self.terms.by == "class":
            groups = encode(data.classes[data.target[rows]])  # the audit's shift is the default one
        return Sample(points, data.target[rows], data.weights[rows], groups, data.classes)

    @cached_property
    def _adversary(self) -> Adversary:
        return as_shift(self.terms.shift).bind(self.sample)
