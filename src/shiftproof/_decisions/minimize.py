"""The best decision in the worst case, for the user's own convex loss."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.groups import encode_columns
from .._errors import InputError, ShiftproofWarning
from .._kernels.points import Points, Space, as_generator, check_points
from .._shifts.base import Shift
from .._shifts.text import as_shift
from .._solvers.kernel.black_box import BlackBoxLosses
from .._solvers.kernel.embedding import Atoms, make_atoms
from .._solvers.kernel.geometry import Geometry
from .._solvers.kernel.losses import DecisionSpace
from .._solvers.kernel.sets import KernelWorstCase
from .._solvers.kernel.solve import KernelTask, Options, solve
from .._solvers.sample import Sample
from .._typing import Floats
from .._validation import check_number, check_vector
from .constraints import FeasibleSet, make_region


@dataclass(frozen=True, eq=False)
class RobustDecision:
    """The outcome of :func:`minimize`.

    Attributes
    ----------
    x : ndarray
        The decision, in the shape of ``start``.
    worst_case_risk, ordinary_risk : float
        Its expected loss in the worst case, and on the samples as they are.
    worst_case : KernelWorstCase
        The worst distribution; for an MMD shift also its ``support``, ``majorant`` and ``bracket``.
    optimality_gap : float
        An estimate of how far ``worst_case_risk`` is above its minimum.
    n_iter : int
    converged : bool
    shift : Shift
        The shift that was solved for: under `Satisficing`, the largest that keeps the limit.
    """

    x: Floats
    worst_case_risk: float
    ordinary_risk: float
    worst_case: KernelWorstCase
    optimality_gap: float
    n_iter: int
    converged: bool
    shift: Shift | None = None

    @property
    def worst_case_probabilities(self) -> Floats:
        """Over the groups in sorted order, or over the samples and any points added."""
        return self.worst_case.probabilities


def minimize(
    loss: Callable[[Any, Any], Any],
    start: Any,
    samples: Any,
    *,
    shift: Shift | str,
    sample_weight: Any = None,
    sample_group: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    vectorized: bool | None = None,
    tol: float = 1e-7,
    random_state: Any = 0,
) -> RobustDecision:
    """Find the decision whose expected loss is smallest in the worst case.

    The loss needs no derivatives and may have kinks. Its differences use steps of 1e-5 times an
    entry's size (at least 1), so scale the decision to be not much smaller than 1, and let the
    loss be defined that far beyond the bounds. It suits up to about a hundred entries.

    Parameters
    ----------
    loss : callable
        ``loss(decision, sample)``, convex in the decision. It is much faster if it also takes an
        array of samples and returns one loss for each.
    start : float or array
        A first decision, which need not satisfy the constraints.
    samples : array of shape (n,), (n, d) or (n, ...)
        The observations of whatever is uncertain. The loss gets them as floats in an array, also
        from a data frame. A kernel sees every column unscaled.
    shift : Shift or str
        Any reweighting shift, an MMD ball, a combination, `Bayesian` or `Satisficing`. ``"kl:0"``
        minimises the mean loss, and ``"worst"`` the largest.
    sample_weight : array of shape (n,), optional
        The observed distribution. An MMD shift can move mass to samples of weight zero.
    sample_group : array of shape (n,), optional
        Shift the mix of these groups instead of single samples.
    bounds : (low, high), sequence of such pairs, or scipy.optimize.Bounds, optional
        For all entries of the decision or for each. None means no limit.
    constraints : scipy.optimize.LinearConstraint or list of them, optional
        On the flattened decision. Equal limits make an equality.
    vectorized : bool, optional
        Whether the loss takes arrays of samples. By default this is found by trying.
    tol : float, default 1e-7
        Stop when the estimated gap is this small a part of the risk.
    random_state : int or None, default 0
        Seeds generated support points and, for many samples, the kernel's approximation.

    Returns
    -------
    RobustDecision
        With the decision ``x``, its ``worst_case_risk`` and the ``worst_case_probabilities``.

    Examples
    --------
    >>> import shiftproof as sp
    >>> shift = sp.MMD(0.2, kernel=sp.Gaussian(2.0), support=[3])
    >>> result = sp.minimize(lambda x, demand: (x - demand) ** 2, 0.0, [0, 1], shift=shift)
    >>> round(float(result.x), 3), round(result.worst_case_risk, 3)
    (0.815, 1.071)
    >>> result.worst_case_probabilities.round(2)
    array([0.49, 0.35, 0.15])
    """
    chosen = as_shift(shift)
    if not callable(loss):
        raise InputError(f"loss={loss!r} is not valid. Pass a function of a decision and a sample.")
    options = Options(check_number(tol, "tol", high=1, exclusive=True))
    rng = as_generator(random_state)
    shape = np.shape(start)
    sample_shape = np.shape(samples)[1:]
    flat = np.reshape(samples, (len(samples), -1)) if len(sample_shape) > 1 else samples
    points = Points(check_points(flat, "samples"))
    region = make_region(check_vector(np.ravel(start), "start"), bounds, constraints)
    first = region.decision(region.start).reshape(shape)
    batched = _batch(loss, first, points.coordinates.reshape(-1, *sample_shape), vectorized)

    def losses(z: Floats, where: Points) -> Floats:
        batch = where.coordinates.reshape(-1, *sample_shape)
        return batched(region.decision(z).reshape(shape), batch)

    atoms, weights = make_atoms(points, len(points), sample_weight, sample_group, "sample_weight")
    groups = None if sample_group is None else encode_columns(sample_group, len(points))
    rows = Sample(points.coordinates, None, weights, groups)
    result: RobustDecision = chosen.decide(_UserProblem(rows, atoms, losses, region, options, rng))
    return replace(result, x=result.x.reshape(shape))


@dataclass(frozen=True)
class _UserProblem:
    """The checked arguments of `minimize`. ``losses`` takes the region's own coordinates."""

    rows: Sample
    atoms: Atoms
    losses: Callable[[Floats, Points], Floats]
    region: FeasibleSet
    options: Options
    rng: np.random.Generator

    def solve(self, shift: Shift, samples: Floats | None = None) -> RobustDecision:
        region = self.region
        observed = Points(self.rows.X)
        points = observed if samples is None else Points(samples)
        atoms = self.atoms if samples is None else Atoms.of(points, len(points), None, None)
        ambiguity_set = shift.for_decisions(observed, self.rows.weights)

        def losses_at(where: Points) -> BlackBoxLosses:
            return BlackBoxLosses(lambda z: self.losses(z, where), atoms.mixer)

        ridge = np.zeros(len(region.start))
        decision = DecisionSpace(
            losses_at(points), region.start, ridge, region.normals, region.limits
        )
        task = KernelTask(
            decision, Geometry(atoms, self.rng), Space(self.rows.X.shape[1]), losses_at
        )
        solution = solve(ambiguity_set, task, self.options, self.rng)
        saddle = solution.saddle
        case = solution.case
        if not saddle.converged:
            warnings.warn(
                f"minimize stopped with an estimated gap of {saddle.gap:.2g} at a risk of "
                f"{case.risk:.6g}. Scale the decision to entries of about 1, or raise tol.",
                ShiftproofWarning,
                stacklevel=4,
            )
        return RobustDecision(
            x=region.final(saddle.theta),
            worst_case_risk=case.risk,
            ordinary_risk=float(self.atoms.mix @ losses_at(observed).values(saddle.theta)),
            worst_case=case,
            optimality_gap=saddle.gap,
            n_iter=saddle.n_iter,
            converged=saddle.converged,
            shift=shift,
        )


