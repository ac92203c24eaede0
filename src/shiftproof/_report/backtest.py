"""A backtest in words: did the worst case hold, and if not, why?"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl

from .._deployment.backtest import BATCH, Backtest
from .._text import counted
from . import charts
from .document import Chart, Document, Headline, Section, Table
from .wording import Words, number, percent, quoted, shift_text

_EFFECTS = ("mix_effect", "within_effect", "unseen_effect")


def backtest_document(result: Backtest) -> Document:
    """The verdict first, then the periods and the groups behind the worst of them."""
    reference = result.reference
    periods = result.periods
    words = Words(reference.measure, reference.by, reference.group_name)
    level = f"{100 * result.confidence:g}%"
    breaches = periods.filter(pl.col("verdict") == "breached")
    # The lower end picks the period that is most surely bad, not a tiny unlucky one.
    focus = (breaches if len(breaches) else periods).sort("low").row(-1, named=True)
    verdict = (
        "Breached" if len(breaches) else "Unclear" if "unclear" in periods["verdict"] else "Held"
    )
    alone = len(periods) == 1
    headlines = [
        Headline(
            f"Reference worst case, {shift_text(reference.shift)}",
            words.risk(reference.worst_case_risk),
            f"{level} interval {words.span(*reference.interval)}",
            "warn",
        ),
        Headline(
            f"{words.title} in {_period(focus)}",
            words.risk(focus["risk"]),
            f"{level} interval {words.span(focus['low'], focus['high'])}",
        ),
        Headline(
            "The worst case",
            verdict,
            "allowing for noise"
            if alone
            else f"{len(breaches)} of {len(periods)} periods breached",
            {"Breached": "bad", "Unclear": "warn", "Held": "good"}[verdict],
        ),
    ]
    subtitle = counted(int(periods["rows"].sum()), "row")
    subtitle += f" in {len(periods)} periods" * (not alone) + f", against {reference.name}"
    summary = [_verdict(result, words), _explanation(result, focus, words)]
    cautions = list(_failed_assumptions(result, words))
    sections = list(_sections(result, focus, words))
    return Document("Backtest", subtitle, headlines, summary, cautions, sections)


def _verdict(result: Backtest, words: Words) -> str:
    reference = result.reference
    verdicts = result.periods["verdict"].to_list()
    text = (
        f"In {reference.name}, the {words.noun} was {words.risk(reference.ordinary_risk)}, with a "
        f"worst case of {words.risk(reference.worst_case_risk)} if only {words.mix} changed. "
    )
    if result.breached:
        return f"{text}That worst case was breached{_among(verdicts.count('breached'), result)}."
    if unclear := verdicts.count("unclear"):
        return (
            f"{text}The {words.noun} was above that{_among(unclear, result)}, but by no more than "
            "noise can explain."
        )
    return f"{text}That worst case held{' in every period' * (len(verdicts) > 1)}."


def _explanation(result: Backtest, focus: dict[str, Any], words: Words) -> str:
    risk = words.risk(focus["risk"])
    change = words.effect(focus["change"])
    text = f"In {_period(focus)} it was {risk}, a change of {change}."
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
    periods = result.periods
    worse = periods.filter(pl.col("groups_changed"), pl.col("within_effect") > 0)
    if len(worse) and result.reference.by != "sample":
        yield (
            f"The assumption behind the worst case has failed{_among(len(worse), result)}: the "
            f"groups themselves changed, and the model does worse within them. No radius over "
            f"{words.mix} covers that. Retrain on recent data, and validate forward in time."
        )
    elif result.breached and result.reference.by == "sample":
        yield (
            "The assumption behind the worst case has failed: the new rows are no reweighting of "
            "the old ones within the radius."
        )
    if outside := len(periods.filter(~pl.col("mix_allowed"))):
        yield (
            f"The mix moved farther than {shift_text(result.reference.shift)} allows"
            f"{_among(outside, result)}, beyond the worst case. A batch with few rows per "
            "group can do that by chance."
        )
    unseen = result.drivers.filter("unseen").group_by("group").agg(pl.col("share").sum())
    if len(unseen):
        names = unseen.sort("share", "group", descending=[True, False])["group"].head(3)
        yield (
            f"The reference never saw {counted(len(unseen), 'group')} "
            f"({', '.join(map(quoted, names))}{', ...' * (len(unseen) > 3)}), making up as much as "
            f"{percent(periods['unseen_share'].to_numpy().max())} of the rows. They count in the "
            f"{words.noun}, but no radius covers them."
        )


def _period(period: dict[str, Any]) -> str:
    return "the new batch" if period["period"] == BATCH else quoted(period["period"])


def _among(count: int, result: Backtest) -> str:
    return f" in {count} of {len(result.periods)} periods" if len(result.periods) > 1 else ""


def _sections(result: Backtest, focus: dict[str, Any], words: Words) -> Iterator[Section]:
    text = (
        f"Each mark is a period's {words.noun}, with its interval. The worst case is breached "
        "where the mark is above the line by more than the noise of both figures."
    )
    draw = partial(charts.risk_over_time, result, words)
    yield Section("Did the promise hold?", [text], Chart(f"{words.title} over time", 3.6, draw))

    grouped = result.reference.by != "sample"
    effects = _EFFECTS[: (2 + result.drivers["unseen"].any()) * grouped]
    headings = ["Mix", "Within", "New"][: len(effects)]
    rows = [
        [
            period["period"],
            f"{period['rows']:,}",
            words.risk(period["risk"]),
            words.span(period["low"], period["high"]),
            period["verdict"],
            *[number(period["radius_used"])] * grouped,
            *(words.change(period[key]) for key in effects),
        ]
        for period in result.periods.to_dicts()
    ]
    header = ["Period", "Rows", words.column, "Interval", "Verdict", *["Radius used"] * grouped]
    table = Table([*header, *headings], rows, words=(0, 4), text_rows=60)
    if not grouped:
        yield Section("All periods", table=table, in_text=True)
        return
    text = (
        "The change from the reference splits exactly by cause. “Mix” is what the new shares alone "
        "would have done, and is all that a worst case covers. “Within” is the model doing better "
        "or worse inside the same groups. “Radius used” is how far the mix really moved."
    )
    chart = Chart("Change by cause", 3.3, partial(charts.causes, result, words))
    yield Section("What changed", [text], chart, table, in_text=True)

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
    table = Table(header, rows, text_rows=8)
    yield Section(f"The groups behind {_period(focus)}", table=table, in_text=True)
