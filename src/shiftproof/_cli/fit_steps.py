"""``shiftproof fit``: read, choose, save and print."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl
from sklearn.base import clone

from .._atomic import atomic_write
from .._audit.report import AuditReport
from .._data.periods import periods
from .._data.rows import Rows
from .._errors import InputError
from .._features.encoder import TableEncoder
from .._features.screening import identifier_remarks, leak_remarks
from .._features.summary import TableSummary
from .._persistence.model_file import save
from .._report import describe, to_page
from .._report.selection import selection_section
from .._selection.nested import Search, select_and_audit
from .._selection.result import Selection
from .._tables.dataset import ColumnFlags, Dataset, make_dataset
from .._tables.names import unique_names
from .._tables.options import ReadOptions, Schema, log
from .._tables.sources import check_outputs
from .._tables.tables import Table, load_table
from .._text import counted, listing
from .._workflows.shared import check_by, check_shift, figures_of, period_unit, with_group_names
from .._workflows.table_model import remember_table
from .terminal import echo, echo_json, note

_PROVENANCE = (
    "Those figures chose the model, so they flatter it. The rows judged below had no part in\n"
    "training or choosing the model that predicted them."
)


@dataclass(frozen=True)
class Request:
    """The command's arguments."""

    data: tuple[str, ...]
    target: str | None
    output: str
    groups: tuple[str, ...]
    by: str
    shift: str
    learner: str
    alpha: float | None
    task: str | None
    drop: tuple[str, ...]
    keep: tuple[str, ...]
    scheme: str | None
    time: str | None
    periods: str | None
    folds: int | None
    test: tuple[str, ...]
    report: str | None
    seed: int
    as_json: bool
    scheduler: str | None
    reading: ReadOptions

    @property
    def columns(self) -> ColumnFlags:
        return ColumnFlags(self.target, self.groups, self.drop, self.keep, self.time)


def run(request: Request) -> None:
    """Do what ``shiftproof fit`` is asked to, in memory."""
    unused = [name for name in request.drop if name not in (*request.groups, request.time)]
    table = load_table(request.data, request.reading, unused=unused)
    data = make_dataset(
        table, request.columns, task=request.task, match_case=request.reading.match_case
    )
    if not data.features.width:
        raise InputError("No column is left as a feature. Check --drop, --keep and --separator.")
    rows, search = _rows(data, request), make_search(request, data.classification)
    check_groups(request, has_groups=rows.sample_group is not None)
    encoder, doubts = screen(
        search.linear_encoder, search.linear_encoder.summarise(data.features), data
    )
    test = _rows(_read_test(request, table, data, encoder), request) if request.test else None
    selection, report = select_and_audit(search, rows, test)
    group_names = [] if rows.sample_group is None else rows.sample_group.columns
    deliver(
        request, data.schema, len(data), selection, with_group_names(report, group_names), doubts
    )


def check_request(request: Request) -> None:
    """Refuse what can be refused before reading anything."""
    if "-" in (request.output, request.report):
        raise InputError("A model or a report cannot go to standard output. Name a file.")
    check_outputs([request.output, request.report], [*request.data, *request.test])
    check_shift(request.shift)
    period_unit(request.periods, request.time)
    if request.alpha is not None and request.learner == "boosting":
        log.info("--alpha has no effect on boosting.")
    if request.folds is not None and request.test:
        log.info("--folds has no effect with --test.")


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
        scheme=request.scheme or ("rows" if request.time is None else "time"),
        n_splits=request.folds,
        random_state=request.seed,
    )


def deliver(
    request: Request,
    schema: Schema,
    rows: int,
    selection: Selection,
    report: AuditReport,
    doubts: Sequence[str],
) -> None:
    """Write the files, then print. All is worked out first, so that a failure leaves no file.

    The ``doubts`` about columns were printed early. They also go wherever the figures go.
    """
    remember_table(selection.model, schema)
    remarks = [f"Judged by {report.validation}.", *report.notes]
    report = replace(report, notes=(*doubts, *report.notes))
    figures = figures_of(report, schema) | {"training_rows": rows, "selection": selection.to_dict()}
    text = f"{selection}\n\n{_PROVENANCE}\n\n{report}"
    page = None
    if request.report:
        document = describe(report)
        sections = [*document.sections, selection_section(selection)]
        page = to_page(replace(document, sections=sections), title=f"Model for {schema.target}")
    save(selection.model, request.output)
    if request.report and page:
        with atomic_write(request.report) as stream:
            stream.write(page.encode())
    note(f"Saved {selection.best.name}, fitted on {counted(rows, 'row')}, to {request.output}.")
    if request.report:
        note(f"Wrote the report to {request.report}.")
    if not request.as_json:
        echo(text)
        return
    note("\n".join(remarks))
    echo_json(figures)


def _rows(data: Dataset, request: Request) -> Rows:
    """The arrays for the library. Periods stand in for a --time column that is also a --group."""
    columns = [] if data.groups is None else data.groups.get_columns()
    others = [c for c in columns if data.time is None or c.name != data.time.name]
    if request.periods is not None or len(others) < len(columns):
        time = len(data) if data.time is None else data.time
        labels = periods(time, every=period_unit(request.periods, request.time))
        name = unique_names([*(column.name for column in others), "period"])[-1]
        columns = [*others, pl.Series(name, labels.tolist())]
    groups = pl.DataFrame(columns) if columns else None
    return Rows(data.features, data.target, sample_group=groups, time=data.time)


def check_groups(request: Request, *, has_groups: bool) -> None:
    """Refuse flags that need groups when there are none, and say so if groups go unused."""
    check_by(request.by, has_groups=has_groups)
    if request.scheme == "group" and not has_groups:
        raise InputError("--cv group needs groups. Name a column with --group.")


def screen(
    prototype: TableEncoder, summary: TableSummary, data: Dataset
) -> tuple[TableEncoder, list[str]]:
    """Say which columns are not features, and return the doubts about those that are.

    ``data`` may be a sample of the rows that ``summary`` covers.
    """
    if held := [name for name in _roles(data) if name not in data.features.columns]:
        log.info(f"Not used as a feature: {listing(held)} (--keep).")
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
    read = load_table(request.test, request.reading, like=data.schema, unused=unused)
    needed = [*filter(None, [data.schema.target, *data.schema.groups, time])]
    if absent := [name for name in needed if name not in read.frame.columns]:
        raise InputError(
            f"The table of --test lacks {listing(absent)}. "
            f"Its columns are {listing(read.frame.columns, 40)}. Add or rename them."
        )
    keep = [name for name in _roles(data) if name in data.features.columns]
    test = make_dataset(
        read,
        ColumnFlags(data.schema.target, data.schema.groups, keep=keep, time=time),
        task="classification" if data.classification else "regression",
        classes=classes,
        match_case=request.reading.match_case,
    )
    encoder.transform(test.features.head(1))
    if classes and not set(classes) & set(test.target.tolist()):
        raise InputError(
            f"The labels of --test, {listing(sorted(set(test.target.tolist())))}, are not those "
            f"of the training table, {listing(classes)}. Spell them alike."
        )
    return test


def _roles(data: Dataset) -> list[str]:
    """The group and time columns."""
    time = [] if data.time is None else [data.time.name]
    return list(dict.fromkeys([*data.schema.groups, *time]))
