"""Which shifts an audit takes."""

from .._errors import InputError
from .._shifts.base import Shift
from .._shifts.text import as_shift, resolve_shift
from .._spelling import option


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


def asks_for_worst_case(
    shift: Shift | str, by: str, limit: float | None, *, has_groups: bool
) -> bool:
    """Whether the user said what may change, or set a limit on the worst case."""
    return shift != "auto" or by != "auto" or limit is not None or has_groups
