"""`fit_table` with the default learner, which is the automatic estimators."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .._data.rows import Rows
from .._fit.estimators import RobustAutoClassifier, RobustAutoRegressor, fit_rows
from .._fit.held_out import HeldOut
from .._fit.pipeline import TablePipeline
from .._fit.selection import Selection
from .._fit.table_fit import TableFit
from .class_options import parse_costs, positive_label
from .fit_inputs import Request, Training, describe_fit, make_encoder

if TYPE_CHECKING:
    from .._estimators.spread import Spread

# Of a time limit, so many seconds and this share are kept for starting, judging and saving.
_RESERVE = 1.0
_RESERVED_SHARE = 0.05
_LEAST_SECONDS = 0.1


def fit_automatic(
    request: Request, training: Training, elapsed: float, spread: "Spread | None" = None
) -> TableFit:
    """Fit and judge the blend. Reading has taken ``elapsed`` seconds of the time limit.

    With ``spread``, the training rows are a sample of the rows that it has on a cluster.
    """
    rows = _validated_by(request.scheme, training.rows)
    options: dict[str, Any] = {
        "by": request.by,
        "loss": request.loss or "auto",
        "alpha": request.alpha,
        "cv": request.folds,
        "encoder": make_encoder(request, "linear"),
        "confidence": request.confidence,
        "random_state": request.seed,
    }
    if request.time_limit is not None:
        left = (1 - _RESERVED_SHARE) * request.time_limit - _RESERVE - elapsed
        options["time_limit"] = max(left, _LEAST_SECONDS)
    if training.classes is None:
        model: Any = RobustAutoRegressor(request.shift, **options)
    else:
        options["cost"] = parse_costs(request.cost, training.classes)
        options["pos_label"] = positive_label(request.positive, training.classes)
        model = RobustAutoClassifier(request.shift, **options)
    setup, outcome = fit_rows(model, rows, training.test, spread)
    selection = Selection(
        TablePipeline([("model", model)]),
        model.candidates_,
        model.shift_,
        setup.terms.by,
        str(setup.measure),
        outcome.groups,
        len(setup.task.plan.judged),
        model.notes_,
    )
    held_out = HeldOut.of(setup.task, outcome)
    return describe_fit(training, selection, model.report_, held_out)


def _validated_by(scheme: str, rows: Rows) -> Rows:
    """The rows with the environments that the scheme holds out, and no others."""
    time = None
    if scheme == "time":
        time = len(rows) if rows.time is None else rows.time
    groups = rows.sample_group if scheme == "group" else None
    return replace(rows, groups=groups, time=time)
