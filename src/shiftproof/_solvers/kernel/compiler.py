"""From a combination of shifts to the terms whose minimum is its worst case."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from ..._errors import InputError
from ..._typing import Floats
from ..smoothing import MixSet
from .geometry import Geometry
from .sets import AnySet, Combined, KernelBall, operands
from .terms import Hull, Largest, Reweighted, Split, Term

# Some combinations need a free variable per atom, and so time that grows with the cube of them.
_MAX_FREE_ATOMS = 2000
MAX_CELLS = 100_000_000  # of a ball's features, which terms hold whole
_JITTER = 1e-13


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
