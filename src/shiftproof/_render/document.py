"""The content of a report, whatever it is shown on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Tone = Literal["plain", "good", "warn", "bad"]


@dataclass(frozen=True)
class Verdict:
    """A conclusion in a few words, and the sentences behind it under their labels."""

    conclusion: str
    tone: Tone
    sentences: dict[str, str]


@dataclass(frozen=True)
class Headline:
    """A large figure, with its interval or comparison, and one line on what it means."""

    label: str
    value: str
    detail: str
    meaning: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class TextTable:
    """Formatted cells. The columns in ``words`` are flush left, the others flush right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: tuple[int, ...] = (0,)
    text_rows: int = 15  # how many a terminal shows
    bars: Sequence[float] = ()  # a size for each row, which a page draws under its first cell
    note: str = ""  # what the columns mean

    @property
    def has_short_names(self) -> bool:
        """Whether the first column is narrow enough for a phone as it is."""
        return all(len(row[0]) <= 16 for row in self.rows)


@dataclass(frozen=True)
class Chart:
    """A drawing, with one line on how to read it and its height in inches.

    Charts that are not ``wide`` stand two abreast.
    """

    title: str
    note: str
    draw: Callable[["Axes"], None]
    height: float = 3.2
    wide: bool = False


@dataclass(frozen=True)
class Section:
    """A heading, what was found, and the evidence. A terminal leaves out the charts."""

    heading: str
    findings: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    tables: Sequence[TextTable] = ()


@dataclass(frozen=True)
class Document:
    """A verdict, the figures behind it, the ``cautions`` that qualify it, and the details.

    ``brief`` is the little detail that fits on a terminal's first screen. ``sections`` is called
    only when all detail is wanted, so it may do costly work. ``facts`` say which model and
    which data it is about.
    """

    title: str
    subtitle: str
    verdict: Verdict
    headlines: Sequence[Headline]
    cautions: Sequence[str]
    brief: Sequence[Section]
    sections: Callable[[], Iterable[Section]]
    facts: dict[str, str] = field(default_factory=dict)
