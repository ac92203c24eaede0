"""The ways to look after a model, and one model's life under each."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from sklearn.base import is_classifier

from .._data.exposure import as_totals
from .._data.labels import class_codes
from .._data.rows import Rows
from .._losses import regression_loss_of
from .._losses.measure import Brier, Measure
from .._monitor.monitor import coverage_of, monitor
from .._monitor.reference import as_reference
from .._typing import Floats
from .._update.forward import Refitter
from .._update.refit import KIND as REFIT
from .._update.screening import FEWEST_ROWS
from .._update.update import update_rows

# A slower calendar is tried if it would refit at least twice.
_CALENDARS = (3, 6, 12)


@dataclass(frozen=True)
class Policy:
    """What to do when labels arrive: nothing, an update, a refit, or what an alarm asks for.

    A refit takes place in ``every`` so many periods.
    """

    action: Literal["never", "update", "alarm", "refit"]
    every: int = 1

    @property
    def name(self) -> str:
        return self.action if self.every == 1 else f"{self.action} every {self.every}"


def policies_for(n_periods: int, *, can_refit: bool) -> list[Policy]:
    """Those worth trying in so many periods of use."""
    calendars = [Policy("refit", every) for every in _CALENDARS if 2 * every < n_periods]
    refits = [*calendars[-2:], Policy("refit")] if can_refit else []
    return [Policy("never"), Policy("update"), Policy("alarm"), *refits]


@dataclass
class Life:
    """A ``model`` under a ``policy``. It has had the rows that ``is_learned`` marks."""

    policy: Policy
    model: Any
    is_learned: np.ndarray
    periods: list[dict[str, Any]] = field(default_factory=list)

    def serve(
        self,
        name: str,
        rows: Rows,
        is_known: np.ndarray,
        is_revealed: np.ndarray,
        is_served: np.ndarray,
        refitter: Refitter,
    ) -> None:
        """Audit the labels that were just revealed, act on those known, and predict a period."""
        remedy = self._audit(rows.take_dated(np.flatnonzero(is_revealed)))
        action: str | None = self.policy.action
        if action == "alarm":
            action = remedy
        elif action == "never" or len(self.periods) % self.policy.every:
            action = None
        done = gain = None
        # A policy that passed over some labels hands them on only with a refit.
        is_new = is_known & ~self.is_learned if self.policy.action != "alarm" else is_revealed
        if action is not None and is_new.sum() >= FEWEST_ROWS:
            new, old = (rows.take_dated(np.flatnonzero(x)) for x in (is_new, is_known & ~is_new))
            self.model = update_rows(
                self.model, new, [], old if action == "refit" else None, refitter
            )
            self.is_learned = is_known
            changes = self.model.update_.changes
            done = "refit" if REFIT in changes else "update"
            gain = self.model.update_.expected_gain
        served = rows.take_dated(np.flatnonzero(is_served))
        covered = coverage_of(self.model, served.X, _totals(served), exposure=served.exposure)
        self.periods.append(
            {
                "period": name,
                "rows": len(served),
                "weight": float(served.weights.sum()),
                "risk": float(np.average(_losses(self.model, served), weights=served.weights)),
                "coverage": None if covered is None else float(covered.mean()),
                "alarm": remedy is not None,
                "action": done,
                "expected_gain": gain,
            }
        )

    def _audit(self, rows: Rows) -> str | None:
        """What the monitor asks for, if it fires."""
        if not len(rows):
            return None
        weights = rows.sample_weight
        if rows.exposure is not None and weights is not None:
            weights = weights / rows.exposure
        labels = {"sample_unit": rows.sample_unit, "exposure": rows.exposure}
        return monitor(self.model, _totals(rows), X=rows.X, sample_weight=weights, **labels).remedy


def measure_of(model: Any) -> Measure:
    """The loss by which policies are compared: the model's own, or the Brier score for errors."""
    if not is_classifier(model):
        return regression_loss_of(model)
    reference = as_reference(model).measure
    is_error_rate = reference.reads == "labels" and not reference.costs
    return Brier() if is_error_rate else reference


def _losses(model: Any, rows: Rows) -> Floats:
    measure = measure_of(model)
    soft = measure.reads == "probabilities"
    predictions = model.predict_proba(rows.X) if soft else model.predict(rows.X)
    if not is_classifier(model):
        return measure.judge(predictions, rows.y.astype(np.float64))
    y, decision = class_codes(rows.y, model.classes_), model.model_.decision
    if soft:
        return measure.judge(predictions, y)
    return np.asarray(decision.row_costs(class_codes(predictions, model.classes_), y))


def _totals(rows: Rows) -> Any:
    return as_totals(rows.y, rows.exposure)
