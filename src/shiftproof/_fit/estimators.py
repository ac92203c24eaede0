"""The estimators that choose, blend and judge their own learners."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import polars as pl
from sklearn.base import clone, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data.exposure import as_rates
from .._data.labels import as_column
from .._data.outliers import refuse_sentinels
from .._data.rows import Rows
from .._estimators.boosting.features import as_table
from .._estimators.encoding import has_columns
from .._features.screening import refuse_spoilt_columns
from .._losses import has_log_link
from .._losses.base import Loss
from .._losses.measure import Measure
from .._model.estimator import ModelClassifier, ModelEstimator, ModelRegressor
from .._model.forecast import Forecast
from .._model.members import OwnModel
from .._shifts.base import Shift
from .._solvers.data import is_dask
from .._tables.frames import text_columns
from .._validation import check_vector
from .constraints import by_column
from .features import own_encoders
from .fitting import fit_rows
from .portfolio import split_learners
from .timing import find_time_column


class RobustAuto(ModelEstimator):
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
        time : str or array of shape (n_samples,), optional
            The column of X that holds each row's date or period, as for `periods`. Later periods
            are held out, and the model predicts each row for its own time. If you pass values
            that are not in X, it predicts for the next period unless it is given ``time`` too.
        sample_unit : array of shape (n_samples,), optional
            Rows that belong together, such as one patient's visits. They are held out as one.
        exposure : array of shape (n_samples,), optional
            For regression, as in `RobustRegressor.fit`.
        """
        column = find_time_column(X, time)
        time = time if column is None else X[column]
        labels = {"sample_group": sample_group, "groups": groups, "time": time}
        labels["sample_unit"] = sample_unit
        if is_dask(X):
            from .._cluster.spread import sample_collections
            from .whole import check_options

            check_options(self)
            spread, rows = sample_collections(self, X, y, sample_weight, exposure, labels)
            fit_rows(self, replace(rows, X=as_table(rows.X)), column, spread=spread)
            return self
        fit_rows(self, checked_rows(self, X, y, sample_weight, exposure, **labels), column)
        return self

    @property
    def shuffled_report_(self) -> Any:
        """With environments, the audit on shuffled rows of those in training. Otherwise None."""
        return vars(self).get("_shuffled_report") or self.card_.shuffled_figures

    @property
    def leaderboard_(self) -> pl.DataFrame:
        """The chosen blend, the other one, and each learner alone, with its weight in the blend."""
        columns = ("name", "weight", "proper_risk", "ordinary_risk", "worst_case_risk")
        table = {name: [getattr(each, name) for each in self.card_.candidates] for name in columns}
        return pl.DataFrame(table, schema_overrides={"weight": pl.Float64})

    @property
    def environments_(self) -> pl.DataFrame | None:
        """The ``rows`` and ``risk`` of each held-out ``environment``, if there are any."""
        return pl.DataFrame(list(self.card_.environments)) if self.card_.environments else None

    @property
    def forecast_(self) -> Forecast | None:
        return self.card_.forecast

    @property
    def shift_(self) -> Any:
        return self.card_.terms.shift

    @property
    def by_(self) -> str:
        return self.card_.terms.by

    @property
    def notes_(self) -> tuple[str, ...]:
        return self.card_.notes

    @property
    def estimators_(self) -> tuple[Any, ...]:
        members = self.model_.blend.members
        return tuple(each.estimator for each in members if isinstance(each, OwnModel))

    @property
    def encoder_(self) -> Any:
        """How each column is read. None if X was a sparse matrix."""
        return self.model_.blend.encoding.for_linear

    def for_refit(self) -> Self:
        """An unfitted copy for rows without environments, but for the time in its column.

        It keeps guarding against a shift that history sized, if this model does.
        """
        decision = self.model_.decision
        guarded = decision is not None and decision.offsets.any()
        shift = self.shift_ if guarded else self.shift
        fresh: Self = clone(self).set_params(shift=shift, by="auto", cv=None)
        if self.model_.blend.encoding.time_column is None:
            fresh.set_params(horizon=None, delay=None)
        if self.monotonic_cst is not None and hasattr(self, "feature_names_in_"):
            # The rows of a refit have only the columns that the model reads.
            signs = by_column(self.monotonic_cst, list(self.feature_names_in_))
            read = self.model_.blend.encoding.kinds
            fresh.set_params(monotonic_cst={name: signs[name] for name in signs if name in read})
        return fresh

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.positive_only = has_log_link(self.loss)
        tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        X = self._as_table(X)
        # The encoder finds a frame's columns by name, whatever else the frame has.
        if not (hasattr(X, "columns") and hasattr(self, "feature_names_in_")):
            validate_data(self, X, skip_check_array=True, reset=False)
            X = X.to_numpy() if hasattr(X, "columns") else X
        return X

    def _as_table(self, X: Any) -> Any:
        """X as a table, unless only the user's own parts read it: they may take a list of texts."""
        families, _ = split_learners(self.learners)
        needs_table = families and not own_encoders(self.encoder)
        return as_table(X) if needs_table or has_columns(X) else X


