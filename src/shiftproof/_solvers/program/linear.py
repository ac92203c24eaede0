"""Linear models whose worst case is a formula in their scores and in the norms of ``coef``."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..._losses.base import Loss
from ..._typing import Floats, Indices, Matrix, Targets
from ..linear.results import LinearFit, Settings
from ..linear.rows import dense
from ..sample import Sample
from ..smoothing import MixSet, Unshifted
from .expression import Basis, LinearMap, Node
from .functions import Squares, Total, largest, log, root, softmax_curvatures
from .solve import Move, Program, ProgramSolution, solve_program

_MAX_DENSE_SELECTOR = 50_000  # cells; below, a sparse matrix's overhead outweighs its savings


@dataclass(frozen=True, eq=False)
class ProgramTask:
    """The rows, the loss and the worst case ``risk`` of a fit.

    Features move by about ``distance``, except in the columns ``fixed``. `ProgramModel.mean`
    takes the worst mean that ``mix`` allows.
    """

    rows: Sample
    loss: Loss
    risk: Callable[["ProgramModel"], Node]
    distance: float = 1.0
    fixed: Sequence[int] = ()
    mix: MixSet = Unshifted()  # noqa: RUF009


class _Design:
    """What every evaluation shares. Parameters (K, d + 1) act on the rows of ``matrix``."""

    def __init__(self, task: ProgramTask, fit_intercept: bool) -> None:
        rows, loss = task.rows, task.loss
        n_rows, n_features = rows.X.shape
        self.task = task
        self.p = p = replace(rows, groups=None).shares
        self.shares = rows.shares
        self.pool = None
        if rows.groups is not None:
            codes = rows.groups.codes
            self.pool = sparse.csr_array((p / self.shares[codes], (codes, np.arange(n_rows))))
        self.centre = np.zeros(n_features)
        ones = np.full((n_rows, 1), float(fit_intercept))
        if sparse.issparse(rows.X):
            self.matrix = sparse.csr_array(sparse.hstack([rows.X, ones]), dtype=np.float64)
        else:
            self.centre = fit_intercept * (p @ rows.X)
            self.matrix = np.asfortranarray(np.hstack([rows.X - self.centre, ones]))
        self.constant = np.zeros((loss.n_scores, n_features + 1))
        self.score_size = 1.0
        # A nudge of 1e-8 keeps both sizes above rounding when the target is constant.
        if not loss.for_classes:
            self.constant[0, -1] = fit_intercept * loss.scores(np.array([p @ rows.y])).item()
            if loss.link == "identity":
                errors = np.abs(rows.y - self.constant[0, -1] * (1 + 1e-8))
                self.score_size = float(p @ errors) or 1.0
        nudged = (1 + 1e-8) * self.constant @ self.matrix.T
        self.loss_size = float(p @ loss.value(nudged, rows.y)) or 1.0
        self.rates = np.tile(np.sqrt(p @ self.matrix**2) / self.score_size, loss.n_scores)
        self.movable = np.delete(np.arange(n_features), list(task.fixed))
        own = np.eye(loss.n_scores)
        first, second = np.triu_indices(loss.n_scores, 1)
        # With one score per class, a margin moves at the length of a difference of coefficients.
        self.pairs = own if loss.n_scores == 1 else own[first] - own[second]
        self.differences = self._selector(self.pairs, self.movable)
        self.coefficients = self._selector(own, np.arange(n_features))

    def _selector(self, combinations: Floats, features: Indices) -> Matrix:
        """The matrix that takes ``combinations`` of the classes' coefficients of ``features``."""
        chosen = sparse.eye_array(self.constant.shape[1], format="csr")[features]
        matrix = sparse.kron(sparse.csr_array(combinations), chosen, format="csr")
        return dense(matrix) if np.prod(matrix.shape) <= _MAX_DENSE_SELECTOR else matrix

    def parameters(self, coef: Floats, intercept: Floats) -> Floats:
        return np.column_stack([coef, intercept + coef @ self.centre])


