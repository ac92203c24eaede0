"""Compare two tables: read them, test them, and find the groups and classes that moved."""

import decimal
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from .._cluster.connection import connect
from .._data.arrays import take
from .._data.groups import encode_columns
from .._data.labels import label_texts
from .._data.periods import make_periods
from .._errors import InputError
from .._features.codings import learn_coding
from .._features.encoder import TableEncoder
from .._kernels.points import check_points
from .._monitor.column_statistics import with_statistics
from .._monitor.comparison import ColumnChange, Comparison, GroupMove, ShiftedRow
from .._monitor.density_ratio import separate_units
from .._monitor.links import changed_links
from .._monitor.radius import suggest_radius
from .._monitor.risk_estimate import METHODS
from .._monitor.table_test import Effect, TableTest, compare_categories, compare_tables, fences
from .._spelling import option
from .._tables.dataset import unit_column
from .._tables.derived_groups import cut_if_numeric, derive_groups, source_columns
from .._tables.kinds import kind_of
from .._tables.locate import PathLike
from .._tables.names import find_column, match_columns
from .._tables.options import ReadOptions, log
from .._tables.tables import Table
from .._text import listing
from .._typing import Floats, Indices
from .._validation import check_choice, check_number
from .compare_clocks import same_season
from .compare_columns import (
    choose_columns,
    clipped,
    describe_change,
    distribution_of,
    pooled_column,
    with_one_spelling,
)
from .compare_model import class_mix, find_target, ranked_by_importance, risk_change, risk_estimate
from .inputs import Data, Names, Reading, names, paths_of, read, read_options
from .shared import check_report, period_unit
from .table_model import TableModel, as_table_model

_FEWEST_ROWS = 5
_MOST_ROWS = 25_000  # a side; enough to detect an effect size of 0.02
_BATCH = 20_000
_LISTED_ROWS = 20


