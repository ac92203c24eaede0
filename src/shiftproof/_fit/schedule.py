"""Validate and refit the learners side by side, within the time limit."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from joblib import cpu_count, effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_info

from .._data.rows import Rows
from .._estimators.learner import Result, search
from .._model.members import Member
from .._progress import track
from .._typing import Floats
from .constant import ConstantLearner
from .own import OwnLearner
from .portfolio import LINEAR, Portfolio
from .task import Task, TaskLearner

T = TypeVar("T")

# More learners at once than this would wait for the slowest. Further cores go into each.
_MOST_AT_ONCE = 4


@dataclass(frozen=True)
class Tried(Result[TaskLearner]):
    """A learner's best setting, its held-out predictions, and the seconds that they took."""

    predictions: Floats
    seconds: float
    _last: dict[int, tuple[Rows, Any]] = field(default_factory=dict)

    def refitted(self, rows: Rows) -> Any:
        """The same, fitted only once for all the learners that build on it."""
        if id(rows) not in self._last:
            self._last[id(rows)] = rows, super().refitted(rows)  # holding them keeps their id
        return self._last[id(rows)][1]


def share_cores(n_jobs: int | None) -> tuple[int, int]:
    """How many learners run at once, and the threads of each. OpenMP's limit is the default."""
    limits = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"]
    cores = min([cpu_count(), *limits]) if n_jobs is None else effective_n_jobs(n_jobs)
    at_once = min(cores, _MOST_AT_ONCE)
    return at_once, cores // at_once


@dataclass(frozen=True)
class Scheduler:
    """Runs ``at_once`` built-in learners in threads, and then the user's own, one by one."""

    task: Task
    portfolio: Portfolio
    at_once: int

    def validate(self) -> tuple[list[Tried], list[str]]:
        """Try both stages and then a constant. Also name the learners that had no time left."""
        task, folds = self.task, self.task.folds
        first = self.portfolio.first_stage()
        constant = ConstantLearner("constant", task)

        def attempt(learner: TaskLearner) -> Tried | str:
            if task.clock.validation_is_over and learner not in (first[0], constant):
                return learner.title
            start = time.monotonic()
            found = search(learner, folds, lambda trial: (task.risk(task.predictions(trial)),))
            predictions = task.predictions(found.trial)
            return Tried(learner, found.trial, found.path, predictions, time.monotonic() - start)

        outcomes = self._run(attempt, first, "Validating learners", _turn)
        results = [each for each in outcomes if isinstance(each, Tried)]
        second = self.portfolio.second_stage(results)
        outcomes += self._run(attempt, second, "Validating more", _turn)
        outcomes.append(attempt(constant))
        tried = [each for each in outcomes if isinstance(each, Tried)]
        return tried, [each for each in outcomes if isinstance(each, str)]

    def refit(
        self, chosen: Sequence[Tried], rows: Rows, *, all_or_none: bool
    ) -> list[Member | None]:
        """Fit the learners to ``rows``. None stands for one that would pass the time limit."""
        by_learner = {each.learner: each for each in chosen}
        share = len(rows) / sum(len(train) for train, _ in self.task.plan.folds.splits)
        if all_or_none and share * sum(t.seconds for t in chosen) > self.task.clock.left:
            return [None] * len(chosen)

        def attempt(learner: TaskLearner) -> Member | None:
            tried = by_learner[learner]
            if not all_or_none and share * tried.seconds > self.task.clock.left:
                return None
            member: Member = tried.refitted(rows)
            return member

        return self._run(attempt, [*by_learner], "Refitting", lambda x: -by_learner[x].seconds)

    def _run(
        self,
        job: Callable[[TaskLearner], T],
        learners: Sequence[TaskLearner],
        title: str,
        turn: Callable[[TaskLearner], float],
    ) -> list[T]:
        """Each learner's result. Those with the lowest ``turn`` start first."""
        built_in = sorted((x for x in learners if not isinstance(x, OwnLearner)), key=turn)
        parallel = Parallel(self.at_once, require="sharedmem", batch_size=1, return_as="generator")
        running = parallel(delayed(job)(each) for each in built_in)
        done = dict(zip(built_in, track(running, title, len(built_in)), strict=True))
        return [done[each] if each in done else job(each) for each in learners]


def _turn(learner: TaskLearner) -> float:
    """Two learners go first: histories, which are slow, and the linear one, which cannot stop.

    That keeps the cores busy to the end, and trees from spending all of a short time limit.
    """
    return not (learner.reads_history or learner.title == LINEAR)
