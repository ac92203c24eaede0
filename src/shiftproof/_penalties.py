"""The penalty on a linear model's coefficients. The intercept is never penalised."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ._typing import Floats


class Kinks(NamedTuple):
    """A function with a kink at zero in each entry: its slopes ``below`` and ``above`` zero.

    An infinite slope forbids that sign. Two zeros mean that there is no kink. ``pull`` is the
    negative gradient of the rest of the objective.
    """

    below: Floats
    above: Floats

    def slopes(self, x: Floats) -> Floats:
        """The slope on the side of each entry, and zero at zero."""
        return np.where(x > 0, self.above, np.where(x < 0, self.below, 0.0))

    def terms(self, x: Floats) -> Floats:
        """The function's value in each entry."""
        return self.slopes(x) * x

    def rise(self, start: Floats, end: Floats) -> float:
        """How much the function grows from one point to another."""
        return float(np.sum(self.terms(end) - self.terms(start)))

    def excess(self, pull: Floats) -> Floats:
        """The soft threshold: how far ``pull`` lies outside the subdifferential at zero."""
        return pull - np.clip(pull, self.below, self.above)

    def reach(self, pull: Floats) -> float:
        """The largest factor, up to 1, that puts ``pull`` within the subdifferential at kinks."""
        beyond = (self.excess(pull) != 0) & (self.above > self.below)
        return float((self.slopes(pull)[beyond] / pull[beyond]).min(initial=1.0))


@dataclass(frozen=True, eq=False)
class Penalty:
    """alpha·(l1_ratio·‖coef‖₁ + (1 − l1_ratio)/2·‖coef‖²), with ``signs``·coef ≥ 0."""

    alpha: float
    l1_ratio: float = 0.0
    signs: Floats | None = None

    @property
    def ridge(self) -> float:
        """The second derivative in each coefficient."""
        return self.alpha * (1 - self.l1_ratio)

    @property
    def lasso(self) -> float:
        """The factor of ‖coef‖₁."""
        return self.alpha * self.l1_ratio

    @property
    def is_smooth(self) -> bool:
        """Whether it is a ridge alone."""
        return self.lasso == 0 and self.signs is None

    def value(self, coef: Floats) -> float:
        """The penalty of coefficients of any shape, which have the allowed signs."""
        return self.ridge * float(np.vdot(coef, coef)) / 2 + self.lasso * float(np.abs(coef).sum())

    def kinks(self, units: Floats) -> Kinks:
        """The L1 term and the sign constraints, for coefficients measured in ``units``."""
        slopes = self.lasso * units
        signs = 0 if self.signs is None else self.signs
        return Kinks(np.where(signs > 0, -np.inf, -slopes), np.where(signs < 0, np.inf, slopes))
