"""Which rows train and which are judged: by rows, by group or forward in time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.model_selection import GroupKFold
from sklearn.utils import check_random_state

from .._errors import InputError
from .._spelling import option
from .._text import counted
from .._typing import Indices, Targets
from .._validation import check_choice, check_count
from .groups import encode, encode_columns
from .labels import as_column
from .periods import drift_note, equal_blocks
from .rows import Rows

Splits: TypeAlias = Sequence[tuple[Indices, Indices]]

SCHEMES = ("rows", "group", "time")


@dataclass(frozen=True)
class Folds:
    """Pairs of training and test rows, usable wherever scikit-learn takes a ``cv``.

    ``scheme`` is one of `SCHEMES`, ``"test"`` or ``"custom"``. ``description`` names it in words,
    and ``notes`` holds advice for the user.
    """

    splits: tuple[tuple[Indices, Indices], ...]
    scheme: str
    description: str
    notes: tuple[str, ...] = ()

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Any:
        """Yield the pairs."""
        return iter(self.splits)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of pairs."""
        return len(self.splits)


def make_folds(
    cv: Any, rows: Rows, *, classification: bool, n_splits: int = 5, random_state: Any = 0
) -> Folds:
    """Resolve ``cv``, as described for `shiftproof.cross_val_audit`.

    A scheme given by name makes ``n_splits`` folds.
    """
    if isinstance(cv, Folds):
        return cv
    if isinstance(cv, Integral):
        n_splits = check_count(cv, "cv", low=2)
    scheme = choose_scheme(cv, rows)
    if scheme == "rows":
        return _by_rows(rows, classification, n_splits, random_state)
    if scheme == "time":
        folds = _forward_in_time(rows, n_splits)
    elif scheme == "group":
        folds = _by_group(domains_of(rows), len(rows), n_splits)
    else:
        folds = _noting_copies(_given(cv, rows.X, rows.y, rows.groups), rows)
    return without_seen_units(folds, rows)


def choose_scheme(cv: Any, rows: Rows) -> str | None:
    """The one of `SCHEMES` that ``cv`` and the rows call for, or None if ``cv`` gives splits."""
    time, groups = rows.time, rows.groups
    if cv is None or isinstance(cv, Integral):
        cv = "rows" if groups is None else "group"
        if time is not None:
            cv = "time"
    scheme = check_choice(cv, "cv", SCHEMES) if isinstance(cv, str) else None
    if time is not None and scheme != "time":
        raise InputError(
            f"cv={cv!r:.60} would ignore time=. Use cv='time' or a number of folds, or sort the "
            "rows by time and omit it."
        )
    if groups is not None and scheme in ("rows", "time"):
        raise InputError(
            f"Validation by {scheme} would ignore groups=, which are held out whole under "
            f"{option('cv', 'group')}. Pass the groups whose mix may change as sample_group=."
        )
    return scheme


def domains_of(rows: Rows) -> Any:
    """The labels by which whole groups are held out."""
    return rows.sample_group if rows.groups is None else rows.groups


def without_seen_units(folds: Folds, rows: Rows) -> Folds:
    """The folds, testing only the rows whose ``sample_unit`` is not among the training rows."""
    if rows.sample_unit is None:
        return folds
    units = encode_columns(rows.sample_unit, len(rows), "sample_unit").codes
    unseen = [(train, test[~np.isin(units[test], units[train])]) for train, test in folds.splits]
    if not (splits := tuple(pair for pair in unseen if len(pair[1]))):
        raise InputError(
            f"Under {folds.description}, every held-out row's unit also has training rows. To "
            "judge the model on known units, name none. To judge it on new ones, use "
            f"{option('cv', 'rows')}."
        )
    return replace(folds, splits=splits, description=f"{folds.description}, on unseen units")


def _noting_copies(folds: Folds, rows: Rows) -> Folds:
    """The user's splits, with a note if they judge copies of their training rows."""
    if rows.sample_unit is not None or (units := rows.units) is None:
        return folds
    seen = np.concatenate([np.isin(units[test], units[train]) for train, test in folds.splits])
    if seen.mean() < 0.05:
        return folds
    note = (
        f"{seen.mean():.0%} of the judged rows repeat a training row or its unit, so the figures "
        "may flatter the model. A number of folds keeps such rows together."
    )
    return replace(folds, notes=(*folds.notes, note))


def usable_splits(splits: Splits, classes: Targets | None) -> Splits:
    """The splits that have rows to judge, and rows to learn from of two ``classes`` or more."""
    usable = [
        (train, test)
        for train, test in splits
        if len(train) and len(test) and (classes is None or np.ptp(classes[train]))
    ]
    if not usable:
        raise InputError(
            f"Every split of {option('cv').rstrip('=')} trains on one class, or has a part whose "
            "weights are all zero. Use other splits, or add rows."
        )
    return usable


