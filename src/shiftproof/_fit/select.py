"""Choose among robust, plain and reweighted models by their pooled held-out worst case."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state

from .. import _progress
from .._audit.out_of_fold import fit_keyword
from .._data.exposure import as_rates, note_exposure
from .._data.folds import Splits
from .._data.rows import Rows
from .._errors import InputError
from .._estimators.boosting.learner import BoostingLearner
from .._estimators.holdout import default_fold_count
from .._estimators.learner import EstimatorLearner, Learner
from .._estimators.linear.learner import ALPHAS, LinearLearner
from .._estimators.linear.models import RobustClassifier, RobustRegressor
from .._estimators.meta.models import hardened
from .._estimators.search import Result, Validation, encode_features, search
from .._estimators.training_data import TrainingData, training_data
from .._losses import as_measure, make_loss
from .._losses.measure import Measure
from .._shifts.base import Shift
from .._spelling import option
from .._validation import check_choice, check_number
from .scorers import OffsetScorer, TransportScorer, WorstCaseScorer
from .selection import Candidate, Selection

# Groups whose mix is this close to even, in total variation, gain nothing from reweighting.
_NEARLY_EVEN = 0.05
# A class whose share in a fold is off by this fraction moves that fold's scores off the others'.
_OTHER_MIX = 0.2


@dataclass(frozen=True, kw_only=True)
class Search:
    """The options of `select_model`. ``refit`` trains the winner, if not on the rows given."""

    classification: bool
    linear_encoder: Any
    tree_encoder: Any
    shift: Shift | str
    by: str
    learner: str | Sequence[Any]
    loss: Measure | str = "auto"
    alpha: float | None
    random_state: Any
    refit: Callable[[Result], Any] | None = None

    @property
    def measure(self) -> Measure:
        """The loss that judges, and in a regression also trains."""
        default = as_measure("auto", classification=self.classification)
        if self.loss in ("auto", default, str(default)):
            return default
        if self.classification:
            raise InputError(
                f"{option('loss', str(self.loss))} is not taken here: classifiers are chosen by "
                "their error rate. Leave it out, or use the automatic estimator."
            )
        return make_loss(self.loss)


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
    learner : {"auto", "linear", "boosting"} or list, default="auto"
        A list may hold those names, scikit-learn estimators and `Learner` objects. Your own take X
        as it is, and are trained plainly and with equal group weights. An estimator that takes
        ``sample_weight`` is also trained robustly, as `RobustMetaClassifier` does.
    loss : str or Loss, default="auto"
        For regression, any of `RobustRegressor`'s, to train and judge by. "auto" is squared error.
    exposure : array of shape (n_samples,), optional
        As in `RobustRegressor.fit`.
    alpha : float, optional
        The linear models' penalty. By default each takes the best power of ten from 1 to 1e-6,
        which suits standardised features.
    cv : int, splitter or iterable of splits, optional
        By default folds stratified by group and class: five up to 3,000 rows, and then three, of
        which large data uses only as many as it takes to hold out 6,000 rows and 20 of each group.
    groups, time : array of shape (n_samples,), optional
        Hold out whole groups, or validate forward in time, as in `cross_val_audit`.
    sample_unit : array of shape (n_samples,), optional
        Rows that belong together, such as one patient's visits. They are held out as one.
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
    y, sample_weight = as_rates(y, sample_weight, exposure, classification=classification)
    labels = {"sample_group": sample_group, "groups": groups, "time": time}
    rows = Rows.checked(X, y, sample_weight, sample_unit=sample_unit, **labels)
    options = Search(
        classification=classification,
        linear_encoder=linear_encoder,
        tree_encoder=tree_encoder,
        shift=shift,
        by=by,
        learner=learner,
        loss=loss,
        alpha=alpha,
        random_state=random_state,
    )
    selection = select_rows(options, rows, cv, progress=progress)
    if exposure is not None:
        note_exposure(selection.model, exposure)
    return selection


def select_rows(
    options: Search, given: Rows, cv: Any, *, like: Candidate | None = None, progress: bool = False
) -> Selection:
    """`select_model` for checked rows. With ``like``, only that way of training is tried."""
    data = training_data(
        given,
        shift=options.shift,
        by=options.by,
        classification=options.classification,
        only_reweighting="learner='boosting'" if options.learner == "boosting" else None,
    )
    if options.linear_encoder is not None and data.shift.names_columns:
        raise InputError(
            f"Each fold encodes the table anew, which loses the columns of '{data.shift}'. Use "
            "RobustAutoClassifier or RobustAutoRegressor, as the command fit does by default."
        )
    data = replace(data, shift=data.shift.on_columns(getattr(given.X, "columns", None)))
    alpha = options.alpha if like is None else like.alpha
    alphas = ALPHAS if alpha is None else (check_number(alpha, "alpha"),)
    random = check_random_state(options.random_state)
    splits = data.splits(cv, n_splits=default_fold_count(len(data.kept)), random_state=random)
    seed = int(random.randint(2**30))
    rows = data.rows()
    notes: list[str] = []
    kinds = _kinds(options.learner, data, rows.X if options.linear_encoder is None else None, notes)
    trainings = _trainings(data, notes)
    encoders: dict[object, Any] = {
        "linear": options.linear_encoder,
        "boosting": options.tree_encoder,
    }
    scorers = _scorers(data, splits, options.linear_encoder, options.measure)
    if like is not None:
        trainings = [like.training]
        scorers = [scorers[like.offsets]]
    # A linear model's scores may be nearly flat, and then its intercept alone sets every decision.
    linear_scorers = scorers
    if "linear" in kinds and len(scorers) > 1 and not _same_class_mix(data, splits):
        linear_scorers = scorers[:1]
        notes.append(
            "Tuned thresholds were left out for linear models: the folds trained on another mix of "
            "classes than the whole table has, so their thresholds would not suit the final model."
        )

    tried: list[tuple[Candidate, Result]] = []
    steps = len(kinds) * len(trainings) + 1
    bar = _progress.progress("Comparing models", steps) if progress else nullcontext(lambda: None)
    with bar as advance:
        for kind in kinds:
            plain = Validation.of(rows, splits, encoders.get(kind))
            for training in trainings:
                if trained := _learner(kind, training, data, options.loss, alphas, seed):
                    balance = training == "reweighted"
                    validation = plain.weighted(data.balanced_weights()) if balance else plain
                    judges = linear_scorers if kind == "linear" else scorers
                    results = search(trained, validation, judges)
                    tried += [(_candidate(each, training), each) for each in results]
                advance()
        # The sort is stable, so a tie goes to the simpler candidate, which was tried first.
        tried.sort(key=lambda pair: pair[0].worst_case_risk)
        refit = options.refit if options.refit and like is None else Result.refit
        model = refit(tried[0][1])
    scorer = scorers[0]
    return Selection(
        model,
        tuple(candidate for candidate, _ in tried),
        data.shift,
        data.by,
        str(scorer.loss),
        None if scorer.groups is None else scorer.groups.labels,
        len(np.unique(scorer.rows)),
        tuple(notes),
    )


def _kinds(learner: Any, data: TrainingData, raw: Any, notes: list[str]) -> list[str | Learner]:
    """The learners to compare. ``raw`` is X if linear models would take it as it is."""
    if isinstance(learner, list | tuple) and learner:
        return [kind for each in learner for kind in _kinds(each, data, raw, notes)]
    if hasattr(learner, "fit"):
        data.reweighting(f"learner={learner!r:.60}")
        return [learner if isinstance(learner, Learner) else EstimatorLearner(learner)]
    if check_choice(learner, "learner", ("auto", "linear", "boosting")) == "boosting":
        return [learner]
    only_linear = learner == "linear" or not data.shift.reweights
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


def _learner(
    kind: str | Learner,
    training: str,
    data: TrainingData,
    loss: Measure | str,
    alphas: Sequence[float],
    seed: int,
) -> Learner | None:
    """The learner of this kind for this way of training, if there is one."""
    own: dict[str, Any] = {} if loss == "auto" or data.classes is not None else {"loss": loss}
    if isinstance(kind, Learner):
        return _robust_form(kind, data, seed, **own) if training == "robust" else kind
    if kind == "boosting":
        return BoostingLearner(data, training, seed, **own)
    family = RobustRegressor if data.classes is None else RobustClassifier
    if training == "robust":
        estimator = family(data.shift, by=data.by, random_state=seed, **own)
    else:
        estimator = family("kl:0", by="sample" if data.classes is None else "class", **own)
    return LinearLearner(estimator, alphas, always_tried=4, tol=1e-4)


def _robust_form(learner: Learner, data: TrainingData, seed: int, **options: Any) -> Learner | None:
    """A user's estimator inside the meta-estimator, if it takes weights and has no shift itself."""
    if not isinstance(learner, EstimatorLearner) or hasattr(learner.estimator, "shift"):
        return None
    if fit_keyword(learner.estimator, "sample_weight") is None:
        return None
    meta = hardened(learner.estimator, data.shift, by=data.by, random_state=seed, **options)
    robust = EstimatorLearner(meta)
    robust.name = learner.name
    return robust


