"""Fit a model to a table: read, choose, judge and save."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any, Unpack

from .._atomic import atomic_write
from .._audit.provenance import Provenance
from .._audit.terms import Terms
from .._audit.weakness import clock_columns
from .._cluster.connection import connect
from .._data.roles import Roles
from .._data.rows import Rows
from .._errors import InputError
from .._fit.estimators import RobustAutoClassifier, RobustAutoRegressor
from .._fit.fitting import fit_rows
from .._fit.table_fit import TableFit
from .._losses import has_log_link
from .._losses.measure import Measure
from .._outputs import check_replaceable
from .._shifts.base import Shift
from .._spelling import option
from .._store.model_file import as_bytes
from .._tables.locate import PathLike, check_outputs
from .._tables.names import find_column
from .._tables.options import log
from .._validation import check_choice, check_count, check_number
from .class_options import with_classes
from .column_kinds import column_kinds
from .fit_inputs import FitRequest, Training, make_encoder, read_training
from .inputs import Data, Names, Reading, names, paths_of, read_options
from .shared import check_shift, period_unit, with_group_names
from .table_model import remember_table

# Of a time limit, so many seconds and this share are kept for starting, judging and saving.
_RESERVE = 1.0
_RESERVED_SHARE = 0.05
_LEAST_SECONDS = 0.1


def fit_table(
    data: Data,
    *,
    target: str | None = None,
    output: PathLike | None = None,
    group: Names = (),
    by: str = "auto",
    shift: Shift | str = "auto",
    learner: str = "auto",
    alpha: float | None = None,
    task: str | None = None,
    loss: Measure | str | None = None,
    cost: Mapping[Any, float] | Names = (),
    weight: str | None = None,
    exposure: str | None = None,
    unit: str | None = None,
    positive: Any = None,
    confidence: float = 0.95,
    time_limit: float | None = None,
    drop: Names = (),
    keep: Names = (),
    cv: str | None = None,
    time: str | None = None,
    horizon: str | float | None = None,
    delay: str | float | None = None,
    holidays: str | None = None,
    increasing: Names = (),
    decreasing: Names = (),
    periods: str | int | None = None,
    folds: int | None = None,
    test: Data = None,
    adapt_to: Data = None,
    report: PathLike | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    **reading: Unpack[Reading],
) -> TableFit:
    """Train a model on a table and judge it on held-out rows, as ``shiftproof fit`` does.

    Parameters
    ----------
    data : path, list of paths or DataFrame
        Several files are the groups, unless ``group`` names others.
    target : str
        The column to predict. LIBSVM files need none.
    output, report : path, optional
        Where to save the model, and where to write the page.
    group : str or list of str
        The columns whose mix may change.
    learner : {"auto", "linear", "boosting"}
        The ``learners`` of `RobustAutoClassifier` or `RobustAutoRegressor`: all of them, one linear
        model, or only trees.
    by, shift, alpha, loss, confidence, horizon, delay, holidays, time_limit
        As for `RobustAutoClassifier` and `RobustAutoRegressor`.
    cost : dict, str or list of str
        The cost of each kind of error: as in `audit`, or as text such as ``"yes=5"``.
    weight, unit : str, optional
        A column of row weights, and one that names the rows which belong together.
    exposure : str, optional
        The column of exposure, as in `RobustRegressor.fit`. `predict_table` multiplies by it.
    positive : optional
        The class of recall and precision.
    task : {"classification", "regression"}, optional
        By default it is inferred from the target.
    drop, keep : str or list of str
        Columns to leave out, and ``group`` columns to use as features too. A group that would
        help the model much must be in one of the two.
    cv : {"rows", "group", "time"}, optional
        Hold out shuffled rows, whole groups or later rows. By default "time" if ``time`` is given.
    time : str, optional
        The column of each row's time. The model predicts a row for its own, unless it is dropped.
    increasing, decreasing : str or list of str
        Columns of numbers with which the prediction, or the probability of the positive class, may
        only rise or only fall.
    periods : str or int, optional
        Make periods of time a group, as ``every`` in `periods`.
    folds : int, optional
        By default their number follows the size of the table.
    test : path, list of paths or DataFrame, optional
        Take the final figures from this table.
    adapt_to : path, list of paths or DataFrame, optional
        Train for these rows, which need no target, by `importance_weights`. The figures are then
        weighted too.
    seed : int
    scheduler : str, optional
        Work on Parquet files with Dask: a scheduler's address, or ``"local"``.
    **reading
        The keywords of `read_table`, and ``match_case``.

    Returns
    -------
    TableFit

    Examples
    --------
    >>> import polars as pl, shiftproof as sp
    >>> table = pl.DataFrame({"size": [1, 2, 8, 9] * 10, "paid": ["no", "no", "yes", "yes"] * 10})
    >>> result = sp.fit_table(table, target="paid", learner="linear", alpha=0.01)
    >>> result.model.predict(pl.DataFrame({"size": [7]})).tolist(), result.report.ordinary_risk
    (['yes'], 0.0)
    """
    start = monotonic()
    request = FitRequest(
        data=data,
        roles=Roles(target, names(group), time, unit, weight, exposure, names(drop), names(keep)),
        terms=Terms(shift, by, loss or "auto", cost, positive, confidence),
        options={
            "learners": learner,
            "alpha": alpha,
            "cv": folds,
            "random_state": seed,
            "horizon": horizon,
            "delay": delay,
            "holidays": holidays,
            "monotonic_cst": {1: names(increasing), -1: names(decreasing)},
        },
        task=task or _implied_task(loss, exposure),
        cv=cv,
        periods=periods,
        test=None if isinstance(test, tuple | list) and not test else test,
        adapt_to=None if isinstance(adapt_to, tuple | list) and not adapt_to else adapt_to,
        reading=read_options(reading),
        time_limit=time_limit,
    )
    if "-" in (output, report):
        raise InputError("A model or a report cannot go to standard output. Name a file.")
    check_outputs([output, report], paths_of(data, test, adapt_to))
    check_replaceable(output, "model")
    check_replaceable(report, "page")
    _check(request)
    instants = None
    if scheduler is None:
        training = read_training(request)
        if training.rows.time is not None:
            instants = training.rows.instants
        result = _fit(request, training, monotonic() - start)
    else:
        with connect(scheduler):
            from .fit_cluster import sample_training

            result = _fit(request, sample_training(request), 0.0)
    # Both files are made first, so that a failure leaves neither.
    content = None if output is None else as_bytes(result.model)
    result = replace(result, provenance=Provenance.of(output, content, paths_of(data), instants))
    page = None if report is None else result.to_html().encode()
    for path, written in ((output, content), (report, page)):
        if path is not None and written is not None:
            with atomic_write(path) as stream:
                stream.write(written)
    return result


def _implied_task(loss: Measure | str | None, exposure: str | None) -> str | None:
    """Small counts look like classes, so these options decide the task."""
    return "regression" if exposure is not None or (loss and has_log_link(loss)) else None


def _check(request: FitRequest) -> None:
    """Refuse what can be refused before reading anything."""
    check_shift(request.terms.shift)
    period_unit(request.periods, request.roles.time)
    check_choice(request.options["learners"], "learner", ("auto", "linear", "boosting"))
    check_number(request.terms.confidence, "confidence", high=1.0, exclusive=True)
    if request.time_limit is not None:
        check_number(request.time_limit, "time_limit", exclusive=True)
    if request.task is not None:
        check_choice(request.task, "task", ("classification", "regression"))
    if request.cv is not None:
        check_choice(request.cv, "cv", ("rows", "group", "time"))
    if request.options["cv"] is not None:
        check_count(request.options["cv"], "folds", low=2)


def _fit(request: FitRequest, training: Training, elapsed: float) -> TableFit:
    """Fit and judge the model. Reading has taken ``elapsed`` seconds of the time limit."""
    options = request.options | vars(with_classes(request.terms, training.classes))
    options["monotonic_cst"] = _monotone_columns(options["monotonic_cst"], training)
    options["encoder"] = make_encoder(request)
    if request.time_limit is not None:
        left = (1 - _RESERVED_SHARE) * request.time_limit - _RESERVE - elapsed
        options["time_limit"] = max(left, _LEAST_SECONDS)
    if training.classes is None:
        del options["cost"], options["pos_label"]
    model = (RobustAutoRegressor if training.classes is None else RobustAutoClassifier)(**options)
    rows = _validated_by(request.scheme, training.rows)
    time = training.schema.roles.time
    if time in rows.X.columns and rows.time is None:
        log.warning(
            f"With {option('cv', request.scheme)}, {time!r} is an ordinary column: the model has "
            "no trend or histories, and its figures are not those of later rows."
        )
    time = time if rows.time is not None and time in rows.X.columns else None
    clocks = clock_columns(training.rows)
    selection, held_out = fit_rows(model, rows, time, training.test, training.spread, clocks)
    schema = training.schema
    target = {name: kind for name, kind in schema.kinds.items() if name == schema.roles.target}
    remember_table(model, replace(schema, kinds=column_kinds(model) | target))
    groups = rows.sample_group
    report = with_group_names(model.report_, [] if groups is None else groups.columns)
    # The doubts about columns were logged before the fit.
    report = replace(report, notes=(*training.doubts, *training.notes, *report.notes))
    columns, doubts = schema.roles.to_dict(), tuple(training.doubts)
    return TableFit(model, report, selection, training.n_rows, columns, doubts, held_out)


def _monotone_columns(typed: dict[int, Sequence[str]], training: Training) -> dict[str, int] | None:
    """The sign of each column, from the columns that were ``typed`` for each sign."""
    features = training.rows.X.columns
    signs: dict[str, int] = {}
    for sign, flag in ((1, option("increasing")), (-1, option("decreasing"))):
        for text in typed[sign]:
            name = find_column(training.schema.names or features, text, flag)
            if name not in features:
                raise InputError(f"{flag} {name!r} is not a feature of the model. Leave it out.")
            if signs.setdefault(name, sign) != sign:
                raise InputError(f"{name!r} cannot be increasing and decreasing. Choose one.")
    return signs or None


def _validated_by(scheme: str, rows: Rows) -> Rows:
    """The rows with the environments that the scheme holds out, and no others."""
    time = None
    if scheme == "time":
        time = len(rows) if rows.time is None else rows.time
    groups = rows.sample_group if scheme == "group" else None
    return replace(rows, groups=groups, time=time)
