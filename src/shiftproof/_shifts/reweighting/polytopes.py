"""The polyhedral shifts: CVaR, the worst group, and total variation, which blends the two."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..._errors import InputError
from ..._solvers.roots import find_root
from ..._solvers.smoothing import (
    SKETCH_SIZE,
    LocalSample,
    LossSample,
    Observed,
    Sensitivity,
    Smoothed,
)
from ..._typing import Array, Floats, Namespace
from ..._validation import check_number
from ..base import Ball, Reweighting, top_loss
from ..options import set_fields
from .power import KL, Tilted

_NEAR = 40.0  # temperatures; beyond it a soft step or hinge equals the hard one to rounding
_FAR = 300.0  # temperatures; beyond it exp would slow down on subnormal numbers, and then overflow


@dataclass(frozen=True)
class WorstGroup(Reweighting):
    """Any mix, so that the worst case is the largest loss. Text form ``worst``."""

    name = "worst"

    def worst_mix(self, xp: Namespace, losses: Array, p: Array) -> Array:
        mix = xp.where(losses == top_loss(xp, losses, p), p, 0.0)
        return mix / xp.sum(mix, axis=-1, keepdims=True)

    def smoothed(
        self, sample: LossSample, temperature: float, near: Smoothed | None = None
    ) -> Smoothed:
        top = sample.extremes[1]
        mass, first = sample.total(partial(_softmax_moments, top, temperature))
        value = top + temperature * math.log(mass)
        risk = top + temperature * first / mass
        return Tilted(value, risk, top, KL(0.0), 1 / temperature, top, mass, binding=False)

    def _distance(self, q: Floats, p: Floats) -> float:
        return 0.0

    def path(self, p: ArrayLike, steps: int = 50) -> list[Reweighting]:
        """Total-variation balls, which grow into this shift."""
        return [TotalVariation(radius) for radius in np.linspace(0, 1, steps)]


@dataclass(frozen=True)
class CVaR(Reweighting):
    """Mixes with q ≤ p / ``fraction``. Text form ``cvar:0.2``.

    The worst case is the mean loss of the worst ``fraction`` of the data. A smaller fraction is a
    larger shift, and 1 is none.
    """

    fraction: float

    name = "cvar"
    size_field = "fraction"
    size_falls = True
    plain_size = 1.0

    def default_radii(self) -> list[float]:
        return [0.9, 0.7, 0.5, 0.3, 0.2, 0.1]

    def __post_init__(self) -> None:
        fraction = check_number(self.fraction, "fraction", high=1.0)
        if fraction == 0:
            raise InputError("fraction=0 is not valid. Pass a number above 0, or use 'worst'.")
        set_fields(self, fraction=fraction)

    @property
    def is_plain(self) -> bool:
        return self.fraction == 1

    def worst_mix(self, xp: Namespace, losses: Array, p: Array) -> Array:
        if self.is_plain:
            return p + xp.zeros_like(losses)
        threshold = self._threshold(xp, losses, p)
        above = xp.where(losses > threshold, p, 0.0)
        tied = xp.where(losses == threshold, p, 0.0)
        spare = self.fraction - xp.sum(above, axis=-1, keepdims=True)
        share = xp.where(spare > 0, spare, 0.0) / xp.sum(tied, axis=-1, keepdims=True)
        return (above + share * tied) / self.fraction

    def smoothed(
        self, sample: LossSample, temperature: float, near: Smoothed | None = None
    ) -> Smoothed:
        """Soften the hinge in min over η of η + mean (loss − η)₊ / fraction."""
        if self.is_plain:
            return Observed.of(sample)

        def equation(threshold: Array) -> tuple[Array, Array, None]:
            mass, density = sample.total(partial(_tail_moments, float(threshold), temperature))
            missing = self.fraction - mass
            # Where the fraction falls between two losses, a whole stretch is a root.
            return missing * (abs(missing) > 1e-13 * self.fraction), density / temperature, None

        if isinstance(near, SoftTail) and sample.size > SKETCH_SIZE:
            start = near.threshold
        else:
            start = float(self._threshold(np, *sample.sketch())[0])
        offset = temperature * math.log((1 - self.fraction) / self.fraction)
        low, high = (end + offset for end in sample.extremes)
        tolerance = max(1e-8 * temperature, 2e-16 * max(abs(low), abs(high)))
        start = min(max(start, low), high)
        threshold = float(find_root(np, equation, start, (low, high), tolerance=tolerance)[0])
        excesses = sample.total(partial(_tail_excesses, threshold, temperature))
        value, risk, bound = threshold + temperature * excesses / self.fraction
        return SoftTail(value, risk, bound, threshold, temperature, self.fraction)

    def _threshold(self, xp: Namespace, losses: Array, p: Array) -> Array:
        """The loss at which the tail's probability reaches the fraction."""
        wanted = self.fraction * xp.sum(p, axis=-1, keepdims=True)
        if xp is np and losses.ndim == 1 and losses.size > 16 * SKETCH_SIZE and p.all():
            losses, p, wanted = _near_threshold(losses, p, wanted)
        order = xp.argsort(-losses, axis=-1, stable=False)
        shares = xp.take_along_axis(xp.broadcast_to(p, losses.shape), order, axis=-1)
        mass = xp.cumulative_sum(shares, axis=-1)
        reached = mass >= xp.minimum(wanted, mass[..., -1:])
        ranked = xp.take_along_axis(losses, order, axis=-1)
        return xp.max(xp.where(reached, ranked, -math.inf), axis=-1, keepdims=True)

    def _distance(self, q: Floats, p: Floats) -> float:
        """The largest fraction that allows ``q``."""
        return min(1 / float((q / p).max()), 1.0)

    def contains(self, q: ArrayLike, p: ArrayLike) -> bool:
        return self.fraction * (1 - 1e-9) <= self.distance(q, p) < math.inf


