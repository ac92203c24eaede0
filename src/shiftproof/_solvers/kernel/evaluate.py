"""Worst cases of given losses: nothing is decided."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._errors import InputError, ShiftproofWarning
from ..._groups import Groups, encode, encode_columns
from ..._kernels.majorant import Space
from ..._kernels.points import Points, as_generator, check_points
from ..._shifts.base import Shift, as_mix
from ..._shifts.combinations import Combination, balls_in
from ..._shifts.embedded import KernelShift, KernelWorstCase
from ..._shifts.mmd import MMD
from ..._typing import Floats
from ..._validation import check_vector, check_weights
from .embedding import Atoms
from .geometry import Geometry
from .losses import AffineLosses, undecided
from .solve import Options, Solution, Task, solve


def embed_rows(
    X: Any, classes: Groups | None, target: Floats | None, weights: Floats | None, name: str = "X"
) -> tuple[Points, Space]:
    """The points of labelled rows: classes must match, and a target is standardised."""
    rows = check_points(X, name)
    if classes is not None:
        return Points(rows, classes.codes), Space(rows.shape[1], classes.labels)
    if target is None:
        return Points(rows), Space(rows.shape[1])
    centre = float(np.average(target, weights=weights))
    scale = float(np.sqrt(np.average((target - centre) ** 2, weights=weights)))
    space = Space(rows.shape[1], None, centre, scale if scale > 1e-14 * abs(centre) else 1.0)
    return space.encode(rows, target), space


def make_atoms(
    points: Points | None, size: int, weights: Any, sample_group: Any, name: str
) -> tuple[Atoms, Floats | None]:
    """Check the weights, called ``name``, and the groups of ``size`` rows."""
    checked = check_weights(weights, size, name)
    groups = None if sample_group is None else encode_columns(sample_group, size)
    if groups is not None and not groups.sums(checked).all():
        raise InputError(f"{name} is zero for a whole group, which has no mean. Drop its rows.")
    return Atoms.of(points, size, checked, groups), checked


def fit_to_support(shift: KernelShift, points: Points, weights: Floats | None) -> KernelShift:
    """Set bandwidths from the weighted points, or from all if only one has any weight."""
    lone = weights is not None and np.count_nonzero(weights) == 1
    return shift.fit(points.coordinates, None if lone else weights)


def worst_case(
    shift: KernelShift,
    losses: Any,
    probabilities: Any,
    points: Any,
    labels: Any,
    sample_group: Any,
    random_state: Any,
) -> KernelWorstCase:
    """See :meth:`KernelShift.worst_case`."""
    if not callable(losses) and any(ball.adds_points for ball in balls_in(shift)):
        raise InputError(
            f"'{shift}' adds points whose losses are unknown. Pass losses as a function of points, "
            "or list those points yourself with probability zero."
        )
    if points is None and (shift.needs_points or callable(losses)):
        raise InputError(f"'{shift}' needs to know where the losses were measured. Pass points=.")
    rows, space = None, None
    if points is not None:
        count = len(check_points(points, "points"))
        if labels is not None and np.shape(labels) != (count,):
            raise InputError(f"labels has shape {np.shape(labels)}. Pass {count}, one per point.")
        classes = None if labels is None else encode(labels, "labels")
        rows, space = embed_rows(points, classes, None, None, "points")

    def losses_at(where: Points) -> AffineLosses:
        assert space is not None
        arguments = [where.coordinates[:, 0] if np.ndim(points) == 1 else where.coordinates]
        arguments += [] if space.classes is None else [space.classes[where.labels]]
        return AffineLosses.fixed(
            check_vector(losses(*arguments), "losses(points)", size=len(where))
        )

    if rows is not None and callable(losses):
        values = losses_at(rows).offsets[0]
    else:
        values = check_vector(losses, "losses", size=None if rows is None else len(rows))
    atoms, weights = make_atoms(rows, len(values), probabilities, sample_group, "probabilities")
    if rows is not None:
        shift = fit_to_support(shift, rows, weights)
    values = values if atoms.mixer is None else atoms.mixer @ values
    rng = as_generator(random_state)
    task = Task(undecided(values), Geometry(atoms, rng), space, losses_at)
    return _checked(solve(shift, task, Options(tol=1e-9), rng))


@dataclass(frozen=True, eq=False)
class BoundShift:
    """A kernel shift tied to the rows of an audit, so that its kernel is factored only once."""

    shift: KernelShift
    _geometry: Geometry
    _space: Space | None

    def worst_case(self, losses: Any) -> KernelWorstCase:
        """The worst case for one loss per group, or per row without groups."""
        values = check_vector(losses, "losses", size=len(self._geometry.atoms))
        task = Task(undecided(values), self._geometry, self._space)
        return _checked(solve(self.shift, task, Options(), np.random.default_rng(0)))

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


def _checked(solution: Solution) -> KernelWorstCase:
    if not solution.saddle.converged:
        warnings.warn(
            f"The worst case was solved only to within {solution.saddle.gap:.2g}, so the risk of "
            f"{solution.case.risk:.6g} is an upper bound. A radius below 1e-6 can cause this.",
            ShiftproofWarning,
            stacklevel=4,
        )
    return solution.case
