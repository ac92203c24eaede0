"""The user's problem, solved for one shift."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._errors import InputError, ShiftproofWarning
from .._kernels.points import Points, Space
from .._shifts.base import Shift
from .._shifts.options import positions_of
from .._shifts.transport.moves import Wasserstein
from .._solvers.kernel.black_box import BlackBoxLosses
from .._solvers.kernel.embedding import Atoms
from .._solvers.kernel.geometry import Geometry
from .._solvers.kernel.losses import DecisionSpace, Saddle
from .._solvers.kernel.sets import KernelWorstCase
from .._solvers.kernel.solve import KernelTask, Options, solve
from .._solvers.sample import Sample
from .._solvers.smoothing import Unshifted
from .._typing import Floats
from .constraints import FeasibleSet
from .result import RobustDecision
from .wasserstein import FirstOrder, LossOfSamples, Mover, SecondOrder, choose_mover


@dataclass(frozen=True)
class UserProblem:
    """The checked arguments of `minimize`. ``losses`` takes the region's own coordinates."""

    rows: Sample
    atoms: Atoms
    losses: Callable[[Floats, Points], Floats]
    region: FeasibleSet
    options: Options
    rng: np.random.Generator

    def solve(self, shift: Shift, samples: Floats | None = None) -> RobustDecision:
        observed = Points(self.rows.X)
        points = observed if samples is None else Points(samples)
        atoms = self.atoms if samples is None else Atoms.of(points, len(points), None, None)
        ambiguity_set = shift.for_decisions(observed, self.rows.weights)

        def losses_at(where: Points) -> BlackBoxLosses:
            return BlackBoxLosses(lambda z: self.losses(z, where), atoms.mixer)

        decision = self._decision(losses_at(points))
        task = KernelTask(
            decision, Geometry(atoms, self.rng), Space(self.rows.X.shape[1]), losses_at
        )
        solution = solve(ambiguity_set, task, self.options, self.rng)
        return self._result(shift, solution.saddle, solution.case)

    def solve_wasserstein(self, shift: Wasserstein) -> RobustDecision:
        movers = self._movers(shift)
        order = choose_mover(movers, self._loss_at(self.region.near_start(self.rng)))
        mover = movers[order]

        def terms(z: Floats) -> Floats:
            loss = self._loss_at(z)
            with np.errstate(invalid="ignore"):
                return np.append(2 * loss(self.rows.X), 2 * mover.premium(loss))

        # The premium is one more row, with half the mass, so that its kinks get their own tangents.
        atoms = Atoms(np.append(self.atoms.mix, 1) / 2, None)
        task = KernelTask(self._decision(BlackBoxLosses(terms)), Geometry(atoms, self.rng))
        while True:
            solution = solve(Unshifted(), task, self.options, self.rng)
            loss = self._loss_at(solution.saddle.theta)
            if not mover.learns_more(loss):
                break
        choose_mover({order: mover}, loss)  # the loss may have another form at this decision
        support, probabilities = mover.worst_distribution(loss)
        risk = solution.case.risk
        bracket = min(float(probabilities @ loss(support)), risk), risk
        case = replace(solution.case, probabilities=probabilities, support=support, bracket=bracket)
        return self._result(shift, solution.saddle, case)

    def _movers(self, shift: Wasserstein) -> dict[int, Mover]:
        """The adversary of each order that the shift leaves open."""
        if self.rows.groups is not None:
            raise InputError(
                f"'{shift}' moves single samples. Leave out sample_group, or use 'kl:0.5'."
            )
        width = self.rows.X.shape[1]
        axes = np.delete(np.eye(width), positions_of(shift.fixed, [None] * width), axis=0)
        if not len(axes):
            raise InputError(f"'{shift}' fixes every column. Leave one free, or use 'kl:0'.")
        kinds: dict[int, type[Mover]] = {1: FirstOrder, 2: SecondOrder}
        return {
            order: kind(self.rows.X, self.atoms.mix, axes, shift.radius, self.rng)
            for order, kind in kinds.items()
            if shift.order in (None, order)
        }

    def _loss_at(self, z: Floats) -> LossOfSamples:
        return lambda samples: self.losses(z, Points(samples))

    def _decision(self, losses: BlackBoxLosses) -> DecisionSpace[BlackBoxLosses]:
        region = self.region
        ridge = np.zeros(len(region.start))
        return DecisionSpace(losses, region.start, ridge, region.normals, region.limits)

    def _result(self, shift: Shift, saddle: Saddle, case: KernelWorstCase) -> RobustDecision:
        if not saddle.converged:
            warnings.warn(
                f"minimize stopped with an estimated gap of {saddle.gap:.2g} at a risk of "
                f"{case.risk:.6g}. Scale the decision to entries of about 1, or raise tol.",
                ShiftproofWarning,
                stacklevel=5,
            )
        losses = self._loss_at(saddle.theta)(self.rows.X)
        return RobustDecision(
            x=self.region.final(saddle.theta),
            worst_case_risk=case.risk,
            ordinary_risk=float(self.atoms.spread(self.atoms.mix) @ losses),
            worst_case=case,
            optimality_gap=saddle.gap,
            n_iter=saddle.n_iter,
            converged=saddle.converged,
            shift=shift,
        )
