"""Compares an ONNX model with the model that it was made of, on rows made up for the purpose."""

from typing import Any

import numpy as np
import onnxruntime
import polars as pl

from .._data.times import as_dates
from .._features.codings import NumberCoding, TextCoding
from .._model import flow
from .._model.model import Model
from .._typing import Floats
from .builder import NO_DATE, Form
from .convert import output_labels

ROWS = 1000
# Rounding is many times smaller, and any fault many times larger.
_TOLERANCE = 1e-6
_GAP_SHARE = 0.1


def largest_difference(model: Model, content: bytes, forms: dict[str, Form]) -> float:
    """The largest difference in a value or a probability. A large one is a fault."""
    rows = _made_up_rows(model, forms)
    expected = model.predictions(rows)
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    outputs = session.run(None, {name: _as_input(rows[name], form) for name, form in forms.items()})
    differences = np.abs(outputs[-1] - expected)
    agrees = np.all(differences <= _TOLERANCE * (np.abs(expected) + np.abs(expected).mean()))
    if agrees and model.classes is not None and model.decision is not None:
        # Deciding on its own probabilities keeps a tie from counting as a fault.
        decided = output_labels(model.classes)[model.decision.decide(outputs[-1])]
        agrees = np.all(outputs[0] == decided)
    if not agrees:
        raise RuntimeError(
            f"onnxruntime {onnxruntime.__version__} does not predict as the model does, with "
            f"differences up to {differences.max():.3g}, so nothing was written."
        )
    return float(differences.max())


def _made_up_rows(model: Model, forms: dict[str, Form]) -> pl.DataFrame:
    """Rows like those of training, with gaps, unseen levels, and times beyond the labels."""
    rng = np.random.default_rng(0)
    timeline = model.blend.encoding.timeline
    times = np.zeros(ROWS)
    if timeline is not None:
        times = rng.uniform(timeline.first, timeline.end + timeline.horizon, ROWS)
    values: dict[str, Any] = {}
    for encoding in reversed(flow.encodings(model)):
        values |= {name: times - rng.exponential(1000, ROWS) for name in encoding.dates}
        for coding in encoding.codings:
            if isinstance(coding, TextCoding):
                values[coding.column] = rng.choice([*coding.categories, "unseen"], ROWS).tolist()
            elif isinstance(coding, NumberCoding):
                numbers = rng.normal(coding.mean, coding.scale, ROWS)
                values[coding.column] = (
                    1.0 * (numbers > 0.5) if coding.kind == "boolean" else numbers
                )
        for each in encoding.words:
            texts = [", ".join(words).title() for words in rng.choice(each.words, (ROWS, 4))]
            values[each.column] = values.get(each.column, texts)[: ROWS // 2] + texts[ROWS // 2 :]
    clock = model.blend.encoding.time_column
    if clock is not None:
        values[clock] = times
    columns = {}
    for name, form in forms.items():
        column = pl.Series(values[name]) if form == "text" else _half_whole(values[name], form, rng)
        gaps = np.flatnonzero(rng.random(ROWS) < _GAP_SHARE)
        columns[name] = column if name == clock else column.scatter(gaps, None)
    codings = (coding for encoding in flow.encodings(model) for coding in encoding.codings)
    zoned = {coding.column for coding in codings if getattr(coding, "zone", None)}
    return pl.DataFrame(columns).with_columns(pl.col(zoned).dt.replace_time_zone("UTC"))


def _half_whole(values: Floats, form: Form, rng: np.random.Generator) -> pl.Series:
    """Numbers or dates. Whole ones may be the codes of entities."""
    values = np.where(rng.random(ROWS) < 0.5, np.rint(values), values)
    return as_dates(values) if form == "date" else pl.Series(values)


def _as_input(column: pl.Series, form: Form) -> np.ndarray:
    if form == "date":
        return column.dt.epoch("s").fill_null(NO_DATE).to_numpy()
    return (column.fill_null("") if form == "text" else column).to_numpy()
