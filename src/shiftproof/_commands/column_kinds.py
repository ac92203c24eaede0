"""Which columns a model that was fitted in Python takes, and whether each is a number or text."""

from typing import Any

import numpy as np

from .._features.encoder import TableEncoder
from .._model.estimator import ModelEstimator
from .._tables.options import Kind
from .._wrappers import first_part


def encoder_of(estimator: Any) -> TableEncoder | None:
    """The `TableEncoder` that reads the model's input, if one does."""
    if isinstance(estimator, TableEncoder):
        return estimator
    inner = getattr(estimator, "encoder_", None) or first_part(estimator)
    return None if inner is None else encoder_of(inner)


def column_kinds(estimator: Any) -> dict[str, Kind]:
    """The kind of each column, in the model's order. It is empty if the columns had no names."""
    if isinstance(estimator, ModelEstimator) and (kinds := estimator.model_.blend.encoding.kinds):
        return {
            name: kinds[name]
            for name in getattr(estimator, "feature_names_in_", kinds)
            if name in kinds
        }
    if encoder := encoder_of(estimator):
        return {coding.column: coding.kind for coding in encoder.codings_}
    return _kinds(estimator, list(getattr(estimator, "feature_names_in_", ())))


def reads_nan(estimator: Any) -> bool:
    """Whether scikit-learn reads the table, and so expects NaN in the gaps of a text column."""
    while (inner := first_part(estimator)) is not None:
        estimator = inner
    return type(estimator).__module__.startswith("sklearn.")


def _kinds(step: Any, names: list[str]) -> dict[str, Kind]:
    """A column is text if the first step that reads it learned text from it."""
    from sklearn.compose import ColumnTransformer

    if isinstance(step, ColumnTransformer):
        kinds: dict[str, Kind] = {}
        for _, part, columns in step.transformers_:
            if part != "drop":
                kinds |= _kinds(part, _selected(names, columns))
        return {name: kinds[name] for name in names if name in kinds}
    if (inner := first_part(step)) is not None:
        return _kinds(inner, names)
    if hasattr(step, "vocabulary_"):
        return dict.fromkeys(names, "text")
    learned = getattr(step, "categories_", getattr(step, "statistics_", [None] * len(names)))
    is_text = [any(isinstance(each, str) for each in np.ravel(values)) for values in learned]
    if getattr(step, "categorical_features", None) == "from_dtype":
        is_text = is_text if step.is_categorical_ is None else step.is_categorical_.tolist()
    pairs = zip(names, is_text, strict=False)
    return {name: "text" if text else "number" for name, text in pairs}


def _selected(names: list[str], columns: Any) -> list[str]:
    """The names that a `ColumnTransformer` selects by name, position, slice or mask."""
    if isinstance(columns, slice):
        first, last = columns.start, columns.stop
        start = names.index(first) if isinstance(first, str) else first
        stop = names.index(last) + 1 if isinstance(last, str) else last
        return names[start : stop : columns.step]
    chosen = np.ravel(columns)
    if chosen.dtype.kind in "biu":
        chosen = np.array(names, dtype=object)[chosen] if names else chosen[:0]
    return list(chosen.tolist())
