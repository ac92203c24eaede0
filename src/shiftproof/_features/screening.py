"""Doubts about columns: identifiers, codes among numbers, units, and copies of the target."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from .._data.outliers import far_value_remark
from .._spelling import option
from .._tables.kinds import kind_of
from .._typing import Floats, Indices, Labels
from .summary import TableSummary, as_floats

_FEWEST_ROWS = 50
_SAMPLE = 20_000
_FEWEST_OF_A_CLASS = 20
_FEWEST_UNITS = 20
_ROWS_PER_UNIT = 1.2
_UNIT_NAME = re.compile(
    r"(?i)^(patient|subject|person|participant|customer|client|user|member|account|household|"
    r"student|employee|device|session)([\W_]*(name|no|nr|number|code))?$"
)
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key))$|[a-z]I[dD]$")


def identifier_remarks(summary: TableSummary) -> Iterator[str]:
    """A sentence on each column that seems to number or name the rows."""
    for name, column in summary.columns.items():
        numbers = column.moments
        labels = column.counts
        size = numbers.count
        # The numbers 1 to n, in any order, have this span and this sum of squares.
        counts_rows = numbers.high - numbers.low == size - 1 and math.isclose(
            numbers.squares, size * (size**2 - 1) / 12
        )
        named = _ID_NAME.search(name) and numbers.high - numbers.low >= size - 1
        numbered = column.kind == "number" and numbers.whole and (counts_rows or named)
        if (numbered and size >= _FEWEST_ROWS) or len(labels) > max(
            0.8 * labels.total(), _FEWEST_ROWS
        ):
            yield (
                f"{name!r} looks like an identifier: nearly every row has its own value. "
                f"If so, leave it out ({option('drop')})."
            )


def leak_remarks(
    frame: pl.DataFrame, y: Any, *, classification: bool | None = None
) -> Iterator[str]:
    """A sentence on each column with a few far values, and on each that gives ``y`` away."""
    target = np.asarray(y)
    has_target = target.shape == (len(frame),)
    if classification is None:
        classification = has_target and (
            target.dtype.kind not in "iuf" or len(np.unique(target)) <= 10
        )
    numbers = {repr(column.name): column for column in frame if column.dtype.is_numeric()}
    if has_target and not classification:
        numbers["The target"] = pl.Series(target)
    for subject, column in numbers.items():
        if remark := far_value_remark(as_floats(column), subject):
            yield f"{remark} If it stands for a gap, say so ({option('missing')})."
    if has_target and len(frame) >= _FEWEST_ROWS:
        yield from _leak_remarks(frame, target, classification)


def unit_remarks(frame: pl.DataFrame, y: Any, *, classification: bool) -> Iterator[str]:
    """A sentence on the column that most looks as if it names units, such as patients.

    Such a column has many labels that each recur, and a label's rows share their target or some
    measurement far more often than chance would have it.
    """
    target = pl.Series(np.asarray(y))
    rows = len(frame)
    found = {}
    for column in frame:
        labels = column.drop_nulls().n_unique() if _may_name_units(column) else 0
        if not _FEWEST_UNITS <= labels <= column.count() / _ROWS_PER_UNIT:
            continue
        first, second = _pairs_within(column)
        traits = sum(
            _agreement(other, first, second) > 0.95
            for other in frame
            if other.name != column.name and _is_fine_grained(other, labels)
        )
        shared = (
            _agreement(target, first, second)
            if classification
            else _correlation(target, first, second)
        )
        is_named = _ID_NAME.search(column.name) or _UNIT_NAME.search(column.name)
        if (is_named and (traits or shared > 0.1)) or shared > (0.3 if traits > 1 else 0.9):
            found[column.name] = (bool(is_named), traits, labels)
    if found:
        name = max(found, key=found.__getitem__)
        yield (
            f"{name!r} looks as if it names units: its {found[name][2]:,} values recur in {rows:,} "
            "rows, and the rows of one value resemble each other. If the model is meant for new "
            f"ones, these figures flatter it: pass {option('unit', name)}."
        )


def _may_name_units(column: pl.Series) -> bool:
    return column.dtype == pl.String or column.dtype.is_integer()


def _is_fine_grained(column: pl.Series, labels: int) -> bool:
    """Whether a column has enough values to help tell ``labels`` units apart."""
    is_plain = kind_of(column.dtype) not in (None, "sparse")
    return is_plain and column.head(_SAMPLE).n_unique() >= min(labels / 4, _FEWEST_UNITS)


def _pairs_within(column: pl.Series) -> tuple[Indices, Indices]:
    """Pairs of rows with the same label."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(column.is_not_null()))
    rows = shuffled[column[shuffled].arg_sort().to_numpy()]
    same = np.flatnonzero(column[rows[1:]] == column[rows[:-1]])
    chosen = same[:: 1 + len(same) // _SAMPLE]
    return rows[chosen], rows[chosen + 1]


def _agreement(column: pl.Series, first: Indices, second: Indices) -> float:
    """Cohen's kappa: how much more often than by chance the pairs have equal values."""
    observed = column[first].eq_missing(column[second]).to_numpy().mean()
    chance = np.square(column[first].unique_counts().to_numpy() / len(first)).sum()
    return float((observed - chance) / (1 - chance)) if chance < 1 else 0.0


def _correlation(column: pl.Series, first: Indices, second: Indices) -> float:
    ranks = column.rank().to_numpy()
    left, right = ranks[first], ranks[second]
    return float(np.corrcoef(left, right)[0, 1]) if np.ptp(left) and np.ptp(right) else 0.0


def _leak_remarks(frame: pl.DataFrame, y: Labels, classification: bool) -> Iterator[str]:
    """Each column is binned, and a look-up table from half of the rows predicts the others."""
    rows = np.random.default_rng(0).permutation(len(frame))[:_SAMPLE]
    target = y[rows]
    if classification:
        target = np.unique(target.astype(str), return_inverse=True)[1]
        if target.max() > min(len(rows) / 10, 1000):
            return
    judge = _classifies if classification else _explains
    for column in frame[rows]:
        if kind_of(column.dtype) not in (None, "sparse") and (feat := judge(_bins(column), target)):
            yield (
                f"{column.name!r} may give the target away: alone it {feat}. "
                f"If it is not known at the time of prediction, leave it out ({option('drop')})."
            )


def _bins(column: pl.Series) -> Indices:
    if kind_of(column.dtype) == "text":
        return column.cast(pl.String).rank("dense").fill_null(0).to_numpy().astype(np.intp)
    values = as_floats(column)
    finite = values[np.isfinite(values)]
    edges = np.unique(finite)
    most = int(math.sqrt(len(values)))
    if len(edges) > most:
        edges = np.unique(np.quantile(finite, np.arange(1, most) / most))
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))


