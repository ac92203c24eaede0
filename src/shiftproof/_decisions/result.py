"""What `minimize` returns."""

from dataclasses import dataclass, field

import numpy as np

from .._shifts.base import Shift
from .._solvers.kernel.sets import KernelWorstCase
from .._typing import Floats


@dataclass(frozen=True, eq=False, repr=False)
class RobustDecision:
    """The outcome of :func:`minimize`.

    Attributes
    ----------
    x : ndarray
        The decision, in the shape of ``start``.
    worst_case_risk, ordinary_risk : float
        Its expected loss in the worst case, and on the samples as they are.
    worst_case : KernelWorstCase
        The worst distribution. Where samples move it has their ``support``, and for an MMD shift
        also the ``majorant``.
    optimality_gap : float
        An estimate of how far ``worst_case_risk`` is above its minimum.
    n_iter : int
    converged : bool
    shift : Shift
        The shift that was solved for: under `Satisficing`, the largest that keeps the limit.
    held_out_risks : dict of str to float
        With ``held_out``, the mean loss there of each shift's decision, by the shift's text.
    """

    x: Floats
    worst_case_risk: float
    ordinary_risk: float
    worst_case: KernelWorstCase
    optimality_gap: float
    n_iter: int
    converged: bool
    shift: Shift | None = None
    held_out_risks: dict[str, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        entries = np.array2string(self.x.ravel(), precision=4, threshold=12, suppress_small=True)
        lines = [
            f"Decision under {self.shift}: {entries}",
            f"Mean loss {self.ordinary_risk:.6g} as observed, {self.worst_case_risk:.6g} at worst",
        ]
        if not self.converged:
            lines.append(f"Not converged: the estimated gap is {self.optimality_gap:.2g}")
        if self.held_out_risks:
            width = max(map(len, self.held_out_risks))
            lines.append("Mean loss on the held-out samples:")
            lines += [f"  {name:{width}}  {risk:.6g}" for name, risk in self.held_out_risks.items()]
        return "\n".join(lines)

    @property
    def worst_case_probabilities(self) -> Floats:
        """Over the groups in sorted order, or over the samples and any points added."""
        return self.worst_case.probabilities
