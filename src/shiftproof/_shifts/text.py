"""Text forms of shifts, and what ``shift="auto"`` means."""

import importlib

from .._data.groups import resolve_by
from .._errors import InputError
from .base import Shift
from .reweighting.polytopes import WorstGroup
from .reweighting.power import KL, ChiSquare

# Classes are named rather than imported, so that kernels load only when a text asks for them.
_TEXT_FORMS = {
    "kl": ("reweighting.power", "KL"),
    "chi2": ("reweighting.power", "ChiSquare"),
    "hellinger": ("reweighting.power", "Hellinger"),
    "reverse-kl": ("reweighting.power", "ReverseKL"),
    "tv": ("reweighting.polytopes", "TotalVariation"),
    "cvar": ("reweighting.polytopes", "CVaR"),
    "mmd": ("kernel.mmd", "MMD"),
    "wasserstein": ("transport.moves", "Wasserstein"),
    "arks": ("transport.moves", "KernelSmoothing"),
}


def as_shift(shift: Shift | str) -> Shift:
    """Return a shift, given either itself or its text form.

    Examples
    --------
    >>> as_shift("chi2:0.5")
    ChiSquare(radius=0.5)
    """
    if isinstance(shift, Shift):
        return shift
    text = shift.strip().lower() if isinstance(shift, str) else ""
    if text == WorstGroup.name:
        return WorstGroup()
    name, _, size = (part.strip() for part in text.partition(":"))
    if name not in _TEXT_FORMS:
        raise InputError(
            f"shift={shift!r} is not a shift. Pass 'worst', or a name and a number as in "
            f"'kl:0.5'. The names are {', '.join(_TEXT_FORMS)}. Other shifts exist only as Python "
            "objects."
        )
    try:
        number = float(size)
    except ValueError:
        raise InputError(
            f"shift={shift!r} needs a number after the colon, as in '{name}:0.5'."
        ) from None
    module, family = _TEXT_FORMS[name]
    try:
        parsed: Shift = getattr(importlib.import_module(f".{module}", __package__), family)(number)
    except InputError as error:
        raise InputError(f"shift={shift!r}: {error}") from None
    return parsed


def resolve_shift(
    shift: Shift | str, by: str, *, classification: bool, has_groups: bool
) -> tuple[Shift, str]:
    """Settle ``shift="auto"`` and ``by="auto"``, each of which depends on the other."""
    chosen = None if isinstance(shift, str) and shift == "auto" else as_shift(shift)
    kind = "reweighting" if chosen is None else chosen.kind
    if kind == "transport":
        if by not in ("auto", "sample"):
            raise InputError(
                f"shift='{chosen}' moves features and takes no groups, but by={by!r}. "
                "Use by='sample', or a shift of the mix such as 'kl:0.5'."
            )
        by = "sample"
    by = resolve_by(
        by, classification=classification, has_groups=has_groups, reweighting=kind == "reweighting"
    )
    if chosen is None:
        # Over rows, KL's exponential weights chase outliers.
        chosen = ChiSquare(0.1) if by == "sample" else KL(0.5)
    return chosen, by
