"""All that is known of a fitted model, besides how it predicts."""

from dataclasses import dataclass, field
from typing import Any

from .._audit.figures import Figures
from .._audit.terms import Terms
from .._tables.options import Schema
from .._typing import Floats
from .batches import Batches
from .drift import DriftPrior
from .forecast import Forecast
from .limits import Limits
from .mix import CategoryMix
from .persistence import Persistence


@dataclass(frozen=True)
class Candidate:
    """One way to train, with its pooled held-out risks.

    Attributes
    ----------
    learner : str
        "blend", a built-in learner such as "linear" or "deep trees", or the name of your own.
    training : {"robust", "plain", "reweighted", "guarded", "unconstrained"}
        The groups' weights in training: the adversary's, the observed ones, or equal ones. A
        "guarded" blend is a plain one that was tuned for the worst case afterwards, and an
        "unconstrained" one is what the fit would be without its monotone columns.
    offsets : bool
        Whether decision offsets were tuned for the worst case.
    alpha : float or None
        The best penalty of a linear candidate.
    ordinary_risk, worst_case_risk : float
    group_risks : array or None
        In the order of `Selection.groups`.
    proper_risk : float
        The held-out proper loss, by which learners are compared.
    weight : float or None
        A single learner's weight in the chosen model.
    """

    learner: str
    training: str
    offsets: bool
    alpha: float | None
    ordinary_risk: float
    worst_case_risk: float
    group_risks: Floats | None
    proper_risk: float
    weight: float | None = None

    @property
    def name(self) -> str:
        """The candidate in words, such as "robust blend with offsets"."""
        suffix = " with offsets" if self.offsets else ""
        return f"{self.training} {self.learner}{suffix}"

    def to_dict(self) -> dict[str, Any]:
        """The fields and the name, ready for JSON."""
        risks = None if self.group_risks is None else self.group_risks.tolist()
        return {"name": self.name, **vars(self), "group_risks": risks}


@dataclass(frozen=True)
class Step:
    """A learner by its name, with the ``setting`` that validation chose and its ``risk`` there."""

    learner: str
    setting: tuple[float, ...]
    risk: float


@dataclass(frozen=True)
class Recipe:
    """How to train a blend's ``members`` again, which were fitted on so many ``rows``."""

    steps: tuple[Step, ...]
    members: tuple[str, ...]
    rows: int


@dataclass(frozen=True, eq=False)
class Card:
    """What the user told ``fit``, and what validation found. Every later step reads it.

    Attributes
    ----------
    terms : Terms
        The shift and the groups that "auto" chose, the loss and the costs.
    schema : Schema or None
        How the table was read, and the roles of its columns, if a command fitted the model.
    per_exposure : bool
        Whether the predictions are rates.
    figures, shuffled_figures : Figures or None
        The audit of held-out rows and, if those were whole environments, of shuffled ones.
    environments : tuple of dict
        The name, the rows and the risk of each held-out environment.
    drift_prior : DriftPrior
        How far a few new labels may move the model.
    persistence, recipe : Persistence, Recipe or None
        In time, how far past changes lasted, and how to refit the model on more rows.
    limits : Limits
        What the monitor expects.
    mixes, batches : tuple
        The shares of the categories in training, and a checksum of each batch of labels so far.
    signs : dict
        For each monotone column, 1 if the score may only rise with it, or else −1.
    """

    terms: Terms = field(default_factory=Terms)
    schema: Schema | None = None
    per_exposure: bool = False
    figures: Figures | None = None
    shuffled_figures: Figures | None = None
    forecast: Forecast | None = None
    environments: tuple[dict[str, Any], ...] = ()
    candidates: tuple[Candidate, ...] = ()
    notes: tuple[str, ...] = ()
    drift_prior: DriftPrior = field(default_factory=DriftPrior)
    persistence: Persistence | None = None
    recipe: Recipe | None = None
    limits: Limits = field(default_factory=Limits)
    mixes: tuple[CategoryMix, ...] = ()
    batches: Batches = ()
    signs: dict[str, int] = field(default_factory=dict)
