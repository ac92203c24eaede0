"""Signs that the feared perturbation is too large for the classes."""

import torch
from torch import Tensor

from ._example_losses import LossFunction, at_least_float32, example_losses

# An objective that is not this share below a constant prediction's loss is hardly worth a model.
_LEAST_GAIN = 0.1


def constant_loss(loss_fn: LossFunction | None, outputs: Tensor, y: Tensor) -> Tensor:
    """The mean loss of giving every example the batch's mean output."""
    mean = at_least_float32(outputs).mean(dim=0)
    return example_losses(loss_fn, mean.expand_as(outputs).contiguous(), y).mean().detach()


def is_guessing(objective: Tensor, constant: Tensor) -> Tensor:
    """Whether a training objective is hardly below the loss of a constant prediction."""
    return objective > constant - _LEAST_GAIN * constant.abs()


def class_distance(x: Tensor, y: Tensor, norm: str) -> float:
    """The median distance between the mean inputs of two classes, or infinity for one class.

    Moves of half that distance bring the means together, and no linear model then beats a guess.
    """
    inputs = at_least_float32(x.detach().cpu()).reshape(len(x), -1)
    labels = y.cpu().reshape(-1)
    means = torch.stack([inputs[labels == label].mean(dim=0) for label in labels.unique()])
    distances = torch.pdist(means, p=torch.inf if norm == "linf" else 2)
    return float(distances.median()) if len(distances) else torch.inf
