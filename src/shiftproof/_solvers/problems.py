"""The objective as two descent problems: one for groups, one for rows or very many groups."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, TypeVar

import numpy as np

from .._shifts.smoothing import LocalSample, LossSample, Smoothed
from .._typing import Floats
from . import passes
from .curvature import Curvature
from .data import Held
from .descent import Step
from .group_step import GroupStepper
from .objective import Baseline, Objective
from .rows import Rows

# A Newton model's gain is exact for a quadratic, but only half the gap on an exponential tail.
# The Hessian is approximate too.
_SAFETY = 4.0


@dataclass(frozen=True)
class Evaluated:
    """The objective at ``x``. ``group_sums`` are the groups' mean losses and slacks."""

    x: Floats
    value: float
    scored: Held
    group_sums: Floats


@dataclass(frozen=True)
class GroupPoint(Evaluated):
    risk: float


@dataclass(frozen=True)
class SmoothedPoint(Evaluated):
    adversary: Smoothed


E = TypeVar("E", bound=Evaluated)


class LinearProblem(ABC, Generic[E]):
    """What both problems share: the Hessian's upkeep, and when to stop."""

    def __init__(self, objective: Objective, tol: float, baseline: Baseline) -> None:
        self.objective, self._tol, self._baseline = objective, tol, baseline
        self._curvature = Curvature(objective)
        self._values: list[float] = []

    @abstractmethod
    def evaluate(self, x: Floats, temperature: float, near: E | None) -> E: ...

    @abstractmethod
    def step(self, point: E, taken: float | None) -> Step: ...

    def tolerance(self, point: E) -> float:
        # Separable classes and exact fits drive the objective to zero.
        return self._tol * max(point.value, 1e-6 * self._baseline.loss)

    def _damping(self, point: E) -> float:
        """Curvature that bounds steps along flat directions, too slight to hide a real gap."""
        return self.tolerance(point) / (self._baseline.unit**2 + float(point.x @ point.x))

    def _score(self, x: Floats, temperature: float, *, by_group: bool) -> tuple[Held, Floats]:
        objective = self.objective
        scored = objective.score(x, temperature, by_group=by_group)
        if objective.group_weights is None:
            return scored, np.empty((2, 0))
        sums = objective.data.total(attrgetter("group_sums"), scored)
        return scored, sums / objective.group_weights

    def _gap(self, point: E, taken: float | None, gain: float) -> float:
        """Estimate the gap from the model's predicted ``gain``."""
        self._values = [point.value] if taken is None else [*self._values, point.value]
        if self._curvature.form == "full" or taken == 0:
            return _SAFETY * gain
        # A crude Hessian underrates what is left, so recent progress must have died down too.
        window = max(3, len(self._values) // 6)
        if len(self._values) <= window:
            return 100 * gain
        return max(_SAFETY * gain, self._values[-1 - window] - point.value)


class GroupProblem(LinearProblem[GroupPoint]):
    """Every group has its own gradient, and the worst case is never smoothed."""

    def __init__(self, objective: Objective, tol: float, baseline: Baseline) -> None:
        super().__init__(objective, tol, baseline)
        self._stepper = GroupStepper(objective.shift, objective.mix)
        self.mix = objective.mix
        self._previous: tuple[Floats, Floats, float] | None = None

    def evaluate(self, x: Floats, temperature: float, near: GroupPoint | None) -> GroupPoint:
        scored, sums = self._score(x, temperature, by_group=True)
        risk = self._stepper.risk(sums[0]) if np.isfinite(sums[0]).all() else np.inf
        return GroupPoint(x, risk + self.objective.penalty(x), scored, sums, risk)

    def step(self, point: GroupPoint, taken: float | None) -> Step:
        objective, curvature = self.objective, self._curvature
        assert objective.group_weights is not None
        raw = objective.data.total(attrgetter("group_gradients"), point.scored)
        gradients = objective.scaling.gradient(raw / objective.group_weights[:, None, None])
        gradients += objective.stiffness * point.x
        rebuild = True
        if taken is not None and self._previous is not None:
            x, gradient, expected = self._previous
            change = self.mix @ gradients - gradient
            rebuild = curvature.revise(point.x - x, change, taken**2 * expected, taken)
        if rebuild:
            # A trace of the observed mix keeps the Hessian definite where the adversary has zeros.
            curvature.build(point.scored, self.mix / objective.mix + 1e-3, self._damping(point))
        losses, slacks = point.group_sums
        accuracy = self.tolerance(point) * (0.02 if objective.loss.smooth else 2e-4)
        step = self._stepper.step(
            losses, point.risk, gradients, curvature.metric, curvature.factor, accuracy
        )
        self.mix = step.mix
        self._previous = point.x, step.mix @ gradients, step.curvature
        gap = self._gap(point, taken, step.gap)
        return Step(step.direction, step.decrease, gap, float(step.mix @ slacks))


class SmoothedProblem(LinearProblem[SmoothedPoint]):
    """The worst case is smoothed, so that one gradient serves any number of groups or rows."""

    def __init__(self, objective: Objective, tol: float, baseline: Baseline) -> None:
        super().__init__(objective, tol, baseline)
        self._previous: tuple[Floats, Floats, float] | None = None
        if objective.group_weights is None:
            self._shares = objective.data.keep(_shares, objective.rows, objective.total_weight)

    def sample(self, losses: Held) -> LossSample:
        """Rows with these losses, as the adversary sees them."""
        data = self.objective.data
        return passes.HeldSample(
            data, data.keep(LocalSample, losses, self._shares), self.objective.n_rows
        )

    def evaluate(self, x: Floats, temperature: float, near: SmoothedPoint | None) -> SmoothedPoint:
        objective = self.objective
        scored, sums = self._score(x, temperature, by_group=False)
        if objective.group_weights is None:
            sample = self.sample(objective.data.keep(attrgetter("losses"), scored))
        else:
            sample = LocalSample(sums[0], objective.mix)
        guess = None if near is None else near.adversary
        adversary = objective.shift.smoothed(sample, temperature, guess)
        return SmoothedPoint(x, adversary.value + objective.penalty(x), scored, sums, adversary)

    def step(self, point: SmoothedPoint, taken: float | None) -> Step:
        objective, curvature, adversary = self.objective, self._curvature, point.adversary
        ratios = adversary.ratios(point.group_sums[0]) if objective.n_groups else adversary
        sums = objective.data.total(passes.weighted_gradient, objective.rows, point.scored, ratios)
        sums /= objective.total_weight
        gradient = objective.scaling.gradient(sums[:-1].reshape(objective.n_scores, -1))
        gradient += objective.stiffness * point.x
        rebuild = True
        if taken is not None and self._previous is not None:
            x, before, expected = self._previous
            rebuild = curvature.revise(point.x - x, gradient - before, taken**2 * expected, taken)
        if rebuild:
            curvature.build(point.scored, ratios, self._damping(point))
        direction = -curvature.metric(gradient[None])[0]
        decrease = -float(gradient @ direction)
        self._previous = point.x, gradient, decrease
        slack = max(adversary.bound - adversary.risk, 0.0) + float(sums[-1])
        return Step(direction, decrease, self._gap(point, taken, abs(decrease) / 2), slack)


def _shares(rows: Rows, total_weight: float) -> Floats:
    return rows.weights / total_weight
