"""The ARKS certificate for a network."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import type_before_parametrizations

from .._errors import InputError
from .._shifts.transport.certificate import Certificate, check_costs, make_certificate
from .._typing import Floats
from .._validation import check_number
from ._example_losses import LossFunction, example_losses
from ._frozen import Model, batches, evaluating
from ._penalised import ARKS

# In evaluation mode, none of these stretches a distance.
_CONTRACTIONS = (nn.Identity, nn.Flatten, nn.Dropout, nn.ReLU, nn.Tanh, nn.Sigmoid)


@overload
def certify(model: Model, x: Tensor, y: Tensor, *, cost: float, **options: Any) -> Certificate: ...


@overload
def certify(
    model: Model, x: Tensor, y: Tensor, *, cost: Sequence[float] | Floats, **options: Any
) -> list[Certificate]: ...


def certify(  # type: ignore[misc]
    model: Model,
    x: Tensor,
    y: Tensor,
    *,
    cost: float | Sequence[float] | Floats,
    bandwidth: float,
    lipschitz: float | str | None = None,
    loss_ceiling: float | None = None,
    confidence: float = 0.95,
    steps: int = 50,
    bounds: Any = None,
    loss_fn: LossFunction | None = None,
    batch_size: int = 1024,
) -> Certificate | list[Certificate]:
    """Limit the geometric mean loss when inputs move by a mean squared distance of ``cost``.

    The limit rests on each example's smoothed loss. Ascent finds that from below, so the result's
    ``kind`` is "estimate". With ``lipschitz`` it is bounded from above, and ``kind`` is "bound".

    Parameters
    ----------
    model : module or callable
        It runs in evaluation mode and is left unchanged.
    x, y : Tensor
        Held-out examples, if the statement is to be about the population.
    cost : float or sequence of floats
        The squared 2-Wasserstein radius. A sequence gives one certificate for each.
    bandwidth : float
        Any positive value is valid. For a statement about the population, fix it beforehand.
    lipschitz : float or "auto", optional
        A Lipschitz constant of ln(loss) in the input, for the Euclidean norm. "auto" derives one
        for cross-entropy on a `torch.nn.Sequential` of linear layers and common activations.
        The layers may be parametrised, as by `torch.nn.utils.parametrizations.spectral_norm`.
    loss_ceiling : float, optional
        A value that the loss never exceeds. It adds the finite-sample term, which makes the
        statement one about the population, with probability ``confidence``.
    confidence : float, default=0.95
    steps, bounds, loss_fn
        As for `ARKS`.
    batch_size : int, default=1024

    Returns
    -------
    Certificate, or a list of them
        ``risk`` is the limit, and ``str()`` says in words what it limits. ``vacuous`` is true if a
        constant prediction would do as well, and the words then say what would tighten it.

    Examples
    --------
    >>> model, x, y = nn.Linear(4, 3), torch.rand(8, 4), torch.randint(3, (8,))
    >>> certify(model, x, y, cost=0.01, bandwidth=0.5).kind
    'estimate'
    >>> certify(model, x, y, cost=0.01, bandwidth=0.5, lipschitz="auto").kind
    'bound'
    """
    costs = check_costs(cost)
    arks = ARKS(bandwidth, steps=steps, bounds=bounds, loss_fn=loss_fn, reduction="none").eval()
    inputs, _ = next(batches(model, x, y, batch_size))
    # A limit on the loss must not rest on losses that autocast has rounded.
    exact = torch.autocast(inputs.device.type, enabled=False)
    with evaluating(model) as frozen, torch.no_grad(), exact:
        if isinstance(lipschitz, str) and lipschitz == "auto":
            lipschitz = _cross_entropy_constant(frozen, loss_fn, inputs)
        constant = None if lipschitz is None else check_number(lipschitz, "lipschitz")
        pieces = [
            torch.stack([example_losses(loss_fn, frozen(a), b), arks(frozen, a, b)]).cpu()
            for a, b in batches(model, x, y, batch_size)
        ]
        constant_risk = _constant_risk(frozen, x, y, loss_fn, batch_size)
    losses, smoothed = torch.cat(pieces, dim=1).double().numpy()
    if constant is not None:
        tiny = torch.finfo(pieces[0].dtype).tiny
        # A loss that underflowed to zero is only known to be below the smallest float.
        smoothed = _upper_bound(
            np.maximum(losses, tiny), smoothed, constant, bandwidth, loss_ceiling
        )
    first = make_certificate(
        losses,
        smoothed,
        bandwidth=arks.bandwidth,
        cost=0.0,
        kind="estimate" if constant is None else "bound",
        loss="log_loss" if loss_fn is None else None,
        loss_ceiling=loss_ceiling,
        confidence=confidence,
        constant_risk=constant_risk,
    )
    certificates = [replace(first, cost=each) for each in costs]
    return certificates if np.ndim(cost) else certificates[0]


def _constant_risk(
    model: Model, x: Tensor, y: Tensor, loss_fn: LossFunction | None, batch_size: int
) -> float:
    """The mean loss of predicting the shares of the classes, or else the model's mean output."""
    if loss_fn is None:
        shares = y.flatten().long().bincount() / len(y)
        return float(torch.special.entr(shares).sum())
    sums = [model(a).sum(dim=0) for a, _ in batches(model, x, y, batch_size)]
    mean = torch.stack(sums).sum(dim=0) / len(x)
    targets = [b for _, b in batches(model, x, y, batch_size)]
    losses = [example_losses(loss_fn, torch.stack([mean] * len(b)), b) for b in targets]
    return float(torch.cat(losses).mean())