def _by_rows(rows: Rows, classification: bool, n_splits: int, random_state: Any) -> Folds:
    """Deal the shuffled rows of each class and group to the folds in turn, like cards.

    The rows of a unit follow its first one. Units of like size are dealt together.
    """
    units = np.arange(len(rows)) if rows.units is None else rows.units
    _, first, sizes = np.unique(units, return_index=True, return_counts=True)
    if len(first) < n_splits:
        what = counted(len(first), "sample" if rows.units is None else "unit")
        raise InputError(f"{what} cannot make {n_splits} folds. Pass a smaller cv.")
    keys = [check_random_state(random_state).permutation(len(first)), np.log2(sizes).astype(int)]
    strata = []
    if rows.sample_group is not None:
        keys.append(encode_columns(rows.sample_group, len(rows)).codes[first])
        strata.append("group")
    if classification:
        keys.append(encode(rows.y, "y").codes[first])
        strata.append("class")
    fold = np.empty(len(first), dtype=np.intp)
    fold[np.lexsort(keys)] = np.arange(len(first)) % n_splits
    description = f"{n_splits}-fold validation on shuffled "
    description += "rows" if rows.sample_unit is None else "units"
    description += f", stratified by {' and '.join(strata)}" if strata else ""
    notes = [drift_note(rows.y, classification=classification)]
    if rows.sample_unit is None and 2 * len(first) <= len(rows):
        notes.append(
            f"Rows that repeat the same measurements were held out together, as {len(first):,} "
            "units. If the model is meant for these very units, add a column of their names."
        )
    splits = _partition(fold[units], n_splits)
    return Folds(splits, "rows", description, tuple(filter(None, notes)))


def _by_group(labels: Any, n_rows: int, n_splits: int) -> Folds:
    """Hold out whole groups, in folds of about equal size."""
    if labels is None:
        raise InputError(
            f"{option('cv', 'group')} holds out whole groups. Pass sample_group= or groups=."
        )
    groups = encode_columns(labels, n_rows, "groups")
    if len(groups) < 2:
        raise InputError(
            f"{option('cv', 'group')} needs two groups or more, but there is one. Use "
            f"{option('cv', 'rows')}."
        )
    splits = tuple(GroupKFold(min(n_splits, len(groups))).split(groups.codes, groups=groups.codes))
    return Folds(splits, "group", f"{len(splits)}-fold validation on groups unseen in training")


def _forward_in_time(rows: Rows, n_splits: int) -> Folds:
    """Test each block after the first on all earlier ones. Rows of one instant stay together."""
    instants = rows.instants
    if len(instants) < 2:
        raise InputError(
            f"All rows have the same time, so none is later. Use {option('cv', 'rows')}."
        )
    block = equal_blocks(instants, n_splits + 1)[instants.codes]
    splits = tuple(
        (np.flatnonzero(block < step), np.flatnonzero(block == step))
        for step in range(1, block.max() + 1)
    )
    order = " (row order)" if isinstance(rows.time, Integral | None) else ""
    steps = counted(len(splits), "step")
    return Folds(splits, "time", f"validation forward in time{order}, in {steps}")


def _given(cv: Any, X: Any, y: Any, groups: Any) -> Folds:
    """The folds of a mask of test rows, a splitter, or pairs of training and test rows."""
    if getattr(cv, "ndim", None) == 1 or getattr(cv, "dtype", None) is not None:
        cv = np.asarray(cv)
    if isinstance(cv, np.ndarray) and cv.ndim == 1 and cv.dtype == bool:
        is_test = as_column(cv, "cv", size=len(y))
        pairs, scheme, description = [(~is_test, is_test)], "test", "a separate test set"
    elif hasattr(cv, "split"):
        pairs, scheme = list(cv.split(X, y, groups)), "custom"
        description = f"validation by {type(cv).__name__}"
    elif isinstance(cv, Iterable):
        pairs, scheme, description = list(cv), "custom", "validation on the given splits"
    else:
        pairs = []
    if not pairs or not all(hasattr(pair, "__len__") and len(pair) == 2 for pair in pairs):
        raise InputError(
            f"cv={cv!r:.60} gives no splits. Pass a number of folds, 'rows', 'group', 'time', a "
            "splitter, pairs of training and test rows, or a boolean array that marks test rows."
        )
    rows = np.arange(len(y))
    if not all(len(part) and len(rows[np.asarray(part)]) for pair in pairs for part in pair):
        raise InputError("cv has a split without training or test rows. Give each some rows.")
    splits = tuple((rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in pairs)
    return Folds(splits, scheme, description)


def _partition(fold: Indices, n_splits: int) -> tuple[tuple[Indices, Indices], ...]:
    return tuple((np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_splits))
