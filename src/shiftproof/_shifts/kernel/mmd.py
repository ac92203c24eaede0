"""Kernel DRO (Zhu et al., arXiv:2006.06981): the MMD ball, and its combinations with others."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._errors import InputError
from ..._kernels.kernels import as_kernel
from ..._kernels.points import Points, check_points
from ..._losses.base import Loss
from ..._solvers.kernel.sets import Combined, KernelBall, KernelSet, KernelWorstCase
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.sample import Sample
from ..._solvers.smoothing import Unshifted
from ..._typing import Floats
from ..._validation import check_choice, check_count, check_number, check_vector
from ..adversary import Adversary
from ..base import Reweighting, Shift, fit_mixes
from ..options import set_fields
from ..text import as_shift

GENERATORS = ("uniform", "perturbed", "interpolated")


@dataclass(frozen=True)
class KernelShift(Shift, KernelSet):
    """A shift for the kernel solver, which loads on first use because it is large."""

    kind = "kernel"
    needs_features = True

    def default_radii(self) -> list[float]:
        return [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]

    def bind(self, rows: Sample) -> Adversary:
        from .adversary import KernelAdversary

        return KernelAdversary.of(self, rows)

    def fit_linear(self, rows: Sample, loss: Loss, path: Sequence[Settings]) -> Iterator[LinearFit]:
        from ..._solvers.kernel.linear import solve_kernel

        if self.size == 0:
            return fit_mixes(Unshifted(), rows, loss, path)
        return (solve_kernel(self, rows, loss, settings) for settings in path)

    def for_decisions(self, points: Points, weights: Floats | None) -> KernelSet:
        from ..._solvers.kernel.embedding import fit_to_support

        return fit_to_support(self, points, weights)

    def worst_case(
        self,
        losses: Any,
        probabilities: Any = None,
        *,
        points: Any = None,
        labels: Any = None,
        sample_group: Any = None,
        random_state: Any = 0,
    ) -> KernelWorstCase:
        """Maximise the expected loss over the distributions that the shift allows.

        Parameters
        ----------
        losses : array of shape (n,), or callable
            The loss of each point. A shift with a ``support`` or a ``domain`` needs a function
            from an array of points to their losses.
        probabilities : array of shape (n,), optional
            The observed distribution, uniform if omitted. Unlike a reweighting shift, a kernel
            shift can move mass to a point of probability zero.
        points : array of shape (n, d) or (n,)
            Where the losses were measured.
        labels : array of shape (n,), optional
            Classes. The kernel is zero between points of different classes.
        sample_group : array of shape (n,), optional
            Re-mix these groups instead of single points. The result has one probability per
            group, in the sorted order of their labels.
        random_state : int or None, default 0
            Seeds generated points and, for many points, the kernel's approximation.

        Examples
        --------
        >>> import shiftproof as sp
        >>> shift = sp.MMD(0.5, kernel=sp.Gaussian(1.0))
        >>> case = shift.worst_case([0, 1], [1, 0], points=[0, 1])
        >>> round(case.risk, 6), case.probabilities.round(3)
        (0.444688, array([0.555, 0.445]))
        """
        from ..._solvers.kernel.evaluate import worst_case

        return worst_case(self, losses, probabilities, points, labels, sample_group, random_state)


@dataclass(frozen=True, repr=False)
class MMD(KernelShift, KernelBall):
    """Distributions whose kernel mean lies within ``radius`` of the data's. Text form ``mmd:0.01``.

    Mass moves cheaply between similar points and dearly between unlike ones. For classifiers the
    kernel is zero between different labels; for regression it also sees the standardised target.
    With groups, the adversary re-mixes whole groups.

    The worst case covers only distributions on the *support*: the data and any points added here.
    It says nothing about mass that moves elsewhere.

    Parameters
    ----------
    radius : float
        In the kernel's norm. Under a Gaussian kernel, a share of radius/√2 can move anywhere.
        Models fitted row by row often collapse above 0.03; :func:`tradeoff` finds a usable value.
        0 means no shift, whatever the kernel.
    kernel : Kernel or callable, default Gaussian()
        A missing bandwidth is set by the median heuristic on the data.
    support : array of shape (k, d), or {"uniform", "perturbed", "interpolated"}, optional
        Extra points to which mass may move, or how to draw them: from the ``domain`` (else the
        data's bounding box), by adding noise to rows, or between pairs of rows of one class.
    support_targets : array of shape (k,), optional
        For estimators, the label or target of each point of an array ``support``.
    n_support : int, default 200
        How many points to draw.
    domain : (low, high), optional
        A box, as two numbers or two arrays of d. The support is then tightened by adding the
        points of the box that raise the worst case. An estimator's targets range over the classes,
        or between the smallest and largest seen, unless the arrays have a last entry for them.
    rank : int, optional
        Approximate the kernel at this rank, which enlarges the ball. By default it is exact up to
        500 points; beyond, the rank grows until it meets ``rank_tol``.
    max_rank : int, default 1000
        Where that growth stops, with a warning. Time grows with its cube.
    rank_tol : float, default 0.05
        The rank grows until the worst case needs at most (1 + ``rank_tol``) × ``radius`` under the
        exact kernel. The worst case's ``bracket`` holds the error that remains.

    Examples
    --------
    >>> import shiftproof as sp
    >>> shift = sp.MMD(0.1, kernel=sp.Gaussian(1.0), domain=(-1, 1))
    >>> round(shift.worst_case(lambda x: x**2, points=[0, 0.5]).risk, 4)
    0.2724
    """

    name = "mmd"

    def __post_init__(self) -> None:
        # Arrays become tuples, so that the shift is immutable, hashable and comparable.
        support = _check_support(self.support)
        checked = {
            "radius": check_number(self.radius, "radius"),
            "kernel": as_kernel(self.kernel),
            "support": support,
            "support_targets": _check_targets(self.support_targets, support),
            "n_support": check_count(self.n_support, "n_support"),
            "domain": _check_domain(self.domain),
            "rank": None if self.rank is None else check_count(self.rank, "rank"),
            "max_rank": check_count(self.max_rank, "max_rank"),
            "rank_tol": check_number(self.rank_tol, "rank_tol", exclusive=True),
        }
        if self.rank is not None and self.rank_tol != KernelBall.rank_tol:
            raise InputError(
                f"rank={self.rank} fixes the rank, which rank_tol={self.rank_tol} would choose. "
                "Pass one of them, and max_rank to limit the choice."
            )
        set_fields(self, **checked)

    def __repr__(self) -> str:
        options = [f"radius={self.radius!r}"]
        for name, default in vars(MMD(self.radius)).items():
            if (value := getattr(self, name)) != default:
                listed = name.startswith("support") and isinstance(value, tuple)
                options.append(f"{name}=<{len(value)} rows>" if listed else f"{name}={value!r}")
        return f"MMD({', '.join(options)})"


def _check_support(support: Any) -> Any:
    if support is None:
        return None
    if isinstance(support, str):
        return check_choice(support, "support", GENERATORS)
    return tuple(map(tuple, check_points(support, "support").tolist()))


def _check_targets(targets: Any, support: Any) -> tuple[Any, ...] | None:
    if targets is None:
        return None
    values = np.asarray(targets)
    if not isinstance(support, tuple) or values.shape != (len(support),):
        raise InputError(
            f"support_targets has shape {values.shape}. Pass one target for each row of an array "
            "given as support=."
        )
    return tuple(values.tolist())


def _check_domain(domain: Any) -> tuple[tuple[float, ...], ...] | None:
    if domain is None:
        return None
    try:
        low, high = np.broadcast_arrays(*(np.atleast_1d(end) for end in domain))
        low, high = check_vector(low, "domain"), check_vector(high, "domain")
    except (TypeError, ValueError):
        raise InputError(
            f"domain={domain!r} is not valid. Pass (low, high): two finite numbers, or two arrays "
            "of them with one entry per column."
        ) from None
    if np.any(low > high):
        raise InputError(f"domain={domain!r} has a low end above its high end. Pass (low, high).")
    return tuple(low.tolist()), tuple(high.tolist())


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
