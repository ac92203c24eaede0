"""The automatic fit: validate the learners, choose their blend, refit it and judge it."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from .._audit.report import AuditReport
from .._data.folds import Folds
from .._data.rows import Rows
from .._errors import ShiftproofWarning
from .._estimators.linear import learner as linear
from .._estimators.plan import held_out_fifth
from .._model.blend import Blend, calibrated, mix
from .._model.card import Candidate, Recipe
from .._model.decision import Decision
from .._model.forecast import Forecast
from .._model.members import Member
from .._model.persistence import Persistence
from .._spelling import option
from .._typing import Floats, Indices, Labels
from .choice import Choice, Chooser
from .combine import pooled_weights
from .constraints import cost_note
from .entities import Entities
from .features import EncodedRows, encoded
from .figures import Judge, audit_predictions, out_of_fold
from .persistence import learn_persistence
from .portfolio import BASELINE, LINEAR, Portfolio
from .recipe import recipe_of
from .schedule import Scheduler, Tried
from .setup import Setup
from .task import Clock, Task
from .usage import usage_notes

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
    naive: dict[str, Floats]
    groups: Labels | None  # those of the candidates' group risks
    decisions: Indices | None
    persistence: Persistence | None
    recipe: Recipe | None


def train(setup: Setup, refit: Refitter | None = None) -> Outcome:
    """Run the automatic fit. ``refit`` trains the chosen learners on more than the task's rows."""
    with quiet_learners(setup.task):
        return _Training(setup, refit, list(setup.notes)).run()


