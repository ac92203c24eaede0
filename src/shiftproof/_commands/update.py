"""Correct a model with a table of recent labelled rows."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from .._audit.provenance import Provenance
from .._data.exposure import as_rates, require_exposure
from .._data.roles import Roles
from .._data.rows import Rows
from .._errors import InputError
from .._monitor.history import checksum
from .._outputs import check_replaceable
from .._spelling import option
from .._store.model_file import save
from .._tables.dataset import Dataset, unit_column
from .._tables.derived_groups import make_grouped_dataset, source_columns
from .._tables.kinds import kind_of
from .._tables.locate import PathLike, check_outputs
from .._tables.names import find_column, match_columns
from .._tables.options import ReadOptions
from .._update.update import update_rows
from .history import check_history, record_update, version_of
from .inputs import Data, Names, Reading, names, numbers_in, paths_of, read, read_options
from .shared import check_report
from .table_model import TableModel, as_table_model, remember_table


def update_table(
    model: Any,
    data: Data,
    *,
    output: PathLike | None = None,
    target: str | None = None,
    column: Names = (),
    weight: str | None = None,
    unit: str | None = None,
    old: Data = None,
    history: PathLike | None = None,
    report: PathLike | None = None,
    **reading: Unpack[Reading],
) -> Any:
    """Correct a model with recent labelled rows, as ``shiftproof update`` does. See `update`.

    Parameters
    ----------
    model : estimator or path
        A fitted model, or its file. That file changes only if it is also the ``output``.
    data : path, list of paths or DataFrame
        Rows that did not train it, with their targets.
    output : path, optional
        Where to save the new model.
    target : str, optional
        The column of true values. By default the model's.
    column : str or list of str
        Columns, such as groups, that the model does not take but the correction may use.
    weight, unit : str, optional
        A column of row weights, and one that names the rows which belong together. By default
        those of the model, if the table has them.
    old : path, list of paths or DataFrame, optional
        All earlier labelled rows, with which the model may be refitted.
    history : path, optional
        A file of JSON lines to which this update is added. The page then shows all of it.
    report : path, optional
        Where to write the page.
    **reading
        The keywords of `read_table`, and ``match_case``.

    Returns
    -------
    UpdatedClassifier or UpdatedRegressor
        The new model. Print its ``update_`` to see what changed.

    Examples
    --------
    >>> import polars as pl, shiftproof as sp
    >>> table = pl.DataFrame({"x": [float(i) for i in range(40)]}).with_columns(y=pl.col("x"))
    >>> model = sp.RobustRegressor("kl:0").fit(table[["x"]], table["y"])
    >>> later = table.with_columns(y=2 * pl.col("x") + pl.col("x").sin())
    >>> round(sp.update_table(model, later, target="y").predict(table[["x"]])[10])
    20
    """
    options = read_options(reading)
    if output == "-":
        raise InputError("A model cannot go to standard output. Name a file.")
    check_outputs([output, report], paths_of(data, old))
    check_replaceable(output, "model")
    check_report(report, paths_of(data, old, model))
    check_history(history, [output, report], paths_of(data, old))
    predictor = as_table_model(model)
    version = None if history is None else version_of(model)
    named = replace(
        predictor.roles, weight=weight or predictor.roles.weight, unit=unit or predictor.roles.unit
    )
    frame, table = labelled(predictor, data, target, options)
    extra = [find_column(frame.columns, name, option("column")) for name in names(column)]
    if table.roles.target in extra:
        raise InputError(f"The target cannot be given to {option('column')}.")
    extra = [name for name in extra if name not in predictor.features]
    if extra and not predictor.features:
        raise InputError(f"{option('column')} needs a model that was fitted on named columns.")
    rows = rows_for(predictor, frame, table, weight, unit)
    if extra:
        rows = replace(rows, X=rows.X.with_columns(frame[extra]))
    earlier = None
    if old is not None and (paths_of(old) or not isinstance(old, list | tuple)):
        old_frame, old_table = labelled(predictor, old, target, options)
        roles = [
            name if name and match_columns(old_frame.columns, [name]) else None
            for name in (weight, unit)
        ]
        earlier = rows_for(predictor, old_frame, old_table, *roles)
    updated = update_rows(predictor.estimator, rows, extra, earlier)
    kinds = predictor.schema.kinds | {name: kind_of(frame[name].dtype) or "text" for name in extra}
    if predictor.features:
        named = replace(named, target=table.roles.target)
        remember_table(updated, replace(predictor.schema, kinds=kinds, roles=named))
    # A job that runs twice leaves the file, and so its version, as it is.
    is_rerun = not updated.update_.rows and _is_same_file(model, output)
    if output is not None and not is_rerun:
        save(updated, output)
    shown = updated.update_
    if history is not None:
        before = replace(Provenance.of(None, None, (), predictor.instants(frame)), version=version)
        made = version_of(updated if output is None else output)
        shown = record_update(history, shown, before, checksum(rows.y), made)
    if report is not None:
        shown.to_html(report)
    return updated


def _is_same_file(*paths: Any) -> bool:
    return len(paths_of(*paths)) == len(paths) and len({Path(x).resolve() for x in paths}) == 1


def labelled(
    model: TableModel, data: Data, target: str | None, options: ReadOptions
) -> tuple[Any, Dataset]:
    """All columns of the rows that have a target, and their roles. Absent groups are left out."""
    table = read(data, options, like=model.schema)
    columns = table.frame.columns
    groups = model.roles.groups
    if not all(match_columns(columns, source_columns(columns, name)) for name in groups):
        groups = ()
    rows = make_grouped_dataset(
        table,
        Roles(target or model.roles.target, groups),
        cut_numbers=False,
        task="regression" if model.classes is None else "classification",
        classes=None if model.classes is None else model.classes.tolist(),
        match_case=options.match_case or model.schema.match_case,
    )
    return table.frame[rows.rows], rows if groups else replace(rows, groups=None)


def rows_for(
    model: TableModel, frame: Any, table: Dataset, weight: str | None, unit: str | None
) -> Rows:
    """The rows as an update takes them. ``weight`` and ``unit`` are by default the model's."""
    weight = weight or model.own_column("weight", frame.columns)
    unit = unit or model.own_column("unit", frame.columns)
    exposure = model.with_exposure(model.roles.exposure).exposure(frame)
    require_exposure(model.estimator, exposure)
    weights = None if weight is None else numbers_in(frame, weight, option("weight"))
    rows = Rows.checked(
        model.select(frame if model.features else table.features),
        *as_rates(table.target, weights, exposure),
        sample_group=table.groups,
        sample_unit=None if unit is None else unit_column(frame, unit),
        time=model.time_beside(frame),
    )
    return replace(rows, exposure=exposure)
