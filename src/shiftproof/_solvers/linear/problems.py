"""The objective as two descent problems: one for groups, one for rows or very many groups."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..._typing import Floats
from ..data import Held, LocalData
from ..newton.descent import Descent, Step, minimise
from ..newton.lasso import solve_lasso
from ..newton.quadratic import Quadratic
from ..smoothing import LocalSample, LossSample, Smoothed, worst_case
from . import passes
from .curvature import Curvature
from .group_step import GroupStepper, SparseStepper
from .objective import Baseline, Objective
from .rows import ArrangedRows
from .single import single_rows

# A Newton model's gain is exact for a quadratic, but only half the gap on an exponential tail.
# The Hessian is approximate too.
_SAFETY = 3.0
_FAR = 0.03  # the share by which a step lowers the objective, far from its minimum
_FADED = 0.87  # the share of the expected curvature that a step met
_STRETCH = 1.5
_ROUNDING = 1e-7  # of a mean loss in single precision, at most
_SHORT = 1e-3  # the curvature of a step that is safe to take, relative to the objective
_ORDINARY = 10.0  # more curvature than the rows give to a feature of unit scale
_LAST_STEP = 20  # from a gap of so many tolerances, one more step is likely to end the fit


@dataclass(frozen=True)
class Evaluated:
    """The objective at ``x``. ``group_sums`` are the groups' mean losses and slacks."""

    x: Floats
    value: float
    scored: Held
    group_sums: Floats


@dataclass(frozen=True)
class GroupPoint(Evaluated):
    risk: float


@dataclass(frozen=True)
class SmoothedPoint(Evaluated):
    adversary: Smoothed


class ExactObjective(NamedTuple):
    """The exact objective at ``x``, with each group's or row's loss and worst-case share."""

    x: Floats
    value: float
    losses: Floats
    mix: Floats


class LastStep(NamedTuple):
    """A step's start, the gradient there, its direction and the metric's curvature along that."""

    x: Floats
    gradient: Floats
    direction: Floats
    curvature: float


E = TypeVar("E", bound=Evaluated)


