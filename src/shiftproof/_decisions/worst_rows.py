"""The rows to which a transport shift moves the data, for a fitted linear model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from .._data.alignment import check_indexes
from .._data.targets import label_rows
from .._errors import InputError
from .._losses import certified_loss
from .._shifts.base import Shift
from .._shifts.text import resolve_shift
from .._solvers.linear.rows import dense
from .._solvers.program.linear import judge_task
from .._solvers.sample import Sample
from .._typing import Floats, Indices, Labels
from .._validation import check_weights

_NEGLIGIBLE = 1e-12  # rows of less probability are left out


@dataclass(frozen=True, eq=False)
class WorstCaseRows:
    """The worst distribution under a shift that moves rows.

    Attributes
    ----------
    risk : float
        The worst-case mean of the training loss.
    X, y : ndarray
        The moved rows. One row may split into several, or vanish.
    probabilities : ndarray
        The mass of each.
    origins : ndarray
        The position of the given row from which each came.
    """

    risk: float
    X: Floats
    y: Labels
    probabilities: Floats
    origins: Indices


def worst_case_rows(
    model: Any,
    X: Any,
    y: Any,
    *,
    shift: Shift | str | None = None,
    sample_weight: Any = None,
    sample_group: Any = None,
) -> WorstCaseRows:
    """Find where a shift that moves rows would put them, to hurt a linear model most.

    Parameters
    ----------
    model : fitted RobustClassifier or RobustRegressor
        Trained under any shift. Its ``loss`` and ``by`` apply.
    X, y : array-like
        The rows to move, with every class that the model knows.
    shift : Wasserstein, OutlierWasserstein, MOT, Holistic or Composed, optional
        Or its text. By default the model's.
    sample_weight, sample_group : array-like, optional
        As in ``fit``.

    Examples
    --------
    >>> import shiftproof as sp
    >>> X, y = [[-1], [1], [-1], [1]], [-2, 0, 0, 2]
    >>> model = sp.RobustRegressor("wasserstein:0.1").fit(X, y)
    >>> sp.worst_case_rows(model, X, y).X.ravel().round(2)
    array([-0.89,  1.09, -1.09,  0.89])
    """
    if not hasattr(model, "shift_") or not hasattr(model, "coef_"):
        raise InputError(f"model={model!r} is not valid. Pass a fitted linear model of shiftproof.")
    classes = getattr(model, "classes_", None)
    chosen, by = resolve_shift(
        shift or getattr(model, "fitted_shift_", model.shift_),
        model.by,
        classification=classes is not None,
        has_groups=sample_group is not None,
    )
    check_indexes(X=X, y=y, sample_weight=sample_weight, sample_group=sample_group)
    X, y = validate_data(model, X, y, reset=False, accept_sparse="csr", dtype=np.float64)
    weights = check_weights(sample_weight, len(y))
    labelled, kept = label_rows(y, weights, sample_group, by, classification=classes is not None)
    if classes is not None and not np.array_equal(classes, np.asarray(labelled.classes)):
        raise InputError(f"y must hold each of the classes {classes.tolist()}, and no other.")
    origins = np.arange(len(y)) if kept is None else np.arange(len(y))[kept]
    rows = Sample(dense(X[origins]), labelled.y, labelled.weights, labelled.groups, classes)
    located = chosen.on_columns(getattr(model, "feature_names_in_", None))
    task = located.moving_task(rows, certified_loss(model, None)[1])
    found = judge_task(task, np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_))
    parts = []
    for (_, move), mass in zip(found.program.atoms, found.masses, strict=True):
        if move is None:
            raise InputError(
                f"The worst case under shift='{chosen}' is no finite set of rows. Pass a shift "
                "such as 'wasserstein:0.1'."
            )
        feature_steps, target_steps = move(mass)
        targets = y[origins] if classes is not None else rows.y + target_steps
        columns = rows.X + feature_steps, targets, mass, origins
        parts.append([column[mass > _NEGLIGIBLE] for column in columns])
    return WorstCaseRows(found.value, *map(np.concatenate, zip(*parts, strict=True)))
