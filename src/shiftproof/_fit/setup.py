"""From an automatic estimator's options and rows to the task that it solves."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from .._audit.outcomes import evaluate
from .._audit.terms import Terms
from .._data.rows import Rows
from .._data.times import read_times
from .._errors import InputError, ShiftproofWarning
from .._estimators.plan import plan_validation
from .._estimators.training_data import TrainingData, training_data
from .._losses import as_measure, make_loss
from .._losses.base import Loss
from .._losses.classification import Logistic
from .._losses.measure import Brier, Measure
from .._losses.regression import Squared
from .._model.decision import Decision
from .._shifts.text import resolve_shift
from .._spelling import option
from .._tables.frames import as_frame
from .._typing import Floats
from .._validation import check_number
from .constraints import read_signs
from .features import Encoder
from .radius import shift_from_history
from .schedule import share_cores
from .task import Clock, Task
from .timing import horizon_note, make_timeline, without_strays

# Encoding the rows is one pass over them. The least that a fit takes is about so many more.
_LEAST_PASSES = 8


@dataclass(frozen=True)
class Setup:
    """A task, and the options that concern more than its learners.

    ``measure`` is the loss of the figures, with any costs. ``notes`` explain what was chosen, and
    ``cautions`` belong with the figures.
    """

    task: Task
    terms: Terms
    measure: Measure
    costs: Floats | None
    learners: Any
    alpha: float | None
    at_once: int
    named_shift: bool
    notes: tuple[str, ...]
    cautions: tuple[str, ...]
    clocks: tuple[str, ...] = ()  # the columns that tell the time, which no slice may test

    @property
    def guards(self) -> bool:
        """Whether the model is to hold up under the shift, which the user must have named."""
        return self.named_shift and not self.task.data.shift.is_plain

    @property
    def trains_robustly(self) -> bool:
        """Whether the shift acts on training. A new mix of classes needs only new thresholds."""
        data = self.task.data
        guarded = self.guards and data.shift.reweights
        return guarded and (data.classes is None or "group" in data.by)

    @property
    def plain_decision(self) -> Decision | None:
        """The class of least expected cost, or None in a regression."""
        classes = self.task.data.classes
        return None if classes is None else Decision(self.costs, np.zeros(len(classes)))


def set_up(model: Any, given: Rows, time_column: str | None = None) -> Setup:
    """Check the options of ``model``, plan the validation and encode the rows.

    ``time_column`` is the column of X that holds the rows' time, if one does.
    """
    limit = model.time_limit
    clock = Clock(math.inf if limit is None else check_number(limit, "time_limit", exclusive=True))
    given, notes = without_strays(given)
    data = training_data(given, shift=model.shift, by=model.by, classification=is_classifier(model))
    loss, proper, judged_by = _losses(model, data)
    terms = _terms(model, data, judged_by)
    measure, costs = _priced(judged_by, terms.cost, data)
    seed = int(check_random_state(model.random_state).randint(2**30))
    plan = plan_validation(
        data, model.cv, seed, n_scores=loss.n_scores, horizon=model.horizon, delay=model.delay
    )
    if time_column is not None and plan.times is not None and plan.times.unit != "rank":
        # Later rows are read from this column, so these must be too.
        column = as_frame(given.X[[time_column]]).to_series()
        times = read_times(column, plan.times.zone)
        plan = replace(plan, times=times._replace(values=times.values[data.kept]))
    timeline = make_timeline(model, plan, given.X, time_column)
    if timeline is not None:
        notes.append(horizon_note(timeline))
    if _is_auto(model.shift) and plan.environments is not None:
        shift, reason = shift_from_history(data, plan)
        data = replace(data, shift=shift)
        terms = replace(terms, shift=shift)
        notes.append(reason)
    cautions = []
    if data.shift.needs_model:
        cautions.append(
            f"The model was trained against {data.shift}, but an audit judges shifts of the mix."
        )
    if not data.shift.reweights:
        notes.append(f"Only a linear model can train against {data.shift}.")

    encoder = Encoder(model.encoder, data, plan, timeline)
    if data.shift.names_columns and encoder.own:
        raise InputError(f"Your encoder loses the columns of '{data.shift}'. Leave it out.")
    signs = read_signs(model, data, encoder.rows.encoding)
    _warn_if_too_short(clock, encoder)
    at_once, threads = share_cores(model.n_jobs)
    return Setup(
        Task(data, encoder, plan, loss, proper, clock, seed, threads, signs),
        terms,
        measure,
        costs,
        model.learners,
        None if model.alpha is None else check_number(model.alpha, "alpha"),
        at_once,
        not _is_auto(model.shift),
        tuple(notes),
        tuple(cautions),
    )


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _losses(model: Any, data: TrainingData) -> tuple[Loss, Measure, Measure]:
    """The loss that trains, the proper loss that compares learners, and that of the figures."""
    if data.classes is None:
        loss = make_loss(Squared() if _is_auto(model.loss) else model.loss)
        loss.check_targets(data.target)
        return loss, loss, loss
    judged_by = as_measure(model.loss, classification=True)
    proper = judged_by if judged_by.reads == "probabilities" else Brier()
    return make_loss(Logistic(), n_classes=len(data.classes)), proper, judged_by


def _terms(model: Any, data: TrainingData, loss: Measure) -> Terms:
    shift, by = data.shift, data.by
    if shift.needs_model:
        shift, by = resolve_shift(
            "auto", "auto", classification=data.classes is not None, has_groups=False
        )
    confidence = check_number(model.confidence, "confidence", high=1.0, exclusive=True)
    pos_label = getattr(model, "pos_label", None)
    if data.classes is not None and pos_label not in (None, *data.classes.tolist()):
        raise InputError(
            f"pos_label={pos_label!r} is not a class. Pass one of {data.classes.tolist()[:10]}."
        )
    return Terms(shift, by, loss, getattr(model, "cost", None), pos_label, confidence)


def _priced(loss: Measure, cost: Any, data: TrainingData) -> tuple[Measure, Floats | None]:
    """The loss of the figures with its costs, and their matrix."""
    classes = data.classes
    if classes is None or cost is None:
        return loss, None
    measure = evaluate(classes, classes, loss=loss, cost=cost).measure.over(classes)
    true, decided = np.indices((len(classes), len(classes)))
    return measure, measure.judge(decided, true)


def _warn_if_too_short(clock: Clock, encoder: Encoder) -> None:
    if clock.limit == math.inf or not encoder.has_matrices:
        return
    _ = encoder.rows.linear, encoder.rows.trees
    least = _LEAST_PASSES * (clock.limit - clock.left)
    if least > clock.limit:
        warnings.warn(
            f"{option('time_limit')} is too short for this table: encoding it and fitting even one "
            f"learner may take about {least:.2g} seconds. Allow more time, or use fewer rows.",
            ShiftproofWarning,
            stacklevel=5,
        )
