"""One entry point: choose the method, then refine the rank and the support until they suffice."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._errors import InputError, ShiftproofWarning
from ..._kernels.points import Points, Space
from ..._typing import Floats
from ..smoothing import Unshifted
from ..threads import one_blas_pool
from .black_box import BlackBoxLosses, solve_black_box
from .composite import solve_composite
from .geometry import Geometry
from .losses import DecisionSpace, Losses, Saddle
from .sets import AnySet, KernelBall, KernelExpansion, KernelWorstCase, Majorant, balls_in, operands
from .support import Box, extra_points, find_peaks
from .terms import MAX_CELLS, simplify
from .working_set import solve_balls

_MAX_CUT_ROUNDS = 40
_MAX_NEW_CUTS = 100
_CUT_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Options:
    """``tol`` is a relative gap, and ``max_iter`` limits each solve."""

    tol: float = 1e-8
    max_iter: int = 500


@dataclass(frozen=True, eq=False)
class KernelTask:
    """A decision over the atoms of ``geometry``, and how to find its losses at other points."""

    decision: DecisionSpace[Any]
    geometry: Geometry
    space: Space | None = None
    losses_at: Callable[[Points], Losses] | None = None

    def on(self, geometry: Geometry) -> "KernelTask":
        """The same task on other points."""
        assert self.losses_at is not None
        decision = replace(self.decision, losses=self.losses_at(geometry.atoms.rows))
        return replace(self, decision=decision, geometry=geometry)


@dataclass(frozen=True, eq=False)
class KernelSolution:
    """The solver's ``saddle``, the worst ``case`` at its decision, and each atom's loss there."""

    saddle: Saddle
    case: KernelWorstCase
    losses: Floats


@one_blas_pool()
def solve(
    shift: AnySet, task: KernelTask, options: Options, rng: np.random.Generator
) -> KernelSolution:
    """Minimise the worst case under a reweighting or kernel shift whose bandwidths are set."""
    adding = [ball for ball in balls_in(shift) if ball.adds_points]
    if adding and task.geometry.atoms.mixer is not None:
        raise InputError(
            f"'{shift}' has a support or a domain, but groups can only be re-mixed. Leave those "
            "options out, or shift single rows (by='sample', no sample_group)."
        )
    data = task.geometry.atoms
    shift = simplify(shift) or Unshifted()
    for ball in adding:
        assert task.space is not None
        if ball.support is not None:
            extra = extra_points(ball, data.rows, data.mix, task.space, rng)
            task = task.on(Geometry(task.geometry.atoms.extended(extra), rng))
    domains = [ball for ball in adding if ball.domain is not None]
    if domains and balls_in(shift):
        assert task.space is not None
        if not _only_balls(shift) or len({ball.domain for ball in domains}) > 1:
            raise InputError(
                f"'{shift}' has no method for a domain. Use one domain, in an MMD ball or an "
                "Intersection of them, or pass points of it as support=."
            )
        solution = _cut(shift, task, Box.of(domains[0], data.rows, task.space), options, rng)
    else:
        solution = _solve_on_support(shift, task, options, rng)
    _warn_of_rank(shift, solution.case)
    return solution


def _only_balls(shift: AnySet) -> list[KernelBall]:
    """The balls of a shift that is one, or an intersection of nothing else."""
    members = operands(shift, "intersection")
    balls = [member for member in members if isinstance(member, KernelBall)]
    return balls if len(balls) == len(members) else []


def _solve_on_support(
    shift: AnySet, task: KernelTask, options: Options, rng: np.random.Generator
) -> KernelSolution:
    """Solve on the task's atoms, raising the rank until the worst mix nearly fits the true ball.

    A kernel of low rank enlarges the ball.
    """
    geometry = task.geometry
    hint = None
    n_iter = 0
    while True:
        saddle = _saddle(shift, task.decision, geometry, options, rng, hint)
        n_iter += saddle.n_iter
        hint = saddle.mix
        stretches = [geometry.embedding(b).norm(move) / b.radius for b, move in saddle.moves]
        refined = [
            geometry.refine(ball, move)
            for (ball, move), stretch in zip(saddle.moves, stretches, strict=True)
            if stretch > 1 + ball.rank_tol and saddle.converged
        ]
        if not any(refined):
            break
    observed = geometry.atoms.mix
    stretch = max([1.0, *stretches])
    allowed = observed + (saddle.mix - observed) / stretch
    losses = task.decision.losses.values(saddle.theta)
    risk = saddle.value - task.decision.penalty(saddle.theta)
    rows = geometry.atoms.points if geometry.atoms.mixer is None else None
    case = KernelWorstCase(
        risk,
        allowed,
        bracket=(min(float(allowed @ losses), risk), risk),
        rank=geometry.rank,
        stretch=stretch,
        support=None if rows is None or task.space is None else task.space.decode(rows)[0],
        majorant=_majorant(_only_balls(shift), saddle, risk, task),
        violation=None,
    )
    return KernelSolution(replace(saddle, n_iter=n_iter), case, losses)


def _saddle(
    shift: AnySet,
    decision: DecisionSpace[Any],
    geometry: Geometry,
    options: Options,
    rng: np.random.Generator,
    hint: Floats | None,
) -> Saddle:
    """The interior point where it applies; else, or if it stalls, the smoothed Newton method."""
    balls = _only_balls(shift)
    observed = geometry.atoms.mix
    first = None
    if isinstance(decision.losses, BlackBoxLosses):
        inner = replace(options, tol=options.tol / 50)
        return solve_black_box(
            decision,
            lambda model: _saddle(shift, model, geometry, inner, rng, hint),
            observed,
            options.tol,
        )
    if balls and decision.losses.has_pieces:
        sized = [(geometry.embedding(ball), ball.radius) for ball in balls]
        first = solve_balls(
            decision,
            sized,
            observed,
            tol=options.tol,
            max_iter=options.max_iter,
            rng=rng,
            hint=hint,
        )
        first = replace(first, moves=[(ball, first.mix - observed) for ball in balls])
        cells = len(observed) * max(embedding.width for embedding, _ in sized)
        if first.converged or cells > MAX_CELLS:
            return first
    second = solve_composite(shift, decision, geometry, tol=options.tol, max_iter=options.max_iter)
    return second if first is None or second.converged or second.value < first.value else first


def _majorant(
    balls: list[KernelBall], saddle: Saddle, risk: float, task: KernelTask
) -> Majorant | None:
    """The dual solution as a function of points, which only an intersection of balls has."""
    if not balls or task.space is None:
        return None
    offset = risk
    expansions = []
    for ball, weights in zip(balls, saddle.weights, strict=True):
        embedding = task.geometry.embedding(ball)
        centres, coefficients, constant = embedding.expansion(weights / ball.radius)
        price = float(np.linalg.norm(weights))
        offset += constant - price
        expansions.append(KernelExpansion(ball.kernel, centres, coefficients, price / ball.radius))
    return Majorant(offset, expansions, task.space)


def _cut(
    shift: AnySet, base: KernelTask, box: Box, options: Options, rng: np.random.Generator
) -> KernelSolution:
    """Add the points of the box where the loss exceeds the majorant, until none is found."""
    task = base
    size = len(base.geometry.atoms)
    n_iter = 0
    previous = -np.inf
    for _ in range(_MAX_CUT_ROUNDS):
        solution = _solve_on_support(shift, task, options, rng)
        n_iter += solution.saddle.n_iter
        case = solution.case
        rows = task.geometry.atoms.rows
        mix = solution.saddle.mix
        seeds = rows[np.argsort(-mix)[:_MAX_NEW_CUTS]]
        peaks, heights = find_peaks(_excess(task, solution), box, seeds, rng)
        # Cuts cannot resolve more than the rank and the solver do.
        unresolved = case.risk - case.bracket[0] + solution.saddle.gap
        enough = max(_CUT_TOLERANCE * abs(case.risk), unresolved)
        if heights[0] <= enough or not solution.saddle.converged:
            break
        rising = solution.saddle.value > previous + enough
        kept = size + np.flatnonzero(mix[size:] > (1e-7 if rising else -1))
        previous = max(previous, solution.saddle.value)
        fresh = peaks[heights > enough / 10][:_MAX_NEW_CUTS]
        focus = np.concatenate([mix[:size], mix[kept], np.full(len(fresh), mix.max() / 10)])
        atoms = base.geometry.atoms.extended(rows[kept].join(fresh))
        task = task.on(task.geometry.moved_to(atoms, balls_in(shift), focus))
    else:
        warnings.warn(
            f"After {_MAX_CUT_ROUNDS} rounds of cutting planes, points of the domain may still add "
            f"about {heights[0]:.2g} to the worst case of {case.risk:.4g}. A wider bandwidth or a "
            "smaller domain settles sooner.",
            ShiftproofWarning,
            stacklevel=5,
        )
    case = replace(case, violation=max(float(heights[0]), 0.0))
    return KernelSolution(replace(solution.saddle, n_iter=n_iter), case, solution.losses)


def _excess(task: KernelTask, solution: KernelSolution) -> Callable[[Points], Floats]:
    """The function that says how far the loss lies above the majorant."""
    losses_at = task.losses_at
    majorant = solution.case.majorant
    assert losses_at is not None
    assert majorant is not None
    return lambda points: losses_at(points).values(solution.saddle.theta) - majorant.at(points)


def _warn_of_rank(shift: AnySet, case: KernelWorstCase) -> None:
    tolerances = [ball.rank_tol for ball in balls_in(shift) if ball.rank is None]
    if case.rank and tolerances and case.stretch > 1 + max(tolerances):
        warnings.warn(
            f"At rank {case.rank} the kernel is too coarse for '{shift}': the adversary reached "
            f"up to {case.stretch:.3g} times the radius, so the result is conservative. The worst "
            f"case is between {case.bracket[0]:.4g} and {case.bracket[1]:.4g}. Raise MMD's "
            "max_rank, widen the bandwidth, or use fewer columns.",
            ShiftproofWarning,
            stacklevel=5,
        )
