"""Counts, lists and columns of text, for messages and reports alike."""

import re
from collections.abc import Collection, Iterable, Sequence

# Control characters, those that break a line or reverse its direction, undecodable bytes of a
# path, and the two that XML forbids.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]",
)


def printable(value: object) -> str:
    """``value`` as one line that cannot drive a terminal or break a drawing."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def counted(count: int, noun: str) -> str:
    """``1 row``, ``2,000 rows``."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted, for a message."""
    items = list(values)
    shown = ", ".join(repr(_shortened(item)) for item in items[:most])
    return shown + (f" and {len(items) - most:,} more" if items[most:] else "")


def _shortened(value: object) -> object:
    return value[:57] + "..." if isinstance(value, str) and len(value) > 60 else value


def aligned(rows: Iterable[Sequence[object]], left: Collection[int]) -> list[str]:
    """The lines of a table. The columns in ``left`` are flush left, the others flush right."""
    from rich.cells import cell_len

    lines = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column in left else gap + cell

    return ["  ".join(map(padded, range(len(line)), line)).rstrip() for line in lines]
