"""Correct any fitted model with a few recent labelled rows."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtrit
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._audit.audit import audit
from .._audit.figures import Figures
from .._data.exposure import as_rates, check_exposure, require_exposure
from .._data.folds import Splits, make_folds
from .._data.groups import encode_columns
from .._data.labels import class_codes
from .._data.rows import Rows
from .._errors import InputError
from .._estimators.encoding import Encoding, try_encoding
from .._losses import as_measure, make_loss, regression_loss_of
from .._losses.base import Loss
from .._losses.classification import Logistic
from .._losses.measure import Brier
from .._model.decision import Decision
from .._model.drift import DriftPrior, ScoreProblem, noise_level
from .._model.estimator import ModelEstimator, as_model
from .._model.intervals.calibration import Conformal, HeldOutRows, calibrate
from .._model.members import own_columns
from .._model.model import Model
from .._shifts.text import as_shift
from .._tables.frames import as_frame
from .._tables.names import require_columns
from .._typing import Floats, Indices
from .._validation import check_vector
from . import refit
from .candidates import Chosen, Corrector, Matrices
from .estimators import Updated, UpdatedClassifier, UpdatedRegressor
from .result import Update

_FEWEST_ROWS = 3
_FOLDS = 5
# This many whole, non-negative targets are taken to be counts.
_FEWEST_COUNTS = 10
# The noise that training saw counts as this many new rows.
_PRIOR_ROWS = 30


def update(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    sample_group: Any = None,
    sample_unit: Any = None,
    exposure: Any = None,
    time: Any = None,
    columns: str | Sequence[str] = (),
    old: tuple[Any, ...] | None = None,
) -> Any:
    """Return a new model that is corrected by recent labelled rows. ``model`` is left as it is.

    A few rows move the level and slope of the model's scores, under a prior. For the automatic
    estimators it was learned from past periods or domains. More rows also change the effects of
    features, and add small trees. Each kind of change counts only as far as validation on the new
    rows supports it. Intervals and sets are calibrated anew on them.

    Parameters
    ----------
    model : fitted classifier or regressor
        It may have been updated before.
    X, y : array-like
        Rows that did not train it, drawn at random from those that it now meets.
    sample_weight, sample_group, sample_unit, exposure : array-like, optional
        As in `RobustAutoClassifier.fit`. The groups serve the report and the coverage by group.
    time : array-like, optional
        Each row's time, for a model that was given it beside X. Without it the rows are of the next
        period, and the new model predicts only for that.
    columns : str or list of str
        Columns of X, such as groups, that the model does not take but the correction may use. The
        new model then needs them.
    old : tuple of (X, y) or (X, y, sample_weight), optional
        The rows that trained the model. With 100 new rows or more, a refit on both competes too.

    Returns
    -------
    UpdatedClassifier or UpdatedRegressor
        Print its ``update_`` to see what changed.

    Examples
    --------
    >>> import numpy as np, shiftproof as sp
    >>> from sklearn.linear_model import LinearRegression
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 250, 1))
    >>> model = LinearRegression().fit(X[:200], X[:200, 0])
    >>> better = sp.update(model, X[200:], X[200:, 0] + 3 + noise[200:, 0] / 4)
    >>> round(float(better.predict([[0.0]])[0])), better.update_.expected_gain > 0.9
    (3, True)
    """
    try:
        check_is_fitted(model)
    except (NotFittedError, TypeError) as error:
        raise InputError(f"model={model!r:.60} is not a fitted estimator. Fit it first.") from error
    require_exposure(model, exposure)
    names = getattr(model, "feature_names_in_", None)
    if names is not None and isinstance(X, np.ndarray) and X.shape[1:] == (len(names),):
        X = pl.DataFrame(X, schema=list(names), orient="row")
    y, sample_weight = as_rates(y, sample_weight, exposure, classification=is_classifier(model))
    labels = {"sample_group": sample_group, "sample_unit": sample_unit, "time": time}
    rows = Rows.checked(X, y, sample_weight, **labels)
    if exposure is not None:
        rows = replace(rows, exposure=check_exposure(exposure, len(rows)))
    if rows.sample_weight is not None:
        rows = rows.take(np.flatnonzero(rows.sample_weight))
    if len(rows) < _FEWEST_ROWS:
        raise InputError(f"An update takes at least {_FEWEST_ROWS} labelled rows, not {len(rows)}.")
    extra = [columns] if isinstance(columns, str) else list(columns)
    return _Updating(model, rows, extra).run(None if old is None else Rows.checked(*old))


class _Updating:
    """One update of ``estimator`` by ``rows``. ``new`` starts as a model that changes nothing."""

    def __init__(self, estimator: Any, rows: Rows, extra: list[str]) -> None:
        self.new = _unchanged(estimator)
        self.model: Model = self.new.model_
        self.dated = self.new._dated(rows.X, rows.time)
        self.rows = replace(rows, X=self.new._checked(rows.X), time=None)
        if rows.time is None:
            self.model = _for_next_period(self.model)
        self.readable = self._readable(extra)
        if (classes := self.model.classes) is not None:
            self.loss: Loss = make_loss(Logistic(), n_classes=len(classes))
            self.target: Any = class_codes(rows.y, classes)
        else:
            # The model's own loss keeps a median or a quantile what it is.
            self.loss = regression_loss_of(estimator)
            self.target = self.loss.check_targets(check_vector(rows.y, "y"))
        self.weights = np.ones(len(rows)) if rows.sample_weight is None else rows.sample_weight
        self.old_decisions = estimator.predict(own_columns(estimator, rows.X))

    def run(self, old: Rows | None) -> Updated:
        new, model, rows = self.new, self.model, self.rows
        scores = model.scores(self.dated)
        prior = model.card.drift_prior
        noise = noise_level(self.loss, scores, self.target, self.weights)
        # A few rows of a skewed target mostly lack its large values, and so look too quiet.
        dispersion = None if noise is None else max(noise, _pooled_noise(prior, noise, len(rows)))
        problem = ScoreProblem.of(self.loss, scores, self.target, self.weights, dispersion)
        encoding = try_encoding(self.readable)
        matrices = None
        if encoding is not None:
            matrices = Matrices(encoding.linear(self.readable), encoding.trees(self.readable))
        splits = self._splits()
        chosen = Corrector(problem, prior, encoding, matrices).choose(splits)
        judged = np.arange(len(rows))
        notes = []
        refitted = None
        if old is not None and len(rows) < refit.FEWEST_ROWS:
            notes.append(f"The old rows were not used: a refit takes {refit.FEWEST_ROWS} new ones.")
        elif old is not None:
            split = refit.trial_split(model, self.dated, splits)
            refitted = refit.try_refit(new.estimator_, old, rows, problem, chosen.scores, split)
            if refitted is None:
                notes.append("A refit on the old and new rows was tried, and did no better.")
        if refitted is None:
            model = replace(model, corrections=(*model.corrections, chosen.correction))
        else:
            new.estimator_ = refitted.model
            model = replace(model, blend=as_model(refitted.model).blend, corrections=())
            judged = refitted.held_out
            chosen = replace(chosen, kinds={"refit with the old rows": 1.0}, scores=refitted.scores)
        predictions = self._predictions(chosen.scores)
        decisions = None
        if model.decision is not None:
            decision = _with_smaller_offsets(model.decision, chosen.scores - scores[:, judged])
            if decision.always is not None:
                free = replace(decision, always=None)
                decision = min(
                    decision, free, key=lambda each: self._cost(each, judged, predictions)
                )
            model = replace(model, decision=decision)
            decisions = decision.decide(predictions)
        # The earlier forecast and figures do not describe the corrected model.
        card = replace(
            model.card,
            per_exposure=rows.exposure is not None,
            figures=self._figures(judged, predictions, decisions),
            shuffled_figures=None,
            forecast=None,
        )
        intervals = self._calibrated(judged, predictions, encoding, matrices)
        new.model_ = replace(model, intervals=intervals, card=card)
        uncorrected = self._predictions(scores[:, judged])
        new.update_ = self._result(judged, uncorrected, predictions, decisions, chosen, notes)
        return new

    def _cost(self, decision: Decision, judged: Indices, probabilities: Floats) -> float:
        costs = decision.row_costs(decision.decide(probabilities), self.target[judged])
        return float(self.weights[judged] @ costs)

    def _readable(self, extra: list[str]) -> Any:
        """What a correction may read: the model's columns, and the ``extra`` ones."""
        X, new = self.rows.X, self.new
        names = getattr(new, "feature_names_in_", None)
        if names is None or not hasattr(X, "columns"):
            if extra:
                raise InputError("columns= needs a frame, and a model that was fitted on one.")
            return X
        frame = as_frame(X)
        wanted = list(dict.fromkeys([*names, *require_columns(frame.columns, extra)]))
        encoding = self.model.blend.encoding
        # A batch's trend in time would be followed for ever.
        unused = {*getattr(encoding.for_linear, "unused_columns_", ()), encoding.time_column}
        if encoding.for_linear is None and (encoding.time_column or encoding.words):
            unused |= set(names) - set(encoding.kinds)
        unused -= set(extra)
        new.feature_names_in_ = np.array(wanted, dtype=object)
        new.n_features_in_ = len(wanted)
        used = [name for name in wanted if name not in unused]
        return frame[require_columns(frame.columns, used)]

    def _splits(self) -> Splits:
        rows = replace(self.rows, sample_group=None)
        count = len(rows) if rows.units is None else len(np.unique(rows.units))
        if count < 2:
            raise InputError("All rows are one unit, or copies of one row. Pass more.")
        return make_folds(min(_FOLDS, count), rows, classification=is_classifier(self.new)).splits

    @property
    def _never_negative(self) -> bool:
        if is_classifier(self.new) or self.target.min() < 0:
            return False
        if self.loss.link == "log" or self.rows.exposure is not None:
            return True
        if self.model.intervals is not None:
            return self.model.intervals.floor == 0
        return len(self.target) >= _FEWEST_COUNTS and not (self.target % 1).any()

    def _predictions(self, scores: Floats) -> Floats:
        predictions = self.loss.predictions(scores)
        return np.maximum(predictions, 0.0) if self._never_negative else predictions

    def _calibrated(
        self,
        judged: Indices,
        predictions: Floats,
        encoding: Encoding | None,
        matrices: Matrices | None,
    ) -> Conformal:
        """New thresholds. The earlier ones remain for the levels that these rows cannot give."""
        rows, before = self.rows.take(judged), self.model.intervals
        groups = None if rows.sample_group is None else encode_columns(rows.sample_group, len(rows))
        held_out = HeldOutRows(
            predictions=predictions,
            target=self.target[judged],
            weights=self.weights[judged],
            exposure=rows.exposure,
            encoding=encoding,
            trees=None if matrices is None else matrices.trees[judged],
            groups=groups,
            never_negative=self._never_negative,
        )
        scale = None
        if before is not None and before.scale is not None:
            scale = before.scale, before.scale.of(rows.X, predictions)
        found = calibrate(held_out, scale)
        return found if before is None else found.completed_by(before)

    def _result(
        self,
        judged: Indices,
        before: Floats,
        after: Floats,
        decisions: Indices | None,
        chosen: Chosen,
        notes: list[str],
    ) -> Update:
        new, y, weights = self.new, self.target[judged], self.weights[judged]

        def mean(values: Any) -> float:
            return float(np.average(values, weights=weights))

        measure = Brier() if is_classifier(new) else self.loss
        old_losses, new_losses = measure.judge(before, y), measure.judge(after, y)
        gain = mean(old_losses - new_losses)
        error = np.linalg.norm(weights * (old_losses - new_losses - gain)) / weights.sum()
        margin = float(stdtrit(len(y) - 1, 0.975) * error)
        errors: list[float | None] = [None, None]
        means: list[float | None] = [None, None, None]
        if decisions is not None:
            wrong = np.asarray(self.old_decisions)[judged] != self.rows.y[judged]
            errors = [mean(wrong), mean(decisions != y)]
        if before.ndim == 1 or before.shape[1] == 2:
            means = [mean(p if p.ndim == 1 else p[:, 1]) for p in (before, after, y)]
        return Update(
            rows=len(self.rows),
            loss=str(measure),
            risk_before=mean(old_losses),
            risk_after=mean(new_losses),
            gain_interval=(gain - margin, gain + margin),
            error_before=errors[0],
            error_after=errors[1],
            changes=chosen.kinds,
            mean_before=means[0],
            mean_after=means[1],
            mean_observed=means[2],
            prior_environments=self.model.card.drift_prior.environments,
            notes=tuple(notes),
        )

    def _figures(self, judged: Indices, predictions: Floats, decisions: Indices | None) -> Figures:
        """The audit that later batches are held against, on the terms of the model's own."""
        model, rows = self.model, self.rows.take(judged)
        terms = model.card.terms
        reweights = terms.shift == "auto" or as_shift(terms.shift).reweights
        if not reweights or ("group" in terms.by and rows.sample_group is None):
            terms = replace(terms, shift="auto", by="auto")
        options: dict[str, Any] = {
            "sample_group": rows.sample_group,
            "sample_weight": rows.sample_weight,
        }
        options |= vars(terms)
        options["loss"] = self.loss
        if model.classes is None:
            report = audit(rows.y, predictions, **options)
        else:
            options |= {"labels": model.classes, "probabilities": predictions}
            options["loss"] = as_measure(terms.loss, classification=True)
            report = audit(rows.y, model.classes[decisions], **options)
        return Figures(replace(report, validation="validation on the rows of an update").to_dict())


