"""How the linear estimators validate, choose a method, and store what it found."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._data.alignment import check_indexes
from ..._data.exposure import as_rates, note_exposure
from ..._data.groups import warn_if_too_fine
from ..._data.targets import require_two_classes
from ..._data.tensors import TensorMatrix, to_host
from ..._errors import InputError
from ..._losses import has_log_link
from ..._losses.base import Loss
from ..._penalties import Penalty
from ..._shifts.base import Shift
from ..._shifts.text import resolve_shift
from ..._solvers.data import Held, LocalData, is_dask
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.linear.rows import Part, linear_scores
from ..._solvers.sample import Sample
from ..._spelling import option
from ..._typing import Floats, Labels, Matrix
from ..._validation import check_count, check_number, check_weights
from .default_alpha import default_alpha
from .diagnosis import diagnose
from .signs import check_signs
from .training_set import FEATURES, Summary, require_finite, training_set

_COLUMNS = ("n_features_in_", "feature_names_in_")


class RobustLinear(BaseEstimator):
    """What the linear classifier and regressor share."""

    # Routed pipelines and searches hand over the groups without a call to set_fit_request.
    __metadata_request__fit: ClassVar = {"sample_group": True, "exposure": True}

    shift: Shift | str
    by: str
    loss: Loss | str
    alpha: Any
    l1_ratio: float
    signs: Any
    fit_intercept: bool
    tol: float
    max_iter: int
    warm_start: bool
    random_state: Any
    coef_: Floats
    intercept_: Any
    _takes_dask: ClassVar[bool] = True
    _takes_tensors: ClassVar[bool] = True

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sample_group: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix, data frame, tensor or Dask collection
            The features, of shape (n_samples, n_features). They need no scaling, though ``alpha``
            acts on them as given.
        y : array of shape (n_samples,)
            The labels or targets.
        sample_weight : array of shape (n_samples,), optional
            A weight counts as that many copies of the row, in the observed mix too.
        sample_group : array or data frame, optional
            One label per row, or several columns, which are crossed. It is no feature, and is not
            needed to predict.
        exposure : array of shape (n_samples,), optional
            For regression, the years or other units over which each target was collected. The
            model learns the rate y/exposure, and each row counts in proportion to its exposure.
        """
        self._fit_each([self], X, y, sample_weight, sample_group, exposure)
        return self

    def _fit_each(
        self, models: list[Self], X: Any, y: Any, weights: Any, group: Any, exposure: Any
    ) -> None:
        """Fit ``models``, which differ from this one in ``alpha`` alone, to the same rows."""
        classification = is_classifier(self)
        rows = None
        shift, by = resolve_shift(
            self.shift, self.by, classification=classification, has_groups=group is not None
        )
        if is_dask(X):
            if not self._takes_dask:
                raise InputError("This model needs its rows in memory. Pass X.compute().")
            from .partitioned import partition

            partitions = partition(
                X, y, weights, group, exposure, shift, by, classification=classification
            )
            validate_data(self, partitions.header, skip_check_array=True)
            summary = partitions.summary
        else:
            check_indexes(X=X, y=y, sample_weight=weights, sample_group=group, exposure=exposure)
            y, weights, group, exposure = map(to_host, (y, weights, group, exposure))
            X, y = self._checked(X, y, on_device=self._takes_tensors and shift.takes_tensors)
            weights = check_weights(weights, len(y))
            y, weights = as_rates(y, weights, exposure, classification=classification)
            rows = training_set(X, y, weights, group, by, classification=classification)
            summary = Summary.of(rows)
        if summary.groups is not None and "group" in by:
            warn_if_too_fine(len(summary.groups), int(summary.sizes.sum()))
        loss, settings = self._task(summary, shift)
        alphas = [model.alpha for model in models]
        if not classification and isinstance(alphas[0], str) and alphas == ["auto"]:
            if rows is None:
                alphas = [default_alpha(partitions.data, partitions.parts, loss)]
            else:
                alphas = [default_alpha(LocalData(), Held([Part.of(rows)]), loss)]
        alphas = [check_number(alpha, "alpha") for alpha in alphas]
        path = [replace(settings, penalty=replace(settings.penalty, alpha=a)) for a in alphas]
        if rows is None:
            fits = partitions.fit_linear(loss, path)
        else:
            loss.check_targets(rows.y)
            rows = self._with_features(rows)
            located = shift.on_columns(getattr(self, "feature_names_in_", None))
            fits = located.fit_linear(rows, loss, path)
        columns = {name: getattr(self, name) for name in _COLUMNS if hasattr(self, name)}
        for model, fit, settings in zip(models, fits, path, strict=True):
            model._store(fit, summary, rows)
            note_exposure(model, exposure)
            for name, value in {"shift_": shift, "by_": by, **columns, **fit.extras}.items():
                setattr(model, name, value)
            # The strong end of a lasso path is meant to be empty.
            if len(models) == 1 or fit.coef.any() or not self.l1_ratio:
                diagnose(fit, summary, rows, loss=loss, shift=shift, by=by, settings=settings)

    def _checked(self, X: Any, y: Any, *, on_device: bool) -> tuple[Matrix, Labels]:
        """The training rows as scikit-learn validates them. A tensor may stay ``on_device``."""
        matrix = TensorMatrix.of(X) if on_device else None
        if matrix is None:
            X, y = validate_data(self, to_host(X), y, ensure_all_finite=False, **FEATURES)
            require_finite(X, type(self).__name__)
            return X, y
        _, y = validate_data(self, _outline(matrix), y, ensure_all_finite=False)
        return matrix, y

    def _loss(self, classes: Labels | None) -> Loss:
        raise NotImplementedError

    def _with_features(self, rows: Sample) -> Sample:
        """The rows with the features that the coefficients multiply."""
        return rows

    def _penalty(self, shift: Shift, loss: Loss) -> Penalty:
        """The penalty, but for its strength."""
        l1_ratio = check_number(self.l1_ratio, "l1_ratio", high=1.0)
        penalty = Penalty(0.0, l1_ratio, check_signs(self.signs, self))
        if penalty.signs is not None and loss.n_scores > 1:
            raise InputError(
                "signs means nothing with more than two classes, whose scores count only through "
                "their differences. Wrap the classifier in OneVsRestClassifier."
            )
        if (l1_ratio or penalty.signs is not None) and not shift.takes_sparse_penalty:
            raise InputError(
                f"{option('shift', str(shift))} takes a ridge penalty only. Leave out l1_ratio and "
                "signs, or use a shift of the mix such as 'kl:0.5'."
            )
        return penalty

    def _task(self, summary: Summary, shift: Shift) -> tuple[Loss, Settings]:
        """Check the options, and return the loss and the solver's settings."""
        require_two_classes(summary.classes)
        for name in ("fit_intercept", "warm_start"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"{name}={value!r} is not valid. Pass True or False.")
        loss = self._loss(summary.classes)
        start = None
        if self.warm_start and hasattr(self, "coef_"):
            coef = np.atleast_2d(self.coef_)
            if coef.shape == (loss.n_scores, self.n_features_in_):
                start = coef, np.atleast_1d(self.intercept_)
        return loss, Settings(
            penalty=self._penalty(shift, loss),
            fit_intercept=bool(self.fit_intercept),
            tol=check_number(self.tol, "tol", high=1.0, exclusive=True),
            max_iter=check_count(self.max_iter, "max_iter"),
            start=start,
            random_state=self.random_state,
        )

    def _forget_fit(self) -> None:
        """Delete the fitted attributes, since a fit under another shift may have left its own."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _store(self, fit: LinearFit, summary: Summary, rows: Sample | None) -> None:
        self._forget_fit()
        if summary.classes is None:
            self.coef_, self.intercept_ = fit.coef[0].copy(), float(fit.intercept[0])
        else:
            self.coef_, self.intercept_ = fit.coef.copy(), fit.intercept
            self.classes_ = summary.classes
        self.objective_ = float(fit.objective)
        self.optimality_gap_ = float(fit.gap)
        self.n_iter_ = fit.n_iter
        self.groups_ = summary.groups
        self.group_losses_ = fit.group_losses
        self.worst_case_probabilities_ = fit.probabilities

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self, "intercept_")
        matrix: Matrix = TensorMatrix.of(X)
        if matrix is None:
            matrix = validate_data(self, to_host(X), reset=False, **FEATURES)
        else:
            validate_data(self, _outline(matrix), reset=False, ensure_all_finite=False)
        return linear_scores(matrix, self.coef_, self.intercept_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.positive_only = has_log_link(self.loss)
        return tags


def _outline(matrix: TensorMatrix) -> Floats:
    """An array of the same shape that takes no memory."""
    return np.broadcast_to(0.0, matrix.shape)
