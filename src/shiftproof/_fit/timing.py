"""How the option ``time`` and its companions become a fit's timeline."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.rows import Rows
from .._data.times import as_dates, find_strays, read_times, span_text, usual_step
from .._errors import InputError
from .._estimators.plan import Plan
from .._features.timeline import Timeline, holiday_dates
from .._solvers.data import is_dask
from .._spelling import option
from .._tables.frames import as_frame
from .._tables.kinds import kind_of
from .._tables.names import find_column
from .._text import counted


def find_time_column(X: Any, time: Any) -> str | None:
    """The column of X that ``time`` names, or of which it is a copy under the same name."""
    if isinstance(time, str):
        if not hasattr(X, "columns"):
            raise InputError(f"time={time!r} names a column, but X has none. Pass the values.")
        return find_column(list(map(str, X.columns)), time, "time=")
    name = getattr(time, "name", None)
    if not (isinstance(name, str) and name in getattr(X, "columns", ())):
        return None
    return name if is_dask(X) or np.array_equal(X[name], time) else None


def without_strays(rows: Rows) -> tuple[Rows, list[str]]:
    """The rows with no weight on those whose time is far from all others, and a note on them."""
    if rows.time is None:
        return rows, []
    times = read_times(rows.time)
    strays = find_strays(times.values)
    if not strays.any():
        return rows, []
    example = times.values[strays][:1]
    shown = as_dates(example).dt.date()[0] if times.unit == "day" else f"{example[0]:g}"
    note = (
        f"Left out {counted(int(strays.sum()), 'row')} whose time, such as {shown}, is far from "
        "that of all others."
    )
    weights = 1.0 if rows.sample_weight is None else rows.sample_weight
    return replace(rows, sample_weight=weights * ~strays), [note]


def make_timeline(options: Any, plan: Plan, X: Any, column: str | None) -> Timeline | None:
    """The timeline that an estimator's ``options`` ask for, yet to be learned from any labels."""
    times = plan.times
    if times is None:
        for name in ("horizon", "delay", "holidays"):
            if getattr(options, name) is not None:
                raise InputError(
                    f"{option(name)} needs validation in time. Name the time with {option('time')}."
                )
        return None
    if options.holidays is not None:
        if times.unit != "day" or column is None:
            raise InputError(
                f"{option('holidays')} needs dates in a column that the model may use. Name it "
                f"with {option('time')}."
            )
        holiday_dates(options.holidays, set())
    if times.unit == "rank":
        column = None  # a later label could not be placed
    kind = None if column is None else kind_of(as_frame(X[[column]]).dtypes[0])
    assert plan.environments is not None
    step = usual_step(times.values)
    period = float(np.ptp(times.values) + step) / len(plan.environments)
    # Rows without a time are taken to be in the middle of the next period.
    settings = options.holidays, plan.horizon, plan.delay, (period + step) / 2
    timeline = Timeline(times.unit, column, kind or "text", times.zone, times.order, *settings)
    return replace(timeline, period=min(period, plan.horizon))


def horizon_note(timeline: Timeline) -> str:
    """Says for how long the model was validated."""
    span = span_text(timeline.horizon, timeline.unit)
    if not timeline.delay:
        return (
            f"The model is validated for use up to {span} past its last label "
            f"({option('horizon')})."
        )
    return (
        f"The model is validated for {span} of use ({option('horizon')}), from "
        f"{span_text(timeline.delay, timeline.unit)} past its last label ({option('delay')})."
    )