def _unchanged(estimator: Any) -> Updated:
    """An updated model that predicts as ``estimator`` does."""
    if isinstance(estimator, Updated):
        return copy.copy(estimator)
    new = UpdatedClassifier() if is_classifier(estimator) else UpdatedRegressor()
    # A `Model` never changes. Refitting any other estimator would change this one too.
    is_ours = isinstance(estimator, ModelEstimator)
    new.estimator_ = copy.copy(estimator) if is_ours else copy.deepcopy(estimator)
    new.model_ = as_model(new.estimator_)
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(estimator, name):
            setattr(new, name, getattr(estimator, name))
    return new


def _for_next_period(model: Model) -> Model:
    """The model, unable to take a time beside X. Its trend would add to the correction's level."""
    encoding = model.blend.encoding
    if encoding.timeline is None or encoding.time_column is not None:
        return model
    encoding = replace(encoding, timeline=replace(encoding.timeline, unit="rank"))
    return replace(model, blend=replace(model.blend, encoding=encoding))


def _pooled_noise(prior: DriftPrior, noise: float, n_rows: int) -> float:
    """The noise of the new rows, averaged with that of training."""
    if prior.dispersion is None:
        return noise
    return (n_rows * noise + _PRIOR_ROWS * prior.dispersion) / (n_rows + _PRIOR_ROWS)


def _with_smaller_offsets(decision: Decision, change: Floats) -> Decision:
    """Shrink the decision's offsets by as far as the scores' ``change`` went in their direction.

    They guarded against a shift, and the corrected scores now hold that part of it.
    """
    moved = change.mean(axis=1)
    moved = np.r_[-moved, moved] / 2 if len(moved) == 1 else moved - moved.mean()
    size = decision.offsets @ decision.offsets
    share = np.clip(moved @ decision.offsets / size, 0.0, 1.0) if size else 0.0
    return replace(decision, offsets=(1 - share) * decision.offsets)
