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
from .._estimators.plan import held_out_fifth
from .._losses.links import LINKS
from .._model.blend import Blend, calibrated
from .._model.calibration import Calibration, fit_calibration
from .._model.card import Candidate
from .._model.decision import Decision
from .._model.forecast import Forecast
from .._model.members import Member
from .._spelling import option
from .._typing import Floats, Indices, Labels
from .combine import Combination, combine, each_alone
from .decision import tune_decision
from .features import encoded
from .figures import Judge, audit_predictions, out_of_fold
from .kernel import KernelMember
from .linear import LinearMember
from .portfolio import LINEAR, Portfolio
from .schedule import Scheduler, Tried
from .setup import Setup

# A calibration's prior is worth so many rows.
_CALIBRATION_PRIOR = 20.0
# A fold is like all rows if each class's share is within this fraction of theirs.
_LIKE_MIX = 0.2

Refitter = Callable[[Sequence[Tried]], Sequence[Member]]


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
    environments: tuple[dict[str, Any], ...]
    forecast: Forecast | None
    notes: tuple[str, ...]
    fold_blends: tuple[Blend, ...]
    predictions: Floats
    groups: Labels | None  # those of the candidates' group risks


@dataclass(frozen=True)
class _Finished:
    """A blend with its calibration and decision, and what they give on the held-out rows."""

    combination: Combination
    calibration: Calibration | None
    predictions: Floats
    decision: Decision | None
    decisions: Indices | None
    losses: Floats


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
        self.portfolio = Portfolio.of(
            setup.task, setup.learners, setup.alpha, robust=setup.trains_robustly
        )
        if setup.alpha is not None and LINEAR not in self.portfolio.families:
            self.notes.append(f"{option('alpha')} has no effect without a linear learner.")
        self.scheduler = Scheduler(setup.task, self.portfolio, setup.at_once)

    def run(self) -> Outcome:
        task, plan = self.task, self.task.plan
        tried, skipped = self.scheduler.validate()
        if task.clock.validation_is_over:
            rest = f", before these learners: {'; '.join(skipped)}" if skipped else ""
            self.notes.append(f"The time limit ended validation early{rest}.")
        best, others = self._choose(tried)
        weights = best.combination.weights
        chosen = [each for each, weight in zip(tried, weights, strict=True) if weight]
        empty = Blend(task.encoding, (), weights[weights > 0], best.calibration, task.floor)
        by_fold = zip(*(each.trial.models for each in chosen), strict=True)
        fold_blends = tuple(
            replace(empty, encoding=encoded(fold.train).encoding, members=members)
            for fold, members in zip(task.folds, by_fold, strict=True)
        )
        blend = self._refit(chosen, empty, fold_blends)

        judged = plan.judged
        held_out = out_of_fold(
            plan.rows[judged],
            best.predictions[judged],
            None if best.decisions is None else best.decisions[judged],
            task.data.classes,
        )
        report = audit_predictions(
            self.setup.terms, task.rows, plan.folds, held_out, task.rows.linear, slices=True
        )
        groups = self.judge.sample.groups
        return Outcome(
            blend,
            best.decision,
            self._candidates(best, others, tried),
            report,
            self._shuffled_report(chosen, blend, best.decision),
            self.judge.environments(best.losses),
            self.judge.forecast(best.losses),
            tuple(self.notes),
            fold_blends,
            best.predictions,
            None if groups is None else groups.labels,
        )

    def _choose(self, tried: list[Tried]) -> tuple[_Finished, list[Combination]]:
        """The best blend by its worst case or by its proper loss, and the blends that lost."""
        task, robust = self.task, self.setup.trains_robustly
        one = self.portfolio.wants_one_model
        blends = each_alone(tried) if one else combine(task, tried, against_shift=robust)
        if robust:
            finished = [self._finish(each, tried) for each in blends]
            best = min(finished, key=lambda each: self.judge.risks(each.losses).worst_case_risk)
        else:
            # A tie keeps the weights for the worst environment.
            lowest = min(reversed(blends), key=lambda each: task.risk(each.predictions))
            best = self._finish(lowest, tried)
        return best, [] if one else [each for each in blends if each is not best.combination]

    def _finish(self, combination: Combination, tried: list[Tried]) -> _Finished:
        pairs = zip(tried, combination.weights, strict=True)
        tilted = any(weight and each.learner.training != "plain" for each, weight in pairs)
        calibration = self._calibration(combination.predictions, tilted=tilted)
        predictions = np.maximum(calibrated(combination.predictions, calibration), self.task.floor)
        decision, decisions = self._decision(predictions)
        losses = self.judge.losses(predictions, decisions)
        return _Finished(combination, calibration, predictions, decision, decisions, losses)

    def _calibration(self, predictions: Floats, *, tilted: bool) -> Calibration | None:
        """The calibration of a classifier's probabilities, if they should have one.

        Held-out environments would teach their own class mix, so only like folds calibrate.
        A blend that robust training has ``tilted`` is always calibrated.
        """
        task = self.task
        if task.data.classes is None:
            return None
        alike = task.plan.folds.scheme == "rows" or (
            task.plan.environments is None and np.allclose(task.class_mix_ratios, 1, rtol=_LIKE_MIX)
        )
        if not (alike or tilted):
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
        if (found := tune_decision(task, plain, predictions[judged])) is None:
            self.notes.append("The scores are too flat to move a threshold safely, so none was.")
            return plain, untuned
        tuned, cross_fitted = found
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

    def _refit(self, chosen: list[Tried], empty: Blend, fold_blends: tuple[Blend, ...]) -> Blend:
        """The blend on all rows. Where time is short, a member of the largest fold stands in."""
        if self.refit is not None:
            if kernels := [t.learner.name for t in chosen if isinstance(t.learner, KernelMember)]:
                self.notes.append(f"These were trained on the sample only: {'; '.join(kernels)}.")
            return replace(empty, members=tuple(self.refit(chosen)))
        sizes = [len(train) for train, _ in self.task.plan.folds.splits]
        largest = fold_blends[int(np.argmax(sizes))]
        members = self.scheduler.refit(chosen, self.task.rows)
        if None in members and largest.encoding is not empty.encoding:
            members = [None] * len(members)  # a blend's members must share their encoding
        late = [t.learner.title for t, member in zip(chosen, members, strict=True) if not member]
        if late:
            self.notes.append(
                f"For lack of time, these were trained on {max(sizes):,} of the "
                f"{len(self.task.rows):,} rows: {'; '.join(late)}."
            )
        pairs = zip(members, largest.members, strict=True)
        like = largest if late else empty
        return replace(like, members=tuple(member or stand_in for member, stand_in in pairs))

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
        fold = task.encoder.fold(train, test)
        fitted = self.scheduler.refit(chosen, fold.train)
        members = [member for member in fitted if member is not None]
        if len(members) < len(chosen):
            return None
        predictions = replace(blend, members=tuple(members)).predictions(encoded(fold.test))
        decisions = None if decision is None else decision.decide(predictions)
        held_out = out_of_fold(test, predictions, decisions, task.data.classes)
        report = audit_predictions(self.setup.terms, task.rows, folds, held_out, task.rows.linear)
        where = f"a shuffled fifth of the rows of the training {task.plan.noun}s"
        return replace(report, validation=where)

    def _candidates(
        self, best: _Finished, others: list[Combination], tried: list[Tried]
    ) -> tuple[Candidate, ...]:
        """The chosen blend, the one that lost, and each learner alone with the best first."""
        weights = best.combination.weights
        alone = []
        for each, weight in zip(tried, weights.tolist(), strict=True):
            learner = each.learner
            alpha = each.trial.setting if isinstance(learner, LinearMember) else None
            candidate = self._candidate(learner.name, learner.training, each.predictions)
            alone.append(replace(candidate, weight=weight, alpha=alpha))
        chosen = self._candidate("blend", best.combination.training, best.predictions, best.losses)
        if self.portfolio.wants_one_model:
            only = alone[int(weights.argmax())]
            chosen = replace(chosen, learner=only.learner, alpha=only.alpha)
        offsets = best.decision is not None and bool(best.decision.offsets.any())
        return (
            replace(chosen, offsets=offsets),
            *(self._candidate("blend", each.training, each.predictions) for each in others),
            *sorted(alone, key=lambda candidate: candidate.proper_risk),
        )

    def _candidate(
        self, learner: str, training: str, predictions: Floats, losses: Floats | None = None
    ) -> Candidate:
        if losses is None:
            plain = self.setup.plain_decision
            decisions = None if plain is None else plain.decide(predictions)
            losses = self.judge.losses(predictions, decisions)
        risks = self.judge.risks(losses)
        return Candidate(learner, training, False, None, *risks, self.task.risk(predictions))
