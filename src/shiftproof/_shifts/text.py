"""Text forms of shifts, and what ``shift="auto"`` means in training and in an audit."""

import re
from dataclasses import fields
from typing import Any

from .._data.groups import resolve_by
from .._errors import InputError
from .._spelling import option
from .base import FAMILIES, Shift
from .options import COLUMN_OPTIONS, value_of
from .reweighting.power import KL, ChiSquare
from .reweighting.spectral import Spectral

_COMPOSED = "composed"  # written with a plus sign, and never by its name


def as_shift(shift: Shift | str) -> Shift:
    """Return a shift, given either itself or its text form.

    A text form is a name, a colon and a number. Options follow after commas, and a plus sign joins
    a shift to the one that it acts on.

    Examples
    --------
    >>> as_shift("chi2:0.5")
    ChiSquare(radius=0.5)
    >>> as_shift("wasserstein:0.1,fixed=age,sex").fixed
    ('age', 'sex')
    >>> as_shift("trim:0.05+cvar:0.2")
    Trimmed(fraction=0.05, shift=CVaR(fraction=0.2))
    """
    if isinstance(shift, Shift):
        return shift
    form = shift if isinstance(shift, str) else ""  # anything else is refused below
    # The plus sign of a number such as 1e+3 is followed by a digit.
    head, *rest = re.split(r"\+(?=\s*[a-zA-Z])", form, maxsplit=1)
    name, _, arguments = head.partition(":")
    forms = text_forms()
    family = forms.get(name.strip().lower())
    if family is None:
        raise InputError(
            f"{option('shift', shift)} is not a shift. Pass 'worst', or a name and a number as in "
            f"'kl:0.5'. The names are {', '.join(forms)}. Other shifts exist only as Python "
            "objects."
        )
    sizes, options = _arguments(shift, family, arguments)
    others = [as_shift(text) for text in rest]
    try:
        if _has_field(family, "shift"):
            if not others:
                raise InputError(f"It needs a shift to act on, as in '{head}+kl:0.1'.")
            return family(*sizes, *others, **options)
        first = family(*sizes, **options)
        composed: Any = FAMILIES[_COMPOSED]
        return composed(first, *others) if others else first
    except InputError as error:
        raise InputError(f"{option('shift', shift)}: {error}") from None


def text_forms() -> dict[str, type[Shift]]:
    """The families that a text form can name."""
    return {name: family for name, family in FAMILIES.items() if name != _COMPOSED}


def _has_field(family: type[Shift], name: str) -> bool:
    return any(field.name == name for field in fields(family))


def _arguments(shift: str, family: type[Shift], text: str) -> tuple[list[Any], dict[str, Any]]:
    """The positional arguments and the options in the text after the colon."""
    numbers, *named = re.split(r"(?:^|,)\s*(\w+)\s*=", text)
    options = {}
    for name, items in zip(named[::2], named[1::2], strict=True):
        if name not in family.text_options:
            known = ", ".join(family.text_options) or "none"
            raise InputError(
                f"{option('shift', shift)} has no option {name!r}. Its text form has: {known}."
            )
        listed = tuple(map(value_of, items.split(",")))
        options[name] = listed if name in COLUMN_OPTIONS else value_of(items)
    if family is not Spectral and not _has_field(family, family.size_field):
        if numbers.strip():
            raise InputError(
                f"{option('shift', shift)} is not valid. {family.name!r} takes no number."
            )
        return [], options
    try:
        size = list(map(float, numbers.split(","))) if family is Spectral else float(numbers)
    except ValueError:
        raise InputError(
            f"{option('shift', shift)} needs a number after the colon, as in '{family.name}:0.5'."
        ) from None
    return [size], options


def resolve_shift(
    shift: Shift | str, by: str, *, classification: bool, has_groups: bool
) -> tuple[Shift, str]:
    """Settle ``shift="auto"`` and ``by="auto"``, each of which depends on the other."""
    chosen = None if isinstance(shift, str) and shift == "auto" else as_shift(shift)
    if chosen is not None and chosen.default_by is None:
        if by not in ("auto", "sample"):
            raise InputError(
                f"{option('shift', str(chosen))} takes no groups, but {option('by', by)}. Use "
                f"{option('by', 'sample')}, or a shift of the mix such as 'kl:0.5' or "
                "'wasserstein:0.1+kl:0.5'."
            )
        by = "sample"
    reweighting = chosen is None or chosen.default_by == "class"
    by = resolve_by(
        by, classification=classification, has_groups=has_groups, reweighting=reweighting
    )
    if chosen is None:
        # Over rows, KL's exponential weights chase outliers.
        chosen = ChiSquare(0.1) if by == "sample" else KL(0.5)
    return chosen, by


def resolve_audit(
    shift: Shift | str, by: str, *, classification: bool, has_groups: bool
) -> tuple[Shift, str]:
    """Settle ``shift`` and ``by`` like `resolve_shift`, but refuse a shift that needs a model."""
    if shift != "auto" and as_shift(shift).needs_model:
        raise InputError(
            f"{option('shift', str(shift))} needs the model, so predictions alone cannot show its "
            "worst case. Use sp.certify or sp.worst_case_rows, or a shift of the mix such as "
            "'kl:0.5'."
        )
    return resolve_shift(shift, by, classification=classification, has_groups=has_groups)
