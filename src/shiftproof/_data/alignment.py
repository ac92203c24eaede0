"""Arguments that are matched by position although their rows or columns carry names."""

import re
import warnings
from collections.abc import Sequence
from itertools import combinations, takewhile
from typing import Any

import numpy as np

from .._errors import InputError, ShiftproofWarning
from .._text import listing
from .labels import as_column, both_classes, label_text


def check_indexes(**arguments: Any) -> None:
    """Warn if the pandas objects among these per-row arguments name their rows differently."""
    if (problem := index_mismatch(**arguments)) is not None:
        warnings.warn(problem, ShiftproofWarning, stacklevel=3)


def index_mismatch(**arguments: Any) -> str | None:
    """A message on the first two arguments whose indexes disagree."""
    indexes = {name: value.index for name, value in arguments.items() if hasattr(value, "iloc")}
    for (name, index), (other_name, other) in combinations(indexes.items(), 2):
        if len(index) != len(other) or index.equals(other):
            continue
        # 0, 1, 2, ... says nothing of the rows, unless the other index is just that, shuffled.
        is_unnamed = _is_default(index) or _is_default(other)
        shared = index.to_flat_index().isin(other.to_flat_index())
        if shared.all() or (shared.any() and not is_unnamed):
            return (
                f"The indexes of {name} and {other_name} name rows in different orders, but rows "
                f"are matched by position. Align them, as in {other_name}.loc[{name}.index], or "
                "pass arrays if the positions are right."
            )
    return None


def in_column_order(table: Any, like: Any, name: str) -> Any:
    """A frame with its columns in the order of the frame ``like``. Arrays stay as they are."""
    given, wanted = (list(getattr(each, "columns", ())) for each in (table, like))
    if given == wanted or not set(given) & set(wanted):
        return table
    if odd := set(given) ^ set(wanted):
        raise InputError(
            f"{name} and the table that it is compared with differ in the columns "
            f"{listing(sorted(odd, key=str))}. Give both the same."
        )
    return table[wanted]


def column_classes(table: Any, present: Sequence[Any], labels: Any) -> Any:
    """The class of each column of probabilities: as their names say, or else ``labels``.

    One column stands for the second of two classes. ``present`` has the classes of the rows.
    """
    listed = None if labels is None else as_column(labels, "labels").tolist()
    classes = present if listed is None else listed
    if listed is None and len(present) == 1 and np.shape(table)[1:] in ((), (1,), (2,)):
        labels = both_classes(classes[0])
        classes = labels or classes
    named = _named_classes(table, classes)
    if named is not None and len(named) == 1:
        named = [*(c for c in classes if c != named[0]), *named] if len(classes) == 2 else None
    if named is None or named == listed:
        return labels
    if listed is not None:
        raise InputError(
            f"The columns of probabilities are named for {listing(named)}, but the classes were "
            f"listed as {listing(listed)}. Put both in one order."
        )
    return named


def _named_classes(table: Any, classes: Sequence[Any]) -> list[Any] | None:
    """The class that each column of probabilities is named for, as in ``p_yes``.

    A column may name a class that is not among ``classes``. The result is ``None`` unless the
    names account for all of them, or one column names one of two.
    """
    columns = list(getattr(table, "columns", [getattr(table, "name", None)]))
    names = [_words(column) for column in columns]
    if columns == list(range(len(columns))) or all(re.fullmatch(r"column \d+", n) for n in names):
        return None
    known = {_words(label): label for label in classes}
    if len(known) < len(classes):  # such as "<=50K" and ">50K", which only symbols tell apart
        return _by_endings(list(map(str, columns)), classes)
    if len(names) == 1:
        return _single_class(names[0], known)
    for candidates in (names, _without_shared_words(names)):
        if set(known) <= set(candidates) and len(set(candidates)) == len(candidates):
            return [known[n] if n in known else _new_class(n, classes[0]) for n in candidates]
    return _by_endings(list(map(str, columns)), classes)


def _is_default(index: Any) -> bool:
    return bool(index.dtype.kind == "i" and (index == np.arange(len(index))).all())


def _words(label: Any) -> str:
    """A label's words in lower case, without punctuation other than a leading minus sign."""
    return " ".join(re.findall(r"(?:(?<![^\W_])-)?[^\W_]+", label_text(label).casefold()))


def _without_shared_words(names: list[str]) -> list[str]:
    words = [name.split() for name in names]
    start = _shared_length(words)
    end = _shared_length([each[start:][::-1] for each in words])
    return [" ".join(each[start : len(each) - end]) for each in words]


def _shared_length(words: list[list[str]]) -> int:
    places = zip(*words, strict=False)
    return len(list(takewhile(lambda place: len(set(place)) == 1, places)))


def _by_endings(columns: list[str], classes: Sequence[Any]) -> list[Any] | None:
    """Match names such as ``p0`` or ``probYes``: the longest label that each one ends in."""
    texts = sorted(((label_text(c).casefold(), c) for c in classes), key=lambda t: -len(t[0]))
    found = [[c for text, c in texts if column.casefold().endswith(text)] for column in columns]
    labels = [matches[0] for matches in found if matches]
    is_complete = len(set(labels)) == len(columns) == len(classes)
    return labels if is_complete or len(columns) == len(labels) == 1 else None


def _single_class(name: str, known: dict[str, Any]) -> list[Any] | None:
    """The one of two classes that a single column is named for.

    Only classes of text count, since ``model_0`` may be anything. The longest match wins, so
    ``p_not_churn`` names ``not churn``.
    """
    named = [text for text in known if isinstance(known[text], str) and f" {text} " in f" {name} "]
    if len(known) != 2 or not named:
        return None
    return [known[max(named, key=len)]]


def _new_class(name: str, example: Any) -> Any:
    is_number = not isinstance(example, str) and re.fullmatch(r"-?\d+", name)
    return int(name) if is_number else name
