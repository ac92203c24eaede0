"""The options that name classes, ``positive`` and ``cost``, matched with a table's classes."""

from collections.abc import Mapping
from typing import Any

from .._data.labels import label_text
from .._errors import InputError
from .._spelling import option
from .._text import listing
from .inputs import Names, names


def positive_label(positive: Any, classes: list[Any]) -> Any:
    """The class that the option ``positive`` names, if it is given."""
    return None if positive is None else _class_named(positive, classes, "positive")


def parse_costs(given: Mapping[Any, float] | Names, classes: list[Any]) -> Any:
    """The option ``cost`` as `audit` takes it. Text is written ``TRUE[:PREDICTED]=COST``."""
    if isinstance(given, Mapping):
        return given or None
    costs = {}
    known = set(map(label_text, classes))
    for entry in names(given):
        kind, _, value = entry.rpartition("=")
        try:
            cost = float(value if kind else "")
        except ValueError:
            raise InputError(f"{option('cost', entry)} is not valid. Write it as yes=5.") from None
        parts = [kind] if kind in known else kind.split(":", 1)
        pair = tuple(_class_named(part, classes, "cost") for part in parts)
        costs[pair if len(pair) == 2 else pair[0]] = cost
    return costs or None


def _class_named(given: Any, classes: list[Any], name: str) -> Any:
    """The class that was typed for the option ``name``, in its own letter case or another."""
    text = label_text(given)
    for spell in (str, str.casefold):
        for label in classes:
            if spell(label_text(label)) == spell(text):
                return label
    raise InputError(f"{option(name)} names {text!r}, but the classes are {listing(classes)}.")
