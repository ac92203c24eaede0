"""A kernel shift tied to the rows of an audit, which asks for many worst cases."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._data.groups import Groups
from ..._errors import InputError, ShiftproofWarning
from ..._kernels.space import Space
from ..._shifts.base import Shift, as_mix
from ..._shifts.kernel.combinations import Combination, balls_in
from ..._shifts.kernel.embedded import KernelShift, KernelWorstCase
from ..._shifts.kernel.mmd import MMD
from ..._typing import Floats
from ..._validation import check_vector
from .embedding import Atoms
from .evaluate import converged_case
from .geometry import Geometry
from .inputs import embed_rows
from .losses import undecided
from .solve import Options, Task, solve


@dataclass(frozen=True, eq=False)
class BoundShift:
    """The shift with its geometry, so that the kernel is factored only once."""

    shift: KernelShift
    _geometry: Geometry
    _space: Space | None

    def worst_case(self, losses: Any) -> KernelWorstCase:
        """The worst case for one loss per group, or per row without groups."""
        values = check_vector(losses, "losses", size=len(self._geometry.atoms))
        task = Task(undecided(values), self._geometry, self._space)
        return converged_case(solve(self.shift, task, Options(), np.random.default_rng(0)))

    def with_radius(self, radius: float) -> "BoundShift":
        return replace(self, shift=self.shift.with_radius(radius))

    def distance(self, mix: Any) -> float:
        """The MMD between a mix and the observed one (an upper bound for very many rows)."""
        if not isinstance(self.shift, MMD):
            raise InputError(f"'{self.shift}' has no single radius. Use an MMD ball.")
        atoms = self._geometry.atoms
        return self._geometry.embedding(self.shift).norm(as_mix(mix, len(atoms), "mix") - atoms.mix)

    def path(self, steps: int = 20) -> list["BoundShift"]:
        """Balls from radius zero to one that allows any mix; none for a combination."""
        if not isinstance(self.shift, MMD):
            return []
        atoms = self._geometry.atoms
        if atoms.mixer is None:
            reach = 2 * np.sqrt(self.shift.kernel.diagonal(atoms.rows.coordinates).max())
        else:
            reach = np.linalg.norm(self._geometry.embedding(self.shift).features(), axis=1).max()
        return [self.with_radius(radius) for radius in reach * np.linspace(0, 1, steps) ** 2]


def bind(
    shift: Shift,
    X: Any,
    *,
    classes: Groups | None = None,
    target: Floats | None = None,
    groups: Groups | None = None,
    weights: Floats | None = None,
) -> BoundShift:
    """Tie a kernel shift to rows, seen as the linear estimators see them."""
    assert isinstance(shift, KernelShift)
    if any(ball.adds_points for ball in balls_in(shift)):
        warnings.warn(
            f"An audit knows losses only on its rows, so the support and domain of '{shift}' are "
            "left out. To cover other points, add them as rows.",
            ShiftproofWarning,
            stacklevel=3,
        )
        shift = _on_data_only(shift)
    points, space = None, None
    sizes = {len(part.codes) for part in (classes, groups) if part is not None}
    sizes |= {len(part) for part in (target, weights) if part is not None}
    if X is not None:
        if sizes - {np.shape(X)[0]}:
            raise InputError(f"X has {np.shape(X)[0]} rows, not {max(sizes)}. Pass one per loss.")
        sizes.add(np.shape(X)[0])
    if shift.needs_points or not sizes:
        if X is None:
            raise InputError(f"'{shift}' compares rows through their features. Pass them as X=.")
        points, space = embed_rows(X, classes, target, weights)
        shift = shift.fit(points.coordinates, weights)
    atoms = Atoms.of(points, sizes.pop(), weights, groups)
    return BoundShift(shift, Geometry(atoms, np.random.default_rng(0)), space)


def _on_data_only(shift: Any) -> Any:
    if isinstance(shift, MMD):
        return replace(shift, support=None, support_targets=None, domain=None)
    if isinstance(shift, Combination):
        return type(shift)([_on_data_only(member) for member in shift.members])
    return shift
