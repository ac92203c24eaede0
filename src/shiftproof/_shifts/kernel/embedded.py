"""What the shifts that compare distributions through kernels have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..._kernels.points import Points
from ..._losses.base import Loss
from ..._solvers.kernel.sets import KernelSet, KernelWorstCase
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.sample import Sample
from ..._solvers.smoothing import Unshifted
from ..._typing import Floats
from ..adversary import Adversary
from ..base import Shift, fit_mixes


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
        from ..._solvers.kernel.inputs import fit_to_support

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
