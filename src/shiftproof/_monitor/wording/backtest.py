"""A backtest in words: did the worst case hold, and if not, why?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from ..._audit.wording.verdict import NEXT_STEP, Advice, update_call
from ..._render.document import Chart, Document, Headline, Section, TextTable, Verdict
from ..._render.words import Words, number, percent, quoted
from ..._tables.derived_groups import short_name
from ..._text import counted
from ..attribution import BATCH
from . import charts

if TYPE_CHECKING:
    from ..backtest import Backtest

_EFFECTS = ("mix_effect", "within_effect", "unseen_effect")
_FAILURES = {
    "bias": "its predictions are biased",
    "recall": "it no longer finds a rare class",
    "naive": "a constant now beats it",
    "coverage": "it has lost its coverage",
}


def backtest_document(result: Backtest) -> Document:
    """The verdict first, then the periods and the groups behind the worst of them."""
    reference = result.reference
    periods = result.periods
    words = _words(result)
    focus = _focus(result)
    advice = backtest_advice(result)
    sentences = {
        "What happened": backtest_outcome(result),
        "Why": _explanation(result, focus, words),
        NEXT_STEP: advice.step,
    }
    verdicts = periods["verdict"].to_list()
    outcome = "Unclear" if "unclear" in verdicts else "Held"
    if result.breached:
        outcome = "Breached"
    meaning = f"The worst case of {reference.name}, if only {words.mix} changed."
    if reference.expectation is not None:
        meaning = "The most that the model's validation leads one to expect."
    count = f"{verdicts.count('breached')} of {len(periods)} periods above it"
    headlines = [
        Headline(
            "Expected at worst" if reference.expectation is None else "The model's limit",
            words.risk(reference.limit),
            words.interval(reference.limit_interval, result.confidence),
            meaning,
            "warn",
        ),
        Headline(
            "Weakest period" if len(periods) > 1 else f"{words.title} now",
            words.risk(focus["risk"]),
            words.interval((focus["low"], focus["high"]), result.confidence),
            f"The {words.noun} in {_period(focus)}.",
        ),
        Headline(
            f"That {limit_noun(result)}",
            outcome,
            count if len(periods) > 1 else "allowing for noise",
            "It is breached only by more than chance would explain.",
            advice.tone,
        ),
    ]
    if (test := result.sequential) is not None:
        detail = f"it fires at {test.threshold:.3g}"
        meaning = "It grows only if the limit is broken, and may be looked at after every batch."
        headlines.append(Headline("Evidence so far", _evidence(test.evidence), detail, meaning))
    subtitle = counted(int(periods["rows"].sum()), "row")
    if len(periods) > 1:
        subtitle += f" in {len(periods)} periods"
    return Document(
        title="Backtest",
        subtitle=f"{subtitle}, against {reference.name}",
        verdict=Verdict(advice.conclusion, advice.tone, sentences),
        headlines=headlines,
        cautions=list(_failed_assumptions(result, words)),
        brief=[],
        sections=partial(_sections, result, focus, words),
    )


def backtest_outcome(result: Backtest) -> str:
    """One sentence on whether the worst case held."""
    reference = result.reference
    words = _words(result)
    focus = _focus(result)
    verdicts = result.periods["verdict"].to_list()
    worst = f"the {limit_noun(result)} of {words.risk(reference.limit)} set by {reference.name}"
    text = f"The {words.noun} reached {words.risk(focus['risk'])} in {_period(focus)}"
    if (test := result.sequential) is not None:
        evidence = f"fired at look {test.fired_at}" if test.fired else "has not fired"
        seen = f"{counted(test.looks, 'look')} at {counted(test.rows, 'row')}"
        return f"{text}. After {seen}, the sequential test of {worst} {evidence}."
    if "breached" in verdicts:
        text += f", and was above {worst}{_among(verdicts.count('breached'), result)}."
    elif "unclear" in verdicts:
        text += f", and was never above {worst} by more than chance would explain."
    else:
        text += f", and stayed within {worst}."
    return " ".join([text, *(each.sentence for each in result.signals)])


def backtest_advice(result: Backtest, model: str | None = None, data: Sequence[str] = ()) -> Advice:
    """What the outcome, and its main cause, call for. ``model`` and ``data`` name the files."""
    limit = limit_noun(result)
    if not result.breached:
        step = "Keep the model, and judge each new batch in the same way."
        if (result.periods["verdict"] != "held").any():
            return Advice(f"The {limit} may have held", "warn", step)
        return Advice(f"The {limit} held", "good", step)
    update = update_call(model, data, refit=result.remedy == "refit")
    failure = f"it did worse than its {limit}"
    if result.signals and "breached" not in result.periods["verdict"]:
        failure = _FAILURES[result.signals[0].name]
    if result.remedy == "refit":
        step = f"A new level would not be enough, so refit it with all earlier rows: {update}."
        return Advice(f"Refit the model: {failure}", "bad", step)
    focus = _focus(result)
    causes = {
        "mix_effect": "The mix has moved",
        "within_effect": "The rows themselves have changed",
        "unseen_effect": "New groups have appeared",
    }
    cause = causes[max(_EFFECTS, key=focus.__getitem__)]
    step = f"{cause}, so correct the model with recent labelled rows: {update}."
    if result.reference.by == "sample" or result.sequential is not None:
        step = f"Correct the model with recent labelled rows: {update}."
    return Advice(f"Update the model: {failure}", "bad", step)


def limit_noun(result: Backtest) -> str:
    """What later rows are held against."""
    return "worst case" if result.reference.expectation is None else "limit"


def _evidence(value: float) -> str:
    return "over a million" if value > 1e6 else number(value)


def _words(result: Backtest) -> Words:
    reference = result.reference
    columns = (reference.group_name or "").split(" / ")
    return Words(reference.measure, reference.by, " / ".join(map(short_name, columns)))


def _focus(result: Backtest) -> dict[str, Any]:
    """The period that is most surely bad, which a tiny unlucky one is not."""
    breaches = result.periods.filter(pl.col("verdict") == "breached")
    return (breaches if len(breaches) else result.periods).sort("low").row(-1, named=True)


def _explanation(result: Backtest, focus: dict[str, Any], words: Words) -> str:
    before = words.risk(result.reference.ordinary_risk)
    text = f"In {_period(focus)} it changed by {words.effect(focus['change'])} from {before}."
    if result.reference.by == "sample":
        return f"{text} Name groups to see how much of that comes from their mix."
    mix, within, unseen = (words.effect(focus[key]) for key in _EFFECTS)
    text += f" Of that, {mix} came from the mix and {within} from change within the groups"
    text += f", and {unseen} from new groups." if focus["unseen_share"] else "."
    main = max(_EFFECTS, key=lambda key: abs(focus[key]))
    groups = result.drivers.filter(
        pl.col("period") == focus["period"], pl.col(main) * focus[main] > 0
    )
    size = pl.col(main).abs()
    top = groups.filter(size > size.max() / 5).sort(size, descending=True).head(3)
    named = ", ".join(
        f"{quoted(g)} ({words.change(x)})" for g, x in top.select("group", main).rows()
    )
    return f"{text} The largest part is driven by {named}." if named else text


def _failed_assumptions(result: Backtest, words: Words) -> Iterator[str]:
    if result.reference.expectation is not None:
        return  # a model's limit assumes nothing about the mix
    periods = result.periods
    worse = periods.filter(pl.col("groups_changed"), pl.col("within_effect") > 0)
    if len(worse) and result.reference.by != "sample":
        yield (
            f"The assumption behind the worst case has failed{_among(len(worse), result)}: the "
            f"groups themselves changed, and the model does worse within them."
        )
    elif result.breached and result.reference.by == "sample":
        yield (
            "The assumption behind the worst case has failed: the new rows are not just another "
            "mix of the old ones."
        )
    if outside := len(periods.filter(~pl.col("mix_allowed"))):
        yield (
            f"The mix moved farther than the worst case allows for"
            f"{_among(outside, result)}. A batch with few rows per "
            "group can do that by chance."
        )
    unseen = result.drivers.filter("unseen").group_by("group").agg(pl.col("share").sum())
    if len(unseen):
        names = unseen.sort("share", "group", descending=[True, False])["group"].head(3)
        yield (
            f"The reference never saw {counted(len(unseen), 'group')} "
            f"({', '.join(map(quoted, names))}{', ...' * (len(unseen) > 3)}), making up as much as "
            f"{percent(periods['unseen_share'].to_numpy().max())} of the rows. They count in the "
            f"{words.noun}, but no worst case covers them."
        )


def _period(period: dict[str, Any]) -> str:
    return "the new batch" if period["period"] == BATCH else f"period {quoted(period['period'])}"


def _among(count: int, result: Backtest) -> str:
    return f" in {count} of {len(result.periods)} periods" if len(result.periods) > 1 else ""


def _sections(result: Backtest, focus: dict[str, Any], words: Words) -> Iterator[Section]:
    note = (
        f"Each mark is a period's {words.noun}, with its interval. A triangle is above the "
        f"{limit_noun(result)} by more than chance would explain."
    )
    draw = partial(charts.risk_over_time, result, words)
    chart = Chart(f"{words.title} over time", note, draw, 3.6, wide=True)
    gap = (pl.col("share") - pl.col("reference_share")).abs()
    moved = dict(result.drivers.group_by("period").agg(gap.sum() / 2).rows())
    grouped = result.reference.by != "sample"
    effects: tuple[str, ...] = ()
    if grouped:
        effects = _EFFECTS if result.drivers["unseen"].any() else _EFFECTS[:2]
    headings = ["Mix", "Within", "New"][: len(effects)]
    rows = [
        [
            period["period"],
            f"{period['rows']:,}",
            words.risk(period["risk"]),
            words.span(period["low"], period["high"]),
            period["verdict"],
            *[percent(moved[period["period"]])] * grouped,
            *(words.change(period[key]) for key in effects),
        ]
        for period in result.periods.to_dicts()
    ]
    header = ["Period", "Rows", words.column, "Interval", "Verdict", *["Mix moved"] * grouped]
    note = (
        "“Mix moved” is the share of the rows by which the mix differs from before. The last "
        f"columns split the change in the {words.noun} by its cause."
    )
    table = TextTable(
        [*header, *headings], rows, (0, 4), text_rows=60, note=note if grouped else ""
    )
    yield Section(f"Did the {limit_noun(result)} hold?", charts=[chart], tables=[table])
    if not grouped:
        return

    note = (
        "The mix is what the new shares of the groups do, which is all that a worst case covers. "
        "The rest is the model doing better or worse within the same groups."
    )
    chart = Chart("Change by cause", note, partial(charts.causes, result, words), 3.3, wide=True)
    size = pl.sum_horizontal(pl.col(*_EFFECTS).abs())
    groups = result.drivers.filter(pl.col("period") == focus["period"]).sort(size, descending=True)
    rows = [
        [
            group["group"] + " (new)" * group["unseen"],
            *(percent(group[key]) for key in ("reference_share", "share")),
            *(words.risk(group[key]) for key in ("reference_risk", "risk")),
            *(words.change(group[key]) for key in effects),
        ]
        for group in groups.to_dicts()
    ]
    header = [words.heading, "Share before", "after", f"{words.column} before", "after", *headings]
    table = TextTable(header, rows, text_rows=8, note=f"The groups behind {_period(focus)}.")
    yield Section("What changed", [_explanation(result, focus, words)], [chart], [table])
