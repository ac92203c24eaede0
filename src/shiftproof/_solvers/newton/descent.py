"""Damped Newton descent along a path of ever less smoothed convex problems.

The temperature is the width over which kinks are smoothed, and to cool is to lower it. A stage is
the descent at one temperature, and its centre is the minimiser there.
"""

from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from ..._typing import Floats

_CENTRED = 0.05  # a stage ends when its own gap is this small a part of the smoothing's
_CENTRED_LAST = 0.005  # near a sharp kink the gap's estimate holds only close to the centre
_COOLING = 0.15
_FINEST = 0.03  # the relative precision of a step's length
_MAX_FAILURES = 3


class Point(Protocol):
    """A problem evaluated at ``x``."""

    @property
    def x(self) -> Floats: ...

    @property
    def value(self) -> float: ...


P = TypeVar("P", bound=Point)


class Step(NamedTuple):
    """A direction, and how far its starting point is from optimal.

    ``decrease`` is the fall that a first-order model predicts for the whole step. ``gap``
    estimates the distance to the smoothed problem's minimum, and ``slack`` is what the smoothing
    may add to it.
    """

    direction: Floats
    decrease: float
    gap: float
    slack: float


class Problem(Protocol[P]):
    """A convex objective whose kinks are rounded off by a temperature."""

    def evaluate(self, x: Floats, temperature: float, near: P | None) -> P:
        """The smoothed objective. ``near`` is a close point, for warm starts."""

    def step(self, point: P, taken: float | None) -> Step:
        """The next step. ``taken`` is the part of the last one that was used, None after a jump."""

    def tolerance(self, point: P) -> float:
        """The gap that counts as converged."""


@dataclass(frozen=True)
class Descent(Generic[P]):
    """Where :func:`minimise` stopped. ``gap`` includes the smoothing's slack."""

    point: P
    gap: float
    temperature: float
    n_iter: int
    converged: bool


def minimise(
    problem: Problem[P], start: Floats, temperature: float, *, max_iter: int, near: P | None = None
) -> Descent[P]:
    """Minimise ``problem``, lowering the temperature only while its slack matters."""
    point = problem.evaluate(start, temperature, near)
    taken: float | None = None
    centre: tuple[Floats, float] | None = None
    failures = n_iter = 0
    while True:
        step = problem.step(point, taken)
        tolerance = problem.tolerance(point)
        # Off the centre the multipliers are off too, which adds the cross term.
        gap = (max(step.gap, 0.0) ** 0.5 + max(step.slack, 0.0) ** 0.5) ** 2
        stuck = failures >= _MAX_FAILURES
        if gap <= tolerance:
            finished = stuck or step.gap <= _CENTRED_LAST * step.slack
            finished = finished or step.slack <= 1e-3 * tolerance
            cool = False
        else:
            cool = step.slack > tolerance / 2 and (stuck or step.gap <= _CENTRED * step.slack)
            finished = stuck and not cool
        if finished or n_iter == max_iter:
            return Descent(point, gap, temperature, n_iter, gap <= tolerance)
        n_iter += 1
        if cool:
            colder = temperature * min(max(0.4 * tolerance / step.slack, _COOLING), 0.5)
            previous = centre
            centre = (point.x + (0 if stuck else step.direction), temperature)
            point = _follow_path(problem, point, previous, centre, colder)
            temperature = colder
            taken = None
            failures = 0
        else:
            point, taken = search_line(problem, point, step, temperature)
            failures = 0 if taken else failures + 1


def _follow_path(
    problem: Problem[P],
    point: P,
    previous: tuple[Floats, float] | None,
    centre: tuple[Floats, float],
    colder: float,
) -> P:
    """Start the next stage. Minimisers move almost linearly with the temperature."""
    stay = problem.evaluate(point.x, colder, point)
    if previous is None:
        return stay
    (x0, t0), (x1, t1) = previous, centre
    ahead = problem.evaluate(x1 + (x1 - x0) * ((colder - t1) / (t1 - t0)), colder, stay)
    return ahead if ahead.value < stay.value else stay


def search_line(problem: Problem[P], point: P, step: Step, temperature: float) -> tuple[P, float]:
    """Find a length that meets Goldstein's conditions. Zero means that nothing decreases.

    A step that stops well short of a kink would teach the next Hessian nothing about it.
    """
    best = point
    taken = 0.0
    length = 1.0
    too_long = 1.0
    while length > 1e-30 and length * step.decrease > 2e-16 * abs(point.value):
        trial = problem.evaluate(point.x + length * step.direction, temperature, point)
        achieved = (point.value - trial.value) / (length * step.decrease)
        if achieved >= 0.1 and trial.value < best.value:
            best = trial
            taken = length
            if achieved <= 0.9:
                break
        else:
            too_long = length
        if not taken:
            # The minimum of the parabola through both values. A NaN takes the shortest step.
            length *= max(0.5 / (1 - achieved), 0.2) if 0.1 > achieved > -100 else 0.05
        elif too_long - taken > _FINEST * taken:
            length = (taken + too_long) / 2
        else:
            break
    return best, taken
