"""Minimise a convex expression by the shared Newton descent."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from ..._typing import Floats, Matrix
from ..linear.rows import dense
from ..newton.descent import Step, minimise
from ..newton.metric import damping_diagonal, factorise
from ..smoothing import LocalSample, MixSet, Smoothed
from ..threads import one_blas_pool
from .expression import Basis, HessianTerm, LinearMap, Node, adjoints, gradient, hessian
from .functions import Worst

_MAX_DIRECT_COLUMNS = 2000
_POLISHING_STEPS = 4
_EXACT = 1e-14  # a temperature, relative to the losses, that is lost in rounding
_ONE = np.ones((1, 1))

# From the masses of some rows to the change in their features and in their targets.
Move = Callable[[Floats], tuple[Floats, Any]]


class Program:
    """One evaluation of a formula. It hands out the variables in the order they are asked for.

    ``x`` is None on the first evaluation, when every variable takes its start. ``scale`` is a
    typical loss. ``atoms`` are the nodes whose adjoints are the masses of the worst distribution.
    """

    def __init__(
        self, x: Floats | None, temperature: float, scale: float, near: "Program | None"
    ) -> None:
        self.temperature = temperature
        self.scale = scale
        self.values = np.empty(0)
        self.rates = np.empty(0)
        self.atoms: list[tuple[Node, Move | None]] = []
        self._x = x
        self._adversaries: list[Smoothed] = []
        self._guesses = iter(() if near is None else near._adversaries)

    def variables(self, start: Floats, rates: Floats) -> slice:
        """The place in ``values`` of new variables. ``rates`` are the inverses of their sizes."""
        columns = slice(len(self.values), len(self.values) + len(start))
        self.values = np.append(self.values, start if self._x is None else self._x[columns])
        self.rates = np.append(self.rates, rates)
        return columns

    def multiplier(self, start: float) -> Node:
        """A new variable whose size is its own scale."""
        columns = self.variables(np.array([start]), np.zeros(1))
        self.rates[-1] = 1 / max(abs(self.values[-1]), start, 1e-150)
        return LinearMap(Basis(_ONE, columns), self.values[columns])

    def level(self, start: float) -> Node:
        """A new variable in the units of the loss."""
        columns = self.variables(np.array([start]), np.array([1 / self.scale]))
        return LinearMap(Basis(_ONE, columns), self.values[columns])

    def atom(self, losses: Node, move: Move | None = None) -> Node:
        """Mark losses whose adjoints are masses of the worst distribution."""
        marked = losses + 0.0  # a node of its own, since the losses may have other uses
        self.atoms.append((marked, move))
        return marked

    def worst(
        self, rows: Node, shift: MixSet, p: Floats, pool: Matrix | None = None, unit: float = 1.0
    ) -> Node:
        """The worst mean of a node's rows. It is smoothed over ``unit`` temperatures."""
        means = rows.value if pool is None else pool @ rows.value
        if not np.isfinite(means).all():
            return Node(np.float64(np.nan))
        near = next(self._guesses, None)
        adversary = shift.smoothed(LocalSample(means, p), unit * self.temperature, near)
        self._adversaries.append(adversary)
        return Worst(rows, adversary, means, p, pool)


class ProgramSolution(NamedTuple):
    """``value`` is free of smoothing. ``masses`` has an array for each of the program's atoms."""

    program: Program
    value: float
    masses: list[Floats]
    gap: float
    n_iter: int
    converged: bool


class _FormulaPoint(NamedTuple):
    x: Floats
    value: float
    program: Program
    root: Node


