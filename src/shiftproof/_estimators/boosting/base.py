"""What the boosting classifier and regressor share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._data.arrays import take
from ..._data.exposure import as_rates, note_exposure
from ..._data.folds import Splits
from ..._data.rows import Rows
from ..._losses import has_log_link
from ..._losses.base import Loss
from ..._shifts.base import Reweighting
from ..._solvers.data import is_dask
from ..._typing import Floats, Indices, Matrix
from ..._validation import check_choice, check_count, check_number
from ..adversary import HeldOutAdversary
from ..plan import plan_validation
from ..training_data import TRAININGS, TrainingData, training_data
from .features import as_table, categorical_positions, find_categories, to_matrix
from .growth import Growth
from .leaves import fold_into_leaves, stumps
from .parameters import check_parameters, main_parameters
from .stopping import StoppingCriterion
from .trees import GrowingBooster, Numbering, TreeOptions, WeightedTargets, bin_rows, link_objective
from .validation import BoostingRun, boost_on_folds

if TYPE_CHECKING:
    from ..._cluster.spread import Spread

# Random split points generalise better at first. Data that is still being learned after this many
# rounds can take longer steps, and if it has enough rows, also needs some exact splits.
_SMOOTH_ROUNDS = 60
MIN_ROWS_FOR_EXACT_SPLITS = 4000


class BaseRobustBoosting(BaseEstimator, ABC):
    """Cross-validation finds the rounds and group weights, which then train on all rows."""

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
        exposure: Any = None,
        sample_unit: Any = None,
    ) -> Self:
        """Fit the trees.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask collection of shape (n_samples, n_features)
            Missing values are allowed. A frame's text and categorical columns are categories.
            Of a Dask collection, a sample finds the rounds and weights, as ``notes_`` then says.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            Only the ratios matter. Rows of zero weight are dropped.
        sample_group : array of shape (n_samples,) or (n_samples, n_columns), optional
            The rows that shift together. Several columns are crossed.
        exposure : array of shape (n_samples,), optional
            For regression, as in `RobustRegressor.fit`.
        sample_unit : array of shape (n_samples,), optional
            The rows that are held out together, such as one patient's visits.
        """
        labels = {"sample_group": sample_group, "sample_unit": sample_unit}
        spread = None
        if is_dask(X):
            from ..._cluster.spread import sample_collections

            spread, rows = sample_collections(self, X, y, sample_weight, exposure, labels)
            rows = replace(rows, X=as_table(rows.X))
        else:
            y, weights = as_rates(y, sample_weight, exposure, classification=is_classifier(self))
            rows = Rows.checked(as_table(X), y, weights, **labels)
        note_exposure(self, exposure)
        data = training_data(
            rows,
            shift=self.shift,
            by=self.by,
            classification=is_classifier(self),
            only_reweighting="Boosting",
        )
        random = check_random_state(self.random_state)
        splits = plan_validation(data, self.cv, random, tuning=3).folds.splits
        seed = int(random.randint(2**30))
        matrix = self._learn_features(data.select(rows.X))
        options = self._tree_options(data, seed)
        run = self._cross_validate(matrix, data, splits, options)
        return self._refit(matrix, data, run, options, spread)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the gain of all splits."""
        check_is_fitted(self)
        gains = self.booster_.feature_importance("gain").astype(np.float64)
        return gains / (gains.sum() or 1.0)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "booster_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.positive_only = has_log_link(self.loss)
        return tags

    @abstractmethod
    def _training_loss(self, data: TrainingData) -> Loss:
        """The loss whose gradient the trees fit."""

    @abstractmethod
    def _stopping_criterion(
        self, shift: Reweighting, data: TrainingData, rows: Indices, loss: Loss
    ) -> StoppingCriterion:
        """What early stopping watches on the held-out ``rows``."""

    @abstractmethod
    def _finish(
        self, data: TrainingData, run: BoostingRun, adversary: HeldOutAdversary
    ) -> tuple[Floats | float, Floats]:
        """The offsets that the scores get after the trees, and each held-out row's loss."""

    def _learn_features(self, table: Any) -> Any:
        validate_data(self, table, skip_check_array=True)
        self.categories_ = find_categories(table, self.categorical_features)
        check_parameters(self.lightgbm_params, self.categories_)
        return to_matrix(table, self.categories_)

    def _cross_validate(
        self, matrix: Matrix, data: TrainingData, splits: Splits, options: TreeOptions
    ) -> BoostingRun:
        categorical = categorical_positions(self.categories_)
        boosters = []
        for train, test in splits:
            binned = bin_rows(options.params, take(matrix, train), categorical)
            booster = GrowingBooster(options, binned, self._rows(data).take(train))
            booster.watch(binned.create_valid(take(matrix, test), params=binned.get_params()))
            boosters.append(booster)
        rows = np.concatenate([test for _, test in splits])
        return boost_on_folds(
            boosters,
            rows,
            self._stopping_criterion(data.reweighting("Boosting"), data, rows, options.loss),
            max_rounds=check_count(self.n_estimators, "n_estimators"),
            patience=check_count(self.n_iter_no_change, "n_iter_no_change"),
            adapt=self.training == "robust",
        )

    def _refit(
        self,
        matrix: Matrix,
        data: TrainingData,
        run: BoostingRun,
        options: TreeOptions,
        spread: "Spread | None",
    ) -> Self:
        """Train on the rows of ``data``, or on the ``spread`` rows of which they are a sample."""
        categorical = categorical_positions(self.categories_)
        ratio = 1.0 if spread is None else len(spread) / len(data.target)
        growth = Growth.after(run, options, ratio)
        temperature = run.temperature
        if options.params.get("linear_tree"):
            # The leaves of linear trees cannot be changed, so stumps take the intercept.
            growth = replace(growth, trees=stumps(link_objective(options.loss), matrix.shape[1]))
            temperature = 1.0
        self.notes_: tuple[str, ...] = ()
        if spread is None:
            binned = bin_rows(options.params, matrix, categorical, keep_raw=True)
            growth = growth.until(run.rounds, binned, self._rows(data))
        else:
            from .shards import grow_on_shards

            encode = self._encoding(data)
            (growth,) = grow_on_shards(spread, encode, [growth], categorical, self.n_estimators)
            self.notes_ = (spread.note(data.given),)
        self.n_iter_ = growth.rounds
        self.shift_ = data.shift
        self.by_ = data.by
        self.validation_risks_ = run.risks
        shift = data.reweighting("Boosting")
        adversary = HeldOutAdversary(shift, data.partition(), data.weights, run.rows)
        offsets, losses = self._finish(data, run, adversary)
        self.groups_, self.group_losses_, self.worst_case_probabilities_ = adversary.describe(
            losses, data.groups
        )
        self.booster_ = fold_into_leaves(growth.trees, growth.intercept + offsets, temperature)
        return self

    def _encoding(
        self, data: TrainingData
    ) -> Callable[[Rows], tuple[Matrix, list[WeightedTargets]]]:
        """A function that gives any rows the features and targets that the sample ``data`` has."""
        categories, numbering = self.categories_, Numbering.of(data)
        shares = None
        if self.training == "reweighted" and data.groups is not None:
            shares = data.groups.shares(data.weights)

        def encode(rows: Rows) -> tuple[Matrix, list[WeightedTargets]]:
            targets = numbering.targets(rows)
            if shares is not None:
                targets = replace(targets, weights=targets.weights / shares[targets.group])
            return to_matrix(as_table(rows.X), categories), [targets]

        return encode

    def _scores(self, X: Any) -> Floats:
        """The trees' sum, of shape (n_samples, K)."""
        check_is_fitted(self)
        table = as_table(X)
        validate_data(self, table, skip_check_array=True, reset=False)
        matrix = to_matrix(table, self.categories_)
        sums = self.booster_.predict(matrix, raw_score=True, num_threads=self._threads())
        return np.asarray(sums).reshape(table.shape[0], -1)

    def _rows(self, data: TrainingData) -> WeightedTargets:
        balance = check_choice(self.training, "training", TRAININGS) == "reweighted"
        weights = data.balanced_weights() if balance else data.weights
        group = None if data.groups is None else data.groups.codes
        return WeightedTargets(data.target, weights, group)

    def _threads(self) -> int:
        return 0 if self.n_jobs is None else int(effective_n_jobs(self.n_jobs))

    def _tree_options(self, data: TrainingData, seed: int) -> TreeOptions:
        n_rows = len(data.target)
        extra = main_parameters(self.lightgbm_params)
        rate = self.learning_rate
        automatic = isinstance(rate, str) and rate == "auto"
        first_rate = 0.1 if automatic else check_number(rate, "learning_rate", exclusive=True)
        params = {
            "learning_rate": first_rate,
            "num_leaves": check_count(self.num_leaves, "num_leaves", low=2),
            "min_data_in_leaf": check_count(self.min_child_samples, "min_child_samples"),
            "lambda_l2": check_number(self.reg_lambda, "reg_lambda"),
            "extra_trees": True,
            "max_bin": 127,
            "min_sum_hessian_in_leaf": 1e-4,
            "min_data_per_group": int(np.clip(n_rows // 50, 5, 100)),
            "feature_pre_filter": False,
            "deterministic": True,
            "force_row_wise": not extra.get("force_col_wise", False),
            "verbosity": -1,
            "num_threads": self._threads(),
            "seed": seed,
        }
        splits = n_rows >= MIN_ROWS_FOR_EXACT_SPLITS and "extra_trees" not in extra
        changes = partial(round_changes, seed=seed, rate=automatic, splits=splits)
        return TreeOptions(self._training_loss(data), params | extra, changes)


def round_changes(round_: int, *, seed: int, rate: bool, splits: bool) -> dict[str, Any]:
    """The LightGBM parameters that change before this round.

    After the first rounds, ``rate`` doubles the learning rate, and ``splits`` lets every third tree
    search for its split points instead of drawing them.
    """
    changes: dict[str, Any] = {}
    if round_ == _SMOOTH_ROUNDS and rate:
        changes["learning_rate"] = 0.2
    if round_ >= _SMOOTH_ROUNDS and splits and round_ % 3 < 2:
        # LightGBM reseeds feature j's generator with extra_seed + j at every change.
        changes |= {"extra_trees": round_ % 3 == 1, "extra_seed": (seed + 7919 * round_) % 2**30}
    return changes
