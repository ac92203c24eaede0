"""A document as one HTML file that loads nothing."""

from dataclasses import replace
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from .._text import printable
from .document import Document
from .figure import svg

# Beyond this, a table helps nobody and slows the browser.
_MOST_ROWS = 2000


def as_page(document: Document, title: str | None, *, contents: bool = True) -> str:
    """Fill the template. Only the charts, which matplotlib has escaped, go in as markup."""
    return _template().render(
        document=replace(document, title=title or document.title),
        sections=list(document.sections()),
        contents=contents,
        svg=lambda chart, narrow: Markup(svg(chart, narrow=narrow)),
        most_rows=_MOST_ROWS,
        version=version("shiftproof"),
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("shiftproof", "_render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return environment.get_template("page.html")
