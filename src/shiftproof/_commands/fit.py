"""Fit a model to a table: read, choose, judge and save."""

from collections.abc import Mapping
from time import monotonic
from typing import Any, Unpack

from .._atomic import atomic_write
from .._cluster.connection import connect
from .._errors import InputError
from .._fit.table_fit import TableFit
from .._losses import has_log_link
from .._losses.measure import Measure
from .._shifts.base import Shift
from .._spelling import option
from .._store.model_file import save
from .._tables.dataset import ColumnFlags
from .._tables.locate import PathLike, check_outputs
from .._tables.options import log
from .._validation import check_choice, check_count, check_number
from .fit_automatic import fit_automatic
from .fit_inputs import Request, fit_family, make_search, read_training
from .inputs import Data, Names, Reading, names, paths_of, read_options
from .shared import check_shift, period_unit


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
        "auto" is `RobustAutoClassifier` or `RobustAutoRegressor`. The others choose one model of
        that family, as `select_model` does.
    by, shift, alpha, loss, confidence, time_limit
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
        Columns to leave out, and ``group`` or ``time`` columns to use as features too.
    cv : {"rows", "group", "time"}, optional
        Hold out shuffled rows, whole groups or later rows. By default "time" if ``time`` is given.
    time : str, optional
        The column that orders the rows in time.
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
    request = Request(
        data=data,
        columns=ColumnFlags(target, names(group), names(drop), names(keep), time),
        by=by,
        shift=shift,
        learner=learner,
        alpha=alpha,
        task=task or _implied_task(loss, exposure),
        cv=cv,
        periods=periods,
        folds=folds,
        test=None if isinstance(test, tuple | list) and not test else test,
        adapt_to=None if isinstance(adapt_to, tuple | list) and not adapt_to else adapt_to,
        seed=seed,
        reading=read_options(reading),
        loss=loss,
        cost=cost,
        weight=weight,
        exposure=exposure,
        unit=unit,
        positive=positive,
        confidence=confidence,
        time_limit=time_limit,
    )
    if "-" in (output, report):
        raise InputError("A model or a report cannot go to standard output. Name a file.")
    check_outputs([output, report], paths_of(data, test, adapt_to))
    _check(request)
    if scheduler is None:
        result = _fit_in_memory(request, start)
    else:
        with connect(scheduler):
            from .fit_cluster import fit_on_cluster

            result = fit_on_cluster(request)
    # The page is drawn first, so that a failure leaves no file.
    page = None if report is None else result.to_html()
    if output is not None:
        save(result.model, output)
    if report is not None and page is not None:
        with atomic_write(report) as stream:
            stream.write(page.encode())
    return result


def _implied_task(loss: Measure | str | None, exposure: str | None) -> str | None:
    """Small counts look like classes, so these options decide the task."""
    return "regression" if exposure is not None or (loss and has_log_link(loss)) else None


def _check(request: Request) -> None:
    """Refuse what can be refused before reading anything."""
    check_shift(request.shift)
    period_unit(request.periods, request.columns.time)
    check_choice(request.learner, "learner", ("auto", "linear", "boosting"))
    check_number(request.confidence, "confidence", high=1.0, exclusive=True)
    if request.time_limit is not None:
        check_number(request.time_limit, "time_limit", exclusive=True)
    for name, value in request.automatic_options().items():
        if value and request.learner != "auto":
            raise InputError(f"{name} needs the default learner. Leave out {option('learner')}.")
    if request.task is not None:
        check_choice(request.task, "task", ("classification", "regression"))
    if request.cv is not None:
        check_choice(request.cv, "cv", ("rows", "group", "time"))
    if request.alpha is not None and request.learner == "boosting":
        log.info(f"{option('alpha')} has no effect on boosting.")
    if request.folds is not None:
        check_count(request.folds, "folds", low=2)
        if request.test is not None and request.learner != "auto":
            log.info(f"{option('folds')} has no effect with {option('test')}.")


def _fit_in_memory(request: Request, start: float) -> TableFit:
    training = read_training(request)
    if request.learner == "auto":
        return fit_automatic(request, training, monotonic() - start)
    return fit_family(make_search(request, training.classes), training)
