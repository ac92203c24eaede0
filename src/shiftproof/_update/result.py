"""What an update changed, and what that is expected to gain."""

from dataclasses import dataclass
from typing import Any

from .._audit.jsonable import jsonable
from .._render.document import Document
from .._render.presentable import Presentable
from .batch import Batch
from .estimators import Updated
from .wording import update_document


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Update(Presentable):
    """The result of `update`.

    In time, the risks are those to expect in the period that the new model will serve. Otherwise
    each row was judged by a correction that had not seen its label.

    Attributes
    ----------
    rows : int
    loss : str
        The proper loss of the risks: the Brier score for classes.
    risk_before, risk_after : float
    gain_interval : tuple of float
        The 95% interval of their difference, or NaN where too little is known for one.
    error_before, error_after : float or None
        A classifier's error rate.
    changes : dict
        The weight that validation gave to each kind of change. It is empty if none was supported.
    mean_before, mean_after, mean_observed : float or None
        The mean prediction and target: of a regression, or of the second of two classes.
    prior_environments : int
        How many past periods or domains set the prior. With none, it is a default.
    notes : tuple of str
    past_periods : int or None
        In time, on how many periods it was tried whether a change lasts.
    """

    rows: int
    loss: str
    risk_before: float
    risk_after: float
    gain_interval: tuple[float, float]
    error_before: float | None = None
    error_after: float | None = None
    changes: dict[str, float]
    mean_before: float | None
    mean_after: float | None
    mean_observed: float | None
    prior_environments: int
    notes: tuple[str, ...] = ()
    past_periods: int | None = None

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


def unchanged(batch: Batch, notes: list[str]) -> Updated:
    """The model as it is, with ``notes`` on why the rows could not correct it."""
    predictions = batch.predictions(batch.scores)
    risk = batch.mean(batch.measure.judge(predictions, batch.target))
    batch.new.update_ = Update(
        rows=0,
        loss=str(batch.measure),
        risk_before=risk,
        risk_after=risk,
        gain_interval=(0.0, 0.0),
        changes={},
        prior_environments=batch.model.card.drift_prior.environments,
        notes=tuple(notes),
        **batch.means(predictions, predictions),
    )
    return batch.new
