"""The look of the charts, and their two destinations: inline SVG and a pyplot figure."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from .._errors import InputError
from .document import Chart

_WIDTH = 8.6
_NARROW_WIDTH = 4.1
_STYLE: dict[str, Any] = {
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.color": "#1d2733",
    "text.parse_math": False,
    "axes.edgecolor": "#b9c1cb",
    "axes.labelcolor": "#5a6675",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#edf0f4",
    "xtick.color": "#b9c1cb",
    "ytick.color": "#b9c1cb",
    "xtick.labelcolor": "#39454f",
    "ytick.labelcolor": "#39454f",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "hatch.linewidth": 0.7,
    # Text stays text, so that the browser supplies the glyphs of every script.
    "svg.fonttype": "none",
}


def svg(chart: Chart, *, narrow: bool) -> str:
    """One ``<svg>`` element, the same whatever the user's matplotlib settings."""
    stream = io.StringIO()
    with (
        style.context(["default", _STYLE | {"svg.hashsalt": f"{chart.title} {narrow}"}]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((_NARROW_WIDTH if narrow else _WIDTH, chart.height), layout="constrained")
        chart.draw(figure.subplots())
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(stream, format="svg", metadata=metadata)
    text = stream.getvalue()
    return text[text.index("<svg") :]


def stack(charts: Sequence[Chart]) -> Figure:
    """The charts one above the other, in a figure that pyplot can show."""
    from matplotlib import pyplot

    if not charts:
        raise InputError("This result has nothing to draw. Print it instead.")
    heights = [chart.height + 0.4 for chart in charts]
    with style.context(_STYLE):
        figure = pyplot.figure(figsize=(_WIDTH, sum(heights)), layout="constrained")
        panels = figure.subfigures(len(charts), height_ratios=heights, squeeze=False)
        for chart, panel in zip(charts, panels.flat, strict=True):
            panel.suptitle(chart.title, x=0.01, ha="left", fontweight="bold")
            chart.draw(panel.subplots())
    return figure