class ProgramModel:
    """A linear model inside a program. Unless it is ``trained``, its parameters are constants."""

    def __init__(self, design: _Design, program: Program, start: Floats, trained: bool) -> None:
        self.program = program
        self.temperature = program.temperature
        # Only about this share of the rows lies near a kink, where smoothing adds an error. Terms
        # that are not averaged over rows are smoothed that much less, or their error would force
        # a far lower temperature than the rows need.
        self._near_kinks = min(3 * program.temperature / program.scale + 10 / len(design.p), 1.0)
        self.barrier_weight = program.temperature * self._near_kinks
        self.loss = design.task.loss
        self.y: Targets = design.task.rows.y
        self.p = design.p
        self.pairs = design.pairs
        self._design = design
        self._trained = trained
        if trained:
            columns = program.variables(start.ravel(), design.rates)
            start = program.values[columns].reshape(start.shape)
        self._parameters = start
        # Rounding the tip of a norm moves the scores by this much.
        self.rounding = program.temperature / design.loss_size * design.score_size

    @cached_property
    def scores(self) -> list[Node]:
        """One node for each of the K scores."""
        return [self._score(self._design.matrix, k) for k in range(len(self._parameters))]

    def score_at(self, point: Floats) -> Node:
        """The only score of one point."""
        intercept = self._design.matrix[0, -1]
        return self._score(np.append(point - self._design.centre, intercept)[None], 0)

    def losses(self, scores: Sequence[Node] | None = None) -> Node:
        """Each row's loss, at its own scores or at others."""
        scores = scores or self.scores
        values = np.array([np.atleast_1d(score.value) for score in scores])
        value, slopes, curvature, slack = self.loss.expand(values, self.y, self.temperature)
        curvatures = {(0, 0): curvature[0]} if len(scores) == 1 else softmax_curvatures(curvature)
        return Node(value, scores, slopes, curvatures, slack)

    @cached_property
    def squared_norms(self) -> Node:
        """‖coef‖² over the columns that may move, or that of a difference for each of ``pairs``."""
        return self._squares(self._design.differences, len(self.pairs))

    @cached_property
    def norms(self) -> Node:
        """The roots of `squared_norms`."""
        return root(self.squared_norms, self.rounding / self._design.task.distance)

    @cached_property
    def norm(self) -> Node:
        """The most that any margin changes when a row moves a unit distance."""
        return self.largest_norm(self.norms)

    def largest_norm(self, norms: Node) -> Node:
        return largest(norms, self._near_kinks * self.rounding / self._design.task.distance)

    def mean(self, rows: Node) -> Node:
        """The mean of a node's rows, under the worst mix if the task has one."""
        design = self._design
        if design.task.mix.is_plain:
            return Total(rows, self.p)
        unit = 1.0 if design.pool is None else self._near_kinks
        return self.program.worst(rows, design.task.mix, design.shares, design.pool, unit)

    def mean_loss(self) -> Node:
        """The worst case if no row moves."""
        return self.mean(self.atom(self.losses(), lambda mass: self.along(0.0)))

    def atom(self, losses: Node, move: Move | None = None) -> Node:
        """`Program.atom`. A fit drops ``move``, whose references would keep each iterate alive."""
        return self.program.atom(losses, None if self._trained else move)

    def barrier(self, node: Node, unit: float) -> Node:
        """A term that keeps a number positive. ``unit`` is its typical size."""
        term = log(node / unit) * -self.barrier_weight
        term.slack = self.barrier_weight
        return term

    def along(self, steps: Any) -> tuple[Floats, float]:
        """The move of each row by ``steps`` times the coefficients that may move."""
        movable = self._design.movable
        direction = np.zeros(len(self._design.centre))
        direction[movable] = self._parameters[0, movable]
        return np.outer(np.broadcast_to(steps, self.p.shape), direction), 0.0

    def penalty(self, ridge: float) -> Node:
        return self._squares(self._design.coefficients, 1) * (ridge / 2)

    def _score(self, matrix: Matrix, k: int) -> Node:
        width = matrix.shape[1]
        basis = Basis(matrix, slice(k * width, (k + 1) * width))
        return self._variable(LinearMap(basis, self._parameters[k]))

    def _squares(self, selector: Matrix, count: int) -> Node:
        x = self._parameters.ravel()
        return self._variable(Squares(Basis(selector, slice(0, len(x))), x, count))

    def _variable(self, node: Node) -> Node:
        return node if self._trained else Node(node.value)


def fit_task(task: ProgramTask, path: Sequence[Settings]) -> Iterator[LinearFit]:
    """Minimise the task's worst case plus the penalty, for each of the settings."""
    design = _Design(task, path[0].fit_intercept)
    return (_fit(design, settings) for settings in path)


def judge_task(task: ProgramTask, coef: Floats, intercept: Floats) -> ProgramSolution:
    """The task's worst case for a given model, which leaves only the multipliers to find."""
    design = _Design(task, fit_intercept=True)
    parameters = design.parameters(coef, intercept)

    def formula(program: Program) -> Node:
        return task.risk(ProgramModel(design, program, parameters, trained=False))

    return solve_program(formula, design.loss_size, tol=1e-9)


def _fit(design: _Design, settings: Settings) -> LinearFit:
    task = design.task
    start = design.constant if settings.start is None else design.parameters(*settings.start)

    def formula(program: Program) -> Node:
        model = ProgramModel(design, program, start, trained=True)
        return task.risk(model) + model.penalty(settings.penalty.ridge)

    found = solve_program(
        formula, design.loss_size, tol=settings.tol / 4, max_iter=settings.max_iter
    )
    parameters = found.program.values[: start.size].reshape(start.shape)
    if len(parameters) > 1:  # raising all classes' scores alike changes no loss
        parameters = parameters - parameters.mean(axis=0)
    coef = parameters[:, :-1]
    losses = task.loss.value(parameters @ design.matrix.T, task.rows.y)
    mix = np.sum(found.masses, axis=0) if found.masses else design.p
    groups = task.rows.groups
    return LinearFit(
        coef=coef,
        intercept=settings.fit_intercept * (parameters[:, -1] - coef @ design.centre),
        objective=found.value,
        gap=found.gap,
        n_iter=found.n_iter,
        converged=found.converged,
        group_losses=losses if groups is None else groups.means(losses, design.p),
        probabilities=mix if groups is None else groups.sums(mix),
    )
