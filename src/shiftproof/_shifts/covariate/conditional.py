"""Conditional CVaR (Sahoo, Lei and Wager, arXiv:2209.01754).

With a threshold t that is linear in the columns, the worst case is the minimum over t of

    mean of  floor·loss + (1 − floor)·t + (1/fraction − floor)·(loss − t)₊.
"""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..._losses.base import Loss
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.program.expression import Basis, LinearMap, Node
from ..._solvers.program.functions import Total, positive_part
from ..._solvers.program.linear import ProgramModel, ProgramTask, fit_task
from ..._solvers.program.solve import Program, solve_program
from ..._solvers.sample import Sample
from ..._solvers.smoothing import Unshifted
from ..._typing import Floats
from ..adversary import Adversary
from ..base import fit_mixes
from ..options import check_share, set_fields
from .base import Covariate, CovariateAdversary


@dataclass(frozen=True)
class ConditionalCVaR(Covariate):
    """Outcomes change while the features stay. Text form ``conditional-cvar:0.5``.

    Each row's weight may grow up to 1/``fraction`` times, as long as every column keeps its mean.
    For one column of categories, that is exactly the worst ``fraction`` within each category.
    Otherwise it is an upper bound on the worst case in which the columns keep their whole
    distribution, and added powers or indicators tighten it.

    Parameters
    ----------
    fraction : float
        The share of the outcomes, among rows with the same features, that may become all of them.
    columns : sequence of names or positions, optional
        The columns that stay, by default all.
    floor : float, default 0
        The share of its weight that every row keeps. ``floor=fraction`` limits the bias of a
        sample to the same factor in both directions.

    Examples
    --------
    >>> import shiftproof as sp
    >>> shift = sp.ConditionalCVaR(0.5)
    >>> round(sp.audit(losses=[0, 1, 2, 3], X=[[0], [0], [1], [1]], shift=shift).worst_case_risk, 4)
    2.0
    """

    _: KW_ONLY
    floor: float = 0.0

    name = "conditional-cvar"
    text_options = ("floor", "columns")

    def __post_init__(self) -> None:
        super().__post_init__()
        set_fields(self, floor=check_share(self.floor, "floor"))

    def bind(self, rows: Sample) -> Adversary:
        basis = self._basis(rows)

        def respond(fraction: float, losses: Floats, p: Floats) -> Floats:
            raised = losses - losses.min()
            if not raised.any():
                return p
            shift = self.with_radius(fraction)
            found = solve_program(
                lambda program: shift._risk(program, Node(raised), p, basis), p @ raised
            )
            return found.masses[0]

        return CovariateAdversary(self, rows.shares, respond)

    def fit_linear(self, rows: Sample, loss: Loss, path: Sequence[Settings]) -> Iterator[LinearFit]:
        basis = self._basis(rows)
        if self.is_plain:
            return fit_mixes(Unshifted(), rows, loss, path)

        def risk(model: ProgramModel) -> Node:
            return self._risk(model.program, model.losses(), model.p, basis)

        return fit_task(ProgramTask(rows, loss, risk), path)

    def _basis(self, rows: Sample) -> Floats:
        """A constant and the columns, made orthonormal under the observed mix."""
        features = self.features(rows)[0]
        p = rows.shares
        centred = features - features[0]  # so that a constant column becomes exactly zero
        centred -= p @ centred
        centred /= np.sqrt(p @ centred**2) + 1e-300
        values, vectors = np.linalg.eigh(centred.T * p @ centred)
        kept = values > 1e-10
        whitened = centred @ (vectors[:, kept] / np.sqrt(values[kept]))
        return np.asfortranarray(np.column_stack([np.ones(len(p)), whitened]))

    def _risk(self, program: Program, losses: Node, p: Floats, basis: Floats) -> Node:
        start = np.zeros(basis.shape[1])
        start[0] = p @ losses.value
        columns = program.variables(start, np.full(len(start), 1 / program.scale))
        threshold = LinearMap(Basis(basis, columns), program.values[columns])
        losses = program.atom(losses)
        excess = positive_part(losses - threshold, program.temperature)
        rows = losses * self.floor + threshold * (1 - self.floor)
        return Total(rows + excess * (1 / self.fraction - self.floor), p)
