"""A fitted table in words: its audit, the forecast, and how the model was chosen."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from .._audit.grade import AVERAGE_MISS, CONSTANT, in_units
from .._audit.over_time import FEWEST_ROWS
from .._audit.wording.audit import audit_document, exposure_notes, words_of
from .._audit.wording.grade import figure_of, graded
from .._audit.wording.importance import importance_sections
from .._audit.wording.over_time import over_time_sections
from .._audit.wording.verdict import (
    HOW_BAD,
    HOW_GOOD,
    NEXT_STEP,
    NO_SKILL_STEP,
    Advice,
    audit_verdict,
    shows_worst_case,
)
from .._data.groups import encode
from .._model.forecast import Forecast
from .._render.axes import BLUE, GREY, ORANGE, PALE, dot, legend, name_columns, risk_axis
from .._render.document import Chart, Document, Section, TextTable, Tone, Verdict
from .._render.words import Words, quoted
from .._text import counted
from .selection_wording import against_plain, guarding, selection_sections

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .table_fit import TableFit

# From this share of sets that hold every class, sets are called useless.
_NEARLY_ALL = 0.8


def fit_document(result: TableFit) -> Document:
    """The audit of the model against the best naive rule, and how it did over time or places."""
    report = result.report
    words = words_of(report)
    target = result.columns["target"]

    def middle() -> Iterator[Section]:
        columns = importance_sections(result.importance, result.effects, _environment(result))
        return chain(columns, selection_sections(result.selection, words))

    def sections() -> Iterator[Section]:
        over_time = over_time_sections(result.over_time, target)
        return chain(over_time, _environments(result, words), audit.sections())

    notes = list(result.selection.notes)
    outlook = [guarding(result.selection, words, named=report.worst_case_asked)]
    if not report.worst_case_asked and not result.selection.best.offsets:
        # What sized a worst case goes where the worst case is.
        outlook += [note for note in notes if note.startswith("The worst case")]
        notes = [note for note in notes if note not in outlook]
    audit = audit_document(report, result.grade, middle, list(filter(None, outlook)))
    if result.full_sets is not None and result.full_sets >= _NEARLY_ALL:
        notes.append(
            f"At a coverage of 90%, {result.full_sets:.0%} of the prediction sets hold every "
            "class, so they rule almost nothing out."
        )
    # Under a named shift, what guarding did is already told against the plain model.
    plain = None if report.worst_case_asked else against_plain(result.selection, words)
    validation = " ".join(filter(None, [plain, _forecast(result, words)]))
    rows = counted(result.training_rows, "row")
    return replace(
        audit,
        title=f"Model for {target}",
        subtitle=f"trained on {rows}, and judged by {report.validation}",
        verdict=_verdict(result, words),
        cautions=[*exposure_notes(result.columns), *audit.cautions, *notes],
        brief=[*audit.brief, Section("From validation", [validation] if validation else [])],
        sections=sections,
        facts=result.provenance.facts(),
    )


def _verdict(result: TableFit, words: Words) -> Verdict:
    report = result.report
    grade = result.grade
    advice = []
    if result.doubts and grade is not None and grade.clear:
        step = "Check the columns that the notes name, do as the notes say, and train again."
        advice.append(Advice(f"{graded(grade)}, but check some columns first", "warn", step))
    verdict = audit_verdict(report, words, grade, advice=advice)
    sentences = dict(verdict.sentences)
    if not result.held_out.is_reported and grade is not None and grade.rule != CONSTANT:
        # The naive rules did not predict the test rows.
        good = sentences[HOW_GOOD]
        sentences[HOW_GOOD] = f"In validation, {good[0].lower()}{good[1:]}"
        if report.grade is not None:
            tested = figure_of(report.grade, words)
            sentences[HOW_GOOD] += f" On the test rows, {tested[0].lower()}{tested[1:]}."
    if not shows_worst_case(report) and (weakest := _weakest_environment(result, words)):
        sentences[HOW_BAD] = weakest
    if constant := _constant_conclusion(result):
        conclusion, tone = constant
        if verdict.tone != "bad" and tone == "bad":
            sentences[NEXT_STEP] = NO_SKILL_STEP
        return Verdict(conclusion, tone, sentences)
    return replace(verdict, sentences=sentences)


def _constant_conclusion(result: TableFit) -> tuple[str, Tone] | None:
    """The conclusion if the saved model gives every row the same answer."""
    if result.selection.best.learner == "constant":
        return "Do not deploy: no model beat a constant, so a constant was saved", "bad"
    model = result.model.model_
    if model.decision is None or model.decision.always is None:
        return None
    answer = f"it always answers {quoted(model.classes[model.decision.always])}"
    if result.report.skill == "ranking":
        return f"Only for ranking: {answer}", "warn"
    return f"Do not deploy: {answer}", "bad"


def _weakest_environment(result: TableFit, words: Words) -> str | None:
    """The grade's figure in the held-out environment where it is highest."""
    grade = result.grade
    held_out = result.held_out
    table = result.environments
    if grade is None or table is None or held_out.environment is None:
        return None
    if not held_out.is_reported or not grade.clear:
        return None
    if grade.figure == AVERAGE_MISS:
        found = encode(held_out.environment)
        misses = found.means(np.abs(held_out.target - held_out.predictions), held_out.weights)
        parts = list(zip(found.labels.tolist(), found.sums(), misses.tolist(), strict=True))
    else:
        parts = [(name, n, in_units(risk, words.loss)) for name, n, risk in table.iter_rows()]
    large = [(value, name) for name, rows, value in parts if rows >= FEWEST_ROWS]
    if len(large) < 2 or max(large)[0] < grade.value:
        return None
    value, name = max(large)
    return (
        f"In the worst unseen {_environment(result)}, {quoted(name)}, the {grade.figure} was "
        f"{words.risk(value)}."
    )


