"""What the estimators that learn from held-out rows know besides the features, and their folds."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import column_or_1d

from .._data.arrays import take
from .._data.folds import make_folds
from .._data.groups import Groups, warn_if_too_fine
from .._data.labels import as_column
from .._data.targets import label_rows, require_two_classes
from .._errors import InputError
from .._shifts.base import Reweighting, Shift
from .._shifts.text import as_shift, resolve_shift
from .._typing import Floats, Indices, Labels, Targets
from .._validation import check_weights

Splits: TypeAlias = list[tuple[Indices, Indices]]

TRAININGS = ("robust", "plain", "reweighted")

# More held-out rows than this buy little precision, unless some group has only a few of them.
_ENOUGH_ROWS = 6_000
_ENOUGH_PER_GROUP = 20
# On large data a fold holds out about this many rows, but at least a tenth.
_LARGE_FOLD = 30_000


@dataclass(frozen=True)
class Supervision:
    """The targets, weights and groups of the rows of positive weight, which are ``kept``.

    ``target`` holds floats, or codes into ``classes``. ``weights`` have mean one. ``groups`` is
    None when every row stands alone.
    """

    shift: Shift
    by: str
    classes: Labels | None
    target: Targets
    weights: Floats
    groups: Groups | None
    kept: Indices
    n_given: int

    def select(self, data: Any) -> Any:
        """The kept rows of anything that has one entry per given row."""
        return data if len(self.kept) == self.n_given else take(data, self.kept)

    def reweighting(self, who: str) -> Reweighting:
        """The shift, which must be one that only changes the mix."""
        return require_reweighting(self.shift, who)

    def partition(self) -> Groups:
        """The groups, or one group of all rows."""
        if self.groups is not None:
            return self.groups
        return Groups(np.zeros(1), np.zeros(len(self.kept), dtype=np.intp))

    def balanced_weights(self) -> Floats:
        """The weights, scaled so that all groups weigh the same."""
        return self.partition().balanced(self.weights)

    def splits(
        self, cv: Any, X: Any, y: Any, *, n_splits: int, random_state: Any, **labels: Any
    ) -> Splits:
        """Positions among the kept rows, without splits that have nothing to learn or to judge.

        The arguments speak of all rows, and ``labels`` go to `make_folds`. With ``cv=None``,
        large data is validated on only as many of the folds as it takes.
        """
        n_rows, classification = len(self.kept), self.classes is not None
        if n_rows < 2:
            raise InputError("There is 1 sample of positive weight. Validation needs two or more.")
        options = {"classification": classification, "random_state": random_state}
        independent = labels.get("groups") is None and labels.get("time") is None
        dealt = independent and (cv is None or isinstance(cv, Integral))
        if dealt:
            count = min(max(n_splits, min(n_rows // _LARGE_FOLD, 10)), n_rows) if cv is None else cv
            strata = None if self.groups is None else self.groups.codes
            pairs = list(
                make_folds(count, None, self.target, sample_group=strata, **options).splits
            )
        else:
            position = np.full(self.n_given, -1)
            position[self.kept] = np.arange(n_rows)
            given = make_folds(cv, X, y, **options, **labels).splits
            pairs = [(position[train], position[test]) for train, test in given]
            pairs = [(train[train >= 0], test[test >= 0]) for train, test in pairs]
        pairs = [
            (train, test)
            for train, test in pairs
            if len(train) and len(test) and not (classification and np.ptp(self.target[train]) == 0)
        ]
        if not pairs:
            raise InputError(
                "Every split of cv trains on one class, or has a part whose weights are all zero. "
                "Use other splits, or add rows."
            )
        return self._enough(pairs[: n_splits + 1]) if dealt and cv is None else pairs

    def _enough(self, splits: Splits) -> Splits:
        groups = self.partition()
        seen = np.zeros(len(groups))
        for count, (_, test) in enumerate(splits, 1):
            seen += np.bincount(groups.codes[test], minlength=len(groups))
            if seen.sum() >= _ENOUGH_ROWS and seen.min() >= _ENOUGH_PER_GROUP:
                return splits[:count]
        return splits


def require_reweighting(shift: Shift, who: str) -> Reweighting:
    """Refuse a shift that does more than change the mix."""
    if not isinstance(shift, Reweighting):
        raise InputError(
            f"{who} needs a shift of the mix, such as 'kl:0.5', but shift='{shift}'. "
            "For this shift use RobustClassifier or RobustRegressor."
        )
    return shift


def supervise(
    y: Any,
    sample_group: Any,
    sample_weight: Any,
    *,
    n_rows: int,
    shift: Shift | str,
    by: str,
    classification: bool,
    only_reweighting: str | None = None,
) -> Supervision:
    """Check the arguments of ``fit`` other than X, and drop the rows of zero weight.

    ``only_reweighting`` names a method that takes no other kind of shift.
    """
    if only_reweighting and shift != "auto":
        # Before `by` is looked at, whose remedy would only lead to this refusal.
        require_reweighting(as_shift(shift), only_reweighting)
    chosen, by = resolve_shift(
        shift, by, classification=classification, has_groups=sample_group is not None
    )
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    if np.asarray(y).ndim == 2:
        y = column_or_1d(y, warn=True)
    y = as_column(y, "y", size=n_rows)
    if y.dtype.kind == "c":
        raise InputError("y holds complex numbers. Complex data not supported.")
    weights = check_weights(sample_weight, n_rows)
    rows, kept = label_rows(y, weights, sample_group, by, classification=classification)
    require_two_classes(rows.classes)
    if rows.groups is not None and "group" in by:
        warn_if_too_fine(len(rows.groups), len(rows.y))
    weights = np.ones(n_rows) if rows.weights is None else rows.weights / rows.weights.mean()
    kept = np.arange(n_rows) if kept is None else kept
    return Supervision(chosen, by, rows.classes, rows.y, weights, rows.groups, kept, n_rows)
