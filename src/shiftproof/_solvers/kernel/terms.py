"""The worst case over any combination of shifts, as a smooth function to minimise.

Write T(v) for a set's largest q·v. Each rule below is a duality, exact once its free variables w
are minimised over. With Bw of mean zero under the observed mix:

    ball          T(v) = min  max(v − Bw) + ‖w‖            B: features over the radius
    intersection  T(v) = min  T₁(v − Bw) + T₂(Bw)          T₂ = ‖w‖ for a ball
    sum           T(v) = min  max(v − Bw) + ΣTᵢ(Bw)
    convex hull   T(v) = max  Tᵢ(v)

`Compiler` applies the rules to a combination of shifts.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from ..._errors import InputError
from ..._typing import Floats
from ..smoothing import LocalSample, MixSet, Sensitivity
from .geometry import Geometry
from .sets import AnySet, Combined, KernelBall, operands

# Some combinations need a free variable per atom, and so time that grows with the cube of them.
_MAX_FREE_ATOMS = 2000
MAX_CELLS = 100_000_000  # of a ball's features, which terms hold whole
_JITTER = 1e-13


@dataclass(frozen=True)
class Evaluation:
    """A term at one point: its smoothed ``value``, and a ``bound`` that is at least the exact one.

    ``mix`` is the gradient in the losses. ``derive`` maps their Jacobian in all variables to the
    gradient and Gauss–Newton Hessian. ``moves`` gives each ball the displacement that it pays for.
    """

    value: float
    bound: float
    mix: Floats
    derive: Callable[[Floats], tuple[Floats, Floats]]
    moves: list[tuple[KernelBall, Floats]]
    temperature: float
    parts: Sequence["Evaluation"] = ()


# The same term's evaluation at the previous iterate.
Near = Evaluation | None


class Term(ABC):
    """A smoothed T(losses), which may also depend on some of the variables ``x``."""

    @abstractmethod
    def evaluate(self, losses: Floats, x: Floats, temperature: float, near: Near) -> Evaluation: ...


@dataclass(frozen=True)
class Largest(Term):
    """The largest loss, over every atom."""

    def evaluate(self, losses: Floats, x: Floats, temperature: float, near: Near) -> Evaluation:
        value, mix, curvatures = _soft_maximum(losses, temperature)

        def derive(jacobian: Floats) -> tuple[Floats, Floats]:
            return mix @ jacobian, _soft_maximum_hessian(jacobian, curvatures)

        return Evaluation(value, float(losses.max()), mix, derive, [], temperature)


@dataclass(frozen=True)
class Reweighted(Term):
    """A reweighting shift, which cannot reach atoms of probability zero."""

    shift: MixSet
    observed: Floats

    def evaluate(self, losses: Floats, x: Floats, temperature: float, near: Near) -> Evaluation:
        seen = self.observed > 0
        p = self.observed[seen]
        values = losses[seen]
        smoothed = self.shift.smoothed(LocalSample(values, p), temperature)
        mix = np.zeros(len(losses))
        mix[seen] = p * smoothed.ratios(values)

        def derive(jacobian: Floats) -> tuple[Floats, Floats]:
            hessian = np.zeros((len(x), len(x)))
            for root in smoothed.roots(values, p, jacobian[seen]):
                hessian += root.T @ root
            return mix @ jacobian, hessian

        return Evaluation(smoothed.value, smoothed.bound, mix, derive, [], temperature)


@dataclass(frozen=True)
class Hull(Term):
    """The largest of its members."""

    members: list[Term]

    def evaluate(self, losses: Floats, x: Floats, temperature: float, near: Near) -> Evaluation:
        # A member far below the largest hardly counts in the value, so the line search cannot keep
        # it near its own minimum. Newton's method would then be slow, so the member keeps as high
        # a temperature as its distance from the largest allows.
        spread = math.sqrt(len(losses))
        parts = []
        for member, before in zip(self.members, _earlier(near, len(self.members)), strict=True):
            own = temperature
            if near is not None and before is not None:
                own = before.temperature
                if temperature < near.temperature:
                    distance = near.bound - max(before.bound, before.value)
                    own = min(own, max(temperature, distance / spread))
            parts.append(member.evaluate(losses, x, own, before))
        values = np.array([part.value for part in parts])
        value, shares, curvatures = _soft_maximum(values, spread * temperature)

        def derive(jacobian: Floats) -> tuple[Floats, Floats]:
            gradients, hessians = zip(*(part.derive(jacobian) for part in parts), strict=True)
            hessian = _soft_maximum_hessian(np.array(gradients), curvatures)
            hessian += sum(share * own for share, own in zip(shares, hessians, strict=True))
            return shares @ np.array(gradients), hessian

        used = [part for part, share in zip(parts, shares, strict=True) if share > 1e-4]
        moves = [move for part in used for move in part.moves]
        mix = shares @ np.array([part.mix for part in parts])
        bound = max(part.bound for part in parts)
        return Evaluation(value, bound, mix, derive, moves, temperature, parts)


@dataclass(frozen=True)
class Split(Term):
    """``base``(losses − Bw) + Σ‖metric·w‖ + Σ``members``(Bw), where w is ``x[block]``.

    A metric of None is the identity. ``ball`` is set if a single ball owns the only norm.
    """

    base: Term
    block: slice
    basis: Floats
    metrics: list[Floats | None]
    members: list[Term]
    observed: Floats
    ball: KernelBall | None = None

    def evaluate(self, losses: Floats, x: Floats, temperature: float, near: Near) -> Evaluation:
        w = x[self.block]
        function = self.basis @ w
        first, *rest = _earlier(near, 1 + len(self.members))
        base = self.base.evaluate(losses - function, x, temperature, first)
        pairs = zip(self.members, rest, strict=True)
        parts = [member.evaluate(function, x, temperature, before) for member, before in pairs]
        images = [w if metric is None else metric @ w for metric in self.metrics]
        norms = [math.sqrt(image @ image) for image in images]
        # The cone's logarithmic barrier, with its height minimised out.
        heights = [temperature + math.hypot(norm, temperature) for norm in norms]

        def derive(jacobian: Floats) -> tuple[Floats, Floats]:
            own = np.zeros_like(jacobian)
            own[:, self.block] = self.basis
            gradient, hessian = base.derive(jacobian - own)
            for part in parts:
                slope, bend = part.derive(own)
                gradient, hessian = gradient + slope, hessian + bend
            for metric, image, height in zip(self.metrics, images, heights, strict=True):
                slope = (image if metric is None else image @ metric) / height
                square = np.eye(len(w)) if metric is None else metric.T @ metric
                gradient[self.block] += slope
                hessian[self.block, self.block] += square / height
                hessian[self.block, self.block] -= np.outer(slope, slope) / (height - temperature)
            return gradient, hessian

        moves = [move for part in (base, *parts) for move in part.moves]
        if self.ball is not None:
            others = sum(part.mix - self.observed for part in parts)
            moves.append((self.ball, base.mix - self.observed - others))
        value = sum(h - temperature * math.log(h / (2 * temperature)) for h in heights)
        value += base.value + sum(part.value for part in parts)
        bound = base.bound + sum(norms) + sum(part.bound for part in parts)
        return Evaluation(value, bound, base.mix, derive, moves, temperature, [base, *parts])


def _earlier(near: Near, count: int) -> Sequence[Near]:
    """The previous evaluations of a term's ``count`` parts."""
    return [None] * count if near is None else near.parts


