"""Which rows are held out: whole periods or domains where there are any, and else shuffled rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from .._data.folds import Folds, Splits, make_folds, usable_splits, without_seen_units
from .._data.groups import Groups, encode, encode_columns
from .._data.periods import make_periods
from .._data.rows import Rows
from .._errors import InputError
from .._estimators.holdout import LARGE, default_fold_count, first_of_five
from .._estimators.training_data import TrainingData
from .._spelling import option
from .._text import counted
from .._typing import Indices
from .._validation import check_count

# Forward validation trains on these shares of the periods, and on others evenly between them.
_FIRST_CUT, _LAST_CUT = 0.45, 0.85
_FEWEST_PERIODS = 4
_PARTS = 5


@dataclass(frozen=True)
class Plan:
    """The folds, and each row's environment if whole ones are held out.

    ``in_time`` says that the environments are periods, in order. Each fold then predicts all later
    periods, so that a row may be predicted several times, from different distances.
    """

    folds: Folds
    environments: Groups | None = None
    in_time: bool = False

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

    def distance(self, environment: int, fold: int) -> int:
        """How many periods after the fold's training rows a period comes."""
        assert self.environments is not None
        return int(environment - self.environments.codes[self.folds.splits[fold][0]].max())


def plan_validation(data: TrainingData, cv: Any, work: int, seed: int) -> Plan:
    """The folds of the kept rows. ``cv`` is their number, or whatever `cross_val_audit` takes."""
    given = data.given
    classes = None if data.classes is None else data.target
    if not (cv is None or isinstance(cv, Integral | str)):
        described = make_folds(cv, given, classification=classes is not None)
        splits = data.splits(described, n_splits=0, random_state=seed)
        return Plan(replace(described, splits=tuple(splits)))
    if len(data.kept) < 2:
        raise InputError("There is 1 sample of positive weight. Validation needs two or more.")
    count = check_count(cv, "cv", low=2) if isinstance(cv, Integral) else None
    scheme = cv if isinstance(cv, str) else None
    rows = data.rows()
    usual = min(default_fold_count(len(rows)), len(rows))
    # This refuses what does not go together, such as time= with groups=.
    folds = make_folds(
        scheme, rows, classification=classes is not None, n_splits=count or usual, random_state=seed
    )
    if folds.scheme == "time":
        plan = _forward(data, count or 3)
        plan = replace(plan, folds=without_seen_units(plan.folds, rows))
    elif folds.scheme == "group":
        labels = rows.sample_group if rows.groups is None else rows.groups
        plan = Plan(folds, encode_columns(labels, len(rows), "groups"))
    elif count is None and work > LARGE:
        plan = Plan(replace(held_out_fifth(rows, data, seed), notes=folds.notes))
    else:
        plan = Plan(folds)
    splits = usable_splits(plan.folds.splits, classes)
    return replace(plan, folds=replace(plan.folds, splits=tuple(splits)))


def held_out_fifth(rows: Rows, data: TrainingData, seed: int) -> Folds:
    """One split of the shuffled rows."""
    rows = replace(rows, groups=None, time=None)
    options: dict[str, Any] = {"classification": data.classes is not None, "random_state": seed}
    return first_of_five(make_folds(min(5, len(rows)), rows, **options))


def _forward(data: TrainingData, n_splits: int) -> Plan:
    """Train up to each of a few periods, and predict all that follow."""
    given = data.given
    time = len(given) if given.time is None else given.time
    periods = make_periods(time, len(given)).take(data.kept)
    if len(periods) < _FEWEST_PERIODS:
        finer = make_periods(time, len(given), every=10).take(data.kept)
        periods = finer if len(finer) > len(periods) else periods
    if len(periods) < 2:
        raise InputError(f"All rows have the same time, so none is later. Omit {option('time')}.")
    shares = np.linspace(_FIRST_CUT, _LAST_CUT, n_splits)
    cuts = np.unique(np.clip(np.rint(shares * len(periods)), 1, len(periods) - 1))
    splits: Splits = [
        (np.flatnonzero(periods.codes < cut), np.flatnonzero(periods.codes >= cut)) for cut in cuts
    ]
    order = " (row order)" if isinstance(time, Integral) else ""
    description = f"validation forward in time{order}, in {counted(len(splits), 'step')}"
    return Plan(Folds(tuple(splits), "time", description), periods, in_time=True)
