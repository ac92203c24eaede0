"""A replay in words: how to look after the model, and what each way would have given."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._audit.wording.verdict import NEXT_STEP
from .._render.axes import BLUE, GREY, INK, ORANGE, PURPLE, RED, legend, name_columns, risk_axis
from .._render.document import Chart, Document, Headline, Section, TextTable, Verdict
from .._render.words import Words, percent
from .._spelling import as_typed
from .._text import counted
from .policies import Policy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .result import Replay

_COLOURS = (INK, ORANGE, RED, GREY, PURPLE, BLUE)
_MARKERS = "osv^DP"


def commands_for(result: Replay) -> tuple[str, ...]:
    """What to run whenever labels arrive, under the recommended policy."""
    audit = as_typed("sp.audit_table(new, model=model)", "audit", "NEW", "--model", "MODEL")
    command = "update", "MODEL", "NEW", "-o", "MODEL"
    update = as_typed("model = sp.update_table(model, new)", *command)
    refit = as_typed(
        "model = sp.update_table(model, new, old=earlier)", *command, "--old", "EARLIER"
    )
    by_action = {"never": (), "update": (update,), "alarm": (update, refit), "refit": (refit,)}
    return audit, *by_action[_recommended(result).action]


def replay_document(result: Replay) -> Document:
    """The recommendation first, and then all policies."""
    words = Words(result.measure, "sample", None)
    figures = {each["name"]: each for each in result.policies.to_dicts()}
    chosen, never = figures[result.recommended], figures["never"]
    best = min(figures.values(), key=lambda each: each["risk"])
    count = len(result.lives[0].periods)
    outcome = f"Left alone, the model's {words.noun} was {words.risk(never['risk'])}."
    if chosen is not never:
        gain = 1 - chosen["risk"] / never["risk"]
        outcome += f" With this policy it was {words.risk(chosen['risk'])}, or {gain:.0%} lower."
    why = "No other policy did better."
    if best["risk"] < chosen["risk"]:
        why = (
            f"“{best['name']}” reached {words.risk(best['risk'])}, but takes more work, and its "
            "lead is too small or too unsteady to rely on."
        )
    sentences = {"What happened": outcome, "Why this one": why, NEXT_STEP: _next_step(result)}
    other = best if chosen is never else never
    headlines = [_headline(each, words) for each in (chosen, other)[: 1 + (other is not chosen)]]
    policies = _policy_table(result, words)
    return Document(
        title=f"Replay of the model for {result.target}",
        subtitle=f"over the last {counted(count, result.unit)}",
        verdict=Verdict(_conclusion(_recommended(result), result.unit), "plain", sentences),
        headlines=headlines,
        cautions=list(result.notes),
        brief=[Section("All policies", tables=[policies])],
        sections=partial(_sections, result, words, policies),
        facts=result.provenance.facts(),
    )


def _headline(policy: dict[str, Any], words: Words) -> Headline:
    work = f"with {counted(policy['fits'], 'fit')} and {counted(policy['updates'], 'update')}"
    return Headline(f"Under “{policy['name']}”", words.risk(policy["risk"]), work, words.meaning)


def _recommended(result: Replay) -> Policy:
    return next(each.policy for each in result.lives if each.policy.name == result.recommended)


def _conclusion(policy: Policy, unit: str) -> str:
    how_often = unit if policy.every == 1 else counted(policy.every, unit)
    return {
        "never": "Leave the model alone: no upkeep clearly paid",
        "update": f"Update the model every {unit}",
        "alarm": "Update or refit the model when the monitor asks for it",
        "refit": f"Refit the model every {how_often}",
    }[policy.action]


def _next_step(result: Replay) -> str:
    audit, *others = (f"“{each}”" for each in result.commands)
    policy = _recommended(result)
    start = f"Fit on all rows with the same options. When new labels arrive, run {audit}"
    if policy.action == "alarm":
        return f"{start}. If it fires, run {others[0]} or {others[1]}, as it says."
    if policy.every > 1:
        return f"{start}. Every {counted(policy.every, result.unit)}, run {others[0]}."
    return f"{start}, and then {others[0]}." if others else f"{start}."


def _policy_table(result: Replay, words: Words) -> TextTable:
    rows = [
        (
            each["name"] + " (recommended)" * (each["name"] == result.recommended),
            words.risk(each["risk"]),
            f"{words.change(each['excess'])} ± {words.risk(each['noise'])}"
            if each["excess"]
            else "",
            percent(each["coverage"]),
            *(str(each[name]) for name in ("fits", "updates", "alarms")),
        )
        for each in result.policies.to_dicts()
    ]
    header = "Policy", words.column, "Above the best", "Coverage", "Fits", "Updates", "Alarms"
    note = "The ± is one standard error from period to period. Coverage is meant to be 90%."
    return TextTable(header, rows, note=note)


def _sections(result: Replay, words: Words, policies: TextTable) -> Iterator[Section]:
    note = "Each period was predicted from the labels that were known when it began."
    chart = Chart(f"{words.title} over time", note, partial(_draw, result, words), 3.8, wide=True)
    yield Section("All policies", charts=[chart], tables=[policies])
    chosen = next(each for each in result.lives if each.policy.name == result.recommended)
    rows = [
        (
            own["period"],
            f"{own['rows']:,}",
            words.risk(own["risk"]),
            words.risk(alone["risk"]),
            percent(own["coverage"]),
            "yes" * own["alarm"],
            own["action"] or "",
        )
        for own, alone in zip(chosen.periods, result.lives[0].periods, strict=True)
    ]
    header = "Period", "Rows", words.column, "Left alone", "Coverage", "Alarm", "Action"
    note = "An alarm and an action come before the period, from the labels that had just arrived."
    table = TextTable(header, rows, (0, 5, 6), text_rows=40, note=note)
    yield Section("The recommended policy, period by period", tables=[table])


def _draw(result: Replay, words: Words, ax: Axes) -> None:
    last = len(result.lives) - 1
    for place, life in enumerate(result.lives):
        look = -1 if place == last else place
        style: dict[str, Any] = {"linewidth": 1, "markersize": 3.5, "alpha": 0.8}
        if life.policy.name == result.recommended:
            style = {"linewidth": 2.6, "markersize": 6, "zorder": 1.9}
        risks = [each["risk"] for each in life.periods]
        x, name = np.arange(len(risks)), life.policy.name
        ax.plot(x, risks, color=_COLOURS[look], marker=_MARKERS[look], label=name, **style)
    ax.set_ylim(bottom=0)
    name_columns(ax, [each["period"] for each in result.lives[0].periods])
    risk_axis(ax.yaxis, words)
    legend(ax)
