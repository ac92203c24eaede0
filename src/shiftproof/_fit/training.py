"""The automatic fit: validate the learners, blend them, settle the decision, refit and judge."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from .._audit.report import AuditReport
from .._data.groups import encode
from .._data.rows import Rows
from .._errors import ShiftproofWarning
from .._estimators.linear import learner as linear
from .._estimators.search import Result
from .._losses.links import LINKS
from .._model.blend import Blend, calibrated
from .._model.calibration import Calibration, fit_calibration
from .._model.forecast import Forecast
from .._model.members import Member
from .._typing import Floats, Indices, Labels
from .combine import Combination, combine
from .decision import Decision, tune_decision
from .figures import Judge, out_of_fold
from .kernel import KernelMember
from .linear import LinearMember
from .portfolio import Portfolio
from .schedule import Scheduler, Tried
from .selection import Candidate
from .setup import Setup
from .validation import held_out_fifth

# A calibration's prior is worth so many rows.
_CALIBRATION_PRIOR = 20.0

Refitter = Callable[[Sequence[Result]], Sequence[Member]]


@dataclass(frozen=True)
class Outcome:
    """A fitted blend and its figures. ``fold_blends`` and ``predictions`` are not kept with it.

    ``predictions`` are held out, in the order of the plan's rows.
    """

    blend: Blend
    decision: Decision | None
    candidates: tuple[Candidate, ...]
    report: AuditReport
    shuffled_report: AuditReport | None
    environments: list[dict[str, Any]]
    forecast: Forecast | None
    notes: tuple[str, ...]
    fold_blends: tuple[Blend, ...]
    predictions: Floats
    groups: Labels | None  # those of the candidates' group risks


def train(setup: Setup, refit: Refitter | None = None) -> Outcome:
    """Run the automatic fit. ``refit`` trains the chosen learners on more than the task's rows."""
    with threadpool_limits(setup.task.threads), warnings.catch_warnings():
        # These would speak of single linear members, in the encoder's coordinates.
        warnings.filterwarnings("ignore", category=ShiftproofWarning, module=linear.__name__)
        warnings.simplefilter("ignore", ConvergenceWarning)
        return _Training(setup, refit, list(setup.notes)).run()


