"""The content of a report, whatever it is shown on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Headline:
    """A large figure. ``tone`` is "plain", "warn", "bad" or "good"."""

    label: str
    value: str
    detail: str
    tone: str = "plain"


@dataclass(frozen=True)
class Table:
    """Formatted cells. The columns in ``words`` are flush left, the others flush right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: tuple[int, ...] = (0,)
    text_rows: int = 15  # how many a terminal shows


@dataclass(frozen=True)
class Chart:
    """A drawing, with its height in inches. The title also serves screen readers."""

    title: str
    height: float
    draw: Callable[["Axes"], None]


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it.

    The ``paragraphs`` explain the chart and the table, and the ``findings`` say what they show.
    A terminal shows the table and the findings of a section that is ``in_text``.
    """

    heading: str
    paragraphs: Sequence[str] = ()
    chart: Chart | None = None
    table: Table | None = None
    in_text: bool = False
    findings: Sequence[str] = ()


@dataclass(frozen=True)
class Document:
    """A summary in plain words, then the details. ``cautions`` qualify the summary."""

    title: str
    subtitle: str
    headlines: Sequence[Headline]
    summary: Sequence[str]
    cautions: Sequence[str]
    sections: Sequence[Section]

    def followed_by(self, other: "Document") -> "Document":
        """This document, with the other as its last sections."""
        opening = Section(other.title, in_text=True, findings=[*other.summary, *other.cautions])
        return replace(self, sections=[*self.sections, opening, *other.sections])
