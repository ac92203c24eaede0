"""The additive member: one ridge-penalised effect for each category, word and piece of a spline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize

from .._data.groups import encode
from .._data.rows import Rows
from .._estimators.learner import Fold, Trial
from .._features.codings import RARE
from .._losses.base import Loss
from .._model.members import AdditiveModel, Basis, BasisTerm, column_means
from .._model.monotone import tree_signs
from .._typing import Floats, Indices, Matrix, Targets
from .features import EncodedRows, encoded
from .task import Task, TaskLearner, ceiling_of

# Each effect is shrunk as if so many more rows had shown none.
_PENALTIES = (300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)
_MOST_STEPS = 40
_INNER_FOLDS = 2
_MOST_KEPT = 5_000_000  # entries of a basis
_MOST_KNOTS, _ROWS_PER_KNOT = 8, 200
_CALENDAR_KNOTS = {"hour": 25, "weekday": 7, "day of year": 13, "holiday": 2}


class AdditiveMember(TaskLearner):
    """A model of the mean. Trees may start from its scores."""

    def __init__(self, name: str, task: Task) -> None:
        super().__init__(name, task)
        self.loss = task.mean_loss
        self._problems: dict[int, tuple[EncodedRows, _Ridge]] = {}

    def cross_validate(self, folds: Sequence[Fold]) -> Iterator[Trial]:
        problems = [self._problem(encoded(fold.train)) for fold in folds]
        tests = [p.basis.matrix(encoded(f.test)) for p, f in zip(problems, folds, strict=True)]
        solutions: list[Floats | None] = [None] * len(folds)
        for step, penalty in enumerate(_PENALTIES):
            solved = [p.solve(penalty, start) for p, start in zip(problems, solutions, strict=True)]
            solutions = list(solved)
            scores = np.hstack([(X @ x[:-1] + x[-1]).T for X, x in zip(tests, solved, strict=True)])
            parts = zip(problems, solved, folds, strict=True)
            models = [self._member(p, x, fold.train) for p, x, fold in parts]
            yield replace(self.task.trial(penalty, models, scores), may_stop=step > 0)
            if self.task.clock.validation_is_over:
                return

    def fit(self, rows: Rows, setting: float) -> AdditiveModel:
        problem = self._problem(encoded(rows))
        return self._member(problem, problem.solve(setting), rows)

    def training_scores(self, model: AdditiveModel, rows: EncodedRows, penalty: float) -> Floats:
        """The scores of the rows that trained ``model``, each from a fit without its environment.

        Trees that learn from them then meet unseen categories as often as new rows will.
        """
        problem = self._problem(rows)
        parts = _inner_folds(rows)
        scores = np.empty((self.loss.n_scores, len(rows)))
        for part in np.unique(parts):
            is_own = parts == part
            others = replace(problem, weights=problem.weights * ~is_own)
            solution = (others if others.weights.any() else problem).solve(penalty)
            scores[:, is_own] = (problem.X[is_own] @ solution[:-1] + solution[-1]).T
        return scores

    def _problem(self, rows: EncodedRows) -> "_Ridge":
        """The regression on these rows. It is kept for `training_scores`, unless it is large."""
        if id(rows) in self._problems:
            return self._problems[id(rows)][1]
        basis = learn_basis(rows)
        y = np.maximum(rows.target, 0) if self.loss.link == "log" else rows.target
        weights = self.weights(rows)
        X = basis.matrix(rows)
        signs = tree_signs(rows.encoding, self.task.signs)[basis.columns]
        steps = _Steps.of(basis, signs, X.shape[1]) if signs.any() else None
        problem = _Ridge(basis, X, y, weights / weights.mean(), self.loss, steps)
        if X.nnz <= _MOST_KEPT:
            self._problems[id(rows)] = rows, problem  # holding them keeps their id
        return problem

    def _member(self, problem: "_Ridge", solution: Floats, rows: Rows) -> AdditiveModel:
        terms = (BasisTerm(problem.basis, solution[:-1].copy(), column_means(problem.X)),)
        return AdditiveModel(
            self.loss.link, solution[-1].copy(), terms, ceiling_of(self.loss, encoded(rows))
        )


class _Steps(NamedTuple):
    """Coefficients as ``matrix`` times others, of which those that ``is_step`` are not negative.

    A monotone spline is the sum of its steps from one knot to the next.
    """

    matrix: Matrix
    is_step: np.ndarray

    @classmethod
    def of(cls, basis: Basis, signs: Indices, size: int) -> "_Steps":
        matrix, is_step = sparse.eye(size, format="lil"), np.zeros(size, dtype=bool)
        starts = np.cumsum([0, *basis.widths])
        for start, knots, sign in zip(starts, basis.knots, signs, strict=False):
            if sign:
                stop = start + len(knots)
                sums = np.tri(len(knots), len(knots) - 1, -1)
                # Centred sums leave the level to the intercept.
                matrix[start:stop, start + 1 : stop] = sign * (sums - sums.mean(axis=0))
                matrix[start:stop, start] = np.ones((len(knots), 1))
                is_step[start + 1 : stop] = True
        return cls(matrix.tocsr(), is_step)


@dataclass(frozen=True)
class _Ridge:
    """Σ weight · loss(X·coef + intercept) + penalty · h · ‖coef‖²/2, with h the mean curvature."""

    basis: Basis
    X: Matrix
    y: Targets
    weights: Floats
    loss: Loss
    steps: _Steps | None = None

    def solve(self, penalty: float, start: Floats | None = None) -> Floats:
        """The coefficients, and in a last line the intercept."""
        if self.steps is None:
            return self._minimise(penalty, start, None)
        matrix, is_step = self.steps
        bounds = Bounds(np.where(np.append(is_step, False), 0.0, -np.inf))
        found = replace(self, X=self.X @ matrix)._minimise(penalty, None, bounds)
        return np.vstack([matrix @ found[:-1], found[-1]])

    def _minimise(self, penalty: float, start: Floats | None, bounds: Bounds | None) -> Floats:
        """L-BFGS sees the coefficients scaled alike."""
        X, y, weights = self.X, self.y, self.weights
        if not weights.all():
            X, y, weights = (each[weights > 0] for each in (X, y, weights))
        loss, size = self.loss, X.shape[1]
        constant = _best_scores(loss, y, weights)
        at_constant = loss.expand(np.tile(constant[:, None], len(y)), y, 0.0)
        curvature = np.average(at_constant.curvature, axis=1, weights=weights)
        ridge = penalty * curvature.mean()
        means = weights @ X / weights.sum()
        variances = np.maximum(weights @ X.power(2) - weights.sum() * means**2, 0.0)
        # The unit of each coefficient is about its standard error.
        noise = np.average(at_constant.gradient**2, axis=1, weights=weights).mean() or 1.0
        dispersion = noise / curvature.mean()
        hessian = np.outer(np.r_[variances, weights.sum()], curvature) + ridge
        units = np.sqrt(dispersion / hessian)

        def objective(point: Floats) -> tuple[float, Floats]:
            solution = point.reshape(size + 1, -1) * units
            coef = solution[:-1]
            # Centred features keep the intercept apart from the other coefficients.
            scores = (X @ coef + (constant + solution[-1] - means @ coef)).T
            # Sums over the classes are several times faster along contiguous lines.
            value, gradient, *_ = loss.expand(np.minimum(scores, highest, order="C"), y, 0.0)
            gradient = gradient * weights
            totals = gradient.sum(axis=1)
            slopes = np.vstack([X.T @ gradient.T - np.outer(means, totals) + ridge * coef, totals])
            total = value @ weights + ridge * np.sum(coef**2) / 2
            return float(total / dispersion), (slopes * units).ravel() / dispersion

        highest = constant.max() + 30 if loss.link == "log" else np.inf
        first = np.zeros_like(units)
        if start is not None:
            first = np.vstack([start[:-1], start[-1] + means @ start[:-1] - constant]) / units
        options = {"maxiter": _MOST_STEPS, "gtol": 0.02, "ftol": 1e-6}
        found = minimize(
            objective, first.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        solution: Floats = found.x.reshape(size + 1, -1) * units
        solution[-1] += constant - means @ solution[:-1]
        return solution


def learn_basis(rows: EncodedRows) -> Basis:
    """Indicators for the categories that these rows have, and splines with knots at quantiles.

    Rare and unseen categories have no effect: a new one is more like the average than like them.
    """
    matrix, encoding = rows.trees, rows.encoding
    calendar = [] if encoding.timeline is None else encoding.timeline.names
    usual = int(np.clip(len(rows) // _ROWS_PER_KNOT, 3, _MOST_KNOTS))
    counts = [usual] * len(encoding.categories) + [_CALENDAR_KNOTS.get(x, 0) for x in calendar]
    labels = [*encoding.categories, *[None] * len(calendar)]
    columns, all_knots = [], []
    for column, (count, names) in enumerate(zip(counts, labels, strict=True)):
        values = matrix[:, column][~np.isnan(matrix[:, column])]
        knots = np.unique(values)
        if names is not None and RARE in names:
            knots = knots[knots != names.index(RARE)]
        elif names is None and len(knots) > count:
            knots = np.unique(np.quantile(values, np.linspace(0.005, 0.995, count)))
        if len(knots):
            columns.append(column)
            all_knots.append(knots)
    is_category = tuple(labels[column] is not None for column in columns)
    return Basis(np.array(columns, dtype=np.intp), tuple(all_knots), is_category)


def _best_scores(loss: Loss, y: Targets, weights: Floats) -> Floats:
    """The scores of the best constant."""
    if not loss.for_classes:
        return np.ravel(loss.scores(np.array([loss.best_constant(y, weights)])))
    # Half a row keeps a class that these rows lack finite.
    sizes = np.bincount(y, weights, max(loss.n_scores, 2)) + 0.5
    return np.ravel(loss.scores(sizes[None] / sizes.sum()))


def _inner_folds(rows: EncodedRows) -> np.ndarray:
    """A fold for each row: blocks of time, whole domains, or else whole units."""
    if rows.encoding.in_time:
        edges = np.quantile(rows.times, np.linspace(0, 1, _INNER_FOLDS + 1)[1:-1])
        return np.searchsorted(edges, rows.times)
    if rows.environment is not None and len(domains := encode(rows.environment)) >= _INNER_FOLDS:
        by_size = np.argsort(np.argsort(domains.sums(), kind="stable"))
        return np.asarray(by_size[domains.codes] % _INNER_FOLDS)
    units = np.arange(len(rows)) if rows.units is None else rows.units
    return np.asarray(np.random.default_rng(0).permutation(units.max() + 1)[units] % _INNER_FOLDS)
