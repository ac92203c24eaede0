"""Linear models under transport shifts, whose worst case depends on the scores and on ‖coef‖."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from ..._errors import InputError
from ..._losses.base import Loss
from ..._shifts.base import as_mix
from ..._shifts.transport.moves import KernelSmoothing, Wasserstein
from ..._typing import Floats, Matrix, Targets
from ..linear.results import LinearFit, Settings
from ..newton.descent import Step, minimise
from ..newton.regularise import factorise, lent_curvature
from .transform import TINY_NORM, kernel_transform

_MAX_DIRECT_COLUMNS = 2000


class _Risk(NamedTuple):
    """The worst case as a function of the scores s and the norm a, to second order.

    The Hessian in s is diag(``in_ss``) − ``low_rank``·``low_rank``ᵀ.
    """

    value: float
    slack: float
    in_s: Floats
    in_a: float
    in_ss: Floats
    in_sa: Floats
    in_aa: float
    low_rank: Floats


class _Point(NamedTuple):
    x: Floats
    value: float
    temperature: float
    norm: float
    risk: _Risk


@dataclass(frozen=True, eq=False)
class _Problem:
    """``penalised`` is 1 for the columns of ``design`` that are features, 0 for the intercept."""

    shift: Wasserstein | KernelSmoothing
    loss: Loss
    design: Matrix
    penalised: Floats
    y: Targets
    p: Floats
    settings: Settings
    loss_size: float
    score_size: float

    @cached_property
    def rates(self) -> Floats:
        """How fast each coefficient moves the scores, relative to their size."""
        return np.sqrt(self.p @ self.design**2) / self.score_size  # type: ignore[no-any-return]

    def evaluate(self, x: Floats, temperature: float, near: _Point | None) -> _Point:
        coef, shift = x * self.penalised, self.shift
        distance = shift.radius if isinstance(shift, Wasserstein) else math.sqrt(shift.bandwidth)
        # Rounding the norm's tip moves the scores by this share of their size.
        rounding = temperature / self.loss_size * self.score_size
        norm = math.sqrt(coef @ coef + (rounding / distance) ** 2)
        risk = self._risk(self.design @ x, norm, temperature, rounding)
        value = risk.value + self.settings.alpha * float(coef @ coef) / 2
        return _Point(x, value, temperature, norm, risk)

    def step(self, point: _Point, taken: float | None) -> Step:
        risk, design, coef = point.risk, self.design, point.x * self.penalised
        unit = coef / point.norm
        gradient = risk.in_s @ design + risk.in_a * unit + self.settings.alpha * coef
        ridge = (self.settings.alpha + risk.in_a / point.norm) * self.penalised
        # The Hessian is designᵀ·diag·design + diag(ridge) + vectorsᵀ·core·vectors.
        vectors = np.array([unit, risk.in_sa @ design, risk.low_rank @ design])
        core = np.array([[risk.in_aa - risk.in_a / point.norm, 1, 0], [1, 0, 0], [0, 0, -1]])
        weighted = design.T * risk.in_ss
        ridge += lent_curvature(gradient, self.rates, point.temperature)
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

    def _risk(self, scores: Floats, norm: float, temperature: float, rounding: float) -> _Risk:
        shift, p, zeros = self.shift, self.p, np.zeros(len(scores))
        if isinstance(shift, KernelSmoothing):
            rows = kernel_transform(self.loss, scores, self.y, norm, shift.bandwidth, temperature)
            (in_s, in_a), ((in_ss, in_sa), (_, in_aa)) = p * rows.gradient, p * rows.hessian
            value, slack = float(p @ rows.value), float(p @ rows.slack)
            return _Risk(value, slack, in_s, in_a.sum(), in_ss, in_sa, in_aa.sum(), zeros)
        radius = shift.radius
        if math.isinf(self.loss.max_slope):
            error = math.sqrt(p @ (scores - self.y) ** 2 + rounding**2)
            slope, root = p * (scores - self.y) / error, error + radius * norm
            return _Risk(
                value=root**2,
                slack=2 * root * rounding**2 / error,
                in_s=2 * root * slope,
                in_a=2 * root * radius,
                in_ss=2 * root / error * p,
                in_sa=2 * radius * slope,
                in_aa=2 * radius**2,
                low_rank=math.sqrt(2 * radius * norm / error) * slope,
            )
        plain = self.loss.expand(scores[None], self.y, temperature)
        price = radius * self.loss.max_slope
        slack = 0.0 if plain.slack is None else float(p @ plain.slack)
        in_s, in_ss = p * plain.gradient[0], p * plain.curvature[0]
        value = float(p @ plain.value) + price * norm
        return _Risk(value, slack, in_s, price, in_ss, zeros, 0.0, zeros)


def check_method(shift: Wasserstein | KernelSmoothing, loss: Loss) -> None:
    """Refuse the combinations of shift and loss that have no exact form."""
    if loss.n_scores > 1:
        raise InputError(
            f"shift='{shift}' has no exact form for more than two classes. Wrap the classifier in "
            "OneVsRestClassifier, use shift=MMD(radius, support='perturbed'), or train with "
            "shiftproof.torch.ARKS or WRM."
        )
    if not loss.closed_form:
        raise InputError(
            f"loss={loss.name!r} has no closed form when features move. Use another loss, "
            "shift=MMD(radius, support='perturbed'), or shiftproof.torch."
        )
    order = 2 if math.isinf(loss.max_slope) else 1
    if isinstance(shift, Wasserstein) and shift.order not in (None, order):
        other = "'absolute_error' or 'huber'" if order == 2 else "'squared_error'"
        raise InputError(
            f"Wasserstein order={shift.order} has no method for loss={loss.name!r}. Use "
            f"order={order}, KernelSmoothing, or a regressor with loss={other}."
        )


def solve_transport(
    shift: Wasserstein | KernelSmoothing,
    loss: Loss,
    X: Matrix,
    y: Targets,
    p: Floats,
    settings: Settings,
) -> LinearFit:
    """Minimise the worst case plus the ridge, for a shift of positive size."""
    n_rows, n_features = X.shape
    centre, ones = np.zeros(n_features), np.full((n_rows, 1), float(settings.fit_intercept))
    if sparse.issparse(X):
        design = sparse.csr_array(sparse.hstack([X, ones]), dtype=np.float64)
    else:
        centre = settings.fit_intercept * (p @ X)
        design = np.hstack([X - centre, ones])
    start, score_size = np.zeros(n_features + 1), 1.0
    if not loss.for_classes:
        start[-1] = settings.fit_intercept * (p @ y)
        score_size = float(p @ np.abs(y - start[-1])) or 1.0
    loss_size = float(p @ loss.value((design @ start)[None], y)) or 1.0
    if settings.start is not None:
        start = np.append(settings.start[0], settings.start[1] + settings.start[0] @ centre)
    penalised = np.append(np.ones(n_features), 0.0)
    problem = _Problem(shift, loss, design, penalised, y, p, settings, loss_size, score_size)
    descent = minimise(problem, start, loss_size / 10, max_iter=settings.max_iter)
    x = descent.point.x
    coef, intercept = x[None, :-1], settings.fit_intercept * (x[-1:] - x[:-1] @ centre)
    risk = transport_risk(shift, loss, X, y, p, coef, intercept)
    return LinearFit(
        coef=coef,
        intercept=intercept,
        objective=risk + settings.alpha * float(np.sum(coef**2)) / 2,
        gap=descent.gap,
        n_iter=descent.n_iter,
        converged=descent.converged,
        group_losses=loss.value((design @ x)[None], y),
        probabilities=p,
    )


def transport_risk(
    shift: Wasserstein | KernelSmoothing,
    loss: Loss,
    X: Matrix,
    y: Targets,
    weights: Floats | None,
    coef: Floats,
    intercept: Floats,
) -> float:
    """The worst case of any linear model, with ``coef`` (1, d) and ``intercept`` (1,)."""
    check_method(shift, loss)
    scores, p = X @ coef[0] + intercept[0], as_mix(weights, len(y), "sample_weight")
    norm = max(float(np.linalg.norm(coef)), TINY_NORM)
    if isinstance(shift, KernelSmoothing) and shift.bandwidth > 0:
        return float(p @ kernel_transform(loss, scores, y, norm, shift.bandwidth).value)
    plain, radius = float(p @ loss.value(scores[None], y)), getattr(shift, "radius", 0.0)
    if math.isinf(loss.max_slope):
        return (math.sqrt(plain) + radius * norm) ** 2
    return plain + radius * loss.max_slope * norm
