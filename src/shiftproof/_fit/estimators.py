"""The estimators that choose, blend and judge their own learners."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from .._audit.report import AuditReport
from .._audit.saved import SavedAudit
from .._data.exposure import as_rates, as_totals, check_exposure, note_exposure
from .._data.rows import Rows
from .._estimators.boosting.features import as_table
from .._estimators.holdout import separate_test_set
from .._estimators.partitionwise import PartitionScoreMixin, by_partition
from .._features.encoder import TableEncoder
from .._losses import has_log_link
from .._losses.base import Loss
from .._losses.measure import Measure
from .._model.intervals.mixin import CoverageMixin
from .._shifts.base import Shift
from .._solvers.data import is_dask
from .._typing import Floats, Labels
from .figures import out_of_fold
from .setup import Setup, set_up
from .training import Outcome, train
from .uncertainty import calibrate_coverage, drift_prior

if TYPE_CHECKING:
    from .._estimators.spread import Spread


class RobustAuto(CoverageMixin, BaseEstimator):
    """What the automatic classifier and regressor share."""

    __metadata_request__fit: ClassVar = {
        "sample_group": True,
        "exposure": True,
        "sample_unit": True,
    }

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
        """Validate the learners, blend them, and refit those that have weight.

        Parameters
        ----------
        X : data frame, array, sparse matrix or Dask collection of shape (n_samples, n_features)
            A frame may hold text, dates and gaps. Of a Dask collection, a sample is validated, as
            ``notes_`` then says, and all rows train the learners that it chose.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            Only the ratios matter. Rows of zero weight are dropped.
        sample_group : array or data frame, optional
            The groups whose mix may change. Several columns are crossed.
        groups : array of shape (n_samples,), optional
            Each row's domain, such as its hospital. Whole domains are held out.
        time : array of shape (n_samples,), optional
            Each row's date or period, as for `periods`. Later periods are held out, and the model
            predicts for the time that follows the last one.
        sample_unit : array of shape (n_samples,), optional
            Rows that belong together, such as one patient's visits. They are held out as one.
        exposure : array of shape (n_samples,), optional
            For regression, as in `RobustRegressor.fit`.
        """
        labels = {"sample_group": sample_group, "groups": groups, "time": time}
        labels["sample_unit"] = sample_unit
        if is_dask(X):
            from .._estimators.spread import sample_collections
            from .whole import check_options

            check_options(self)
            spread, rows = sample_collections(self, X, y, sample_weight, exposure, labels)
            fit_rows(self, rows, spread=spread)
            return self
        y, sample_weight = as_rates(y, sample_weight, exposure, classification=is_classifier(self))
        rows = Rows.checked(as_table(X), y, sample_weight, **labels)
        if exposure is not None:
            rows = replace(rows, exposure=check_exposure(exposure, len(rows)))
        fit_rows(self, rows)
        return self

    @property
    def report_(self) -> Any:
        """The audit on held-out rows. A loaded model has its figures, as a `SavedAudit`."""
        check_is_fitted(self)
        return vars(self).get("_report") or SavedAudit(self.figures_)

    @property
    def shuffled_report_(self) -> Any:
        """With environments, the audit on shuffled rows of those in training. Otherwise None."""
        check_is_fitted(self)
        saved = None if self.shuffled_figures_ is None else SavedAudit(self.shuffled_figures_)
        return vars(self).get("_shuffled_report") or saved

    @property
    def leaderboard_(self) -> pl.DataFrame:
        """The chosen blend, the other one, and each learner alone, with its weight in the blend."""
        check_is_fitted(self)
        columns = ("name", "weight", "proper_risk", "ordinary_risk", "worst_case_risk")
        table = {name: [getattr(each, name) for each in self.candidates_] for name in columns}
        return pl.DataFrame(table, schema_overrides={"weight": pl.Float64})

    @property
    def environments_(self) -> pl.DataFrame | None:
        """The ``rows`` and ``risk`` of each held-out ``environment``, if there are any."""
        check_is_fitted(self)
        return pl.DataFrame(self.environment_risks_) if self.environment_risks_ else None

    @property
    def encoder_(self) -> TableEncoder | None:
        """How each column is read. None if X was a sparse matrix."""
        check_is_fitted(self)
        encoder: TableEncoder | None = self.blend_.encoding.for_linear
        return encoder

    def for_refit(self) -> Self:
        """An unfitted copy for rows without environments.

        It keeps this model's shift, unless history sized that and no offsets were tuned for it.
        """
        check_is_fitted(self)
        guarded = hasattr(self, "decision_") and self.decision_.offsets.any()
        follows_history = self.shift == "auto" and self.forecast_ is not None
        shift = self.shift_ if guarded or not follows_history else "kl:0"
        fresh: Self = clone(self).set_params(shift=shift, by="auto", cv=None)
        return fresh

    def _for_coverage(self, X: Any) -> tuple[Any, Floats]:
        X = self._checked(X)
        return X, self.blend_.predict(X)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "blend_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.positive_only = has_log_link(self.loss)
        tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _predictions(self, X: Any) -> Floats:
        return self._for_coverage(X)[1]

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        X = as_table(X)
        # The encoder finds a frame's columns by name, whatever else the frame has.
        if not (hasattr(X, "columns") and hasattr(self, "feature_names_in_")):
            validate_data(self, X, skip_check_array=True, reset=False)
            X = X.to_numpy() if hasattr(X, "columns") else X
        return X


def fit_rows(
    model: RobustAuto, rows: Rows, test: Rows | None = None, spread: "Spread | None" = None
) -> tuple[Setup, Outcome]:
    """Fit ``model``, and also return what validation saw, which the model does not keep.

    With ``test``, the report is of those rows. With ``spread``, ``rows`` are a sample of those.
    """
    validate_data(model, rows.X, skip_check_array=True)
    setup = set_up(model, rows)
    refit = None
    if spread is not None:
        from .whole import Refit

        refit = Refit(setup.task, spread)
        note = spread.note(rows)
        setup = replace(setup, notes=(note, *setup.notes), cautions=(note, *setup.cautions))
    outcome = train(setup, refit)
    data, shuffled = setup.task.data, outcome.shuffled_report
    if data.classes is not None:
        model.classes_ = data.classes
        model.decision_ = outcome.decision
    model.shift_ = data.shift
    model.by_ = data.by
    note_exposure(model, rows.exposure)
    model.candidates_ = outcome.candidates
    model.forecast_ = outcome.forecast
    model.environment_risks_ = outcome.environments
    model.notes_ = outcome.notes
    with threadpool_limits(setup.task.threads):
        model.conformal_ = calibrate_coverage(setup, outcome.predictions)
        model.drift_prior_ = drift_prior(setup, outcome.predictions)
    model.blend_ = outcome.blend
    report = outcome.report if test is None else _test_report(model, setup, test)
    model._report = replace(report, notes=(*report.notes, *setup.cautions))
    model._shuffled_report = shuffled
    model.figures_ = model._report.to_dict()
    model.shuffled_figures_ = None if shuffled is None else shuffled.to_dict()
    return setup, outcome


def _test_report(model: RobustAuto, setup: Setup, test: Rows) -> AuditReport:
    rows = np.arange(len(test))
    predictions = model.blend_.predict(test.X)
    classes = setup.task.data.classes
    decisions = None if classes is None else model.decision_.decide(predictions)
    folds = separate_test_set(len(test))
    held_out = out_of_fold(rows, predictions, decisions, classes)
    points = setup.task.encoding.linear(test.X)
    return setup.terms.audit(test, folds, held_out, points, slices=True)


class RobustAutoClassifier(PartitionScoreMixin, ClassifierMixin, RobustAuto):
    """A blend of learners that is validated on whole periods or domains, and takes raw tables.

    Linear, kernel and boosted learners are validated once, and blended by their held-out Brier
    score. The probabilities are never tilted. Costs and the shift act on the
    decision alone, so ``predict`` need not be the class of the largest probability.

    Parameters
    ----------
    shift : Shift or str, default="auto"
        What may change. With ``time`` or ``groups``, "auto" takes the radius from how far the mix
        moved between them, and guards the decision only if that paid there. Without them it is
        ``kl:0.5``. A shift that you name is always guarded against.
    by : {"auto", "class", "group", "group_and_class", "sample"}, default="auto"
        Which rows shift together, as for `RobustClassifier`.
    loss : {"auto", "zero_one", "brier", "log_loss"}, default="auto"
        The loss of the figures; "auto" is the error rate. "log_loss" also weights the blend.
    cost : dict or array of shape (n_classes, n_classes), optional
        The cost of each kind of error, as in `audit`.
    learners : "auto" or list, default="auto"
        Any of "auto", "linear", "kernel" and "boosting", scikit-learn estimators and `Learner`
        objects. Your own are given X as it is.
    time_limit : float, optional
        Seconds. When they run short, the fit ends with the best model so far.
    alpha : float, optional
        The penalty of the linear learners. By default validation chooses it.
    cv : int, str, splitter or iterable of splits, optional
        As for `cross_val_audit`. By default the number of folds follows the size of the table.
    encoder : TableEncoder, optional
        Its options, such as ``missing``, say how a table is read.
    pos_label : optional
        The class of the report's recall and precision.
    confidence : float, default=0.95
        The level of the report's intervals.
    n_jobs : int, optional
        The cores to use. By default as many as OpenMP may.
    random_state : int or RandomState, default=0

    Attributes
    ----------
    report_ : AuditReport
        The same learners, weights and decision, judged on the rows that validation held out.
    shuffled_report_ : AuditReport or None
        Where whole environments were held out, the same for shuffled rows of the training ones.
    leaderboard_ : polars.DataFrame
    forecast_ : Forecast or None
        The risk to expect in the next period or domain.
    environments_ : polars.DataFrame or None
    coverage_guarantee_ : str
        What the coverage of `predict_set`, or a regressor's `predict_interval`, holds for.
    shift_, by_ : what "auto" chose.
    notes_ : tuple of str
        Why it chose so, and what a time limit left undone.
    classes_ : array

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = RobustAutoClassifier().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9, model.report_.ordinary_risk < 0.1
    (True, True)
    """

    def __init__(
        self,
        shift: Shift | str = "auto",
        *,
        by: str = "auto",
        loss: Measure | str = "auto",
        cost: Any = None,
        learners: Any = "auto",
        time_limit: float | None = None,
        alpha: float | None = None,
        cv: Any = None,
        encoder: TableEncoder | None = None,
        pos_label: Any = None,
        confidence: float = 0.95,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.shift = shift
        self.by = by
        self.loss = loss
        self.cost = cost
        self.learners = learners
        self.time_limit = time_limit
        self.alpha = alpha
        self.cv = cv
        self.encoder = encoder
        self.pos_label = pos_label
        self.confidence = confidence
        self.n_jobs = n_jobs
        self.random_state = random_state

    @by_partition
    def predict_proba(self, X: Any) -> Floats:
        """Calibrated class probabilities, whatever the shift and the costs."""
        return self._predictions(X)

    @by_partition
    def predict(self, X: Any) -> Labels:
        """The decision: the class of least expected cost, guarded against the shift."""
        probabilities = self._predictions(X)
        labels: Labels = self.classes_[self.decision_.decide(probabilities)]
        return labels


class RobustAutoRegressor(PartitionScoreMixin, RegressorMixin, RobustAuto):
    """A blend of learners that is validated on whole periods or domains, and takes raw tables.

    It shares the options and attributes of `RobustAutoClassifier` that do not concern classes.
    A regression's prediction is its decision. So under a shift that you name, or without ``time``
    and ``groups``, robust learners compete too, and the blend's worst case decides.

    Parameters
    ----------
    loss : str or Loss, default="auto"
        The loss that trains, blends and judges: any of `RobustRegressor`'s. "auto" is the squared
        error.

    Examples
    --------
    >>> import numpy as np
    >>> x, month = np.random.default_rng(0).random((600, 1)), np.arange(600) // 50
    >>> model = RobustAutoRegressor().fit(x, 10 * x[:, 0] + month, time=month)
    >>> bool(model.predict([[0.0]])[0] > 11)  # it follows the trend past the last month
    True
    """

    def __init__(
        self,
        shift: Shift | str = "auto",
        *,
        by: str = "auto",
        loss: Loss | str = "auto",
        learners: Any = "auto",
        time_limit: float | None = None,
        alpha: float | None = None,
        cv: Any = None,
        encoder: TableEncoder | None = None,
        confidence: float = 0.95,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.shift = shift
        self.by = by
        self.loss = loss
        self.learners = learners
        self.time_limit = time_limit
        self.alpha = alpha
        self.cv = cv
        self.encoder = encoder
        self.confidence = confidence
        self.n_jobs = n_jobs
        self.random_state = random_state

    @by_partition
    def predict(self, X: Any, *, exposure: Any = None) -> Floats:
        """The predicted targets over ``exposure``, or else per unit of it."""
        return as_totals(self._predictions(X), exposure)
