"""Which learners are tried. The second stage builds on the first, and is held to its results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._data.groups import encode
from .._errors import InputError
from .._estimators.learner import Result
from .._estimators.plan import LARGE
from .._losses import make_loss
from .._losses.regression import Squared
from .._typing import Floats
from .._validation import check_choice
from .additive import AdditiveMember
from .entities import Entities, find_entities
from .features import EncodedRows, encoded
from .kernel import MOST_ROWS, ROWS_PER_CENTRE, KernelMember
from .linear import LinearMember
from .naive import naive_predictions
from .own import own_learners
from .series import SeriesMember
from .task import Task, TaskLearner
from .trees import Bins, TreeMember, TreeStyle

FAMILIES = LINEAR, KERNEL, BOOSTING = "linear", "kernel", "boosting"
ADDITIVE, SERIES, BASELINE, RANDOM = "additive", "series", "LightGBM", "random trees"

_SMALL = {"num_leaves": 8, "min_data_in_leaf": 40, "feature_fraction": 0.5, "lambda_l2": 10.0}
_RANDOM = {"num_leaves": 31, "min_data_in_leaf": 5, "extra_trees": True, "lambda_l2": 1.0}
_DEEP = {"num_leaves": 31, "min_data_in_leaf": 20, "feature_fraction": 0.7, "lambda_l2": 2.0}
_DEEP |= {"bagging_fraction": 0.7, "bagging_freq": 1}

# LightGBM's own defaults.
_PLAIN = {"num_leaves": 31, "min_data_in_leaf": 20, "lambda_l2": 0.0, "min_data_per_group": 100}
_PLAIN_ROUNDS = 100

_FIRST_CENTRES = 200
_MOST_CENTRES = 2000
# Rows times centres squared, which is the cost of a kernel member.
_KERNEL_WORK = 6e10
_MOST_KERNEL_FEATURES = 300
# A feature marks the domain if knowing that explains this share of its variance.
_MARKS_DOMAIN = 0.5
# Equal weights for the groups change little if the smallest has this share of the largest's.
_NEARLY_EVEN = 0.75


@dataclass(frozen=True)
class Portfolio:
    """The built-in ``families`` and the user's ``own`` learners, for one task.

    With ``robust``, some learners also train against the task's shift.
    """

    task: Task
    families: frozenset[str]
    own: tuple[Any, ...]
    alpha: float | None
    robust: bool

    @classmethod
    def of(cls, task: Task, learners: Any, alpha: float | None, *, robust: bool) -> "Portfolio":
        """Read the option ``learners``."""
        families, own = split_learners(learners)
        if own or LINEAR not in families:
            task.data.reweighting("A learner other than 'linear'")
        return cls(task, families, own, alpha, robust)

    @property
    def wants_one_model(self) -> bool:
        """Whether the best learner stands alone, as whoever asks for a linear model expects."""
        is_linear = self.families == {LINEAR} and not self.own
        return is_linear or not self.task.data.shift.reweights

    def first_stage(self) -> list[TaskLearner]:
        """The learners that need no other. The first is tried however short the time is."""
        task = self.task
        if not task.data.shift.reweights:
            names = {LINEAR: False} | ({"linear with trend": True} if self._has_trend else {})
            return [
                LinearMember(name, task, task.loss, self.alpha, trend=trend, training="robust")
                for name, trend in names.items()
            ]
        learners: list[TaskLearner] = []
        if BOOSTING in self.families:
            # Across environments, those that start from a linear model do as well by themselves.
            if task.plan.environments is None or LINEAR not in self.families:
                style = TreeStyle(_RANDOM, usual=True)
                learners.append(TreeMember(RANDOM, task, self._bins, style))
            style = TreeStyle(_PLAIN, reads_time=True, rounds=_PLAIN_ROUNDS, usual=True)
            learners.append(TreeMember(BASELINE, task, self._bins, style))
            learners += self._for_raw_tables()
        if LINEAR in self.families:
            learners += self._linear()
        if KERNEL in self.families and self._centres(_FIRST_CENTRES):
            learners.append(KernelMember(KERNEL, task, self._centres(_FIRST_CENTRES)))
        for given in self.own:
            learners += own_learners(task, given, self._trainings)
        if not learners:
            raise InputError(
                "learners='kernel' needs more rows, dense features and squared error or classes "
                "without environments. Add 'linear'."
            )
        return learners

    def second_stage(self, results: Sequence[Result[TaskLearner]]) -> list[TaskLearner]:
        """The learners that the first stage's ``results`` make worth trying."""
        task = self.task
        if not task.data.shift.reweights:
            return []
        first = {each.learner.name: each for each in results if each.learner.training == "plain"}
        risks = {name: result.risk for name, result in first.items()}
        learners: list[TaskLearner] = []
        nonlinear = risks.get(KERNEL, np.inf) < 0.9 * risks.get(LINEAR, np.inf)
        # Many narrow kernels fit the environments of training, and carry over poorly to others.
        worthwhile = nonlinear and task.plan.environments is None
        if worthwhile and self._centres(_MOST_CENTRES) > 1.5 * _FIRST_CENTRES:
            learners.append(KernelMember("large kernel", task, self._centres(_MOST_CENTRES)))
        if BOOSTING in self.families:
            for name, style in self._styles(first).items():
                learners.append(TreeMember(name, task, self._bins, style, min(risks.values())))
            for training in self._trainings[1:]:
                style = TreeStyle(_RANDOM, training=training)
                learners.append(TreeMember("trees", task, self._bins, style))
        return learners

    def release_folds(self) -> None:
        """Free the matrices and bins that only validation needed."""
        self._bins.release()
        if self.task.encoding.is_foreign:
            return  # cross-fitted features could not be made anew
        for fold in self.task.folds:
            if (design := encoded(fold.train).design) is not self.task.rows.design:
                design.release()

    @cached_property
    def _bins(self) -> Bins:
        return Bins(self.task)

    @cached_property
    def _trainings(self) -> list[str]:
        """The ways of training that would give different models, the plain one first."""
        if not self.robust:
            return ["plain"]
        shares = self.task.data.partition().shares(self.task.data.weights)
        is_even = shares.min() >= _NEARLY_EVEN * shares.max()
        return ["plain", "robust"] if is_even else ["plain", "reweighted", "robust"]

    def _for_raw_tables(self) -> list[TaskLearner]:
        """The learners for categories, words and series, where the table has any."""
        task, encoding = self.task, self.task.encoding
        learners: list[TaskLearner] = []
        has_labels = (
            any(encoding.categories) or encoding.words or task.plan.environments is not None
        )
        if self._has_codes and has_labels:
            learners.append(AdditiveMember(ADDITIVE, task))
        if self._has_series and task.data.classes is None and self._may_start:
            learners.append(SeriesMember(SERIES, task, self.entities))
        return learners

    def _linear(self) -> list[TaskLearner]:
        task, alpha, trend = self.task, self.alpha, self._has_trend
        learners: list[TaskLearner] = [
            LinearMember(LINEAR, task, task.loss, alpha, training=each) for each in self._trainings
        ]
        if trend:
            learners.append(LinearMember("linear with trend", task, task.loss, alpha, trend=True))
        y = task.data.target
        # Poisson regression estimates the same mean as least squares, with effects that multiply.
        if task.loss == Squared() and y.min() >= 0 and np.ptp(y) and not self.wants_one_model:
            name = "log-linear with trend" if trend else "log-linear"
            learners.append(LinearMember(name, task, make_loss("poisson"), alpha, trend=trend))
        return learners

    def _centres(self, most: int) -> int:
        """How many centres a kernel member gets, or zero if none suits the task."""
        task = self.task
        if task.signs or getattr(task.encoding.for_linear, "sparse_output_", False):
            return 0
        X = task.rows.linear
        if sparse.issparse(X) or X.shape[1] > _MOST_KERNEL_FEATURES:
            return 0
        # Its logits are calibrated on held-out rows, which must then be like the others.
        suited = task.plan.environments is None if task.loss.for_classes else task.loss == Squared()
        affordable = int(np.sqrt(_KERNEL_WORK / min(len(X), MOST_ROWS)))
        count = min(most, affordable, len(X) // ROWS_PER_CENTRE)
        return count if suited and count >= 5 else 0

    def _styles(self, first: Mapping[str, Result[TaskLearner]]) -> dict[str, TreeStyle]:
        """The boosted members of the second stage, by name."""
        task, plan = self.task, self.task.plan
        leaf = int(np.clip(len(task.rows) // 40, 5, 40))
        small = TreeStyle(_SMALL | {"min_data_in_leaf": leaf})
        styles = {"deep trees": TreeStyle(_DEEP, usual=True)}
        is_costly = task.work > LARGE and task.loss.n_scores > 1  # each class grows its own trees
        are_tried = RANDOM in first and BASELINE in first
        if is_costly and are_tried and first[RANDOM].risk < 0.9 * first[BASELINE].risk:
            styles = {}  # exact split points have already lost to random ones
        if ADDITIVE in first and self._may_start:
            start = first[ADDITIVE]
            styles["additive + small trees"] = replace(small, start=start, few_levels=True)
        if self._has_series and self.entities(task.rows).keys:
            styles["trees on histories"] = TreeStyle(_DEEP, entities=self.entities, few_levels=True)
        if SERIES in first:
            styles["series + small trees"] = replace(small, start=first[SERIES], few_levels=True)
        best = min(result.risk for result in first.values())
        linear = first.get("linear")
        linear_is_near = linear is not None and linear.risk < 1.5 * best
        if plan.environments is None and task.work > LARGE / 3 and not linear_is_near:
            return styles  # much data and a strong signal, where regularisation gains nothing
        if linear is not None:
            styles["linear + random trees"] = TreeStyle(_RANDOM, start=linear)
        for name in ("log-linear with trend", "log-linear", "linear with trend"):
            if name in first:
                styles[f"{name} + small trees"] = replace(small, start=first[name])
                break
        if plan.environments is None:
            return styles | {"small trees": small}
        if not plan.in_time and (unstable := self._unstable_columns()):
            styles["small trees, stable features"] = replace(small, hidden=unstable)
        return styles

    def _unstable_columns(self) -> frozenset[str]:
        """The columns that mostly tell domains apart, unless all of them do."""
        encoding, matrix = self.task.encoding, self.task.rows.linear
        if not encoding.keeps_columns or sparse.issparse(matrix):
            return frozenset()
        domains = encode(self.task.rows.environment)
        means = np.array([domains.means(feature) for feature in matrix.T])
        between = (means - matrix.mean(axis=0)[:, None]) ** 2 @ domains.shares()
        columns = encode(np.array(encoding.for_linear.feature_columns_, dtype=object))
        marks = columns.sums(between) > _MARKS_DOMAIN * columns.sums(matrix.var(axis=0))
        return frozenset(() if marks.all() else columns.labels[marks])

    @property
    def _has_codes(self) -> bool:
        """Whether the trees' matrix has one column for each of ours, with categories as codes."""
        encoding = self.task.encoding
        is_ours = encoding.keeps_columns or (encoding.categories and not encoding.is_foreign)
        return bool(is_ours) and not sparse.issparse(self.task.rows.design.trees)

    @property
    def _has_trend(self) -> bool:
        # A trend in the log-odds mostly fits a passing swing, and would tilt the probabilities.
        return self.task.plan.in_time and not self.task.loss.for_classes

    @property
    def _has_series(self) -> bool:
        return self.task.plan.in_time and self._has_codes

    @property
    def _may_start(self) -> bool:
        """Whether a model of the mean is one of what the task's loss asks for."""
        return (
            self.task.loss.for_classes
            or self.task.loss == Squared()
            or self.task.loss.link == "log"
        )

    @cached_property
    def entities(self) -> Callable[[EncodedRows], Entities]:
        """Finds the entities of some rows, once for all learners."""
        found: dict[tuple[object, bytes], Entities] = {}

        def find(rows: EncodedRows) -> Entities:
            key = rows.design, rows.index.tobytes()
            if key not in found:
                found[key] = find_entities(rows, self.task.n_classes, self.task.signs)
            return found[key]

        return find

    def series(self, rows: EncodedRows) -> tuple[int, ...]:
        """The columns of the trees' matrix that best name an entity, if any do."""
        return self.entities(rows).series if self._has_series else ()

    def naive_predictions(self) -> dict[str, Floats]:
        """The held-out predictions of the rules for a series that need no model."""
        is_series = self._has_series and self.task.data.classes is None
        return naive_predictions(self.task, self.entities) if is_series else {}


def split_learners(learners: Any) -> tuple[frozenset[str], tuple[Any, ...]]:
    """The built-in families that the option ``learners`` names, and the user's own learners."""
    listed = list(learners) if isinstance(learners, list | tuple) else [learners]
    if not listed:
        raise InputError("learners is empty. Pass 'auto', or a list of learners.")
    own = tuple(each for each in listed if hasattr(each, "fit"))
    names = {
        check_choice(each, "learners", ("auto", *FAMILIES))
        for each in listed
        if not hasattr(each, "fit")
    }
    return frozenset(FAMILIES if "auto" in names else names), own
