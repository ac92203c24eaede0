"""Text forms of shifts, and what ``shift="auto"`` means."""

from .._data.groups import resolve_by
from .._errors import InputError
from .base import Shift
from .kernel.mmd import MMD
from .reweighting.polytopes import CVaR, TotalVariation, WorstGroup
from .reweighting.power import KL, ChiSquare, Hellinger, ReverseKL
from .transport.moves import KernelSmoothing, Wasserstein

_SIZED = (
    KL,
    ChiSquare,
    Hellinger,
    ReverseKL,
    TotalVariation,
    CVaR,
    MMD,
    Wasserstein,
    KernelSmoothing,
)
_TEXT_FORMS = {family.name: family for family in _SIZED}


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
    try:
        parsed: Shift = _TEXT_FORMS[name](number)
    except InputError as error:
        raise InputError(f"shift={shift!r}: {error}") from None
    return parsed


def resolve_shift(
    shift: Shift | str, by: str, *, classification: bool, has_groups: bool
) -> tuple[Shift, str]:
    """Settle ``shift="auto"`` and ``by="auto"``, each of which depends on the other."""
    chosen = None if isinstance(shift, str) and shift == "auto" else as_shift(shift)
    if chosen is not None and chosen.needs_model:
        if by not in ("auto", "sample"):
            raise InputError(
                f"shift='{chosen}' moves features and takes no groups, but by={by!r}. "
                "Use by='sample', or a shift of the mix such as 'kl:0.5'."
            )
        by = "sample"
    reweighting = chosen is None or chosen.reweights
    by = resolve_by(
        by, classification=classification, has_groups=has_groups, reweighting=reweighting
    )
    if chosen is None:
        # Over rows, KL's exponential weights chase outliers.
        chosen = ChiSquare(0.1) if by == "sample" else KL(0.5)
    return chosen, by
