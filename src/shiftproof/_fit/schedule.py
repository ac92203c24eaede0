"""Validate and refit the learners side by side, within the time limit."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from joblib import cpu_count, effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_info

from .._data.rows import Rows
from .._estimators.learner import Learner
from .._estimators.search import Result, Validation, search
from .._model.members import Member
from .._progress import track
from .portfolio import Portfolio
from .task import Task

T = TypeVar("T")

# More learners at once than this would wait for the slowest. Further cores go into each.
_MOST_AT_ONCE = 4


@dataclass(frozen=True)
class Tried:
    """A learner's best setting, and the seconds that finding it took."""

    result: Result
    seconds: float

    @property
    def name(self) -> str:
        return self.result.learner.name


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
        """Try both stages. Also name the learners for which no time was left."""
        validation = Validation.of(self.task.rows, self.task.plan.folds.splits)
        first = self.portfolio.first_stage()

        def attempt(learner: Learner) -> Tried | str:
            if self.task.clock.validation_is_over and learner is not first[0]:
                return learner.name
            start = time.monotonic()
            (result,) = search(learner, validation, [self.task])
            return Tried(result, time.monotonic() - start)

        outcomes = self._run(attempt, first, "Validating learners")
        results = {each.name: each.result for each in outcomes if isinstance(each, Tried)}
        outcomes += self._run(attempt, self.portfolio.second_stage(results), "Validating more")
        tried = [each for each in outcomes if isinstance(each, Tried)]
        return tried, [each for each in outcomes if isinstance(each, str)]

    def refit(self, chosen: Sequence[Tried], rows: Rows) -> list[Member | None]:
        """Fit the learners to ``rows``. None stands for one that would pass the time limit."""
        by_learner = {id(each.result.learner): each for each in chosen}
        validated_on = sum(len(train) for train, _ in self.task.plan.folds.splits)

        def attempt(learner: Learner) -> Member | None:
            tried = by_learner[id(learner)]
            if tried.seconds * len(rows) / validated_on > self.task.clock.left:
                return None
            return self.task.member(learner.fit(rows, tried.result.trial.setting))

        slowest_first = sorted(chosen, key=lambda each: -each.seconds)
        learners = [each.result.learner for each in slowest_first]
        fitted = self._run(attempt, learners, "Refitting")
        members = dict(zip(map(id, learners), fitted, strict=True))
        return [members[id(each.result.learner)] for each in chosen]

    def _run(self, job: Callable[[Learner], T], learners: Sequence[Learner], title: str) -> list[T]:
        own = set(map(id, self.portfolio.own))
        built_in = [each for each in learners if id(each) not in own]
        parallel = Parallel(self.at_once, require="sharedmem", batch_size=1, return_as="generator")
        running = parallel(delayed(job)(each) for each in built_in)
        done = iter(list(track(running, title, len(built_in))))
        return [job(each) if id(each) in own else next(done) for each in learners]
