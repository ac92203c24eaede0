"""Which of the user's columns each feature comes from. None stands for no column."""

import numpy as np

from .._estimators.encoding import Encoding

Origins = list[str | None]


def linear_origins(encoding: Encoding) -> Origins:
    """The column behind each feature of the linear matrix."""
    waves = {} if encoding.timeline is None else encoding.timeline.waves(np.zeros(1))
    return _encoded(encoding, "for_linear") + [encoding.time_column] * len(waves)


def tree_origins(encoding: Encoding) -> Origins:
    """The column behind each feature of the trees' matrix."""
    calendar = [] if encoding.timeline is None else encoding.timeline.names
    of_time = len(calendar) + 1 if encoding.in_time else 0
    return _encoded(encoding, "for_trees") + [encoding.time_column] * of_time


def word_origins(encoding: Encoding) -> Origins:
    """The column behind each word."""
    return [each.column for each in encoding.words for _ in each.words]


def _encoded(encoding: Encoding, output: str) -> Origins:
    encoder, derived = getattr(encoding, output), encoding.derived
    if encoder is None:
        return [None]  # only the time or the words vary, so zeros stand in
    return [derived.get(name, name) for name in encoder.feature_columns_]
