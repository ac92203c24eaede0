"""From a table to features, a target and groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from .._errors import InputError
from .._typing import Indices, Labels
from . import limits
from .cells import as_text, recognise, unify
from .convert import SPARSE, kind_of
from .names import counted, find_column, listing
from .options import Schema, log
from .tables import Table

MISSING_GROUP = "(missing)"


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

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: Indices) -> "Dataset":
        """Some of the rows."""
        return replace(
            self,
            features=self.features[rows],
            target=self.target[rows],
            groups=None if self.groups is None else self.groups[rows],
            time=None if self.time is None else self.time[rows],
            rows=self.rows[rows],
        )


def make_dataset(
    table: Table,
    *,
    target: str | None,
    groups: Sequence[str] = (),
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    time: str | None = None,
    task: str | None = None,
    classes: Sequence[Any] | None = None,
    match_case: bool = False,
) -> Dataset:
    """Give each column its role. Names may be as the user typed them.

    ``task`` is "classification", "regression" or ``None`` to infer it. With a model's ``classes``,
    the target is spelled as they are. Several files are the groups unless others are named.
    """
    frame, columns = table.frame, table.frame.columns
    written = [column for column in columns if column != table.file_column]
    if target is None and frame.schema.get("features") != SPARSE:
        raise InputError(f"Name the column to predict with --target: {listing(written, 40)}.")
    target = find_column(written, target or "label", "--target")
    named = {
        flag: list(dict.fromkeys(find_column(columns, name, flag) for name in names))
        for flag, names in (("--group", groups), ("--drop", drop), ("--keep", keep))
    }
    clock = [] if time is None else [find_column(columns, time, "--time")]
    for flag, names in (*named.items(), ("--time", clock)):
        if target in names:
            hint = " To shift classes, pass --by class." if flag == "--group" else ""
            raise InputError(f"{target!r} is the target, so it cannot be given to {flag}.{hint}")
    if both := set(named["--drop"]) & set(named["--keep"]):
        raise InputError(f"{listing(sorted(both))} is given to --drop and --keep. Choose one.")
    grouping = named["--group"] or ([table.file_column] if table.file_column else [])
    left_out = {*grouping, *clock, table.file_column, *named["--drop"]} - set(named["--keep"])
    features = [column for column in columns if column != target and column not in left_out]

    values = frame[target]
    classification = classes is not None or _is_classification(values, task)
    values = (
        labels_of(values, classes, match_case=match_case) if classification else _measures(values)
    )
    rows = np.flatnonzero(values.is_not_null().to_numpy())
    if not len(rows):
        raise InputError(f"The target {target!r} has no values. Check --target and --missing.")
    if len(rows) < len(frame):
        log.warning(f"Left out {counted(len(frame) - len(rows), 'row')} without a {target!r}.")
        frame, values = frame[rows], values[rows]
    if classification:
        limits.CLASSES.check(values.n_unique(), f"The target {target!r}")
    kinds = {name: kind for name in features if (kind := kind_of(frame[name].dtype))}
    kinds[target] = kind_of(values.dtype) or "text"
    return Dataset(
        features=frame[features],
        target=values.to_numpy(),
        classification=classification,
        groups=group_columns(frame, grouping, match_case=match_case),
        time=frame[clock[0]] if clock else None,
        rows=rows,
        schema=replace(table.schema, kinds=kinds, target=target, groups=tuple(grouping)),
    )


def group_columns(
    frame: pl.DataFrame, names: Sequence[str], *, match_case: bool = False
) -> pl.DataFrame | None:
    """The named columns, ready to be ``sample_group``. Gaps become a group of their own."""
    columns = []
    for name in dict.fromkeys(find_column(frame.columns, name, "--group") for name in names):
        column = labels_of(frame[name], match_case=match_case)
        if gaps := column.null_count():
            log.info(f"{name!r} is missing in {counted(gaps, 'row')}: the group {MISSING_GROUP}.")
        if gaps or column.dtype.is_temporal():
            column = as_text(column).fill_null(MISSING_GROUP)
        columns.append(column)
    return pl.DataFrame(columns) if columns else None


def labels_of(
    column: pl.Series, known: Sequence[Any] | None = None, *, match_case: bool = False
) -> pl.Series:
    """A column of labels with one spelling each: that in ``known``, or else the most frequent."""
    if kind_of(column.dtype) in (None, "sparse"):
        raise InputError(f"{column.name!r} has the type {column.dtype}. Name a column of labels.")
    if column.dtype.is_float():
        column = column.fill_nan(None)
        if ((column % 1 == 0) & (column.abs() < 2**53)).all():
            column = column.cast(pl.Int64)
    if known is not None and len(known):
        model = pl.Series(np.asarray(known).tolist())
        if model.dtype == pl.String or kind_of(column.dtype) != kind_of(model.dtype):
            text, names = as_text(column), as_text(model).to_list()
            distinct = text.drop_nulls().unique().to_list()
            spelled = recognise(distinct, names, match_case=match_case)
            if len(spelled) == len(distinct):
                return text.replace(spelled).replace_strict(names, model, default=None)
            if model.dtype == pl.String:
                return text.replace(spelled)
    if column.dtype != pl.String:
        return column
    counts = column.drop_nulls().alias("label").value_counts().iter_rows()
    changed = {a: b for a, b in unify(counts, match_case=match_case).items() if a != b}
    if changed:
        old, new = min(changed.items())
        log.info(f"{column.name!r}: labels such as {old!r} and {new!r} are one (--match-case).")
    return column.replace(changed) if changed else column


def _is_classification(target: pl.Series, task: str | None) -> bool:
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
                f"pass --missing {odd!r}, or --task classification."
            )
        classification = True
    else:
        # Codes of classes count up from 0 or 1. Ratings such as 3 to 9 are a scale.
        whole = bool((values % 1 == 0).all())
        codes = whole and distinct <= 10 and values.min() in (-1, 0, 1) and values.max() <= distinct  # type: ignore[operator]
        classification = (whole and distinct <= 2) or codes
    task = "classification" if classification else "regression"
    log.info(f"{target.name!r} has {counted(distinct, 'value')}, so this is {task} (--task).")
    return classification


def _measures(target: pl.Series) -> pl.Series:
    if not (target.dtype.is_numeric() or target.dtype == pl.Boolean or not target.count()):
        text = as_text(target).drop_nulls() if kind_of(target.dtype) == "text" else None
        numbers = None if text is None else text.cast(pl.Float64, strict=False)
        if text is None or numbers is None or numbers.has_nulls():
            odd = (
                target.dtype
                if text is None or numbers is None
                else text.filter(numbers.is_null())[0]
            )
            raise InputError(
                f"Regression needs numbers, but {target.name!r} holds {odd!r}. "
                "Correct it, or pass --missing or --task classification."
            )
    values = target.cast(pl.Float64).fill_nan(None)
    if count := values.is_infinite().sum():
        raise InputError(
            f"The target {target.name!r} is infinite in {counted(int(count), 'row')}. "
            "Correct them, or leave them out with --missing inf."
        )
    return values
