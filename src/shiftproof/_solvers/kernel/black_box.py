"""Convex losses known only by their values, with or without kinks.

Each round solves a model problem under the real shift. In the model, every row's loss is the
largest of its tangents so far, and a quadratic stands for the smooth rows' curvature. For smooth
losses that is Newton's method; for piecewise-linear ones the tangents soon are the pieces.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._errors import InputError
from ..._typing import Floats, Matrix
from .losses import (
    AffineLosses,
    AtomLosses,
    DecisionSpace,
    GroupLosses,
    Losses,
    Saddle,
    gap_scale,
    undecided,
)

_STEP = 1e-5  # of each entry's size: differences then err by about 1e-11, and 1e-6 in curvature
_MAX_ROUNDS = 200
_LAST_DAMPING = 1e-6
_NOT_CONVEX = (
    "loss is not convex in the decision: one of its tangents lies above it. Pass a convex loss, "
    "or bound the decision to where it is convex."
)

Method = Callable[[DecisionSpace[AtomLosses]], Saddle]


@dataclass(frozen=True, eq=False)
class BlackBoxLosses(Losses):
    """``function`` maps θ to each row's loss; ``mixer``, if given, averages rows into groups."""

    function: Callable[[Floats], Floats]
    mixer: Matrix = None

    def values(self, theta: Floats) -> Floats:
        rows = self.function(theta)
        return rows if self.mixer is None else self.mixer @ rows


class _Tangent(NamedTuple):
    """Each row's value, slopes and second differences. ``smooth`` rows had no kink nearby."""

    theta: Floats
    values: Floats
    slopes: Floats
    second_differences: Floats
    smooth: NDArray[np.bool_]


class _Bundle:
    """A few tangents per row. Those that have been slack for longest make way for new ones."""

    def __init__(self, first: _Tangent) -> None:
        self._capacity = min(2 * len(first.theta) + 6, 40)
        # Until it gets a tangent, a row at a kink has a stand-in, which is the first to go.
        self.slopes = first.slopes[None].copy()
        self.offsets = (first.values - first.slopes @ first.theta)[None]
        self._age = np.where(first.smooth, 0.0, np.inf)[None]
        self._slope_error = np.zeros(len(first.values))

    def add(self, tangent: _Tangent) -> None:
        """Store each smooth row's tangent, in place of one with its slope or else of the oldest."""
        offsets = tangent.values - tangent.slopes @ tangent.theta
        error = 1e-14 * np.abs(tangent.values) / (_STEP * _sizes(tangent.theta).min())
        self._slope_error = np.fmax(self._slope_error, tangent.smooth * error)
        apart = np.abs(self.slopes - tangent.slopes).sum(axis=2)
        spare = np.where(apart <= 1e-8 * np.abs(tangent.slopes).sum(axis=1), np.inf, self._age)
        if len(spare) < self._capacity and np.any(tangent.smooth & (spare.max(axis=0) < 4)):
            self.slopes = np.concatenate([self.slopes, self.slopes[:1]])
            self.offsets = np.concatenate([self.offsets, self.offsets[:1]])
            self._age = np.vstack([self._age, np.full(len(offsets), np.inf)])
            spare = np.vstack([spare, np.full(len(offsets), 1e300)])
        rows = np.flatnonzero(tangent.smooth)
        slots = spare.argmax(axis=0)[rows], rows
        self.slopes[slots] = tangent.slopes[rows]
        self.offsets[slots] = offsets[rows]
        self._age[slots] = 0

    def observe(self, theta: Floats, values: Floats, size: float) -> None:
        """Age the tangents that are slack at θ, and check that none lies above the loss."""
        heights = self.offsets + self.slopes @ theta
        rounding = 1e-5 * (size + np.abs(self.offsets) + np.abs(self.slopes) @ np.abs(theta))
        rounding += self._slope_error * np.abs(theta).sum()
        if np.any((heights > values + rounding) & np.isfinite(self._age)):
            raise InputError(_NOT_CONVEX)
        self.offsets -= np.maximum(heights - values, 0)
        tight = heights >= heights.max(axis=0) - 1e-6 * size
        self._age = np.where(tight & np.isfinite(self._age), 0, self._age + 1)


