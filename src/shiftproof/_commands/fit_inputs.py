"""From the options and tables of `fit_table` to the rows and the search that it runs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
from sklearn.base import clone

from .._audit.report import AuditReport
from .._data.exposure import as_rates
from .._data.periods import periods
from .._data.rows import Rows
from .._errors import InputError
from .._features.dependence import repeat_remarks, unit_remarks
from .._features.encoder import TableEncoder
from .._features.screening import identifier_remarks, leak_remarks
from .._features.summary import TableSummary
from .._fit.held_out import HeldOut
from .._fit.nested import AuditedSearch, audit_shuffled, check_size, select_and_audit
from .._fit.selection import Selection
from .._fit.table_fit import TableFit
from .._losses.measure import Measure
from .._monitor.density_ratio import importance_weights
from .._shifts.base import Shift
from .._spelling import option
from .._tables.cells import MISSING
from .._tables.dataset import ColumnFlags, Dataset, unit_column
from .._tables.derived_groups import make_grouped_dataset, short_name, source_columns
from .._tables.names import find_column, unique_names
from .._tables.options import ReadOptions, Schema, log
from .._tables.rules import parse_rule
from .._tables.tables import Table
from .._text import listing
from .._validation import check_weights
from .class_options import positive_label
from .inputs import Data, Names, numbers_in, read
from .shared import check_by, period_unit, with_group_names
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
    adapt_to: Data
    seed: int
    reading: ReadOptions
    loss: Measure | str | None
    cost: Mapping[Any, float] | Names
    weight: str | None
    exposure: str | None
    unit: str | None
    positive: Any
    confidence: float
    time_limit: float | None

    @property
    def scheme(self) -> str:
        """What is held out: shuffled "rows", each "group", or later "time"."""
        return self.cv or ("rows" if self.columns.time is None else "time")

    def automatic_options(self) -> dict[str, object]:
        """The options that only the automatic estimators take, by their spelling."""
        return {option(name): getattr(self, name) for name in ("cost", "time_limit")}


@dataclass(frozen=True)
class Training:
    """The rows to train on, perhaps a separate ``test``, and the ``doubts`` about columns.

    ``rows`` may be a sample of the ``n_rows``. ``weight`` is the name of the weights' column.
    """

    rows: Rows
    n_rows: int
    classes: list[Any] | None
    schema: Schema
    doubts: list[str]
    test: Rows | None = None
    weight: str | None = None
    notes: tuple[str, ...] = ()


def read_training(request: Request) -> Training:
    """Read the tables, and refuse now what the model would refuse later."""
    columns = request.columns
    grouping = [name for group in columns.groups for name in (group, *source_columns([], group))]
    needed = (*grouping, columns.time, request.weight, request.exposure, request.unit)
    unused = [name for name in columns.drop if name not in needed]
    table = read(request.data, request.reading, unused=unused)
    request = with_own_columns(request, table)
    data = make_grouped_dataset(
        table,
        request.columns,
        cut_numbers=request.scheme != "group",
        task=request.task,
        match_case=request.reading.match_case,
    )
    return check_training(request, table, data, rows_of(table, data, request))


def check_training(request: Request, table: Table, data: Dataset, rows: Rows) -> Training:
    """Screen the rows of ``data``, and read the other tables like it."""
    if not data.features.width:
        raise InputError(
            f"No column is left as a feature. Check {option('drop')}, {option('keep')} and "
            f"{option('separator')}."
        )
    check_groups(request, has_groups=rows.sample_group is not None)
    prototype = make_encoder(request, "linear")
    encoder, doubts = screen(prototype, prototype.summarise(data.features), data)
    test = None if request.test is None else _read_test(request, table, data, encoder)
    doubts += _dependence(request, table, data, rows, test)
    check_size(rows.y, data.classification)
    classes = sorted(set(data.target.tolist())) if data.classification else None
    for name in ("cost", "positive"):
        if classes is None and getattr(request, name) not in (None, (), [], {}):
            raise InputError(f"{option(name)} needs classes, but this is regression. Leave it out.")
    schema = replace(data.schema, exposure=request.exposure)
    training = Training(rows, len(rows), classes, schema, doubts, test, request.weight)
    return training if request.adapt_to is None else _adapted(training, request, encoder)


def _adapted(training: Training, request: Request, encoder: TableEncoder) -> Training:
    """The training, with its rows weighted to resemble those of ``adapt_to``."""
    rows, schema = training.rows, training.schema
    features = rows.X.drop(encoder.unused_columns_)
    like = replace(schema, kinds={name: schema.kinds[name] for name in features.columns})
    found = importance_weights(features, read(request.adapt_to, request.reading, like=like).frame)
    weights = found.weights if rows.sample_weight is None else found.weights * rows.sample_weight
    return replace(training, rows=replace(rows, sample_weight=weights), notes=(str(found),))


def make_encoder(request: Request, output: str) -> TableEncoder:
    """An encoder that reads gaps and labels as the table was read."""
    reading = request.reading
    return TableEncoder(
        output=output, missing=reading.missing, match_case=reading.match_case, warn=False
    )


def make_search(request: Request, classes: list[Any] | None) -> AuditedSearch:
    """What to compare within one family of models, and how."""
    return AuditedSearch(
        classification=classes is not None,
        linear_encoder=make_encoder(request, "linear"),
        tree_encoder=make_encoder(request, "trees"),
        shift=request.shift,
        by=request.by,
        learner=request.learner,
        loss=request.loss or "auto",
        alpha=request.alpha,
        random_state=request.seed,
        scheme=request.scheme,
        n_splits=request.folds,
        confidence=request.confidence,
        pos_label=positive_label(request.positive, classes or []),
    )


def fit_family(search: AuditedSearch, training: Training) -> TableFit:
    """Choose and judge one model of a family."""
    selection, report = select_and_audit(search, training.rows, training.test)
    shuffled = audit_shuffled(search, training.rows, selection)
    return describe_fit(training, selection, report, shuffled=shuffled)


def describe_fit(
    training: Training,
    selection: Selection,
    report: AuditReport,
    held_out: HeldOut | None = None,
    shuffled: AuditReport | None = None,
) -> TableFit:
    """Assemble the result, and store the table's schema and the figures in the model.

    The doubts about columns, which were logged before the fit, join the report's notes.
    """
    schema, groups = training.schema, training.rows.sample_group
    remember_table(selection.model, schema)
    report = with_group_names(report, [] if groups is None else groups.columns)
    report = replace(report, notes=(*training.doubts, *training.notes, *report.notes))
    columns = {"target": schema.target, "groups": schema.groups, "weight": training.weight}
    if schema.exposure is not None:
        columns["exposure"] = schema.exposure
    model = selection.model
    model.columns_ = columns
    if held_out is None:  # the automatic estimators keep their own figures
        model.figures_ = report.to_dict()
        model.shuffled_figures_ = None
        if shuffled is not None:
            model.shuffled_figures_ = replace(shuffled, group_name=report.group_name).to_dict()
    doubts = tuple(training.doubts)
    return TableFit(model, report, selection, training.n_rows, columns, doubts, held_out)


def with_own_columns(request: Request, table: Table) -> Request:
    """The request with its weight, exposure and unit columns named as the table names them.

    They are dropped from the features, unless they are among those to keep.
    """
    columns, names = request.columns, table.frame.columns
    found = {
        role: find_column(names, typed, option(role))
        for role in ("weight", "exposure", "unit")
        if (typed := getattr(request, role)) is not None
    }
    kept = {find_column(names, typed, option("keep")) for typed in columns.keep}
    for role, name in found.items():
        if columns.target and name == find_column(names, columns.target, option("target")):
            raise InputError(f"{name!r} is the target, so it cannot be given to {option(role)}.")
    drop = [*columns.drop, *(name for name in found.values() if name not in kept)]
    columns = replace(columns, drop=drop)
    return replace(
        request,
        columns=columns,
        weight=found.get("weight"),
        exposure=found.get("exposure"),
        unit=found.get("unit"),
    )


def rows_of(table: Table, data: Dataset, request: Request) -> Rows:
    """The arrays for the library. Periods stand in for a time column that is also a group."""
    columns = [] if data.groups is None else data.groups.get_columns()
    others = [c for c in columns if data.time is None or c.name != data.time.name]
    if request.periods is not None or len(others) < len(columns):
        time = len(data) if data.time is None else data.time
        labels = periods(time, every=period_unit(request.periods, request.columns.time))
        name = unique_names([*(column.name for column in others), "period"])[-1]
        columns = [*others, pl.Series(name, labels.tolist())]
    groups = pl.DataFrame(columns) if columns else None
    frame = table.frame[data.rows]
    weights = None
    if request.weight is not None:
        weights = numbers_in(frame, request.weight, option("weight"))
    target = data.target
    exposure = None
    if request.exposure is not None:
        exposure = numbers_in(frame, request.exposure, option("exposure"))
        target, weights = as_rates(target, weights, exposure, classification=data.classification)
    units = None
    if request.unit is not None and request.unit in frame.columns:
        units = unit_column(frame, request.unit)
    return Rows(
        data.features,
        target,
        check_weights(weights, len(data), option("weight")),
        groups,
        time=data.time,
        sample_unit=units,
        exposure=exposure,
    )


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


def _dependence(
    request: Request, table: Table, data: Dataset, rows: Rows, test: Rows | None
) -> list[str]:
    """Log and return any reasons to doubt that the judged rows are new to the model."""
    doubts: list[str] = []
    if test is not None:
        target = str(data.schema.target)
        features = [name for name in rows.X.columns if name in test.X.columns]
        sides = (x.X[features].with_columns(pl.Series(target, x.y.tolist())) for x in (rows, test))
        doubts += repeat_remarks(*sides)
    if test is not None and test.sample_unit is not None:
        known = rows.sample_unit.filter(~rows.sample_unit.str.starts_with(MISSING))
        if count := test.sample_unit.is_in(known.implode()).sum():
            doubts.append(
                f"{count:,} rows of {option('test')} belong to units that the model trains on, so "
                "the figures flatter it for new ones. Remove them from one table."
            )
    # Later periods and other groups hold the units that they will hold in use.
    if request.unit is None and request.scheme == "rows" and test is None:
        # Dropped columns count too: the features can identify a unit without its name.
        roles = {data.schema.target, table.file_column, *_roles(data)}
        columns = table.frame[data.rows][[c for c in table.frame.columns if c not in roles]]
        doubts += unit_remarks(columns, data.target, classification=data.classification)
    for doubt in doubts:
        log.warning(doubt)
    return doubts


def _read_test(request: Request, table: Table, data: Dataset, encoder: TableEncoder) -> Rows:
    """Read the test table like the training one, and refuse it now if the model would later."""
    names = table.frame.columns
    grouping = [name for group in data.schema.groups for name in source_columns(names, group)]
    others = [name for name in table.schema.names if name not in data.schema.kinds]
    # Test rows are not split by time, so they need that column only for periods.
    periodic = data.time is not None and (request.periods or data.time.name in data.schema.groups)
    time = data.time.name if data.time is not None and periodic else None
    roles = [*grouping, time, request.weight, request.exposure]
    unused = [name for name in others if name not in (*roles, request.unit)]
    classes = sorted(set(data.target.tolist())) if data.classification else None
    later = read(request.test, request.reading, like=data.schema, unused=unused)
    needed = [*filter(None, [data.schema.target, *roles])]
    if absent := [name for name in needed if name not in later.frame.columns]:
        raise InputError(
            f"The table of {option('test')} lacks {listing(absent)}. "
            f"Its columns are {listing(later.frame.columns, 40)}. Add or rename them."
        )
    keep = [name for name in _roles(data) if name in data.features.columns]
    test = make_grouped_dataset(
        later,
        ColumnFlags(data.schema.target, data.schema.groups, keep=keep, time=time),
        cut_numbers=False,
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
    return rows_of(later, test, request)


def _roles(data: Dataset) -> list[str]:
    """The group and time columns."""
    time = [] if data.time is None else [data.time.name]
    groups = [short_name(name) for name in data.schema.groups if parse_rule(name) is None]
    return list(dict.fromkeys([*groups, *time]))
