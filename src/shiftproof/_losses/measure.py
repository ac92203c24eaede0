"""How predictions are judged."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._typing import Floats, Indices, Labels, Targets
from .links import Reads


@dataclass(frozen=True)
class Measure(ABC):
    """What a prediction costs. It needs no derivatives, unlike the `Loss` that trains a model."""

    name: ClassVar[str]
    column: ClassVar[str] = "Loss"  # a short noun, for the head of a column
    is_rate: ClassVar[bool] = False  # whether its mean is shown in percent
    is_given: ClassVar[bool] = False  # whether the user supplies each row's loss
    root_noun: ClassVar[str | None] = None  # what the root of its mean is called, if anything

    def __str__(self) -> str:
        return self.name

    @property
    def noun(self) -> str:
        """What its mean is called in a sentence."""
        return f"mean {self.name.replace('_', ' ')}"

    @property
    @abstractmethod
    def reads(self) -> Reads:
        """The kind of prediction that `judge` takes."""

    @property
    def for_classes(self) -> bool:
        """Whether the targets are classes."""
        return self.reads != "values"

    @abstractmethod
    def judge(self, predicted: Any, y: Targets) -> Floats:
        """Each row's loss. Classes are codes 0, 1, …, which index the columns of probabilities."""

    def check_targets(self, y: Floats, name: str = "y") -> Floats:
        """Return a regression's targets, or raise an `InputError` if any is outside its domain."""
        return y

    def check_predictions(self, predicted: Floats, name: str = "y_pred") -> Floats:
        """Like `check_targets`, for a regression's predictions."""
        return predicted

    def best_constant(self, y: Floats, weights: Floats | None) -> float:
        """The constant prediction with the lowest mean loss in a regression."""
        return float(np.average(y, weights=weights))

    def ceilings(self, classes: Labels) -> Floats:
        """The largest loss that a row of each class can have."""
        return np.full(len(classes), math.inf)

    def over(self, classes: Labels) -> "Measure":
        """This measure for codes into ``classes``."""
        return self

    @property
    def costs(self) -> tuple[tuple[Any, Any, float], ...]:
        """The (true label, predicted label, cost) of each error that does not cost 1."""
        return ()


@dataclass(frozen=True)
class ZeroOne(Measure):
    """1 for a wrong label."""

    name = "zero_one"
    noun = "error rate"
    column = "Error"
    reads = "labels"
    is_rate = True

    def judge(self, predicted: Indices, y: Targets) -> Floats:
        return np.asarray(predicted != y, dtype=np.float64)

    def ceilings(self, classes: Labels) -> Floats:
        return np.ones(len(classes))


@dataclass(frozen=True)
class CostMatrix(Measure):
    """A price for each kind of error. `over` gives it the ``labels`` that codes stand for."""

    prices: tuple[tuple[Any, Any, float], ...]
    labels: tuple[Any, ...] = ()

    name = "cost"
    column = "Cost"
    reads = "labels"

    @property
    def costs(self) -> tuple[tuple[Any, Any, float], ...]:
        return self.prices

    @property
    def matrix(self) -> Floats:
        """The cost of predicting each column's class when the truth is the row's."""
        position = {label: code for code, label in enumerate(self.labels)}
        matrix = 1.0 - np.eye(len(self.labels))
        for true, predicted, cost in self.prices:
            if true in position and predicted in position:
                matrix[position[true], position[predicted]] = cost
        return matrix

    def over(self, classes: Labels) -> "CostMatrix":
        return CostMatrix(self.prices, tuple(classes.tolist()))

    def judge(self, predicted: Indices, y: Targets) -> Floats:
        return np.asarray(self.matrix[y, predicted])

    def ceilings(self, classes: Labels) -> Floats:
        return np.asarray(self.over(classes).matrix.max(axis=1))


@dataclass(frozen=True)
class Brier(Measure):
    """The squared error of probabilities. As in scikit-learn, that of two classes is (p − y)²."""

    name = "brier"
    noun = "Brier score"
    reads = "probabilities"

    def judge(self, predicted: Floats, y: Targets) -> Floats:
        right = predicted[np.arange(len(y)), y]
        squares = np.einsum("ij,ij->i", predicted, predicted) - 2 * right + 1
        return np.asarray(np.maximum(squares, 0.0) / (2 if predicted.shape[1] <= 2 else 1))

    def ceilings(self, classes: Labels) -> Floats:
        return np.full(len(classes), 1.0 if len(classes) <= 2 else 2.0)


@dataclass(frozen=True)
class Given(Measure):
    """The user's own loss of each row, which stands in for the prediction."""

    name = "custom"
    noun = "mean loss"
    reads = "values"
    is_given = True

    def judge(self, predicted: Floats, y: Targets) -> Floats:
        return predicted
