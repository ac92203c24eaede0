"""The sets of distributions that the kernel solver takes, as plain data, and its result.

A set is a ball, a set of mixes, or a combination of sets.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from ..._kernels.factors import gram_product
from ..._kernels.kernels import Gaussian, Kernel
from ..._kernels.points import Points, Space
from ..._typing import Floats
from ..smoothing import MixSet, WorstCase


class KernelExpansion(NamedTuple):
    """The function Σ coefficientsⱼ·kernel(centresⱼ, ·), and its norm in the kernel's space."""

    kernel: Kernel
    centres: Points
    coefficients: Floats
    norm: float


@dataclass(frozen=True, eq=False)
class Majorant:
    """The function f₀ + f that lies above the loss on the support; call it on rows (and targets).

    Its mean over the data plus radius × ‖f‖ is the worst case. Its centres are rows of the data.

    Attributes
    ----------
    offset : float
        f₀.
    expansions : sequence of Expansion
        f, as one expansion per ball, each with ``kernel``, ``centres``, ``coefficients``, ``norm``.
    """

    offset: float
    expansions: Sequence[KernelExpansion] = field(repr=False)
    space: Space = field(repr=False)

    def __call__(self, X: Any, y: Any = None) -> Floats:
        return self.at(self.space.encode(X, y))

    def at(self, points: Points) -> Floats:
        """The values at points that are already encoded."""
        total = np.full(len(points), self.offset)
        for kernel, centres, coefficients, _ in self.expansions:
            total += gram_product(kernel, points, centres, coefficients)
        return total


@dataclass(frozen=True)
class KernelWorstCase(WorstCase):
    """The worst case under a kernel shift.

    Attributes
    ----------
    risk : float
        The upper end of ``bracket``.
    probabilities : ndarray
        A mix that the shift allows, over the groups or the ``support``. Its expected loss is the
        lower end of ``bracket``.
    bracket : tuple of float
        Bounds on the worst case over this support. They meet when the kernel is exact.
    rank : int or None
        The rank at which the kernel was approximated, or None if it was exact.
    stretch : float
        How far outside the shift that approximation let the adversary reach, as a multiple of the
        radius; 1 means not at all.
    support : ndarray or None
        The given points followed by any that were added; None with groups or without points.
    majorant : Majorant or None
        The dual function f₀ + f. It lies above the loss on the support and touches it wherever
        the adversary puts mass. Only a ball or an intersection of balls has one.
    violation : float or None
        With a ``domain``, the most by which the loss was found above the majorant anywhere in it.
        The search is local, so this is an estimate of what the support leaves out, not a bound.
    """

    bracket: tuple[float, float]
    rank: int | None
    stretch: float
    support: Floats | None
    majorant: Majorant | None
    violation: float | None


class KernelSet(ABC):
    """A convex set of distributions that may depend on where the points are."""

    @property
    def needs_points(self) -> bool:
        """Whether any kernel is involved."""
        return bool(balls_in(self))

    @abstractmethod
    def fit(self, points: Any, weights: Any = None) -> Self:
        """This set with every missing bandwidth set by the median heuristic."""

    @abstractmethod
    def on_data_only(self) -> Self:
        """This set without any added points."""


AnySet = KernelSet | MixSet


@dataclass(frozen=True)
class KernelBall(KernelSet):
    """A ball around the data's kernel mean. `MMD` documents the fields."""

    radius: float
    _: KW_ONLY
    kernel: Kernel = field(default_factory=Gaussian)
    support: Any = None
    support_targets: Any = None
    n_support: int = 200
    domain: Any = None
    rank: int | None = None
    max_rank: int = 1000
    rank_tol: float = 0.05

    @property
    def adds_points(self) -> bool:
        """Whether mass may move beyond the data."""
        return self.support is not None or self.domain is not None

    def fit(self, points: Any, weights: Any = None) -> Self:
        return replace(self, kernel=self.kernel.fit(points, weights))

    def on_data_only(self) -> Self:
        return replace(self, support=None, support_targets=None, domain=None)


@dataclass(frozen=True)
class Combined(KernelSet):
    """The intersection, convex hull or Minkowski sum of sets."""

    members: tuple[Any, ...]

    operation: ClassVar[Literal["intersection", "hull", "sum"]]

    def fit(self, points: Any, weights: Any = None) -> Self:
        members = [m.fit(points, weights) if isinstance(m, KernelSet) else m for m in self.members]
        return replace(self, members=tuple(members))

    def on_data_only(self) -> Self:
        members = [m.on_data_only() if isinstance(m, KernelSet) else m for m in self.members]
        return replace(self, members=tuple(members))


def balls_in(region: AnySet) -> list[KernelBall]:
    """Every ball in a set, however deeply combined."""
    if isinstance(region, Combined):
        return [ball for member in region.members for ball in balls_in(member)]
    return [region] if isinstance(region, KernelBall) else []


def operands(region: AnySet, operation: str) -> tuple[Any, ...]:
    """The members of a set that combines them by ``operation``, or else the set alone."""
    if isinstance(region, Combined) and region.operation == operation:
        return region.members
    return (region,)
