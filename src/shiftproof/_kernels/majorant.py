"""A constant plus kernel expansions: the dual solution of Kernel DRO."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._typing import Floats
from .factors import gram_product
from .kernels import Kernel
from .points import Points
from .space import Space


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
