"""Which learners are tried. The second stage builds on the first, and is held to its results."""

from collections.abc import Mapping, Sequence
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
from .._typing import Floats, Indices
from .._validation import check_choice
from .kernel import MOST_ROWS, ROWS_PER_CENTRE, KernelMember
from .linear import LinearMember
from .own import own_learners
from .task import Task, TaskLearner
from .trees import Bins, TreeMember, TreeStyle

FAMILIES = LINEAR, KERNEL, BOOSTING = "linear", "kernel", "boosting"

_SMALL = {"num_leaves": 8, "min_data_in_leaf": 40, "feature_fraction": 0.5, "lambda_l2": 10.0}
_RANDOM = {"num_leaves": 31, "min_data_in_leaf": 5, "extra_trees": True, "lambda_l2": 1.0}
_DEEP = {"num_leaves": 31, "min_data_in_leaf": 20, "feature_fraction": 0.7, "lambda_l2": 2.0}
_DEEP |= {"bagging_fraction": 0.7, "bagging_freq": 1}

_FIRST_CENTRES = 200
_MOST_CENTRES = 2000
# Rows times centres squared, which is the cost of a kernel member.
_KERNEL_WORK = 6e10
_MOST_KERNEL_FEATURES = 300
# A feature marks the environment if knowing that explains this share of its variance.
_MARKS_ENVIRONMENT = 0.5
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
        return self.families == {LINEAR} and not self.own

    def first_stage(self) -> list[TaskLearner]:
        """The learners that need no other, the slowest first."""
        task = self.task
        if not task.data.shift.reweights:
            return [LinearMember(LINEAR, task, task.loss, self.alpha, training="robust")]
        learners: list[TaskLearner] = []
        if BOOSTING in self.families:
            style = TreeStyle(_RANDOM, usual=True)
            learners.append(TreeMember("random trees", task, self._bins, style))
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

    def _linear(self) -> list[TaskLearner]:
        task, alpha = self.task, self.alpha
        # A trend in the log-odds mostly fits a passing swing, and would tilt the probabilities.
        trend = task.plan.in_time and not task.loss.for_classes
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
        task, X = self.task, self.task.rows.linear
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
        if plan.in_time:
            styles["small trees, recent periods first"] = replace(small, weights=_recency)
            styles["small trees, latest period"] = replace(small, reads_time=True)
        else:
            styles["small trees, domains balanced"] = replace(small, weights=_balance)
        if unstable := self._unstable_features():
            styles["small trees, stable features"] = replace(small, hidden=unstable)
        return styles

    def _unstable_features(self) -> list[int]:
        """The trees' features that mostly tell environments apart, unless all of them do."""
        encoding, rows = self.task.encoding, self.task.rows
        if self.task.encoder.in_each_fold or sparse.issparse(rows.linear):
            return []
        environments = encode(rows.environment)
        means = np.array([environments.means(feature) for feature in rows.linear.T])
        deviations = means - rows.linear.mean(axis=0)[:, None]
        between = deviations**2 @ environments.shares()
        total = rows.linear.var(axis=0)
        columns = encode(np.array(encoding.for_linear.feature_columns_, dtype=object))
        marks = columns.sums(between) > _MARKS_ENVIRONMENT * columns.sums(total)
        unstable = set() if marks.all() else set(columns.labels[marks])
        return [j for j, name in enumerate(encoding.for_trees.feature_columns_) if name in unstable]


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


def _recency(periods: Indices) -> Floats:
    """Weights that halve with each quarter of the span of time."""
    half_life = max((np.ptp(periods) + 1) / 4, 0.5)
    return np.asarray(0.5 ** ((periods.max() - periods) / half_life))


def _balance(domains: Indices) -> Floats:
    """Weights under which a domain counts by the root of its size."""
    return np.asarray(np.bincount(domains)[domains] ** -0.5)
