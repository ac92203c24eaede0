"""Choose a model, and judge that choice by training it anew without each fold."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning

from .._audit.cross_validation import audit_held_out
from .._audit.out_of_fold import OutOfFold, class_probabilities
from .._audit.report import AuditReport
from .._data.arrays import take
from .._data.folds import Folds, make_folds
from .._data.groups import encode, encode_columns
from .._data.rows import Rows
from .._errors import InputError, ShiftproofWarning
from .._estimators.holdout import LARGE, first_of_five, separate_test_set
from .._progress import progress
from .._shifts.base import Shift
from .._shifts.text import resolve_shift
from .._typing import Indices, Labels
from .select import Search, select_rows
from .selection import Candidate, Selection

FEWEST_ROWS, FEWEST_PER_CLASS = 20, 4
_FOLDS = 3


@dataclass(frozen=True, kw_only=True)
class AuditedSearch(Search):
    """A search, the ``scheme`` that holds rows out at both levels, and the terms of its audit."""

    scheme: str
    n_splits: int | None
    confidence: float
    pos_label: Any


def select_and_audit(
    search: AuditedSearch, data: Rows, test: Rows | None = None
) -> tuple[Selection, AuditReport]:
    """The choice made on all of ``data``, and an audit of that choice.

    The audit is of the chosen model on ``test``. Without one, each fold repeats the encoding and
    the chosen way of training on its own rows, and the folds' predictions are pooled.
    """
    _resolve(search, data)  # refuse a bad shift before any work
    if test is not None:
        selection = _select(search, data, show_progress=True)
        folds = separate_test_set(len(test.y))
        return selection, _audit(search, test, folds, [selection.model], data)
    folds = _outer_folds(search, data)
    models = []
    with progress("Comparing models", len(folds.splits) + 1) as advance:
        selection = _select(search, data)
        for train, _ in folds.splits:
            advance()
            models.append(_fold_model(search, data.take(train), selection.best))
    return selection, _audit(search, data, folds, models, data)


def audit_shuffled(search: AuditedSearch, data: Rows, selection: Selection) -> AuditReport | None:
    """Where whole periods or groups were held out, the same choice judged on shuffled rows."""
    if search.scheme == "rows" or (data.units is not None and len(np.unique(data.units)) < 5):
        return None
    # Only this split is shuffled. The model is still tuned on whole periods or groups.
    folds = _folds(replace(search, scheme="rows"), data, 5)
    folds = Folds(folds.splits[:1], folds.scheme, "a shuffled fifth of the rows")
    model = _fold_model(search, data.take(folds.splits[0][0]), selection.best)
    return _audit(search, data, folds, [model], data)


def check_size(y: Labels, classification: bool) -> None:
    """Refuse a table that is too small to choose a model on."""
    if len(y) < FEWEST_ROWS:
        raise InputError(
            f"There are {len(y)} rows with a target. Choosing a model and judging it on other "
            f"rows takes at least {FEWEST_ROWS}. Add rows."
        )
    if not classification:
        return
    classes = encode(y, "y")
    if np.count_nonzero(classes.sums() >= FEWEST_PER_CLASS) < 2:
        sizes = dict(zip(classes.labels[:5].tolist(), map(int, classes.sums()), strict=False))
        raise InputError(
            f"A classifier needs two classes of at least {FEWEST_PER_CLASS} rows, but the target "
            f"has {len(classes)}, with rows as in {sizes}. Check the target, or add rows."
        )


def _resolve(search: AuditedSearch, data: Rows) -> tuple[Shift, str]:
    has_groups = data.sample_group is not None
    return resolve_shift(
        search.shift, search.by, classification=search.classification, has_groups=has_groups
    )


def _folds(search: AuditedSearch, data: Rows, n_splits: int) -> Folds:
    return make_folds(
        search.scheme,
        data if search.scheme == "time" else replace(data, time=None),
        classification=search.classification,
        n_splits=n_splits,
        random_state=search.random_state,
    )


def _outer_folds(search: AuditedSearch, data: Rows) -> Folds:
    n_rows = len(data.y)
    n_classes = len(encode(data.y, "y")) if search.classification else 1
    n_scores = n_classes if n_classes > 2 else 1
    if search.n_splits is None and search.scheme == "rows" and n_rows * n_scores > LARGE:
        return first_of_five(_folds(search, data, 5))
    return _folds(search, data, search.n_splits or _FOLDS)


def _inner_splits(search: AuditedSearch, data: Rows) -> list[tuple[Indices, Indices]] | None:
    """The splits that choose the model, or None where shuffled rows are to choose it."""
    if search.scheme == "rows":
        return None
    units = data.time if search.scheme == "time" else data.sample_group
    if units is not None and len(encode_columns(units, len(data.y))) < 2:
        return None
    splits = _folds(search, data, _FOLDS).splits
    usable = [pair for pair in splits if _can_learn(search, data.y[pair[0]], FEWEST_ROWS // 2)]
    return usable or None


def _can_learn(search: AuditedSearch, y: Labels, fewest: int) -> bool:
    """Whether there are ``fewest`` rows and, for a classifier, two classes of two rows or more."""
    if len(y) < fewest:
        return False
    return not search.classification or int(np.count_nonzero(encode(y, "y").sums() >= 2)) >= 2


def _select(
    search: AuditedSearch, data: Rows, *, like: Candidate | None = None, show_progress: bool = False
) -> Selection:
    splits = _inner_splits(search, data)
    selection = select_rows(
        search, replace(data, time=None), splits, like=like, progress=show_progress
    )
    if splits is None and search.scheme != "rows":
        note = f"Too few rows to split by {search.scheme}, so shuffled rows chose the model."
        return replace(selection, notes=(*selection.notes, note))
    return selection


def _fold_model(search: AuditedSearch, train: Rows, chosen: Candidate) -> Any:
    if search.classification and not _can_learn(search, train.y, 0):
        return DummyClassifier().fit(train.X, train.y)  # an early period may know one class only
    with warnings.catch_warnings():
        # These would speak of models that the user never gets.
        warnings.simplefilter("ignore", ShiftproofWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        return _select(search, train, like=chosen).model


def _audit(
    search: AuditedSearch, judged: Rows, folds: Folds, models: list[Any], data: Rows
) -> AuditReport:
    parts = [
        (model, take(judged.X, test)) for model, (_, test) in zip(models, folds.splits, strict=True)
    ]
    rows = np.concatenate([test for _, test in folds.splits])
    held_out = OutOfFold(rows, np.concatenate([model.predict(X) for model, X in parts]))
    if search.classification:
        classes = encode(np.concatenate([data.y, judged.y]), "y").labels
        tables = [class_probabilities(model, X, classes) for model, X in parts]
        held_out = replace(held_out, probabilities=np.concatenate(tables), classes=classes)
    shift, by = _resolve(search, judged)
    if shift.needs_model:
        note = f"The model was trained against {shift}, but an audit judges shifts of the mix."
        folds = replace(folds, notes=(*folds.notes, note))
        shift, by = _resolve(replace(search, shift="auto", by="auto"), judged)
    points = judged.X
    if shift.needs_features and not shift.reads_table:
        points = clone(search.linear_encoder).fit(data.X).transform(judged.X)
    return audit_held_out(
        held_out,
        folds,
        judged,
        loss=search.measure,
        X=points,
        shift=shift,
        by=by,
        confidence=search.confidence,
        pos_label=search.pos_label,
    )
