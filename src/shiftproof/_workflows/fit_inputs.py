"""From the options and tables of `fit_table` to the rows and the search that it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl
from sklearn.base import clone

from .._audit.report import AuditReport
from .._data.periods import periods
from .._data.rows import Rows
from .._errors import InputError
from .._features.encoder import TableEncoder
from .._features.screening import identifier_remarks, leak_remarks
from .._features.summary import TableSummary
from .._selection.nested import Search
from .._selection.result import Selection
from .._selection.table_fit import TableFit
from .._shifts.base import Shift
from .._spelling import option
from .._tables.dataset import ColumnFlags, Dataset, make_dataset
from .._tables.names import unique_names
from .._tables.options import ReadOptions, Schema, log
from .._tables.tables import Table
from .._text import listing
from .inputs import Data, read
from .shared import check_by, period_unit
from .table_model import remember_table


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `fit_table`."""

    data: Data
    columns: ColumnFlags
    by: str
    shift: Shift | str
    learner: str
    alpha: float | None
    task: str | None
    cv: str | None
    periods: str | int | None
    folds: int | None
    test: Data
    seed: int
    reading: ReadOptions


@dataclass(frozen=True)
class Training:
    """The rows to train on, perhaps a separate ``test``, and the ``doubts`` about columns."""

    rows: Rows
    test: Rows | None
    classification: bool
    schema: Schema
    doubts: list[str]


def read_training(request: Request) -> Training:
    """Read the tables, and refuse now what the model would refuse later."""
    columns = request.columns
    unused = [name for name in columns.drop if name not in (*columns.groups, columns.time)]
    table = read(request.data, request.reading, unused=unused)
    data = make_dataset(table, columns, task=request.task, match_case=request.reading.match_case)
    if not data.features.width:
        raise InputError(
            f"No column is left as a feature. Check {option('drop')}, {option('keep')} and "
            f"{option('separator')}."
        )
    rows = _rows(data, request)
    check_groups(request, has_groups=rows.sample_group is not None)
    prototype = make_search(request, data.classification).linear_encoder
    encoder, doubts = screen(prototype, prototype.summarise(data.features), data)
    test = None
    if request.test is not None:
        test = _rows(_read_test(request, table, data, encoder), request)
    return Training(rows, test, data.classification, data.schema, doubts)


def make_search(request: Request, classification: bool) -> Search:
    """What to compare, and how."""
    reading = request.reading
    linear, trees = (
        TableEncoder(
            output=output, missing=reading.missing, match_case=reading.match_case, warn=False
        )
        for output in ("linear", "trees")
    )
    return Search(
        classification=classification,
        linear_encoder=linear,
        tree_encoder=trees,
        shift=request.shift,
        by=request.by,
        learner=request.learner,
        alpha=request.alpha,
        scheme=request.cv or ("rows" if request.columns.time is None else "time"),
        n_splits=request.folds,
        random_state=request.seed,
    )


def describe_fit(
    schema: Schema, rows: int, selection: Selection, report: AuditReport, doubts: Sequence[str]
) -> TableFit:
    """The result. The ``doubts`` were logged early, and also go wherever the figures go."""
    remember_table(selection.model, schema)
    report = replace(report, notes=(*doubts, *report.notes))
    columns = {"target": schema.target, "groups": schema.groups, "weight": None}
    return TableFit(selection.model, report, selection, rows, columns, tuple(doubts))


def _rows(data: Dataset, request: Request) -> Rows:
    """The arrays for the library. Periods stand in for a time column that is also a group."""
    columns = [] if data.groups is None else data.groups.get_columns()
    others = [c for c in columns if data.time is None or c.name != data.time.name]
    if request.periods is not None or len(others) < len(columns):
        time = len(data) if data.time is None else data.time
        labels = periods(time, every=period_unit(request.periods, request.columns.time))
        name = unique_names([*(column.name for column in others), "period"])[-1]
        columns = [*others, pl.Series(name, labels.tolist())]
    groups = pl.DataFrame(columns) if columns else None
    return Rows(data.features, data.target, sample_group=groups, time=data.time)


def check_groups(request: Request, *, has_groups: bool) -> None:
    """Refuse options that need groups when there are none, and say so if groups go unused."""
    check_by(request.by, has_groups=has_groups)
    if request.cv == "group" and not has_groups:
        raise InputError(
            f"{option('cv', 'group')} needs groups. Name a column with {option('group')}."
        )


def screen(
    prototype: TableEncoder, summary: TableSummary, data: Dataset
) -> tuple[TableEncoder, list[str]]:
    """Say which columns are not features, and return the doubts about those that are.

    ``data`` may be a sample of the rows that ``summary`` covers.
    """
    if held := [name for name in _roles(data) if name not in data.features.columns]:
        log.info(f"Not used as a feature: {listing(held)} ({option('keep')}).")
    encoder: TableEncoder = clone(prototype).fit_summary(summary)
    if encoder.unused_columns_:
        log.info(f"Left out, as constant or never repeating: {listing(encoder.unused_columns_)}.")
    used = data.features.drop(encoder.unused_columns_)
    leaks = leak_remarks(used, data.target, classification=data.classification)
    doubts = [*identifier_remarks(summary), *leaks]
    for doubt in doubts:
        log.warning(doubt)
    return encoder, doubts


def _read_test(request: Request, table: Table, data: Dataset, encoder: TableEncoder) -> Dataset:
    """Read the test table like the training one, and refuse it now if the model would later."""
    others = [name for name in table.schema.names if name not in data.schema.kinds]
    # Test rows are not split by time, so they need that column only for periods.
    periodic = data.time is not None and (request.periods or data.time.name in data.schema.groups)
    time = data.time.name if data.time is not None and periodic else None
    unused = [name for name in others if name not in (*data.schema.groups, time)]
    classes = sorted(set(data.target.tolist())) if data.classification else None
    later = read(request.test, request.reading, like=data.schema, unused=unused)
    needed = [*filter(None, [data.schema.target, *data.schema.groups, time])]
    if absent := [name for name in needed if name not in later.frame.columns]:
        raise InputError(
            f"The table of {option('test')} lacks {listing(absent)}. "
            f"Its columns are {listing(later.frame.columns, 40)}. Add or rename them."
        )
    keep = [name for name in _roles(data) if name in data.features.columns]
    test = make_dataset(
        later,
        ColumnFlags(data.schema.target, data.schema.groups, keep=keep, time=time),
        task="classification" if data.classification else "regression",
        classes=classes,
        match_case=request.reading.match_case,
    )
    encoder.transform(test.features.head(1))
    if classes and not set(classes) & set(test.target.tolist()):
        raise InputError(
            f"The labels of {option('test')}, {listing(sorted(set(test.target.tolist())))}, "
            f"are not those of the training table, {listing(classes)}. Spell them alike."
        )
    return test


def _roles(data: Dataset) -> list[str]:
    """The group and time columns."""
    time = [] if data.time is None else [data.time.name]
    return list(dict.fromkeys([*data.schema.groups, *time]))
