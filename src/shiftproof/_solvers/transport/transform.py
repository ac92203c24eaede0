"""The kernel transform sup_z loss(z)·exp(−‖z−x‖²/σ) of a linear model's loss, solved exactly.

The best z lies along the coefficients. If they have norm a, moving a distance t turns the loss's
argument u into v = u + a·t. Each loss is the larger of one or two rising, log-concave branches
f(v), so each branch has a single stationary point: a·f′(v)/f(v) = 2t/σ.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._errors import InputError
from ..._losses.base import Loss, soft_hinge, softplus
from ..._losses.classification import CrammerSinger, Hinge, Logistic, Softmax
from ..._losses.regression import Absolute, Huber, Quantile, Squared
from ..._shifts.roots import find_root
from ..._typing import Floats, Targets

# Stands in for the norm of a model that ignores the features.
TINY_NORM = 1e-100
_KNOWN_LOSSES = (Logistic, Softmax, Hinge, CrammerSinger, Squared, Huber, Quantile, Absolute)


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
    bend: Any


def check_closed_form(loss: Loss) -> None:
    """Refuse a loss for which moving features has no formula here. A subclass may be anything."""
    if type(loss) not in _KNOWN_LOSSES:
        raise InputError(
            f"loss={loss.name!r} has no closed form when features move. Use another loss, "
            "shift=MMD(radius, support='perturbed'), or shiftproof.torch."
        )


def kernel_transform(
    loss: Loss, scores: Floats, y: Targets, norm: Any, bandwidth: float, smoothing: float = 0.0
) -> Transform:
    """Transform a loss with one score per row. ``norm`` is positive: one number, or one per row.

    Where a regression loss's two branches meet, the kink is rounded off over ``smoothing``.
    """
    if isinstance(loss, Logistic | Hinge):
        against = 1.0 - 2.0 * y
        if isinstance(loss, Hinge):
            peak = _power_peak(1 + against * scores, norm, bandwidth, 1, 1.0)
        else:
            peak = _logistic_peak(against * scores, norm, bandwidth)
        return _envelope(peak, against, norm, bandwidth)
    over, under = (
        _envelope(_regression_peak(loss, sign, scores - y, norm, bandwidth), sign, norm, bandwidth)
        for sign in (1.0, -1.0)
    )
    excess, share, bend, slack = soft_hinge(over.value - under.value, max(smoothing, 1e-150))
    jump = over.gradient - under.gradient
    hessian = share * over.hessian + (1 - share) * under.hessian + bend * jump * jump[:, None]
    return Transform(under.value + excess, under.gradient + share * jump, hessian, slack)


def _regression_peak(loss: Loss, sign: float, residual: Floats, a: Any, sigma: float) -> _Peak:
    u = sign * residual
    if isinstance(loss, Quantile):
        slope = loss.scale * (1 - loss.quantile if sign > 0 else loss.quantile)
        return _power_peak(u, a, sigma, 1, slope)
    if not isinstance(loss, Huber):
        return _power_peak(u, a, sigma, 2, 1.0)
    inner = _power_peak(u, a, sigma, 2, 0.5)
    outer = _power_peak(u - loss.epsilon / 2, a, sigma, 1, loss.epsilon)
    within = inner.slope <= loss.epsilon
    return _Peak(*(np.where(within, near, far) for near, far in zip(inner, outer, strict=True)))


def _power_peak(u: Floats, a: Any, sigma: float, power: int, factor: float) -> _Peak:
    """For f = factor·v^power the distance solves (a·t)(u + a·t) = power·a²σ/2."""
    product = power * a**2 * sigma / 2
    # Taking the smaller root from the product of the two avoids cancellation.
    larger = (np.abs(u) + np.sqrt(u**2 + 4 * product)) / 2
    smaller = product / larger
    v, moved = np.where(u > 0, larger, smaller), np.where(u > 0, smaller, larger)
    return _Peak(
        moved / a, factor * v**power, factor * power * v ** (power - 1), factor * 2 * (power - 1)
    )


def _logistic_peak(u: Floats, a: Any, sigma: float) -> _Peak:
    reach = a**2 * sigma / 2  # no score moves further, because f′/f is at most 1

    def equation(share: Floats) -> tuple[Floats, Floats, None]:
        f, slope, bend = softplus(np.maximum(u + reach * share, -36.0))
        rate = slope / f
        return share - rate, 1 + reach * np.maximum(rate**2 - bend / f, 0), None

    zeros = np.zeros_like(u)
    share = find_root(np, equation, zeros, (zeros, zeros + 1), tolerance=1e-13)[0]
    return _Peak(share * a * sigma / 2, *softplus(np.maximum(u + reach * share, -600.0)))


def _envelope(peak: _Peak, sign: Any, a: Any, sigma: float) -> Transform:
    """Differentiate through the maximum: t moves with the score and the norm, to second order."""
    discount = np.exp(-np.minimum(peak.t**2 / sigma, 750.0))
    t = np.where(discount > 0, peak.t, 0.0)
    along = np.array([sign * np.ones_like(t), t])  # the derivatives of v
    cross = along * (a * peak.bend - 2 * t * peak.slope / sigma)
    cross[1] += peak.slope
    stiffness = np.maximum(peak.f * (4 * t**2 / sigma + 2) / sigma - a**2 * peak.bend, 1e-300)
    cross *= np.sqrt(discount / stiffness)
    hessian = discount * peak.bend * along * along[:, None] + cross * cross[:, None]
    return Transform(discount * peak.f, discount * peak.slope * along, hessian, np.zeros_like(t))
