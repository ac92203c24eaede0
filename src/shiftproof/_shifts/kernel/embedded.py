"""What the shifts that compare distributions through kernels have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

from ..._kernels.majorant import Majorant
from ..._typing import Floats
from ..base import Shift, WorstCase


@dataclass(frozen=True)
class KernelWorstCase(WorstCase):
    """The worst case under a kernel shift.

    Attributes
    ----------
    risk : float
        The upper end of ``bracket``.
    probabilities : ndarray
        A mix that the shift allows, over the groups or the ``support``. Its expected loss is the
        lower end of ``bracket``.
    bracket : tuple of float
        Bounds on the worst case over this support. They meet when the kernel is exact.
    rank : int or None
        The rank at which the kernel was approximated, or None if it was exact.
    stretch : float
        How far outside the shift that approximation let the adversary reach, as a multiple of the
        radius; 1 means not at all.
    support : ndarray or None
        The given points followed by any that were added; None with groups or without points.
    majorant : Majorant or None
        The dual function f₀ + f. It lies above the loss on the support and touches it wherever
        the adversary puts mass. Only a ball or an intersection of balls has one.
    violation : float or None
        With a ``domain``, the most by which the loss was found above the majorant anywhere in it.
        The search is local, so this is an estimate of what the support leaves out, not a bound.
    """

    bracket: tuple[float, float]
    rank: int | None
    stretch: float
    support: Floats | None
    majorant: Majorant | None
    violation: float | None


@dataclass(frozen=True)
class KernelShift(Shift, ABC):
    """A convex set of distributions that may depend on where the points are."""

    kind = "kernel"

    @property
    @abstractmethod
    def needs_points(self) -> bool:
        """Whether any kernel is involved."""

    @abstractmethod
    def fit(self, points: Any, weights: Any = None) -> Self:
        """This shift with every missing bandwidth set by the median heuristic."""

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
        from ..._solvers.kernel.evaluate import worst_case  # the solver imports this module

        return worst_case(self, losses, probabilities, points, labels, sample_group, random_state)
