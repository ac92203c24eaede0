"""Refit a network's last layer so that it no longer leans on a shortcut."""

import copy
import math
import warnings
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from .._data.groups import encode
from .._errors import InputError, ShiftproofWarning
from .._shifts.base import Shift
from .._shifts.text import as_shift
from .._typing import Floats
from .._validation import check_number
from ._head_fit import ALPHAS, Head, fit_heads, held_out_risks
from ._infer_groups import completed_groups
from ._last_layer import read_last_layer

Network = TypeVar("Network", bound=nn.Module)

_LEAST_GAIN = 0.02  # over guessing, as a share of its loss


def retrain_head(
    model: Network,
    x: Tensor,
    y: Tensor,
    groups: Tensor | None = None,
    *,
    shift: Shift | str = "worst",
    alpha: float | str = "auto",
    batch_size: int = 1024,
) -> Network:
    """A copy of a classifier, with its last layer refitted for the worst mix of groups.

    The layers before it are frozen, so the problem is that of `shiftproof.RobustClassifier`, and
    is solved exactly. It warns if, under cross-validation, the new layer is no better than a guess.

    Parameters
    ----------
    model : module
        Its output must be that of a `torch.nn.Linear`: one logit per class, or a single one for
        two classes. It runs in evaluation mode and is left unchanged.
    x, y : Tensor
        Inputs and integer labels, with every class. Held-out rows are worth more than rows that
        the model was trained on, and both can be passed together.
    groups : Tensor of shape (n,), optional
        Integers from 0, which are crossed with the classes. -1 marks an unknown group, and None
        makes all unknown. `infer_groups` then supplies them.
    shift : Shift or str, default="worst"
        A shift of the mix, around that in which all groups are equally large. ``kl:0`` gives a
        balanced logistic regression.
    alpha : float or "auto", default="auto"
        The ridge penalty on standardised features. "auto" chooses it by cross-validation.
    batch_size : int, default=1024

    Examples
    --------
    >>> y, colour = torch.arange(80) % 2, torch.arange(80) // 40
    >>> x = torch.stack([y + 0.1 * torch.randn(80), colour], dim=1)
    >>> repaired = retrain_head(nn.Linear(2, 2), x, y, colour)
    >>> bool((repaired(x).argmax(dim=1) == y).float().mean() > 0.95)
    True
    """
    chosen = as_shift(shift).as_reweighting("retrain_head")
    penalty = None if alpha == "auto" else check_number(alpha, "alpha")
    layer = read_last_layer(model, x, y, batch_size)
    old = model.get_submodule(layer.name)
    assert isinstance(old, nn.Linear)
    sizes = np.bincount(layer.labels, minlength=max(2, old.out_features))
    if sizes.min() < 2:
        raise InputError(
            f"y has {sizes.min()} of class {sizes.argmin()}. Pass at least two rows of each of the "
            f"model's {len(sizes)} classes."
        )
    crossed = encode(layer.labels).cross(encode(completed_groups(layer, groups)))
    if penalty is None:
        risks = held_out_risks(layer.features, layer.labels, crossed, chosen)
        penalty = ALPHAS[risks.argmin()]
        if risks.min() > (1 - _LEAST_GAIN) * math.log(len(sizes)):
            warnings.warn(
                f"Under cross-validation, the new layer's worst-case loss is {risks.min():.2g}, "
                f"and guessing has {math.log(len(sizes)):.2g}. The smallest group holds "
                f"{crossed.sums().min():.0f} of the rows. Label more rows of the small groups, or "
                "pass a milder shift such as 'kl:0'. If the groups were inferred, there may be no "
                "shortcut to remove.",
                ShiftproofWarning,
                stacklevel=2,
            )
    (head,) = fit_heads(layer.features, layer.labels, crossed, chosen, [penalty])
    # Given as already copied, the new layer takes the old one's place under all of its names.
    return copy.deepcopy(model, {id(old): _as_layer(head, old)})


def _as_layer(head: Head, old: nn.Linear) -> nn.Linear:
    """The head as a new layer. The old one may lack a bias, or share or derive its weight."""
    weight, bias = head
    if old.out_features == 1:
        weight = np.diff(weight, axis=0)
        bias = np.diff(bias)
    layer = nn.Linear(old.in_features, old.out_features, device="meta")
    layer.weight = nn.Parameter(_like(old.weight, weight), old.weight.requires_grad)
    layer.bias = nn.Parameter(_like(old.weight, bias), old.weight.requires_grad)
    return layer.train(old.training)


def _like(old: Tensor, values: Floats) -> Tensor:
    """The values in the precision and on the device of ``old``, which may lack float64."""
    return torch.tensor(values, dtype=old.dtype, device="cpu").to(old.device)
