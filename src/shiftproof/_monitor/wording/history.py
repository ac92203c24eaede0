"""A model's record on a page, after the result of the latest step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from ..._losses import measure_named
from ..._render.axes import BLUE, GREY, ORANGE, RED, legend, name_columns, percent_axis, risk_axis
from ..._render.document import Chart, Document, Section, TextTable
from ..._render.presentable import Presentable
from ..._render.words import Words, percent
from ..._text import counted
from ..history import Entry
from ..signals import COVERAGE

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class WithHistory(Presentable):
    """A ``result`` whose page starts with the model's record."""

    result: Presentable
    entries: list[Entry]

    def document(self) -> Document:
        own = self.result.document()
        return replace(own, sections=lambda: chain(_sections(self.entries), own.sections()))


def _sections(entries: list[Entry]) -> Iterator[Section]:
    audits = [each for each in entries if each.step == "audit"]
    updates = [each for each in entries if each.changes]
    alarms = sum(bool(each.alarm) for each in audits)
    finding = (
        f"The record has {counted(len(audits), 'audit')} with {counted(alarms, 'alarm')}, and "
        f"{counted(len(updates), 'update')} that changed the model."
    )
    shown = [each for each in audits or entries if each.loss == (audits or entries)[-1].loss]
    words = _words(shown[-1])
    note = "Each mark is a batch of labels, judged by the version that the table names."
    draw = partial(_draw_risks, shown, {each.batch for each in updates}, words)
    charts = [Chart(f"{words.title} of each batch", note, draw, wide=True)]
    if any(each.coverage is not None for each in shown):
        note = "The share of each batch that the intervals or sets held."
        charts.append(Chart("Coverage", note, partial(_draw_coverage, shown), 2.4, wide=True))
    header = "Rows up to", "Step", "Version", "Rows", "Loss", "Risk", "Coverage", "Outcome"
    rows = [
        (
            each.end or "",
            each.step,
            (each.version or "")[:7],
            f"{each.rows:,}",
            _words(each).noun,
            _words(each).risk(each.risk),
            percent(each.coverage),
            _outcome(each),
        )
        for each in entries
    ]
    yield Section(
        "The model's history", [finding], charts, [TextTable(header, rows, (0, 1, 2, 4, 7))]
    )


def _words(entry: Entry) -> Words:
    return Words(measure_named(entry.loss), "sample", None)


def _outcome(entry: Entry) -> str:
    if entry.step == "audit":
        return f"alarm: {entry.remedy or 'update'}" if entry.alarm else "no alarm"
    if not entry.changes:
        return "no change"
    done = "refitted" if entry.changes.startswith("refit") else "corrected"
    return f"{done} to gain {entry.expected_gain:.0%}"


def _draw_risks(entries: list[Entry], updated: set[str], words: Words, ax: "Axes") -> None:
    x, risks = np.arange(len(entries)), np.array([each.risk for each in entries])
    ax.plot(x, risks, "o-", color=BLUE, label=words.title)
    if any(each.limit is not None for each in entries):
        limits = np.array([each.limit for each in entries], dtype=np.float64)
        ax.plot(x, limits, "_--", color=GREY, drawstyle="steps-mid", label="Limit")
    if (fired := np.array([bool(each.alarm) for each in entries])).any():
        ax.plot(x[fired], risks[fired], "^", color=RED, markersize=10, label="Alarm")
    if len(places := x[[each.batch in updated for each in entries]]):
        across = ax.get_xaxis_transform()
        ax.vlines(places + 0.4, 0, 1, ORANGE, ":", transform=across, label="Update")
    ax.set_ylim(bottom=0)
    name_columns(ax, _names(entries))
    risk_axis(ax.yaxis, words)
    legend(ax)


def _draw_coverage(entries: list[Entry], ax: "Axes") -> None:
    shares = np.array([each.coverage for each in entries], dtype=np.float64)
    ax.plot(shares, "o-", color=BLUE, label="Covered")
    ax.axhline(COVERAGE, color=GREY, linestyle="--", label="Promised")
    name_columns(ax, _names(entries))
    percent_axis(ax.yaxis, "Coverage")
    legend(ax)


def _names(entries: list[Entry]) -> list[str]:
    return [each.end or f"batch {place}" for place, each in enumerate(entries, 1)]