def _explains(bins: Indices, target: Floats) -> str | None:
    """What the bins achieve, if they explain nine tenths of the variance."""
    half = len(target) // 2
    known, held_out = target[:half], target[half:]
    counts = np.bincount(bins[:half], minlength=bins.max() + 1)
    sums = np.bincount(bins[:half], known, len(counts))
    means = np.where(counts, sums / np.maximum(counts, 1), known.mean())
    error = np.mean((means[bins[half:]] - held_out) ** 2)
    baseline = np.mean((known.mean() - held_out) ** 2)
    return (
        f"explains {1 - error / baseline:.1%} of its variance" if error < 0.1 * baseline else None
    )


def _classifies(bins: Indices, target: Indices) -> str | None:
    """What the bins achieve, if they remove nine tenths of the errors or rank almost perfectly.

    A rare class can be ranked almost perfectly without being the majority of any bin.
    """
    half = len(target) // 2
    known, held_out = target[:half], target[half:]
    votes = np.zeros((bins.max() + 1, target.max() + 1))
    np.add.at(votes, (bins[:half], known), 1)
    prior = votes.sum(axis=0) / half
    shares = ((votes + prior) / (votes.sum(axis=1, keepdims=True) + 1))[bins[half:]]
    error = np.mean(shares.argmax(axis=1) != held_out)
    if error < 0.1 * np.mean(prior.argmax() != held_out):
        return f"gets {1 - error:.1%} of rows right"
    if len(prior) != 2 or np.bincount(held_out, minlength=2).min() < _FEWEST_OF_A_CLASS:
        return None
    auc = roc_auc_score(held_out, shares[:, 1])
    return f"ranks the classes with an AUC of {auc:.3f}" if auc > 0.97 else None
