"""The method of multipliers, for more groups than can each have a gradient.

Smoothing pulls the adversary toward the observed mix. Only a very low temperature makes that pull
harmless, and at a tie of thousands of groups a quasi-Newton method is then slow. Here the pull is
toward the adversary's previous answer instead, which amounts to an offset on each group's loss.
The answers converge to a worst mix while the temperature stays mild.

A group's share moves in proportion to its size, so small shares would take many rounds to settle.
Each round therefore adds a step of gradient ascent on the dual problem, which moves all alike.
"""

import numpy as np

from ..._typing import Floats
from ..newton.descent import Descent, Step, search_line
from ..newton.metric import Metric
from ..smoothing import LocalSample, LossSample, worst_case
from . import passes
from .objective import Baseline, Objective
from .problems import SmoothedPoint, SmoothedProblem

_TEMPERATURE = 0.03  # as a share of the worst case at the start
# The offsets move once the descent has less left than these shares of what moving them may gain,
# and of the slack.
_CENTRED = 0.2
_BALANCED = 0.03
_SLOW = 0.8  # a round that leaves more of the slack than this is slow
_PATIENCE = 5  # slow rounds before the temperature is lowered, if they take steps of ascent
_FIRST_ROUNDS = 3  # enough to estimate the dual problem's curvature
_ASCENT = 0.8  # the part of Newton's step that is taken
_DEEPEST_FALL = 2.0  # of a potential in one step; a share near zero is slow to recover
_COOLING = 0.5
_MAX_FAILURES = 3


class _Ascent:
    """Steps on the dual problem, whose ``curvature`` is how far a loss falls as its q/p rises."""

    def __init__(self, p: Floats) -> None:
        self._p = p
        self._last: tuple[Floats, Floats] | None = None
        self._fall = self._rise = 0.0
        self.curvature = 0.0

    def learn(self, losses: Floats, ratios: Floats) -> None:
        """Fit the curvature to all rounds so far, by least squares. It is zero while unknown."""
        if self._last is not None:
            moved = ratios - self._last[1]
            self._fall += float((self._p * moved) @ (self._last[0] - losses))
            self._rise += float((self._p * moved) @ moved)
            self.curvature = max(self._fall, 0.0) / (self._rise + 1e-300)
        self._last = losses, ratios

    def step(self, gradient: Floats, slopes: Floats, temperature: float) -> Floats:
        """The change of the potentials. ``slopes`` are those of each q/p in its own loss."""
        if not self.curvature:
            return np.zeros_like(gradient)
        centred = gradient - np.average(gradient, weights=self._p * slopes)
        wanted = _ASCENT * centred / max(self.curvature, temperature)
        # A small share grows exponentially with its potential.
        growth = np.log1p(np.abs(wanted) / (temperature * slopes + 1e-200))
        return np.asarray(np.maximum(np.sign(wanted) * growth, -_DEEPEST_FALL))


