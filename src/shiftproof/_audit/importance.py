"""Permutation importance: how much the loss rises when one column is shuffled."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from .._data.arrays import take
from .._data.groups import Groups, encode_columns
from .._data.labels import label_texts
from .._losses.measure import Measure
from .._progress import track
from .._typing import Floats, Indices, Labels

# Each row's loss, given some rows of a table, perhaps altered, and their places in it.
RowLosses = Callable[[pl.DataFrame, Indices], Floats]

MOST_COLUMNS = 300  # the cost grows with the square of their number
_CELLS = 80_000  # rows times columns, which sets how many rows are scored
_BATCH_CELLS = 1_000_000
_FEWEST_ROWS = 30  # of an environment that gets a figure of its own
_MOST_ENVIRONMENTS = 40


def shuffled_losses(frame: pl.DataFrame, losses_of: RowLosses) -> tuple[Indices, Floats, Floats]:
    """A random sample of rows, their losses, and for each column the rise when it is shuffled."""
    rng = np.random.default_rng(0)
    size = int(np.clip(_CELLS // frame.width, 500, 6000))
    rows = np.sort(rng.permutation(len(frame))[:size])
    # A small table is shuffled several times, to average out the luck of one shuffle.
    repeats = min(size // len(rows), 5)
    repeated = np.repeat(rows, repeats)
    sample = frame[repeated]
    losses = losses_of(frame[rows], rows)
    rises = []
    # Several columns share one call, because a model spends much of a small call on overhead.
    step = max(_BATCH_CELLS // (len(sample) * frame.width), 1)
    for start in track(range(0, frame.width, step), "Shuffling columns"):
        columns = sample.get_columns()[start : start + step]
        copies = [sample.with_columns(each[rng.permutation(len(sample))]) for each in columns]
        after = losses_of(pl.concat(copies), np.tile(repeated, len(copies)))
        after = after.reshape(len(copies), len(rows), repeats)
        rises.append((after - losses[:, None]).mean(axis=2))
    return rows, losses, np.concatenate(rises)


def feature_importance(
    frame: pl.DataFrame,
    losses_of: RowLosses,
    environments: Any = None,
    weights: Floats | None = None,
) -> pl.DataFrame | None:
    """How much a model relies on each column, over all rows and in each environment.

    The result has a row for each ``column``, the most important first. ``importance`` is the rise
    in mean loss as a share of that loss, and ``margin`` is its 95% margin of error.
    ``by_environment`` lists the same rise in each of the ``environments``, and ``hurts`` counts
    those in which it is clearly below zero. The result is ``None`` for a very wide table, and if
    the mean loss is zero.
    """
    if not 0 < frame.width <= MOST_COLUMNS:
        return None
    rows, losses, rises = shuffled_losses(frame, losses_of)
    w = np.ones(len(rows)) if weights is None else weights[rows]
    if not w @ losses > 0:
        return None
    rises /= np.average(losses, weights=w)
    overall, errors = _mean_and_error(rises, w)
    names: list[str] = []
    means = np.zeros((frame.width, 0))
    scores = np.zeros((frame.width, 0))
    if environments is not None:
        groups = encode_columns(take(environments, rows), len(rows))
        names, means, scores = _by_environment(rises, w, groups)
    # Bonferroni's correction, since every environment is tested.
    z_hurts = -ndtri(0.025 / max(len(names), 1))
    table = {
        "column": frame.columns,
        "importance": overall,
        "margin": ndtri(0.975) * errors,
        "environments": pl.Series([names] * frame.width, dtype=pl.List(pl.String)),
        "by_environment": pl.Series(means.tolist(), dtype=pl.List(pl.Float64)),
        "hurts": (scores < -z_hurts).sum(axis=1),
    }
    return pl.DataFrame(table).sort("importance", descending=True, maintain_order=True)


def _by_environment(rises: Floats, w: Floats, groups: Groups) -> tuple[list[str], Floats, Floats]:
    """The larger environments, each column's mean rise in them, and that in standard errors."""
    sizes = groups.sums(np.sign(w))
    largest = np.argsort(-sizes, kind="stable")[:_MOST_ENVIRONMENTS]
    kept = np.sort(largest[sizes[largest] >= _FEWEST_ROWS])
    if len(kept) < 2:
        kept = kept[:0]
    means = np.zeros((len(rises), len(kept)))
    errors = np.zeros_like(means)
    for place, code in enumerate(kept):
        inside = groups.codes == code
        means[:, place], errors[:, place] = _mean_and_error(rises[:, inside], w[inside])
    return label_texts(groups.labels[kept]), means, means / np.maximum(errors, 1e-12)


def _mean_and_error(rises: Floats, w: Floats) -> tuple[Floats, Floats]:
    shares = w / w.sum()
    means = rises @ shares
    return means, np.linalg.norm((rises - means[:, None]) * shares, axis=1)


def smooth_losses(scores: Any, y: Labels, classes: Labels | None, measure: Measure) -> Floats:
    """The losses that importance is measured by.

    They are Brier's where there are probabilities, because labels hide all but large changes.
    """
    if classes is None:
        return measure.judge(np.asarray(scores, dtype=np.float64), y)
    if np.ndim(scores) == 1:
        return np.asarray(scores != y, dtype=np.float64)
    return np.asarray(((scores - (y[:, None] == classes)) ** 2).sum(axis=1))
