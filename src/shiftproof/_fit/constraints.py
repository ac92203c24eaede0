"""The option ``monotonic_cst``: which columns may be monotone, and what that cost."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._audit.metrics import positive_class
from .._errors import InputError
from .._estimators.encoding import Encoding
from .._estimators.training_data import TrainingData
from .._losses.measure import Measure
from .._model.card import Candidate
from .._model.monotone import Signs
from .._render.words import Words, joined
from .._spelling import option
from .._tables.names import find_column
from .._text import listing
from .portfolio import KERNEL, split_learners


def read_signs(model: Any, data: TrainingData, encoding: Encoding) -> dict[str, int]:
    """The way in which each column that ``model`` constrains may move the score."""
    if model.monotonic_cst is None:
        return {}
    _check_parts(model, encoding)
    unnamed = getattr(encoding.for_linear, "feature_names_in_", ())
    signs = by_column(
        model.monotonic_cst, list(map(str, getattr(data.given.X, "columns", unnamed)))
    )
    if signs and data.classes is not None and len(data.classes) > 2:
        raise InputError(
            f"A column can be monotone only for numbers or two classes, but the target has "
            f"{len(data.classes)}. Leave out the constraint on {listing(signs)}."
        )
    if signs and not data.shift.takes_sparse_penalty and not data.shift.reweights:
        raise InputError(
            f"No model that trains against '{data.shift}' can be monotone. Leave out the "
            f"constraint, or pass a shift of the mix such as {option('shift', 'kl:0.5')}."
        )
    for name in signs:
        kind = "the time" if name == encoding.time_column else encoding.kinds.get(name, "number")
        if kind not in ("number", "boolean"):
            raise InputError(
                f"{name!r} cannot be monotone, because it is read as {kind}. Only numbers and "
                "truth values can be. Convert the column, or leave out its constraint."
            )
    # The score is that of the second class.
    is_first = positive_class(data.classes, getattr(model, "pos_label", None)) == 0
    return {name: -sign if is_first else sign for name, sign in signs.items()}


def cost_note(
    signs: Signs, bound: Candidate, free: Candidate | None, measure: Measure, proper: Measure
) -> str:
    """Compare the held-out figures of the ``bound`` model with those of the ``free`` one."""
    rule = f"The model is monotone in {joined(map(repr, signs))}."
    if free is None:
        return f"{rule} The time limit left no time to find what that cost."
    words = Words(measure, "sample", None)
    figures = (
        f"In validation its {words.noun} is {words.risk(bound.ordinary_risk)}, against "
        f"{words.risk(free.ordinary_risk)} without the constraint"
    )
    if proper == measure or not free.proper_risk:
        return f"{rule} {figures}."
    change = bound.proper_risk / free.proper_risk - 1
    direction = "higher" if change > 0 else "lower"
    return f"{rule} {figures}, and its {proper.noun} is {abs(change):.1%} {direction}."


def _check_parts(model: Any, encoding: Encoding) -> None:
    """Refuse what is not known to keep a column monotone."""
    families, own = split_learners(model.learners)
    if own or encoding.is_foreign:
        what = "learners" if own else "encoder"
        raise InputError(
            f"monotonic_cst cannot be kept with your own {what}. Leave out one of the two."
        )
    if families == {KERNEL}:
        raise InputError("A kernel cannot be monotone. Add 'linear' or 'boosting' to learners.")
    if not encoding.kinds or "sparse" in encoding.kinds.values():
        raise InputError("Sparse features cannot be monotone. Pass a column for each feature.")


def by_column(given: Any, columns: list[str]) -> dict[str, int]:
    """The signs that are not zero, from a dict by name or from a list with one for each column."""
    if isinstance(given, Mapping):
        names = [
            find_column(columns, name, "monotonic_cst") for name in given if isinstance(name, str)
        ]
        signs = list(given.values())
    else:
        names, signs = columns, np.ravel(given).tolist()
    if len(set(names)) != len(signs) or not all(sign in (-1, 0, 1) for sign in signs):
        raise InputError(
            f"monotonic_cst={given!r:.80} is not valid. Pass 1 (increasing), -1 (decreasing) or 0 "
            f"(free): in a dict by the columns' names, or for each of the {len(columns)} columns."
        )
    return {name: int(sign) for name, sign in zip(names, signs, strict=True) if sign}
