"""`select_model`: the automatic fit, guarded against a shift, with the comparison behind it."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from .._features.encoder import TableEncoder
from .._losses.measure import Measure
from .._progress import no_progress
from .._shifts.base import Shift
from .._shifts.text import resolve_shift
from .estimators import RobustAutoClassifier, RobustAutoRegressor, checked_rows
from .fitting import fit_rows
from .selection import Selection
from .timing import find_time_column


def select_model(
    X: Any,
    y: Any,
    *,
    classification: bool,
    sample_group: Any = None,
    sample_weight: Any = None,
    shift: Shift | str = "auto",
    by: str = "auto",
    learner: str | Sequence[Any] = "auto",
    loss: Measure | str = "auto",
    exposure: Any = None,
    alpha: float | None = None,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_unit: Any = None,
    linear_encoder: Any = None,
    tree_encoder: Any = None,
    random_state: Any = 0,
    progress: bool = False,
) -> Selection:
    """Fit the model with the lowest held-out worst case, and return it with all that was compared.

    This is the fit of `RobustAutoClassifier` or `RobustAutoRegressor`, always guarded against the
    shift. Where groups shift, learners are trained plainly, with equal group weights and robustly.

    Parameters
    ----------
    X, y, sample_group, sample_weight, exposure, groups, time, sample_unit
        As in `RobustAutoClassifier.fit`.
    classification : bool
        Whether ``y`` holds classes.
    shift, by
        As for `RobustClassifier`. Kernel and transport shifts have only a linear candidate.
    learner : {"auto", "linear", "kernel", "boosting"} or list, default="auto"
        A list may hold those names, scikit-learn estimators and `Learner` objects. Your own take X
        as it is. An estimator that takes ``sample_weight`` is trained robustly as
        `RobustMetaClassifier` does.
    loss, alpha, cv, random_state
        As for `RobustAutoClassifier` and `RobustAutoRegressor`.
    linear_encoder, tree_encoder : transformer, optional
        What turns X into each learner's features. It is cloned and learned inside the folds. By
        default it is a `TableEncoder`, and the trees share any other kind of ``linear_encoder``.
    progress : bool, default=False
        Whether to show a progress bar, if standard error is a terminal.

    Returns
    -------
    Selection
        ``model`` is the winner, fitted on all rows. Print it to see the comparison.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> older = X[:, 0] > 0.03
    >>> selection = select_model(X, y, classification=False, sample_group=older, learner="linear")
    >>> sorted({each.name for each in selection.candidates})
    ['plain constant', 'plain linear', 'reweighted linear', 'robust linear']
    """
    has_groups = sample_group is not None
    shift, by = resolve_shift(shift, by, classification=classification, has_groups=has_groups)
    encoders = {"linear": linear_encoder, "trees": tree_encoder}
    if tree_encoder is None and not isinstance(linear_encoder, TableEncoder):
        encoders["trees"] = linear_encoder
    family: Any = RobustAutoClassifier if classification else RobustAutoRegressor
    estimator = family(
        shift,
        by=by,
        loss=loss,
        learners=learner,
        alpha=alpha,
        cv=cv,
        encoder={name: each for name, each in encoders.items() if each is not None} or None,
        random_state=random_state,
    )
    column = find_time_column(X, time)
    time = time if column is None else X[column]
    labels = {"sample_group": sample_group, "groups": groups, "time": time}
    rows = checked_rows(estimator, X, y, sample_weight, exposure, sample_unit=sample_unit, **labels)
    with nullcontext() if progress else no_progress():
        selection, _ = fit_rows(estimator, rows, column)
    return selection
