"""The best decision in the worst case, for the user's own convex loss."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.groups import encode_columns
from .._errors import InputError
from .._kernels.points import Points, as_generator, check_points
from .._shifts.base import Shift
from .._shifts.text import as_shift
from .._solvers.kernel.embedding import make_atoms
from .._solvers.kernel.solve import Options
from .._solvers.sample import Sample
from .._typing import Floats
from .._validation import check_number, check_vector
from .constraints import make_region
from .problem import UserProblem
from .result import RobustDecision


def minimize(
    loss: Callable[[Any, Any], Any],
    start: Any,
    samples: Any,
    *,
    shift: Shift | str,
    sample_weight: Any = None,
    sample_group: Any = None,
    held_out: Any = None,
    radii: Sequence[float] | Floats | None = None,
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
        minimises the mean loss, and ``"worst"`` the largest. A `Wasserstein` ball needs a loss that
        is defined for any sample and, as a function of it, is convex with a limited slope (order 1)
        or quadratic (order 2).
    sample_weight : array of shape (n,), optional
        The observed distribution. An MMD shift can move mass to samples of weight zero.
    sample_group : array of shape (n,), optional
        Shift the mix of these groups instead of single samples.
    held_out : array like ``samples``, optional
        Other samples, such as a later period, by which to choose the radius. The result is the
        decision with the lowest mean loss on them, among no shift, ``shift`` and the ``radii``.
    radii : sequence of floats, optional
        Further sizes of ``shift`` to try on ``held_out``. By default a range that suits its family.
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
    chosen = as_shift(shift).on_columns(getattr(samples, "columns", None))
    if held_out is None and radii is not None:
        raise InputError("radii are compared on other samples. Pass those as held_out=.")
    if not callable(loss):
        raise InputError(f"loss={loss!r} is not valid. Pass a function of a decision and a sample.")
    options = Options(check_number(tol, "tol", high=1, exclusive=True))
    rng = as_generator(random_state)
    shape = np.shape(start)
    sample_shape = np.shape(samples)[1:]
    points = Points(_flat(samples, "samples"))
    region = make_region(check_vector(np.ravel(start), "start"), bounds, constraints)
    first = region.decision(region.start).reshape(shape)
    batched = _batch(loss, first, points.coordinates.reshape(-1, *sample_shape), vectorized)

    def losses(z: Floats, where: Points) -> Floats:
        batch = where.coordinates.reshape(-1, *sample_shape)
        return batched(region.decision(z).reshape(shape), batch)

    atoms, weights = make_atoms(points, len(points), sample_weight, sample_group, "sample_weight")
    groups = None if sample_group is None else encode_columns(sample_group, len(points))
    rows = Sample(points.coordinates, None, weights, groups)
    problem = UserProblem(rows, atoms, losses, region, options, rng)

    def decide(candidate: Shift) -> RobustDecision:
        result: RobustDecision = candidate.decide(problem)
        return replace(result, x=result.x.reshape(shape))

    if held_out is None:
        return decide(chosen)
    later = _checked_held_out(held_out, samples).reshape(-1, *sample_shape)
    results = {str(each): decide(each) for each in _candidates(chosen, radii)}
    risks = {
        name: float(check_vector(batched(result.x, later), "The loss on held_out").mean())
        for name, result in results.items()
    }
    return replace(results[min(risks, key=risks.__getitem__)], held_out_risks=risks)


def _flat(samples: Any, name: str) -> Floats:
    """One row of numbers for each sample."""
    rows = np.reshape(samples, (len(samples), -1)) if np.ndim(samples) > 2 else samples
    return check_points(rows, name)


def _checked_held_out(held_out: Any, samples: Any) -> Floats:
    if np.shape(held_out)[1:] != np.shape(samples)[1:]:
        raise InputError(
            f"held_out has shape {np.shape(held_out)}, but samples has {np.shape(samples)}. Pass "
            "more samples of the same form."
        )
    names = [list(each.columns) for each in (held_out, samples) if hasattr(each, "columns")]
    if names[:1] != names[-1:]:
        raise InputError(f"held_out has the columns {names[0]}. Pass {names[1]}, in that order.")
    return _flat(held_out, "held_out")


def _candidates(shift: Shift, radii: Sequence[float] | Floats | None) -> list[Shift]:
    """No shift, and then the shift's family from the smallest size on."""
    sizes = shift.default_radii() if radii is None else check_vector(radii, "radii").tolist()
    family = {size: shift.with_radius(size) for size in [*sizes, shift.size or 0.0]}
    ordered = [family[size] for size in sorted(family, reverse=shift.size_falls)]
    return [as_shift("kl:0"), *(each for each in ordered if not each.is_plain)]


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
