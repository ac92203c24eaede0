"""The step that keeps the worst case exact and models only the groups' losses.

With group losses ℓ, their gradients G (the penalty's included) and a Hessian H, it solves

    min over d of  φ(ℓ + G·d) + dᵀH·d / 2,

where φ is the worst case. Because φ is not linearised, the step is right at ties, where a
gradient method stalls. The problem has at most min(groups, parameters) dimensions.

Under a penalty with kinks, `SparseStepper` adds kinks(x + d) to that problem.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._penalties import Kinks
from ..._typing import Floats
from ..newton.descent import Step, minimise
from ..newton.lasso import solve_lasso
from ..newton.metric import Factor, Solve
from ..newton.quadratic import Quadratic
from ..smoothing import LocalSample, MixSet, Smoothed

_MAX_SEGMENT_STEPS = 30
_MAX_CENTRING_STEPS = 6


class GroupStep(NamedTuple):
    """The step d, the adversary's answer to it, the fall in φ, dᵀH·d, and the model's own gap."""

    direction: Floats
    mix: Floats
    decrease: float
    curvature: float
    gap: float


def segment_ends(shift: MixSet, p: Floats) -> Floats | None:
    """The two ends of the allowed set, if it is only a segment. One of them is a worst mix."""
    if shift.is_plain or len(p) == 1:
        return np.array([p, p])
    return shift.worst_mix(np, np.eye(2), p) if len(p) == 2 else None


class GroupStepper:
    """Solves the step's problem for one shift and observed mix, each time from the last answer."""

    def __init__(self, shift: MixSet, p: Floats) -> None:
        self._shift = shift
        self._p = p
        self._ends = segment_ends(shift, p)
        self._last: _ModelPoint | None = None
        self._last_gap = np.inf

    def risk(self, losses: Floats) -> float:
        """φ, exactly."""
        if self._ends is not None:
            return float((self._ends @ losses).max())
        return float(self._shift.worst_mix(np, losses, self._p) @ losses)

    def step(
        self,
        losses: Floats,
        risk: float,
        gradients: Floats,
        solve: Solve,
        factor: Factor | None,
        accuracy: float,
        guess: Floats,
    ) -> GroupStep:
        """Solve to a hundredth of the gain, or to ``accuracy``.

        ``factor`` is near H, if known, and ``guess`` is a mix near the answer.
        """
        if self._ends is not None:
            return _step_on_segment(self._ends, losses, gradients, solve)
        tall = factor is not None and len(gradients) > gradients.shape[1]
        spanning = factor.root() if factor is not None and tall else gradients
        basis = _orthonormal_steps(spanning, solve)
        slopes = gradients @ basis.T
        model = _GroupModel(self._shift, self._p, losses - risk, slopes, accuracy)
        temperature = max(min(0.1 * risk, self._last_gap), accuracy, 1e-300)
        start = -guess @ slopes
        near = model.evaluate(start, temperature, self._last)
        # The guess's duality gap says how cold the search may begin.
        regret = near.adversary.bound - float(guess @ near.losses)
        if regret < temperature:
            temperature = max(regret, accuracy, 1e-300)
        elif near.value > 0:
            start = np.zeros(len(basis))
        result = minimise(model, start, temperature, max_iter=300, near=near)
        self._last = point = result.point
        curvature = float(point.x @ point.x)
        decrease = -point.adversary.bound
        self._last_gap = max(decrease - curvature / 2, 0.0) + result.gap
        mix = self._p * point.adversary.ratios(point.losses)
        return GroupStep(point.x @ basis, mix / mix.sum(), decrease, curvature, self._last_gap)


def _orthonormal_steps(spanning: Floats, solve: Solve) -> Floats:
    """H-orthonormal rows that span the Newton steps for the gradients ``spanning``."""
    for last in (False, True):
        images = solve(spanning)
        values, vectors = np.linalg.eigh(spanning @ images.T)
        if last or values[0] >= 1e-9 * values[-1]:
            break
        # The Gram matrix squares the condition number. A second round recovers the lost digits.
        spanning = (vectors / np.sqrt(np.maximum(values, 1e-14 * values[-1]))).T @ spanning
    kept = values > 1e-9 * values[-1]
    steps: Floats = (vectors[:, kept] / np.sqrt(values[kept])).T @ images
    return steps


