"""A model against the best naive rule, in one figure that is in the units of the target."""

import math
from dataclasses import dataclass
from typing import Any

from .._losses.measure import Measure
from .._losses.regression import Quantile

CONSTANT = "a constant"
AVERAGE_MISS = "average miss"
# The least share of the naive rule's error that a model of each level removes.
LEVELS = {"excellent": 0.75, "good": 0.3, "fair": 0.1, "weak": 0.0}
# An average miss within this share of the rule's does not contradict a tie.
_TIE = 0.05


@dataclass(frozen=True)
class Grade:
    """How much of a naive rule's error a model removes.

    Attributes
    ----------
    rule : str
        The naive rule with the lowest risk, such as "a constant".
    figure : str
        What is compared: a regression's "average miss", which is its mean absolute error, or else
        the risk by its name.
    value, naive_value : float
        That figure for the model and for the rule.
    clear : bool
        Whether the model's risk is below the rule's by more than its margin of error.
    mean_target : float or None
        A regression's mean target, if a percentage of it has a meaning.
    """

    rule: str
    figure: str
    value: float
    naive_value: float
    clear: bool
    mean_target: float | None = None

    @property
    def gain(self) -> float:
        """The share of the rule's figure that the model removes. It is 0 if the rule is exact."""
        return 1 - self.value / self.naive_value if self.naive_value else 0.0

    @property
    def level(self) -> str:
        """One of "none", "weak", "fair", "good" and "excellent"."""
        gain = round(self.gain, 2)  # as it is shown
        reached = (name for name, least in LEVELS.items() if self.clear and gain >= least)
        return next(reached, "none")

    def to_dict(self) -> dict[str, Any]:
        """The attributes, the gain and the level, as JSON types."""
        return {**vars(self), "gain": self.gain, "level": self.level}


def make_grade(
    rule: str,
    measure: Measure,
    risks: tuple[float, float],
    misses: tuple[float, float] | None,
    *,
    clear: bool,
    mean_target: float | None = None,
) -> Grade:
    """Grade a model by its risk and its average miss, each paired with that of the ``rule``.

    The model's own loss decides which is better. The average miss is shown only where it agrees.
    """
    if misses is not None and not aims_off_centre(measure):
        ours, theirs = misses
        agrees = ours < theirs if clear else ours >= (1 - _TIE) * theirs
        if agrees:
            return Grade(rule, AVERAGE_MISS, ours, theirs, clear, mean_target)
    ours, theirs = (in_units(risk, measure) for risk in risks)
    return Grade(rule, measure.root_noun or measure.noun, ours, theirs, clear)


def in_units(risk: float, measure: Measure) -> float:
    """A risk, or its root if it is in squared units."""
    return math.sqrt(risk) if measure.root_noun else risk


def aims_off_centre(measure: Measure) -> bool:
    """Whether the loss asks for predictions that are too high or too low on purpose."""
    return measure.name == Quantile.name