def _forecast(result: TableFit, words: Words) -> str | None:
    """The risk to expect in the next environment, or why that is unknown."""
    forecast = result.forecast
    if forecast is None:
        return None
    if forecast.upper is None:
        return forecast.note
    expected = words.risk(forecast.expected)
    upper = words.risk(forecast.upper)
    if forecast.horizon is None:
        return (
            f"In a new {_environment(result)}, expect the {words.noun} to be about {expected}, "
            f"with a {1 - forecast.level:.0%} chance of over {upper}."
        )
    first, last = ([words.risk(x) for x in forecast.by_distance[place]] for place in (0, -1))
    # Breaks that no past period showed make it more than one in ten.
    text = (
        f"Expect the {words.noun} next period near {first[0]}, and once or twice in ten over "
        f"{first[1]}."
    )
    if forecast.horizon > 1:
        text += f" By period {forecast.horizon}, expect {last[0]} and {last[1]}."
    return text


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
    if forecast.horizon is None:
        table = table.sort("risk")
    draw = partial(_draw_environments, table, forecast, familiar, words)
    chart = Chart(f"{words.title} in each {noun}", note, draw, 3.4, wide=True)
    rows = [(name, f"{size:,}", words.risk(risk)) for name, size, risk in table.iter_rows()]
    header = (noun[:1].upper() + noun[1:], "Rows", words.column)
    listing = TextTable(header, rows, bars=table["risk"].to_list())
    findings = list(filter(None, [finding, _forecast(result, words)]))
    tables = [listing]
    if forecast.by_distance:
        ahead = [(str(k), *map(words.risk, each)) for k, each in enumerate(forecast.by_distance, 1)]
        tables.append(TextTable(("Period of use", "Expected", "Upper figure"), ahead))
    yield Section(f"From one {noun} to the next", findings, [chart], tables)


def _environment(result: TableFit) -> str:
    """What the parts of the data are called, in which the model is judged one by one."""
    if result.forecast is not None and result.forecast.horizon is not None:
        return "period"
    return result.report.group_name or "group"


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
        span = next(iter(forecast.by_distance), (forecast.expected, forecast.upper))
        dot(ax, place, span[0], span, "D", color=ORANGE, label="Forecast")
        ax.plot(place, span[1], "_", color=ORANGE, ms=14, mew=2, label="Its upper end")
    ax.set_ylim(0, 1.05 * ax.get_ylim()[1])
    name_columns(ax, table["environment"].to_list(), spare=spare, last="next")
    risk_axis(ax.yaxis, words)
    legend(ax)
