"""The step of ``group_step.py`` under a penalty with kinks. It solves

min over z of  φ(ℓ + G·(z − x)) + (z − x)ᵀH·(z − x) / 2 + kinks(z).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._penalties import Kinks
from ..._typing import Floats
from ..newton.descent import Step, minimise
from ..newton.lasso import solve_lasso
from ..newton.quadratic import Quadratic
from ..smoothing import LocalSample, MixSet, Smoothed
from .group_step import GroupStep, segment_ends

_MAX_SEGMENT_STEPS = 30
_MAX_CENTRING_STEPS = 6


class _Point(NamedTuple):
    x: Floats
    value: float
    losses: Floats
    adversary: Smoothed
    bent: Floats  # H times the step


@dataclass(frozen=True)
class _SparseModel:
    """The step's problem, with the losses offset so that it is zero at ``origin``."""

    shift: MixSet
    p: Floats
    losses: Floats
    gradients: Floats
    hessian: Quadratic
    kinks: Kinks
    origin: Floats
    accuracy: float

    def evaluate(self, x: Floats, temperature: float, near: _Point | None) -> _Point:
        step = x - self.origin
        losses = self.losses + self.gradients @ step
        guess = None if near is None else near.adversary
        adversary = self.shift.smoothed(LocalSample(losses, self.p), temperature, guess)
        bent = self.hessian.times(step)
        value = adversary.value + float(step @ bent) / 2 + self.kinks.rise(self.origin, x)
        return _Point(x, value, losses, adversary, bent)

    def step(self, point: _Point, taken: float | None) -> Step:
        adversary = point.adversary
        gradient = point.bent + (self.p * adversary.ratios(point.losses)) @ self.gradients
        hessian = self.hessian
        for root in adversary.roots(point.losses, self.p, self.gradients):
            hessian = hessian.plus(root)
        target = solve_lasso(hessian, gradient, point.x, self.kinks)
        direction = target - point.x
        decrease = -float(gradient @ direction) - self.kinks.rise(point.x, target)
        return Step(direction, decrease, decrease, adversary.bound - adversary.risk)

    def centre(self, point: _Point, temperature: float) -> _Point:
        """Take full Newton steps. At a low temperature the mix still moves when the value rests."""
        previous = np.inf
        for _ in range(_MAX_CENTRING_STEPS):
            step = self.step(point, 1.0)
            size = float(np.abs(step.direction).max())
            trial = self.evaluate(point.x + step.direction, temperature, point)
            if not 0 < size < previous or trial.value > point.value + 1e-3 * self.accuracy:
                break
            point = trial
            previous = size
        return point

    def tolerance(self, point: _Point) -> float:
        gain = point.adversary.value - point.adversary.bound - point.value
        return max(0.01 * gain, self.accuracy)


class SparseStepper:
    """Solves the step's problem for one shift and observed mix, each time from the last answer."""

    def __init__(self, shift: MixSet, p: Floats, kinks: Kinks) -> None:
        self._shift = shift
        self._p = p
        self._kinks = kinks
        self._ends = segment_ends(shift, p)
        self._along = 0.5
        self._last: _Point | None = None
        self._last_gap = np.inf

    def step(
        self,
        x: Floats,
        losses: Floats,
        risk: float,
        gradients: Floats,
        hessian: Quadratic,
        accuracy: float,
    ) -> GroupStep:
        """Solve to a hundredth of the gain, or to ``accuracy``."""
        model = _SparseModel(
            self._shift, self._p, losses - risk, gradients, hessian, self._kinks, x, accuracy
        )
        if self._ends is not None:
            return self._step_on_segment(model, self._ends)
        temperature = max(min(0.1 * risk, self._last_gap), accuracy, 1e-300)
        result = minimise(model, x, temperature, max_iter=300, near=self._last)
        point = result.point
        if -point.value <= 100 * accuracy:  # the last steps, whose mix must certify the fit
            point = model.centre(point, result.temperature)
        self._last = point
        direction = point.x - x
        curvature = float(direction @ point.bent)
        decrease = -point.adversary.bound - model.kinks.rise(x, point.x)
        self._last_gap = max(decrease - curvature / 2, 0.0) + result.gap
        mix = self._p * point.adversary.ratios(point.losses)
        return GroupStep(direction, mix / mix.sum(), decrease, curvature, self._last_gap)

    def _step_on_segment(self, model: _SparseModel, ends: Floats) -> GroupStep:
        """The step if the mixes form a segment, by Newton's method on the concave dual."""
        x = model.origin
        line = ends[1] - ends[0]
        turn = line @ model.gradients
        low, high = -np.inf, np.inf
        target = None
        for _ in range(_MAX_SEGMENT_STEPS):
            mix = ends[0] + self._along * line
            target = solve_lasso(model.hessian, mix @ model.gradients, x, model.kinks, target)
            direction = target - x
            losses = model.losses + model.gradients @ direction
            curvature = float(direction @ model.hessian.times(direction))
            decrease = -float((ends @ losses).max()) - model.kinks.rise(x, target)
            regret = float((ends @ losses).max() - mix @ losses)
            if regret <= max(1e-3 * (decrease - curvature / 2), 1e-6 * model.accuracy):
                break
            slope = float(line @ losses)
            low, high = (self._along, high) if slope > 0 else (low, self._along)
            bend = float(turn @ model.hessian(turn[None])[0])
            along = float(np.clip(self._along + slope / max(bend, 1e-200), 0.0, 1.0))
            self._along = along if low < along < high else (max(low, 0.0) + min(high, 1.0)) / 2
        gap = max(decrease - curvature / 2 + regret, 0.0)
        return GroupStep(direction, mix, decrease, curvature, gap)
