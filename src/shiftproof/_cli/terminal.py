"""Printing. Text that came from a file passes through here before it reaches a terminal."""

import json
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from .._text import aligned, printable


def echo(text: str = "") -> None:
    """Print a result on standard output."""
    _write(text, sys.stdout)


def note(text: str) -> None:
    """Print a remark on standard error."""
    _write(text, sys.stderr)


def echo_paragraph(text: str) -> None:
    """Print prose, wrapped, after an empty line."""
    echo("\n" + textwrap.fill(printable(text), 96, break_on_hyphens=False))


def echo_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns: the first flush left, the others flush right."""
    echo("\n".join(aligned([header, *rows], left=(0,))))


def show(result: Any, *, as_json: bool, details: bool, report: str | None) -> None:
    """Print a result in the form that the flags ask for, and say where there is more."""
    if as_json:
        echo(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    else:
        echo(result.to_text(details=details))
    if report:
        note(f"Wrote the report to {report}.")
    elif not (as_json or details) and sys.stdout.isatty():
        note("\nFor more, add --details, or --report FILE.html for a page with charts.")


def _write(text: str, stream: Any) -> None:
    if stream is None:  # it was closed, as by 2>&-
        return
    safe = "\n".join(map(printable, text.split("\n")))
    encoding = stream.encoding or "utf-8"
    print(safe.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