@dataclass(frozen=True)
class TotalVariation(Ball):
    """Mixes with ½ Σ |q − p| ≤ ``radius``; 1 allows any. Text form ``tv:0.2``.

    That share of the data moves from the lowest losses to the highest, so the worst case is
    radius × the largest loss + (1 − radius) × the CVaR at fraction 1 − radius.
    """

    name = "tv"

    def default_radii(self) -> list[float]:
        return [0.02, 0.05, 0.1, 0.2, 0.5]

    def worst_mix(self, xp: Namespace, losses: Array, p: Array) -> Array:
        moved = WorstGroup().worst_mix(xp, losses, p)
        if self.radius >= 1:
            return moved
        kept = CVaR(1 - self.radius).worst_mix(xp, losses, p)
        return self.radius * moved + (1 - self.radius) * kept

    def smoothed(
        self, sample: LossSample, temperature: float, near: Smoothed | None = None
    ) -> Smoothed:
        moved = WorstGroup().smoothed(sample, temperature)
        share = self.radius
        if share >= 1:
            return moved
        kept = CVaR(1 - share).smoothed(sample, temperature, getattr(near, "kept", None))
        figures = np.array([[part.value, part.risk, part.bound] for part in (moved, kept)])
        value, risk, bound = np.array([share, 1 - share]) @ figures
        return Mixture(value, risk, bound, share, moved, kept)

    def _distance(self, q: Floats, p: Floats) -> float:
        return float(np.abs(q - p).sum() / 2)


@dataclass(frozen=True)
class SoftTail(Smoothed):
    """The mix p·sigmoid((loss − threshold) / temperature) / fraction."""

    threshold: float
    temperature: float
    fraction: float

    def ratios(self, losses: Floats) -> Floats:
        return _soft_step(losses - self.threshold, self.temperature) / self.fraction

    def potentials(self, losses: Floats) -> Floats:
        return (losses - self.threshold) / self.temperature

    def sensitivities(self, losses: Floats) -> list[Sensitivity]:
        outer = _sigmoid(-np.abs(losses - self.threshold), self.temperature)
        weights = outer * (1 - outer) / (self.temperature * self.fraction)
        return [Sensitivity(weights, np.ones((1, losses.size)))]


