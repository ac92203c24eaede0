"""Results as terminal text, pages and charts. Each is worded once, as a `Document`."""

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Any

from .._audit.report import AuditReport
from .._audit.tradeoff import Tradeoff
from .._audit.wording.audit import audit_document
from .._audit.wording.tradeoff import tradeoff_document
from .._fit.fit_wording import fit_document
from .._fit.selection import Selection
from .._fit.selection_wording import selection_document
from .._fit.table_fit import TableFit
from .._monitor.backtest import Backtest
from .._monitor.comparison import Comparison
from .._monitor.decomposition import RiskChange
from .._monitor.risk_estimate import RiskEstimate
from .._monitor.table_audit import TableAudit
from .._monitor.wording.backtest import backtest_document
from .._monitor.wording.comparison import comparison_document
from .._monitor.wording.risk_change import risk_change_document
from .._monitor.wording.risk_estimate import risk_estimate_document
from .._monitor.wording.table_audit import table_audit_document
from .._render.document import Document
from .._update.result import Update
from .._update.wording import update_document

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_DOCUMENTS: dict[type, Callable[[Any], Document]] = {
    AuditReport: audit_document,
    Backtest: backtest_document,
    Comparison: comparison_document,
    RiskChange: risk_change_document,
    RiskEstimate: risk_estimate_document,
    Selection: selection_document,
    TableAudit: table_audit_document,
    TableFit: fit_document,
    Tradeoff: tradeoff_document,
    Update: update_document,
}


def describe(result: Any) -> Document:
    """Put a result into words, tables and charts."""
    return _DOCUMENTS[type(result)](result)


def to_text(result: Any, *, details: bool = False) -> str:
    """The verdict and main figures, and with ``details`` every table."""
    from .._render.text import render

    return render(describe(result), details=details)


def to_page(
    result: Any, path: str | PathLike[str] | None = None, *, title: str | None = None
) -> str:
    """A self-contained HTML page, also written to ``path`` if that is given."""
    from .._atomic import atomic_write
    from .._render.page import render

    page = render(describe(result), title)
    if path is not None:
        with atomic_write(path) as stream:
            stream.write(page.encode())
    return page


def to_frame(result: Any) -> str:
    """The page in a frame, so that its styles stay out of a notebook's."""
    from html import escape

    from .._render.page import render

    # In a frame, a link to a section would load the notebook itself.
    page = escape(render(describe(result), None, contents=False))
    style = "width: 100%; height: 760px; border: 0"
    return f'<iframe sandbox title="Report" style="{style}" srcdoc="{page}"></iframe>'


def to_figure(result: Any) -> "Figure":
    """All the charts in one pyplot figure."""
    from .._render.figure import stack

    return stack([chart for part in describe(result).sections() for chart in part.charts])
