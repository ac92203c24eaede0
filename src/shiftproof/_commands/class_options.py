"""The options that name classes, ``positive`` and ``cost``, matched with a table's classes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._audit.terms import Terms
from .._data.labels import label_text
from .._errors import InputError
from .._spelling import option
from .._text import listing
from .inputs import Names, names


def with_classes(terms: Terms, classes: list[Any] | None) -> Terms:
    """The terms, with the classes that were typed for ``cost`` and ``positive`` as the table's."""
    for name, given in {"cost": terms.cost or None, "positive": terms.pos_label}.items():
        if not classes and given is not None:
            raise InputError(f"{option(name)} needs classes, but this is regression. Leave it out.")
    known = classes or []
    positive = None if terms.pos_label is None else _class_named(terms.pos_label, known, "positive")
    return replace(terms, cost=_parse_costs(terms.cost or (), known), pos_label=positive)


def _parse_costs(given: Mapping[Any, float] | Names, classes: list[Any]) -> Any:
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
