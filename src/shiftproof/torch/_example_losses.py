"""Each example's loss, its logarithm, and their gradients in the inputs."""

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from .._errors import InputError
from ._checks import on_host

LossFunction: TypeAlias = Callable[[Tensor, Tensor], Tensor]

# Below this, softplus(a) = exp(a) to single precision.
_LINEAR_BELOW = -15.0


def example_losses(loss_fn: LossFunction | None, outputs: Tensor, y: Tensor) -> Tensor:
    """One loss per example, in at least single precision. Cross-entropy without ``loss_fn``."""
    if loss_fn is None:
        return losses_from(None, log_odds_of_error(outputs, y))
    if not callable(loss_fn):
        raise InputError(
            f"loss_fn={loss_fn!r} is not valid. Pass a function of outputs and targets, such as "
            "nn.MSELoss(reduction='none')."
        )
    losses = loss_fn(at_least_float32(outputs), y)
    if losses.ndim == 0 or len(losses) != len(outputs):
        raise InputError(
            f"loss_fn returned shape {tuple(losses.shape)} for {len(outputs)} examples. "
            "Return one loss per example, as with reduction='none'."
        )
    if losses.numel() > max(outputs.numel(), y.numel()):
        raise InputError(
            f"loss_fn broadcast outputs of shape {tuple(outputs.shape)} against targets of shape "
            f"{tuple(y.shape)}. Give both the same shape."
        )
    return at_least_float32(losses).reshape(len(losses), -1).mean(dim=1)


def example_scores(loss_fn: LossFunction | None, outputs: Tensor, y: Tensor) -> Tensor:
    """What a search differentiates: the losses, or for cross-entropy the log odds of an error.

    The log odds rise with the loss, and keep their gradient however sure the model is.
    """
    if loss_fn is None:
        return log_odds_of_error(outputs, y)
    return example_losses(loss_fn, outputs, y)


def losses_from(loss_fn: LossFunction | None, scores: Tensor) -> Tensor:
    """The losses that belong to ``scores``."""
    return functional.softplus(scores, threshold=40) if loss_fn is None else scores


def log_losses_from(loss_fn: LossFunction | None, scores: Tensor) -> Tensor:
    """The logarithms of the losses that belong to ``scores``."""
    if loss_fn is not None:
        return scores.clamp(min=torch.finfo(scores.dtype).tiny).log()
    safe = losses_from(None, scores.clamp(min=_LINEAR_BELOW)).log()
    return torch.where(scores < _LINEAR_BELOW, scores, safe)


def log_odds_of_error(logits: Tensor, y: Tensor) -> Tensor:
    """The a in cross-entropy = softplus(a). A single logit per example means two classes."""
    logits = at_least_float32(logits)
    if y.is_floating_point() or logits.ndim > 2 or y.numel() != len(logits):
        raise InputError(
            f"Cross-entropy needs logits of shape (n, classes) and n integer labels, but got "
            f"{tuple(logits.shape)} and {y.dtype} labels of shape {tuple(y.shape)}. "
            "Convert the labels with y.long(), or pass loss_fn= for any other task."
        )
    logits = class_logits(logits)
    own = y.reshape(-1, 1).long()
    if on_host(own) and (own.min() < 0 or own.max() >= logits.shape[1]):
        raise InputError(
            f"y ranges from {own.min()} to {own.max()}, but the model scores {logits.shape[1]} "
            "classes. Number them from 0, or pass loss_fn= to ignore some."
        )
    return logits.scatter(1, own, -torch.inf).logsumexp(dim=1) - logits.gather(1, own)[:, 0]


def class_logits(logits: Tensor) -> Tensor:
    """One column per class."""
    logits = at_least_float32(logits).reshape(len(logits), -1)
    return functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


def value_and_gradient(function: Callable[[Tensor], Tensor], z: Tensor) -> tuple[Tensor, Tensor]:
    """One value per example and its gradient in ``z``. No parameter's ``grad`` is touched."""
    with torch.enable_grad():
        z = z.detach().requires_grad_()
        values = function(z)
        if not values.requires_grad:
            raise InputError(
                "The loss has no gradient in the inputs. Use a differentiable model and loss."
            )
        (gradient,) = torch.autograd.grad(values.sum(), z)
    return values.detach(), gradient.nan_to_num(0, 0, 0)


def at_least_float32(values: Tensor) -> Tensor:
    """Half precision widened, and any other as it is."""
    if not isinstance(values, Tensor):
        raise InputError(
            f"The model returned a {type(values).__name__}. Wrap it in a module that returns one "
            "tensor, such as the logits."
        )
    return values.to(torch.promote_types(values.dtype, torch.float32))
