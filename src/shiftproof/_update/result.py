"""What an update changed, and what that is expected to gain."""

from dataclasses import dataclass
from typing import Any

from .._audit.jsonable import jsonable
from .._render.document import Document
from .._render.presentable import Presentable
from .wording import update_document


@dataclass(frozen=True, repr=False, eq=False)
class Update(Presentable):
    """The result of `update`. Each row was judged by a correction that had not seen its label.

    Attributes
    ----------
    rows : int
    loss : str
        The proper loss of the risks: the Brier score for classes.
    risk_before, risk_after : float
    gain_interval : tuple of float
        The 95% interval of their difference.
    error_before, error_after : float or None
        A classifier's error rate.
    changes : dict
        The weight that validation gave to each kind of change. It is empty if none was supported.
    mean_before, mean_after, mean_observed : float or None
        The mean prediction and target: of a regression, or of the second of two classes.
    prior_environments : int
        How many past periods or domains set the prior. With none, it is a default.
    notes : tuple of str
    """

    rows: int
    loss: str
    risk_before: float
    risk_after: float
    gain_interval: tuple[float, float]
    error_before: float | None
    error_after: float | None
    changes: dict[str, float]
    mean_before: float | None
    mean_after: float | None
    mean_observed: float | None
    prior_environments: int
    notes: tuple[str, ...] = ()

    @property
    def expected_gain(self) -> float:
        """The share of the risk that the update should remove."""
        return 1 - self.risk_after / self.risk_before if self.risk_before > 0 else 0.0

    def document(self) -> Document:
        """The result in words, tables and charts."""
        return update_document(self)

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types."""
        return dict(jsonable({**vars(self), "expected_gain": self.expected_gain}))
