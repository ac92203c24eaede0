"""Worst cases of given losses: nothing is decided."""

import warnings
from typing import Any

import numpy as np

from ..._data.groups import encode
from ..._errors import InputError, ShiftproofWarning
from ..._kernels.points import Points, as_generator, check_points
from ..._validation import check_vector
from .embedding import embed_rows, fit_to_support, make_atoms
from .geometry import Geometry
from .losses import AffineLosses, undecided
from .sets import KernelSet, KernelWorstCase, balls_in
from .solve import KernelSolution, KernelTask, Options, solve


def worst_case(
    shift: KernelSet,
    losses: Any,
    probabilities: Any,
    points: Any,
    labels: Any,
    sample_group: Any,
    random_state: Any,
) -> KernelWorstCase:
    """Check the arguments of :meth:`KernelShift.worst_case`, and find that worst case."""
    if not callable(losses) and any(ball.adds_points for ball in balls_in(shift)):
        raise InputError(
            f"'{shift}' adds points whose losses are unknown. Pass losses as a function of points, "
            "or list those points yourself with probability zero."
        )
    if points is None and (shift.needs_points or callable(losses)):
        raise InputError(f"'{shift}' needs to know where the losses were measured. Pass points=.")
    rows = None
    space = None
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
    task = KernelTask(undecided(values), Geometry(atoms, rng), space, losses_at)
    return converged_case(solve(shift, task, Options(tol=1e-9), rng))


def converged_case(solution: KernelSolution) -> KernelWorstCase:
    """The solution's worst case, with a warning if it is not accurate."""
    if not solution.saddle.converged:
        warnings.warn(
            f"The worst case was solved only to within {solution.saddle.gap:.2g}, so the risk of "
            f"{solution.case.risk:.6g} is an upper bound. A radius below 1e-6 can cause this.",
            ShiftproofWarning,
            stacklevel=4,
        )
    return solution.case
