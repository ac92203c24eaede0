"""The rules that need no model, against which a regression in time is graded."""

from collections.abc import Callable

import numpy as np

from .._model.entities import Key
from .._typing import Floats
from .entities import Entities
from .features import EncodedRows, encoded
from .series import season_columns
from .task import Task

_SEASONS = {
    "the last value": (),
    "the same day of the last week": ("weekday",),
    "the same hour of the last week": ("hour", "weekday"),
    "the same week a year before": ("week",),
    "the same month a year before": ("month",),
}


def naive_predictions(task: Task, entities: Callable[[EncodedRows], Entities]) -> dict[str, Floats]:
    """Each rule's held-out predictions, by its name. A rule follows each series by itself."""
    rules = {
        name: seasons for name, seasons in _SEASONS.items() if season_columns(task.rows, [seasons])
    }
    found: dict[str, list[Floats]] = {name: [] for name in rules}
    for fold in task.folds:
        train, test = encoded(fold.train), encoded(fold.test)
        series = entities(train).series
        last = _latest(train, test, series, np.full(len(test), train.target.mean()))
        for name, seasons in rules.items():
            columns = season_columns(train, [seasons])
            found[name].append(_latest(train, test, series + columns[0], last) if columns else last)
    return {name: np.concatenate(parts) for name, parts in found.items()}


def _latest(
    train: EncodedRows, test: EncodedRows, columns: tuple[int, ...], other: Floats
) -> Floats:
    """The mean target at the last time of each test row's cell, or ``other`` if it has none."""
    key, codes = Key.learn(train.trees, columns, 1)
    last_times = np.full(len(key) + 1, -np.inf)
    np.maximum.at(last_times, codes + 1, train.times)
    is_last = train.times == last_times[codes + 1]
    counts = np.bincount(codes + 1, is_last, len(key) + 1)
    means = np.bincount(codes + 1, is_last * train.target, len(key) + 1) / np.maximum(counts, 1)
    cells = key.codes(test.trees)
    return np.where(cells >= 0, means[cells + 1], other)
