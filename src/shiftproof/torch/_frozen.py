"""Running a model without changing it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.parallel import DistributedDataParallel

from .._validation import check_count
from ._checks import check_batch

Model: TypeAlias = Callable[[Tensor], Tensor]


@contextmanager
def evaluating(model: Model) -> Iterator[Model]:
    """The model with dropout off and batch statistics frozen; each layer's mode comes back."""
    # The wrapper would expect a backward pass to the parameters after every forward pass.
    inner: Any = model.module if isinstance(model, DistributedDataParallel) else model
    thread = threading.get_ident()
    modes: dict[nn.Module, bool] = {}

    def freeze(module: nn.Module, *_: Any) -> None:
        if threading.get_ident() != thread or module in modes:
            return
        layers = [layer for layer in module.modules() if layer not in modes]
        modes.update((layer, layer.training) for layer in layers)
        module.eval()
        if any(isinstance(layer, nn.RNNBase) for layer in layers):
            # cuDNN's recurrent layers give no gradient in evaluation mode. PyTorch's own do.
            undo.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
            torch.backends.cudnn.enabled = False

    with ExitStack() as undo:
        undo.callback(_restore, modes)
        if (owner := _module_of(inner)) is not None:
            freeze(owner)
        if not isinstance(inner, nn.Module):
            # A function shows which modules it uses only by calling them.
            undo.enter_context(register_module_forward_pre_hook(freeze))
        yield inner


@contextmanager
def searching(model: Model, x: Tensor) -> Iterator[Model]:
    """The frozen model, in a setting in which its inputs can have gradients."""
    device = x.device.type if torch.amp.is_autocast_available(x.device.type) else "cpu"
    dtype = torch.get_autocast_dtype(device)
    # Gradients underflow in float16.
    enabled = torch.is_autocast_enabled(device) and (dtype != torch.float16 or x.dtype == dtype)
    # The cache would keep casts of the weights that were made without their gradients.
    autocast = torch.autocast(device, dtype, enabled=enabled, cache_enabled=False)
    with torch.inference_mode(False), torch.no_grad(), autocast, evaluating(model) as frozen:
        yield frozen


def batches(
    model: Model, x: Tensor, y: Tensor, size: int, *, movable: bool = True
) -> Iterator[tuple[Tensor, Tensor]]:
    """Pieces of the data, on the model's device."""
    check_batch(x, y, movable=movable)
    size = check_count(size, "batch_size")
    owner = _module_of(model)
    device = x.device if owner is None else next(owner.parameters(), x).device
    for inputs, targets in zip(x.split(size), y.split(size), strict=True):
        yield inputs.to(device), targets.to(device)


def _module_of(model: Model) -> nn.Module | None:
    """The model itself, or the module of which it is a method."""
    owner = getattr(model, "__self__", model)
    return owner if isinstance(owner, nn.Module) else None


def _restore(modes: dict[nn.Module, bool]) -> None:
    # A layer may do more in train() than set its flag. A parent sets all below it, so a child that
    # was met before its parent needs the second round.
    for layer, mode in 2 * list(modes.items()):
        if layer.training != mode:
            layer.train(mode)
