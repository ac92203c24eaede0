"""Balls of the Cressie–Read power divergences: KL, Pearson, Hellinger and reverse KL.

With power k and scale c the divergence is c·(Σ p·(q/p)^k − 1) / (k(k − 1)), or its limit at k = 0
and k = 1. The worst mix is q ∝ p·g(u), where

    u = t·(loss − largest loss),    g(u) = (1 + (k − 1)u)₊^(1/(k − 1)).

The divergence rises with the tilt t, so one root search finds it. The multiplier of the radius is
λ = Z^(k − 1) / (c·t), with Z = Σ p·g(u). The worst case has a kink only where λ = 0, so it is
smoothed by keeping λ at or above the temperature, which changes nothing anywhere else.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.special import rel_entr

from ..._solvers.roots import SCALARS, find_root
from ..._solvers.smoothing import LossSample, Observed, Sensitivity, Smoothed
from ..._typing import Array, Floats, Namespace
from ..base import Ball, top_loss

# On losses that span 1, the largest tilt separates any two floats and still fits in float32.
_LOG_TILTS = (-46.0, 69.0)
_MAX_STEP = 3.0
_TINY = 1e-30


@dataclass(frozen=True)
class PowerBall(Ball):
    """A Cressie–Read ball. A subclass gives the power, the scale and g."""

    power: ClassVar[float]
    scale: ClassVar[float]

    @staticmethod
    @abstractmethod
    def tilt(xp: Namespace, u: Array) -> tuple[Array, Array]:
        """g(u) and its derivative, for u ≤ 0."""

    def worst_mix(self, xp: Namespace, losses: Array, p: Array) -> Array:
        if self.is_plain:
            return p + xp.zeros_like(losses)
        below = xp.where(p > 0, losses - top_loss(xp, losses, p), 0.0)
        span = -xp.min(below, axis=-1, keepdims=True)
        below = below / xp.where(span > 0, span, 1.0)
        noise = 8 * xp.finfo(losses.dtype).eps
        for_numbers = SCALARS if xp is np and below.ndim == 1 else xp

        def equation(log_tilt: Array) -> tuple[Array, Array, Array]:
            moments = self._moments(xp, xp.exp(log_tilt)[..., None] * below, p)
            divergence, slope = self._divergence(xp, moments)
            return *self._excess(for_numbers, divergence, slope, noise), divergence

        low, high = (xp.full_like(span[..., 0], end) for end in _LOG_TILTS)
        with np.errstate(divide="ignore", invalid="ignore"):
            holds_vertex = equation(high)[0] <= 0
        start = xp.where(holds_vertex, high, self._guess(xp, below, p))
        log_tilt, divergence = find_root(
            xp, equation, start, (low, high), tolerance=1e-13, max_step=_MAX_STEP
        )
        mix = p * self.tilt(xp, xp.exp(log_tilt)[..., None] * below)[0]
        mix = mix / xp.sum(mix, axis=-1, keepdims=True)
        # A search of fixed length may end outside the ball. By convexity this step leads back in.
        outside = divergence > self.radius * (1 + 1e-10) + noise
        retreat = 1 - self.radius / xp.where(outside, divergence, self.radius)
        return mix + retreat[..., None] * (p - mix)

    def smoothed(
        self, sample: LossSample, temperature: float, near: Smoothed | None = None
    ) -> Smoothed:
        if self.is_plain:
            return Observed.of(sample)
        top = sample.extremes[1]

        def equation(log_tilt: Array) -> tuple[Array, Array, Tilted]:
            tilt = math.exp(log_tilt)
            moments = sample.total(partial(self._block_moments, tilt, top))
            divergence, slope = self._divergence(np, moments)
            mass, first, second = moments[:3]
            multiplier = mass ** (self.power - 1) / (self.scale * tilt)
            excess, slope = self._excess(SCALARS, divergence, slope, 2e-15)
            too_cold = np.log(temperature / multiplier)
            binding = bool(excess >= too_cold)
            risk = top + first / (mass * tilt)
            spare = self.radius - divergence
            # These dual values err only by the square of the search's error.
            bound = risk + multiplier * spare
            if binding:
                return excess, slope, Tilted(bound, bound, bound, self, tilt, top, mass, True)
            value = risk + temperature * spare
            result = Tilted(value, risk, min(bound, top), self, tilt, top, mass, False)
            return too_cold, 1 - (self.power - 1) * second / mass, result

        coldest = -math.log(self.scale * temperature)
        if isinstance(near, Tilted):
            start = math.log(near.tilt)
        else:
            start = min(float(self._guess(np, *sample.sketch())), coldest)
        bracket = min(start, coldest) - 100, max(start, coldest) + 100
        return find_root(np, equation, start, bracket, tolerance=1e-8, max_step=_MAX_STEP)[1]

    def _distance(self, q: Floats, p: Floats) -> float:
        k = self.power
        if k in (0, 1):
            total = rel_entr(q, p).sum() if k else rel_entr(p, q).sum()
        else:
            total = (p @ (q / p) ** k - 1) / (k * (k - 1))
        return max(0.0, self.scale * float(total))

    def _guess(self, xp: Namespace, losses: Array, p: Array) -> Array:
        """The log tilt of a small ball, in which the divergence is c·t²·variance / 2."""
        centred = losses - xp.sum(p * losses, axis=-1, keepdims=True)
        variance = xp.sum(p * centred * centred, axis=-1)
        return (math.log(2 * self.radius / self.scale) - xp.log(variance + _TINY)) / 2

    def _moments(self, xp: Namespace, u: Array, p: Array) -> list[Array]:
        """The means of g, g·u, g'·u and g'·u², and of log g where the divergence needs it."""
        g, derivative = self.tilt(xp, u)
        weighted = p * u
        terms = [(g, p), (g, weighted), (derivative, weighted), (derivative * u, weighted)]
        if self.power == 0:
            terms.append((xp.log(g), p))
        return [xp.vecdot(a, b) if xp is np else xp.sum(a * b, axis=-1) for a, b in terms]

    def _block_moments(self, tilt: float, top: float, losses: Floats, p: Floats) -> Floats:
        return np.array(self._moments(np, tilt * (losses - top), p))

    def _divergence(self, xp: Namespace, moments: Array) -> tuple[Array, Array]:
        """The divergence of the tilted mix, and its derivative in log t."""
        k = self.power
        mass, first, second, third = moments[:4]
        if k == 1:
            divergence = first / mass - xp.log(mass)
        elif k == 0:
            divergence = xp.log(mass) - moments[4]
        else:
            divergence = ((mass + (k - 1) * first) / mass**k - 1) / (k * (k - 1))
        return self.scale * divergence, self.scale * (third - first * second / mass) / mass**k

    def _excess(
        self, xp: Namespace, divergence: Array, slope: Array, noise: float
    ) -> tuple[Array, Array]:
        """log(divergence / radius) and its slope: nearly linear in log t, which suits Newton."""
        positive = xp.where(divergence > _TINY, divergence, _TINY)
        excess = xp.log(positive) - math.log(self.radius)
        return xp.where(xp.abs(divergence - self.radius) > noise, excess, 0.0), slope / positive


@dataclass(frozen=True)
class Tilted(Smoothed):
    """The mix p·g(tilt·(loss − top)) / mass. ``binding`` says whether it uses up the radius."""

    family: PowerBall
    tilt: float
    top: float
    mass: float
    binding: bool

    def ratios(self, losses: Floats) -> Floats:
        g: Floats = self.family.tilt(np, self.tilt * (losses - self.top))[0]
        return g / self.mass

    def potentials(self, losses: Floats) -> Floats:
        family = self.family
        inverse_multiplier: float = family.scale * self.tilt / self.mass ** (family.power - 1)
        return inverse_multiplier * (losses - self.top)

    def sensitivities(self, losses: Floats) -> list[Sensitivity]:
        weights = self.family.tilt(np, self.tilt * (losses - self.top))[1] * (self.tilt / self.mass)
        constraints = np.ones((1 + self.binding, losses.size))
        if self.binding:
            constraints[1] = self.tilt * (losses - self.risk)
        return [Sensitivity(weights, constraints)]


@dataclass(frozen=True)
class KL(PowerBall):
    """Mixes with Σ q·log(q/p) ≤ ``radius``, in nats. Text form ``kl:0.5``.

    Weight grows exponentially with the loss, so it concentrates on the worst few groups.
    """

    name = "kl"
    power = 1.0
    scale = 1.0

    @staticmethod
    def tilt(xp: Namespace, u: Array) -> tuple[Array, Array]:
        g = xp.exp(u)
        return g, g


@dataclass(frozen=True)
class ChiSquare(PowerBall):
    """Mixes with Σ (q − p)²/p ≤ ``radius`` (Pearson, without ½). Text form ``chi2:0.5``.

    Weight grows linearly with the loss, so it spreads over many groups. While no group's share
    reaches zero, the worst case is the mean loss plus √(radius·variance).
    """

    name = "chi2"
    power = 2.0
    scale = 2.0

    @staticmethod
    def tilt(xp: Namespace, u: Array) -> tuple[Array, Array]:
        inside = xp.astype(u > -1, u.dtype)
        return xp.abs(1 + u) * inside, inside


@dataclass(frozen=True)
class Hellinger(PowerBall):
    """Mixes with Σ (√q − √p)² ≤ ``radius``; 2 allows any. Text form ``hellinger:0.1``."""

    name = "hellinger"
    power = 0.5
    scale = 0.5

    def default_radii(self) -> list[float]:
        return [0.02, 0.05, 0.1, 0.2, 0.5]

    @staticmethod
    def tilt(xp: Namespace, u: Array) -> tuple[Array, Array]:
        root = 2 / (2 - u)
        g = root * root
        return g, g * root


@dataclass(frozen=True)
class ReverseKL(PowerBall):
    """Mixes with Σ p·log(p/q) ≤ ``radius``, in nats. Text form ``reverse-kl:0.5``.

    No group can vanish, but a rare one can grow almost freely.
    """

    name = "reverse-kl"
    power = 0.0
    scale = 1.0

    @staticmethod
    def tilt(xp: Namespace, u: Array) -> tuple[Array, Array]:
        g = 1 / (1 - u)
        return g, g * g