def solve_black_box(
    decision: DecisionSpace[BlackBoxLosses], method: Method, observed: Floats, tol: float
) -> Saddle:
    """Minimise the worst case, where ``method`` does so for losses with known derivatives."""
    losses = decision.losses

    def judge(theta: Floats) -> Saddle:
        return replace(method(undecided(losses.values(theta))), theta=theta)

    best = judge(decision.start)
    rng = np.random.default_rng(0)
    if not len(decision.start):
        return best
    centre = _tangent(losses.function, best.theta)
    _refuse_concave(losses.function, centre)
    bundle = _Bundle(centre)
    model = best
    damping = 0.1
    _add_tangents(bundle, losses.function, centre, rng)
    first_size = size = float(np.abs(centre.values).mean() + np.abs(centre.slopes).mean()) or 1.0
    for n_iter in range(1, _MAX_ROUNDS + 1):  # noqa: B007
        mix = 0.99 * model.mix + 0.01 * observed
        row_weights = mix if losses.mixer is None else mix @ losses.mixer
        curvature = _curvature(losses.function, centre, row_weights)
        # Slopes that are small beside the losses mean that the optimum may be far away.
        slope = float(np.mean(np.abs(centre.slopes) @ _sizes(best.theta))) or size
        proximal_weight = damping * min(size, slope**2 / size)
        model = _solve_model(decision, bundle, best.theta, curvature, proximal_weight, method)
        predicted = best.value - model.value + model.gap
        values = losses.function(model.theta)
        if np.abs(model.theta).max() > 1e14 * (1 + np.abs(decision.start).max()):
            raise InputError("The worst case falls without limit. Add bounds or constraints.")
        achieved = -np.inf
        # Tangents from where the loss has exploded would only spoil the model's scaling.
        if np.all(np.abs(values) < 1e4 * max(size, np.abs(centre.values).max())):
            bundle.observe(model.theta, values, size)
            tangent = _tangent(losses.function, model.theta)
            trial = judge(model.theta)
            _add_tangents(bundle, losses.function, tangent, rng)
            if (achieved := best.value - trial.value) > 0:
                best = trial
                centre = tangent
                size = max(float(np.abs(values).mean()), 1e-6 * first_size)
        settled = predicted <= tol * gap_scale(best.value, centre.values, first_size)
        if settled and damping <= _LAST_DAMPING:
            break
        if settled or achieved > 0.5 * predicted:
            damping = max(damping / (1000 if settled else 10), 1e-3 * _LAST_DAMPING)
        elif achieved < -3 * predicted:
            damping *= 4 if np.isfinite(achieved) else 100
    # The model's mix is the one for which this decision is best, which ties leave open otherwise.
    found = replace(best, mix=model.mix, moves=model.moves) if settled else best
    converged = settled and best.converged
    return replace(found, gap=max(predicted, best.gap), n_iter=n_iter, converged=converged)


def _solve_model(
    decision: DecisionSpace[BlackBoxLosses],
    bundle: _Bundle,
    centre: Floats,
    curvature: Floats,
    damping: float,
    method: Method,
) -> Saddle:
    """Solve for θ = centre + axes @ z, along axes that make the quadratic diagonal."""
    sizes = _sizes(centre)
    eigenvalues, rotation = np.linalg.eigh(curvature * sizes * sizes[:, None])
    axes = sizes[:, None] * rotation
    losses: AtomLosses = AffineLosses(bundle.offsets + bundle.slopes @ centre, bundle.slopes @ axes)
    if decision.losses.mixer is not None:
        losses = GroupLosses(losses, decision.losses.mixer, smooth=len(bundle.offsets) == 1)
    # The centre may lie on a constraint, so the solver starts a little toward the first point.
    inside = bool(len(decision.limits)) * 0.1 * ((decision.start - centre) / sizes) @ rotation
    ridge = np.maximum(eigenvalues, 0) + damping
    limits = decision.limits - decision.normals @ centre
    solved = method(DecisionSpace(losses, inside, ridge, decision.normals @ axes, limits))
    return replace(solved, theta=centre + axes @ solved.theta)


