"""A fitted table in words: its audit, the forecast, and how the model was chosen."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from .._audit.wording.audit import audit_document, words_of
from .._audit.wording.importance import importance_sections
from .._audit.wording.verdict import HOW_BAD, HOW_GOOD, Advice, audit_verdict, how_good
from .._model.forecast import Forecast
from .._render.axes import BLUE, GREY, ORANGE, PALE, dot, legend, name_columns, risk_axis
from .._render.document import Chart, Document, Headline, Section, TextTable, Verdict
from .._render.words import Words, quoted
from .._text import counted
from .selection_wording import selection_sections

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .table_fit import TableFit


def fit_document(result: TableFit) -> Document:
    """The audit of the model, led by the forecast if whole environments were held out."""
    words = words_of(result.report)
    forecast = result.forecast

    def middle() -> Iterator[Section]:
        columns = importance_sections(result.importance, _environment(result))
        return chain(columns, selection_sections(result.selection, words))

    audit = audit_document(result.report, middle)
    rows = counted(result.training_rows, "row")
    headlines = list(audit.headlines)
    cautions = [*audit.cautions, *result.selection.notes]
    if forecast is not None and forecast.note:
        cautions.append(forecast.note)
    elif forecast is not None:
        # What happened from one environment to another says more than a constant model does.
        headlines[1:2] = [_forecast_headline(result, forecast, words)]
    return replace(
        audit,
        title=f"Model for {result.columns['target']}",
        subtitle=f"trained on {rows}, and judged by {result.report.validation}",
        verdict=_verdict(result, words),
        headlines=headlines,
        cautions=cautions,
        sections=lambda: chain(_environments(result, words), audit.sections()),
    )


def _verdict(result: TableFit, words: Words) -> Verdict:
    report = result.report
    advice = []
    if result.doubts:
        step = "Check the columns that the notes name, do as the notes say, and train again."
        advice.append(Advice("Check some columns before trusting these figures", "warn", step))
    verdict = audit_verdict(report, words, advice=advice)
    sentences = dict(verdict.sentences)
    best = result.selection.best
    plain = result.selection.plain
    if words.risk(best.ordinary_risk) == words.risk(report.ordinary_risk):
        sentences[HOW_GOOD] = how_good(report, words, plain.ordinary_risk)
    elif best is not plain:
        # The plain model was not judged on the rows of the report.
        sentences[HOW_GOOD] = (
            f"{sentences[HOW_GOOD].removesuffix('.')}; in validation it had "
            f"{words.risk(best.ordinary_risk)}, and a plain model "
            f"{words.risk(plain.ordinary_risk)}."
        )
    if (outlook := _outlook(result, words)) and report.shift.is_plain:
        sentences[HOW_BAD] = f"{outlook}."
    elif outlook:
        mix = sentences[HOW_BAD]
        sentences[HOW_BAD] = f"{outlook}; {mix[0].lower()}{mix[1:]}"
    return replace(verdict, sentences=sentences)


def _outlook(result: TableFit, words: Words) -> str | None:
    """The forecast or, without one, the weakest environment, as the start of a sentence."""
    forecast = result.forecast
    if forecast is None or result.environments is None:
        return None
    if forecast.upper is None:
        weakest = result.environments.sort("risk").row(-1, named=True)
        name = f"{_environment(result)} {quoted(weakest['environment'])}"
        return f"It reached {words.risk(weakest['risk'])} in the unseen {name}"
    start = f"In {_next(result, forecast)}, expect about {words.risk(forecast.expected)}"
    upper = words.risk(forecast.upper)
    if forecast.horizon is None:
        return f"{start}, with a {1 - forecast.level:.0%} chance of over {upper}"
    # Later periods pass the upper figure far more often than its level says.
    return f"{start} and perhaps {upper}, or more if it changes more than past ones did"


def _forecast_headline(result: TableFit, forecast: Forecast, words: Words) -> Headline:
    upper = words.risk(forecast.upper)
    detail = f"up to {upper}, {forecast.level:.0%} of the time"
    if forecast.horizon is not None:
        detail = f"perhaps {upper}; later periods often exceed that"
    return Headline(
        "Forecast",
        words.risk(forecast.expected),
        detail,
        f"What to expect in {_next(result, forecast)}, judging by those held out.",
        "warn",
    )


def _environments(result: TableFit, words: Words) -> Iterator[Section]:
    forecast = result.forecast
    table = result.environments
    if forecast is None or table is None:
        return
    noun = _environment(result)
    finding = f"Each {noun} was predicted by a model that had not seen it."
    familiar = None
    if result.shuffled_report is not None:
        familiar = result.shuffled_report.ordinary_risk
        finding += (
            f" On random rows like those of training, the {words.noun} is {words.risk(familiar)}; "
            f"on an unseen {noun} it is {words.risk(result.selection.best.ordinary_risk)}. The "
            "second is the fairer figure."
        )
        if forecast.horizon is not None and familiar > result.selection.best.ordinary_risk:
            finding += " The model predicts for the coming time, so it may miss on older rows."
    if forecast.horizon is not None and forecast.upper is not None:
        finding += f" The forecast is for up to {counted(forecast.horizon, noun)} after training."
    note = f"Each dot is one {noun} that was held out, and larger dots have more rows."
    if forecast.upper is not None:
        note += " The forecast is an estimate from these, and no guarantee."
        if forecast.horizon is not None:
            note += " Later periods often change more than past ones did, and then exceed it."
    if forecast.horizon is None:
        table = table.sort("risk")
    draw = partial(_draw_environments, table, forecast, familiar, words)
    chart = Chart(f"{words.title} in each {noun}", note, draw, 3.4, wide=True)
    rows = [(name, f"{size:,}", words.risk(risk)) for name, size, risk in table.iter_rows()]
    header = (noun[:1].upper() + noun[1:], "Rows", words.column)
    listing = TextTable(header, rows, bars=table["risk"].to_list())
    yield Section(f"From one {noun} to the next", [finding], [chart], [listing])


def _environment(result: TableFit) -> str:
    """What the parts of the data are called, in which the model is judged one by one."""
    if result.forecast is not None and result.forecast.horizon is not None:
        return "period"
    return result.report.group_name or "group"


def _next(result: TableFit, forecast: Forecast) -> str:
    return f"a new {_environment(result)}" if forecast.horizon is None else "a coming period"


def _draw_environments(
    table: pl.DataFrame, forecast: Forecast, familiar: float | None, words: Words, ax: Axes
) -> None:
    """Each held-out environment's risk, and the forecast for the next."""
    x = np.arange(len(table))
    sizes = table["rows"].to_numpy()
    if forecast.horizon is not None:
        ax.plot(x, table["risk"], color=PALE, linewidth=1, zorder=1)
    ax.scatter(x, table["risk"], 15 + 70 * sizes / sizes.max(), BLUE, label="Held out", zorder=2)
    if familiar is not None:
        ax.axhline(familiar, color=GREY, linestyle="--", label="Familiar rows")
    spare = 0
    if forecast.upper is not None:
        spare = 1 + len(table) // 12
        place = len(table) + spare - 1
        span = (forecast.expected, forecast.upper)
        dot(ax, place, forecast.expected, span, "D", color=ORANGE, label="Forecast")
        ax.plot(place, forecast.upper, "_", color=ORANGE, ms=14, mew=2, label="Its upper end")
    ax.set_ylim(0, 1.05 * ax.get_ylim()[1])
    name_columns(ax, table["environment"].to_list(), spare=spare, last="next")
    risk_axis(ax.yaxis, words)
    legend(ax)
