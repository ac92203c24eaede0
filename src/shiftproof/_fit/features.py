"""Training rows with the matrices that the learners read, learned in each fold if need be."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.arrays import take
from .._data.rows import Rows
from .._errors import InputError
from .._estimators.encoding import (
    OUTPUTS,
    Encoding,
    Features,
    cross_fitted_features,
    has_columns,
    learn_encoding,
    without_own_labels,
)
from .._estimators.learner import Fold
from .._estimators.plan import Plan
from .._estimators.training_data import TrainingData
from .._features.encoder import TableEncoder
from .._features.timeline import Timeline
from .._typing import Floats, Indices, Matrix, Targets


@dataclass(frozen=True, kw_only=True)
class EncodedRows(Rows):
    """Training rows, whose matrices are the lines ``index`` of those of ``design``."""

    target: Targets
    index: Indices
    environment: Indices | None
    design: Features

    def take(self, rows: Indices) -> Self:
        columns: Any = {"design": None}
        return replace(Rows.take(replace(self, **columns), rows), design=self.design)

    @property
    def has_environments(self) -> bool:
        return self.environment is not None

    @property
    def encoding(self) -> Encoding:
        return self.design.encoding

    @property
    def linear(self) -> Matrix:
        return self._lines(self.design.linear)

    @property
    def trees(self) -> Matrix:
        return self._lines(self.design.trees)

    @property
    def words(self) -> Matrix:
        return self._lines(self.design.words)

    @property
    def times(self) -> Floats:
        return self.design.times[self.index]

    def _lines(self, matrix: Matrix) -> Matrix:
        """A copy that is not kept, since a large table's folds would not fit in memory."""
        is_all = np.array_equal(self.index, np.arange(self.design.n_rows))
        return matrix if is_all else matrix[self.index]


class Encoder:
    """Encodes a task's rows by the option ``encoder``, which `RobustAutoClassifier` describes.

    Shuffled folds share one `TableEncoder`, which reads no target. Any other transformer is learned
    anew from each fold's training rows. So is all that changes between environments: the known
    categories, and the cycles that the past shows.
    """

    def __init__(
        self, encoder: Any, data: TrainingData, plan: Plan, timeline: Timeline | None
    ) -> None:
        self.prototype = encoder
        self.data = data
        self.plan = plan
        self.timeline = timeline
        self.given = data.rows()
        self.own = own_encoders(encoder)
        self.has_matrices = has_columns(self.given.X) or bool(self.own)
        self.rows = self._learned_from(np.arange(len(self.given)))

    def fold(self, train: Indices, test: Indices, *, shuffled: bool = False) -> Fold:
        """Both parts, under an encoding that has seen no target outside ``train``."""
        encoding = self.rows.encoding
        may_differ = encoding.in_time or any(encoding.categories) or encoding.words
        differs = may_differ and self.plan.environments is not None and not shuffled
        rows = self.rows
        if self.own:
            rows = self._learned_from(train)
        elif differs:
            with suppress(InputError):  # no column may vary among these rows alone
                rows = self._learned_from(train)
        return Fold(rows.take(train), rows.take(test))

    def _learned_from(self, train: Indices) -> EncodedRows:
        given, plan, timeline = self.given, self.plan, None
        if self.timeline is not None and plan.times is not None:
            timeline = self.timeline.learn(plan.times.values[train])
        if self.own:
            design = cross_fitted_features(given, train, self.own, timeline, plan.times)
        else:
            known = given.X if len(train) == len(given) else take(given.X, train)
            if given.sample_unit is not None and not plan.in_time:
                known = without_own_labels(known, take(given.units, train))
            design = Features(given.X, learn_encoding(known, self.prototype, timeline))
            if plan.times is not None:
                design.times = plan.times.values
        return EncodedRows(
            given.X,
            given.y,
            given.sample_weight,
            given.sample_group,
            sample_unit=given.sample_unit,
            exposure=given.exposure,
            target=self.data.target,
            index=np.arange(len(given)),
            environment=None if plan.environments is None else plan.environments.codes,
            design=design,
        )


def own_encoders(encoder: Any) -> list[Any]:
    """The transformer for each of `OUTPUTS`, or none if one `TableEncoder` serves both."""
    if encoder is None or isinstance(encoder, TableEncoder):
        return []
    given = encoder if isinstance(encoder, Mapping) else dict.fromkeys(OUTPUTS, encoder)
    if set(given) - set(OUTPUTS) or not all(hasattr(x, "fit_transform") for x in given.values()):
        raise InputError(
            f"encoder={encoder!r:.80} is not valid. Pass a transformer, or a dict with one for "
            "'linear' or 'trees'."
        )
    return [given.get(output, TableEncoder(output=output, warn=False)) for output in OUTPUTS]


def encoded(rows: object) -> EncodedRows:
    """The rows that a built-in learner is given, under their real type."""
    assert isinstance(rows, EncodedRows)
    return rows
