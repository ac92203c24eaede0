"""The ball of a user's own f-divergence.

The worst ratio q/p at a loss solves λ·f'(ratio) + temperature·(ratio − 1) = loss − η. Only f is
given, so f' is tabulated once and inverted by interpolation. The radius is then enforced on f
itself, which leaves an error in the risk of the order of the table's error squared.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NoReturn

import numpy as np

from ..._errors import InputError
from ..._solvers.roots import find_root
from ..._solvers.smoothing import LocalSample, LossSample, Observed, Sensitivity, Smoothed
from ..._typing import Array, Floats, Namespace
from ..base import Ball

# Below 2^-30, differences of f drown in rounding.
_FIRST_GRID = 2.0 ** np.arange(-30, 50.1, 0.25)
_TABLE_ERROR = 1e-9


@dataclass(frozen=True)
class FDivergence(Ball):
    """Mixes with Σ p·f(q/p) ≤ ``radius``, for any convex ``f`` with f(1) = 0.

    Parameters
    ----------
    radius : float
        The largest divergence allowed.
    f : callable
        Maps a NumPy array of positive ratios to finite values. It may have kinks.

    Examples
    --------
    >>> import shiftproof as sp
    >>> neyman = sp.FDivergence(0.1, f=lambda t: (t - 1) ** 2 / t)
    >>> round(neyman.worst_case([0.1, 0.2, 0.6], [0.7, 0.2, 0.1]).risk, 4)
    0.2346
    """

    f: Callable[[Floats], Floats] = field(kw_only=True)

    name = "f-divergence"
    is_vectorised = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_generator(self.f)

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        grid, slopes = _tabulate_slopes(self.f)
        return grid, slopes - self._slope_at_one

    @cached_property
    def _slope_at_one(self) -> float:
        """Subtracting this slope times (t − 1) from f changes no divergence, and centres η."""
        left, right = self.f(np.array([1 - 1e-5, 1 + 1e-5]))
        return float(right - left) / 2e-5

    def worst_mix(self, xp: Namespace, losses: Array, p: Array) -> Array:
        if xp is not np:  # f is written for NumPy, so this shift alone visits the host
            values, mix = (np.array(array.tolist()) for array in (losses, p))
            worst = self.worst_mix(np, values, mix)
            return xp.asarray(worst, dtype=losses.dtype, device=losses.device)
        losses, p = np.broadcast_arrays(losses, p)
        worst = p.astype(np.float64)
        for index in np.ndindex(losses.shape[:-1]):
            support = np.flatnonzero(p[index])
            support = support[np.argsort(losses[index][support])]  # sorted look-ups stay in cache
            worst[index][support] = self._worst_sorted(losses[index][support], p[index][support])
        return worst

    def _worst_sorted(self, losses: Floats, p: Floats) -> Floats:
        """The worst mix for rising losses, by smoothing at falling temperatures."""
        if self.is_plain or losses[0] == losses[-1]:
            return p
        scaled = (losses - losses[-1]) / (losses[-1] - losses[0])
        sample = LocalSample(scaled, p)
        adversary = None
        best = p
        # A high temperature biases the mix, and a low one makes it noisy. Each mix is moved into
        # the ball, so the best of them is kept.
        for temperature in (1e-5, 1e-7, 1e-9, 1e-12):
            adversary = self.smoothed(sample, temperature, adversary)
            mix = p * adversary.ratios(scaled)
            mix /= mix.sum()
            if (used := self._distance(mix, p)) > self.radius:
                mix = p + (mix - p) * (self.radius / used)
            best = max(best, mix, key=scaled.dot)
            if adversary.bound - scaled @ best < 1e-8:
                break
        return best

    def smoothed(
        self, sample: LossSample, temperature: float, near: Smoothed | None = None
    ) -> Smoothed:
        if self.is_plain:
            return Observed.of(sample)
        low, top = sample.extremes
        span = max(top - low, temperature)
        level = max(near.level, low - top) if isinstance(near, Interpolated) else -span / 2

        def normalised(curve: _Curve, level: Array) -> tuple[Array, Array, Floats]:
            moments = sample.total(partial(self._moments, curve, top, float(level)))
            missing = 1 - moments[0]
            return missing * (abs(missing) > 1e-13), moments[1], moments

        def equation(log_multiplier: Array) -> tuple[Array, Array, tuple[_Curve, Floats]]:
            nonlocal level
            curve = _Curve(*self._table, math.exp(log_multiplier), temperature)
            root, moments = find_root(
                np, partial(normalised, curve), level, (-span, 0.0), tolerance=1e-10 * temperature
            )
            level = float(root)
            weight, first, second, divergence = moments[1:5]
            used = max(divergence, 1e-300)
            slope = curve.multiplier * (second - first**2 / max(weight, 1e-300)) / used
            return np.log(self.radius / used), slope, (curve, moments)

        bracket = math.log(1e-9 * temperature), math.log(1e20 * span)
        start = math.log(near.curve.multiplier if isinstance(near, Interpolated) else span)
        start = min(max(start, bracket[0]), bracket[1])
        _, (curve, moments) = find_root(np, equation, start, bracket, tolerance=1e-13, max_step=8)
        divergence, spread, excess = moments[4:]
        risk = top + level + excess + curve.multiplier * (self.radius - divergence)
        gain = sample.total(partial(self._best_gain, curve.multiplier, top + level))[0]
        bound = min(top + level + curve.multiplier * self.radius + gain, top)
        value = risk - temperature * spread / 2
        binding = divergence > self.radius * (1 - 1e-6)
        return Interpolated(value, risk, max(bound, risk), curve, top, level, bool(binding))

    def _moments(
        self, curve: "_Curve", top: float, level: float, losses: Floats, p: Floats
    ) -> Floats:
        """The means of r, r', r'·f', r'·f'², f, (r − 1)² and r·(loss − η), for the ratio r."""
        excess = losses - top - level
        ratios, rates, slopes = curve.at(excess)
        terms = [ratios, rates, rates * slopes, rates * slopes**2]
        return np.array([*terms, self._centred(ratios), (ratios - 1) ** 2, ratios * excess]) @ p

    def _best_gain(self, multiplier: float, level: float, losses: Floats, p: Floats) -> Floats:
        """The Lagrangian's maximum without smoothing, over ratios of at most 1/p."""
        grid, slopes = self._table
        ratios = np.minimum(np.interp((losses - level) / multiplier, slopes, grid), 1 / p)
        return np.array([p @ ((losses - level) * ratios - multiplier * self._centred(ratios))])

    def _centred(self, ratios: Floats) -> Floats:
        return self.f(ratios) - self._slope_at_one * (ratios - 1)

    def _distance(self, q: Floats, p: Floats) -> float:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.asarray(self.f(q / p), dtype=np.float64)
            # Formulas such as t·log t are undefined at zero and mean their limit.
            values = np.where(np.isnan(values), self.f(np.array([1e-300])), values)
        return max(float(p @ values), 0.0)


