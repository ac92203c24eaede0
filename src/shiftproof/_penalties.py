"""The penalty on a linear model's coefficients. The intercept is never penalised."""

from dataclasses import dataclass

import numpy as np

from ._typing import Floats


@dataclass(frozen=True)
class Penalty:
    """alpha/2 · ‖coef‖²."""

    alpha: float

    @property
    def ridge(self) -> float:
        """The second derivative in each coefficient."""
        return self.alpha

    def value(self, coef: Floats) -> float:
        """The penalty of coefficients of any shape."""
        return self.ridge * float(np.vdot(coef, coef)) / 2
