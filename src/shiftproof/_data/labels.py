"""Matching predicted labels with true ones."""

from typing import Any

import numpy as np

from .._errors import InputError
from .._spelling import option
from .._text import listing
from .._typing import Indices, Labels
from .groups import Groups, as_labels, label_array, positions

_OPPOSITES = (("no", "yes"), ("false", "true"), ("n", "y"), ("negative", "positive"))
_CASES = (str.lower, str.title, str.upper)


def as_column(values: Any, name: str, *, size: int | None = None) -> Labels:
    """Return one value per row. A table of one column will do."""
    if hasattr(type(values), "fit"):
        raise InputError(
            f"{name} is a model. Pass values, as in audit(y, model.predict(X)), or give the model "
            "to cross_val_audit."
        )
    column = as_labels(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1 or column.size == 0 or size not in (None, column.size):
        expected = "one value per row" if size is None else f"{size} values, one per row"
        raise InputError(f"{name} has shape {column.shape}. Pass {expected}.")
    return column


def is_continuous(column: Labels) -> bool:
    """Whether some values have a fractional part."""
    return column.dtype.kind == "f" and bool((np.abs(column - np.rint(column)) > 0).any())


def is_table(values: Any) -> bool:
    """Whether ``values`` has several columns."""
    shape = np.shape(values[:1] if isinstance(values, list | tuple) else values)
    return len(shape) == 2 and shape[1] > 1


def sorted_union(*collections: list[Any]) -> Labels:
    """The labels of all collections, once each and in order."""
    distinct = dict.fromkeys(label for labels in collections for label in labels)
    try:
        return label_array(sorted(distinct))
    except TypeError:
        return label_array(sorted(distinct, key=str))


def both_classes(label: Any) -> list[Any] | None:
    """The sorted pair to which a label such as 0, True or "yes" belongs."""
    if isinstance(label, bool):
        return [False, True]
    pairs: list[list[Any]] = [[0, 1], [-1, 1]]
    pairs += ([spell(no), spell(yes)] for no, yes in _OPPOSITES for spell in _CASES)
    return next((pair for pair in pairs if label in pair), None)


def label_text(label: Any) -> str:
    """A label as people read it. The parts of a crossed label are joined by slashes."""
    if isinstance(label, tuple):
        return " / ".join(map(label_text, label))
    if isinstance(label, np.datetime64):
        return str(np.datetime_as_string(label, unit="auto"))
    # A column of whole numbers turns into floats as soon as a file has a gap in it.
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def label_texts(labels: Labels) -> list[str]:
    """Distinct texts for distinct labels."""
    values = list(labels) if labels.dtype.kind == "M" else labels.tolist()
    texts = [label_text(label) for label in values]
    return texts if len(set(texts)) == len(texts) else [repr(label) for label in values]


def align_classes(
    truth: Groups, guesses: Groups | None, labels: Any, classes: Labels | None = None
) -> tuple[Labels, Indices, Indices | None, Indices]:
    """Put both columns on one list of classes.

    Returns the classes, the true and predicted codes, and the codes of ``labels`` in their order.
    For a part of the data, pass the ``classes`` of the whole.
    """
    true = truth.labels.tolist()
    guessed = [] if guesses is None else guesses.labels.tolist()
    listed = [] if labels is None else as_column(labels, "labels").tolist()
    if len(set(listed)) < len(listed):
        raise InputError(f"labels={listed[:10]} repeats a class. List each once.")
    if classes is None:
        _refuse_mismatch(true, listed + guessed, declared=labels is not None)
        classes = sorted_union(listed, true, guessed)  # of 1 and True, the listed one is kept

    def recode(column: Groups) -> Indices:
        codes = positions(column.labels, classes)
        return column.codes if (codes == np.arange(len(codes))).all() else codes[column.codes]

    order = np.arange(len(classes)) if labels is None else positions(listed, classes)
    return classes, recode(truth), None if guesses is None else recode(guesses), order


def _refuse_mismatch(true: list[Any], predictable: list[Any], *, declared: bool) -> None:
    """Refuse a target and predictions that each have labels which the other lacks.

    That is nearly always one class spelled in two ways.
    """
    missed, stray = set(true) - set(predictable), set(predictable) - set(true)
    if not (missed and stray):
        return
    if {*true, *predictable} == set(both_classes(true[0]) or ()):  # every prediction is wrong
        return
    alike = set(map(_plain, missed)) & set(map(_plain, stray))
    if alike or not declared or 2 * len(missed) >= len(true):
        theirs, ours = (listing(sorted(labels, key=repr)) for labels in (stray, missed))
        raise InputError(
            f"The predictions use {theirs}, which the target never has; the target has {ours} "
            "instead. Spell the classes alike in both. If they really are different classes, list "
            f"all of them in {option('labels')}."
        )


def _plain(label: Any) -> str:
    return label_text(label).strip(" .'\"").casefold()


def class_codes(y: Labels, classes: Labels) -> Indices:
    """Each label's position among a fitted model's ``classes``."""
    known = classes.tolist()
    if unknown := sorted(set(y.tolist()) - set(known), key=str):
        raise InputError(
            f"The target holds {listing(unknown)}, but the model's classes are {listing(known)}. "
            "Spell them alike, or fit a new model if a class is new."
        )
    return positions(y, classes)