@dataclass(frozen=True, eq=False)
class _FormulaProblem:
    formula: Callable[[Program], Node]
    scale: float
    tol: float

    def evaluate(
        self, x: Floats | None, temperature: float, near: _FormulaPoint | None
    ) -> _FormulaPoint:
        program = Program(x, temperature, self.scale, near and near.program)
        with np.errstate(all="ignore"):  # a trial step may leave the formula's domain
            root = self.formula(program)
        value = float(root.value) if np.isfinite(root.value) else np.inf
        return _FormulaPoint(program.values, value, program, root)

    def step(self, point: _FormulaPoint, taken: float | None) -> Step:
        weights = adjoints(point.root)
        rounded = [node for node in weights if node.slack is not None]
        slack = sum(np.sum(weights[node] * node.slack) for node in rounded)
        slope = np.zeros(len(point.x))
        used = gradient(point.root)
        slope[used.columns] = used.matrix[0]
        damping = damping_diagonal(slope, point.program.rates, point.program.temperature)
        direction = -_solve(hessian(weights), damping, slope) if slope.any() else slope
        decrease = float(-slope @ direction)
        return Step(direction, decrease, decrease, max(float(slack), 0.0))

    def tolerance(self, point: _FormulaPoint) -> float:
        return self.tol * max(point.value, 1e-6 * self.scale)


@one_blas_pool()
def solve_program(
    formula: Callable[[Program], Node], scale: float, *, tol: float = 1e-8, max_iter: int = 500
) -> ProgramSolution:
    """Minimise ``formula`` over the variables that it asks for. ``scale`` is a typical loss."""
    problem = _FormulaProblem(formula, scale, tol)
    temperature = scale / 10
    start = problem.evaluate(None, temperature, None)
    descent = minimise(problem, start.x, temperature, max_iter=max_iter, near=start)
    point = _polish(problem, descent.point)
    weights = adjoints(point.root)
    masses = [weights[node] for node, _ in point.program.atoms]
    total = sum(mass.sum() for mass in masses)
    return ProgramSolution(
        program=point.program,
        value=problem.evaluate(point.x, _EXACT * scale, point).value,
        masses=[mass / total for mass in masses],
        gap=descent.gap,
        n_iter=descent.n_iter,
        converged=descent.converged,
    )


def _polish(problem: _FormulaProblem, point: _FormulaPoint) -> _FormulaPoint:
    """Take a few full Newton steps. Near a kink, the masses settle later than the value does."""
    if not point.program.atoms:
        return point
    step = problem.step(point, None)
    for _ in range(_POLISHING_STEPS):
        if step.gap <= 1e-12 * step.slack:
            break
        trial = problem.evaluate(point.x + step.direction, point.program.temperature, point)
        if trial.value > point.value + 1e-14 * problem.scale:
            break
        point = trial
        step = problem.step(point, None)
    return point


def _solve(blocks: list[HessianTerm], damping: Floats, vector: Floats) -> Floats:
    """Solve the damped Newton system: directly if it is small, else by conjugate gradients."""
    if len(vector) <= _MAX_DIRECT_COLUMNS:
        matrix = np.diag(damping)
        for left, weights, right in blocks:
            matrix[left.columns, right.columns] += dense((left.matrix.T * weights) @ right.matrix)
        if (factor := factorise((matrix + matrix.T) / 2)) is not None:
            return np.asarray(cho_solve(factor, vector))
    bases = dict.fromkeys(basis for left, _, right in blocks for basis in (left, right))

    def product(v: Floats) -> Floats:
        images = {basis: basis.matrix @ v[basis.columns] for basis in bases}
        pulled: dict[Basis, Any] = defaultdict(float)
        for left, weights, right in blocks:
            pulled[left] += weights * images[right] / 2
            pulled[right] += weights * images[left] / 2
        result = damping * v
        for basis, image in pulled.items():
            result[basis.columns] += image @ basis.matrix
        return result

    diagonal = damping.copy()
    for left, weights, right in blocks:
        if left is right and not left.is_scalar:
            diagonal[left.columns] += (left.matrix.T**2 * weights).sum(axis=1)
    jacobi = sparse.diags_array(1 / np.where(diagonal > 0, diagonal, 1.0))
    operator = LinearOperator((len(vector),) * 2, product)
    return np.asarray(cg(operator, vector, rtol=1e-4, maxiter=1000, M=jacobi)[0])
