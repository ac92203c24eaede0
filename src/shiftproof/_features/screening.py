"""Doubts about columns: identifiers, codes among numbers, and copies of the target."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from .._data.auc import auc_by_group
from .._data.dates import DATE
from .._data.outliers import far_value_remark
from .._data.units import ID_NAME
from .._errors import InputError
from .._spelling import option
from .._tables.cells import GAPS, PADDING
from .._tables.kinds import kind_of
from .._text import counted, listing
from .._typing import Floats, Indices, Labels
from .summary import TableSummary, as_floats

_FEWEST_ROWS = 50
_SAMPLE = 20_000
_FEWEST_OF_A_CLASS = 20
_FEW_VALUES = 20
_FEW_WORDS = 5
_STRAY_SHARE = 0.005
_MEASUREMENT = rf"^[-+−]?[$€£¥₹]?[.,]?\d[\d.,]*([eE][-+]?\d+)? ?[%$€£]?$|{DATE}"
_CODE = r"^0\d+$"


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
        named = ID_NAME.search(name) and numbers.high - numbers.low >= size - 1
        numbered = column.kind == "number" and numbers.whole and (counts_rows or named)
        mostly_distinct = len(labels) > max(0.8 * labels.total(), _FEWEST_ROWS)
        if (numbered and size >= _FEWEST_ROWS) or mostly_distinct:
            yield (
                f"{name!r} looks like an identifier: nearly every row has its own value. "
                f"If so, leave it out ({option('drop')})."
            )


def refuse_spoilt_columns(frame: pl.DataFrame, remedy: str) -> None:
    """Refuse measurements or dates that a stray word has turned into text, and so made useless.

    A few values serve well as categories, and many different words show that all are codes.
    ``remedy`` says how to keep the column as text.
    """
    for column in frame.select(pl.selectors.string()):
        cells = column.drop_nulls().str.strip_chars(PADDING)
        cells = cells.filter(~cells.is_in(["", *GAPS]))
        sample = cells.gather_every(1 + len(cells) // 200)
        if 2 * sample.str.contains(_MEASUREMENT).sum() <= len(sample):
            continue
        is_value = cells.str.contains(_MEASUREMENT)
        values, words = cells.filter(is_value), cells.filter(~is_value)
        if words.is_empty() or values.n_unique() <= _FEW_VALUES or values.str.contains(_CODE).any():
            continue
        others = words.filter(~words.str.contains("^[<>≤≥~]"))  # bounds such as <0.01
        if others.n_unique() <= _FEW_WORDS or len(others) <= _STRAY_SHARE * len(cells):
            raise InputError(
                f"{column.name!r} holds values such as {values[0]!r}, but also "
                f"{listing(words.unique(maintain_order=True), 3)} in {counted(len(words), 'row')}. "
                "As text it would be of little use. Correct those cells, or read the file with "
                f"{option('missing', words[0][:60])}. If its values are codes, {remedy}."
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


def _leak_remarks(frame: pl.DataFrame, y: Labels, classification: bool) -> Iterator[str]:
    """A sentence on each column that alone predicts ``y`` almost perfectly.

    The column is binned, and a look-up table from half of the rows predicts the others.
    """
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
    if error < 0.1 * baseline:
        return f"explains {1 - error / baseline:.1%} of its variance"
    return None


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
    rising = _auc(bins[half:], held_out)
    auc = max(_auc(shares[:, 1], held_out), rising, 1 - rising)
    return f"ranks the classes with an AUC of {auc:.3f}" if auc > 0.97 else None


def _auc(scores: np.ndarray, target: Indices) -> float:
    one_group, weights = np.zeros(len(target), dtype=np.intp), np.ones(len(target))
    return float(auc_by_group(scores, target == 1, one_group, weights, 1)[0])
