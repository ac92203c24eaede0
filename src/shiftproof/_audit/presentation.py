"""What the results share: text, charts and a page, all loaded only when asked for."""

import math
from dataclasses import is_dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from .._shifts.base import Shift

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Presentable:
    """A result that prints in a terminal and shows in a notebook."""

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self, *, details: bool = False) -> str:
        """Return what is printed: the verdict and main figures, or with ``details`` every table."""
        from .._report import to_text

        return to_text(self, details=details)

    def _repr_html_(self) -> str:
        from .._report import to_frame

        return to_frame(self)

    def to_html(self, path: str | PathLike[str] | None = None, *, title: str | None = None) -> str:
        """Return a self-contained page, and write it to ``path`` if that is given."""
        from .._report import to_page

        return to_page(self, path, title=title)

    def plot(self) -> "Figure":
        """Draw the page's charts in one matplotlib figure."""
        from .._report import to_figure

        return to_figure(self)


def jsonable(value: Any) -> Any:
    """Convert to the types of JSON. An infinite or undefined number becomes ``None``."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if is_dataclass(value) and not isinstance(value, Shift):
        value = vars(value)
    if isinstance(value, dict):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
