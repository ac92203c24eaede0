"""The targets, weights and groups of training rows, as every estimator encodes them."""

from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from .._errors import InputError
from .._typing import Floats, Indices, Labels, Targets
from .._validation import check_vector
from .arrays import take
from .groups import Groups, encode, group_rows

# scikit-learn starts to ask whether the classes are really a continuous target above this many.
_FEW_CLASSES = 20


@dataclass(frozen=True)
class Labelled:
    """Rows of positive weight.

    ``y`` holds floats, or codes into ``classes``. ``groups`` is None when every row stands alone.
    """

    y: Targets
    weights: Floats | None
    groups: Groups | None
    classes: Labels | None


def label_rows(
    y: Labels, weights: Floats | None, sample_group: Any, by: str, *, classification: bool
) -> tuple[Labelled, Indices | None]:
    """Drop the rows of zero weight and encode the rest. Also say which are kept, unless all are."""
    kept = None
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        if "group" in by:
            _check_length(sample_group, len(y))
            sample_group = take(sample_group, kept)
        y, weights = y[kept], weights[kept]
    if not classification:
        groups = group_rows(by, None, sample_group, len(y))
        return Labelled(check_vector(y, "y"), weights, groups, None), kept
    classes = encode(y, "y")
    # scikit-learn knows no classes but text and numbers, such as the intervals of pandas.cut.
    is_plain = y.dtype.kind != "O" or isinstance(classes.labels[0], str | Number)
    if is_plain and (y.dtype.kind in "fO" or len(classes) > _FEW_CLASSES):
        check_classification_targets(classes.labels if len(classes) <= _FEW_CLASSES else y)
    groups = group_rows(by, classes, sample_group, len(y))
    return Labelled(classes.codes, weights, groups, classes.labels), kept


def require_two_classes(classes: Labels | None) -> None:
    """Refuse a classification whose rows all have one class."""
    if classes is not None and len(classes) < 2:
        raise InputError(
            f"y has only one class, {classes.tolist()[0]!r}, among the rows that have weight. "
            "A classifier needs rows of at least two classes."
        )


def _check_length(sample_group: Any, n_rows: int) -> None:
    if np.shape(sample_group)[:1] != (n_rows,):
        raise InputError(
            f"sample_group has shape {np.shape(sample_group)}, but there are {n_rows} rows. "
            "Pass one label per row."
        )
