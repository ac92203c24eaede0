"""What a linear fit is given, and what it returns."""

from dataclasses import dataclass, field
from typing import Any

from ..._penalties import Penalty
from ..._typing import Floats


@dataclass(frozen=True)
class Settings:
    """An estimator's checked options. ``start`` is a warm start's (coef, intercept)."""

    penalty: Penalty
    fit_intercept: bool
    tol: float
    max_iter: int
    start: tuple[Floats, Floats] | None = None
    random_state: Any = None


@dataclass(frozen=True)
class LinearFit:
    """A fitted model: ``coef`` (K, d) and ``intercept`` (K,).

    ``gap`` is in the objective's units. ``group_losses`` and ``probabilities`` have one entry per
    group, or per row without groups. ``extras`` become further fitted attributes.
    """

    coef: Floats
    intercept: Floats
    objective: float
    gap: float
    n_iter: int
    converged: bool
    group_losses: Floats
    probabilities: Floats
    extras: dict[str, Any] = field(default_factory=dict)
