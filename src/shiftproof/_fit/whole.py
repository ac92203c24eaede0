"""Refit the members that a sample chose on all rows, which stay on Dask's workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

from .._cluster.arrays import as_arrays
from .._cluster.spread import Spread
from .._data.rows import Rows
from .._errors import InputError
from .._estimators.boosting.features import categorical_positions
from .._estimators.boosting.growth import Growth
from .._estimators.boosting.shards import grow_on_shards
from .._estimators.boosting.trees import Numbering, WeightedTargets
from .._estimators.encoding import Dated, Encoding, Features
from .._estimators.learner import Result
from .._model.members import AdditiveModel, Member, TreeTerm
from .._spelling import option
from .._typing import Floats, Matrix
from .linear import LinearMember
from .task import Task
from .trees import TreeMember


def check_options(model: Any) -> None:
    """Refuse the options of an automatic estimator that the workers could not follow."""
    if model.time_limit is not None:
        raise InputError("time_limit cannot be kept on a Dask collection. Leave it out.")
    listed = model.learners if isinstance(model.learners, list | tuple) else [model.learners]
    if any(hasattr(each, "fit") for each in listed):
        raise InputError(
            "Your own learners need all rows in memory. Leave them out, or pass X.compute()."
        )


class RefitOnCluster:
    """Trains learners on the ``spread`` rows, of which the task has a sample."""

    def __init__(self, task: Task, spread: Spread) -> None:
        self.task = task
        self.spread = spread
        self.coding = _SampleCoding(task.encoding, Numbering.of(task.data))
        if task.plan.times is not None and task.plan.times.unit == "rank":
            raise InputError(
                f"On a cluster, {option('time')} needs dates or numbers, not values such as "
                f"{task.data.given.instants.labels[0]!r}. Convert the column."
            )

    def __call__(self, chosen: Sequence[Result[Any]]) -> list[Member]:
        """Each learner, trained with its setting."""
        learners = [each.learner for each in chosen]
        is_grown = [isinstance(each, TreeMember) and each.scales_out for each in learners]
        trees = list(compress(chosen, is_grown))
        grown = iter(self._trees(trees) if trees else ())
        pairs = zip(chosen, is_grown, strict=True)
        return [next(grown) if is_trees else self._other(each) for each, is_trees in pairs]

    def _other(self, result: Result[Any]) -> Member:
        learner, sample = result.learner, self.task.rows
        if not isinstance(learner, LinearMember):
            member: Member = result.refitted(sample)
            return member
        parts = self.spread.plan(self.coding.linear, learner.features(sample), learner.robust)
        return learner.fit_design(Rows(**as_arrays(parts)), result.trial.setting, sample)

    def _trees(self, chosen: list[Result[Any]]) -> list[AdditiveModel]:
        task, spread = self.task, self.spread
        ratio = len(spread) / len(task.rows)
        members: list[TreeMember] = [each.learner for each in chosen]
        # The sample is enough for a linear start, whose errors the trees then see on all rows.
        firsts = [member.earlier_model(task.rows) for member in members]
        growths = [
            Growth.after(result.trial.setting, member.options(task.rows), ratio)
            for result, member in zip(chosen, members, strict=True)
        ]
        balanced = 1 / task.data.partition().shares(task.data.weights)
        starts = [
            _Start(first, balanced if each.training == "reweighted" else None)
            for first, each in zip(firsts, members, strict=True)
        ]
        encode = partial(self.coding.trees, starts)
        categorical = categorical_positions(task.encoding.categories)
        grown = grow_on_shards(spread, encode, growths, categorical)
        return [
            member.stacked(first, TreeTerm(each.trees, each.rounds), each.intercept)
            for member, first, each in zip(members, firsts, grown, strict=True)
        ]


class _Start(NamedTuple):
    """The model that a member's trees start from, and how they weigh the groups."""

    model: AdditiveModel
    group_factors: Floats | None


@dataclass(frozen=True)
class _SampleCoding:
    """Encodes any rows as the sample was encoded. It runs on the workers."""

    encoding: Encoding
    numbering: Numbering

    def features(self, rows: Rows) -> Features:
        time = rows.time if self.encoding.time_column is None else None
        return Features(Dated(rows.X, time), self.encoding)

    def linear(
        self, rows: Rows, design: Callable[[Features], Matrix], robust: bool
    ) -> dict[str, Any]:
        """The arguments of a linear estimator's ``fit``."""
        targets = self.numbering.targets(rows)
        X = design(self.features(rows))
        arrays = {"X": X, "y": targets.target, "sample_weight": targets.weights}
        if robust and targets.group is not None:
            arrays["sample_group"] = targets.group
        return arrays

    def trees(self, starts: Sequence[_Start], rows: Rows) -> tuple[Matrix, list[WeightedTargets]]:
        """The trees' features, and for each member its targets."""
        features = self.features(rows)
        plain = self.numbering.targets(rows)
        targets = []
        for model, group_factors in starts:
            weights = plain.weights
            if group_factors is not None:
                weights = weights * group_factors[plain.group]
            offset = model.scores(features) if model.terms else None
            targets.append(replace(plain, weights=weights, offset=offset))
        return features.trees, targets
