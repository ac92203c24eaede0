"""A document as plain text."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence

from .._text import aligned, printable
from .document import Document, Section, TextTable
from .words import shortened


def as_text(document: Document, *, details: bool) -> str:
    """The verdict and the main figures, and with ``details`` every table."""
    verdict = document.verdict
    indent = max(map(len, verdict.sentences))
    sentences = [_prose(text, f"  {label:{indent}}  ") for label, text in verdict.sentences.items()]
    headlines = [(each.label, each.value, each.detail) for each in document.headlines]
    facts = [_prose(text, f"  {label}: ") for label, text in document.facts.items() if details]
    blocks = [
        "\n".join([_prose(f"{document.title}: {document.subtitle}"), *facts]),
        "\n".join([_prose(f"{verdict.conclusion}."), *sentences]),
        _aligned(headlines, (0, 2)),
        "\n".join(_prose(text, "Note: ") for text in document.cautions),
    ]
    for section in document.sections() if details else document.brief:
        if section.findings or section.tables:
            blocks.append("\n".join(_section(section, notes=details)))
    return "\n\n".join(filter(None, blocks))


def _section(section: Section, *, notes: bool) -> Iterator[str]:
    if section.heading:
        yield _prose(section.heading)
    yield from (_prose(text, "  ") for text in section.findings)
    for table in section.tables:
        yield _table(table)
        if notes and table.note:
            yield _prose(table.note, "  ")


def _prose(text: str, lead: str = "") -> str:
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 60), 100)
    hanging = " " * len(lead)
    return textwrap.fill(
        printable(text),
        width,
        initial_indent=lead,
        subsequent_indent=hanging,
        break_on_hyphens=False,
    )


def _table(table: TextTable) -> str:
    text = _aligned([table.header, *table.rows[: table.text_rows]], table.words)
    hidden = len(table.rows) - table.text_rows
    return text + (f"\n  ... and {hidden:,} more" if hidden > 0 else "")


def _aligned(rows: Sequence[Sequence[str]], words: tuple[int, ...]) -> str:
    """Columns of cells. A last column of words is left whole, so that a rule can be copied."""

    def cell(row: Sequence[str], place: int) -> str:
        text = printable(row[place])
        return text if place == len(row) - 1 else shortened(text, 56)

    cells = ([cell(row, place) for place in range(len(row))] for row in rows)
    return "\n".join(f"  {line}" for line in aligned(cells, words))
