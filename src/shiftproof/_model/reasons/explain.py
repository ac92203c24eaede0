"""The table of contributions that ``explain`` returns."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from ..._audit.metrics import positive_class
from ..._errors import InputError
from ..._text import listing
from ..._typing import Indices
from .. import flow
from ..model import Model
from .attribution import Attribution
from .terms import TermAttributions

BASELINE = "baseline"


def attribute(model: Model, X: Any, given: Sequence[str] = ()) -> tuple[list[str], Attribution]:
    """The ``given`` columns and any others that the model reads, and their parts of its output."""
    flow.check_built_in(model, "explained")
    read = (name for encoding in flow.encodings(model) for name in encoding.kinds)
    columns = list(dict.fromkeys([*given, *read]))
    return columns, flow.predictions(model, cache(partial(TermAttributions, X, columns)))


def explain(model: Model, X: Any, given: Sequence[str], label: Any = None) -> pl.DataFrame:
    """Each row's baseline and contributions, for a classifier to the probability of ``label``."""
    columns, found = attribute(model, X, given)
    chosen = _lines(model, found, label), np.arange(found.value.shape[1])
    table = dict(zip(columns, found.parts[chosen].T, strict=True))
    name = BASELINE
    while name in table:  # the user's own column keeps its name
        name += "_"
    return pl.DataFrame({name: found.baseline[chosen], **table})


def _lines(model: Model, found: Attribution, label: Any) -> Indices | int:
    """The line to explain: that of the label, the positive class or each row's decision."""
    if model.classes is None or model.decision is None:
        return 0
    classes = model.classes.tolist()
    if label is not None:
        if label not in classes:
            raise InputError(f"label={label!r} is not a class. Pass one of {listing(classes)}.")
        return int(classes.index(label))
    positive = positive_class(model.classes, model.card.terms.pos_label)
    return model.decision.decide(found.value.T) if positive is None else positive
