"""Checks and placement of tensors, which never read values back from a device."""

import torch
from torch import Tensor

from .._errors import InputError


def on_host(tensor: Tensor) -> bool:
    """Whether its values can be read for free. NumPy is then far faster on short vectors."""
    return tensor.device.type == "cpu" and not torch.compiler.is_compiling()


def move_buffers(module: torch.nn.Module, device: torch.device) -> None:
    """Move a module's state to a device, outside inference mode so that it can be updated."""
    with torch.inference_mode(False):
        module.to(device)


def check_tensor(value: object, name: str) -> None:
    """Refuse arrays and frames."""
    if not isinstance(value, Tensor):
        raise InputError(
            f"{name} has type {type(value).__name__}. Pass a tensor, as torch.as_tensor gives."
        )


def check_batch(x: Tensor, y: Tensor, *, movable: bool = True) -> None:
    """Refuse anything but inputs with one target each. Only floats are ``movable``."""
    check_tensor(x, "x")
    check_tensor(y, "y")
    if movable and not x.is_floating_point():
        raise InputError(f"x has type {x.dtype}, which cannot be moved. Pass floats.")
    if x.ndim == 0 or x.shape[:1] != y.shape[:1] or len(x) == 0:
        raise InputError(
            f"x has shape {tuple(x.shape)} and y has {tuple(y.shape)}. Pass a batch of examples, "
            "with one target for each."
        )
