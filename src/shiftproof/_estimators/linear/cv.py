"""Linear models whose penalty is chosen by pooled cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_X_y, validate_data

from ..._audit.audit import audit_outcomes
from ..._audit.out_of_fold import class_probabilities, row_counts
from ..._audit.outcomes import evaluate
from ..._data.alignment import check_indexes
from ..._data.exposure import as_rates, note_exposure
from ..._data.folds import make_folds
from ..._data.groups import encode, positions
from ..._data.rows import Rows
from ..._data.tensors import to_host
from ..._errors import InputError
from ..._losses import as_measure
from ..._losses.base import Loss
from ..._losses.measure import Measure
from ..._shifts.base import Shift
from ..._shifts.text import resolve_shift
from ..._typing import Floats, Indices
from ..._validation import check_vector, check_weights
from ..learner import Fold, Trial, search
from .base import RobustLinear
from .learner import LinearLearner
from .models import RobustClassifier, RobustRegressor
from .signs import check_signs
from .training_set import FEATURES

ALPHAS = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_SEARCH_PARAMETERS = ("alphas", "cv", "criterion", "n_jobs")


class PenaltySearch(RobustLinear):
    """What the classifier and the regressor share. Each names the model that it tunes."""

    _model: type[RobustLinear]
    alphas: Any
    cv: Any
    n_jobs: int | None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sample_group: Any = None,
        groups: Any = None,
        time: Any = None,
        sample_unit: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Choose ``alpha``, then fit on all rows.

        ``groups``, ``time`` and ``sample_unit`` go to the splitter, as in `cross_val_audit`. The
        other arguments are those of `RobustClassifier.fit`.
        """
        X, y, sample_weight, exposure = map(to_host, (X, y, sample_weight, exposure))
        alphas = check_vector(self.alphas, "alphas")
        if alphas.min() < 0:
            raise InputError(f"alphas holds {alphas.min():g}. Pass values that are not negative.")
        alphas = np.unique(alphas)[::-1]
        classification = is_classifier(self)
        shift, by = resolve_shift(
            self.shift, self.by, classification=classification, has_groups=sample_group is not None
        )
        labels = {
            "sample_group": to_host(sample_group),
            "groups": to_host(groups),
            "time": to_host(time),
            "sample_unit": to_host(sample_unit),
        }
        check_indexes(X=X, y=y, sample_weight=sample_weight, exposure=exposure, **labels)
        y, sample_weight = as_rates(y, sample_weight, exposure, classification=classification)
        features, y = check_X_y(X, y, ensure_min_samples=2, **FEATURES)
        rows = Rows.checked(features, y, sample_weight, **labels)
        folds = make_folds(
            self.cv, rows, classification=classification, random_state=self.random_state
        )
        held_out = np.concatenate([test for _, test in folds.splits])
        validate_data(self, X, skip_check_array=True)
        # The folds have no column names, so they get signs and the shift's columns by position.
        located = shift.on_columns(getattr(self, "feature_names_in_", None))
        unfitted = self._unfitted().set_params(signs=check_signs(self.signs, self))
        if shift.names_columns:
            unfitted.set_params(shift=located)
        parts = [Fold(*map(rows.take, split)) for split in folds.splits]
        scorer = self._scorer(parts, rows, held_out, located, by)
        learner = LinearLearner(unfitted, alphas.tolist(), n_jobs=self.n_jobs)
        best = search(learner, parts, scorer)
        final = learner.fit(replace(rows, X=X), best.trial.setting)  # X has the columns' names
        self._forget_fit()
        for name in (name for name in vars(final) if name.endswith("_")):
            setattr(self, name, getattr(final, name))
        note_exposure(self, exposure)
        self.shift_ = shift
        self.alpha_ = best.trial.setting
        self.alphas_ = alphas
        self.cv_risks_ = best.path
        self.validation_ = folds.description
        return self

    def _scorer(
        self, folds: Sequence[Fold], rows: Rows, held_out: Indices, shift: Shift, by: str
    ) -> Callable[[Trial], tuple[float, ...]]:
        """The worst case of a trial on the rows ``held_out``, and then its ordinary risk."""
        judged = rows.take(held_out)
        task = as_measure("auto", classification=is_classifier(self))

        def score(trial: Trial) -> tuple[float, ...]:
            pairs = zip(trial.models, folds, strict=True)
            losses = [self._losses(model, fold.test.X, fold.test.y) for model, fold in pairs]
            report = audit_outcomes(
                evaluate(judged.y, losses=np.concatenate(losses), loss=task),
                judged.sample_group if "group" in by else None,
                check_weights(judged.sample_weight, len(judged)),
                # A transport shift has no worst case without the model, so plain risk decides.
                shift="kl:0" if shift.needs_model else shift,
                by=by,
                X=judged.X if shift.needs_features else None,
                counts=row_counts(held_out),
            )
            # Risks that agree to nine digits count as tied.
            return float(f"{report.worst_case_risk:.9g}"), float(f"{report.ordinary_risk:.9g}")

        return score

    def _unfitted(self) -> Any:
        settings = self.get_params(deep=False)
        return self._model(**{k: settings[k] for k in settings.keys() - _SEARCH_PARAMETERS})

    def _losses(self, model: Any, X: Any, y: Any) -> Floats:
        raise NotImplementedError


