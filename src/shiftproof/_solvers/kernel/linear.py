"""Fit a linear model under a kernel shift."""

from dataclasses import replace

import numpy as np

from ..._errors import InputError
from ..._kernels.points import Points, as_generator
from ..._losses.base import Loss
from ..._spelling import option
from ..linear.results import LinearFit, Settings
from ..sample import Sample
from ..threads import one_blas_pool
from .embedding import Atoms, embed_rows
from .geometry import Geometry
from .losses import AtomLosses, GroupLosses, LinearLosses, unconstrained
from .sets import KernelSet
from .solve import KernelTask, Options, solve

# The Newton system is dense in the parameters.
_MAX_PARAMETERS = 5000


@one_blas_pool()
def solve_kernel(shift: KernelSet, data: Sample, loss: Loss, settings: Settings) -> LinearFit:
    """Minimise the worst case plus the penalty."""
    n_rows, n_features = data.X.shape
    if (size := loss.n_scores * (n_features + 1)) > _MAX_PARAMETERS:
        raise InputError(
            f"{option('shift', str(shift))} fits up to {_MAX_PARAMETERS:,} parameters, but this "
            f"model has {size:,}. Reduce the columns, or use a shift such as 'kl:0.5' or "
            "'wasserstein:0.1'."
        )
    points, space = embed_rows(data.columns, data.class_groups, data.y, data.weights)
    shift = shift.fit(points.coordinates, data.weights)
    atoms = Atoms.of(points, n_rows, data.weights, data.groups)
    # Centring keeps a large offset in a column from drowning its variation.
    centre = settings.fit_intercept * data.design(space.decode(points)[0]).mean(axis=0)

    def losses_at(where: Points) -> LinearLosses:
        X, y = space.decode(where)
        if loss.link == "log":  # rounding, or an added point, may have left the loss's domain
            y = np.maximum(y, data.y.min())
        design = np.column_stack([data.design(X) - centre, np.full(len(X), settings.fit_intercept)])
        return LinearLosses(loss, design, y)

    losses: AtomLosses = replace(losses_at(points), y=data.y)
    if atoms.mixer is not None:
        losses = GroupLosses(losses, atoms.mixer, smooth=loss.pieces(data.y[:1]) is None)
    start = np.zeros((loss.n_scores, n_features + 1))
    if data.classes is None:
        start[0, -1] = settings.fit_intercept * loss.scores(np.array([space.target_centre])).item()
    ridge = np.zeros_like(start)
    ridge[:, :-1] = settings.penalty.ridge
    rng = as_generator(settings.random_state)
    decision = unconstrained(losses, start.ravel(), ridge.ravel())
    task = KernelTask(decision, Geometry(atoms, rng), space, losses_at)
    solution = solve(shift, task, Options(settings.tol / 10, settings.max_iter), rng)

    saddle = solution.saddle
    case = solution.case
    theta = saddle.theta.reshape(start.shape)
    if loss.n_scores > 1:  # a common score changes nothing
        theta = theta - theta.mean(axis=0)
    return LinearFit(
        coef=theta[:, :-1],
        intercept=settings.fit_intercept * (theta[:, -1] - theta[:, :-1] @ centre),
        objective=saddle.value,
        gap=saddle.gap,
        n_iter=saddle.n_iter,
        converged=saddle.converged,
        group_losses=solution.losses,
        probabilities=case.probabilities,
        extras={
            "fitted_shift_": shift,
            "rank_": case.rank,
            "bracket_": case.bracket,
            "stretch_": case.stretch,
            "violation_": case.violation,
            "support_": case.support,
            "majorant_": case.majorant,
        },
    )
