"""The automatic fit: validate the learners, choose their blend, refit it and judge it."""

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
from .._model.blend import Blend
from .._model.card import Candidate
from .._model.decision import Decision
from .._model.forecast import Forecast
from .._model.members import Member
from .._spelling import option
from .._typing import Floats, Labels
from .choice import Chooser
from .features import encoded
from .figures import Judge, audit_predictions, out_of_fold
from .kernel import KernelMember
from .portfolio import LINEAR, Portfolio
from .schedule import Scheduler, Tried
from .setup import Setup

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
            candidates,
            report,
            self._shuffled_report(chosen, blend, best.decision),
            self.judge.environments(losses),
            self.judge.forecast(losses),
            tuple(self.notes),
            fold_blends,
            best.predictions,
            {"a constant": tried[-1].predictions},
            None if groups is None else groups.labels,
        )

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
