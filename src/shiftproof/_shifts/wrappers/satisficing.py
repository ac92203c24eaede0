"""Robust satisficing: the largest shift under which a named risk can be kept."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar

from ..._errors import InputError, ShiftproofWarning
from ..._losses.base import Loss
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.sample import Sample
from ..._spelling import option
from ..._typing import Floats
from ..._validation import check_number
from ..base import DecisionProblem, Shift
from ..options import set_fields
from .base import Wrapper

Result = TypeVar("Result")

_LOG_STEP = 1.5
_MAX_STEPS = 16


@dataclass(frozen=True)
class Satisficing(Wrapper):
    """Keep a risk under the largest possible shift. Text form ``satisfice:0.4+kl:0.1``.

    The size of ``shift`` is searched until the best worst case reaches ``limit``. An estimator
    reports the shift found as ``fitted_shift_``, and `minimize` as the result's ``shift``.

    Parameters
    ----------
    limit : float
        The risk that you accept, in the units of the training loss. A model's penalty counts
        toward it.
    shift : shift with a size, or its text
        The family. Its size is only where the search starts.

    Examples
    --------
    >>> import shiftproof as sp
    >>> model = sp.RobustRegressor("satisfice:1.2+wasserstein:1", alpha=0)
    >>> round(model.fit([[-1], [1], [-1], [1]], [-2, 0, 0, 2]).fitted_shift_.radius, 3)
    0.101
    """

    limit: float
    shift: Any

    name = "satisfice"
    size_field = "limit"

    def __post_init__(self) -> None:
        super().__post_init__()
        set_fields(self, limit=check_number(self.limit, "limit", low=-1e300))
        if self.shift.size is None or isinstance(self.shift, Wrapper):
            raise InputError(f"'{self.shift}' has no size to search. Use a shift such as 'kl:0.5'.")

    @property
    def default_by(self) -> str | None:
        by: str | None = self.shift.default_by
        return by

    def fit_linear(self, rows: Sample, loss: Loss, path: Sequence[Settings]) -> Iterator[LinearFit]:
        def solve(settings: Settings, shift: Shift) -> tuple[float, LinearFit]:
            fit = next(shift.fit_linear(rows, loss, [settings]))
            return fit.objective, replace(fit, extras={"fitted_shift_": shift} | fit.extras)

        return (self._search(partial(solve, settings)) for settings in path)

    def linear_risk(self, rows: Sample, loss: Loss, coef: Floats, intercept: Floats) -> float:
        """The worst case at the starting size, which puts all models on one scale."""
        return float(self.shift.linear_risk(rows, loss, coef, intercept))

    def decide(self, problem: DecisionProblem) -> Any:
        def solve(shift: Shift) -> tuple[float, Any]:
            decision = shift.decide(problem)
            return decision.worst_case_risk, decision

        return self._search(solve)

    def _search(self, solve: Callable[[Shift], tuple[float, Result]]) -> Result:
        """The result at the largest size whose risk is within the limit."""
        from scipy.optimize import brentq

        risk, plain = solve(self._grown(0.0))
        if risk >= self.limit:
            self._warn(f"Without any shift the best risk is {risk:.4g}", "Raise")
            return plain
        within = {-math.inf: plain}

        @cache
        def excess(log_growth: float) -> float:
            risk, result = solve(self._grown(math.exp(log_growth)))
            if risk <= self.limit:
                within[log_growth] = result
            return risk - self.limit

        start = math.log(abs(self.shift.size - self.shift.plain_size) or 0.1)
        step = math.copysign(_LOG_STEP, -excess(start))
        for _ in range(_MAX_STEPS):
            if excess(start) * excess(start + step) <= 0:
                brentq(excess, start, start + step, xtol=1e-6)
                return within[max(within)]
            if step > 0 and excess(start + step) - excess(start) <= 1e-6 * (self.limit - risk):
                break
            start += step
        if step > 0:
            self._warn(f"No shift takes the risk above {excess(start) + self.limit:.4g}", "Lower")
        return within[max(within)]

    def _grown(self, growth: float) -> Shift:
        """The family's shift that is plain at a ``growth`` of 0, and larger as that rises."""
        shift: Shift = self.shift
        size = shift.plain_size / (1 + growth) if shift.size_falls else shift.plain_size + growth
        return shift.with_radius(size)

    def _warn(self, finding: str, remedy: str) -> None:
        setting = option("shift", str(self))
        message = f"{finding}, so no size meets the limit of {setting}. {remedy} the limit."
        warnings.warn(message, ShiftproofWarning, stacklevel=6)
