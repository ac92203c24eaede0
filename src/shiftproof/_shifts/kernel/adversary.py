"""A kernel shift tied to the rows of an audit, which asks for many worst cases."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._errors import InputError, ShiftproofWarning
from ..._kernels.points import Space
from ..._solvers.kernel.embedding import Atoms, embed_rows
from ..._solvers.kernel.evaluate import converged_case
from ..._solvers.kernel.geometry import Geometry
from ..._solvers.kernel.losses import undecided
from ..._solvers.kernel.sets import KernelSet, KernelWorstCase, balls_in
from ..._solvers.kernel.solve import KernelTask, Options, solve
from ..._solvers.sample import Sample
from ..._spelling import option
from ..._typing import Floats
from ..._validation import check_vector
from ..adversary import Adversary


@dataclass(frozen=True, eq=False)
class KernelAdversary(Adversary):
    """Holds the shift with its bandwidths set, and its geometry, so that it is factored once."""

    fitted: Any
    geometry: Geometry
    space: Space | None

    is_costly = True

    @classmethod
    def of(cls, shift: KernelSet, rows: Sample) -> Self:
        """Tie a kernel shift to rows, seen as the linear estimators see them."""
        fitted = shift.on_data_only()
        if any(ball.adds_points for ball in balls_in(shift)):
            warnings.warn(
                f"An audit knows losses only on its rows, so the support and domain of '{shift}' "
                "are left out. To cover other points, add them as rows.",
                ShiftproofWarning,
                stacklevel=4,
            )
        points = space = None
        if shift.needs_points:
            if rows.X is None:
                raise InputError(
                    f"{option('shift', str(shift))} compares rows by their features. Pass them as "
                    "X=."
                )
            points, space = embed_rows(rows.X, rows.class_groups, rows.y, rows.weights)
            fitted = fitted.fit(points.coordinates, rows.weights)
        atoms = Atoms.of(points, len(rows), rows.weights, rows.groups)
        return cls(shift, rows.shares, fitted, Geometry(atoms, np.random.default_rng(0)), space)

    def worst_case(self, losses: Any) -> KernelWorstCase:
        """The worst case for one loss per group, or per row without groups."""
        values = check_vector(losses, "losses", size=len(self.shares))
        task = KernelTask(undecided(values), self.geometry, self.space)
        return converged_case(solve(self.fitted, task, Options(), np.random.default_rng(0)))

    def mix(self, losses: Floats, shares: Floats | None = None) -> Floats:
        # Adding a constant changes no mix, and keeps the solver's relative tolerance meaningful.
        raised = np.atleast_2d(losses - losses.min(axis=-1, keepdims=True))
        mix = np.reshape([self.worst_case(row).probabilities for row in raised], losses.shape)
        # A kernel ball moves with its centre, until it meets the edge of the simplex.
        return mix if shares is None else mix + shares - self.shares

    def resized(self, radius: float) -> Self:
        return replace(super().resized(radius), fitted=self.fitted.with_radius(radius))

    def path(self, steps: int) -> list[Self]:
        if not self.shift.has_curve:
            return []
        atoms = self.geometry.atoms
        if atoms.mixer is None:
            reach = 2 * np.sqrt(self.fitted.kernel.diagonal(atoms.rows.coordinates).max())
        else:
            reach = np.linalg.norm(self.geometry.embedding(self.fitted).features(), axis=1).max()
        return [self.resized(radius) for radius in reach * np.linspace(0, 1, steps) ** 2]
