"""How much of a change in one period still held in the period that an update would have served.

A trial adds a share s of a correction to the scores of later rows. Their risk then falls by about
2·s·held − s²·size, so over several trials the best share is Σ held / Σ size.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from .._typing import Floats, Indices
from .changes import ScoredRows, fit_changes
from .correction import Correction

# A period with fewer rows than this reaches further back.
ENOUGH_ROWS = 100
_FEWEST_JUDGED = 10
_MOST_TRIALS = 24

Trials = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Persistence:
    """What a model knows of how changes last.

    Attributes
    ----------
    end : float
        The time of the last label that fitted or updated the model.
    series : tuple of int
        The columns of the trees' matrix that name an entity.
    trials : dict
        For each kind of correction, a line (size, held) for each past trial.
    refit_rate : float
        By how many percent the risk fell for each percent more time that training spanned.
    pending : tuple of (float, Correction)
        The levels that the latest updates found, with their times. Later labels will try them.
    """

    end: float
    series: tuple[int, ...] = ()
    trials: Trials = field(default_factory=dict)
    refit_rate: float = 0.0
    pending: tuple[tuple[float, Correction], ...] = ()

    def of(self, kind: str) -> Floats:
        return self.trials.get(kind, np.empty((0, 2)))

    def after(self, trials: Trials) -> Self:
        """The record with more trials, of which it keeps the latest."""
        longer = {k: np.vstack([self.of(k), each])[-_MOST_TRIALS:] for k, each in trials.items()}
        return replace(self, trials=self.trials | longer)


def trial(rows: ScoredRows, change: Floats) -> Floats:
    """The size of a change in the scores of some rows, and how much of it held there."""
    risk = rows.risk()
    half, whole = risk - rows.risk(change / 2), risk - rows.risk(change)
    size = 4 * half - 2 * whole
    return np.array([[size, half + size / 4]]) if size > 0 else np.zeros((1, 2))


def latest_period(times: Floats, end: float, period: float) -> Indices:
    """The rows of the period that ends at ``end``, or of as long as it takes to have enough."""
    earlier = np.sort(times[times <= end])
    start = min(end - period * (1 - 1e-6), earlier[-min(ENOUGH_ROWS, len(earlier))])
    return np.flatnonzero((start <= times) & (times <= end))


def forward_trials(
    rows: ScoredRows, period: float, delay: float, since: float, most: int
) -> Iterator[Trials]:
    """For the ``most`` recent periods after ``since``, try what was known ``delay`` before each."""
    for back in reversed(range(most)):
        stop = rows.times.max() - back * period
        start = stop - period * (1 - 1e-6)
        judged = np.flatnonzero((rows.times > max(start, since)) & (rows.times <= stop))
        known = rows.times[rows.times <= start - delay]
        if min(len(judged), len(known)) < _FEWEST_JUDGED:
            continue
        changes = fit_changes(rows.take(latest_period(rows.times, known.max(), period)))
        later = rows.take(judged)
        yield {k: trial(later, each.change(later.scores, later)) for k, each in changes.items()}