def _scorers(
    data: TrainingData, splits: Splits, encoder: Any, loss: Measure
) -> list[WorstCaseScorer]:
    if data.shift.needs_model:
        return [TransportScorer(data, splits, loss)]
    if data.shift.needs_features:
        rows = data.rows() if encoder is None else encode_features(encoder, data.rows())[1]
        return [WorstCaseScorer(data, splits, loss, check_array(rows.X, accept_sparse="csr"))]
    if data.classes is None:
        return [WorstCaseScorer(data, splits, loss)]
    return [WorstCaseScorer(data, splits, loss), OffsetScorer(data, splits, loss)]


def _same_class_mix(data: TrainingData, splits: Splits) -> bool:
    """Whether each fold trains on about the class shares of all rows, as shuffled folds do."""
    counts = np.bincount(data.target)
    for train, _ in splits:
        expected = counts * len(train) / counts.sum()
        gap = np.abs(np.bincount(data.target[train], minlength=len(counts)) - expected)
        if (gap > np.maximum(_OTHER_MIX * expected, 3 * np.sqrt(expected))).any():
            return False
    return True


def _candidate(result: Result, training: str) -> Candidate:
    offsets = isinstance(result.scorer, OffsetScorer)
    alpha = result.trial.setting if isinstance(result.learner, LinearLearner) else None
    return Candidate(result.learner.name, training, offsets, alpha, *result.risks)


def _trainings(data: TrainingData, notes: list[str]) -> list[str]:
    """The ways of training that would give different models."""
    trainings = ["plain"]
    if data.groups is not None:
        shares = data.groups.shares(data.weights)
        total_variation = np.abs(shares - 1 / len(shares)).sum() / 2
        if total_variation > _NEARLY_EVEN or shares.min() < shares.max() / 2:
            trainings.append("reweighted")
        else:
            notes.append("Reweighting was left out: the groups are of nearly equal size.")
    if not data.shift.is_plain:
        trainings.append("robust")
    return trainings