def compare(
    old: Data,
    new: Data,
    model: Any = None,
    *,
    target: str | None = None,
    group: Names = (),
    drop: Names = (),
    keep: Names = (),
    unit: str | None = None,
    time: str | None = None,
    periods: str | int | None = None,
    estimate: str | None = None,
    threshold: float = 0.1,
    level: float = 0.01,
    report: PathLike | None = None,
    scheduler: str | None = None,
    **reading: Unpack[Reading],
) -> Comparison:
    """Test whether a new table differs from an old one, as ``shiftproof compare`` does.

    Parameters
    ----------
    old, new : path, list of paths or DataFrame
    model : estimator or path, optional
        A fitted model. Columns are then ranked by how much it relies on them, a classifier
        estimates the new class mix, and if both tables have the target, the change in its risk is
        explained. ``old`` should be labelled rows that did not train it.
    target : str, optional
        The column of true values, which ``new`` may lack. A model knows its own.
    group : str or list of str
        The columns whose mix is compared. By default those of the model.
    drop : str or list of str
        Columns to leave out.
    keep : str or list of str
        Counters and dates to compare too. By default they are left out.
    unit : str, optional
        The column that names the rows which belong together, such as one patient's. By default it
        is the model's, and else rows that repeat the same measurements are one unit.
    time : str, optional
        Also give each column's statistics for every period of this column of ``new``.
    periods : str or int, optional
        Their length or number, as ``every`` in `periods`. Without ``time``, by row order.
    estimate : {"confidence", "importance"}, optional
        Estimate the model's risk on ``new`` without its labels, as `estimate_risk` does.
    threshold : float
        The effect size from which a shift matters: 0.1 is small, 0.3 medium and 0.5 large.
    level : float
        The chance of reporting a shift when there is none.
    report : path, optional
        Where to write the page.
    scheduler : str, optional
        Work on Parquet files with Dask: a scheduler's address, or ``"local"``. The mix of groups
        is counted on all rows, and all else comes from a random sample of each table.
    **reading
        The keywords of `read_table`, and ``match_case``.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import numpy as np, polars as pl, shiftproof as sp
    >>> old = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), ["x", "z"])
    >>> found = sp.compare(old, old.with_columns(pl.col("z") + 1))
    >>> found.matters, found.changes[0].column
    (True, 'z')
    """
    threshold = check_number(threshold, option("threshold"), high=1.0)
    level = check_number(level, option("level"), low=0.001, high=0.5)
    every = period_unit(periods, time)
    if estimate is not None:
        check_choice(estimate, option("estimate"), METHODS)
        if model is None:
            raise InputError(f"{option('estimate')} needs a model. Pass {option('model')} too.")
    options = read_options(reading)
    check_report(report, paths_of(old, new, model))
    predictor = None if model is None else as_table_model(model)
    like = predictor.schema if predictor else None
    # The model still needs a column of its own that is not to be compared.
    needed = match_columns(predictor.features, names(drop)) if predictor else {}
    unused = [name for name in names(drop) if name not in needed]
    samples = []
    with ExitStack() as stack:
        if scheduler is None:
            before = read(old, options, like=like, unused=unused)
            options = replace(options, match_case=before.schema.match_case)
            after = read(new, options, like=before.schema, unused=unused)
        else:
            stack.enter_context(connect(scheduler))
            from .compare_cluster import TableSample, count_groups, for_whole

            samples.append(TableSample.of(old, options, like, seed=0))
            options = replace(options, match_case=samples[0].table.schema.match_case)
            samples.append(TableSample.of(new, options, samples[0].table.schema, seed=1))
            before, after = (each.table for each in samples)
        shared = [name for name in before.frame.columns if name in after.frame.columns]
        groups = _group_names(before, shared, names(group), predictor)
        if groups and samples:
            mixes = count_groups(samples, groups, match_case=options.match_case)
        elif groups:
            mixes = _groups_of_rows(before.frame[shared], after.frame[shared], groups, options)
    for name, table in (("OLD", before), ("NEW", after)):
        if len(table.frame) < _FEWEST_ROWS:
            raise InputError(f"{name} has {len(table.frame)} rows. Pass at least {_FEWEST_ROWS}.")
    time_column = None if time is None else find_column(after.frame.columns, time, option("time"))
    left_out = list(names(drop))
    if time_column is not None and not match_columns([time_column], names(keep)):
        left_out.append(time_column)
    if predictor is not None:
        unit = unit or predictor.own_column("unit", shared)
    if unit is not None:
        unit = find_column(shared, unit, option("unit"))
        left_out += [] if match_columns([unit], names(keep)) else [unit]
    share = min((each.share for each in samples), default=1.0)
    columns = choose_columns(before, after, left_out, names(keep), share)
    compared = pl.DataFrame([pooled_column(before.frame[c], after.frame[c]) for c in columns])
    size = len(before.frame)
    named = None
    if unit is not None:
        named = unit_column(pooled_column(before.frame[unit], after.frame[unit]).to_frame(), unit)
    units = separate_units(compared, named, size)

    def test(old_rows: Indices) -> Comparison:
        rows = np.r_[old_rows, size : len(compared)]
        old, new = compared[old_rows], compared[size:]
        return _test(old, new, take(units, rows), level, threshold, options)

    result = test(np.arange(size))
    dates = [
        name
        for name in dict.fromkeys([time_column, *shared])
        if name in shared and name not in (*columns, *unused)
        if kind_of(before.frame[name].dtype) == kind_of(after.frame[name].dtype) == "date"
    ]
    if (
        result.matters
        and dates
        and (season := same_season(*(t.frame[dates[0]] for t in (before, after))))
    ):
        result = _allowing_for(season[0], result, test(np.flatnonzero(season[1])))
    result = _with_changes(result, _lost_columns(before, after, predictor, target, names(drop)))
    spans = None
    if time_column is not None:
        spans = make_periods(after.time(time_column), len(after.frame), every=every)
    elif periods:
        order = samples[1].places + 1 if share < 1 else len(after.frame)
        spans = make_periods(order, len(after.frame), every=every)
    result = with_statistics(result, with_one_spelling(compared, options), spans)
    if groups:
        result = _with_groups(result, *mixes)
    if predictor is not None:
        target = find_target(predictor, before, after, target)
        mix = class_mix(predictor, before, after, target, options)
        result = replace(
            result,
            changes=ranked_by_importance(result.changes, predictor, before, target),
            class_mix=mix,
            class_shifts=() if mix.estimated is None else _covering(mix.observed, mix.estimated),
            risk_change=risk_change(predictor, before, after, target, options, unit),
        )
        if estimate is not None:
            found = risk_estimate(predictor, before, after, target, options, unit, estimate)
            result = replace(result, risk_estimate=found)
    if samples:
        result = for_whole(result, *samples)
    if report is not None:
        result.to_html(report)
    return result


