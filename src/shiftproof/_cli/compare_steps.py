"""From two files to the findings of ``shiftproof compare``, as JSON types."""

import decimal
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from .._data.groups import encode_columns
from .._data.labels import label_texts
from .._deployment.class_mix import ClassMix, estimate_class_mix
from .._deployment.comparison import Comparison, compare_tables
from .._deployment.radius import suggest_radius
from .._errors import InputError
from .._features.codings import learn_coding
from .._features.encoder import TableEncoder
from .._kernels.points import check_points
from .._tables.cells import as_text
from .._tables.convert import kind_of
from .._tables.dataset import ColumnFlags, group_columns, make_dataset
from .._tables.names import find_column
from .._tables.options import ReadOptions, log
from .._tables.tables import Table, load_table
from .._text import listing
from .._workflows.table_model import TableModel, load_table_model

_FEWEST_ROWS = 5
_MOST_ROWS = 25_000  # a side; enough to detect an effect size of 0.02
_BATCH = 20_000
_LISTED_ROWS = 20
# The findings where both tables hold one and the same value in each column.
_SAME: dict[str, Any] = {
    "shifted": False,
    "pvalue": 1.0,
    "effect_size": 0.0,
    "table_effect_size": 0.0,
    "radius": 0.0,
    "changes": [],
    "shifted_rows": [],
}


def run_comparison(
    old_path: str,
    new_path: str,
    reading: ReadOptions,
    *,
    groups: Sequence[str],
    model_file: str | None,
    drop: Sequence[str],
    keep: Sequence[str],
    level: float,
) -> dict[str, Any]:
    """Everything that the command prints, except the verdict on size."""
    model = None if model_file is None else load_table_model(model_file)
    old = load_table(old_path, reading, like=model.schema if model else None, unused=drop)
    new = load_table(new_path, reading, like=old.schema, unused=drop)
    for name, table in (("OLD", old), ("NEW", new)):
        if len(table.frame) < _FEWEST_ROWS:
            raise InputError(f"{name} has {len(table.frame)} rows. Pass at least {_FEWEST_ROWS}.")
    shared = [name for name in old.frame.columns if name in new.frame.columns]
    if model is not None and not groups:
        groups = [name for name in model.schema.groups if name in shared]
    groups = list(dict.fromkeys(find_column(shared, name, "--group") for name in groups))
    columns = _choose_columns(old, new, drop, keep)
    pooled = pl.concat([old.frame[shared], new.frame[shared]], how="vertical_relaxed")
    size = len(old.frame)
    moves = _group_moves(pooled, size, groups, reading)
    mix = None if model is None else _class_mix(model, old, new, reading)
    compared = pl.DataFrame([_pooled(old.frame[name], new.frame[name]) for name in columns])
    sizes = {"rows": len(pooled), "old_rows": size, "new_rows": len(new.frame)}
    found = _test(compared, size, level, reading)
    return sizes | found | moves | {"class_mix": mix, "columns": {"groups": groups}}


def _pooled(before: pl.Series, after: pl.Series) -> pl.Series:
    """One column for both tables. A stray word must not turn measurements into unique labels."""
    both = pl.concat([before.to_frame(), after.to_frame()], how="vertical_relaxed").to_series()
    if both.dtype != pl.String:
        return both
    numbers = both.cast(pl.Float64, strict=False)
    words = numbers.null_count() - both.null_count()
    measured = 0 < words < both.count() / 10 and both.n_unique() > both.count() / 2
    if not (measured or before.dtype.is_numeric() or after.dtype.is_numeric()):
        return both
    log.info(f"{both.name!r} is compared as numbers, and its text counts as gaps.")
    return numbers


def _choose_columns(old: Table, new: Table, drop: Sequence[str], keep: Sequence[str]) -> list[str]:
    before, after = ([c for c in t.frame.columns if c != t.file_column] for t in (old, new))
    every = list(dict.fromkeys(before + after))
    dropped = {find_column(every, name, "--drop") for name in drop}
    kept = {find_column(every, name, "--keep") for name in keep}
    for name, own, other in (("OLD", before, after), ("NEW", after, before)):
        if lone := [column for column in own if column not in {*other, *dropped}]:
            log.info(f"Only {name} has {listing(lone)}: not compared.")
    shared = [column for column in before if column in after and column not in dropped]
    clocks = [c for c in shared if c not in kept and _runs_on(old.frame[c], new.frame[c])]
    if clocks:
        log.info(f"Not compared, as time or a counter only runs on: {listing(clocks)} (--keep).")
    if len(clocks) == len(shared):
        raise InputError(
            f"No column is left to compare. OLD has {listing(before)}, and NEW {listing(after)}. "
            "Give both the same header."
        )
    return [column for column in shared if column not in clocks]


def _runs_on(before: pl.Series, after: pl.Series) -> bool:
    """Whether a column is a date or a row counter whose two ranges do not overlap."""
    parts = [column.drop_nulls().to_physical().to_numpy() for column in (before, after)]
    dated = kind_of(before.dtype) == "date"
    alike = kind_of(before.dtype) == kind_of(after.dtype)
    if not (alike and (dated or before.dtype.is_numeric())):
        return False
    if not all(len(part) and np.isfinite(part).all() for part in parts):
        return False
    counts = all(
        np.all(part % 1 == 0) and np.ptp(part) < 2 * len(np.unique(part)) == 2 * len(part)
        for part in parts
    )
    apart = max(part.min() for part in parts) >= min(part.max() for part in parts)
    return bool(apart and (dated or counts))


