"""Each entity's recent level as features, as it was known some time before each training row.

A model's histories end with its labels, while its rows go on for the horizon. So each training row
sees only the labels that were known at an origin, drawn up to a horizon before the row.
"""

import numpy as np
import polars as pl

from .._model.entities import History, Key
from .._typing import Floats, Indices
from .entities import FEWEST_ROWS, outcomes
from .features import EncodedRows

# The half-lives of the means, in horizons. The shortest is this share of the span at least.
_HALF_LIVES, _SHORTEST = (0.25, 2.0), 1 / 500
# An entity's mean is shrunk toward that of its kin as if by so many rows.
_PRIOR_ROWS = 2.0


def learn_histories(
    rows: EncodedRows, weights: Floats, keys: tuple[tuple[int, ...], ...], n_classes: int, seed: int
) -> tuple[tuple[History, ...], Floats]:
    """The history of each key when the labels end, and the same features for the training rows."""
    timeline, times, matrix = rows.encoding.timeline, rows.times, rows.trees
    assert timeline is not None
    y = outcomes(rows, n_classes)
    draws = np.random.default_rng(seed).random(rows.design.n_rows)[rows.index]
    origins = times - timeline.delay - (1 - draws) * timeline.horizon
    half_lives = np.maximum(np.multiply(_HALF_LIVES, timeline.horizon), _SHORTEST * np.ptp(times))
    histories, lines = [], []
    for columns in keys:
        key, codes = Key.learn(matrix, columns, FEWEST_ROWS)
        if not len(key):
            continue
        # One row of each entity also asks for its state at the end.
        _, examples = np.unique(codes, return_index=True)
        examples = examples[codes[examples] >= 0]
        asking = np.r_[np.arange(len(rows)), examples]
        asked_at = np.r_[origins, np.full(len(examples), times.max())]
        kin = [Key.learn(matrix, columns[:size], 1)[1] for size in range(len(columns))]
        ledgers = [_Ledger(each, times, asking, asked_at) for each in (*kin, codes)]
        summary = []
        for half_life in half_lives:
            means = overall = ledgers[0].means(y, weights, half_life, None)
            for ledger in ledgers[1:]:
                means = ledger.means(y, weights, half_life, means)
            # The overall level would only tell the trees what time it is.
            summary += list(means - overall)
        own = ledgers[-1]
        summary.append(own.decayed(weights[None], half_lives[0])[0])
        at_end = slice(len(rows), None)
        histories.append(
            History(key, np.array(summary)[:, at_end].copy(), own.last_seen[at_end].copy())
        )
        features = np.vstack(
            [np.array(summary)[:, : len(rows)], times - own.last_seen[: len(rows)]]
        )
        lines.append(np.where(own.count[: len(rows)] >= FEWEST_ROWS, features, np.nan))
    return tuple(histories), np.vstack([np.empty((0, len(rows))), *lines])


class _Ledger:
    """The rows of each cell in time order, and for each question the last row that was known.

    Question i is about the cell of the row ``asking[i]``, at the time ``asked_at[i]``.
    """

    def __init__(self, codes: Indices, times: Floats, asking: Indices, asked_at: Floats) -> None:
        instants = np.unique(times)
        slots = len(instants) + 1
        places = codes * slots + np.searchsorted(instants, times) + 1
        self.order = np.argsort(places, kind="stable")
        self.codes, self.times, self.asked_at = codes[self.order], times[self.order], asked_at
        places = places[self.order]
        cell_starts = codes[asking] * slots
        ends = cell_starts + np.searchsorted(instants, asked_at, side="right")
        stops = np.searchsorted(places, ends, side="right")
        self.count = (stops - np.searchsorted(places, cell_starts)) * (codes[asking] >= 0)
        self.last = np.maximum(stops - 1, 0)
        self.last_seen = self.times[self.last]

    def decayed(self, lines: Floats, half_life: float) -> Floats:
        """The sums of the known rows' ``lines``, each halved for every half-life of its age."""
        end = self.times.max()
        grown = lines[:, self.order] * 2 ** ((self.times - end) / half_life)
        frame = pl.DataFrame(list(grown)).with_columns(cell=self.codes)
        sums = frame.select(pl.exclude("cell").cum_sum().over("cell")).to_numpy().T
        ages = np.clip(end - self.asked_at, 0, np.ptp(self.times))
        return np.asarray(sums[:, self.last] * 2 ** (ages / half_life) * (self.count > 0))

    def means(self, y: Floats, weights: Floats, half_life: float, prior: Floats | None) -> Floats:
        """The decayed means of ``y``, shrunk toward a ``prior`` if there is one."""
        sums = self.decayed(np.vstack([y * weights, weights]), half_life)
        totals, mass = sums[:-1], sums[-1]
        if prior is None:
            return np.asarray(totals / np.maximum(mass, 1e-300))
        return np.asarray((totals + _PRIOR_ROWS * prior) / (mass + _PRIOR_ROWS))
