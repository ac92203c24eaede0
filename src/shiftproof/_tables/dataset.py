"""From a table to features, a target and groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from .._data.outliers import refuse_sentinels
from .._data.roles import Roles
from .._errors import InputError
from .._spelling import option
from .._text import counted, listing
from .._typing import Indices, Labels
from . import limits
from .cells import MISSING, as_text, recognise, unify, whole_if_possible
from .kinds import SPARSE, kind_of
from .names import find_column, match_columns
from .options import Schema, log
from .tables import Table


@dataclass(frozen=True)
class Dataset:
    """The rows of a table that have a target. ``rows`` are their places in the table."""

    features: pl.DataFrame
    target: Labels
    classification: bool
    groups: pl.DataFrame | None
    time: pl.Series | None
    rows: Indices
    schema: Schema

    @property
    def roles(self) -> Roles:
        return self.schema.roles

    def __len__(self) -> int:
        return len(self.target)

    def grouped_by(self, groups: pl.DataFrame) -> "Dataset":
        """The same rows with other groups, such as derived ones."""
        roles = replace(self.roles, groups=tuple(groups.columns))
        return replace(self, groups=groups, schema=replace(self.schema, roles=roles))


def make_dataset(
    table: Table,
    typed: Roles,
    *,
    task: str | None = None,
    classes: Sequence[Any] | None = None,
    match_case: bool = False,
) -> Dataset:
    """Give each column its role.

    ``task`` is "classification", "regression" or ``None`` to infer it. With a model's ``classes``,
    the target is spelled as they are.
    """
    roles = assign_roles(table, typed)
    target = str(roles.target)
    classification = classes is not None or is_classification(table.frame[target], task)
    data = split_table(table, roles, classification, classes, match_case=match_case)
    check_targets(target, len(data), len(table.frame))
    return data


def assign_roles(table: Table, typed: Roles) -> Roles:
    """Find the columns that were ``typed``. Without other groups, several files are those."""
    columns = table.frame.columns
    written = [column for column in columns if column != table.file_column]
    if typed.target is None and table.frame.schema.get("features") != SPARSE:
        raise InputError(
            f"Name the column to predict with {option('target')}: {listing(written, 40)}."
        )
    target = find_column(written, typed.target or "label", option("target"))

    def find(flag: str, names: Sequence[str]) -> tuple[str, ...]:
        # Positions count the columns of the files, not the one added to them.
        added = match_columns(columns[len(written) :], names)
        found = [added.get(name) or find_column(written, name, option(flag)) for name in names]
        if target in found:
            hint = f" To shift classes, pass {option('by', 'class')}." if flag == "group" else ""
            raise InputError(
                f"{target!r} is the target, so it cannot be given to {option(flag)}.{hint}"
            )
        return tuple(dict.fromkeys(found))

    groups, drop, keep = (
        find("group", typed.groups),
        find("drop", typed.drop),
        find("keep", typed.keep),
    )
    if both := set(drop) & set(keep):
        raise InputError(
            f"{listing(sorted(both))} is given to {option('drop')} and {option('keep')}. Choose "
            "one."
        )
    single = {
        role: find(role, [name])[0]
        for role in ("time", "unit", "weight", "exposure")
        if (name := getattr(typed, role))
    }
    if table.file_column and table.file_column not in drop:
        groups = groups or (table.file_column,)
        drop = (*drop, table.file_column)
    return Roles(target, groups, drop=drop, keep=keep, **single)


def split_table(
    table: Table,
    roles: Roles,
    classification: bool,
    classes: Sequence[Any] | None,
    *,
    match_case: bool,
) -> Dataset:
    """The rows that have a target, which in one partition of a table may be none."""
    frame, target = table.frame, str(roles.target)
    features = roles.features(frame.columns)
    values = frame[target]
    if classification:
        values = labels_of(values, classes, match_case=match_case)
        if values.dtype.is_float() or values.dtype.is_temporal():
            values = as_text(values)  # scikit-learn takes neither as classes
        limits.CLASSES.check(values.drop_nulls().n_unique(), f"The target {target!r}")
    else:
        values = _regression_target(values)
    rows = np.flatnonzero(values.is_not_null().to_numpy())
    if len(rows) < len(frame):
        frame = frame[rows]
        values = values[rows]
    if roles.time is not None and (gaps := frame[roles.time].null_count()):
        raise InputError(
            f"{option('time', roles.time)} is missing in {counted(gaps, 'row')}. Fill or remove "
            "them."
        )
    kinds = {name: kind for name in features if (kind := kind_of(frame[name].dtype))}
    kinds[target] = kind_of(values.dtype) or "text"
    return Dataset(
        features=frame.select(features),
        target=values.to_numpy(),
        classification=classification,
        groups=group_columns(frame, roles.groups, match_case=match_case),
        time=None if roles.time is None else table.time(roles.time)[rows],
        rows=rows,
        schema=replace(table.schema, kinds=kinds, roles=roles),
    )


def check_targets(target: str, filled: int, rows: int) -> None:
    """Warn of the rows without a target, and refuse a table that has no others."""
    if not filled:
        raise InputError(
            f"The target {target!r} has no values. Check {option('target')} and "
            f"{option('missing')}."
        )
    if filled < rows:
        log.warning(f"Left out {counted(rows - filled, 'row')} without a value for {target!r}.")


def group_columns(
    frame: pl.DataFrame, names: Sequence[str], *, match_case: bool = False
) -> pl.DataFrame | None:
    """The named columns, ready to be ``sample_group``. Gaps become a group of their own."""
    columns = []
    for name in dict.fromkeys(find_column(frame.columns, name, option("group")) for name in names):
        column = labels_of(frame[name], match_case=match_case)
        if gaps := column.null_count():
            log.info(f"{name!r} is missing in {counted(gaps, 'row')}: the group {MISSING}.")
        if gaps or column.dtype.is_temporal():
            column = as_text(column).fill_null(MISSING)
        columns.append(column)
    return pl.DataFrame(columns) if columns else None


def unit_column(frame: pl.DataFrame, name: str) -> pl.Series:
    """The named column, ready to be ``sample_unit``. A row without a value is a unit by itself."""
    column = as_text(frame[find_column(frame.columns, name, option("unit"))])
    alone = pl.format("{} {}", pl.lit(MISSING), pl.int_range(len(frame)))
    return pl.select(pl.lit(column).fill_null(alone)).to_series()


def labels_of(
    column: pl.Series, known: Sequence[Any] | None = None, *, match_case: bool = False
) -> pl.Series:
    """A column of labels with one spelling each: that in ``known``, or else the most frequent."""
    if kind_of(column.dtype) in (None, "sparse"):
        raise InputError(f"{column.name!r} has the type {column.dtype}. Name a column of labels.")
    if column.dtype.is_float():
        column = whole_if_possible(column.fill_nan(None))
    if known is not None and len(known):
        model = pl.Series(np.asarray(known).tolist())
        if model.dtype == pl.String or kind_of(column.dtype) != kind_of(model.dtype):
            text = as_text(column)
            names = as_text(model).to_list()
            distinct = text.drop_nulls().unique().to_list()
            spelled = recognise(distinct, names, match_case=match_case)
            if len(spelled) == len(distinct):
                return text.replace(spelled).replace_strict(names, model, default=None)
            if model.dtype == pl.String:
                column = text.replace(spelled)
    if column.dtype != pl.String:
        return column
    counts = column.drop_nulls().alias("label").value_counts().iter_rows()
    usual = unify(counts, match_case=match_case)
    labels = set(usual.values())
    slips = (label for label in labels if label.endswith(tuple(".,;!")) and label[:-1] in labels)
    if slip := min(slips, default=None):
        log.warning(f"{column.name!r} has both {slip[:-1]!r} and {slip!r}, which stay two labels.")
    changed = {spelling: label for spelling, label in usual.items() if spelling != label}
    if changed:
        old, new = min(changed.items())
        log.info(
            f"{column.name!r}: labels such as {old!r} and {new!r} are one ({option('match_case')})."
        )
    return column.replace(changed) if changed else column


def is_classification(target: pl.Series, task: str | None) -> bool:
    """Whether the target holds classes: as ``task`` says, or else as its values suggest."""
    if task is not None:
        return task == "classification"
    values = target.drop_nulls()
    distinct = values.n_unique()
    if kind_of(target.dtype) == "date":
        raise InputError(f"The target {target.name!r} holds dates. Convert them to numbers.")
    if not target.dtype.is_numeric():
        numbers = as_text(values).str.replace(",", ".").cast(pl.Float64, strict=False)
        if distinct > 20 and len(values) > numbers.count() > 0.9 * len(values):
            odd = values.filter(numbers.is_null())[0]
            raise InputError(
                f"The target {target.name!r} holds numbers, but also {odd!r}. Correct that, or "
                f"pass {option('missing', odd)}, or {option('task', 'classification')}."
            )
        classification = True
    else:
        # Codes of classes count up from -1, 0 or 1. Ratings such as 3 to 9 are a scale.
        ordered = values.unique().sort().head(11).to_list()
        counts_up = 2 < distinct <= 10 and ordered[0] in (-1, 0, 1) and ordered[-1] <= distinct
        classification = all(value % 1 == 0 for value in ordered) and (distinct <= 2 or counts_up)
    task = "classification" if classification else "regression"
    count = counted(distinct, "value") if distinct <= 1000 else "over 1,000 values"
    log.info(f"{target.name!r} has {count}, so this is {task} ({option('task')}).")
    return classification


def _regression_target(target: pl.Series) -> pl.Series:
    """The target as finite floats, with null for a gap."""
    if kind_of(target.dtype) not in ("number", "boolean", "text") or target.dtype.is_temporal():
        raise InputError(f"The target {target.name!r} holds {target.dtype}. Convert it to numbers.")
    values = target.cast(pl.Float64, strict=False)
    if len(odd := target.filter(values.is_null()).drop_nulls()):
        raise InputError(
            f"Regression needs numbers, but {target.name!r} holds {odd[0]!r}. "
            f"Correct it, or pass {option('missing')} or {option('task', 'classification')}."
        )
    values = values.fill_nan(None)
    if count := values.is_infinite().sum():
        raise InputError(
            f"The target {target.name!r} is infinite in {counted(int(count), 'row')}. "
            f"Correct them, or leave them out with {option('missing', 'inf')}."
        )
    refuse_sentinels(values.to_numpy(), f"The target {target.name!r}")
    return values