@contextmanager
def quiet_learners(task: Task) -> Iterator[None]:
    """Run learners on the task's threads, without the warnings that concern only one of them."""
    with threadpool_limits(task.threads), warnings.catch_warnings():
        # These would speak of single linear members, in the encoder's coordinates.
        warnings.filterwarnings("ignore", category=ShiftproofWarning, module=linear.__name__)
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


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
        chooser = Chooser(self.setup, self.judge, tried, self.portfolio.wants_one_model)
        best, candidates = chooser.choose()
        self.notes += best.notes
        losses = chooser.losses(best)
        weights = best.combination.weights
        chosen = [each for each, weight in zip(tried, weights, strict=True) if weight]
        empty = Blend(task.encoding, (), weights[weights > 0], best.calibration, task.floor)
        by_fold = zip(*(each.trial.models for each in chosen), strict=True)
        fold_blends = tuple(
            replace(empty, encoding=encoded(fold.train).encoding, members=members)
            for fold, members in zip(task.folds, by_fold, strict=True)
        )
        naive = {"a constant": tried[-1].predictions} | self.portfolio.naive_predictions()
        self.portfolio.release_folds()
        blend, members, shuffled_report = self._final_blend(tried, best, empty)

        learners = [each.learner for each in chosen]
        has_entities = any(each.reads_history or each.reads_series for each in learners)
        entities = self.portfolio.entities(task.rows) if has_entities else Entities((), ())
        self.notes += usage_notes(blend, learners, entities)

        if task.signs:
            free = self._unconstrained(sum(each.seconds for each in tried))
            note = cost_note(task.signs, candidates[0], free, self.setup.measure, task.measure)
            self.notes.append(note)
            candidates = candidates if free is None else (candidates[0], free, *candidates[1:])

        judged = plan.judged
        held_out = out_of_fold(
            plan.rows[judged],
            best.predictions[judged],
            None if best.decisions is None else best.decisions[judged],
            task.data.classes,
        )
        terms, clocks = self.setup.terms, self.setup.clocks
        report = audit_predictions(
            terms, task.rows, plan.folds, held_out, task.rows, slices=True, clocks=clocks
        )
        groups = self.judge.sample.groups
        return Outcome(
            blend,
            best.decision,
            candidates,
            report,
            shuffled_report,
            self.judge.environments(losses),
            self.judge.forecast(losses, best.predictions),
            tuple(self.notes),
            fold_blends,
            best.predictions,
            naive,
            None if groups is None else groups.labels,
            best.decisions,
            learn_persistence(self.portfolio, fold_blends),
            recipe_of(tried, members, len(task.rows)) if plan.in_time else None,
        )

    def _unconstrained(self, seconds: float) -> Candidate | None:
        """The choice of a validation without monotone columns, if there is time for one.

        Validation with them took so many ``seconds``.
        """
        clock = Clock(self.task.clock.left)
        if clock.validation_seconds < seconds:
            return None
        setup = replace(self.setup, task=replace(self.task, signs={}, clock=clock))
        free = _Training(setup, None)
        tried, _ = free.scheduler.validate()
        if clock.validation_is_over:
            return None
        _, candidates = Chooser(setup, free.judge, tried, free.portfolio.wants_one_model).choose()
        return replace(candidates[0], training="unconstrained")

    def _final_blend(
        self, tried: list[Tried], best: Choice, empty: Blend
    ) -> tuple[Blend, list[Tried], AuditReport | None]:
        """The blend on all rows, its learners, and its audit on shuffled rows of all environments.

        In time, those rows also set the weights for the past, where LightGBM always has a say.
        """
        task, weights = self.task, best.combination.weights
        in_time = task.plan.in_time and not weights[-1]  # the constant has no past of its own
        is_baseline = np.array([each.learner.name == BASELINE for each in tried])
        kept = np.flatnonzero((weights > 0) | (is_baseline & in_time))
        members = [tried[i] for i in kept.tolist()]
        blend = self._refit(members, replace(empty, weights=weights[kept]))
        suits_past = np.array([not each.learner.reads_history for each in members])
        if in_time:
            blend = replace(blend, past_weights=suits_past / suits_past.sum())
        found = self._shuffled([each for each in members if not each.learner.reads_history])
        if found is None:
            return blend, members, None
        folds, test, by_member = found
        if in_time:
            past = np.zeros(len(members))
            past[suits_past] = pooled_weights(task, by_member, test.index)
            used = np.flatnonzero(past + blend.weights)
            saved = tuple(blend.members[i] for i in used.tolist())
            members = [members[i] for i in used.tolist()]
            blend = replace(
                blend, members=saved, weights=blend.weights[used], past_weights=past[used]
            )
        predictions = mix(by_member, past[suits_past] if in_time else blend.weights)
        predictions = np.maximum(calibrated(predictions, blend.calibration), task.floor)
        decisions = None if best.decision is None else best.decision.decide(predictions)
        held_out = out_of_fold(test.index, predictions, decisions, task.data.classes)
        report = audit_predictions(self.setup.terms, task.rows, folds, held_out, task.rows)
        where = f"a shuffled fifth of the rows of the training {task.plan.noun}s"
        return blend, members, replace(report, validation=where)

    def _refit(self, chosen: list[Tried], empty: Blend) -> Blend:
        """The blend on all rows. Where time is short, a member of the largest fold stands in."""
        task = self.task
        if self.refit is not None:
            if names := [each.learner.title for each in chosen if not each.learner.scales_out]:
                self.notes.append(f"These were trained on the sample only: {'; '.join(names)}.")
            return replace(empty, members=tuple(self.refit(chosen)))
        sizes = [len(train) for train, _ in task.plan.folds.splits]
        largest = int(np.argmax(sizes))
        encoding = encoded(task.folds[largest].train).encoding
        # A blend's members share their encoding, so with another one all of them must stand in.
        together = encoding is not empty.encoding
        members = self.scheduler.refit(chosen, task.rows, all_or_none=together)
        late = [t.learner.title for t, member in zip(chosen, members, strict=True) if not member]
        if late:
            self.notes.append(
                f"For lack of time, these were trained on {max(sizes):,} of the "
                f"{len(task.rows):,} rows: {'; '.join(late)}."
            )
        pairs = zip(members, chosen, strict=True)
        fitted = tuple(member or each.trial.models[largest] for member, each in pairs)
        return replace(empty, encoding=encoding if late else empty.encoding, members=fitted)

    def _shuffled(self, chosen: list[Tried]) -> tuple[Folds, EncodedRows, list[Floats]] | None:
        """A shuffled fifth of the rows of all environments, and each learner's predictions."""
        task, environments = self.task, self.task.plan.environments
        if environments is None:
            return None
        rows: Rows = replace(task.rows, sample_group=environments.codes)
        units = task.rows.index if rows.units is None else rows.units
        if len(np.unique(units)) < 5:
            return None
        folds = replace(held_out_fifth(rows, task.data, task.seed), notes=())
        ((train, test),) = folds.splits
        if task.data.classes is not None and not np.ptp(task.data.target[train]):
            return None
        fold = task.encoder.fold(train, test, shuffled=True)
        members = self.scheduler.refit(chosen, fold.train, all_or_none=True)
        held_out = encoded(fold.test)
        if None in members:
            return None
        return folds, held_out, [each.predictions(held_out) for each in members if each]
