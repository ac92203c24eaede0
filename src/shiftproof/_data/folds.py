"""Which rows train and which are judged: by rows, by group or forward in time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.model_selection import GroupKFold
from sklearn.utils import check_random_state

from .._errors import InputError
from .._text import counted
from .._typing import Indices
from .._validation import check_choice, check_count
from .groups import encode, encode_columns
from .labels import as_column
from .periods import drift_note, equal_blocks, time_order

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
    cv: Any,
    X: Any,
    y: Any,
    *,
    classification: bool,
    sample_group: Any = None,
    groups: Any = None,
    time: Any = None,
    n_splits: int = 5,
    random_state: Any = 0,
) -> Folds:
    """Resolve ``cv``, as described for `shiftproof.cross_val_audit`.

    A scheme given by name makes ``n_splits`` folds.
    """
    y = as_column(y, "y")
    if isinstance(cv, Folds):
        return cv
    if cv is None or isinstance(cv, Integral):
        n_splits = n_splits if cv is None else check_count(cv, "cv", low=2)
        cv = "time" if time is not None else "rows" if groups is None else "group"
    scheme = check_choice(cv, "cv", SCHEMES) if isinstance(cv, str) else None
    if time is not None and scheme != "time":
        raise InputError(
            f"cv={cv!r:.60} would ignore time=. Use cv='time' or a number of folds, or sort the "
            "rows by time and omit it."
        )
    if groups is not None and scheme in ("rows", "time"):
        raise InputError(
            f"Validation by {scheme} would ignore groups=, which are held out whole under "
            "cv='group'. Pass the groups whose mix may change as sample_group=."
        )
    if scheme is None:
        return _given(cv, X, y, groups)
    if scheme == "time":
        return _forward_in_time(len(y) if time is None else time, len(y), n_splits)
    if cv == "group":
        return _by_group(sample_group if groups is None else groups, len(y), n_splits)
    return _by_rows(y, classification, sample_group, n_splits, random_state)


def _by_rows(
    y: Any, classification: bool, sample_group: Any, n_splits: int, random_state: Any
) -> Folds:
    """Deal the shuffled rows of each class and group to the folds in turn, like cards."""
    if len(y) < n_splits:
        raise InputError(f"{len(y)} rows cannot make {n_splits} folds. Pass a smaller cv.")
    keys = [check_random_state(random_state).permutation(len(y))]
    strata = []
    if sample_group is not None:
        keys.append(encode_columns(sample_group, len(y)).codes)
        strata.append("group")
    if classification:
        keys.append(encode(y, "y").codes)
        strata.append("class")
    fold = np.empty(len(y), dtype=np.intp)
    fold[np.lexsort(keys)] = np.arange(len(y)) % n_splits
    description = f"{n_splits}-fold validation on shuffled rows"
    description += f", stratified by {' and '.join(strata)}" if strata else ""
    note = drift_note(y, classification=classification)
    return Folds(_partition(fold, n_splits), "rows", description, (note,) if note else ())


def _by_group(labels: Any, n_rows: int, n_splits: int) -> Folds:
    """Hold out whole groups, in folds of about equal size."""
    if labels is None:
        raise InputError("cv='group' holds out whole groups. Pass sample_group= or groups=.")
    groups = encode_columns(labels, n_rows, "groups")
    if len(groups) < 2:
        raise InputError("cv='group' needs two groups or more, but there is one. Use cv='rows'.")
    splits = tuple(GroupKFold(min(n_splits, len(groups))).split(groups.codes, groups=groups.codes))
    return Folds(splits, "group", f"{len(splits)}-fold validation on groups unseen in training")


def _forward_in_time(time: Any, n_rows: int, n_splits: int) -> Folds:
    """Test each block after the first on all earlier ones. Rows of one instant stay together."""
    instants = time_order(time, n_rows)
    if len(instants) < 2:
        raise InputError("All rows have the same time, so none is later. Use cv='rows'.")
    block = equal_blocks(instants, n_splits + 1)[instants.codes]
    splits = tuple(
        (np.flatnonzero(block < step), np.flatnonzero(block == step))
        for step in range(1, block.max() + 1)
    )
    order = " (row order)" if isinstance(time, Integral) else ""
    steps = counted(len(splits), "step")
    return Folds(splits, "time", f"validation forward in time{order}, in {steps}")


def _given(cv: Any, X: Any, y: Any, groups: Any) -> Folds:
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
