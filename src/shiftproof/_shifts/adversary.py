"""A shift tied to one observed mix: the interface through which audits use every family."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from .._typing import Floats


@dataclass(frozen=True, eq=False)
class Adversary:
    """Picks the worst mix around ``shares`` for a reweighting shift. Other families subclass it."""

    shift: Any
    shares: Floats

    # Whether each worst case takes a solver, and holds for these rows or groups alone.
    is_costly: ClassVar[bool] = False

    def mix(self, losses: Floats, shares: Floats | None = None) -> Floats:
        """The worst mix for each row of ``losses``, around other ``shares`` if they are given."""
        p = self.shares if shares is None else shares
        losses = np.broadcast_to(losses, np.broadcast_shapes(losses.shape, p.shape))
        return np.asarray(self.shift.worst_mix(np, losses, p))

    def risk(self, losses: Floats, shares: Floats | None = None) -> Floats:
        """The worst-case risk for each row of ``losses``."""
        # Measuring from the largest loss keeps a constant loss exact.
        top = losses.max(axis=-1, keepdims=True)
        return np.asarray(top[..., 0] + np.vecdot(self.mix(losses, shares), losses - top))

    def resized(self, radius: float) -> Self:
        """The adversary with another number in the shift's text form."""
        return replace(self, shift=self.shift.with_radius(radius))

    def path(self, steps: int) -> list[Self]:
        """Adversaries of this family, from no shift to any mix. Empty if it has no radius."""
        return [replace(self, shift=shift) for shift in self.shift.path(self.shares, steps)]

    def largest_shares(self) -> Floats | None:
        """The share to which each group alone can grow, if that is cheap to find."""
        if self.is_costly:
            return None
        # The other groups keep their proportions, so they act as one.
        pairs = np.column_stack([self.shares, np.maximum(1 - self.shares, 0.0)])
        return self.mix(np.array([1.0, 0.0]), pairs)[:, 0]
