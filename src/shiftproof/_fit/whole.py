"""Refit the members that a sample chose on all rows, which stay on Dask's workers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._cluster.arrays import as_arrays
from .._cluster.spread import Spread
from .._data.groups import encode_columns
from .._data.instants import time_order
from .._data.rows import Rows
from .._errors import InputError
from .._estimators.boosting.features import categorical_positions
from .._estimators.boosting.growth import Growth
from .._estimators.boosting.shards import grow_on_shards
from .._estimators.boosting.trees import Numbering, WeightedTargets
from .._estimators.encoding import Encoding, Features, with_column
from .._estimators.learner import Result
from .._model.members import AdditiveModel, Member, TreeTerm
from .._spelling import option
from .._typing import Floats, Indices, Labels, Matrix
from .linear import LinearMember, time_feature
from .task import Task
from .trees import TreeMember, stacked


def check_options(model: Any) -> None:
    """Refuse the options of an automatic estimator that the workers could not follow."""
    if model.time_limit is not None:
        raise InputError("time_limit cannot be kept on a Dask collection. Leave it out.")
    listed = model.learners if isinstance(model.learners, list | tuple) else [model.learners]
    if any(hasattr(each, "fit") for each in listed):
        raise InputError(
            "Your own learners need all rows in memory. Leave them out, or pass X.compute()."
        )


class Refit:
    """Trains learners on the ``spread`` rows, of which the task has a sample."""

    def __init__(self, task: Task, spread: Spread) -> None:
        self.task = task
        self.spread = spread
        self.coding = _SampleCoding.of(task)

    def __call__(self, chosen: Sequence[Result[Any]]) -> list[Member]:
        """Each learner, trained with its setting."""
        trees = [each for each in chosen if isinstance(each.learner, TreeMember)]
        grown = iter(self._trees(trees) if trees else ())
        return [
            next(grown) if isinstance(each.learner, TreeMember) else self._other(each)
            for each in chosen
        ]

    def _other(self, result: Result[Any]) -> Member:
        learner, setting, sample = result.learner, result.trial.setting, self.task.rows
        if not isinstance(learner, LinearMember):  # a kernel member samples any large table
            member: Member = learner.fit(sample, setting)
            return member
        parts = self.spread.plan(self.coding.linear, learner.trend, learner.robust)
        return learner.fit_design(Rows(**as_arrays(parts)), setting, sample)

    def _trees(self, chosen: list[Result[Any]]) -> list[AdditiveModel]:
        task, spread = self.task, self.spread
        ratio = len(spread) / len(task.rows)
        firsts, growths, factors = [], [], []
        for result in chosen:
            member = result.learner
            assert isinstance(member, TreeMember)
            # The sample is enough for a linear start, whose errors the trees then see on all rows.
            firsts.append(member.first_model(task.rows))
            options = member.booster(task.rows, firsts[-1]).options
            growths.append(Growth.after(result.trial.setting, options, ratio))
            factors.append(_environment_factors(task, member))
        encode = partial(self.coding.trees, firsts, factors)
        categorical = categorical_positions(task.encoding.categories)
        grown = grow_on_shards(spread, encode, growths, categorical)
        return [
            stacked(first, TreeTerm(each.trees, each.rounds), each.intercept)
            for first, each in zip(firsts, grown, strict=True)
        ]


@dataclass(frozen=True)
class _SampleCoding:
    """Encodes any rows as the sample was encoded. It runs on the workers.

    In time, ``starts`` has the first instant of each period, and ``trend`` its feature. Otherwise
    ``domains`` has the labels of any environments.
    """

    encoding: Encoding
    numbering: Numbering
    starts: Labels | None = None
    trend: Floats | None = None
    domains: Labels | None = None

    @classmethod
    def of(cls, task: Task) -> Self:
        coding = cls(task.encoding, Numbering.of(task.data))
        environments = task.plan.environments
        if environments is None:
            return coding
        if not task.plan.in_time:
            return replace(coding, domains=environments.labels)
        instants = task.data.given.instants
        if instants.labels.dtype.kind not in "iufM":
            raise InputError(
                f"On a cluster, {option('time')} needs dates or numbers, not values such as "
                f"{instants.labels[0]!r}. Convert the column."
            )
        firsts = np.full(len(environments), len(instants))
        np.minimum.at(firsts, environments.codes, instants.codes)
        trend = environments.means(time_feature(task.rows))
        return replace(coding, starts=instants.labels[firsts], trend=trend)

    def environment(self, rows: Rows) -> Indices | None:
        """Each row's period or domain. A domain that the sample lacks is numbered last."""
        if self.starts is not None:
            instants = time_order(rows.time, len(rows))
            periods = np.searchsorted(self.starts[1:], instants.labels, side="right")
            return np.asarray(periods[instants.codes])
        if self.domains is None:
            return None
        found = encode_columns(rows.sample_group if rows.groups is None else rows.groups, len(rows))
        known = {label: code for code, label in enumerate(self.domains.tolist())}
        codes = np.array([known.get(label, len(known)) for label in found.labels.tolist()])
        return np.asarray(codes[found.codes])

    def linear(self, rows: Rows, trend: bool, robust: bool) -> dict[str, Any]:
        """The arguments of a linear estimator's ``fit``."""
        X = self.encoding.linear(rows.X)
        if trend and self.trend is not None:
            X = with_column(X, self.trend[self.environment(rows)])
        targets = self.numbering.targets(rows)
        arrays = {"X": X, "y": targets.target, "sample_weight": targets.weights}
        if robust and targets.group is not None:
            arrays["sample_group"] = targets.group
        return arrays

    def trees(
        self, firsts: Sequence[AdditiveModel], all_factors: Sequence[Floats | None], rows: Rows
    ) -> tuple[Matrix, list[WeightedTargets]]:
        """The trees' features, and for each member its targets.

        Member j starts from ``firsts[j]``, and weighs the environments by ``all_factors[j]``.
        """
        features = Features(rows.X, self.encoding)
        environment = self.environment(rows)
        plain = self.numbering.targets(rows)
        targets = []
        for first, factors in zip(firsts, all_factors, strict=True):
            weights = plain.weights if factors is None else plain.weights * factors[environment]
            offset = first.scores(features) if first.terms else None
            if offset is not None and first.slope is not None and self.trend is not None:
                offset = offset + np.outer(first.slope, self.trend[environment])
            targets.append(replace(plain, weights=weights, offset=offset))
        matrix = features.trees
        if self.encoding.in_time:
            matrix = with_column(matrix[:, :-1], environment)
        return matrix, targets


def _environment_factors(task: Task, member: TreeMember) -> Floats | None:
    """The member's weight factor for each environment. A last one is for unsampled domains."""
    environments = task.plan.environments
    if member.style.weights is None or environments is None:
        return None
    factors = environments.means(member.style.weights(environments.codes))
    return np.append(factors, factors.max())