def _step_on_segment(ends: Floats, losses: Floats, gradients: Floats, solve: Solve) -> GroupStep:
    """The step if the mixes form a segment. The dual is then a parabola on an interval."""
    line = np.array([ends[0], ends[1] - ends[0]])
    spanning = line @ gradients
    images = solve(spanning)
    (_, cross), (_, dual_curvature) = spanning @ images.T
    slope = line[1] @ losses - cross
    if slope <= 0:
        position = 0.0
    elif slope >= dual_curvature:
        position = 1.0
    else:
        position = slope / dual_curvature
    along = np.array([1.0, position])
    direction = -(along @ images)
    mix = along @ line
    curvature = max(-float(along @ spanning @ direction), 0.0)
    shortfall = max(float((ends @ losses).max() - mix @ losses), 0.0)
    return GroupStep(direction, mix, shortfall + curvature, curvature, shortfall + curvature / 2)


class _ModelPoint(NamedTuple):
    x: Floats
    value: float
    losses: Floats
    adversary: Smoothed


@dataclass(frozen=True)
class _GroupModel:
    """φ(losses + slopes·x) + ‖x‖² / 2, with the losses offset so that it is zero at x = 0."""

    shift: MixSet
    p: Floats
    losses: Floats
    slopes: Floats
    accuracy: float

    def evaluate(self, x: Floats, temperature: float, near: _ModelPoint | None) -> _ModelPoint:
        losses = self.losses + self.slopes @ x
        guess = None if near is None else near.adversary
        adversary = self.shift.smoothed(LocalSample(losses, self.p), temperature, guess)
        return _ModelPoint(x, adversary.value + float(x @ x) / 2, losses, adversary)

    def step(self, point: _ModelPoint, taken: float | None) -> Step:
        adversary = point.adversary
        gradient = point.x + (self.p * adversary.ratios(point.losses)) @ self.slopes
        matrix = np.eye(len(gradient))
        for root in adversary.roots(point.losses, self.p, self.slopes):
            matrix += root.T @ root
        direction = -Factor(matrix)(gradient[None])[0] if len(gradient) else gradient
        decrease = -float(gradient @ direction)
        return Step(direction, decrease, decrease, adversary.bound - adversary.risk)

    def tolerance(self, point: _ModelPoint) -> float:
        gain = -point.adversary.bound - float(point.x @ point.x) / 2
        return max(0.01 * gain, self.accuracy)


class _SparsePoint(NamedTuple):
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

    def evaluate(self, x: Floats, temperature: float, near: _SparsePoint | None) -> _SparsePoint:
        step = x - self.origin
        losses = self.losses + self.gradients @ step
        guess = None if near is None else near.adversary
        adversary = self.shift.smoothed(LocalSample(losses, self.p), temperature, guess)
        bent = self.hessian.times(step)
        value = adversary.value + float(step @ bent) / 2 + self.kinks.rise(self.origin, x)
        return _SparsePoint(x, value, losses, adversary, bent)

    def step(self, point: _SparsePoint, taken: float | None) -> Step:
        adversary = point.adversary
        gradient = point.bent + (self.p * adversary.ratios(point.losses)) @ self.gradients
        hessian = self.hessian
        for root in adversary.roots(point.losses, self.p, self.gradients):
            hessian = hessian.plus(root)
        target = solve_lasso(hessian, gradient, point.x, self.kinks)
        direction = target - point.x
        decrease = -float(gradient @ direction) - self.kinks.rise(point.x, target)
        return Step(direction, decrease, decrease, adversary.bound - adversary.risk)

    def centre(self, point: _SparsePoint, temperature: float) -> _SparsePoint:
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

    def tolerance(self, point: _SparsePoint) -> float:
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
        self._last: _SparsePoint | None = None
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