def _batch(
    loss: Callable[[Any, Any], Any], first: Floats, samples: Floats, vectorized: bool | None
) -> Callable[[Floats, Floats], Floats]:
    """The loss as a function from a decision and samples to one float for each."""

    def together(decision: Floats, batch: Floats) -> Floats:
        with np.errstate(all="ignore"):  # trial steps may leave the loss's domain
            return _one_each(loss(decision, batch), len(batch))

    def singly(decision: Floats, batch: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return _one_each([loss(decision, sample) for sample in batch], len(batch))

    if vectorized is None:
        # A loss of one sample can broadcast over many by accident, so subsets must agree with it.
        try:
            whole = together(first, samples)
            vectorized = all(
                np.allclose(together(first, samples[rows]), whole[rows], equal_nan=True)
                for rows in ([-1], [0, -1], [-1, 0, 0])
            )
        except (TypeError, ValueError, IndexError):
            vectorized = False
    chosen = together if vectorized else singly
    check_vector(chosen(first, samples), "loss(start, samples)")
    return chosen


def _one_each(values: Any, count: int) -> Floats:
    losses = np.asarray(values, dtype=np.float64)
    if losses.shape not in ((count,), (count, 1)):
        raise InputError(
            f"loss gave shape {losses.shape} for {count} samples. Return one number per sample, "
            "not their mean."
        )
    return losses.ravel()
