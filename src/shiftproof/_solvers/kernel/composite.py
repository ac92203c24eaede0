"""Any shift and any losses, by Newton's method along a path of smoothed problems."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve

from ..._typing import Floats
from ..newton.descent import Step, minimise
from ..newton.metric import damping_diagonal, factorise
from .geometry import Geometry
from .interior import ATTAINABLE
from .losses import AtomLosses, DecisionSpace, Rounded, Saddle, gap_scale
from .sets import AnySet
from .terms import Compiler, Evaluation, Term

# Below this relative gap, rounding in the losses is magnified into the mix.
_FINEST = 2e-8
_COLDEST = 1e-20  # of the losses' size; only a descent that has stalled gets there


@dataclass(frozen=True)
class _CompositePoint:
    """``x`` is θ followed by the terms' variables. Outside the domain only the value is set."""

    x: Floats
    value: float
    temperature: float
    parts: tuple[Rounded, Evaluation] | None


@dataclass(frozen=True)
class _Composite:
    """The worst case plus the penalty, with a logarithmic barrier for the linear constraints.

    ``size`` is that of the losses at the start, and ``slopes`` that of their derivatives in x.
    """

    decision: DecisionSpace[AtomLosses]
    term: Term
    tol: float
    size: float
    slopes: Floats

    def evaluate(
        self, x: Floats, temperature: float, near: _CompositePoint | None
    ) -> _CompositePoint:
        theta = x[: len(self.decision.start)]
        temperature = max(temperature, _COLDEST * self.size)
        room = self.decision.limits - self.decision.normals @ theta
        if np.any(room <= 0):
            return _CompositePoint(x, math.inf, temperature, None)
        losses = self.decision.losses.rounded(theta, temperature)
        if not np.all(np.abs(losses.values) < 1e100):
            return _CompositePoint(x, math.inf, temperature, None)
        before = None if near is None or near.parts is None else near.parts[1]
        worst = self.term.evaluate(losses.values, x, temperature, before)
        value = worst.value + self.decision.penalty(theta) - temperature * np.log(room).sum()
        return _CompositePoint(x, float(value), temperature, (losses, worst))

    def step(self, point: _CompositePoint, taken: float | None) -> Step:
        assert point.parts is not None
        losses, worst = point.parts
        decision = self.decision
        n = len(self.decision.start)
        theta = point.x[:n]
        jacobian = np.zeros((len(losses.values), len(point.x)))
        jacobian[:, :n] = losses.jacobian
        gradient, hessian = worst.derive(jacobian)
        barrier_slopes = decision.normals.T / (decision.limits - decision.normals @ theta)
        gradient[:n] += decision.ridge * theta + point.temperature * barrier_slopes.sum(axis=1)
        hessian[:n, :n] += losses.curvature(worst.mix) + np.diag(decision.ridge)
        hessian[:n, :n] += point.temperature * barrier_slopes @ barrier_slopes.T
        hessian += np.diag(damping_diagonal(gradient, self.slopes / self.size, point.temperature))
        factor = factorise(hessian) if len(hessian) else None
        direction = -gradient if factor is None else -cho_solve(factor, gradient)
        decrease = float(-gradient @ direction)
        slack = worst.bound - float(worst.mix @ losses.tangents + point.x[n:] @ gradient[n:])
        slack = max(slack, 0.0) + point.temperature * len(decision.limits)
        if point.temperature <= _COLDEST * self.size:  # cooling cannot help any more
            return Step(direction, decrease, decrease + slack, 0.0)
        return Step(direction, decrease, decrease, slack)

    def tolerance(self, point: _CompositePoint) -> float:
        return self.tol * self.scale(point)

    def scale(self, point: _CompositePoint) -> float:
        assert point.parts is not None
        upper = point.parts[1].bound + self.decision.penalty(point.x[: len(self.decision.start)])
        return gap_scale(upper, point.parts[0].values, self.size)


def solve_composite(
    shift: AnySet,
    decision: DecisionSpace[AtomLosses],
    geometry: Geometry,
    *,
    tol: float,
    max_iter: int,
) -> Saddle:
    """Minimise the worst case under a simplified shift, plus the penalty."""
    n = len(decision.start)
    compiler = Compiler(geometry, n)
    term = compiler.compile(shift)
    size = float(geometry.atoms.mix @ np.abs(decision.losses.values(decision.start))) or 1.0
    slopes = np.ones(compiler.size)
    slopes[:n] = np.abs(decision.losses.rounded(decision.start, size).jacobian).mean(axis=0)
    problem = _Composite(decision, term, max(tol, _FINEST), size, slopes)
    start = np.append(decision.start, np.zeros(compiler.size - n))
    descent = minimise(problem, start, size / 10, max_iter=max_iter)
    point = _polish(problem, descent.point)
    assert point.parts is not None
    theta = point.x[:n]
    worst = point.parts[1]
    return Saddle(
        theta,
        [point.x[block] for block in compiler.ball_blocks],
        worst.mix / worst.mix.sum(),
        float(worst.bound) + decision.penalty(theta),
        float(descent.gap),
        descent.n_iter,
        bool(descent.gap <= max(tol, ATTAINABLE) * problem.scale(point)),
        worst.moves,
    )


def _polish(problem: _Composite, point: _CompositePoint) -> _CompositePoint:
    """Take full Newton steps while they help.

    The mix is a gradient of a sharply curved function, so it still moves after the value has
    stopped changing in floating point.
    """
    step = problem.step(point, None)
    for _ in range(12):
        if step.decrease <= 1e-14 * point.temperature:
            break
        for length in (1.0, 0.5, 0.1):
            trial = problem.evaluate(point.x + length * step.direction, point.temperature, point)
            if trial.value <= point.value + 1e-14 * problem.scale(point):
                break
        else:
            break
        following = problem.step(trial, length)
        if following.decrease >= step.decrease and trial.value >= point.value:
            break
        point = trial
        step = following
    return point
