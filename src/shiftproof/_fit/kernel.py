"""A kernel member: ridge regression on features and Gaussian basis functions at k-means centres.

Classes are fitted as indicators, and a calibration on held-out rows turns the result into logits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import gen_batches

from .._data.rows import Rows
from .._estimators.encoding import Features
from .._estimators.learner import Fold, Trial
from .._model.calibration import Calibration, fit_calibration
from .._model.members import AdditiveModel, FeatureRange, KernelTerm, LinearTerm
from .._typing import Floats, Indices
from .features import encoded
from .task import Task, TaskLearner

_PENALTIES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
# A centre is the mean of at least so many rows and units, so that a model file gives none away.
FEWEST_PER_CENTRE = 5
ROWS_PER_CENTRE = 7
MOST_ROWS = 60_000
# Least squares on indicators gives leads near ±1, where logits would be several times that.
_LOGIT_SCALE = 4.0


@dataclass(frozen=True)
class KernelSetting:
    """The penalty, and for classes the calibration that turns the fit into logits."""

    penalty: float
    calibration: Calibration | None


class KernelMember(TaskLearner):
    """A Gaussian kernel with up to ``n_centres`` centres."""

    def __init__(self, name: str, task: Task, n_centres: int) -> None:
        super().__init__(name, task)
        self._ridge = cache(lambda design: _KernelRidge(task, design, n_centres))

    def cross_validate(self, folds: Sequence[Fold]) -> Iterator[Trial]:
        task = self.task
        ridges = [self._ridge(encoded(fold.train).design) for fold in folds]
        solutions = []
        scores = []
        for ridge, fold in zip(ridges, folds, strict=True):
            moments = ridge.moments(encoded(fold.train).index)
            solutions.append([ridge.solve(moments, penalty) for penalty in _PENALTIES])
            together = ridge.member(np.hstack(solutions[-1]), None)
            scores.append(np.split(together.scores(encoded(fold.test)), len(_PENALTIES)))
        for step, penalty in enumerate(_PENALTIES):
            held_out = np.hstack([path[step] for path in scores])
            calibration = None
            if task.loss.for_classes:
                y = task.data.target[task.plan.rows]
                calibration = fit_calibration(
                    task.loss, held_out, y, task.held_out_weights, start=_LOGIT_SCALE, prior=0.3
                )
                held_out = calibration.apply(held_out)
            pairs = zip(ridges, solutions, strict=True)
            models = [ridge.member(path[step], calibration) for ridge, path in pairs]
            yield task.trial(KernelSetting(penalty, calibration), models, held_out)

    def fit(self, rows: Rows, setting: KernelSetting) -> AdditiveModel:
        ridge = self._ridge(encoded(rows).design)
        solution = ridge.solve(ridge.moments(encoded(rows).index), setting.penalty)
        return ridge.member(solution, setting.calibration)


class _KernelRidge:
    """The regression on one encoding of the rows, whose centres and moments the folds share."""

    def __init__(self, task: Task, design: Features, n_centres: int) -> None:
        self.task = task
        self.X = design.linear
        self.n_centres = n_centres
        self.limits = FeatureRange.of(self.X)
        shuffled = np.random.default_rng(task.seed).permutation(len(task.rows))
        self.used = np.sort(shuffled[:MOST_ROWS])

    @cached_property
    def _centres(self) -> tuple[Floats, float]:
        """The centres, and gamma: between the scale of the data and that of one cluster."""
        order = np.random.default_rng(self.task.seed).permutation(self.used)
        rows = order[: 3 * ROWS_PER_CENTRE * self.n_centres]
        # The mean of one row's copies would be that row, which a model file must not hold.
        rows = rows[_firsts(self.X[rows])]
        units = rows if self.task.rows.units is None else self.task.rows.units[rows]
        centres, gamma, share = self._clusters(self.X[rows], units)
        if share < 0.5 and len(np.unique(units)) < len(units):
            # A unit's rows lie together, so one of them stands for it.
            centres, gamma, _ = self._clusters(self.X[rows[_firsts(units)]], np.unique(units))
        return (centres, gamma) if len(centres) else (np.zeros((1, self.X.shape[1])), 1.0)

    def _clusters(self, X: Floats, units: Indices) -> tuple[Floats, float, float]:
        """The means of the clusters that mix enough units, gamma, and their share of the rows."""
        from sklearn.cluster import KMeans

        count = min(self.n_centres, len(X) // FEWEST_PER_CENTRE)
        if count == 0:
            return X[:0], 1.0, 0.0
        options = {"init": "random", "n_init": 1, "max_iter": 3, "random_state": self.task.seed}
        found = KMeans(count, **options).fit_predict(X)
        sizes = np.bincount(found, minlength=count)
        sums = np.zeros((count, X.shape[1]))
        np.add.at(sums, found, X)
        means = sums / np.maximum(sizes, 1)[:, None]
        overall = 2 * X.var(axis=0).sum() or 1.0
        within = max(np.median(np.sum((X - means[found]) ** 2, axis=1)), 1e-3 * overall)
        # Kish's effective number, so that a cluster which is mostly one unit counts as few.
        pairs, parts = np.unique([found, units], axis=1, return_counts=True)
        squares = np.bincount(pairs[0], parts**2, count)
        is_mixed = sizes**2 >= FEWEST_PER_CENTRE * np.maximum(squares, 1)
        gamma = float(1 / np.sqrt(2 * overall * within))
        return means[is_mixed], gamma, float(sizes[is_mixed].sum() / len(X))

    @cached_property
    def _all_moments(self) -> Floats:
        return self._sum_moments(self.used)

    def moments(self, rows: Indices) -> Floats:
        """The weighted second moments of (basis functions, features, 1, targets) over ``rows``.

        If those are most of the rows, it is faster to subtract the others' moments from the total.
        """
        inside = np.isin(self.used, rows)
        if inside.mean() < 0.5:
            return self._sum_moments(self.used[inside])
        return self._all_moments - self._sum_moments(self.used[~inside])

    def _sum_moments(self, rows: Indices) -> Floats:
        centres, gamma = self._centres
        size = len(centres) + centres.shape[1] + 1 + self.task.loss.n_scores
        moments = np.zeros((size, size))
        for block in gen_batches(len(rows), 4096) if len(rows) else ():
            X = self.X[rows[block]]
            radial = rbf_kernel(X, centres, gamma=gamma)
            table = np.column_stack([radial, X, np.ones(len(X)), self._targets(rows[block])])
            table *= np.sqrt(self.task.data.weights[rows[block], None])
            moments += table.T @ table
        return moments

    def _targets(self, rows: Indices) -> Floats:
        y, loss = self.task.data.target[rows], self.task.loss
        if not loss.for_classes:
            return y
        return 2.0 * y - 1 if loss.n_scores == 1 else 2.0 * np.eye(loss.n_scores)[y]

    @cached_property
    def _norm(self) -> Floats:
        """The squared norm in the kernel's space, plus that of the linear coefficients."""
        centres, gamma = self._centres
        gram = rbf_kernel(centres, gamma=gamma) + 1e-4 * np.eye(len(centres))
        return np.asarray(linalg.block_diag(gram, 10 * np.eye(centres.shape[1]), 0.0))

    def solve(self, moments: Floats, penalty: float) -> Floats:
        size = len(self._norm)
        total_weight = moments[size - 1, size - 1]
        system = moments[:size, :size] + penalty * total_weight * self._norm
        return np.asarray(linalg.cho_solve(linalg.cho_factor(system), moments[:size, size:]))

    def member(self, solution: Floats, calibration: Calibration | None) -> AdditiveModel:
        centres, gamma = self._centres
        intercept = solution[-1]
        if calibration is not None:
            intercept = calibration.apply(intercept[:, None])[:, 0]
            solution = calibration.scale * solution
        # Copies are laid out as loaded arrays are, so that a saved model rounds alike.
        radial = KernelTerm(centres, gamma, solution[: len(centres)].copy())
        linear = LinearTerm(self.limits, solution[len(centres) : -1].copy())
        return AdditiveModel(self.task.loss.link, intercept, (radial, linear))


def _firsts(values: Floats | Indices) -> Indices:
    """The place at which each distinct value or row first occurs, in order."""
    return np.sort(np.unique(values, axis=0, return_index=True)[1])
