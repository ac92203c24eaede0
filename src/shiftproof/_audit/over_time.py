"""The mean of the truth and of the predictions, from one stretch of time to the next."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.instants import Instants
from .._data.labels import label_texts
from .._typing import Floats, Indices, Labels

# No point stands for fewer rows, so that none gives a row away.
FEWEST_ROWS = 10
_MOST_POINTS = 60
# The share of a class needs so many rows to be steady.
_STEADY_ROWS = 100


@dataclass(frozen=True)
class MeansOverTime:
    """When each stretch ``starts``, and the ``means`` in it of each series, by its name.

    For a classifier they are the share, and the probabilities, of the class ``label``.
    """

    starts: list[str]
    means: dict[str, Floats]
    label: Any


def means_over_time(
    instants: Instants,
    truth: Labels,
    predictions: Mapping[str, Floats],
    weights: Floats | None,
    classes: Labels | None,
    pos_label: Any,
) -> MeansOverTime | None:
    """Pool the rows into stretches. There is no result if they make fewer than three.

    A classifier's ``predictions`` have a column for each of the ``classes``. Without a
    ``pos_label``, the commonest class is followed.
    """
    series = {"Actual": truth, **predictions}
    label = None
    if classes is not None:
        members = truth[:, None] == classes
        known = classes.tolist()
        code = known.index(pos_label) if pos_label in known else int(members.sum(axis=0).argmax())
        series = {name: each[:, code] for name, each in (series | {"Actual": members}).items()}
        label = known[code]
    weights = np.ones(len(instants.codes)) if weights is None else weights
    rows = np.flatnonzero(weights)
    steps = instants.codes[rows]
    labels = instants.labels
    if labels.dtype.kind == "M" and instants.days is not None:
        days, day_of = np.unique(instants.days, return_inverse=True)
        # Stretches of whole days do not cut through the daily cycle.
        if len(np.unique(day_of[steps])) >= 10:
            labels = days
            steps = day_of[steps]
    least = FEWEST_ROWS
    if classes is not None:
        least = int(np.clip(len(rows) // 10, FEWEST_ROWS, _STEADY_ROWS))
    first_steps = _stretch_starts(np.bincount(steps), least)
    if len(first_steps) < 3:
        return None
    stretch = np.searchsorted(first_steps, steps, side="right") - 1
    totals = np.bincount(stretch, weights[rows])
    means = {name: np.bincount(stretch, (weights * x)[rows]) / totals for name, x in series.items()}
    return MeansOverTime(time_texts(labels[first_steps]), means, label)


def time_texts(labels: Labels) -> list[str]:
    """Instants as text. Times of day are left out if the instants are days apart."""
    if labels.dtype.kind == "f":
        return [f"{label:.8g}" for label in labels]
    if labels.dtype.kind != "M":
        # Names of periods carry a number that only serves to sort them.
        return [re.sub(r"^\d+: ", "", text) for text in label_texts(labels)]
    days = labels.astype("datetime64[D]")
    shown = days if len(np.unique(days)) == len(days) else labels.astype("datetime64[m]")
    return [str(each).replace("T", " ") for each in shown]


def _stretch_starts(sizes: Indices, least: int) -> Indices:
    """The first step of each stretch of at ``least`` so many rows, given the rows at each step."""
    present = np.flatnonzero(sizes)
    candidates = present[:: -(-len(present) // _MOST_POINTS)]
    starts = []
    rows = 0
    for step, size in zip(candidates, np.add.reduceat(sizes, candidates), strict=True):
        if not rows:
            starts.append(step)
        rows = 0 if rows + size >= least else rows + size
    return np.array(starts[:-1] if rows else starts, dtype=np.intp)