class MultiplierProblem(SmoothedProblem):
    """The smoothed worst case of the groups' losses plus their ``offsets``."""

    def __init__(self, objective: Objective, tol: float, baseline: Baseline) -> None:
        super().__init__(objective, tol, baseline)
        self._offsets = np.zeros(objective.n_groups)
        self._ascent = _Ascent(objective.mix)

    @staticmethod
    def suits(objective: Objective) -> bool:
        """Whether only the worst case has kinks, and its smoothing can be centred on any mix."""
        if not (objective.n_groups and objective.loss.smooth and objective.penalty.is_smooth):
            return False
        losses = np.linspace(0, 1, objective.n_groups)
        adversary = objective.shift.smoothed(LocalSample(losses, objective.mix), 1.0)
        return adversary.potentials(losses) is not None

    def minimise(self, start: Floats, max_iter: int) -> Descent[SmoothedPoint]:
        """Alternate between descent and moving the offsets."""
        point = self.evaluate(start, self.baseline.loss, None)
        temperature = _TEMPERATURE * max(self._risk(point), 1e-6 * self.baseline.loss)
        point = self.evaluate(start, temperature, None)
        taken: float | None = None
        last_slack = np.inf
        failures = n_iter = n_rounds = n_slow = 0
        while True:
            step = self.step(point, taken)
            gap = step.gap + step.slack
            converged = gap <= self.tolerance(point)
            stuck = failures >= _MAX_FAILURES
            if converged or n_iter == max_iter or (stuck and step.slack <= step.gap):
                return Descent(point, gap, temperature, n_iter, converged)
            n_iter += 1
            # A move of the offsets gains about slack² / temperature.
            promise = step.slack * min(1.0, step.slack / temperature)
            centred = step.decrease <= _CENTRED * promise and step.gap <= _BALANCED * step.slack
            if stuck or (centred and taken is not None):
                potentials = self._next_potentials(point, temperature)
                n_rounds += 1
                n_slow = n_slow + 1 if step.slack > _SLOW * last_slack else 0
                if n_slow >= (_PATIENCE if self._ascent.curvature else 1):
                    temperature *= _COOLING
                    n_slow = 0
                if not n_slow:
                    last_slack = step.slack
                if n_rounds == _FIRST_ROUNDS:  # any colder, and the descent is ill-conditioned
                    temperature = max(temperature, self._ascent.curvature)
                point = self._recentre(point, potentials, temperature)
                taken = None
                failures = 0
            else:
                point, taken = search_line(self, point, step, temperature)
                failures = 0 if taken else failures + 1

    def step(self, point: SmoothedPoint, taken: float | None) -> Step:
        step = super().step(point, taken)
        objective = self.objective
        mix = objective.mix * self.ratios(point)
        slack = self._risk(point) - float(mix @ point.group_sums[0] / mix.sum())
        # The gap is that of the fit to this mix, whose curvature lacks the adversary's response.
        metric = self._curvature.metric
        assert self.last is not None
        assert isinstance(metric, Metric)
        gradient = self.last.gradient
        gap = max(step.gap, float(gradient @ metric.base(gradient[None])[0]) / 2)
        if objective.penalty.ridge > 0:  # its curvature bounds what the coefficients can gain
            gap = min(gap, objective.ridge_conjugate(gradient) + 2 * step.decrease)
        return step._replace(gap=gap, slack=max(slack, 0.0))

    def ratios(self, point: SmoothedPoint) -> Floats:
        return point.adversary.ratios(point.group_sums[0] + self._offsets)

    def _group_sample(self, losses: Floats) -> LossSample:
        return super()._group_sample(losses + self._offsets)

    def _risk(self, point: SmoothedPoint) -> float:
        return worst_case(self.objective.shift, point.group_sums[0], self.objective.mix).risk

    def _next_potentials(self, point: SmoothedPoint, temperature: float) -> Floats:
        """Those of the adversary's answer at ``point``, after a step of ascent."""
        losses = point.group_sums[0]
        potentials = point.adversary.potentials(losses + self._offsets)
        assert potentials is not None
        terms = point.adversary.sensitivities(losses + self._offsets)
        # Only a share that fades smoothly is slow, and several terms have no common gradient.
        if len(terms) > 1 or not terms[0].weights.all():
            self._ascent.curvature = 0.0
            return potentials
        self._ascent.learn(losses, self.ratios(point))
        gradient = temperature * potentials - self._offsets
        return potentials + self._ascent.step(gradient, terms[0].weights, temperature)

    def _recentre(
        self, point: SmoothedPoint, potentials: Floats, temperature: float
    ) -> SmoothedPoint:
        """Centre the smoothing on the mix that has these potentials."""
        self._offsets = temperature * potentials
        # A common offset moves no mix. This one keeps the value, on which the tolerance rests.
        moved = self.evaluate(point.x, temperature, None)
        self._offsets += self._risk(point) - moved.adversary.value
        return self.evaluate(point.x, temperature, None)

    def _update_metric(
        self, point: SmoothedPoint, taken: float | None, gradient: Floats, ratios: passes.Ratios
    ) -> None:
        # New offsets hardly change the curvature, so the quasi-Newton corrections are kept.
        if taken is not None or self.last is None:
            super()._update_metric(point, taken, gradient, ratios)
