"""What a fit in time chose, and the refit on more rows that reuses it without validation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._estimators.boosting.validation import BoostingRun
from .._estimators.learner import Trial
from .._model.blend import Blend
from .._model.card import Recipe, Step
from .additive import AdditiveMember
from .kernel import KernelMember, KernelSetting
from .linear import LinearMember, LinearSetting
from .portfolio import Portfolio
from .schedule import Scheduler, Tried
from .series import SeriesMember, SeriesSetting
from .setup import Setup
from .task import TaskLearner
from .trees import TreeMember

_NOTHING = np.empty(0)


def recipe_of(tried: Sequence[Tried], members: Sequence[Tried], n_rows: int) -> Recipe | None:
    """The recipe of a blend of these ``members``, if all are built in and plainly trained."""
    steps = {
        each.learner: Step(each.learner.name, numbers, each.risk)
        for each in tried
        if each.learner.training == "plain" and (numbers := _as_numbers(each))
    }
    if any(each.learner not in steps for each in members):
        return None
    return Recipe(tuple(steps.values()), tuple(each.learner.name for each in members), n_rows)


def follow_recipe(portfolio: Portfolio, setup: Setup, recipe: Recipe, like: Blend) -> Blend | None:
    """A blend ``like`` the given one, on the task's rows. None if they do not suit its members."""
    task, steps = setup.task, {step.learner: step for step in recipe.steps}

    def with_settings(learners: Sequence[TaskLearner]) -> list[Tried]:
        known = [(each, steps[each.name]) for each in learners if each.name in steps]
        return [
            Tried(each, Trial(_as_setting(each, step.setting)), np.array([step.risk]), _NOTHING, 0)
            for each, step in known
        ]

    first = with_settings(portfolio.first_stage())
    if not first:
        return None
    found = {t.learner.name: t for t in (*first, *with_settings(portfolio.second_stage(first)))}
    if any(name not in found for name in recipe.members):
        return None
    chosen = [found[name] for name in recipe.members]
    members: Any = Scheduler(task, portfolio, setup.at_once).refit(
        chosen, task.rows, all_or_none=True
    )
    return replace(like, encoding=task.encoding, members=tuple(members), floor=task.floor)


def _as_numbers(tried: Tried) -> tuple[float, ...]:
    """A built-in learner's setting as a model file holds it. Any other has no numbers."""
    setting = tried.trial.setting
    match tried.learner:
        case TreeMember():
            return (setting.rounds,)
        case LinearMember() | SeriesMember():
            return tuple(setting)
        case AdditiveMember():
            return (setting,)
        case KernelMember() if setting.calibration is None:
            return (setting.penalty,)
    return ()


def _as_setting(learner: TaskLearner, numbers: tuple[float, ...]) -> Any:
    match learner:
        case TreeMember():
            schedule: Any = [(int(numbers[0]), None)]
            return BoostingRun(schedule, np.arange(0), _NOTHING, 1.0, [], _NOTHING)
        case LinearMember():
            return LinearSetting(*numbers)
        case SeriesMember():
            return SeriesSetting(*numbers)
        case KernelMember():
            return KernelSetting(numbers[0], None)
    return numbers[0]
