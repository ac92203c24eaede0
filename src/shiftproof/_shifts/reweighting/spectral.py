"""Spectral risks: a mean of the sorted losses, with weights that rise toward the largest.

A concave distortion g gives the set {q : q(A) ≤ g(p(A)) for every set A of rows or groups}. The
worst mix gives the share t with the largest losses the mass g(t).
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._errors import InputError
from ..._solvers.smoothing import LossSample, Observed, Sensitivity, Smoothed
from ..._typing import Array, Floats, Indices, Namespace
from ..._validation import check_number, check_vector
from ..base import Reweighting, on_support
from ..options import set_fields, text_of


@dataclass(frozen=True)
class Distortion(Reweighting):
    """A spectral risk. A subclass gives g."""

    @abstractmethod
    def distort(self, xp: Namespace, share: Array) -> Array:
        """g: the largest mass that a ``share`` of the data can get."""

    @property
    def is_plain(self) -> bool:
        return self.size == self.plain_size

    def worst_mix(self, xp: Namespace, losses: Array, p: Array) -> Array:
        if self.is_plain:
            return p + xp.zeros_like(losses)

        def take(values: Array, index: Array) -> Array:
            return xp.take_along_axis(values, index, axis=-1)

        order = xp.argsort(-losses, axis=-1, stable=False)
        ranked = take(losses, order)
        shares = take(xp.broadcast_to(p, losses.shape), order)
        edges = xp.cumulative_sum(shares, axis=-1, include_initial=True)
        edges = edges / edges[..., -1:]
        # Tied losses form a run, within which the observed proportions stay.
        outer = xp.ones_like(ranked[..., :1], dtype=xp.bool)
        breaks = xp.concat([outer, ranked[..., 1:] != ranked[..., :-1], outer], axis=-1)
        run = xp.cumulative_sum(xp.astype(breaks[..., :-1], order.dtype), axis=-1)
        edges = take(edges, xp.argsort(xp.astype(~breaks, xp.int8), axis=-1, stable=True))
        before = take(edges, run - 1)
        after = take(edges, run)
        mass = self.distort(xp, after) - self.distort(xp, before)
        mix = shares * mass / xp.where(after > before, after - before, 1.0)
        return take(mix / xp.sum(mix, axis=-1, keepdims=True), xp.argsort(order, axis=-1))

    def smoothed(
        self, sample: LossSample, temperature: float, near: Smoothed | None = None
    ) -> Smoothed:
        """Charge the adversary temperature/2 · Σ (q − p)²/p. An isotonic regression solves that."""
        from scipy.optimize import isotonic_regression

        if self.is_plain:
            return Observed.of(sample)
        whole = sample.gather()
        order = np.argsort(-whole.losses)
        losses = whole.losses[order]
        p = whole.probabilities[order]
        edges = np.minimum(np.cumulative_sum(p, include_initial=True), 1.0)
        masses = np.diff(self.distort(np, edges))
        levels = losses - temperature * masses / p
        starts = isotonic_regression(levels, weights=p, increasing=False).blocks
        blocks = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        # Within a block q/p is linear in the loss. Measuring from its first loss keeps ties exact.
        rise = (losses - losses[starts[blocks]]) / temperature
        base = np.bincount(blocks, masses - p * rise) / np.bincount(blocks, p)
        ratios = np.maximum(base[blocks] + rise, 0.0)
        risk = (p * ratios) @ losses
        value = risk - temperature / 2 * (p @ (ratios - 1) ** 2)
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        return Pooled(
            value, risk, masses @ losses, whole.losses, ranks, losses, ratios, blocks, temperature
        )

    def _excess(self, q: Floats, p: Floats) -> float:
        """The most by which ``q`` overfills any set of groups."""
        order = np.argsort(-q / p)
        shares = np.minimum(np.cumsum(p[order]), 1.0)
        return float((np.cumsum(q[order]) - self.distort(np, shares)).max()) - 1e-12

    def _distance(self, q: Floats, p: Floats) -> float:
        """The smallest size that allows ``q``."""
        from scipy.optimize import brentq

        def excess(log_growth: float) -> float:
            return self.with_radius(self.plain_size + math.exp(log_growth))._excess(q, p)

        if not q.all():
            return math.inf
        if excess(-30) <= 0:
            return self.plain_size
        return self.plain_size + math.exp(brentq(excess, -30, 600))

    def contains(self, q: ArrayLike, p: ArrayLike) -> bool:
        mixes = on_support(q, p)
        return mixes is not None and self._excess(*mixes) <= 1e-9


@dataclass(frozen=True)
class Extremile(Distortion):
    """The expected largest of ``draws`` losses drawn at random. Text form ``extremile:2``.

    ``draws`` need not be whole, and 1 is no shift. No share grows more than ``draws`` times.

    Examples
    --------
    >>> import shiftproof as sp
    >>> sp.Extremile(2).worst_case([0, 1]).risk
    0.75
    """

    draws: float

    name = "extremile"
    size_field = "draws"
    plain_size = 1.0

    def __post_init__(self) -> None:
        set_fields(self, draws=check_number(self.draws, "draws", low=1.0))

    def default_radii(self) -> list[float]:
        return [1.1, 1.25, 1.5, 2.0, 3.0, 5.0]

    def distort(self, xp: Namespace, share: Array) -> Array:
        with np.errstate(divide="ignore"):
            return -xp.expm1(self.draws * xp.log1p(-share))


@dataclass(frozen=True)
class ExponentialSpectral(Distortion):
    """Weights that grow exponentially with the rank of the loss. Text form ``esrm:1``.

    The largest loss weighs exp(``aversion``) times as much as the smallest, so 0 is no shift.

    Examples
    --------
    >>> import shiftproof as sp
    >>> round(sp.ExponentialSpectral(1).worst_case([0, 1]).risk, 4)
    0.6225
    """

    aversion: float

    name = "esrm"
    size_field = "aversion"

    def __post_init__(self) -> None:
        set_fields(self, aversion=check_number(self.aversion, "aversion"))

    def default_radii(self) -> list[float]:
        return [0.2, 0.5, 1.0, 2.0, 5.0]

    def distort(self, xp: Namespace, share: Array) -> Array:
        if self.is_plain:
            return share
        return xp.expm1(-self.aversion * share) / math.expm1(-self.aversion)


@dataclass(frozen=True)
class Spectral(Distortion):
    """Your own weights for the sorted losses. Text form ``spectral:1,1,2,4``.

    Parameters
    ----------
    spectrum : sequence of floats
        The weights of equal shares of the data, from the smallest losses to the largest. They may
        not fall, and their scale does not matter.

    Examples
    --------
    >>> import shiftproof as sp
    >>> sp.Spectral([1, 3]).worst_case([0, 0, 4, 8]).risk
    4.5
    """

    spectrum: Any

    name = "spectral"

    def __post_init__(self) -> None:
        weights = check_vector(self.spectrum, "spectrum")
        if weights[0] < 0 or weights[-1] == 0 or (np.diff(weights) < -1e-9 * weights[-1]).any():
            raise InputError(
                "spectrum must not be negative, all zero or falling. Give the weight of the "
                "smallest losses first, as in [1, 1, 2, 4]. To ignore the largest, use Trimmed."
            )
        set_fields(self, spectrum=tuple(weights.tolist()))

    def __str__(self) -> str:
        return f"{self.name}:{text_of(self.spectrum)}"

    @property
    def is_plain(self) -> bool:
        return bool(self.spectrum[0] == self.spectrum[-1])

    @property
    def has_curve(self) -> bool:
        return False

    def distort(self, xp: Namespace, share: Array) -> Array:
        steps = np.append(self.spectrum[::-1], 0.0) / sum(self.spectrum)
        tables = np.array([np.cumsum(steps) - steps, steps])
        below, step = xp.asarray(tables, dtype=share.dtype, device=share.device)
        position = share * len(self.spectrum)
        index = xp.astype(xp.floor(position), xp.int64)
        return below[index] + (position - xp.floor(position)) * step[index]

    def _distance(self, q: Floats, p: Floats) -> float:
        return 0.0 if self._excess(q, p) <= 1e-9 else math.inf

    def path(self, p: ArrayLike, steps: int = 50) -> list[Reweighting]:
        return []


@dataclass(frozen=True)
class Pooled(Smoothed):
    """The mix from an isotonic regression, which pools nearly tied losses into blocks.

    ``ranked`` holds the ``losses`` in falling order, and ``ranks`` the place of each in it.
    ``ranked_ratios`` and ``blocks`` follow that order.
    """

    losses: Floats
    ranks: Indices
    ranked: Floats
    ranked_ratios: Floats
    blocks: Indices
    temperature: float

    def ratios(self, losses: Floats) -> Floats:
        return self.ranked_ratios[self._ranks(losses)]

    def sensitivities(self, losses: Floats) -> list[Sensitivity]:
        blocks = self.blocks[self._ranks(losses)]
        pooled = np.bincount(blocks)[blocks] > 1
        return [Sensitivity(pooled / self.temperature, np.empty((0, len(losses))), blocks)]

    def _ranks(self, losses: Floats) -> Indices:
        """The ranks of all the losses, or of one partition's."""
        if np.array_equal(losses, self.losses):
            return self.ranks
        return np.searchsorted(-self.ranked, -losses)
