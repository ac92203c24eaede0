"""Replay a model's life on a table: fit on its earlier half, and walk through the rest."""

import math
from time import monotonic
from typing import Any

import numpy as np

from .._audit.provenance import Provenance
from .._data.instants import time_order
from .._data.periods import UNITS
from .._errors import InputError
from .._replay.policies import measure_of
from .._replay.result import Replay
from .._replay.walk import Calendar, walk
from .._spelling import FIT_ONLY, option
from .._tables.locate import PathLike
from .._tables.names import find_column
from .._text import counted
from .._validation import check_number
from .fit import fit_table
from .inputs import Data, Reading, paths_of, read, read_options
from .shared import check_report, period_unit
from .table_model import as_table_model
from .update import labelled, rows_for

# The first fit may take this share of a time limit.
_FIRST_FIT = 0.3


def replay(
    data: Data,
    *,
    target: str,
    time: str,
    delay: str | float | None = None,
    every: str | int = "auto",
    time_limit: float | None = None,
    report: PathLike | None = None,
    **options: Any,
) -> Replay:
    """Find how to look after a model, as ``shiftproof replay`` does.

    A model is fitted on the earlier half of the periods, and then serves the others one by one.
    Each label arrives after its delay. The policies are to leave the model alone, to update it in
    each period, to refit it on a calendar, and to act when the monitor fires.

    Parameters
    ----------
    data : path, list of paths or DataFrame
    target, time : str
        The column to predict, and that of each row's time.
    delay : str or float, optional
        How long after a row's time its label is known, such as "30d". By default at once.
    every : {"auto", "day", "week", "month", "quarter", "year"} or int
        How often labels are collected, as for `periods`. At most the last 36 periods are served.
    time_limit : float, optional
        Seconds. When they run short, the replay ends with the periods so far.
    report : path, optional
        Where to write the page.
    **options
        Those of `fit_table`, but for ``output``, ``cv``, ``periods``, ``test``, ``adapt_to`` and
        ``scheduler``.

    Returns
    -------
    Replay

    Examples
    --------
    >>> import numpy as np, polars as pl, shiftproof as sp
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 1200))
    >>> month = np.arange(1200) // 100
    >>> table = pl.DataFrame({"month": month, "x": x, "y": x + noise + 5 * (month > 6)})
    >>> sp.replay(table, target="y", time="month", learner="linear").recommended != "never"
    True
    """
    limit = (
        math.inf if time_limit is None else check_number(time_limit, "time_limit", exclusive=True)
    )
    deadline = monotonic() + limit
    if given := [name for name in FIT_ONLY if name in options]:
        raise InputError(f"A replay takes no {option(given[0])}. Leave it out.")
    check_report(report, paths_of(data))
    every = period_unit(every, time, "every")
    flags: Any = {name: x for name, x in options.items() if name in Reading.__annotations__}
    reading = read_options(flags)
    table = read(data, reading)
    column = table.time(find_column(table.frame.columns, time, option("time")))
    calendar = Calendar.of(column, every, delay)
    first = table.take(np.flatnonzero(calendar.known_before(calendar.served[0])))
    if time_limit is not None:
        options["time_limit"] = _FIRST_FIT * limit
    model = fit_table(first, target=target, time=time, delay=delay, **options).model

    predictor = as_table_model(model)
    frame, dataset = labelled(predictor, table, None, reading)
    rows = rows_for(predictor, frame, dataset, None, None)
    usable = rows.weights > 0
    notes = ["No refit was tried, since that needs dates or numbers as times."] * calendar.is_ranked
    if predictor.classes is not None:
        is_class = np.isin(rows.y, predictor.classes)
        usable &= is_class
        if count := int(np.sum(~is_class)):
            notes.append(f"Left out {counted(count, 'row')} of classes that the first fit lacked.")
    places = np.arange(len(table.frame))[dataset.rows][usable]
    lives = walk(model, rows.take_dated(np.flatnonzero(usable)), places, calendar, deadline)
    if not lives[0].periods:
        raise InputError(f"No row in the later periods has a {target!r}. Leave those rows out.")
    if time_limit is not None and len(lives[0].periods) < len(calendar.served):
        notes.append(
            f"The time limit ended the replay after {len(lives[0].periods)} of "
            f"{len(calendar.served)} periods."
        )
    provenance = Provenance.of(None, None, paths_of(data), time_order(column))
    unit = str(every) if every in UNITS else "period"
    name = str(dataset.roles.target)
    result = Replay(lives, measure_of(model), name, unit, tuple(notes), provenance)
    if report is not None:
        result.to_html(report)
    return result