def _upper_bound(
    losses: Floats, found: Floats, constant: float, bandwidth: float, ceiling: float | None
) -> Floats:
    """loss·exp(bandwidth·constant²/4), unless the ascent has already disproved it."""
    with np.errstate(over="ignore"):
        limits: Floats = losses * np.exp(bandwidth * constant**2 / 4)
    if (found > 1.001 * limits).any():
        raise InputError(
            f"lipschitz={constant:g} is too small: ascent found a higher loss than it allows. "
            "Pass a true Lipschitz constant of ln(loss), or leave it out for an estimate."
        )
    if ceiling is not None:
        return np.maximum(np.minimum(limits, check_number(ceiling, "loss_ceiling")), found)
    if not np.isfinite(limits).all():
        raise InputError(
            f"With a Lipschitz constant of {constant:g}, the bound is infinite at "
            f"bandwidth={bandwidth:g}. Use a bandwidth near {4 / constant**2:.1g}."
        )
    return limits


def _cross_entropy_constant(model: Model, loss_fn: LossFunction | None, x: Tensor) -> float:
    """A Lipschitz constant of ln(cross-entropy) in the input.

    ln softplus has slope at most 1, and its argument has slope at most √2 in the logits.
    """
    if loss_fn is not None:
        raise InputError("lipschitz='auto' knows only cross-entropy. With loss_fn, pass a number.")
    return math.sqrt(2) * _lipschitz_constant(model, x)[0]


def _lipschitz_constant(layer: Any, x: Tensor) -> tuple[float, Tensor]:
    """The layer's constant, and its output on ``x``."""
    # The call lets hooks, such as pruning's, bring the weights up to date.
    output = layer(x.clone())
    if type(layer) is nn.Sequential:
        constant = 1.0
        for part in layer:
            factor, x = _lipschitz_constant(part, x)
            constant *= factor
    else:
        constant = _layer_constant(layer)
        x = type(layer).forward(layer, x.clone())
    if not torch.equal(output, x):
        raise InputError(
            f"lipschitz='auto' cannot follow the hook that changes the output of "
            f"{type(layer).__name__}. Pass a number, or leave it out for an estimate."
        )
    return constant, output


def _layer_constant(layer: Any) -> float:
    # Exact types: a subclass may compute anything.
    if isinstance(layer, nn.Linear) and type_before_parametrizations(layer) is nn.Linear:
        return float(torch.linalg.matrix_norm(layer.weight.detach().cpu().double(), 2))
    if type(layer) is nn.ELU:
        return max(1.0, abs(layer.alpha))
    if type(layer) is nn.LeakyReLU:
        return max(1.0, abs(layer.negative_slope))
    if type(layer) in _CONTRACTIONS:
        return 1.0
    raise InputError(
        f"lipschitz='auto' does not know the layer {type(layer).__name__}. "
        "Pass a number, or leave it out for an estimate."
    )