@dataclass
class _Training:
    setup: Setup
    refit: Refitter | None
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        setup = self.setup
        self.task = setup.task
        self.judge = Judge(setup.task, setup.terms, setup.measure)
        portfolio = Portfolio.of(
            setup.task, setup.learners, setup.alpha, robust=setup.trains_robustly
        )
        self.scheduler = Scheduler(setup.task, portfolio, setup.at_once)

    def run(self) -> Outcome:
        task, plan = self.task, self.task.plan
        tried, skipped = self.scheduler.validate()
        if task.clock.validation_is_over:
            rest = f", before these learners: {'; '.join(skipped)}" if skipped else ""
            self.notes.append(f"The time limit ended validation early{rest}.")
        by_learner = [task.predictions(t.result.trial, t.result.validation.folds) for t in tried]
        names = [t.name for t in tried]
        blends = combine(task, by_learner, names, against_shift=self.setup.trains_robustly)
        best = min(reversed(blends), key=self._blend_criterion)  # a tie keeps the robust one
        calibration = self._calibration(best.predictions)
        predictions = np.maximum(calibrated(best.predictions, calibration), task.floor)
        decision, decisions = self._decision(predictions)

        chosen = [t for t, weight in zip(tried, best.weights, strict=True) if weight]
        empty = Blend(task.encoding, (), best.weights[best.weights > 0], calibration, task.floor)
        fold_blends = tuple(
            replace(empty, members=tuple(map(task.member, models)))
            for models in zip(*(t.result.trial.models for t in chosen), strict=True)
        )
        blend = self._refit(chosen, fold_blends)

        losses = self.judge.losses(predictions, decisions)
        offsets = decision is not None and bool(decision.offsets.any())
        candidates = [self._candidate("blend", predictions, best.robust, losses, offsets=offsets)]
        candidates += self._rivals(tried, by_learner, blends, best)
        judged = plan.judged
        held_out = out_of_fold(
            plan.rows[judged],
            predictions[judged],
            None if decisions is None else decisions[judged],
            task.data.classes,
        )
        report = self.setup.terms.audit(
            task.rows, plan.folds, held_out, task.rows.linear, slices=True
        )
        groups = self.judge.sample.groups
        return Outcome(
            blend,
            decision,
            tuple(candidates),
            report,
            self._shuffled_report(chosen, blend, decision),
            self.judge.environments(losses),
            self.judge.forecast(losses),
            tuple(self.notes),
            fold_blends,
            predictions,
            None if groups is None else groups.labels,
        )

    def _blend_criterion(self, blend: Combination) -> float:
        if self.setup.trains_robustly:
            return self.judge.risks(self.task.losses(blend.predictions)).worst_case_risk
        return self.task.risk(blend.predictions)

    def _calibration(self, predictions: Floats) -> Calibration | None:
        """The calibration of a classifier's probabilities, if they should have one.

        Held-out environments would teach their own class mix, so only shuffled rows calibrate.
        A model that trained against moved features is tilted, and is always calibrated.
        """
        task = self.task
        tilted = not task.data.shift.reweights
        if task.data.classes is None or not (task.plan.environments is None or tilted):
            return None
        logits, y = LINKS["logit"].scores(predictions), task.data.target[task.plan.rows]
        prior = 1.0 if tilted else _CALIBRATION_PRIOR
        return fit_calibration(task.loss, logits, y, task.held_out_weights, prior=prior)

    def _decision(self, predictions: Floats) -> tuple[Decision | None, Indices | None]:
        """The decision rule, and its decision for each held-out prediction."""
        task, plain = self.task, self.setup.plain_decision
        if plain is None:
            return None, None
        untuned = plain.decide(predictions)
        shift = task.data.shift
        if shift.is_plain or not shift.reweights or task.data.groups is None:
            return plain, untuned
        judged = task.plan.judged
        tuned, cross_fitted = tune_decision(task, plain, predictions[judged])
        decisions = tuned.decide(predictions)
        decisions[judged] = cross_fitted
        if self.setup.follows_history and self._cost(decisions) > self._cost(untuned):
            self.notes.append(
                f"Thresholds tuned for that change did worse in the held-out {task.plan.noun}s, so "
                "the answers follow the probabilities. Name a shift to use them anyway."
            )
            return plain, untuned
        return tuned, decisions

    def _cost(self, decisions: Indices) -> float:
        """The mean cost of held-out decisions, or without costs their error rate."""
        task, costs = self.task, self.setup.costs
        y = task.data.target[task.plan.rows]
        row_costs = decisions != y if costs is None else costs[y, decisions]
        return float(task.held_out_weights @ row_costs)

    def _refit(self, chosen: list[Tried], fold_blends: tuple[Blend, ...]) -> Blend:
        """The blend on all rows. Where time is short, a member of the largest fold stands in."""
        sizes = [len(train) for train, _ in self.task.plan.folds.splits]
        largest = fold_blends[int(np.argmax(sizes))]
        if self.refit is not None:
            if kernels := [t.name for t in chosen if isinstance(t.result.learner, KernelMember)]:
                self.notes.append(f"These were trained on the sample only: {'; '.join(kernels)}.")
            return replace(largest, members=tuple(self.refit([each.result for each in chosen])))
        members = self.scheduler.refit(chosen, self.task.rows)
        if late := [t.name for t, member in zip(chosen, members, strict=True) if member is None]:
            self.notes.append(
                f"For lack of time, these were trained on {max(sizes):,} of the "
                f"{len(self.task.rows):,} rows: {'; '.join(late)}."
            )
        pairs = zip(members, largest.members, strict=True)
        return replace(largest, members=tuple(member or stand_in for member, stand_in in pairs))

    def _shuffled_report(
        self, chosen: list[Tried], blend: Blend, decision: Decision | None
    ) -> AuditReport | None:
        """The same learners, weights and decision, judged on rows of the training environments."""
        task, environments = self.task, self.task.plan.environments
        if environments is None:
            return None
        strata = encode(environments.codes)
        rows: Rows = replace(task.rows, sample_group=strata.codes)
        units = task.rows.index if rows.units is None else rows.units
        if len(np.unique(units)) < 5:
            return None
        folds = replace(held_out_fifth(rows, task.data, task.seed), notes=())
        ((train, test),) = folds.splits
        if task.data.classes is not None and not np.ptp(task.data.target[train]):
            return None
        fitted = self.scheduler.refit(chosen, task.rows.take(train))
        members = [member for member in fitted if member is not None]
        if len(members) < len(chosen):
            return None
        predictions = replace(blend, members=tuple(members)).predictions(task.rows.take(test))
        decisions = None if decision is None else decision.decide(predictions)
        held_out = out_of_fold(test, predictions, decisions, task.data.classes)
        report = self.setup.terms.audit(task.rows, folds, held_out, task.rows.linear)
        where = f"a shuffled fifth of the rows of the training {task.plan.noun}s"
        return replace(report, validation=where)

    def _rivals(
        self,
        tried: list[Tried],
        by_learner: list[Floats],
        blends: list[Combination],
        best: Combination,
    ) -> list[Candidate]:
        """The blend that lost, and each learner alone, the best first."""
        rivals = [
            self._candidate("blend", blend.predictions, blend.robust)
            for blend in blends
            if blend is not best
        ]
        learners = []
        for one, predictions, weight in zip(tried, by_learner, best.weights.tolist(), strict=True):
            name = one.name.removeprefix("robust ")
            candidate = self._candidate(name, predictions, robust=name != one.name)
            is_linear = isinstance(one.result.learner, LinearMember)
            alpha = one.result.trial.setting if is_linear else None
            learners.append(replace(candidate, weight=weight, alpha=alpha))
        return rivals + sorted(learners, key=lambda candidate: candidate.proper_risk or 0.0)

    def _candidate(
        self,
        learner: str,
        predictions: Floats,
        robust: bool,
        losses: Floats | None = None,
        *,
        offsets: bool = False,
    ) -> Candidate:
        if losses is None:
            plain = self.setup.plain_decision
            decisions = None if plain is None else plain.decide(predictions)
            losses = self.judge.losses(predictions, decisions)
        training = "robust" if robust else "plain"
        risks = self.judge.risks(losses)
        return Candidate(learner, training, offsets, None, *risks, self.task.risk(predictions))
