"""A shift applied to one observed mix, so that every kind of shift is asked the same questions."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._errors import InputError
from .._shifts.base import Reweighting, Shift
from .._shifts.text import as_shift, resolve_shift
from .._typing import Floats


@dataclass(frozen=True)
class Adversary:
    """Picks the worst mix around ``shares``. ``solver`` is a kernel shift bound to its points."""

    shift: Shift
    shares: Floats
    solver: Any = None

    def mix(self, losses: Floats, shares: Floats | None = None) -> Floats:
        """The worst mix for each row of ``losses``, around other ``shares`` if they are given."""
        if isinstance(self.shift, Reweighting):
            p = self.shares if shares is None else shares
            losses = np.broadcast_to(losses, np.broadcast_shapes(losses.shape, p.shape))
            return np.asarray(self.shift.worst_mix(np, losses, p))
        # Adding a constant changes no mix, and keeps the solver's relative tolerance meaningful.
        raised = np.atleast_2d(losses - losses.min(axis=-1, keepdims=True))
        mixes = [self.solver.worst_case(row).probabilities for row in raised]
        mix = np.reshape(mixes, losses.shape)
        # A kernel ball moves with its centre, until it meets the edge of the simplex.
        return mix if shares is None else mix + shares - self.shares

    def risk(self, losses: Floats, shares: Floats | None = None) -> Floats:
        """The worst-case risk for each row of ``losses``."""
        # Measuring from the largest loss keeps a constant loss exact.
        top = losses.max(axis=-1, keepdims=True)
        return np.asarray(top[..., 0] + np.vecdot(self.mix(losses, shares), losses - top))

    def resized(self, radius: float) -> Self:
        """The adversary with another number in the shift's text form."""
        solver = self.solver and self.solver.with_radius(radius)
        return replace(self, shift=self.shift.with_radius(radius), solver=solver)

    def path(self, steps: int) -> list[Self]:
        """Adversaries of this family, from no shift to any mix. Empty if it has no radius."""
        if isinstance(self.shift, Reweighting):
            return [replace(self, shift=shift) for shift in self.shift.path(self.shares, steps)]
        return [replace(self, shift=each.shift, solver=each) for each in self.solver.path(steps)]

    def largest_shares(self) -> Floats | None:
        """The share to which each group alone can grow. Unknown for kernel shifts."""
        if not isinstance(self.shift, Reweighting):
            return None
        # The other groups keep their proportions, so they act as one.
        pairs = np.column_stack([self.shares, np.maximum(1 - self.shares, 0.0)])
        return self.mix(np.array([1.0, 0.0]), pairs)[:, 0]


def radius_of(shift: Shift) -> float | None:
    """The number in a shift's text form, if it has one."""
    return getattr(shift, shift.size_field, None)


def has_curve(shift: Shift) -> bool:
    """Whether `Adversary.path` is not empty. A combination has no single radius to grow."""
    return isinstance(shift, Reweighting) or radius_of(shift) is not None


def resolve_audit(
    shift: Shift | str, by: str, *, classification: bool, has_groups: bool
) -> tuple[Shift, str]:
    """`resolve_shift` for a worst case that must follow from predictions."""
    if shift != "auto" and as_shift(shift).kind == "transport":
        raise InputError(
            f"shift='{shift}' moves features, so predictions alone cannot show its worst case. "
            "Use sp.certify with the model, or a shift of the mix such as 'kl:0.5'."
        )
    return resolve_shift(shift, by, classification=classification, has_groups=has_groups)


def require_reweighting(shift: Shift, task: str) -> Reweighting:
    """Refuse the shifts that need features or a model."""
    if not isinstance(shift, Reweighting):
        raise InputError(
            f"{task} cannot take the {shift.kind} shift '{shift}'. Use a shift of the mix, such as "
            "'kl:0.5'."
        )
    return shift