def _test(pooled: pl.DataFrame, size: int, level: float, reading: ReadOptions) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    old, new = pooled[:size], pooled[size:]
    most = int(np.clip(1e6 // pooled.width, 1000, _MOST_ROWS))
    samples = [side[rng.permutation(len(side))[:most]] for side in (old, new)]
    # The coding is learned from both alike, which keeps the permutation test exact.
    both = pl.concat(samples)
    encoder = TableEncoder(
        min_count=max(3, len(both) // 500), match_case=reading.match_case, warn=False
    )
    summary, settings = encoder.summarise(both), {"tested_rows": len(both), "level": level}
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
        return settings | _SAME
    encoder.fit_summary(summary)
    features = [check_points(encoder.transform(side), "The table") for side in samples]
    found = compare_tables(features[0], features[1], encoder.feature_columns_, rng)
    shifted = found.pvalue <= level
    return settings | {
        "shifted": shifted,
        "pvalue": found.pvalue,
        "effect_size": found.effect_size(level),
        "table_effect_size": found.table.effect_size,
        "radius": found.radius,
        "changes": [
            {"column": name, **vars(difference), "change": _change(old[name], new[name])}
            for name, difference in found.columns.items()
        ],
        "shifted_rows": _shifted_rows(found, encoder, new) if shifted else [],
    }


def _shifted_rows(found: Comparison, encoder: TableEncoder, new: pl.DataFrame) -> list[Any]:
    """The rows of NEW where it has most gained mass."""
    batches = (encoder.transform(batch) for batch in new.iter_slices(_BATCH))
    gains = -np.concatenate([found.discrepancy.witness(batch) for batch in batches])
    rows = np.argsort(-gains, kind="stable")[:_LISTED_ROWS]
    return [{"row": int(row) + 1, "witness": float(gains[row])} for row in rows]


def _change(before: pl.Series, after: pl.Series) -> str:
    """The plainest summary of a column that moved: its gaps, a category, its mean or its spread."""
    kind = kind_of(before.dtype)
    if kind == "number":
        before, after = (c.cast(pl.Float64).fill_nan(None) for c in (before, after))
    gaps = [column.null_count() / len(column) for column in (before, after)]
    if abs(gaps[0] - gaps[1]) > 0.05 or max(gaps) == 1:
        return f"missing {gaps[0]:.1%} → {gaps[1]:.1%}"
    if kind == "number":
        values = [column.filter(column.is_finite()).to_numpy() for column in (before, after)]
        means, spreads = ([f(v) if len(v) else np.nan for v in values] for f in (np.mean, np.std))
        if abs(means[0] - means[1]) >= abs(spreads[0] - spreads[1]) / 2:
            return f"mean {means[0]:.4g} → {means[1]:.4g}"
        return f"standard deviation {spreads[0]:.4g} → {spreads[1]:.4g}"
    if kind == "date":
        return f"median {before.median()!s:.10} → {after.median()!s:.10}"
    if kind == "sparse":
        return ""
    old, new = (
        dict(as_text(column).drop_nulls().alias("value").value_counts(normalize=True).iter_rows())
        for column in (before, after)
    )
    label = max(sorted(old | new), key=lambda value: abs(new.get(value, 0) - old.get(value, 0)))
    return f"{label[:30]!r} {old.get(label, 0):.1%} → {new.get(label, 0):.1%}"


def _group_moves(
    pooled: pl.DataFrame, size: int, names: list[str], reading: ReadOptions
) -> dict[str, Any]:
    """Each group's share in both tables, the largest move first, and the shifts that allow it."""
    columns = group_columns(pooled, names, match_case=reading.match_case)
    if columns is None:
        return {"groups": [], "covering_shifts": []}
    groups = encode_columns(columns, len(pooled))
    is_old = np.repeat([1.0, 0.0], [size, len(pooled) - size])
    before, after = groups.shares(is_old), groups.shares(1 - is_old)
    labels = label_texts(groups.labels)
    return {
        "groups": [
            {"group": labels[i], "old_share": before[i], "new_share": after[i]}
            for i in np.argsort(-np.abs(after - before), kind="stable")
        ],
        "covering_shifts": _covering(dict(enumerate(before)), dict(enumerate(after)))
        if before.all()
        else [],
    }


def _covering(observed: dict[Any, float], target: dict[Any, float]) -> list[str]:
    """The smallest shifts that allow the target, their radii rounded up to three digits."""
    upward = decimal.Context(prec=3, rounding=decimal.ROUND_CEILING)
    found = (suggest_radius(observed, target=target, family=name) for name in ("kl", "chi2", "tv"))
    return [str(one.shift.with_radius(float(upward.create_decimal(one.radius)))) for one in found]


def _class_mix(model: TableModel, old: Table, new: Table, reading: ReadOptions) -> dict[str, Any]:
    if model.classes is None or not model.has_probabilities:
        reason = "The model gives no class probabilities, so no class mix is estimated."
        return ClassMix({}, None, None, reason).to_dict() | {"covering_shifts": []}
    target = model.schema.target
    if target is None:
        # A model saved from Python does not know its target, but NEW usually lacks only that.
        spare = [c for c in old.frame.columns if c not in {*new.frame.columns, *model.features}]
        target = spare[0] if len(spare) == 1 else None
    if target not in old.frame.columns:
        raise InputError(
            "--model calibrates on the labels of OLD, which "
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
    mix = estimate_class_mix(
        data.target,
        model.predict_proba(frames[0]),
        model.predict_proba(frames[1]),
        labels=model.classes,
        X=frames[0] if dense else None,
        new_X=frames[1] if dense else None,
    )
    shifts = [] if mix.estimated is None else _covering(mix.observed, mix.estimated)
    return mix.to_dict() | {"covering_shifts": shifts}
