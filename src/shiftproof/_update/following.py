"""How much of each change in the latest period to follow, by how such changes lasted before."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from .._features.timeline import Timeline
from .._model.changes import LEVEL, ScoredRows, fit_changes
from .._model.correction import Correction, sum_corrections
from .._model.persistence import Persistence, forward_trials, trial
from .._typing import Floats

# A trial inside the new rows counts as this share of a past one. It decides only where a change
# is far larger than any before it, of which the past says nothing.
_OWN_TRIAL = 0.125
# What held in the past counts for so many of its standard errors less.
_DOUBT = 0.7
_MOST_TRIALS, _FEWEST_TRIALS = 6, 3


@dataclass(frozen=True)
class Followed:
    """A correction, the share of each kind in it, and what it adds to the rows that it held out.

    ``margin`` is that of its gain in one later period, or NaN if too few were tried.
    """

    correction: Correction
    shares: dict[str, float]
    held_out: Floats
    margin: float


def with_trials(record: Persistence, rows: ScoredRows, timeline: Timeline) -> Persistence:
    """The record with what these rows show of earlier changes: their own, or else an update's."""
    found = list(forward_trials(rows, timeline.period, timeline.delay, record.end, _MOST_TRIALS))
    for time, level in () if found else reversed(record.pending):
        served = rows.take(np.flatnonzero(rows.times > max(time + timeline.delay, record.end)))
        if 2 * len(served) >= np.sum(rows.times > record.end) > 0:
            found = [{LEVEL: trial(served, level.change(served.scores, served))}]
            break
    for trials in found:
        record = record.after(trials)
    return record


def follow(
    rows: ScoredRows,
    changes: dict[str, Correction],
    record: Persistence,
    trust: dict[str, float],
    units: np.ndarray | None,
) -> Followed:
    """Take a share of each change. What held of a kind in the past counts by its ``trust``."""
    crossed = {kind: np.zeros_like(rows.scores) for kind in changes}
    codes = np.arange(len(rows)) if units is None else units
    halves = np.random.default_rng(0).permutation(codes.max() + 1)[codes] % 2
    for half in (0, 1) if np.ptp(halves) else ():
        own = rows.take(np.flatnonzero(halves == half))
        others = rows.take(np.flatnonzero(halves != half))
        for kind, each in fit_changes(others, rich=len(changes) > 1).items():
            crossed[kind][:, halves == half] = each.change(own.scores, own)
    shares, variance = {}, 0.0
    for kind, change in crossed.items():
        past, own_trial = record.of(kind), trial(rows, change)[0]
        size, held = past.sum(axis=0)
        held = trust.get(kind, 0.0) * (held - _DOUBT * _standard_error(past))
        size, held = np.array([size, held]) + _OWN_TRIAL * own_trial
        share = float(np.clip(held / size, 0, 1)) if size else 0.0
        shares[kind] = share
        if len(past) >= _FEWEST_TRIALS and past[:, 0].any():
            spread = np.sum((past[:, 1] - share * past[:, 0]) ** 2) / past[:, 0].sum()
            variance += 4 * share**2 * own_trial[0] * spread
    count = len(record.of(LEVEL))
    margin = stdtrit(count - 1, 0.975) * variance**0.5 if count >= _FEWEST_TRIALS else np.nan
    weights = np.array(list(shares.values()))
    return Followed(
        sum_corrections(list(changes.values()), weights, rows.encoding),
        {kind: share for kind, share in shares.items() if share >= 0.005},
        np.tensordot(weights, list(crossed.values()), 1),
        float(margin),
    )


def _standard_error(trials: Floats) -> float:
    """That of the sum of what held. A single trial is taken to be uncertain by its whole size."""
    sizes, held = trials[trials[:, 0] > 0].T
    if not len(sizes):
        return 0.0
    residuals = held - sizes * held.sum() / sizes.sum()
    return float(np.hypot(np.linalg.norm(residuals), np.abs(held).min()))
