"""A classifier's last linear layer, and the features that it reads."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._errors import InputError
from .._typing import Floats, Indices
from ._example_losses import log_odds_of_error
from ._frozen import batches, evaluating


class LastLayer(NamedTuple):
    """The layer's name within the model, its input for each row, and the rows' labels."""

    name: str
    features: Floats
    labels: Indices


def read_last_layer(model: nn.Module, x: Tensor, y: Tensor, batch_size: int) -> LastLayer:
    """Run the model in evaluation mode, and keep what reaches the layer that gives its logits."""
    if not isinstance(model, nn.Module):
        raise InputError(f"model has type {type(model).__name__}. Pass a torch.nn.Module.")
    names = {layer: name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)}
    calls: list[tuple[nn.Module, Tensor, Tensor]] = []

    def record(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        calls[:] = [(layer, inputs[0], output.clone())]

    hooks = [layer.register_forward_hook(record) for layer in names]
    pieces = []
    try:
        with evaluating(model) as frozen, torch.no_grad():
            for inputs, targets in batches(model, x, y, batch_size, movable=False):
                logits = frozen(inputs)
                log_odds_of_error(logits, targets)  # checks the labels against the logits
                if not calls or not _same_values(calls[0][2], logits):
                    raise InputError(
                        "The model's output is not that of an nn.Linear layer. Pass a model that "
                        "ends in one, without a softmax or other step after it."
                    )
                pieces.append(calls[0][1].reshape(len(inputs), -1).cpu())
    finally:
        for hook in hooks:
            hook.remove()
    features = torch.cat(pieces).double().numpy()
    if not np.isfinite(features).all():
        raise InputError("The last layer's input holds NaN or infinity. Check x and the weights.")
    name = next(name for layer, name in names.items() if layer is calls[0][0])
    return LastLayer(name, features, y.reshape(-1).long().cpu().numpy())


def _same_values(a: Tensor, b: Tensor) -> bool:
    if a.numel() != b.numel():
        return False
    return torch.allclose(a.flatten().to(b), b.flatten(), rtol=0, atol=0, equal_nan=True)