class RobustClassifierCV(PenaltySearch, RobustClassifier):
    """A `RobustClassifier` whose ``alpha`` has the lowest worst case on held-out rows.

    Every row's out-of-fold loss is collected first and the worst case taken once, so a group
    smaller than the number of folds works. Parameters and attributes that are not listed are those
    of `RobustClassifier`.

    Parameters
    ----------
    alphas : array-like
        The penalties to try. Each fit starts from that of the next stronger one.
    cv : int, str, splitter, pairs of row indices, or boolean array
        As for `cross_val_audit`.
    criterion : {"zero_one", "log_loss", "brier"}
        The loss whose worst case decides.
    n_jobs : int, optional
        Folds to fit at once.
    random_state : int, RandomState or None
        Seeds the shuffle too.

    Attributes
    ----------
    alpha_ : float
        The chosen penalty.
    alphas_, cv_risks_ : ndarray
        The penalties, strongest first, and their held-out worst cases. The smallest is optimistic,
        having been chosen; `cross_val_audit` of this estimator is not.
    validation_ : str
        The scheme, in words.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> model = RobustClassifierCV(alphas=[100, 0.01]).fit(*load_wine(return_X_y=True))
    >>> model.alpha_
    0.01
    """

    _model = RobustClassifier

    def __init__(
        self,
        shift: Shift | str = "auto",
        *,
        by: str = "auto",
        loss: Loss | str = "log_loss",
        alphas: Any = ALPHAS,
        cv: Any = 5,
        criterion: Measure | str = "zero_one",
        l1_ratio: float = 0.0,
        signs: Any = None,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.shift = shift
        self.by = by
        self.loss = loss
        self.alphas = alphas
        self.cv = cv
        self.criterion = criterion
        self.l1_ratio = l1_ratio
        self.signs = signs
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _losses(self, model: Any, X: Any, y: Any) -> Floats:
        measure = as_measure(self.criterion, classification=True, name="criterion")
        classes = encode(np.concatenate([model.classes_, y]), "y").labels
        if measure.reads == "labels":
            return measure.judge(positions(model.predict(X), classes), positions(y, classes))
        if not hasattr(model, "predict_proba"):
            raise InputError(
                f"criterion={self.criterion!r} needs probabilities, which loss={self.loss!r} does "
                "not give. Use criterion='zero_one'."
            )
        return measure.judge(class_probabilities(model, X, classes), positions(y, classes))


class RobustRegressorCV(PenaltySearch, RobustRegressor):
    """A `RobustRegressor` whose ``alpha`` has the lowest worst case of its loss on held-out rows.

    The parameters and attributes are those of `RobustRegressor` and `RobustClassifierCV`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> RobustRegressorCV(alphas=[1, 1e-4]).fit(X, y, sample_group=X[:, 1] > 0).alpha_
    0.0001
    """

    _model = RobustRegressor

    def __init__(
        self,
        shift: Shift | str = "auto",
        *,
        by: str = "auto",
        loss: Loss | str = "squared_error",
        alphas: Any = ALPHAS,
        cv: Any = 5,
        epsilon: float = 1.35,
        quantile: float = 0.5,
        power: float = 1.5,
        l1_ratio: float = 0.0,
        signs: Any = None,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.shift = shift
        self.by = by
        self.loss = loss
        self.alphas = alphas
        self.cv = cv
        self.epsilon = epsilon
        self.quantile = quantile
        self.power = power
        self.l1_ratio = l1_ratio
        self.signs = signs
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _losses(self, model: Any, X: Any, y: Any) -> Floats:
        return self._loss(None).judge(model.predict(X), check_vector(y, "y"))
