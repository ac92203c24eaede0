"""From the options and tables of `fit_table` to the rows that it trains on."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from .._audit.terms import Terms
from .._data.exposure import as_rates
from .._data.groups import encode
from .._data.periods import periods
from .._data.roles import Roles
from .._data.rows import Rows
from .._errors import InputError
from .._features.dependence import repeat_remarks, unit_remarks
from .._features.encoder import TableEncoder
from .._features.screening import identifier_remarks, leak_remarks, refuse_spoilt_columns
from .._features.words import learn_words
from .._monitor.density_ratio import importance_weights
from .._spelling import option
from .._tables.cells import MISSING
from .._tables.dataset import Dataset, unit_column
from .._tables.derived_groups import make_grouped_dataset, short_name, source_columns
from .._tables.names import match_columns, require_columns, unique_names
from .._tables.options import ReadOptions, Schema, log
from .._tables.rules import parse_rule
from .._tables.tables import Table
from .._text import listing
from .._typing import Labels
from .._validation import check_weights
from .group_check import refuse_costly_groups
from .inputs import Data, numbers_in, read
from .shared import check_by, period_unit

if TYPE_CHECKING:
    from .._cluster.spread import Spread

_FEWEST_ROWS, _FEWEST_PER_CLASS = 20, 4


@dataclass(frozen=True, kw_only=True)
class FitRequest:
    """The options of `fit_table`. ``options`` are those that go to the estimator as they are."""

    data: Data
    roles: Roles
    terms: Terms
    options: dict[str, Any]
    task: str | None
    cv: str | None
    periods: str | int | None
    test: Data
    adapt_to: Data
    reading: ReadOptions
    time_limit: float | None

    @property
    def scheme(self) -> str:
        """What is held out: shuffled "rows", each "group", or later "time"."""
        return self.cv or ("rows" if self.roles.time is None else "time")


@dataclass(frozen=True)
class Training:
    """The rows to train on, perhaps a separate ``test``, and the ``doubts`` about columns.

    With ``spread``, ``rows`` are a sample of the ``n_rows`` that it has on a cluster.
    """

    rows: Rows
    n_rows: int
    classes: list[Any] | None
    schema: Schema
    doubts: list[str]
    test: Rows | None = None
    notes: tuple[str, ...] = ()
    spread: "Spread | None" = None


def read_training(request: FitRequest) -> Training:
    """Read the tables, and refuse now what the model would refuse later."""
    roles = request.roles
    grouping = [name for group in roles.groups for name in (group, *source_columns([], group))]
    needed = (*grouping, roles.time, roles.weight, roles.exposure, roles.unit)
    unused = [name for name in roles.drop if name not in needed]
    table = read(request.data, request.reading, unused=unused)
    data = make_grouped_dataset(
        table,
        roles,
        cut_numbers=request.scheme != "group",
        task=request.task,
        match_case=request.reading.match_case,
    )
    return check_training(request, table, data, rows_of(table, data, request))


def check_training(request: FitRequest, table: Table, data: Dataset, rows: Rows) -> Training:
    """Screen the rows of ``data``, and read the other tables like it."""
    if not data.features.width:
        raise InputError(
            f"No column is left as a feature. Check {option('drop')}, {option('keep')} and "
            f"{option('separator')}."
        )
    check_groups(request, has_groups=rows.sample_group is not None)
    as_text = match_columns(data.features.columns, request.reading.text).values()
    refuse_spoilt_columns(data.features.drop(as_text), f"pass {option('text')}")
    used, doubts = _screen(make_encoder(request), data)
    test = None if request.test is None else _read_test(request, table, data, used)
    doubts += _dependence(request, table, data, rows, test)
    _check_size(rows.y, data.classification)
    if rows.sample_group is not None and request.scheme != "group":
        refuse_costly_groups(rows, data.roles, classification=data.classification)
    classes = sorted(set(data.target.tolist())) if data.classification else None
    training = Training(rows, len(rows), classes, data.schema, doubts, test)
    return training if request.adapt_to is None else _adapted(training, request, used)


def _check_size(y: Labels, classification: bool) -> None:
    """Refuse a table that is too small to choose a model on."""
    if len(y) < _FEWEST_ROWS:
        raise InputError(
            f"There are {len(y)} rows with a target. Choosing a model and judging it on other "
            f"rows takes at least {_FEWEST_ROWS}. Add rows."
        )
    if not classification:
        return
    classes = encode(y, "y")
    if np.count_nonzero(classes.sums() >= _FEWEST_PER_CLASS) < 2:
        sizes = dict(zip(classes.labels[:5].tolist(), map(int, classes.sums()), strict=False))
        raise InputError(
            f"A classifier needs two classes of at least {_FEWEST_PER_CLASS} rows, but the target "
            f"has {len(classes)}, with rows as in {sizes}. Check the target, or add rows."
        )


def _adapted(training: Training, request: FitRequest, used: list[str]) -> Training:
    """The training, with its rows weighted to resemble those of ``adapt_to``."""
    rows, schema = training.rows, training.schema
    features = rows.X[[name for name in used if name != schema.roles.time]]
    like = replace(schema, kinds={name: schema.kinds[name] for name in features.columns})
    found = importance_weights(features, read(request.adapt_to, request.reading, like=like).frame)
    weights = found.weights if rows.sample_weight is None else found.weights * rows.sample_weight
    return replace(training, rows=replace(rows, sample_weight=weights), notes=(str(found),))


def make_encoder(request: FitRequest) -> TableEncoder:
    """An encoder that reads gaps and labels as the table was read."""
    reading = request.reading
    return TableEncoder(missing=reading.missing, match_case=reading.match_case, warn=False)


def rows_of(table: Table, data: Dataset, request: FitRequest) -> Rows:
    """The arrays for the library. Periods stand in for a time column that is also a group."""
    columns = [] if data.groups is None else data.groups.get_columns()
    others = [c for c in columns if data.time is None or c.name != data.time.name]
    if request.periods is not None or len(others) < len(columns):
        time = len(data) if data.time is None else data.time
        labels = periods(time, every=period_unit(request.periods, request.roles.time))
        name = unique_names([*(column.name for column in others), "period"])[-1]
        columns = [*others, pl.Series(name, labels.tolist())]
    groups = pl.DataFrame(columns) if columns else None
    frame = table.frame[data.rows]
    weights = None
    if data.roles.weight is not None:
        weights = numbers_in(frame, data.roles.weight, option("weight"))
    target = data.target
    exposure = None
    if data.roles.exposure is not None:
        exposure = numbers_in(frame, data.roles.exposure, option("exposure"))
        target, weights = as_rates(target, weights, exposure, classification=data.classification)
    units = None
    if data.roles.unit is not None:
        units = unit_column(frame, data.roles.unit)
    return Rows(
        data.features,
        target,
        check_weights(weights, len(data), option("weight")),
        groups,
        time=data.time,
        sample_unit=units,
        exposure=exposure,
    )


def check_groups(request: FitRequest, *, has_groups: bool) -> None:
    """Refuse options that need groups when there are none, and say so if groups go unused."""
    check_by(request.terms.by, has_groups=has_groups)
    if request.cv == "group" and not has_groups:
        raise InputError(
            f"{option('cv', 'group')} needs groups. Name a column with {option('group')}."
        )


def _screen(encoder: TableEncoder, data: Dataset) -> tuple[list[str], list[str]]:
    """Say which columns are not features. Return those that are, and any doubts about them."""
    if held := [name for name in _roles(data) if name not in data.features.columns]:
        log.info(f"Not used as a feature: {listing(held)} ({option('keep')}).")
    # A time or a text is new in every row, and rightly so.
    texts = [each for each in data.features if each.dtype == pl.String]
    wordy = [each.name for each in texts if learn_words(each) is not None]
    if wordy:
        log.info(f"Read through their words too: {listing(wordy)}.")
    special = [name for name in data.features.columns if name in (data.roles.time, *wordy)]
    others = data.features.drop(special)
    if not others.width:
        return special, []
    summary = encoder.summarise(others)
    codings = encoder.learn_codings(summary)
    if special and not any(codings.values()):
        log.info(f"Left out, as constant or never repeating: {listing(others.columns)}.")
        return special, []
    encoder.fit_codings(codings, summary)
    if encoder.unused_columns_:
        log.info(f"Left out, as constant or never repeating: {listing(encoder.unused_columns_)}.")
    used = others.drop(encoder.unused_columns_)
    leaks = leak_remarks(used, data.target, classification=data.classification)
    doubts = [*identifier_remarks(summary), *leaks]
    for doubt in doubts:
        log.warning(doubt)
    return [*used.columns, *special], doubts


def _dependence(
    request: FitRequest, table: Table, data: Dataset, rows: Rows, test: Rows | None
) -> list[str]:
    """Log and return any reasons to doubt that the judged rows are new to the model."""
    doubts: list[str] = []
    if test is not None:
        target = str(data.roles.target)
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
    if data.roles.unit is None and request.scheme == "rows" and test is None:
        # Dropped columns count too: the features can identify a unit without its name.
        roles = {data.roles.target, table.file_column, *_roles(data)}
        columns = table.frame[data.rows][[c for c in table.frame.columns if c not in roles]]
        doubts += unit_remarks(columns, data.target, classification=data.classification)
    for doubt in doubts:
        log.warning(doubt)
    return doubts


def _read_test(request: FitRequest, table: Table, data: Dataset, used: list[str]) -> Rows:
    """Read the test table like the training one, and refuse it now if the model would later."""
    names = table.frame.columns
    grouping = [name for group in data.roles.groups for name in source_columns(names, group)]
    others = [name for name in table.schema.names if name not in data.schema.kinds]
    # Test rows are not split by time, so they need that column only as a feature or for periods.
    periodic = data.time is not None and (request.periods or data.time.name in data.roles.groups)
    time = (
        data.time.name if data.time is not None and (periodic or data.time.name in used) else None
    )
    roles = [*grouping, time, data.roles.weight, data.roles.exposure]
    unused = [name for name in others if name not in (*roles, data.roles.unit)]
    classes = sorted(set(data.target.tolist())) if data.classification else None
    later = read(request.test, request.reading, like=data.schema, unused=unused)
    needed = [*filter(None, [data.roles.target, *roles])]
    if absent := [name for name in needed if name not in later.frame.columns]:
        raise InputError(
            f"The table of {option('test')} lacks {listing(absent)}. "
            f"Its columns are {listing(later.frame.columns, 40)}. Add or rename them."
        )
    keep = [name for name in _roles(data) if name in data.features.columns]
    unit = data.roles.unit if data.roles.unit in later.frame.columns else None
    test = make_grouped_dataset(
        later,
        replace(data.roles, time=time, unit=unit, drop=(), keep=tuple(keep)),
        cut_numbers=False,
        task="classification" if data.classification else "regression",
        classes=classes,
        match_case=request.reading.match_case,
    )
    require_columns(test.features.columns, used)
    if classes and not set(classes) & set(test.target.tolist()):
        raise InputError(
            f"The labels of {option('test')}, {listing(sorted(set(test.target.tolist())))}, "
            f"are not those of the training table, {listing(classes)}. Spell them alike."
        )
    return rows_of(later, test, request)


def _roles(data: Dataset) -> list[str]:
    """The group and time columns."""
    time = [] if data.time is None else [data.time.name]
    groups = [short_name(name) for name in data.roles.groups if parse_rule(name) is None]
    return list(dict.fromkeys([*groups, *time]))
