"""A document as plain text."""

import shutil
import textwrap
from collections.abc import Sequence

from .._text import aligned, printable
from .document import Document, Table
from .wording import shortened


def render(document: Document) -> str:
    """The summary, the cautions and the main tables."""
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 60), 100)

    def prose(text: str) -> str:
        return textwrap.fill(printable(text), width, break_on_hyphens=False)

    headlines = [(each.label, each.value, each.detail) for each in document.headlines]
    blocks = [prose(f"{document.title}: {document.subtitle}"), _aligned(headlines, (0, 2))]
    blocks += map(prose, [*document.summary, *document.cautions])
    for section in document.sections:
        if section.in_text:
            table = [_table(section.table)] if section.table else []
            blocks.append(
                "\n".join([prose(section.heading), *table, *map(prose, section.findings)])
            )
    return "\n\n".join(filter(None, blocks))


def _table(table: Table) -> str:
    text = _aligned([table.header, *table.rows[: table.text_rows]], table.words)
    hidden = len(table.rows) - table.text_rows
    return text + (f"\n  ... and {hidden:,} more" if hidden > 0 else "")


def _aligned(rows: Sequence[Sequence[str]], words: tuple[int, ...]) -> str:
    cells = ([shortened(printable(cell), 56) for cell in row] for row in rows)
    return "\n".join(f"  {line}" for line in aligned(cells, words))
