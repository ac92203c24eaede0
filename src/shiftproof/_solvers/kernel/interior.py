"""A primal-dual interior point for the worst case over an intersection of balls.

With centred features Ψ_b, each divided by its ball's radius,

    max { q·ℓ : q in the simplex, ‖Ψ_bᵀq‖ ≤ 1 } = min { u + Σ‖w_b‖ : ℓ − ΣΨ_b w_b ≤ u }.

The right side is minimised jointly with θ by Mehrotra's predictor-corrector method. The
multipliers of its constraints are q. An iteration costs O(M(m + D)²) for M atoms and m features.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.linalg import blas, cho_solve

from ..._typing import Floats
from ..newton.metric import factorise
from .cone import ConeScaling, inverse_reach, is_inside
from .losses import AtomLosses, DecisionSpace, Saddle, SmoothPieces, gap_scale

_TO_BOUNDARY = 0.99
# Rounding can stall the iteration short of a very small tolerance. This much is still converged.
ATTAINABLE = 1e-7


@dataclass(frozen=True)
class _Iterate:
    """An iterate or a step. ``slacks`` and ``duals`` list the pieces, then the linear rules."""

    theta: Floats
    level: float
    cones: list[Floats]
    slacks: Floats
    duals: Floats
    cone_duals: list[Floats]

    def moved(self, step: "_Iterate", length: float) -> "_Iterate":
        return _Iterate(
            self.theta + length * step.theta,
            self.level + length * step.level,
            [a + length * b for a, b in zip(self.cones, step.cones, strict=True)],
            self.slacks + length * step.slacks,
            self.duals + length * step.duals,
            [a + length * b for a, b in zip(self.cone_duals, step.cone_duals, strict=True)],
        )

    def reach(self, step: "_Iterate") -> float:
        """The longest step that keeps every slack and multiplier in its cone."""
        cones = zip(self.cones + self.cone_duals, step.cones + step.cone_duals, strict=True)
        speed = max(
            -float((step.slacks / self.slacks).min()),
            -float((step.duals / self.duals).min()),
            *(inverse_reach(point, move) for point, move in cones),
        )
        return 1 / speed if speed > 0 else math.inf

    @property
    def complementarity(self) -> float:
        pairs = zip(self.cones, self.cone_duals, strict=True)
        return float(self.slacks @ self.duals + sum(a @ b for a, b in pairs))

    @property
    def majorant(self) -> Floats:
        """(u, w₁, w₂, …): the coefficients of the basis [1, Ψ₁, Ψ₂, …]."""
        return np.concatenate([[self.level], *(cone[1:] for cone in self.cones)])


@dataclass(frozen=True)
class _Program:
    """The fixed data. The linear ``rules`` act on (θ, u)."""

    decision: DecisionSpace[AtomLosses]
    basis: Floats
    blocks: list[slice]
    rules: Floats
    limits: Floats


def solve_interior(
    decision: DecisionSpace[AtomLosses],
    features: list[Floats],
    *,
    tol: float,
    max_iter: int,
    floor: float | None = None,
) -> Saddle:
    """Minimise the worst case over the unit balls of ``features``, plus the penalty.

    ``floor`` adds the constraint u ≥ floor, which bounds a problem on a subset of the atoms.
    """
    program = _make_program(decision, features, floor)
    pieces = decision.losses.pieces(decision.start)
    size = float(np.abs(pieces.values).max()) or 1.0
    point = _first_point(program, pieces, size)
    # How far each entry of θ must move to change the losses by about their own size.
    slopes = np.abs(pieces.jacobian).mean(axis=(0, 1))
    lengths = np.divide(1.0, slopes, out=np.zeros_like(slopes), where=slopes > 0)

    best: Saddle | None = None
    stalled = 0
    for iteration in range(max_iter + 1):
        system = _Newton(program, point, pieces)
        found = system.assess(lengths, floor)
        stalled += 1
        if best is None or found.gap < best.gap:
            best = found
            stalled = 0
        scale = gap_scale(best.value, pieces.values.max(axis=0), size)
        settled = best.gap <= max(tol, ATTAINABLE) * scale
        if best.gap <= tol * scale or stalled > (2 if settled else 15) or iteration == max_iter:
            break
        if (advanced := system.advance()) is None:
            break
        point, pieces = advanced
    assert best is not None
    return replace(best, n_iter=iteration, converged=settled)


def _make_program(
    decision: DecisionSpace[AtomLosses], features: list[Floats], floor: float | None
) -> _Program:
    basis = np.hstack([np.ones((len(features[0]), 1)), *features])
    edges = np.cumsum([1, *(block.shape[1] for block in features)])
    rules = np.column_stack([decision.normals, np.zeros(len(decision.limits))])
    limits = decision.limits
    if floor is not None:
        rules = np.vstack([rules, np.append(np.zeros(len(decision.start)), -1.0)])
        limits = np.append(limits, -floor)
    return _Program(decision, basis, [slice(a, b) for a, b in pairwise(edges)], rules, limits)


def _first_point(program: _Program, pieces: SmoothPieces, size: float) -> _Iterate:
    theta = program.decision.start
    level = float(pieces.values.max()) + size
    room = program.limits - program.rules @ np.append(theta, level)
    count = pieces.values.size
    heads = [np.eye(1, block.stop - block.start + 1)[0] for block in program.blocks]
    return _Iterate(
        theta,
        level,
        [size * head for head in heads],
        np.append(level - pieces.values, room),
        np.append(np.full(count, 1 / count), size / (min(count, 10) * room)),
        heads,
    )


class _Newton:
    """The optimality conditions at one iterate: their residuals, and the step that solves them."""

    def __init__(self, program: _Program, point: _Iterate, pieces: SmoothPieces) -> None:
        self.program = program
        self.point = point
        self.pieces = pieces
        self.count = pieces.values.size
        # Weighted like a single row, a cone is pressed against its curved edge and steps shorten.
        self.cone_weight = math.sqrt(self.count)
        self.jacobian = pieces.jacobian.reshape(self.count, len(point.theta))
        self.excess = pieces.values - program.basis @ point.majorant
        ruled = program.rules @ np.append(point.theta, point.level) - program.limits
        self.violation = np.append(self.excess, ruled) + point.slacks
        self.gradient = self._spread(point.duals)
        self.gradient[: len(point.theta)] += program.decision.ridge * point.theta
        self.gradient[len(point.theta)] += 1
        for block, dual in zip(program.blocks, point.cone_duals, strict=True):
            self.gradient[len(point.theta) :][block] -= dual[1:]

    def assess(self, lengths: Floats, floor: float | None) -> Saddle:
        """The iterate's upper bound, and its distance from the dual value, residuals included."""
        point = self.point
        decision = self.program.decision
        weights = [cone[1:] for cone in point.cones]
        level = max(point.level + float(self.excess.max()), -math.inf if floor is None else floor)
        norms = sum(math.sqrt(w @ w) for w in weights)
        q = point.duals[: self.count]
        prices = point.duals[self.count :]
        lower = q @ self.pieces.values.ravel()
        lower += prices @ (self.program.rules[:, :-1] @ point.theta - self.program.limits)
        residual = np.abs(self.gradient)
        n = len(point.theta)
        infeasibility = residual[:n] @ (np.abs(point.theta) + lengths * abs(level + norms))
        infeasibility += (
            residual[n] * abs(level) + math.sqrt(residual[n + 1 :] @ residual[n + 1 :]) * norms
        )
        mix = q.reshape(self.pieces.values.shape).sum(axis=0)
        value = level + norms + decision.penalty(point.theta)
        gap = abs(level + norms - lower)
        return Saddle(
            point.theta, weights, mix / mix.sum(), value, float(gap + infeasibility), 0, False
        )

    def advance(self) -> tuple[_Iterate, SmoothPieces] | None:
        """The next iterate, or None if rounding leaves no step to take."""
        point = self.point
        if not all(map(is_inside, point.cones + point.cone_duals)):
            return None
        scalings = [ConeScaling(*pair) for pair in zip(point.cones, point.cone_duals, strict=True)]
        curvature = self.pieces.curvature(point.duals[: self.count].reshape(self.excess.shape))
        if (factor := factorise(self._matrix(curvature, scalings))) is None:
            return None
        predictor = self._direction(factor, scalings, 0.0, None)
        length = min(1.0, point.reach(predictor))
        gap = point.complementarity
        centre = (1 - length) ** 3 * gap / (len(point.slacks) + self.cone_weight * len(scalings))
        step = self._direction(factor, scalings, centre, predictor)

        # Where the losses curve far more than their expansion said, the step is too long.
        length = min(1.0, _TO_BOUNDARY * point.reach(step))
        second_order = step.theta @ curvature @ step.theta
        slope = self.jacobian @ step.theta
        while length > 1e-9:
            moved = point.moved(step, length)
            pieces = self.program.decision.losses.pieces(moved.theta)
            if np.isfinite(pieces.values).all() and np.isfinite(pieces.jacobian).all():
                error = (pieces.values - self.pieces.values).ravel() - length * slope
                if moved.duals[: self.count] @ error <= length * (0.75 * second_order + gap):
                    return moved, pieces
            length /= 2
        return None

    def _spread(self, duals: Floats) -> Floats:
        """The constraints' gradients in (θ, u, w), summed with these multipliers."""
        q = duals[: self.count]
        n = len(self.point.theta)
        per_atom = q.reshape(self.excess.shape).sum(axis=0)
        total = np.append(q @ self.jacobian, -per_atom @ self.program.basis)
        total[: n + 1] += duals[self.count :] @ self.program.rules
        return total

    def _matrix(self, curvature: Floats, scalings: list[ConeScaling]) -> Floats:
        """The lower triangle of the Newton system."""
        program = self.program
        n = len(self.point.theta)
        ratios = self.point.duals / self.point.slacks
        weighted = ratios[: self.count, None] * self.jacobian
        per_atom = ratios[: self.count].reshape(self.excess.shape).sum(axis=0)
        matrix = np.zeros((n + program.basis.shape[1],) * 2, order="F")
        matrix[:n, :n] = weighted.T @ self.jacobian + curvature + np.diag(program.decision.ridge)
        matrix[n:, :n] = -(program.basis.T @ weighted.reshape(self.pieces.jacobian.shape).sum(0))
        matrix[n:, n:] = blas.dsyrk(1.0, (np.sqrt(per_atom)[:, None] * program.basis).T, lower=1)
        matrix[: n + 1, : n + 1] += (program.rules.T * ratios[self.count :]) @ program.rules
        for block, scaling in zip(program.blocks, scalings, strict=True):
            matrix[n:, n:][block, block] += scaling.hessian()
        return matrix

    def _direction(
        self,
        factor: tuple[Floats, bool],
        scalings: list[ConeScaling],
        centre: float,
        guess: _Iterate | None,
    ) -> _Iterate:
        """The step toward complementarity ``centre``, corrected to second order by a guess."""
        program = self.program
        point = self.point
        n = len(self.point.theta)
        wanted = centre - (0.0 if guess is None else guess.slacks * guess.duals)
        pull = (wanted + point.duals * self.violation) / point.slacks - point.duals
        right = -self.gradient - self._spread(pull)
        targets = []
        for b, (block, scaling) in enumerate(zip(program.blocks, scalings, strict=True)):
            second = None if guess is None else (guess.cones[b], guess.cone_duals[b])
            targets.append(scaling.target(self.cone_weight * centre, second))
            right[n:][block] += scaling.pull(targets[b])
        step = cho_solve(factor, right, check_finite=False)
        rises = (self.jacobian @ step[:n]).reshape(self.excess.shape) - program.basis @ step[n:]
        rises = np.append(rises, program.rules @ step[: n + 1])
        cones = [
            scaling.steps(target, step[n:][block])
            for block, scaling, target in zip(program.blocks, scalings, targets, strict=True)
        ]
        return _Iterate(
            step[:n],
            float(step[n]),
            [primal for primal, _ in cones],
            -self.violation - rises,
            pull + point.duals / point.slacks * rises,
            [dual for _, dual in cones],
        )