def _allowing_for(cycle: str, whole: Comparison, seasonal: Comparison) -> Comparison:
    """The comparison with the same season, if that explains the shift and does not just hide it."""
    largest = max((each.effect_size for each in seasonal.changes), default=0.0)
    if seasonal.matters or largest > whole.effect_size / 2:
        return whole
    log.info(
        f"NEW differs from OLD as a whole, but not from its {seasonal.old_rows:,} rows of the same "
        f"{cycle}. The test and the sizes are against those."
    )
    return replace(seasonal, old_rows=whole.old_rows)


def _test(
    old: pl.DataFrame,
    new: pl.DataFrame,
    units: Indices | None,
    level: float,
    threshold: float,
    reading: ReadOptions,
) -> Comparison:
    """Test random samples of two tables with the same columns, as wholes and column by column."""
    rng = np.random.default_rng(0)
    most = int(np.clip(1e6 // old.width, 1000, _MOST_ROWS))
    old_rows, new_rows = (rng.permutation(len(side))[:most] for side in (old, new))
    samples = [old[old_rows], new[new_rows]]
    units = take(units, np.r_[old_rows, len(old) + new_rows])
    # The coding is learned from both alike, which keeps the permutation test exact.
    both = pl.concat(samples)
    categories = compare_categories(
        with_one_spelling(both, reading), len(old_rows), level, rng, units
    )
    replaced = {name: _change(name, each, old, new) for name, each in categories.items()}
    limits = {column.name: fences(column) for column in both}
    both = clipped(both, limits)
    encoder = TableEncoder(
        min_count=max(3, len(both) // 500), match_case=reading.match_case, warn=False
    )
    summary = encoder.summarise(both)
    same = Comparison(
        old_rows=len(old),
        new_rows=len(new),
        tested_rows=len(both),
        level=level,
        threshold=threshold,
    )
    unused = [
        name
        for name, column in summary.columns.items()
        if not learn_coding(
            name, column, len(both), encoder.min_count, match_case=reading.match_case
        )
    ]
    if ignored := [name for name in unused if name not in replaced]:
        log.info(f"Not compared, as constant or never repeating: {listing(ignored)}.")
    if len(unused) == both.width:
        if not replaced and any(column.n_unique() > 1 for column in both):
            raise InputError(
                "No column is left to compare. Pass tables with numbers or categories."
            )
        return _with_changes(same, replaced.values())
    encoder.fit_summary(summary)
    features = [
        check_points(encoder.transform(clipped(side, limits)), "The table") for side in samples
    ]
    found = compare_tables(features[0], features[1], encoder.feature_columns_, rng, units)
    changes = tuple(_change(name, each, old, new) for name, each in found.columns.items())
    shifted_rows: tuple[ShiftedRow, ...] = ()
    if found.pvalue <= level:
        shifted_rows = _shifted_rows(found, encoder, clipped(new, limits))
    result = replace(
        same,
        pvalue=found.pvalue,
        effect_size=found.effect_size(level),
        table_effect_size=found.table.effect_size,
        radius=found.discrepancy.distance,
        changes=changes,
        shifted_rows=shifted_rows,
    )
    result = _with_changes(result, replaced.values())
    sizes = [len(old_rows), len(new_rows)]
    if units is not None:
        sizes = [len(np.unique(side)) for side in np.split(units, sizes[:1])]
    # A column that moved by itself changes its correlations too, and is told by what it did.
    moved = {c.column for c in result.changes if c.pvalue <= level and c.effect_size >= threshold}
    links = changed_links(features[0], features[1], encoder.feature_columns_, sizes, level)
    unlinked = (
        replace(
            _change(link.column, Effect(link.effect_size, link.pvalue), old, new),
            change=link.change,
        )
        for link in links
        if not moved & {link.column, link.partner}
    )
    return _with_changes(result, unlinked)


def _change(name: str, found: Effect, old: pl.DataFrame, new: pl.DataFrame) -> ColumnChange:
    sides = old[name], new[name]
    return ColumnChange(
        name, found.effect_size, found.pvalue, describe_change(*sides), distribution_of(*sides)
    )


def _with_changes(result: Comparison, clear: Iterable[ColumnChange]) -> Comparison:
    """Add changes that are beyond chance, where they are larger than what was found before."""
    changes = {each.column: each for each in result.changes}
    for change in clear:
        known = changes.get(change.column)
        if known is None or known.pvalue > result.level or known.effect_size < change.effect_size:
            changes[change.column] = change
            result = replace(
                result,
                pvalue=min(result.pvalue, change.pvalue),
                effect_size=max(result.effect_size, change.effect_size),
            )
    return replace(result, changes=tuple(sorted(changes.values(), key=lambda c: -c.effect_size)))


def _lost_columns(
    old: Table, new: Table, model: TableModel | None, target: str | None, drop: Sequence[str]
) -> list[ColumnChange]:
    """The columns that NEW lacks, but for the target and those that a model does not read."""
    columns = [name for name in old.frame.columns if name != old.file_column]
    every = list(dict.fromkeys(columns + new.frame.columns))
    excused = {find_column(every, name, option("drop")) for name in drop}
    if target is not None:
        excused.add(find_column(every, target, option("target")))
    lost = [name for name in columns if name not in (*new.frame.columns, *excused)]
    if model is not None:
        lost = [name for name in lost if name in model.features]
    if lost:
        log.warning(
            f"NEW lacks {listing(lost)}, which counts as a shift. If that is as it should be, name "
            f"it with {option('target')} or {option('drop')}."
        )
    return [ColumnChange(name, 1.0, 0.0, "the column is gone") for name in lost]


def _shifted_rows(
    found: TableTest, encoder: TableEncoder, new: pl.DataFrame
) -> tuple[ShiftedRow, ...]:
    """The rows of NEW where it has most gained mass."""
    batches = (encoder.transform(batch) for batch in new.iter_slices(_BATCH))
    gains = -np.concatenate([found.discrepancy.witness(batch) for batch in batches])
    rows = np.argsort(-gains, kind="stable")[:_LISTED_ROWS]
    return tuple(ShiftedRow(int(row) + 1, float(gains[row])) for row in rows)


def _group_names(
    old: Table, shared: list[str], given: Sequence[str], model: TableModel | None
) -> list[str]:
    """The groups to compare, by default the model's, with any cuts of numbers."""
    if model is not None and not given:
        given = [x for x in model.roles.groups if set(source_columns(shared, x)) <= set(shared)]
    return [cut_if_numeric(old.frame, name) for name in given]


def _groups_of_rows(
    old: pl.DataFrame, new: pl.DataFrame, groups: Sequence[str], reading: ReadOptions
) -> tuple[pl.DataFrame, Floats]:
    both = pl.concat([old, new], how="vertical_relaxed")
    counts = np.repeat(np.eye(2), [len(old), len(new)], axis=1)
    return derive_groups(both, groups, match_case=reading.match_case), counts


def _with_groups(result: Comparison, both: pl.DataFrame, counts: Floats) -> Comparison:
    """Add each group's share of the tables, and the shifts that allow the new mix.

    ``counts`` says how many old and how many new rows each line of ``both`` stands for.
    """
    groups = encode_columns(both, len(both))
    before, after = map(groups.shares, counts)
    labels = label_texts(groups.labels)
    order = np.argsort(-np.abs(after - before), kind="stable")
    moves = tuple(GroupMove(labels[i], float(before[i]), float(after[i])) for i in order)
    shifts = _covering(dict(enumerate(before)), dict(enumerate(after))) if before.all() else ()
    return replace(result, group_columns=tuple(both.columns), groups=moves, covering_shifts=shifts)


def _covering(observed: dict[Any, float], target: dict[Any, float]) -> tuple[str, ...]:
    """The smallest shifts that allow the target, their radii rounded up to three digits."""
    upward = decimal.Context(prec=3, rounding=decimal.ROUND_CEILING)
    found = (suggest_radius(observed, target=target, family=name) for name in ("kl", "chi2", "tv"))
    return tuple(
        str(one.shift.with_radius(float(upward.create_decimal(one.radius)))) for one in found
    )
