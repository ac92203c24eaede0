"""The kernel transform sup_z loss(z)·exp(−‖z−x‖²/σ) of a linear model's loss, solved exactly.

The best z lies along the coefficients. If they have norm a, moving a distance t turns the loss's
argument u into v = u + a·t. Each loss is the larger of one or two rising, log-concave branches
f(v), so each branch has a single stationary point: a·f′(v)/f(v) = 2t/σ.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._losses.base import Branch, Loss, soft_hinge, softplus
from ..._typing import Floats, Targets
from ..roots import find_root

# Stands in for the norm of a model that ignores the features.
TINY_NORM = 1e-100


class Transform(NamedTuple):
    """Each row's value, its gradient (2, n) and its Hessian (2, 2, n) in (score, norm)."""

    value: Floats
    gradient: Floats
    hessian: Floats
    slack: Floats


class _Peak(NamedTuple):
    """The distance moved, and the branch with its first two derivatives there."""

    t: Floats
    f: Floats
    slope: Any
    curvature: Any


def norm_of(coef: Floats) -> float:
    """The Euclidean norm, kept positive."""
    return max(float(np.linalg.norm(coef)), TINY_NORM)


def kernel_transform(
    loss: Loss, scores: Floats, y: Targets, norm: Any, bandwidth: float, smoothing: float = 0.0
) -> Transform:
    """Transform a loss with one score per row. ``norm`` is positive: one number, or one per row.

    Where a regression loss's two branches meet, the kink is rounded off over ``smoothing``.
    """
    sides = [
        _envelope(_peak(branch, scores, norm, bandwidth), branch.sign, norm, bandwidth)
        for branch in loss.branches(y)
    ]
    if len(sides) == 1:
        return sides[0]
    over, under = sides
    excess, share, curvature, slack = soft_hinge(over.value - under.value, max(smoothing, 1e-150))
    jump = over.gradient - under.gradient
    hessian = share * over.hessian + (1 - share) * under.hessian + curvature * jump * jump[:, None]
    return Transform(under.value + excess, under.gradient + share * jump, hessian, slack)


def _peak(branch: Branch, scores: Floats, a: Any, sigma: float) -> _Peak:
    u = branch.sign * scores + branch.offset
    if branch.power is None:
        return _logistic_peak(u, a, sigma)
    inner = _power_peak(u, a, sigma, branch.power, branch.factor)
    if branch.max_slope is None:
        return inner
    outer = _power_peak(u - branch.max_slope / (4 * branch.factor), a, sigma, 1, branch.max_slope)
    within = inner.slope <= branch.max_slope
    return _Peak(*(np.where(within, near, far) for near, far in zip(inner, outer, strict=True)))


def _power_peak(u: Floats, a: Any, sigma: float, power: int, factor: float) -> _Peak:
    """For f = factor·v^power the distance solves (a·t)(u + a·t) = power·a²σ/2."""
    product = power * a**2 * sigma / 2
    # Taking the smaller root from the product of the two avoids cancellation.
    larger = (np.abs(u) + np.sqrt(u**2 + 4 * product)) / 2
    smaller = product / larger
    v = np.where(u > 0, larger, smaller)
    moved = np.where(u > 0, smaller, larger)
    return _Peak(
        t=moved / a,
        f=factor * v**power,
        slope=factor * power * v ** (power - 1),
        curvature=factor * 2 * (power - 1),
    )


def _logistic_peak(u: Floats, a: Any, sigma: float) -> _Peak:
    reach = a**2 * sigma / 2  # no score moves further, because f′/f is at most 1

    def equation(share: Floats) -> tuple[Floats, Floats, None]:
        f, slope, curvature = softplus(np.maximum(u + reach * share, -36.0))
        rate = slope / f
        return share - rate, 1 + reach * np.maximum(rate**2 - curvature / f, 0), None

    zeros = np.zeros_like(u)
    share = find_root(np, equation, zeros, (zeros, zeros + 1), tolerance=1e-13)[0]
    return _Peak(share * a * sigma / 2, *softplus(np.maximum(u + reach * share, -600.0)))


def _envelope(peak: _Peak, sign: Any, a: Any, sigma: float) -> Transform:
    """Differentiate through the maximum: t moves with the score and the norm, to second order."""
    discount = np.exp(-np.minimum(peak.t**2 / sigma, 750.0))
    t = np.where(discount > 0, peak.t, 0.0)
    along = np.array([sign * np.ones_like(t), t])  # the derivatives of v
    cross = along * (a * peak.curvature - 2 * t * peak.slope / sigma)
    cross[1] += peak.slope
    in_tt = np.maximum(peak.f * (4 * t**2 / sigma + 2) / sigma - a**2 * peak.curvature, 1e-300)
    cross *= np.sqrt(discount / in_tt)
    hessian = discount * peak.curvature * along * along[:, None] + cross * cross[:, None]
    return Transform(discount * peak.f, discount * peak.slope * along, hessian, np.zeros_like(t))
