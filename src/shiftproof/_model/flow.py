"""The way from a model's terms to its predictions, for values that are not plain arrays.

Contributions take this way, and so do the nodes of a graph. It retraces `Model.predictions`, with a
line for each score or class and a column for each row.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from .._errors import InputError
from .._estimators.encoding import Encoding
from .._losses.links import SMALLEST_MEAN, SMALLEST_PROBABILITY
from .._typing import Floats
from .blend import Blend
from .correction import Correction, Scope
from .members import AdditiveModel, ConstantModel, Member, OwnModel, Term
from .model import LARGEST_LOGIT, Model


class Lines(Protocol):
    """Stands for an array of shape (lines, rows)."""

    def __add__(self, other: Any) -> Self: ...
    def __mul__(self, factor: Any) -> Self: ...
    def mixed(self, matrix: Floats) -> Self: ...
    def at_least(self, floor: float) -> Self: ...
    def at_most(self, ceiling: float) -> Self: ...
    def exp(self) -> Self: ...
    def log(self) -> Self: ...
    def softmax(self) -> Self: ...
    def less_largest(self) -> Self: ...


L = TypeVar("L", bound=Lines)
L_co = TypeVar("L_co", bound=Lines, covariant=True)


class Reader(Protocol[L_co]):
    """Gives the `Lines` of some rows under one encoding."""

    def scores(self, terms: Sequence[Term]) -> L_co:
        """The sum of the terms' scores, or one line of zeros if there are no terms."""

    def mean(self, blend: Blend, of_member: Callable[[Member], Any], n_lines: int) -> L_co:
        """The weighted mean of the members' predictions, each of which has so many lines."""

    def holds(self, scope: Scope) -> Any:
        """A factor that is one for the rows within the scope, and zero for the others."""


def predictions(model: Model, read: Callable[[Encoding], Reader[L]]) -> L:
    """One line of values, or a line of probabilities for each class."""
    n_lines = 1 if model.classes is None else len(model.classes)
    found = _blended(model.blend, read(model.blend.encoding), n_lines)
    if model.corrections:
        scores = _as_scores(found, model)
        for correction in model.corrections:
            scores = scores + _change(correction, scores, read)
        found = _through_link(scores, model.link, len(model.corrections[0].level))
    return found if model.intervals is None else found.at_least(model.intervals.floor)


def encodings(model: Model) -> list[Encoding]:
    """The encodings under which the model reads a table."""
    later = [each.encoding for each in model.corrections if each.encoding is not None]
    of_scopes = [each.scope.encoding for each in model.corrections if each.scope is not None]
    return [model.blend.encoding, *later, *of_scopes]


def unknown_part(model: Model) -> str | None:
    """Which part of the model cannot be looked into, with the remedy, if there is one."""
    for member in model.blend.members:
        if isinstance(member, OwnModel):
            return (
                f"a {type(member.estimator).__name__} predicts in it. Fit an automatic estimator "
                "with only the built-in learners."
            )
    for encoding in encodings(model):
        if encoding.is_foreign:
            return "it reads the table through your own encoder. Fit one without encoder=."
        if not encoding.kinds or "sparse" in encoding.kinds.values():
            return "its features are sparse. Fit one on a table with a column for each feature."
    return None


def check_built_in(model: Model, action: str) -> None:
    """Refuse a model with an `unknown_part`. ``action`` is such as "explained"."""
    if cause := unknown_part(model):
        raise InputError(f"The model cannot be {action}, because {cause}")


def _blended(blend: Blend, reader: Reader[L], n_lines: int) -> L:
    blended = reader.mean(blend, lambda member: _of_member(member, reader), n_lines)
    if (calibration := blend.calibration) is not None:
        logits = blended.at_least(SMALLEST_PROBABILITY).log()
        if len(calibration.bias) == 1:
            logits = logits.mixed(np.array([[-1.0, 1.0]]))
        scores = logits * calibration.scale + calibration.bias[:, None]
        blended = _through_link(scores, "logit", len(calibration.bias))
    return blended.at_least(blend.floor)


def _of_member(member: Member, reader: Reader[L]) -> L:
    if isinstance(member, ConstantModel):
        return reader.scores([]) + np.reshape(member.prediction, (-1, 1))
    assert isinstance(member, AdditiveModel)
    scores = reader.scores(member.terms) + member.intercept[:, None]
    return _through_link(scores.at_most(member.ceiling), member.link, len(member.intercept))


def _change(correction: Correction, scores: L, read: Callable[[Encoding], Reader[L]]) -> L:
    change = scores * correction.slope + correction.level[:, None]
    for weight, term in correction.terms:
        assert correction.encoding is not None
        change = change + read(correction.encoding).scores([term]) * weight
    scope = correction.scope
    return change if scope is None else change * read(scope.encoding).holds(scope)


def _through_link(scores: L, link: str, n_scores: int) -> L:
    if link != "logit":
        return scores.exp() if link == "log" else scores
    # Of two classes, the first has a score of zero.
    return (scores * np.array([[0.0], [1.0]]) if n_scores == 1 else scores).softmax()


def _as_scores(found: L, model: Model) -> L:
    if model.classes is None:
        return found.at_least(SMALLEST_MEAN).log() if model.link == "log" else found
    logits = found.at_least(SMALLEST_PROBABILITY).log().less_largest().at_least(-LARGEST_LOGIT)
    count = len(model.classes)
    return logits.mixed(np.array([[-1.0, 1.0]]) if count == 2 else np.eye(count) - 1 / count)
