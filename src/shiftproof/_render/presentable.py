"""What the results share: text, a page and a figure, all made from one `Document`."""

from abc import ABC, abstractmethod
from html import escape
from os import PathLike
from typing import TYPE_CHECKING

from .._atomic import atomic_write
from .._outputs import check_replaceable
from .document import Document
from .text import as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Presentable(ABC):
    """A result that prints in a terminal and shows in a notebook.

    Pages and figures are imported when asked for, because jinja2 and matplotlib load slowly.
    """

    @abstractmethod
    def document(self) -> Document:
        """Put the result into words, tables and charts."""

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self, *, details: bool = False) -> str:
        """Return what is printed: the verdict and main figures, or with ``details`` every table."""
        return as_text(self.document(), details=details)

    def _repr_html_(self) -> str:
        """The page in a frame, so that its styles stay out of a notebook's."""
        from .page import as_page

        # In a frame, a link to a section would load the notebook itself.
        page = escape(as_page(self.document(), None, contents=False))
        style = "width: 100%; height: 760px; border: 0"
        return f'<iframe sandbox title="Report" style="{style}" srcdoc="{page}"></iframe>'

    def to_html(self, path: str | PathLike[str] | None = None, *, title: str | None = None) -> str:
        """Return a self-contained page, and write it to ``path`` if that is given."""
        from .page import as_page

        check_replaceable(path, "page")
        page = as_page(self.document(), title)
        if path is not None:
            with atomic_write(path) as stream:
                stream.write(page.encode())
        return page

    def plot(self) -> "Figure":
        """Draw the page's charts in one matplotlib figure."""
        from .figure import stack

        return stack([chart for part in self.document().sections() for chart in part.charts])
