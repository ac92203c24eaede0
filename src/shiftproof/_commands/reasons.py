"""Each row's strongest contributions, in words."""

from typing import Any

import numpy as np
import polars as pl

from .._data.exposure import as_totals
from .._data.labels import label_text, label_texts
from .._model.estimator import ModelEstimator
from .._model.reasons.explain import attribute
from .._render.words import number, shortened
from .._tables.frames import as_frame
from .._typing import Floats

_LONGEST_VALUE = 60
# A contribution below this share of the row's largest is a matter of rounding.
_NEGLIGIBLE = 1e-9


def reasons(estimator: ModelEstimator, X: Any, exposure: Floats | None, count: int) -> pl.DataFrame:
    """The columns ``reason_1`` to ``reason_<count>``, with gaps where a row has no more.

    A regression's reasons are the largest either way. A decision's are those that favour it.
    """
    model, frame = estimator.model_, as_frame(X)
    columns, found = attribute(model, frame)
    if model.classes is None or model.decision is None:
        parts = as_totals(found.parts[0], exposure)
        strengths = np.abs(parts)
        subjects = ["the prediction"] * len(frame)
    else:
        decided = model.decision.decide(found.value.T)
        strengths = parts = found.parts[decided, np.arange(len(frame))]
        labels = label_texts(model.classes)
        subjects = [f"the probability of class {labels[code]}" for code in decided]
    least = _NEGLIGIBLE * np.abs(parts).max(axis=1)
    cells = frame[columns].rows()

    def in_words(row: int, place: int) -> str | None:
        if strengths[row, place] <= least[row]:
            return None
        size = parts[row, place]
        verb = "raises" if size > 0 else "lowers"
        fact = f"{columns[place]} is {_value(cells[row][place])}"
        return f"{fact}, which {verb} {subjects[row]} by {number(abs(size))}"

    ranked = np.argsort(-strengths, axis=1, kind="stable").T
    table = {f"reason_{rank}": [None] * len(frame) for rank in range(1, count + 1)}
    worded = ([in_words(*cell) for cell in enumerate(places)] for places in ranked)
    return pl.DataFrame(
        table | dict(zip(table, worded, strict=False)), dict.fromkeys(table, pl.String)
    )


def _value(cell: Any) -> str:
    if cell is None:
        return "missing"
    text = f"{cell:.10g}" if isinstance(cell, float) else label_text(cell)
    return shortened(text, _LONGEST_VALUE)
