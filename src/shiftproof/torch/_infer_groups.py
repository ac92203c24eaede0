"""Groups for the rows that have no group label."""

from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from .._data.groups import encode
from .._errors import InputError
from .._shifts.text import as_shift
from .._typing import Floats, Indices
from ._head_fit import ALPHAS, fit_heads, held_out_risks
from ._last_layer import LastLayer, read_last_layer

UNKNOWN = -1
_PROBE_ALPHA = 1e-3
_SHARE_ROUNDS = 50


def infer_groups(
    model: nn.Module, x: Tensor, y: Tensor, groups: Tensor | None = None, *, batch_size: int = 1024
) -> Tensor:
    """A group for every row, from the features that a trained classifier's last layer reads.

    Where some rows have a group, a logistic regression within each class learns it from them and
    labels the rest. Where none has, a first model assigns each row to the class with the nearest
    mean features. It is too simple to memorise rows, so it errs where a shortcut fails. A row of
    class c then gets the group 2c if that model is right, and 2c + 1 if it is wrong.

    Parameters
    ----------
    model, x, y, groups, batch_size
        As for `retrain_head`.

    Returns
    -------
    Tensor of shape (n,)
        Groups for `RobustLoss` or `retrain_head`, on the device of ``y``. Known ones are kept.

    Examples
    --------
    >>> x, y = torch.tensor([[0.0], [0.1], [1.0], [1.1], [0.9]]), torch.tensor([0, 0, 1, 1, 0])
    >>> infer_groups(nn.Linear(1, 2), x, y)
    tensor([0, 0, 2, 2, 1])
    """
    layer = read_last_layer(model, x, y, batch_size)
    return torch.as_tensor(completed_groups(layer, groups), device=y.device)


def completed_groups(layer: LastLayer, groups: Tensor | None) -> Indices:
    """The groups, checked, with an inferred one for each row that lacks it."""
    codes = _checked(groups, len(layer.labels))
    if (codes == UNKNOWN).all():
        return np.asarray(2 * layer.labels + (_nearest_class(layer) != layer.labels))
    for label in np.unique(layer.labels[codes == UNKNOWN]):
        rows = layer.labels == label
        if (codes[rows] == UNKNOWN).all():
            raise InputError(
                f"No row of class {label} has a known group. Label some rows of every class, or "
                "leave out groups to have them all inferred."
            )
        codes[rows] = _fill_unknown(layer.features[rows], codes[rows])
    return codes


def _checked(groups: Any, size: int) -> Indices:
    if groups is None:
        return np.full(size, UNKNOWN)
    if not isinstance(groups, Tensor) or groups.shape != (size,):
        raise InputError(f"groups must be a tensor of shape ({size},), with one group per row.")
    if groups.is_floating_point() or groups.long().min() < UNKNOWN:
        raise InputError(
            f"groups has {groups.dtype} values from {groups.min()} to {groups.max()}. "
            "Pass integers from 0, and -1 where the group is unknown."
        )
    return groups.cpu().numpy().astype(np.intp)


def _nearest_class(layer: LastLayer) -> Indices:
    classes = np.unique(layer.labels)
    means = np.stack([layer.features[layer.labels == label].mean(axis=0) for label in classes])
    closeness = layer.features @ means.T - (means**2).sum(axis=1) / 2
    nearest: Indices = classes[closeness.argmax(axis=1)]
    return nearest


def _fill_unknown(features: Floats, codes: Indices) -> Indices:
    """The groups of one class's rows, with the unknown ones predicted from the known."""
    unknown = codes == UNKNOWN
    known = encode(codes[~unknown])
    filled = codes.copy()
    if len(known) == 1:
        filled[unknown] = known.labels[0]
        return filled
    plain = as_shift("kl:0").as_reweighting("infer_groups")
    problem = features[~unknown], known.codes, known, plain
    # Cross-validation needs two rows of each group.
    alpha = ALPHAS[held_out_risks(*problem).argmin()] if known.sums().min() > 1 else _PROBE_ALPHA
    (probe,) = fit_heads(*problem, [alpha])
    logits = probe.logits(features[unknown])
    filled[unknown] = known.labels[(logits + _log_shares(logits)).argmax(axis=1)]
    return filled


def _log_shares(logits: Floats) -> Floats:
    """The mix of groups among these rows, by expectation maximisation (Saerens et al., 2002).

    The probe takes all groups to be equally common. Uncorrected, its few mistakes on a large group
    would outnumber the true rows of a rare one.
    """
    log_shares = np.zeros(logits.shape[1])
    for _ in range(_SHARE_ROUNDS):
        # One more row for each group keeps a share from reaching zero.
        log_shares = np.log(softmax(logits + log_shares, axis=1).sum(axis=0) + 1)
    return log_shares
