"""Colours, labels and legends that the charts share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._text import printable
from .words import Words, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK = "#1d2733"
BLUE = "#2563a8"
ORANGE = "#d9711c"
RED = "#b4232c"
GREY = "#7c8795"
PALE = "#c5ccd5"
PURPLE = "#7a55a8"
# The second of two sets of bars, which stays apart from the first in grey.
STRIPED: dict[str, Any] = {"facecolor": "#fbe3cf", "edgecolor": ORANGE, "hatch": "////"}


def is_narrow(ax: "Axes") -> bool:
    """Whether the chart is drawn for a phone, or for half a page."""
    return bool(ax.figure.bbox.width / ax.figure.dpi < 6)


def dot(
    ax: "Axes", x: float, y: float, span: tuple[float, float], marker: str = "o", **style: Any
) -> None:
    """A mark with its interval."""
    top = span[1] if np.isfinite(span[1]) else y
    ax.vlines(x, span[0], top, color=style["color"], alpha=0.35, linewidth=5)
    ax.plot(x, y, marker, markersize=8, markeredgecolor="white", **style)


def paired_bars(ax: "Axes", names: Sequence[str], shares: dict[str, Any]) -> None:
    """Two bars for each name. ``shares`` has two sets of values, by their labels."""
    y = np.arange(len(names))
    styles = [{"color": BLUE}, STRIPED]
    for offset, (label, values), style in zip((-0.2, 0.2), shares.items(), styles, strict=True):
        bars = ax.barh(y + offset, values, 0.36, label=label, linewidth=0.6, **style)
        ax.bar_label(bars, fmt="{:.1%}", padding=3, fontsize=8, color="#566270")
    ax.margins(x=0.26 if is_narrow(ax) else 0.09)
    percent_axis(ax.xaxis, "Share of the rows")
    name_rows(ax, names)
    legend(ax)


def percent_axis(axis: Any, label: str) -> None:
    """Show fractions in percent."""
    axis.set_major_formatter(lambda value, _: f"{100 * value + 0:,.6g}%")
    axis.set_label_text(label)
    _few_ticks(axis)


def number_axis(axis: Any, label: str) -> None:
    """Show numbers without an offset, and large ones short."""
    axis.set_major_formatter(lambda value, _: _short(value, np.abs(axis.get_view_interval()).max()))
    axis.set_label_text(label)
    _few_ticks(axis)


def value_axis(axis: Any, label: str, of_class: Any) -> None:
    """Show a target's values, or in percent the shares or probabilities ``of_class``."""
    format_axis = number_axis if of_class is None else percent_axis
    format_axis(axis, label)


def risk_axis(axis: Any, words: Words, label: str | None = None) -> None:
    """Show risks in their own unit."""
    format_axis = percent_axis if words.loss.is_rate else number_axis
    format_axis(axis, label or words.title)


def name_rows(ax: "Axes", names: Sequence[str]) -> None:
    """Put names down the vertical axis."""
    texts = [shortened(printable(name), 20 if is_narrow(ax) else 36) for name in names]
    ax.set_yticks(range(len(names)), texts, parse_math=False, usetex=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, pad=7)
    ax.grid(False, axis="y")


def name_columns(
    ax: "Axes", names: Sequence[str], *, spare: int = 0, last: str = "", most: int | None = None
) -> None:
    """Put names along the horizontal axis, as many as fit or at ``most``.

    After them come ``spare`` places, of which the final one is called ``last``.
    """
    narrow = is_narrow(ax)
    most = most or (12 if narrow else 31)
    ticks = list(range(0, len(names), -(-len(names) // most)))
    texts = [shortened(printable(names[i]), 16 if narrow else 28) for i in ticks]
    style: dict[str, Any] = {}
    if len(texts) * (2 + max(map(len, texts))) > (36 if narrow else 84):
        style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    if spare:
        ticks.append(len(names) + spare - 1)
        texts.append(last)
    ax.set_xticks(ticks, texts, parse_math=False, usetex=False, **style)
    ax.set_xlim(-0.7, len(names) + spare - 0.3)
    ax.grid(False, axis="x")


def legend(ax: "Axes") -> None:
    """A legend above the chart, in as many columns as fit."""
    labels = ax.get_legend_handles_labels()[1]
    columns = max(46 // (6 + max(map(len, labels))), 1) if is_narrow(ax) else 5
    drawn = ax.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=columns,
        borderaxespad=0.2,
        columnspacing=1.2,
        handletextpad=0.5,
    )
    for text in drawn.get_texts():
        text.set_parse_math(False)


def _few_ticks(axis: Any) -> None:
    if axis.axis_name == "x" and is_narrow(axis.axes):
        axis.axes.locator_params(axis="x", nbins=4)


def _short(value: float, largest: float) -> str:
    """A tick's label, in the unit that suits the ``largest`` of its axis."""
    for size, letter in ((1e9, "bn"), (1e6, "m"), (1e3, "k")):
        if value and max(size, 1e4) <= largest < 1e12:
            return f"{value / size:.6g}{letter}"
    return f"{value + 0:,.8g}"
