"""Which rows are held out: whole periods or domains where there are any, and else shuffled rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from .._data.folds import (
    Folds,
    Splits,
    choose_scheme,
    domains_of,
    make_folds,
    usable_splits,
    without_seen_units,
)
from .._data.groups import Groups, encode, encode_columns
from .._data.labels import label_text
from .._data.periods import make_periods
from .._data.rows import Rows
from .._data.times import Times, read_span, read_times, round_span, span_text, usual_step
from .._errors import InputError
from .._spelling import option
from .._text import counted
from .._typing import Floats, Indices
from .._validation import check_count
from .training_data import TrainingData

# Forward validation trains on these shares of the periods, and on others evenly between them.
_FIRST_CUT, _LAST_CUT = 0.55, 0.85
# By default a model is to serve for this share of the time that its labels span.
_HORIZON_SHARE = 1 / 3
_FEWEST_IN_HORIZON = 100
_FEWEST_PERIODS = 4
_PARTS = 5
# Up to this many rows get five folds, and more get three.
_SMALL = 3000
# Past this many rows times scores per row, one held-out fifth gives steady enough figures.
LARGE = 150_000
# Past this many, so does one step forward in time.
_VERY_LARGE = 500_000
# For tuning, more held-out rows than this buy little, unless some group has only a few of them.
_ENOUGH_ROWS = 6_000
_ENOUGH_PER_GROUP = 20
# On large data such a fold holds out about this many rows, but at least a tenth.
_LARGE_FOLD = 30_000


@dataclass(frozen=True)
class Plan:
    """The folds, and each row's environment if whole ones are held out.

    With ``times``, the environments are periods, in order. Each fold then predicts the ``horizon``
    that starts ``delay`` after its last label, so a row may be predicted from several distances.
    """

    folds: Folds
    environments: Groups | None = None
    times: Times | None = None
    horizon: float = 0.0
    delay: float = 0.0

    @property
    def in_time(self) -> bool:
        return self.times is not None

    @property
    def noun(self) -> str:
        """What an environment is called."""
        return "period" if self.in_time else "domain"

    @cached_property
    def rows(self) -> Indices:
        """The row of each held-out prediction, fold after fold."""
        return np.concatenate([test for _, test in self.folds.splits])

    @cached_property
    def fold(self) -> Indices:
        """The fold of each held-out prediction."""
        sizes = [len(test) for _, test in self.folds.splits]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def judged(self) -> Indices:
        """The last prediction of each row, which in time comes from the nearest fold."""
        _, from_end = np.unique(self.rows[::-1], return_index=True)
        return np.sort(len(self.rows) - 1 - from_end)

    @cached_property
    def cells(self) -> Groups | None:
        """The predictions of one environment by one fold, labelled (environment's code, fold)."""
        if self.environments is None:
            return None
        return encode(self.environments.codes[self.rows]).cross(encode(self.fold))

    @cached_property
    def parts(self) -> Indices:
        """A partition of the predictions, for tuning the blend on some and judging it on others."""
        if self.environments is not None:
            return encode(self.environments.codes[self.rows]).codes % _PARTS
        if len(self.folds.splits) >= 3:
            return self.fold
        return np.asarray(self.rows % _PARTS)

    @cached_property
    def distances(self) -> Floats:
        """How long after its fold's last label each held-out prediction is."""
        assert self.times is not None
        times = self.times.values
        lasts = np.array([times[train].max() for train, _ in self.folds.splits])
        return np.asarray(times[self.rows] - lasts[self.fold])


def plan_validation(
    data: TrainingData,
    cv: Any,
    random_state: Any,
    *,
    n_scores: int = 1,
    tuning: int | None = None,
    horizon: Any = None,
    delay: Any = None,
) -> Plan:
    """The folds of the kept rows. ``cv`` is their number, or whatever `cross_val_audit` takes.

    By default their number follows the rows times ``n_scores``. A caller that only tunes a few
    numbers, and reports no figures, asks for ``tuning`` folds: of large data it gets only as many
    of those as it takes.
    """
    if len(data.kept) < 2:
        raise InputError("There is 1 sample of positive weight. Validation needs two or more.")
    rows = data.rows()
    count = check_count(cv, "cv", low=2) if isinstance(cv, Integral) else None
    usual = 5 if len(rows) <= _SMALL else 3
    scheme = None if isinstance(cv, Folds) else choose_scheme(cv, rows)
    if scheme is None:
        plan = Plan(_among_kept(data, cv))
    elif scheme == "time":
        plan = _forward(
            data, count or (3 if len(rows) * n_scores < _VERY_LARGE else 1), horizon, delay
        )
    elif scheme == "group":
        folds = make_folds(scheme, rows, classification=False, n_splits=count or usual)
        plan = Plan(folds, encode_columns(domains_of(rows), len(rows), "groups"))
    elif count is None and tuning is not None:
        plan = Plan(_enough_folds(data, tuning, random_state))
    elif count is None and len(rows) * n_scores > LARGE:
        plan = Plan(held_out_fifth(rows, data, random_state))
    else:
        plan = Plan(_shuffled(rows, data, count or min(usual, len(rows)), random_state))
    if scheme == "time" and data.classes is not None:
        _require_early_classes(plan, data)
    splits = usable_splits(plan.folds.splits, None if data.classes is None else data.target)
    return replace(plan, folds=replace(plan.folds, splits=tuple(splits)))


def _require_early_classes(plan: Plan, data: TrainingData) -> None:
    assert data.classes is not None
    earlier = data.target[plan.folds.splits[-1][0]]
    if len(earlier) and not np.ptp(earlier) and np.ptp(data.target):
        raise InputError(
            f"All but the latest rows have the class {label_text(data.classes[earlier[0]])!r}, so "
            f"the past cannot predict the others. Pass {option('cv', 'rows')}, or more rows."
        )


def held_out_fifth(rows: Rows, data: TrainingData, random_state: Any) -> Folds:
    """One split of the shuffled rows."""
    folds = _shuffled(rows, data, min(5, len(rows)), random_state)
    description = folds.description.replace("5-fold validation on", "a held-out fifth of the")
    return replace(folds, splits=folds.splits[:1], description=description)


def _shuffled(rows: Rows, data: TrainingData, count: int, random_state: Any) -> Folds:
    rows = replace(rows, groups=None, time=None)
    classification = data.classes is not None
    return make_folds(count, rows, classification=classification, random_state=random_state)


def _enough_folds(data: TrainingData, wanted: int, random_state: Any) -> Folds:
    """The first shuffled folds that together hold out enough rows, overall and of each group."""
    n_rows = len(data.kept)
    count = max(wanted, min(n_rows // _LARGE_FOLD, 10))
    folds = _shuffled(data.rows(), data, min(count, n_rows), random_state)
    groups = data.partition()
    held_out = np.zeros(len(groups))
    splits = []
    for train, test in folds.splits[: wanted + 1]:
        splits.append((train, test))
        held_out += np.bincount(groups.codes[test], minlength=len(groups))
        if held_out.sum() >= _ENOUGH_ROWS and held_out.min() >= _ENOUGH_PER_GROUP:
            break
    return replace(folds, splits=tuple(splits))


def _among_kept(data: TrainingData, cv: Any) -> Folds:
    """The user's splits of all given rows, as rising positions among the kept ones."""
    folds = make_folds(cv, data.given, classification=data.classes is not None)
    position = np.full(len(data.given), -1)
    position[data.kept] = np.arange(len(data.kept))

    def kept(rows: Indices) -> Indices:
        found = np.sort(position[rows])
        return found[found >= 0]

    return replace(folds, splits=tuple((kept(train), kept(test)) for train, test in folds.splits))


def _forward(data: TrainingData, n_splits: int, horizon: Any, delay: Any) -> Plan:
    """Train up to each of a few times, and predict the ``horizon`` that follows the ``delay``."""
    given = data.given
    time = len(given) if given.time is None else given.time
    periods = make_periods(time, len(given)).take(data.kept)
    if len(periods) < _FEWEST_PERIODS:
        finer = make_periods(time, len(given), every=10).take(data.kept)
        periods = finer if len(finer) > len(periods) else periods
    if len(periods) < 2:
        raise InputError(f"All rows have the same time, so none is later. Omit {option('time')}.")
    found = read_times(time)
    times = found.values[data.kept]
    step = usual_step(times)
    span = np.ptp(times) + step
    ahead = max(round_span(_HORIZON_SHARE * span, found.unit), step)
    if horizon is not None and not (ahead := read_span(horizon, "horizon", found.unit)):
        raise InputError(f"{option('horizon', horizon)} is empty. Pass a span above zero.")
    lag = 0.0 if delay is None else read_span(delay, "delay", found.unit)

    starts = np.full(len(periods), np.inf)
    np.minimum.at(starts, periods.codes, times)
    shares = np.linspace(_FIRST_CUT, _LAST_CUT, n_splits) if n_splits > 1 else np.array([0.75])
    cuts = starts[
        np.unique(np.clip(np.rint(shares * len(periods)), 1, len(periods) - 1)).astype(int)
    ]
    ordered = np.sort(times)
    # A short horizon is widened until it holds enough rows, and its folds move toward the end.
    enough = min(_FEWEST_IN_HORIZON, len(times) // 10 + 1)
    width = max(ahead, ordered[-1] - ordered[-enough] + step)
    cuts = cuts + max(ordered[-1] + step - width - cuts[-1], 0.0)
    cuts = np.unique(ordered[np.searchsorted(ordered, cuts - 1e-6 * step)])
    ahead = min(ahead, ordered[-1] + step - cuts[0])  # no fold can judge a longer horizon
    splits: Splits = [
        (np.flatnonzero(times < cut - lag), np.flatnonzero((cut <= times) & (times < cut + width)))
        for cut in cuts
    ]
    if len(splits[-1][0]) < len(times) / 10 and lag:
        raise InputError(
            f"{option('delay', delay)} leaves too few rows to train on, since the table spans only "
            f"{span_text(span, found.unit)}. Pass a shorter delay, or more of the past."
        )
    order = " (row order)" if isinstance(time, Integral) else ""
    description = f"validation forward in time{order}, in {counted(len(splits), 'step')}"
    folds = without_seen_units(Folds(tuple(splits), "time", description), data.rows())
    return Plan(folds, periods, found._replace(values=times), ahead, lag)
