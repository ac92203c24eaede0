"""The ball of the maximum mean discrepancy (Zhu et al., arXiv:2006.06981)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._errors import InputError
from ..._kernels.kernels import as_kernel
from ..._kernels.points import check_points
from ..._solvers.kernel.sets import KernelBall
from ..._validation import check_choice, check_count, check_number, check_vector
from ..options import set_fields
from .embedded import KernelShift

GENERATORS = ("uniform", "perturbed", "interpolated")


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
