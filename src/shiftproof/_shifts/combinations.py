"""Shifts built from other shifts: the general form of Kernel DRO."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .._errors import InputError
from .._solvers.kernel.sets import Combined
from .base import Reweighting, Shift
from .kernel.embedded import KernelShift
from .options import set_fields
from .text import as_shift


@dataclass(frozen=True, init=False, repr=False)
class CombinedShift(KernelShift, Combined):
    """Reweighting shifts, MMD balls or other combinations, given one by one or as a list.

    ``members=`` lets ``dataclasses.replace`` and saved models rebuild one from its field.
    """

    members: tuple[Shift, ...]

    def __init__(self, *shifts: Any, members: Iterable[Shift | str] = ()) -> None:
        listed = len(shifts) == 1 and isinstance(shifts[0], list | tuple)
        checked = tuple(map(as_shift, [*(shifts[0] if listed else shifts), *members]))
        family = type(self).__name__
        if not checked:
            raise InputError(f"{family} is empty. Pass shifts, as in {family}('mmd:0.1', 'kl:1').")
        for member in checked:
            if not isinstance(member, KernelShift | Reweighting):
                raise InputError(
                    f"{family} has no method for '{member}', which is a {member.kind} shift. Use "
                    "it alone, or combine MMD(radius, support='perturbed') in its place."
                )
        set_fields(self, members=checked)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.members))})"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.members))})"


class Intersection(CombinedShift):
    """The distributions that every member allows: a smaller shift than each.

    Use it for several kernels at once, or to keep an MMD ball from piling its mass on a few rows.

    Examples
    --------
    >>> import shiftproof as sp
    >>> shift = sp.Intersection(sp.MMD(0.3), sp.CVaR(0.8))
    >>> round(shift.worst_case([0, 1, 2, 3], points=[0, 1, 2, 3]).risk, 4)
    1.875
    """

    name = operation = "intersection"


class ConvexHull(CombinedShift):
    """Mixtures of distributions that the members allow: any one of several shifts may happen.

    The worst case is the largest of the members' worst cases.

    Examples
    --------
    >>> import shiftproof as sp
    >>> round(sp.ConvexHull("tv:0.1", "cvar:0.5").worst_case([0, 1, 2, 3]).risk, 4)
    2.5
    """

    name = operation = "hull"


class MinkowskiSum(CombinedShift):
    """Distributions reached by adding one displacement from each member: all shifts happen at once.

    The radii of MMD balls with one kernel simply add.

    Examples
    --------
    >>> import shiftproof as sp
    >>> round(sp.MinkowskiSum("tv:0.1", "tv:0.15").worst_case([0, 1, 2, 3]).risk, 4)
    2.25
    """

    name = operation = "sum"
