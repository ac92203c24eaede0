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
    """Call it with detached losses and their mix."""

    def __init__(self, shift: Reweighting) -> None:
        self.shift = shift
        try:
            self._text = str(shift) if type(as_shift(str(shift))) is type(shift) else None
        except InputError:
            self._text = None

    def __call__(self, losses: Tensor, p: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            return _worst_mix(self.shift, losses, p)
        mix: Tensor = (
            _uncompiled(self.shift, losses, p)
            if self._text is None
            else _operator(self._text, losses, p)
        )
        return mix

    def of_arrays(self, losses: Floats, p: Floats) -> Floats:
        """The same for NumPy arrays."""
        mix: Floats = self.shift.worst_mix(np, losses, p)
        return mix


def _worst_mix(shift: Reweighting, losses: Tensor, p: Tensor) -> Tensor:
    if losses.device.type != "cpu":
        mix: Tensor = shift.worst_mix(xp, losses, p)
        return mix
    array = shift.worst_mix(np, losses.double().numpy(), p.double().numpy())
    return torch.from_numpy(array).to(losses.dtype)


_uncompiled = torch.compiler.disable(_worst_mix)


@torch.library.custom_op("shiftproof::worst_mix", mutates_args=())
def _operator(shift: str, losses: Tensor, p: Tensor) -> Tensor:
    """One node in a compiled graph, instead of an unrolled root search."""
    return _worst_mix(as_shift(shift).as_reweighting("RobustLoss"), losses, p)


@_operator.register_fake
def _(shift: str, losses: Tensor, p: Tensor) -> Tensor:
    return torch.empty_like(losses)
