"""The labels from which an update must not learn, each with a note that says why."""

import numpy as np

from .._data.labels import label_text
from .._data.rows import Rows
from .._model.batches import seen_before
from .._text import counted
from .batch import Batch

FEWEST_ROWS = 3
# Labels are wild if each loses this many times as much as any other, and more than all together.
_GAP, _WILD_SHARE, _FEWEST_OTHERS = 25.0, 0.02, 8
# Labels of one class were selected if the model expected so many of the others.
_EXPECTED_OTHERS = 5.0


def without_wild_labels(batch: Batch) -> tuple[Batch, list[str]]:
    """The rows but for the few whose label is beyond both the others and those of training."""
    if batch.model.classes is not None or len(batch) <= _FEWEST_OTHERS:
        return batch, []
    y, known = batch.target, batch.model.card.drift_prior.targets
    losses = batch.exposure * batch.loss.judge(batch.predictions(batch.scores), y)
    order = np.argsort(-losses, kind="stable")
    most = max(int(_WILD_SHARE * len(y)), 1 + (len(y) >= 2 * _FEWEST_OTHERS))
    largest, following = losses[order[:most]], losses[order[1 : most + 1]]
    others = np.cumsum(losses[order[::-1]])[::-1][1 : most + 1]
    jumps = np.flatnonzero((largest > _GAP * following) & (largest > others))
    wild = order[: jumps[-1] + 1] if len(jumps) else order[:0]
    # Among targets that are mostly zero, the few others are what matters.
    is_sparse = np.mean(y == 0) > 0.5
    if known is not None:
        low, high = known
        span = (high - low) / 3
        is_usual = (low + span <= y[wild]) & (y[wild] <= high - span)
        wild = wild[~is_usual & (~is_sparse | (y[wild] < low) | (y[wild] > high))]
    if not len(wild) or (known is None and is_sparse):
        return batch, []
    note = f"Left out {counted(len(wild), 'label')} that lay far from all others."
    return batch.take(np.setdiff1d(np.arange(len(y)), wild)), [note]


def unseen_rows(batch: Batch) -> np.ndarray:
    """Whether each row is in no batch that fitted or updated the model."""
    if batch.hashes is None:
        return np.ones(len(batch), dtype=bool)
    return ~seen_before(batch.model.card.batches, batch.hashes)


def selection_note(batch: Batch) -> str | None:
    """Why the rows cannot have been drawn at random, if all have one class."""
    classes = batch.model.classes
    if classes is None or np.ptp(batch.target):
        return None
    expected = np.sum(1 - batch.predictions(batch.scores)[:, batch.target[0]])
    if expected < _EXPECTED_OTHERS:
        return None
    return (
        f"All {len(batch):,} labels are {label_text(classes[batch.target[0]])!r}, where the model "
        f"expected {expected:.0f} of another class, so they seem to have been selected. Label "
        "rows that are drawn at random."
    )


def seen_notes(n_rows: int, n_unseen: int, *, in_time: bool = False) -> list[str]:
    """Says how many rows the model has had already."""
    if n_unseen == n_rows:
        return []
    note = f"The model has had {n_rows - n_unseen:,} of the {n_rows:,} rows before"
    if in_time:
        note += ", or they are dated before its latest labels"
    return [f"{note}. They do not correct it again."]


def without_wild_old_labels(rows: Rows, known: tuple[float, float] | None) -> Rows:
    """The rows but for a few whose label is far outside the ``known`` range and all others."""
    if known is None:
        return rows
    y = rows.y.astype(np.float64)
    most = max(2, int(_WILD_SHARE / 10 * len(y)))
    if len(y) <= 2 * most:
        return rows
    low, high = np.sort(y)[[most, -most - 1]]
    is_wild = (y < min(known[0], 2 * low - high)) | (y > max(known[1], 2 * high - low))
    return rows.take_dated(np.flatnonzero(~is_wild)) if is_wild.any() else rows
