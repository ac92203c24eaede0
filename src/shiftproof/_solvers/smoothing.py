"""How a solver sees a reweighting shift: as a smooth function of losses held anywhere."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from .._typing import Array, Floats, Indices, Matrix, Namespace

SKETCH_SIZE = 2048
_BLOCK = 1 << 14  # losses per block, so that a statistic's temporaries stay in cache


@dataclass(frozen=True)
class WorstCase:
    """The largest expected loss that a shift allows, and the mix that attains it."""

    risk: float
    probabilities: Floats


class LossSample(Protocol):
    """Losses with positive probabilities, seen only through sums so that they can be remote."""

    @property
    def size(self) -> int:
        """The number of losses."""

    @property
    def extremes(self) -> tuple[float, float]:
        """The smallest and the largest loss."""

    def total(self, statistic: Callable[[Floats, Floats], Floats]) -> Floats:
        """The sum of ``statistic(losses, probabilities)`` over blocks."""

    def sketch(self) -> tuple[Floats, Floats]:
        """A few losses and their mix, for a first guess."""

    def gather(self) -> "LocalSample":
        """All the losses in one place, for a shift that must sort them."""


@dataclass(frozen=True)
class LocalSample:
    """A :class:`LossSample` in memory."""

    losses: Floats
    probabilities: Floats

    @property
    def size(self) -> int:
        return self.losses.size

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return float(self.losses.min()), float(self.losses.max())

    def total(self, statistic: Callable[[Floats, Floats], Floats]) -> Floats:
        result = statistic(self.losses[:_BLOCK], self.probabilities[:_BLOCK])
        for start in range(_BLOCK, self.size, _BLOCK):
            block = slice(start, start + _BLOCK)
            result += statistic(self.losses[block], self.probabilities[block])
        return result

    def sketch(self) -> tuple[Floats, Floats]:
        every = slice(None, None, -(-self.size // SKETCH_SIZE))
        return self.losses[every], self.probabilities[every] / self.probabilities[every].sum()

    def gather(self) -> "LocalSample":
        return self


class Sensitivity(NamedTuple):
    """One term of the worst case's Hessian in the losses: W − WU(UᵀWU)⁺UᵀW.

    W is the diagonal matrix of ``p * weights``. The rows of ``constraints`` (Uᵀ) are the
    quantities that the adversary holds fixed: total mass, and the divergence if it is used up.
    If ``blocks`` numbers the losses' blocks, it holds the mass of each block fixed as well.
    """

    weights: Floats
    constraints: Floats
    blocks: Indices | None = None

    def block_means(self, p: Floats) -> Matrix:
        """The matrix that averages over each block, with the weights of W."""
        assert self.blocks is not None
        masses = p * self.weights
        totals = np.bincount(self.blocks, masses) + 1e-300
        entries = masses / totals[self.blocks], (self.blocks, np.arange(len(p)))
        return sparse.csr_array(entries)

    def root(self, p: Floats, slopes: Floats) -> Floats:
        """R such that RᵀR is this term for losses that move as ``slopes @ x``.

        Projecting before squaring avoids the cancellation that a low temperature would cause.
        """
        if self.blocks is not None:
            slopes = slopes - (self.block_means(p) @ slopes)[self.blocks]
        scale = np.sqrt(p * self.weights)[:, None]
        columns: Floats = scale * np.hstack([self.constraints.T, slopes])
        for _ in self.constraints:
            fixed = columns[:, 0]
            columns = columns[:, 1:]
            if (length := fixed @ fixed) > 1e-200:
                columns -= np.outer(fixed, fixed @ columns / length)
        return columns


@dataclass(frozen=True)
class Smoothed(ABC):
    """A smoothed worst case. Most hold a few scalars, and are cheap to send to where the rows are.

    The gradient of ``value`` in the losses is an allowed mix q. The exact worst case lies between
    ``risk``, which is q·losses, and ``bound``.
    """

    value: float
    risk: float
    bound: float

    @abstractmethod
    def ratios(self, losses: Floats) -> Floats:
        """q/p at each loss."""

    def sensitivities(self, losses: Floats) -> list[Sensitivity]:
        """The terms of the Hessian of ``value``. If they have another form, override `roots`."""
        raise NotImplementedError

    def potentials(self, losses: Floats) -> Floats | None:
        """The gradient of the smoothing's penalty at this mix, up to a constant. None if unknown.

        This mix is the adversary's answer to losses of temperature × potentials.
        """
        return None

    def roots(self, losses: Floats, p: Floats, slopes: Floats) -> list[Floats]:
        """The `Sensitivity.root` of each term."""
        return [term.root(p, slopes) for term in self.sensitivities(losses)]


@dataclass(frozen=True)
class Observed(Smoothed):
    """The mean under the observed mix, for a shift that allows no change."""

    @classmethod
    def of(cls, sample: LossSample) -> "Observed":
        mean = float(sample.total(_first_moment)[0])
        return cls(mean, mean, mean)

    def ratios(self, losses: Floats) -> Floats:
        return np.ones_like(losses)

    def sensitivities(self, losses: Floats) -> list[Sensitivity]:
        return []


@runtime_checkable
class MixSet(Protocol):
    """A convex set of mixes, as a solver sees it. `Reweighting` documents the members."""

    @property
    def is_plain(self) -> bool: ...

    def worst_mix(self, xp: Namespace, losses: Array, p: Array) -> Array: ...

    def smoothed(
        self, sample: LossSample, temperature: float, near: Smoothed | None = None
    ) -> Smoothed: ...


class Unshifted:
    """The :class:`MixSet` that holds the observed mix alone."""

    is_plain = True

    def worst_mix(self, xp: Namespace, losses: Array, p: Array) -> Array:
        return p

    def smoothed(
        self, sample: LossSample, temperature: float, near: Smoothed | None = None
    ) -> Smoothed:
        return Observed.of(sample)


def _first_moment(losses: Floats, p: Floats) -> Floats:
    return np.array([p @ losses])


def worst_case(shift: MixSet, losses: Floats, p: Floats) -> WorstCase:
    """The exact worst case of checked losses."""
    mix = shift.worst_mix(np, losses, p)
    # Measuring from one of the losses keeps a constant loss exact.
    anchor = losses[mix.argmax()]
    return WorstCase(float(anchor + mix @ (losses - anchor)), mix)
