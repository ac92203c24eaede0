"""From the size of a feared perturbation to the bandwidth of the Gaussian cost."""

import math
import warnings
from typing import Any

import torch
from torch import Tensor

from .._errors import CollapseWarning, InputError
from .._validation import check_number
from ._adversarial import PGD
from ._collapse import class_distance
from ._example_losses import (
    LossFunction,
    class_logits,
    example_losses,
    example_scores,
    value_and_gradient,
)
from ._frozen import Model, batches, evaluating
from ._geometry import dots, norms_of

_ADJUSTMENT_RATE = 0.3
_SAFE_PRICE = 4  # of the feared move, in units of the gain, while the model is guessing
_WIDEST = 1e4  # times the first bandwidth; bounds may put the size out of reach


def suggest_bandwidth(
    model: Model,
    x: Tensor,
    y: Tensor,
    *,
    size: float,
    norm: str = "linf",
    bounds: Any = None,
    loss_fn: LossFunction | None = None,
    batch_size: int = 1024,
) -> float:
    """A bandwidth with which to train `ARKS`, for its Gaussian cost.

    It is the squared length of the shortest move that does as much harm as a perturbation of
    ``size``, to first order and for the median example. The kernel falls to 1/e at such a move.
    It depends on which features the model uses, and not on how sure the model is, so it suits the
    whole of training.

    Parameters
    ----------
    model : module or callable
        Best trained for a short while. It runs in evaluation mode and is left unchanged.
    x, y : Tensor
        A few hundred examples are enough.
    size : float
        The perturbation that you fear.
    norm, bounds, loss_fn
        As for `ARKS`.
    batch_size : int, default=1024

    Warns
    -----
    CollapseWarning
        If moves of ``size`` can bring the classes' mean inputs together, and leave the model no
        better than a guess. The suggestion is then for a quarter of the distance between the means.

    Examples
    --------
    >>> x, y = torch.rand(8, 4), torch.zeros(8, dtype=torch.long)
    >>> round(suggest_bandwidth(lambda z: z.sum(dim=1), x, y, size=0.1), 3)  # 4 × 0.1²
    0.04
    """
    size = check_number(size, "size", exclusive=True)
    attack = PGD(size, norm=norm, steps=1, bounds=bounds, loss_fn=loss_fn)
    if loss_fn is None:
        attack.radius = _bearable_size(attack, model, x, y, batch_size)
    pieces = [_shortest_lengths(attack, model, *each) for each in batches(model, x, y, batch_size)]
    lengths = torch.cat(pieces)
    if not (lengths > 0).any():
        raise InputError(
            "No small move of the inputs raises the loss of this model on these examples. "
            "Pass a model that uses its inputs, and examples on which its loss is not flat."
        )
    return float(lengths[lengths > 0].median()) ** 2


def suggest_penalty(
    model: Model,
    x: Tensor,
    y: Tensor,
    *,
    size: float,
    norm: str = "linf",
    bounds: Any = None,
    loss_fn: LossFunction | None = None,
    batch_size: int = 1024,
) -> float:
    """A penalty with which to train `WRM`. The arguments are those of `suggest_bandwidth`.

    The move that sets the bandwidth is priced at one typical loss. That is ln 2 for cross-entropy,
    its value where a decision flips, and otherwise the model's mean absolute loss.

    Examples
    --------
    >>> x, y = torch.rand(8, 4), torch.zeros(8, dtype=torch.long)
    >>> round(suggest_penalty(lambda z: z.sum(dim=1), x, y, size=0.1), 1)
    17.3
    """
    bandwidth = suggest_bandwidth(
        model, x, y, size=size, norm=norm, bounds=bounds, loss_fn=loss_fn, batch_size=batch_size
    )
    if loss_fn is None:
        return math.log(2) / bandwidth
    with evaluating(model) as frozen, torch.no_grad():
        pieces = batches(model, x, y, batch_size)
        losses = torch.cat([example_losses(loss_fn, frozen(a), b) for a, b in pieces])
    return float(losses.abs().mean()) / bandwidth


def first_bandwidth(x: Tensor, size: float, norm: str) -> float:
    """A guess from which `next_bandwidth` can start: half of the features move by ``size``."""
    return size**2 * (x[0].numel() / 2 if norm == "linf" else 1)


def next_bandwidth(bandwidth: float | Tensor, moves: Tensor, size: float, norm: str) -> Tensor:
    """The bandwidth, changed so that the next moves come closer to ``size``."""
    squares = moves.float().square().sum()
    # For "linf", this is the mean change of a feature, where each counts by how far it moves.
    found = squares / moves.float().abs().sum() if norm == "linf" else (squares / len(moves)).sqrt()
    factor = (size / found).nan_to_num(2).clamp(0.5, 2) ** _ADJUSTMENT_RATE
    widest = _WIDEST * first_bandwidth(moves, size, norm)
    adjusted: Tensor = (bandwidth * factor).clamp(max=widest)
    return adjusted


def safe_bandwidth(
    bandwidth: float | Tensor, x: Tensor, size: float, norm: str, unit: Tensor
) -> Tensor:
    """A step down from ``bandwidth``, but not below the one at which a move of ``size`` is dear."""
    lowest = first_bandwidth(x, size, norm) / (_SAFE_PRICE * unit)
    narrowed: Tensor = lowest.clamp(min=bandwidth * 0.5**_ADJUSTMENT_RATE)
    return narrowed


def _bearable_size(attack: PGD, model: Model, x: Tensor, y: Tensor, batch_size: int) -> float:
    """The attack's radius, or with a warning a smaller one, if it is too large for the classes."""
    with evaluating(model) as frozen, torch.no_grad():
        outputs = [
            frozen(attack.perturb(frozen, *each)) for each in batches(model, x, y, batch_size)
        ]
    labels = y.cpu().reshape(-1).long()
    right = class_logits(torch.cat(outputs)).argmax(dim=1).cpu() == labels
    distance = class_distance(x, y, attack.norm)
    # Classes with close means may still lie far apart, as rings do. The model then shows it.
    if not 0 < distance < 2 * attack.radius or right.sum() > labels.bincount().max():
        return attack.radius
    warnings.warn(
        f"size={attack.radius:g} is too large for these classes: their mean inputs lie "
        f"{distance:.3g} apart, and under such moves the model is no better than a guess. The "
        f"suggestion is for size={distance / 4:.2g}, which leaves half of that distance.",
        CollapseWarning,
        stacklevel=3,
    )
    return distance / 4


def _shortest_lengths(attack: PGD, model: Model, x: Tensor, y: Tensor) -> Tensor:
    """How far each example must go along its gradient to gain what ``attack`` gains."""
    moves = attack.perturb(model, x, y) - x.detach()
    with torch.inference_mode(False), evaluating(model) as frozen:
        targets = y.clone()
        _, slope = value_and_gradient(
            lambda z: example_scores(attack.loss_fn, frozen(z), targets), x.clone()
        )
    harm = dots(slope, moves)
    # A feature that its bounds hold in place is no part of the way.
    lengths: Tensor = harm / norms_of(slope * (moves != 0))
    return lengths
