"""From the learners' held-out predictions to the model to save: its blend and its decision."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import minimize

from .._data.labels import label_text
from .._losses.links import LINKS
from .._model.blend import calibrated
from .._model.calibration import Calibration, fit_calibration
from .._model.card import Candidate
from .._model.decision import Decision
from .._typing import Floats, Indices
from .combine import Combination, combine, each_alone
from .decision import tune_decision
from .figures import Judge
from .linear import LinearMember
from .schedule import Tried
from .setup import Setup

# A calibration's prior is worth so many rows.
_CALIBRATION_PRIOR = 20.0
# A fold is like all rows if each class's share is within this fraction of theirs.
_LIKE_MIX = 0.2
# A guard that nobody asked for must gain so many standard errors over the held-out environments.
_CLEAR_GAIN = 2.0
_FEWEST_ENVIRONMENTS = 3
# A constant with this many times a learner's risk is clearly worse.
_CLEAR_LEAD = 1.02


@dataclass(frozen=True)
class Choice:
    """A blend with its calibration and decision, and what they give on the held-out rows."""

    combination: Combination
    calibration: Calibration | None
    predictions: Floats
    decision: Decision | None
    decisions: Indices | None
    notes: tuple[str, ...] = ()

    @property
    def is_guarded(self) -> bool:
        return self.decision is not None and bool(self.decision.offsets.any())

    def noting(self, note: str) -> "Choice":
        return replace(self, notes=(*self.notes, note))


@dataclass
class Chooser:
    """Chooses among the ``tried`` learners, of which the last is the constant.

    With ``one_model``, the best one stands alone.
    """

    setup: Setup
    judge: Judge
    tried: Sequence[Tried]
    one_model: bool
    rivals: list[Candidate] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.task = self.setup.task

    def choose(self) -> tuple[Choice, tuple[Candidate, ...]]:
        """The choice, and all candidates: that one, its rivals, and each learner alone."""
        choice = self._best_blend()
        if not self.setup.named_shift and self.task.data.shift.reweights:
            choice = self._guarded_if_it_pays(choice)
        choice = self._no_worse_than_a_constant(choice)
        weights = choice.combination.weights
        best = int(np.argmin([each.risk for each in self.tried]))
        if self.tried[best].learner.extrapolates and not weights[best] and not self.one_model:
            choice = choice.noting(
                f"“{self.tried[best].learner.title}” did best over all folds. It is left out, "
                "since a trend must hold in the latest fold too."
            )
        alone = []
        for each, weight in zip(self.tried, weights.tolist(), strict=True):
            learner = each.learner
            alpha = each.trial.setting.alpha if isinstance(learner, LinearMember) else None
            candidate = self._candidate(learner.name, learner.training, each.predictions)
            alone.append(replace(candidate, weight=weight, alpha=alpha))
        chosen = self._as_candidate(choice)
        heaviest = alone[int(weights.argmax())]
        if self.one_model or heaviest.learner == "constant":
            chosen = replace(chosen, learner=heaviest.learner, alpha=heaviest.alpha)
        alone.sort(key=lambda candidate: candidate.proper_risk)
        return choice, (chosen, *self.rivals, *alone)

    def losses(self, choice: Choice) -> Floats:
        """The loss of each held-out prediction, in the units of the figures."""
        return self.judge.losses(choice.predictions, choice.decisions)

    def _best_blend(self) -> Choice:
        """The blend with the lowest worst case if it trains robustly, or else the lowest risk."""
        task, robust = self.task, self.setup.trains_robustly
        if self.one_model:
            blends = each_alone(self.tried)[:-1]
        else:
            blends = combine(task, self.tried, against_shift=robust)
        if robust:
            best = min(map(self._finish, blends), key=self._criterion)
        else:
            # A tie keeps the weights for the worst environment.
            best = self._finish(min(reversed(blends), key=lambda b: task.risk(b.predictions)))
        if not self.one_model:
            others = (each for each in blends if each is not best.combination)
            self.rivals += [self._candidate("blend", b.training, b.predictions) for b in others]
        return best

    def _finish(self, combination: Combination) -> Choice:
        pairs = zip(self.tried, combination.weights, strict=True)
        tilted = any(weight and each.learner.training != "plain" for each, weight in pairs)
        calibration = self._calibration(combination.predictions, tilted=tilted)
        predictions = np.maximum(calibrated(combination.predictions, calibration), self.task.floor)
        plain = self.setup.plain_decision
        decisions = None if plain is None else plain.decide(predictions)
        choice = Choice(combination, calibration, predictions, plain, decisions)
        return self._with_offsets(choice) if self.setup.guards else choice

    def _calibration(self, predictions: Floats, *, tilted: bool) -> Calibration | None:
        """The calibration of a classifier's probabilities, if they should have one.

        Held-out environments would teach their own class mix, so only like folds calibrate.
        A blend that robust training has ``tilted`` is always calibrated.
        """
        task, plan = self.task, self.task.plan
        if task.data.classes is None:
            return None
        alike = plan.folds.scheme == "rows" or (
            plan.environments is None and np.allclose(task.class_mix_ratios, 1, rtol=_LIKE_MIX)
        )
        if not (alike or tilted):
            return None
        logits, y = LINKS["logit"].scores(predictions), task.data.target[plan.rows]
        prior = 1.0 if tilted else _CALIBRATION_PRIOR
        return fit_calibration(task.loss, logits, y, task.held_out_weights, prior=prior)

    def _with_offsets(self, choice: Choice) -> Choice:
        """The choice with its thresholds tuned for the worst case, if it has any to tune."""
        task, data = self.task, self.task.data
        if choice.decision is None or not data.shift.reweights or data.groups is None:
            return choice
        judged = task.plan.judged
        if (found := tune_decision(task, choice.decision, choice.predictions[judged])) is None:
            return choice.noting("The scores are too flat to move a threshold safely, so none was.")
        tuned, cross_fitted = found
        decisions = tuned.decide(choice.predictions)
        decisions[judged] = cross_fitted
        return replace(choice, decision=tuned, decisions=decisions)

    def _guarded_if_it_pays(self, plain: Choice) -> Choice:
        """The plain choice, unless guarding clearly paid. Else the guarded one becomes a rival."""
        if plain.decision is None:
            guarded = replace(plain, predictions=self._rescaled_for_worst_case(plain.predictions))
        elif not (guarded := self._with_offsets(plain)).is_guarded:
            return plain
        elif self._clearly_gains(self.losses(plain) - self.losses(guarded)):
            return guarded.noting(
                f"The thresholds guard against that change, because that paid in the held-out "
                f"{self.task.plan.noun}s."
            )
        self.rivals.append(replace(self._as_candidate(guarded), training="guarded"))
        return plain

    def _clearly_gains(self, gains: Floats) -> bool:
        """Whether the held-out ``gains`` are above zero from one environment to the next."""
        plan = self.task.plan
        if plan.environments is None:
            return False
        rows = plan.rows[plan.judged]
        environments = plan.environments.take(rows)
        if len(environments) < _FEWEST_ENVIRONMENTS:
            return False
        means = environments.means(gains[plan.judged], self.task.data.weights[rows])
        error = means.std(ddof=1) / np.sqrt(len(means))
        pooled = np.average(gains[plan.judged], weights=self.task.data.weights[rows])
        return bool(min(means.mean(), pooled) > _CLEAR_GAIN * error)

    def _rescaled_for_worst_case(self, predictions: Floats) -> Floats:
        """A regression's predictions, with the level and slope that lower their worst case most."""
        task = self.task
        scores = task.loss.scores(predictions)
        spread = np.std(task.data.target) if task.loss.link == "identity" else 1.0

        def rescaled(point: Floats) -> Floats:
            moved = scores + point[0] * spread + point[1] * (scores - scores.mean())
            return np.maximum(task.loss.predictions(moved), task.floor)

        def worst_case(point: Floats) -> float:
            return self.judge.risks(task.losses(rescaled(point))).worst_case_risk

        options = {"initial_simplex": [[0, 0], [0.1, 0], [0, 0.1]], "maxfev": 25}
        return rescaled(minimize(worst_case, [0, 0], method="Nelder-Mead", options=options).x)

    def _no_worse_than_a_constant(self, choice: Choice) -> Choice:
        """The choice, unless a constant does better by the criterion that it was made for."""
        task, constant = self.task, each_alone(self.tried)[-1]
        plain = self.setup.plain_decision
        decisions = None if plain is None else plain.decide(constant.predictions)
        nothing = Choice(constant, None, constant.predictions, plain, decisions)
        if self.judge.measure.reads != "labels":
            if self._criterion(nothing) >= self._criterion(choice):
                return choice
            return nothing.noting("No model beat a constant in validation, so this is a constant.")
        assert plain is not None
        assert task.data.classes is not None
        always = min(self._constant_decisions(choice, plain), key=self._criterion)
        if self._criterion(always) >= self._criterion(choice):
            return choice
        assert always.decision is not None
        answer = label_text(task.data.classes[always.decision.always])
        note = f"No rule beat always answering “{answer}” in validation, so the model answers that."
        # A blend of few folds may trail a constant by chance, even where a member clearly leads.
        lowest = min(task.risk(choice.predictions), _CLEAR_LEAD * min(t.risk for t in self.tried))
        if task.risk(constant.predictions) < lowest:
            always = replace(nothing, decision=always.decision, decisions=always.decisions)
            return always.noting(note)
        return always.noting(f"{note} Its probabilities still put the rows in order.")

    def _constant_decisions(self, choice: Choice, plain: Decision) -> list[Choice]:
        """The choice with each of the few classes that cost least if they are always taken."""
        data, rows = self.task.data, self.task.plan.rows[self.task.plan.judged]
        count = len(plain.offsets)
        shares = np.bincount(data.target[rows], data.weights[rows], count)
        costs = -shares if plain.costs is None else shares @ plain.costs
        return [
            replace(choice, decision=rule, decisions=rule.decide(choice.predictions), notes=())
            for rule in (replace(plain, always=int(code)) for code in np.argsort(costs)[:3])
        ]

    def _criterion(self, choice: Choice) -> float:
        """The worst case if the model guards against a shift that can be judged, or the risk."""
        risks = self.judge.risks(self.losses(choice))
        by_worst_case = self.setup.guards and not self.task.data.shift.needs_model
        return risks.worst_case_risk if by_worst_case else risks.ordinary_risk

    def _as_candidate(self, choice: Choice) -> Candidate:
        risks = self.judge.risks(self.losses(choice))
        training, proper = choice.combination.training, self.task.risk(choice.predictions)
        return Candidate("blend", training, choice.is_guarded, None, *risks, proper)

    def _candidate(self, learner: str, training: str, predictions: Floats) -> Candidate:
        plain = self.setup.plain_decision
        decisions = None if plain is None else plain.decide(predictions)
        risks = self.judge.risks(self.judge.losses(predictions, decisions))
        return Candidate(learner, training, False, None, *risks, self.task.risk(predictions))
