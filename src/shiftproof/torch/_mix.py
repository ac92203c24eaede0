"""A shift's worst mix for tensors. The mathematics is the shift's own."""

import array_api_compat.torch as xp
import numpy as np
import torch
from torch import Tensor

from .._errors import InputError
from .._shifts.base import Reweighting
from .._shifts.text import as_shift
from .._typing import Floats


class WorstMix:
    """The worst mix of a shift. It is not callable, or PyTorch 2.6 would compile each one anew."""

    def __init__(self, shift: Reweighting) -> None:
        self.shift = shift
        self._family = _family_of(shift)
        # As a tensor, the radius is an input of a compiled graph, which a schedule can change.
        with torch.inference_mode(False):
            self._radius = torch.tensor(shift.size or 0.0, dtype=torch.float64, device="cpu")

    def of_tensors(self, losses: Tensor, p: Tensor) -> Tensor:
        """For detached losses and their mix."""
        if not torch.compiler.is_compiling():
            return _worst_mix(self.shift, losses, p)
        mix: Tensor = (
            _uncompiled(self.shift, losses, p)
            if self._family is None
            else _operator(self._family, self._radius, losses, p)
        )
        return mix

    def of_arrays(self, losses: Floats, p: Floats) -> Floats:
        """The same for NumPy arrays."""
        mix: Floats = self.shift.worst_mix(np, losses, p)
        return mix


def _family_of(shift: Reweighting) -> str | None:
    """The text of the shift with ``{}`` for its radius, if text can describe it."""
    family = str(shift) if shift.size is None else f"{shift.name}:{{}}"
    try:
        return family if as_shift(family.format(shift.size)) == shift else None
    except InputError:
        return None


def _worst_mix(shift: Reweighting, losses: Tensor, p: Tensor) -> Tensor:
    if losses.device.type != "cpu":
        mix: Tensor = shift.worst_mix(xp, losses, p)
        return mix
    array = shift.worst_mix(np, losses.double().numpy(), p.double().numpy())
    return torch.from_numpy(array).to(losses.dtype)


_uncompiled = torch.compiler.disable(_worst_mix)


@torch.library.custom_op("shiftproof::worst_mix", mutates_args=())
def _operator(family: str, radius: Tensor, losses: Tensor, p: Tensor) -> Tensor:
    """One node in a compiled graph, instead of an unrolled root search."""
    shift = as_shift(family.format(radius.item())).as_reweighting("RobustLoss")
    return _worst_mix(shift, losses, p)


@_operator.register_fake
def _(family: str, radius: Tensor, losses: Tensor, p: Tensor) -> Tensor:
    return torch.empty_like(losses)
