"""Compare two tables: read them, test them, and find the groups and classes that moved."""

import decimal
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from .._data.groups import encode_columns
from .._data.labels import label_texts
from .._deployment.class_mix import ClassMix, estimate_class_mix
from .._deployment.comparison import ColumnChange, Comparison, GroupMove, ShiftedRow
from .._deployment.radius import suggest_radius
from .._deployment.table_test import TableTest, compare_tables
from .._errors import InputError
from .._features.codings import learn_coding
from .._features.encoder import TableEncoder
from .._kernels.points import check_points
from .._spelling import option
from .._tables.dataset import ColumnFlags, group_columns, make_dataset
from .._tables.kinds import kind_of
from .._tables.names import find_column
from .._tables.options import ReadOptions, log
from .._tables.tables import Table
from .._text import listing
from .._validation import check_number
from .compare_columns import choose_columns, describe_change, pooled_column
from .inputs import Data, Names, Reading, names, read, read_options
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
    group: Names = (),
    drop: Names = (),
    keep: Names = (),
    threshold: float = 0.1,
    level: float = 0.01,
    **reading: Unpack[Reading],
) -> Comparison:
    """Test whether a new table differs from an old one, as ``shiftproof compare`` does.

    Parameters
    ----------
    old, new : path, list of paths or DataFrame
    model : estimator or path, optional
        A fitted classifier, to estimate the new class mix without labels. ``old`` must then have
        the target, and should be rows that did not train the model.
    group : str or list of str
        The columns whose mix is compared. By default those of the model.
    drop : str or list of str
        Columns to leave out.
    keep : str or list of str
        Counters and dates to compare too. By default they are left out.
    threshold : float
        The effect size from which a shift matters: 0.1 is small, 0.3 medium and 0.5 large.
    level : float
        The chance of reporting a shift when there is none.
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
    options = read_options(reading)
    predictor = None if model is None else as_table_model(model)
    before = read(old, options, like=predictor.schema if predictor else None, unused=names(drop))
    after = read(new, options, like=before.schema, unused=names(drop))
    for name, table in (("OLD", before), ("NEW", after)):
        if len(table.frame) < _FEWEST_ROWS:
            raise InputError(f"{name} has {len(table.frame)} rows. Pass at least {_FEWEST_ROWS}.")
    shared = [name for name in before.frame.columns if name in after.frame.columns]
    if predictor is not None and not group:
        group = [name for name in predictor.schema.groups if name in shared]
    groups = tuple(dict.fromkeys(find_column(shared, g, option("group")) for g in names(group)))
    columns = choose_columns(before, after, names(drop), names(keep))
    compared = pl.DataFrame([pooled_column(before.frame[c], after.frame[c]) for c in columns])
    size = len(before.frame)
    result = _test(compared[:size], compared[size:], level, threshold, options)
    if groups:
        both = pl.concat([t.frame.select(groups) for t in (before, after)], how="vertical_relaxed")
        result = _with_groups(result, both, options)
    if predictor is not None:
        mix = _class_mix(predictor, before, after, options)
        shifts = () if mix.estimated is None else _covering(mix.observed, mix.estimated)
        result = replace(result, class_mix=mix, class_shifts=shifts)
    return result


def _test(
    old: pl.DataFrame, new: pl.DataFrame, level: float, threshold: float, reading: ReadOptions
) -> Comparison:
    rng = np.random.default_rng(0)
    most = int(np.clip(1e6 // old.width, 1000, _MOST_ROWS))
    samples = [side[rng.permutation(len(side))[:most]] for side in (old, new)]
    # The coding is learned from both alike, which keeps the permutation test exact.
    both = pl.concat(samples)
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
    if unused:
        log.info(f"Not compared, as constant or never repeating: {listing(unused)}.")
    if len(unused) == both.width:
        if any(column.n_unique() > 1 for column in both):
            raise InputError(
                "No column is left to compare. Pass tables with numbers or categories."
            )
        return same
    encoder.fit_summary(summary)
    features = [check_points(encoder.transform(side), "The table") for side in samples]
    found = compare_tables(features[0], features[1], encoder.feature_columns_, rng)
    changes = tuple(
        ColumnChange(name, each.effect_size, each.pvalue, describe_change(old[name], new[name]))
        for name, each in found.columns.items()
    )
    return replace(
        same,
        pvalue=found.pvalue,
        effect_size=found.effect_size(level),
        table_effect_size=found.table.effect_size,
        radius=found.radius,
        changes=changes,
        shifted_rows=_shifted_rows(found, encoder, new) if found.pvalue <= level else (),
    )


def _shifted_rows(
    found: TableTest, encoder: TableEncoder, new: pl.DataFrame
) -> tuple[ShiftedRow, ...]:
    """The rows of NEW where it has most gained mass."""
    batches = (encoder.transform(batch) for batch in new.iter_slices(_BATCH))
    gains = -np.concatenate([found.discrepancy.witness(batch) for batch in batches])
    rows = np.argsort(-gains, kind="stable")[:_LISTED_ROWS]
    return tuple(ShiftedRow(int(row) + 1, float(gains[row])) for row in rows)


def _with_groups(result: Comparison, both: pl.DataFrame, reading: ReadOptions) -> Comparison:
    """Add each group's share of the tables, and the shifts that allow the new mix."""
    columns = group_columns(both, both.columns, match_case=reading.match_case)
    groups = encode_columns(columns, len(both))
    is_old = np.repeat([1.0, 0.0], [result.old_rows, result.new_rows])
    before = groups.shares(is_old)
    after = groups.shares(1 - is_old)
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


def _class_mix(model: TableModel, old: Table, new: Table, reading: ReadOptions) -> ClassMix:
    if model.classes is None or not model.has_probabilities:
        reason = "The model gives no class probabilities, so no class mix is estimated."
        return ClassMix({}, None, None, reason)
    target = model.schema.target
    if target is None:
        # A model saved from Python does not know its target, but NEW usually lacks only that.
        spare = [c for c in old.frame.columns if c not in {*new.frame.columns, *model.features}]
        target = spare[0] if len(spare) == 1 else None
    if target not in old.frame.columns:
        raise InputError(
            f"{option('model')} calibrates on the labels of OLD, which "
            + (f"has no column {target!r}." if target else "must be the one column that NEW lacks.")
            + " Pass labelled rows as OLD."
        )
    data = make_dataset(
        old,
        ColumnFlags(target),
        task="classification",
        classes=model.classes.tolist(),
        match_case=reading.match_case,
    )
    labelled = old.frame[data.rows]
    frames = [frame.select(model.features or pl.exclude(target)) for frame in (labelled, new.frame)]
    dense = all(kind_of(dtype) != "sparse" for dtype in frames[0].dtypes)
    return estimate_class_mix(
        data.target,
        model.predict_proba(frames[0]),
        model.predict_proba(frames[1]),
        labels=model.classes,
        X=frames[0] if dense else None,
        new_X=frames[1] if dense else None,
    )