@dataclass(frozen=True)
class _Curve:
    """The ratio q/p as a piecewise-linear function of loss − η."""

    grid: Floats
    slopes: Floats
    multiplier: float
    temperature: float

    @cached_property
    def knots(self) -> Floats:
        return self.multiplier * self.slopes + self.temperature * (self.grid - 1)

    def at(self, excess: Floats) -> tuple[Floats, Floats, Floats]:
        """The ratios, their derivatives, and f' at them."""
        knots = self.knots
        inside = np.clip(excess, knots[0], knots[-2])
        cell = np.searchsorted(knots, inside, side="right") - 1
        width = knots[cell + 1] - knots[cell]
        along = (inside - knots[cell]) / width
        rise = self.grid[cell + 1] - self.grid[cell]
        slopes = self.slopes[cell] + along * (self.slopes[cell + 1] - self.slopes[cell])
        return self.grid[cell] + along * rise, (inside == excess) * rise / width, slopes


@dataclass(frozen=True)
class Interpolated(Smoothed):
    """The mix read from a curve, with η = top + level."""

    curve: _Curve
    top: float
    level: float
    binding: bool

    def ratios(self, losses: Floats) -> Floats:
        return self.curve.at(losses - self.top - self.level)[0]

    def sensitivities(self, losses: Floats) -> list[Sensitivity]:
        _, rates, slopes = self.curve.at(losses - self.top - self.level)
        mass = np.ones_like(slopes)
        constraints = [mass, slopes] if self.binding else [mass]
        return [Sensitivity(rates, np.array(constraints))]


def _tabulate_slopes(f: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """Ratios and f' at them, on a grid refined wherever f' is far from linear."""
    grid = _check_generator(f)
    for _ in range(40):
        values = f(grid)
        widths = np.diff(grid)
        middles = (grid[:-1] + grid[1:]) / 2
        slopes = np.diff(values) / widths
        along = (middles[1:-1] - middles[:-2]) / (middles[2:] - middles[:-2])
        bend = np.abs(slopes[1:-1] - slopes[:-2] - along * (slopes[2:] - slopes[:-2]))
        bend = np.pad(bend, 2, mode="edge")
        error = widths * np.maximum.reduce([bend[:-2], bend[1:-1], bend[2:]])
        coarse = error > _TABLE_ERROR * (1 + middles + np.abs(values[1:]))
        if not coarse.any():
            break
        grid = np.sort(np.concatenate([grid, middles[coarse]]))
    return middles, np.maximum.accumulate(slopes)


def _check_generator(f: Callable[[Floats], Floats]) -> Floats:
    """Refuse an ``f`` that defines no divergence. Return the first grid, cut where f is huge."""

    def refuse(fault: str) -> NoReturn:
        raise InputError(
            f"f={f!r} {fault}. Pass a convex function with f(1) = 0 that maps a NumPy array of "
            "positive ratios to finite values, such as lambda t: t * np.log(t)."
        )

    try:
        with np.errstate(over="ignore"):
            values = np.asarray(f(_FIRST_GRID.copy()), dtype=np.float64)
    except (TypeError, ValueError) as error:
        refuse(f"fails on an array ({error})")
    if values.shape != _FIRST_GRID.shape:
        refuse("does not return one value per ratio")
    # No radius reaches ratios where f has grown past 1e30, so it may overflow beyond them.
    huge = np.isfinite(values) & (values > 1e30)
    too_high = np.cumsum(huge & (_FIRST_GRID > 1)) > 0
    too_low = np.cumsum((huge & (_FIRST_GRID < 1))[::-1])[::-1] > 0
    kept = ~(too_high | too_low)
    grid = _FIRST_GRID[kept]
    values = values[kept]
    if not np.isfinite(values).all():
        refuse(f"is not finite at {grid[~np.isfinite(values)][0]:g}")
    if abs(at_one := values[grid == 1][0]) > 1e-12:
        refuse(f"has f(1) = {at_one:g}")
    slopes = np.diff(values) / np.diff(grid)
    if (np.diff(slopes) < -1e-4 * (1 + np.abs(slopes[1:]))).any():
        refuse("is not convex")
    return np.asarray(grid)