def checked_rows(
    estimator: RobustAuto, X: Any, y: Any, sample_weight: Any, exposure: Any, **labels: Any
) -> Rows:
    """The arguments of ``fit``, as rows in memory."""
    rates, weights = as_rates(y, sample_weight, exposure, classification=is_classifier(estimator))
    rows = Rows.checked(estimator._as_table(X), rates, weights, **labels)
    if not is_classifier(estimator):
        totals = check_vector(rows.y if exposure is None else as_column(y, "y"), "y")
        refuse_sentinels(totals[rows.weights > 0], "y")
    if split_learners(estimator.learners)[0] and not own_encoders(estimator.encoder):
        refuse_spoilt_columns(text_columns(rows.X), "make the column categorical")
    return rows.with_exposure(exposure)


class RobustAutoClassifier(ModelClassifier, RobustAuto):
    """A blend of learners that is validated on whole periods or domains, and takes raw tables.

    Linear, kernel and boosted learners are validated once, and blended by their held-out Brier
    score. The probabilities are never tilted. Costs and the shift act on the
    decision alone, so ``predict`` need not be the class of the largest probability.

    Parameters
    ----------
    shift : Shift or str, default="auto"
        What may change. A shift that you name is guarded against. "auto" only sizes the worst case
        that is reported: by how far the mix moved between periods or domains, and else as
        ``kl:0.5``. It guards the decision only if that clearly paid in held-out environments.
    by : {"auto", "class", "group", "group_and_class", "sample"}, default="auto"
        Which rows shift together, as for `RobustClassifier`.
    loss : {"auto", "zero_one", "brier", "log_loss"}, default="auto"
        The loss of the figures; "auto" is the error rate. "log_loss" also weights the blend.
    cost : dict or array of shape (n_classes, n_classes), optional
        The cost of each kind of error, as in `audit`.
    learners : "auto" or list, default="auto"
        Any of "auto", "linear", "kernel" and "boosting", scikit-learn estimators and `Learner`
        objects. Your own are given X as it is. "linear" alone gives one linear model, and no blend.
    horizon : str or float, optional
        With ``time``, how far past its last label the model will be used: a span such as "30d",
        "8w", "3mo" or "1y", or a number where the time is one. By default a third of the time
        that the labels span.
    delay : str or float, optional
        How long after a row's time its label is known. By default it is known at once.
    holidays : str, optional
        A country such as "US", or a part of one such as "AU-VIC", whose public holidays matter.
    monotonic_cst : dict or array of shape (n_features,), optional
        1 for a column of numbers with which the prediction may only rise, and -1 for one with
        which it may only fall. Of two classes, it is the probability of the positive one. Updates
        obey too, and ``notes_`` says what it cost, which takes a second validation.
    time_limit : float, optional
        Seconds. When they run short, the fit ends with the best model so far.
    alpha : float, optional
        The penalty of the linear learners. By default validation chooses it.
    cv : int, str, splitter or iterable of splits, optional
        As for `cross_val_audit`. By default the number of folds follows the size of the table.
    encoder : transformer or dict, optional
        What turns X into features. The options of a `TableEncoder`, such as ``missing``, say how
        a table is read. Any other transformer is learned inside each fold, so it may read the
        target. A dict has one for the ``"linear"`` and kernel learners, or for the ``"trees"``.
    pos_label : optional
        The positive class: that of the report's recall and precision, of ``monotonic_cst`` and
        of `explain`. Of two classes it is the second by default.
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
    estimators_ : tuple
        The fitted copies of your own learners that are in the blend.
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
        horizon: str | float | None = None,
        delay: str | float | None = None,
        holidays: str | None = None,
        monotonic_cst: Any = None,
        time_limit: float | None = None,
        alpha: float | None = None,
        cv: Any = None,
        encoder: Any = None,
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
        self.horizon = horizon
        self.delay = delay
        self.holidays = holidays
        self.monotonic_cst = monotonic_cst
        self.time_limit = time_limit
        self.alpha = alpha
        self.cv = cv
        self.encoder = encoder
        self.pos_label = pos_label
        self.confidence = confidence
        self.n_jobs = n_jobs
        self.random_state = random_state


class RobustAutoRegressor(ModelRegressor, RobustAuto):
    """A blend of learners that is validated on whole periods or domains, and takes raw tables.

    It shares the options and attributes of `RobustAutoClassifier` that do not concern classes.
    A regression's prediction is its decision. By default it is the mean, or whatever ``loss``
    asks for. Under a shift that you name, robust learners compete too, and the worst case decides.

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
    >>> model.predict([[0.0], [0.0]], time=[12, 14]).round().tolist()  # it follows the trend
    [12.0, 14.0]
    """

    def __init__(
        self,
        shift: Shift | str = "auto",
        *,
        by: str = "auto",
        loss: Loss | str = "auto",
        learners: Any = "auto",
        horizon: str | float | None = None,
        delay: str | float | None = None,
        holidays: str | None = None,
        monotonic_cst: Any = None,
        time_limit: float | None = None,
        alpha: float | None = None,
        cv: Any = None,
        encoder: Any = None,
        confidence: float = 0.95,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.shift = shift
        self.by = by
        self.loss = loss
        self.learners = learners
        self.horizon = horizon
        self.delay = delay
        self.holidays = holidays
        self.monotonic_cst = monotonic_cst
        self.time_limit = time_limit
        self.alpha = alpha
        self.cv = cv
        self.encoder = encoder
        self.confidence = confidence
        self.n_jobs = n_jobs
        self.random_state = random_state