class LinearProblem(ABC, Generic[E]):
    """What both problems share: the Hessian's upkeep, and when to stop."""

    def __init__(self, objective: Objective, tol: float, baseline: Baseline) -> None:
        self.objective = objective
        self._tol = tol
        self.baseline = baseline
        self._curvature = Curvature(objective, tol)
        self._values: list[float] = []
        self._is_held_back = False
        self.last: LastStep | None = None

    @abstractmethod
    def evaluate(self, x: Floats, temperature: float, near: E | None) -> E: ...

    @abstractmethod
    def step(self, point: E, taken: float | None) -> Step: ...

    def tolerance(self, point: E) -> float:
        # Separable classes and exact fits drive the objective to zero.
        return self._tol * max(point.value, 1e-6 * self.baseline.loss)

    def exact(self, point: E) -> ExactObjective:
        """The objective at ``point`` without any smoothing."""
        objective = self.objective
        losses = point.group_sums[0]
        if not objective.loss.smooth:
            model = objective.scaling.to_model(point.x)
            held = objective.data.keep(passes.exact_losses, objective.rows, objective.loss, model)
            sums = objective.data.total(passes.group_sums, objective.rows, held, objective.n_groups)
            losses = sums / (objective.mix * objective.total_weight)
        risk = worst_case(objective.shift, losses, objective.mix).risk
        ratios = self.ratios(point)
        assert not isinstance(ratios, Smoothed)
        mix = objective.mix * ratios
        return ExactObjective(
            point.x, risk + objective.penalty_at(point.x), losses, mix / mix.sum()
        )

    def _update_metric(
        self, point: E, taken: float | None, gradient: Floats, ratios: passes.Ratios
    ) -> None:
        """Correct the approximate Hessian by the last step, or build it anew."""
        if taken is not None and self.last is not None:
            x, before, _, expected = self.last
            step = point.x - x
            change = gradient - before
            if not self._curvature.revise(step, change, taken**2 * expected, taken, point.value):
                return
        # This curvature bounds steps along flat directions, but is too slight to hide a real gap.
        damping = self.tolerance(point) / (self.baseline.unit**2 + float(point.x @ point.x))
        self._curvature.build(point.scored, ratios, damping)

    def _score(
        self, x: Floats, temperature: float, single: Held | None = None
    ) -> tuple[Held, Floats]:
        objective = self.objective
        scored = objective.score(x, temperature, single)
        if objective.group_weights is None:
            return scored, np.empty((2, 0))
        sums = objective.data.total(attrgetter("group_sums"), scored)
        return scored, sums / objective.group_weights

    @abstractmethod
    def ratios(self, point: E) -> passes.Ratios:
        """The adversary's q/p in the mix to which the model is the best answer."""

    def _gap(self, point: E, taken: float | None, gain: float) -> float:
        """Estimate the gap from the model's predicted ``gain``."""
        self._values = [point.value] if taken is None else [*self._values, point.value]
        if _SAFETY * gain <= _LAST_STEP * self.tolerance(point):
            hidden = self._hidden_gain(gain)
            self._is_held_back = hidden > gain
            gain = max(gain, min(hidden, point.value))
        if self._curvature.form == "full" or taken == 0:
            return _SAFETY * gain
        # A crude Hessian underrates what is left, so recent progress must have died down too.
        window = max(3, len(self._values) // 6)
        if len(self._values) <= window:
            return 100 * gain
        return max(_SAFETY * gain, self._values[-1 - window] - point.value)

    def _hidden_gain(self, gain: float) -> float:
        """What one parameter could gain if no far row added to its curvature.

        A far row that is classed well has almost no loss, but a curvature that keeps Newton's
        steps tiny until it has faded. Only the gradient shows that the other rows still pull.
        """
        objective = self.objective
        assert self.last is not None
        if not objective.loss.for_classes:
            return 0.0
        slopes = objective.residual(self.last.x, self.last.gradient)
        hidden = float(np.max(slopes**2 / (_ORDINARY + objective.penalty_hessian))) / 2
        return hidden if hidden > gain and objective.has_far_rows else 0.0


class GroupProblem(LinearProblem[GroupPoint]):
    """Every group has its own gradient, and the worst case is never smoothed."""

    def __init__(
        self, objective: Objective, tol: float, baseline: Baseline, mix: Floats | None
    ) -> None:
        super().__init__(objective, tol, baseline)
        self._stepper = GroupStepper(objective.shift, objective.mix)
        if objective.kinks is not None:
            self._sparse_stepper = SparseStepper(objective.shift, objective.mix, objective.kinks)
        self.mix = objective.mix if mix is None else mix
        self._single = single_rows(objective)
        self._resumed: float | None = None

    def minimise(self, start: Floats, temperature: float, max_iter: int) -> Descent[GroupPoint]:
        """Descend in single precision if that suits, and take the last steps in double."""
        first = minimise(self, start, temperature, max_iter=max_iter)
        if self._single is None or self.objective.is_sample:
            return first
        assert self.last is not None
        self._single = None
        start, n_iter = first.point.x, first.n_iter
        # Values of the two precisions cannot be compared, so this step has no line search.
        if n_iter < max_iter and self.last.curvature < _SHORT * first.point.value:
            start, n_iter = start + self.last.direction, n_iter + 1
            self._resumed = 1.0
        second = minimise(self, start, temperature, max_iter=max_iter - n_iter)
        return replace(second, n_iter=n_iter + second.n_iter)

    def evaluate(self, x: Floats, temperature: float, near: GroupPoint | None) -> GroupPoint:
        scored, sums = self._score(x, temperature, self._single)
        risk = self._stepper.risk(sums[0]) if np.isfinite(sums[0]).all() else np.inf
        return GroupPoint(x, risk + self.objective.penalty_at(x), scored, sums, risk)

    def step(self, point: GroupPoint, taken: float | None) -> Step:
        objective = self.objective
        curvature = self._curvature
        if taken is None:
            taken, self._resumed = self._resumed, None
        assert objective.group_weights is not None
        raw = objective.data.total(attrgetter("group_gradients"), point.scored)
        gradients = objective.scaling.gradient(raw / objective.group_weights[:, None, None])
        gradients += objective.penalty_hessian * point.x
        # A trace of the observed mix keeps the Hessian definite where the adversary has zeros.
        self._update_metric(point, taken, self.mix @ gradients, self.mix / objective.mix + 1e-3)
        losses, slacks = point.group_sums
        accuracy = self.tolerance(point) * (0.02 if objective.loss.smooth else 2e-4)
        if self._is_held_back:  # steps past a far row gain far less than the tolerance
            accuracy *= 1e-7
        metric = curvature.metric
        if isinstance(metric, Quadratic):
            step = self._sparse_stepper.step(
                point.x, losses, point.risk, gradients, metric, accuracy
            )
        else:
            stretch = self._stretch(point, taken, gradients)
            step = self._stepper.step(
                losses,
                point.risk,
                gradients,
                lambda rows: stretch * metric(rows),
                curvature.factor,
                accuracy,
                self.mix,
            )
            step = step._replace(curvature=stretch * step.curvature)
        self.mix = step.mix
        gradient = step.mix @ gradients
        self.last = LastStep(point.x, gradient, step.direction, step.curvature)
        gap = self._gap(point, taken, step.gap)
        if self._single is not None and not objective.is_sample:
            handover = _LAST_STEP * max(self.tolerance(point), _ROUNDING * max(point.value, 1))
            gap = 0.0 if gap < handover or taken == 0 else gap
        slack = float(step.mix @ slacks)
        return Step(step.direction, step.decrease, gap, slack)

    def _stretch(self, point: GroupPoint, taken: float | None, gradients: Floats) -> float:
        """How much longer than Newton's the next step is.

        Far from the minimum, curvature fades along each step, as on an exponential tail. With more
        than two groups, a longer step upsets their balance and gains nothing.
        """
        objective = self.objective
        if len(gradients) > 2 or self._curvature.age:
            return 1.0
        if (
            self.last is None
        ):  # the logistic loss bends most at the start, where all scores are zero
            return 2.0 if objective.is_sample and objective.loss.link == "logit" else 1.0
        if taken != 1:
            return 1.0
        met = float(self.last.direction @ (self.mix @ gradients - self.last.gradient))
        is_far = self._values[-1] - point.value > _FAR * point.value
        return _STRETCH if is_far and 0 < met < _FADED * self.last.curvature else 1.0

    def exact(self, point: GroupPoint) -> ExactObjective:
        if not self.objective.loss.smooth:
            return super().exact(point)
        return ExactObjective(point.x, point.value, point.group_sums[0], self.mix / self.mix.sum())

    def ratios(self, point: GroupPoint) -> passes.Ratios:
        return self.mix / self.objective.mix


class SmoothedProblem(LinearProblem[SmoothedPoint]):
    """The worst case is smoothed, so that one gradient serves any number of groups or rows."""

    def __init__(self, objective: Objective, tol: float, baseline: Baseline) -> None:
        super().__init__(objective, tol, baseline)
        if objective.group_weights is None:
            self._shares = objective.data.keep(_shares, objective.rows, objective.total_weight)

    def _sample(self, losses: Held) -> LossSample:
        """Rows with these losses, as the adversary sees them."""
        data = self.objective.data
        return passes.HeldSample(
            data, data.keep(LocalSample, losses, self._shares), self.objective.n_rows
        )

    def _group_sample(self, losses: Floats) -> LossSample:
        return LocalSample(losses, self.objective.mix)

    def evaluate(self, x: Floats, temperature: float, near: SmoothedPoint | None) -> SmoothedPoint:
        objective = self.objective
        scored, sums = self._score(x, temperature)
        if objective.group_weights is None:
            sample = self._sample(objective.data.keep(attrgetter("losses"), scored))
        else:
            sample = self._group_sample(sums[0])
        guess = None if near is None else near.adversary
        adversary = objective.shift.smoothed(sample, temperature, guess)
        return SmoothedPoint(x, adversary.value + objective.penalty_at(x), scored, sums, adversary)

    def step(self, point: SmoothedPoint, taken: float | None) -> Step:
        objective = self.objective
        curvature = self._curvature
        adversary = point.adversary
        ratios = self.ratios(point)
        sums = objective.data.total(passes.weighted_gradient, objective.rows, point.scored, ratios)
        sums /= objective.total_weight
        gradient = objective.scaling.gradient(sums[:-1].reshape(objective.n_scores, -1))
        gradient += objective.penalty_hessian * point.x
        self._update_metric(point, taken, gradient, ratios)
        metric = curvature.metric
        if isinstance(metric, Quadratic):
            kinks = objective.kinks
            assert kinks is not None
            target = solve_lasso(metric, gradient, point.x, kinks)
            direction = target - point.x
            decrease = -float(gradient @ direction + kinks.rise(point.x, target))
            bend = float(direction @ metric.times(direction))
        else:
            direction = -metric(gradient[None])[0]
            decrease = bend = -float(gradient @ direction)
        self.last = LastStep(point.x, gradient, direction, bend)
        slack = max(adversary.bound - adversary.risk, 0.0) + float(sums[-1])
        gap = self._gap(point, taken, abs(decrease - bend / 2))
        return Step(direction, decrease, gap, slack)

    def exact(self, point: SmoothedPoint) -> ExactObjective:
        objective = self.objective
        adversary = point.adversary
        if objective.n_groups:
            return super().exact(point)
        data = objective.data
        loss = objective.loss
        penalty = objective.penalty_at(point.x)
        losses = smoothed = data.keep(attrgetter("losses"), point.scored)
        if not loss.smooth:
            model = objective.scaling.to_model(point.x)
            losses = data.keep(passes.exact_losses, objective.rows, loss, model)
        known = loss.smooth and adversary.bound == adversary.risk
        if not isinstance(data, LocalData):  # rows stay where they are, so none are reported
            if not known:
                cold = 1e-3 * self.tolerance(point)
                adversary = objective.shift.smoothed(self._sample(losses), cold, adversary)
            return ExactObjective(point.x, adversary.bound + penalty, np.empty(0), np.empty(0))
        values = np.concatenate(losses.parts)
        p = np.concatenate(self._shares.parts)
        risk = adversary.bound if known else worst_case(objective.shift, values, p).risk
        mix = p * np.concatenate(data.collect(adversary.ratios, smoothed))
        return ExactObjective(point.x, risk + penalty, values, mix / mix.sum())

    def ratios(self, point: SmoothedPoint) -> passes.Ratios:
        adversary = point.adversary
        return adversary.ratios(point.group_sums[0]) if self.objective.n_groups else adversary


def _shares(rows: ArrangedRows, total_weight: float) -> Floats:
    return rows.weights / total_weight