def _soft_maximum(values: Floats, temperature: float) -> tuple[float, Floats, Floats]:
    """min over u of u − τ·Σ log(u − values), its gradient, and its Hessian's diagonal weights.

    Unlike the entropy's, this barrier's curvature decays slowly, so Newton steps see an atom
    before they run into it. τ is the temperature shared out among the atoms.
    """
    top = float(values.max())
    tau = temperature / math.sqrt(len(values))
    below = (top - values) / tau
    lift = 1.0
    for _ in range(100):  # Newton on 1/Σ shares, which is concave, rises to the root
        shares = 1 / (below + lift)
        total = shares.sum()
        if total - 1 < 1e-14:
            break
        lift += total * (total - 1) / (shares @ shares)
    return top + tau * (lift + np.log(shares).sum()), shares / total, shares**2 / tau


def _soft_maximum_hessian(jacobian: Floats, curvatures: Floats) -> Floats:
    root = Sensitivity(curvatures, np.ones((1, len(curvatures)))).root(np.ones(1), jacobian)
    return root.T @ root


def simplify(shift: AnySet) -> AnySet | None:
    """The same set, flattened and with balls of one kernel merged. None if nothing can move."""
    if isinstance(shift, KernelBall):
        return shift if shift.radius else None
    if not isinstance(shift, Combined):
        return None if isinstance(shift, MixSet) and shift.is_plain else shift
    simple = [simplify(member) for member in shift.members]
    moving = [part for each in simple if each for part in operands(each, shift.operation)]
    if not moving or (shift.operation == "intersection" and None in simple):
        return None
    merge: Any = {"intersection": min, "hull": max, "sum": sum}[shift.operation]
    alike: dict[object, list[KernelBall]] = {}
    for ball in moving:
        if isinstance(ball, KernelBall):
            alike.setdefault((ball.kernel, ball.rank), []).append(ball)
    members = [
        replace(
            balls[0],
            radius=merge(ball.radius for ball in balls),
            rank_tol=min(ball.rank_tol for ball in balls),
        )
        for balls in alike.values()
    ]
    members += [member for member in moving if not isinstance(member, KernelBall)]
    return members[0] if len(members) == 1 else replace(shift, members=tuple(members))