@dataclass(frozen=True)
class Mixture(Smoothed):
    """``share`` of one mix and the rest of another."""

    share: float
    moved: Smoothed
    kept: Smoothed

    def ratios(self, losses: Floats) -> Floats:
        return self.share * self.moved.ratios(losses) + (1 - self.share) * self.kept.ratios(losses)

    def potentials(self, losses: Floats) -> Floats | None:
        return self.kept.potentials(losses)  # both parts have the same temperature

    def sensitivities(self, losses: Floats) -> list[Sensitivity]:
        return [
            Sensitivity(share * term.weights, term.constraints)
            for share, part in ((self.share, self.moved), (1 - self.share, self.kept))
            for term in part.sensitivities(losses)
        ]


def _near_threshold(losses: Floats, p: Floats, wanted: Floats) -> tuple[Floats, Floats, Floats]:
    """The losses near the threshold, their mix, and how much of their mass lies in the tail.

    Only these then need sorting. If a sketch misses the threshold, all the losses are returned.
    """
    sketch, shares = LocalSample(losses, p).sketch()
    levels = np.clip(1 - wanted[0] / p.sum() + np.array([-0.05, 0.05]), 0, 1)
    low, high = np.quantile(sketch, levels, weights=shares, method="inverted_cdf")
    rest = wanted - p @ (losses > high)
    near = np.flatnonzero((losses >= low) & (losses <= high))
    if 0 < rest[0] <= p[near].sum():
        return losses[near], p[near], rest
    return losses, p, wanted


def _sigmoid(excess: Floats, temperature: float) -> Floats:
    """sigmoid(excess / temperature), in place. NumPy's exp is several times faster than expit."""
    excess *= -1 / temperature
    np.clip(excess, -_FAR, _FAR, out=excess)
    np.exp(excess, out=excess)
    excess += 1
    return np.reciprocal(excess, out=excess)


def _soft_step(excess: Floats, temperature: float) -> Floats:
    """`_sigmoid`, but 0 or 1 far from the threshold, where most losses are when it is cold."""
    is_near = np.abs(excess) < _NEAR * temperature
    if 4 * np.count_nonzero(is_near) > excess.size:
        return _sigmoid(excess, temperature)
    inside = (excess > 0).astype(np.float64)
    inside[is_near] = _sigmoid(excess[is_near], temperature)
    return inside


def _softmax_moments(top: float, temperature: float, losses: Floats, p: Floats) -> Floats:
    """The means of exp(u) and u·exp(u), for u = (loss − top) / temperature."""
    u = (losses - top) / temperature
    weighted = p * np.exp(u)
    return np.array([weighted.sum(), weighted @ u])


def _tail_moments(threshold: float, temperature: float, losses: Floats, p: Floats) -> Floats:
    """The means of sigmoid(u) and its derivative, for u = (loss − threshold) / temperature."""
    inside = _soft_step(losses - threshold, temperature)
    weighted = p * inside
    return np.array([weighted.sum(), weighted @ (1 - inside)])


def _tail_excesses(threshold: float, temperature: float, losses: Floats, p: Floats) -> Floats:
    """The means of softplus(u), u·sigmoid(u) and u₊."""
    u = (losses - threshold) / temperature
    size = np.abs(u)
    near = np.flatnonzero(size < _NEAR)
    hinge = p @ np.maximum(u, 0)
    size = size[near]
    p = p[near]
    decay = np.exp(-size)
    softplus = hinge + p @ np.log1p(decay)
    weighted = hinge - p @ (size * decay / (1 + decay))
    return np.array([softplus, weighted, hinge])