def _sizes(theta: Floats) -> Floats:
    """Each entry's magnitude, at least 1, to which steps are relative."""
    return np.maximum(np.abs(theta), 1.0)


def _tangent(function: Callable[[Floats], Floats], theta: Floats) -> _Tangent:
    """Each row's tangent at θ, by differences over five points along each axis.

    A kink shows as second differences that do not scale as the square of the step.
    """
    steps = _STEP * _sizes(theta)
    values = function(theta)
    with np.errstate(invalid="ignore"):
        far_below, below, above, far_above = (
            np.column_stack([function(theta + k * step) for step in np.diag(steps)])
            - values[:, None]
            for k in (-2, -1, 1, 2)
        )
        near, far = above + below, far_above + far_below
        slopes = (8 * (above - below) - (far_above - far_below)) / (12 * steps)
        size = np.abs(values) + np.abs(slopes) @ _sizes(theta) + np.abs(far).sum(axis=1) / _STEP**2
        smooth = np.abs(far - 4 * near) <= 0.01 * np.abs(far) + 2e-14 * size[:, None]
    finite_slopes = np.nan_to_num(slopes, posinf=0, neginf=0)
    return _Tangent(theta, values, finite_slopes, near, smooth.all(axis=1))


def _refuse_concave(function: Callable[[Floats], Floats], at: _Tangent) -> None:
    """Refuse a loss that is concave along an axis. Passing does not prove convexity."""
    size = np.abs(at.values).max() + np.max(np.abs(at.slopes) @ _sizes(at.theta))
    for step in np.diag(100 * _STEP * _sizes(at.theta)):
        chord = (function(at.theta + step) + function(at.theta - step)) / 2
        if np.any(chord < at.values - 1e-8 * size):
            raise InputError(_NOT_CONVEX)


def _add_tangents(
    bundle: _Bundle, function: Callable[[Floats], Floats], at: _Tangent, rng: np.random.Generator
) -> None:
    """Add a tangent for every row; at a kink, those of two points on either side of it."""
    bundle.add(at)
    if not at.smooth.all():
        offset = 30 * _STEP * _sizes(at.theta) * rng.standard_normal(len(at.theta))
        for theta in (at.theta + offset, at.theta - offset):
            beside = _tangent(function, theta)
            bundle.add(beside._replace(smooth=beside.smooth & ~at.smooth))


def _curvature(function: Callable[[Floats], Floats], at: _Tangent, weights: Floats) -> Floats:
    """The weighted sum of the smooth rows' Hessians."""
    rows = np.flatnonzero(at.smooth)
    weights = weights[rows]
    steps = np.diag(_STEP * _sizes(at.theta))
    diagonal = weights @ at.second_differences[rows]
    # What rounding alone could produce is no curvature.
    curved = np.flatnonzero(diagonal > 1e-14 * (weights @ np.abs(at.values[rows])))
    hessian = np.zeros_like(steps)
    hessian[curved, curved] = diagonal[curved]
    for i, j in combinations(curved, 2):
        both = function(at.theta + steps[i] + steps[j]) + function(at.theta - steps[i] - steps[j])
        along = weights @ (both - 2 * at.values)[rows]
        mixed = np.nan_to_num(along - diagonal[i] - diagonal[j], posinf=0) / 2
        hessian[i, j] = hessian[j, i] = mixed
    return hessian / np.outer(steps.diagonal(), steps.diagonal())
