"""Choose among robust, plain and reweighted models by their pooled held-out worst case."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, check_random_state, indexable

from .. import _progress
from .._data.arrays import count_rows, take
from .._errors import InputError
from .._estimators.supervision import Splits, Supervision, supervise
from .._shifts.base import Reweighting, Shift
from .._validation import check_choice, check_number
from .judge import Judge
from .result import Selection
from .trials import ALPHAS, BoostingTrials, Encoded, LinearTrials, Trial

# Up to this many rows get five folds, and more get three.
_SMALL = 3000
# Groups whose mix is this close to even, in total variation, gain nothing from reweighting.
_NEARLY_EVEN = 0.05


def select_model(
    X: Any,
    y: Any,
    *,
    classification: bool,
    sample_group: Any = None,
    sample_weight: Any = None,
    shift: Shift | str = "auto",
    by: str = "auto",
    learner: str = "auto",
    alpha: float | None = None,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
    linear_encoder: Any = None,
    tree_encoder: Any = None,
    random_state: Any = 0,
    progress: bool = False,
) -> Selection:
    """Fit the model with the lowest held-out worst case, which may well be a plain one.

    The candidates are linear models and boosted trees, each trained robustly, plainly and with
    equal group weights, and for classification each with and without tuned decision offsets. All
    see the same folds, and are judged by error or squared error, pooled over those folds.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    classification : bool
        Whether ``y`` holds classes.
    sample_group, sample_weight, shift, by
        As for `RobustClassifier`. Kernel and transport shifts have only linear candidates,
        and under a transport shift classifiers are judged by log loss.
    learner : {"auto", "linear", "boosting"}, default="auto"
    alpha : float, optional
        The linear models' penalty. By default each takes the best power of ten from 1 to 1e-6,
        which suits standardised features.
    cv : int, splitter or iterable of splits, optional
        By default folds stratified by group and class: five up to 3,000 rows, and then three, of
        which large data uses only as many as it takes to hold out 6,000 rows and 20 of each group.
    groups, time : array of shape (n_samples,), optional
        Hold out whole groups, or validate forward in time, as in `cross_val_audit`.
    linear_encoder, tree_encoder : transformer, optional
        What turns X into each learner's features. It is cloned and learned inside the folds.
    random_state : int or RandomState, default=0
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
    >>> selection = select_model(X, y, classification=False, sample_group=X[:, 0] > 0.03)
    >>> selection.best.learner, len(selection.candidates)
    ('linear', 6)
    """
    (X,) = indexable(X)
    data = supervise(
        y,
        sample_group,
        sample_weight,
        n_rows=count_rows(X) or len(X),
        shift=shift,
        by=by,
        classification=classification,
        only_reweighting="learner='boosting'" if learner == "boosting" else None,
    )
    alphas = ALPHAS if alpha is None else (check_number(alpha, "alpha"),)
    random = check_random_state(random_state)
    n_splits = 5 if len(data.kept) <= _SMALL else 3
    labels = {"groups": groups, "time": time, "sample_group": sample_group}
    splits = data.splits(cv, X, y, n_splits=n_splits, random_state=random, **labels)
    X, seed, notes = data.select(X), int(random.randint(2**30)), list[str]()
    learners = _learners(learner, data, None if linear_encoder is not None else X, notes)
    trainings = _trainings(data, notes)
    encoders = {"linear": linear_encoder, "boosting": tree_encoder}

    points = None
    if data.shift.kind == "kernel":
        points = check_array(_encode(linear_encoder, X, data.target)[1], accept_sparse="csr")
    judge, trials = Judge(data, splits, points), list[Trial]()
    steps = len(learners) * len(trainings) + 1
    bar = _progress.progress("Comparing models", steps) if progress else nullcontext(lambda: None)
    with bar as advance:
        for name in learners:
            folds = _encode_folds(encoders[name], X, data, splits)
            kept_groups = data.select(sample_group) if "group" in data.by else None
            run: Callable[[str], Iterator[Trial]] = (
                LinearTrials(judge, folds, alphas, kept_groups, seed)
                if name == "linear"
                else BoostingTrials(judge, folds, seed)
            )
            for training in trainings:
                trials.extend(run(training))
                advance()
        # The sort is stable, so a tie goes to the simpler candidate, which was tried first.
        trials.sort(key=lambda trial: trial.candidate.worst_case_risk)
        encoder, features = _encode(encoders[trials[0].candidate.learner], X, data.target)
        model = trials[0].refit(features)
    return Selection(
        model if encoder is None else Pipeline([("encoder", encoder), ("model", model)]),
        tuple(trial.candidate for trial in trials),
        data.shift,
        data.by,
        judge.loss,
        None if judge.groups is None else judge.groups.labels,
        len(np.unique(judge.rows)),
        tuple(notes),
    )


def _learners(learner: str, data: Supervision, raw: Any, notes: list[str]) -> list[str]:
    """``raw`` is X if linear models would take it as it is."""
    if check_choice(learner, "learner", ("auto", "linear", "boosting")) == "boosting":
        return [learner]
    only_linear = learner == "linear" or not isinstance(data.shift, Reweighting)
    try:
        if raw is not None:
            check_array(raw, accept_sparse="csr", dtype=(np.float64, np.float32))
    except (TypeError, ValueError) as error:
        advice = "X has text or gaps. Pass linear_encoder=shiftproof.TableEncoder()."
        if only_linear:
            raise InputError(f"Linear models need numbers, but {advice}") from error
        notes.append(f"Linear models were left out: {advice}")
        return ["boosting"]
    if only_linear and learner == "auto":
        notes.append(f"Trees were left out: they cannot train against {data.shift}.")
    return ["linear"] if only_linear else ["linear", "boosting"]


def _trainings(data: Supervision, notes: list[str]) -> list[str]:
    trainings = ["plain"]
    if data.groups is not None:
        shares = data.groups.shares(data.weights)
        if (
            np.abs(shares - 1 / len(shares)).sum() / 2 > _NEARLY_EVEN
            or shares.min() < shares.max() / 2
        ):
            trainings.append("reweighted")
        else:
            notes.append("Reweighting was left out: the groups are of nearly equal size.")
    if not (isinstance(data.shift, Reweighting) and data.shift.is_plain):
        trainings.append("robust")
    return trainings


def _encode(encoder: Any, X: Any, y: Any) -> tuple[Any, Any]:
    if encoder is None:
        return None, X
    fitted = clone(encoder)
    return fitted, fitted.fit_transform(X, y)


def _encode_folds(encoder: Any, X: Any, data: Supervision, splits: Splits) -> list[Encoded]:
    folds = []
    for train, test in splits:
        fitted, X_train = _encode(encoder, take(X, train), data.target[train])
        X_test = take(X, test) if fitted is None else fitted.transform(take(X, test))
        folds.append(Encoded(train, test, X_train, X_test))
    return folds
