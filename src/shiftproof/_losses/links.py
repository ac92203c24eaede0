"""Links: how a model's scores, of shape (K, n), become its predictions, one to a row."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from .._typing import Floats

Reads = Literal["values", "labels", "probabilities", "scores"]

SMALLEST_PROBABILITY = 1e-15
SMALLEST_MEAN = 1e-100  # stands in for the mean of targets that are all zero


class Link(NamedTuple):
    """The kind of prediction that it gives, the map from predictions to scores, and its inverse."""

    gives: Reads
    scores: Callable[[Floats], Floats]
    predictions: Callable[[Floats], Floats]


def _logs(values: Floats) -> Floats:
    return np.log(np.maximum(values, SMALLEST_MEAN))[None]


def _logits(probabilities: Floats) -> Floats:
    logs = np.log(np.maximum(probabilities.T, SMALLEST_PROBABILITY))
    return np.asarray(np.diff(logs, axis=0) if len(logs) == 2 else logs)


def _probabilities(scores: Floats) -> Floats:
    return np.asarray(expit(scores.T * [-1, 1]) if len(scores) == 1 else softmax(scores.T, axis=1))


LINKS = {
    "identity": Link("values", lambda values: values[None], lambda scores: scores[0]),
    "log": Link("values", _logs, lambda scores: np.exp(scores[0])),
    "logit": Link("probabilities", _logits, _probabilities),
    "margin": Link("scores", np.transpose, np.transpose),
}
