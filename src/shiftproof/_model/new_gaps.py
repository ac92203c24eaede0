"""How far a prediction may be off in a row that lacks a value which training always had."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from .._estimators.encoding import Dated, Features
from .._features.codings import NumberCoding, TextCoding
from .._tables.frames import as_frame
from .._tables.names import match_columns
from .._typing import Floats

# Nine in ten Gaussian values lie within so many standard deviations.
_REACH = 1.65
_MOST_CATEGORIES = 20


def reach_of_gaps(features: Features, predict: Callable[[Any], Floats]) -> Floats:
    """How far below and above its prediction each row would go if its new gaps were filled."""
    reach = np.zeros((features.n_rows, 2))
    codings = getattr(features.encoding.for_linear, "codings_", ())
    if not codings or features.encoding.is_foreign:
        return reach
    frame = as_frame(features.X)
    if not hasattr(features.X, "columns"):
        frame.columns = list(features.encoding.for_linear.feature_names_in_)
    names = match_columns(frame.columns, [each.column for each in codings])
    for coding in codings:
        name = names.get(coding.column)
        if name is None or not frame[name].has_nulls() or not (values := _usual_values(coding)):
            continue
        rows = np.flatnonzero(frame[name].is_null().to_numpy())
        time = None if features.given_time is None else np.asarray(features.given_time)[rows]
        tables = [frame[rows], *(frame[rows].with_columns(pl.lit(x).alias(name)) for x in values)]
        given, *filled = (predict(Dated(table, time)) for table in tables)
        moves = np.array([given, *filled]) - given
        reach[rows] += np.column_stack([moves.min(axis=0), moves.max(axis=0)])
    return reach


def _usual_values(coding: Any) -> list[Any]:
    """Values that span those of a column which had no gaps in training."""
    if isinstance(coding, TextCoding) and not coding.flags_gaps:
        return list(coding.categories[:: 1 + len(coding.categories) // _MOST_CATEGORIES])
    if isinstance(coding, NumberCoding) and not coding.flags_gaps:
        if coding.kind == "number":
            return [coding.mean + z * coding.scale for z in (-_REACH, 0, _REACH)]
        if coding.kind == "boolean":
            return [False, True]
    return []
