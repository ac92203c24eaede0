"""Actual against predicted, over time."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._render.axes import BLUE, INK, ORANGE, is_narrow, legend, name_columns, value_axis
from ..._render.document import Chart, Section
from ..._render.words import quoted
from ..over_time import FEWEST_ROWS, MeansOverTime

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STYLES: tuple[dict[str, Any], ...] = (
    {"color": INK, "linewidth": 1.4, "marker": "o", "markersize": 3, "zorder": 3},
    {"color": BLUE, "linewidth": 3, "alpha": 0.7, "zorder": 2},
    {"color": ORANGE, "linewidth": 1.2, "linestyle": "--", "zorder": 1},
)


def over_time_sections(over_time: MeansOverTime | None, target: str) -> Iterator[Section]:
    """The chart, if the rows have times."""
    if over_time is None:
        return
    title = f"The mean of {quoted(target)} over time"
    if over_time.label is not None:
        title = f"The share of {quoted(over_time.label)} over time"
    note = (
        f"Each point pools {FEWEST_ROWS} rows or more, from its time up to the next. A gap between "
        "the lines is a bias at that time. Single rows miss by more."
    )
    chart = Chart(title, note, partial(_draw, over_time), wide=True)
    yield Section("Actual against predicted", charts=[chart])


def _draw(over_time: MeansOverTime, ax: "Axes") -> None:
    x = np.arange(len(over_time.starts))
    for (name, means), style in zip(over_time.means.items(), _STYLES, strict=False):
        ax.plot(x, means, label=name, **style)
    name_columns(ax, over_time.starts, most=3 if is_narrow(ax) else 6)
    value_axis(ax.yaxis, "Mean" if over_time.label is None else "Share", over_time.label)
    legend(ax)
