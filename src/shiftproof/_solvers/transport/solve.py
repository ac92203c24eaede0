"""Linear models under transport shifts, whose worst case depends on the scores and on ‖coef‖."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from ..._losses.base import Loss
from ..._typing import Floats, Matrix
from ..linear.results import LinearFit, Settings
from ..newton.descent import Step, minimise
from ..newton.regularise import damping_diagonal, factorise
from ..sample import Sample
from ..threads import one_blas_pool
from .risks import MovedRisk, Risk
from .transform import norm_of

_MAX_DIRECT_COLUMNS = 2000


class _Point(NamedTuple):
    x: Floats
    value: float
    temperature: float
    norm: float
    risk: Risk


@dataclass(frozen=True, eq=False)
class _Problem:
    """``penalised`` is 1 for the columns of ``design`` that are features, 0 for the intercept."""

    risk: MovedRisk
    design: Matrix
    penalised: Floats
    p: Floats
    settings: Settings
    loss_size: float
    score_size: float

    @cached_property
    def rates(self) -> Floats:
        """How fast each coefficient moves the scores, relative to their size."""
        return np.sqrt(self.p @ self.design**2) / self.score_size  # type: ignore[no-any-return]

    def evaluate(self, x: Floats, temperature: float, near: _Point | None) -> _Point:
        coef = x * self.penalised
        # Rounding the norm's tip moves the scores by this share of their size.
        rounding = temperature / self.loss_size * self.score_size
        norm = math.sqrt(coef @ coef + (rounding / self.risk.distance) ** 2)
        risk = self.risk.expand(self.design @ x, norm, temperature, rounding)
        value = risk.value + self.settings.penalty.value(coef)
        return _Point(x, value, temperature, norm, risk)

    def step(self, point: _Point, taken: float | None) -> Step:
        risk = point.risk
        design = self.design
        coef = point.x * self.penalised
        unit = coef / point.norm
        gradient = risk.in_s @ design + risk.in_a * unit + self.settings.penalty.ridge * coef
        ridge = (self.settings.penalty.ridge + risk.in_a / point.norm) * self.penalised
        # The Hessian is designᵀ·diag·design + diag(ridge) + vectorsᵀ·core·vectors.
        vectors = np.array([unit, risk.in_sa @ design, risk.low_rank @ design])
        core = np.array([[risk.in_aa - risk.in_a / point.norm, 1, 0], [1, 0, 0], [0, 0, -1]])
        weighted = design.T * risk.in_ss
        ridge += damping_diagonal(gradient, self.rates, point.temperature)
        factor = None
        if len(coef) <= _MAX_DIRECT_COLUMNS:
            factor = factorise(weighted @ design + np.diag(ridge) + vectors.T @ core @ vectors)
        if factor is not None:
            direction = -cho_solve(factor, gradient)
        else:
            shape = (len(coef),) * 2
            hessian = LinearOperator(
                shape, lambda v: weighted @ (design @ v) + ridge * v + vectors @ v @ core @ vectors
            )
            diagonal = np.maximum(risk.in_ss @ design**2 + ridge, 1e-300)
            jacobi = sparse.diags_array(1 / diagonal)
            direction = -cg(hessian, gradient, rtol=1e-4, maxiter=1000, M=jacobi)[0]
        decrease = float(-gradient @ direction)
        slack = risk.slack + risk.in_a * (point.norm - float(coef @ unit))
        return Step(direction, decrease, decrease, max(slack, 0.0))

    def tolerance(self, point: _Point) -> float:
        return self.settings.tol * max(point.value, 1e-6 * self.loss_size)


@one_blas_pool()
def solve_transport(risk: MovedRisk, rows: Sample, loss: Loss, settings: Settings) -> LinearFit:
    """Minimise a worst case in which rows move a positive distance, plus the penalty."""
    X, y, p = rows.X, rows.y, rows.shares
    n_rows, n_features = X.shape
    centre = np.zeros(n_features)
    ones = np.full((n_rows, 1), float(settings.fit_intercept))
    if sparse.issparse(X):
        design = sparse.csr_array(sparse.hstack([X, ones]), dtype=np.float64)
    else:
        centre = settings.fit_intercept * (p @ X)
        design = np.hstack([X - centre, ones])
    start = np.zeros(n_features + 1)
    score_size = 1.0
    if not loss.for_classes:
        start[-1] = settings.fit_intercept * (p @ y)
        score_size = float(p @ np.abs(y - start[-1])) or 1.0
    loss_size = float(p @ loss.value((design @ start)[None], y)) or 1.0
    if settings.start is not None:
        start = np.append(settings.start[0], settings.start[1] + settings.start[0] @ centre)
    penalised = np.append(np.ones(n_features), 0.0)
    problem = _Problem(risk, design, penalised, p, settings, loss_size, score_size)
    descent = minimise(problem, start, loss_size / 10, max_iter=settings.max_iter)
    x = descent.point.x
    coef = x[None, :-1]
    intercept = settings.fit_intercept * (x[-1:] - x[:-1] @ centre)
    return LinearFit(
        coef=coef,
        intercept=intercept,
        objective=risk.exact(design @ x, norm_of(coef)) + settings.penalty.value(coef),
        gap=descent.gap,
        n_iter=descent.n_iter,
        converged=descent.converged,
        group_losses=loss.value((design @ x)[None], y),
        probabilities=p,
    )
