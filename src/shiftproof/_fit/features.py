"""Training rows with the matrices that the learners read, learned in each fold if need be."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.rows import Rows
from .._errors import InputError
from .._estimators.encoding import (
    OUTPUTS,
    Encoding,
    Features,
    cross_fitted_features,
    is_table,
    learn_encoding,
)
from .._estimators.learner import Fold
from .._estimators.plan import Plan
from .._estimators.training_data import TrainingData
from .._features.encoder import TableEncoder
from .._typing import Indices, Matrix, Targets


@dataclass(frozen=True, kw_only=True)
class EncodedRows(Rows):
    """Training rows with their matrices. These are the lines ``index`` of those of ``design``."""

    linear: Matrix
    trees: Matrix
    target: Targets
    index: Indices
    environment: Indices | None
    design: Features

    def take(self, rows: Indices) -> Self:
        columns: Any = {"design": None}
        return replace(Rows.take(replace(self, **columns), rows), design=self.design)

    @property
    def encoding(self) -> Encoding:
        return self.design.encoding


class Encoder:
    """Encodes a task's rows by the option ``encoder``, which `RobustAutoClassifier` describes.

    A `TableEncoder` reads no target, so all folds share one encoding. Any other transformer is
    learned anew from each fold's training rows.
    """

    def __init__(self, encoder: Any, data: TrainingData, plan: Plan) -> None:
        self.data = data
        self.plan = plan
        self.given = data.rows()
        self.in_each_fold = own_encoders(encoder)
        if self.in_each_fold:
            self.rows = self._learned_from(np.arange(len(self.given)))
        else:
            encoding = learn_encoding(self.given.X, encoder, in_time=plan.in_time)
            self.rows = self._encoded(Features(self.given.X, encoding))

    def fold(self, train: Indices, test: Indices) -> Fold:
        """Both parts, under an encoding that has seen no target outside ``train``."""
        rows = self._learned_from(train) if self.in_each_fold else self.rows
        return Fold(rows.take(train), rows.take(test))

    def _learned_from(self, train: Indices) -> EncodedRows:
        in_time = self.plan.in_time
        design = cross_fitted_features(self.given, train, self.in_each_fold, in_time=in_time)
        return self._encoded(design)

    def _encoded(self, design: Features) -> EncodedRows:
        given, environments = self.given, self.plan.environments
        has_matrices = is_table(given.X) or bool(self.in_each_fold)
        return EncodedRows(
            given.X,
            given.y,
            given.sample_weight,
            given.sample_group,
            sample_unit=given.sample_unit,
            exposure=given.exposure,
            linear=design.linear if has_matrices else None,
            trees=design.trees if has_matrices else None,
            target=self.data.target,
            index=np.arange(len(given)),
            environment=None if environments is None else environments.codes,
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
