"""What the shifts that act on another shift have in common."""

from typing import Any

from ..base import Shift
from ..options import set_fields
from ..text import as_shift


class Wrapper(Shift):
    """A way to train under the shift in the field ``shift``, which may be given as text."""

    shift: Any  # each subclass gives it a place among its own fields

    kind = "wrapping"
    needs_model = True

    def __post_init__(self) -> None:
        set_fields(self, shift=as_shift(self.shift))

    def __str__(self) -> str:
        return f"{super().__str__()}+{self.shift}"
