"""Figures and names in plain words."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .._data.labels import label_text
from .._losses.measure import Measure


@dataclass(frozen=True)
class Words:
    """The vocabulary of one loss and one grouping."""

    loss: Measure
    by: str
    group_name: str | None

    @property
    def noun(self) -> str:
        """What the risk is called."""
        return self.loss.noun

    @property
    def title(self) -> str:
        """The noun, to start a line."""
        return self.noun[0].upper() + self.noun[1:]

    @property
    def column(self) -> str:
        """A short noun, for the head of a column."""
        return self.loss.column

    @property
    def meaning(self) -> str:
        """A sentence on what the risk measures."""
        if self.loss.is_rate:
            return "The share of the rows that get a wrong answer."
        if self.loss.reads == "probabilities":
            return "How far the probabilities are from what happened."
        if self.loss.reads == "labels":
            return "What the mistakes cost, for each row."
        return "How far a prediction misses, averaged over the rows."

    def risk(self, value: float | None) -> str:
        """A risk: an error rate in percent, and any other to three or four digits."""
        return percent(value) if self.loss.is_rate else number(value)

    def change(self, value: float) -> str:
        """A signed difference of risks. That of error rates is in points."""
        size = f"{100 * abs(value):.1f}" if self.loss.is_rate else number(abs(value))
        return size if set(size) <= set("0.") else f"{'+' if value > 0 else '−'}{size}"

    def effect(self, value: float) -> str:
        """`change`, with its unit."""
        return self.change(value) + " points" * self.loss.is_rate

    def span(self, low: float, high: float) -> str:
        """An interval."""
        if math.isinf(high):
            return f"{self.risk(low)} or more"
        return f"{self.risk(low)} to {self.risk(high)}"

    def interval(self, span: tuple[float, float], confidence: float) -> str:
        """An interval with its level."""
        return f"{100 * confidence:g}% interval {self.span(*span)}"

    def changes(self, span: tuple[float, float]) -> str:
        """The interval of a difference."""
        return f"{self.change(span[0])} to {self.change(span[1])}"

    def parts(self) -> str:
        """What a grouping tells apart, as in "the mix of job and class"."""
        group = self.group_name or "group"
        names = {"class": "class", "group": group, "sample": "row"}
        return names.get(self.by, f"{group} and class")

    @property
    def mix(self) -> str:
        """What is allowed to change."""
        if self.by == "sample":
            return "the mix of easy and hard rows"
        return f"the mix by {self.parts()}"

    @property
    def heading(self) -> str:
        """The head of a column of group names."""
        return "Rows judged" if self.by == "sample" else self.parts().replace(" and ", " / ")

    def name(self, label: Any) -> str:
        """A group, as in: job “retired” with class “yes”."""
        if self.by == "group_and_class":
            group = Words(self.loss, "group", self.group_name).name(label[:-1])
            return f"{group} with class {quoted(label[-1])}"
        return f"{self.parts()} {quoted(label)}"


def quoted(label: Any) -> str:
    """A label inside a sentence."""
    return f"“{shortened(label_text(label), 60)}”"


def shortened(text: str, width: int) -> str:
    """Fit text to ``width`` by cutting out its middle, since crossed names differ at both ends."""
    tail = min(width // 3, 11)
    return text if len(text) <= width else f"{text[: width - tail - 1]}…{text[-tail:]}"


def joined(items: Iterable[str]) -> str:
    """A list inside a sentence: "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def percent(value: float | None) -> str:
    """A share, with a second decimal only where the first would hide it."""
    if value is None:
        return "–"
    if 1e-12 < value < 5e-5:
        return "<0.01%"
    decimals = 2 if 1e-12 < value < 0.001 else 1
    return f"{value:.{decimals}%}"


def number(value: float | None) -> str:
    """Three significant digits, or all those before the point."""
    if value is None:
        return "–"
    if math.isinf(value):
        return "infinite"
    if value == 0:
        return "0"
    return f"{value:,.0f}" if 99.95 <= abs(value) < 1e12 else f"{value:#.3g}"