class Compiler:
    """Turns a simplified shift into a term, numbering its variables from ``size`` on."""

    def __init__(self, geometry: Geometry, size: int) -> None:
        self.geometry = geometry
        self.size = size
        self._observed = geometry.atoms.mix
        self.ball_blocks: list[slice] = []

    def compile(self, shift: AnySet) -> Term:
        if isinstance(shift, MixSet):
            return Reweighted(shift, self._observed)
        if isinstance(shift, KernelBall):
            return self._within_ball(Largest(), shift, [])
        assert isinstance(shift, Combined)
        if shift.operation == "hull":
            return Hull([self.compile(member) for member in shift.members])
        balls = [member for member in shift.members if isinstance(member, KernelBall)]
        others = [self.compile(member) for member in shift.members if member not in balls]
        if shift.operation == "intersection":
            term = others[0] if others else Largest()
            for other in others[1:]:
                term = self._split(term, self._any_function(shift), [], [other])
            for ball in balls:
                term = self._within_ball(term, ball, [])
            return term
        if len(balls) == 1:
            return self._within_ball(Largest(), balls[0], others)
        basis = self._any_function(shift)
        return self._split(Largest(), *self._common_basis(basis, balls), others)

    def _within_ball(self, base: Term, ball: KernelBall, members: list[Term]) -> Term:
        """A `Split` whose function lies in the space of the ball's kernel."""
        embedding = self.geometry.embedding(ball)
        if len(self._observed) * embedding.width > MAX_CELLS:
            raise InputError(
                f"Combining '{ball}' on {len(self._observed):,} rows at rank {embedding.width} "
                "needs too much memory. Use the ball alone, groups, or a lower max_rank."
            )
        return self._split(base, embedding.features() / ball.radius, [None], members, ball)

    def _split(
        self,
        base: Term,
        basis: Floats,
        metrics: list[Floats | None],
        members: list[Term],
        ball: KernelBall | None = None,
    ) -> Term:
        """A `Split` with new variables, one for each column of ``basis``."""
        block = slice(self.size, self.size + basis.shape[1])
        self.size = block.stop
        if ball is not None:
            self.ball_blocks.append(block)
        return Split(base, block, basis, metrics, members, self._observed, ball)

    def _any_function(self, shift: AnySet) -> Floats:
        """The matrix that centres one free value per atom."""
        if len(self._observed) > _MAX_FREE_ATOMS:
            raise InputError(
                f"'{shift}' has a method for up to {_MAX_FREE_ATOMS:,} rows or groups, but there "
                f"are {len(self._observed):,}. Use groups or classes, or a combination that "
                "scales: a convex hull, one reweighting shift intersected with MMD balls, or a sum "
                "whose balls share one kernel."
            )
        return np.eye(len(self._observed)) - self._observed

    def _common_basis(
        self, centring: Floats, balls: list[KernelBall]
    ) -> tuple[Floats, list[Floats | None]]:
        """Coordinates in which a function's norms under several kernels are all well scaled."""
        identity = np.eye(len(centring))
        if not balls:
            return centring[:, 1:], []  # constants change nothing, so one value is pinned
        inverses = []
        for ball in balls:
            matrix = self.geometry.atoms.gram(ball.kernel)
            matrix += _JITTER * matrix.diagonal().max() * identity
            factor = cholesky(matrix, lower=True)
            inverses.append(ball.radius * solve_triangular(factor, identity, lower=True))
        metrics, triangle = np.linalg.qr(np.vstack(inverses))
        return centring @ solve_triangular(triangle, identity), [*np.split(metrics, len(balls))]
