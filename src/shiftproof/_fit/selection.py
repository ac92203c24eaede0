"""What `select_model` compared, and what it chose."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.labels import label_text
from .._model.card import Candidate
from .._render.document import Document
from .._render.presentable import Presentable
from .._shifts.base import Shift
from .._typing import Labels
from .selection_wording import selection_document


@dataclass(frozen=True, repr=False)
class Selection(Presentable):
    """The result of `select_model`. Print it to see what robustness cost and bought.

    The risks chose the model, so the best is a little optimistic: judge ``model`` on other rows.

    Attributes
    ----------
    model : RobustAutoClassifier or RobustAutoRegressor
        The best candidate, fitted on all rows.
    candidates : tuple of Candidate
        The chosen one first, and then the other blend and each learner alone.
    shift, by, loss
        What the candidates were judged by.
    groups : array or None
        The groups that had held-out rows.
    held_out_rows : int
    notes : tuple of str
        What was chosen for the user, and why.
    """

    model: Any
    candidates: tuple[Candidate, ...]
    shift: Shift
    by: str
    loss: str
    groups: Labels | None
    held_out_rows: int
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> Candidate:
        """The candidate that ``model`` is."""
        return self.candidates[0]

    @property
    def plain(self) -> Candidate:
        """The plain learner that has the lowest ordinary risk."""
        single = [each for each in self.candidates if each.weight is not None]
        single = [each for each in single if each.learner != "constant"]
        plain = [each for each in single if each.training == "plain"]
        return min(plain or single, key=lambda each: each.ordinary_risk)

    @property
    def guarded(self) -> Candidate | None:
        """If no shift was named, ``best`` with its thresholds or level tuned for the worst case."""
        return next((each for each in self.candidates if each.training == "guarded"), None)

    def worse_groups(self) -> list[tuple[Any, float, float]]:
        """The groups whose risk is higher under ``best`` than ``plain``, largest rise first.

        Each is a tuple of the group, its risk under ``plain`` and its risk under ``best``.
        """
        before, after = self.plain.group_risks, self.best.group_risks
        if self.groups is None or before is None or after is None:
            return []
        labels = self.groups.tolist()
        order = np.argsort(before - after, kind="stable")
        return [
            (labels[j], float(before[j]), float(after[j])) for j in order if after[j] > before[j]
        ]

    def document(self) -> Document:
        """The result in words, tables and charts."""
        return selection_document(self)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the model, ready for JSON."""
        return {
            "shift": str(self.shift),
            "by": self.by,
            "loss": self.loss,
            "held_out_rows": self.held_out_rows,
            "best": self.best.name,
            "plain": self.plain.name,
            "guarded": self.guarded and self.guarded.name,
            "groups": None if self.groups is None else list(map(label_text, self.groups.tolist())),
            "candidates": [each.to_dict() for each in self.candidates],
            "notes": list(self.notes),
        }
