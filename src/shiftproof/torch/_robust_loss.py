"""The worst case of a batch's losses, over its rows or over groups."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._errors import InputError
from .._shifts.base import Reweighting, Shift
from .._shifts.text import resolve_shift
from .._validation import check_number, check_weights
from ._checks import check_tensor, move_buffers, on_host
from ._group_adversary import State, respond
from ._mix import WorstMix
from ._ranks import pooled, total, with_value, world_size


class RobustLoss(nn.Module):
    """Reduce a batch's per-row losses to their worst case under a shift of the mix.

    Without ``group_counts``, every row of the batch is its own group and the result is the
    batch's exact worst case. With them, the module keeps a running loss for each group and an
    adversary that climbs toward the worst mix, so that it settles where groups tie. Batches may
    miss groups, and may be drawn plainly or balanced by group. The first batch, and every batch
    in ``eval()`` mode, gets its exact worst case; ``eval()`` leaves the state unchanged.

    The group -1 means unknown. Such rows are taken to follow the mix of ``group_counts``, and
    carry the part of the worst mix that agrees with it. The adversary sees only the known rows.

    Parameters
    ----------
    shift : Shift or str, default="auto"
        A reweighting shift. "auto" is ``kl:0.5`` over groups and ``chi2:0.1`` over rows.
    group_counts : array of shape (n_groups,), optional
        The size of each group in the whole training set, whatever the sampler. Shares work too.
        The rows of a group whose size is 0 get no weight.
    step_size : float, default=0.03
        How fast the adversary moves at first, relative to the mean loss. At step t it is divided
        by √(1 + t/100), or by 10 at most. Lower it if the mix oscillates.
    momentum : float, default=0.9
        What a running loss keeps of its past, each time that its group is in a batch.
    sync : bool, default=True
        Whether the ranks of an initialised process group act as one batch in training mode.
        Every rank must then call the module at every step. The value is the global one, and the
        gradient is exact once `DistributedDataParallel` has averaged it.

    Attributes
    ----------
    group_losses : Tensor of shape (n_groups,)
        The running losses, NaN for a group not seen yet.
    worst_case_probabilities : Tensor of shape (n_groups,)
        The adversary's current mix.

    Examples
    --------
    >>> losses, groups = torch.tensor([1.0, 1.0, 1.0, 5.0]), torch.tensor([0, 0, 0, 1])
    >>> RobustLoss("tv:0.25", group_counts=[500, 500])(losses, groups)
    tensor(4.)
    >>> RobustLoss("cvar:0.5")(losses)
    tensor(3.)
    """

    group_counts: Tensor
    group_losses: Tensor
    worst_case_probabilities: Tensor
    pull: Tensor
    usual_sizes: Tensor
    appearances: Tensor
    steps: Tensor

    def __init__(
        self,
        shift: Shift | str = "auto",
        *,
        group_counts: Any = None,
        step_size: float = 0.03,
        momentum: float = 0.9,
        sync: bool = True,
    ) -> None:
        super().__init__()
        self.grouped = group_counts is not None
        self.shift = shift
        self.step_size = check_number(step_size, "step_size", exclusive=True)
        self.momentum = check_number(momentum, "momentum", high=1.0)
        self.sync = sync
        if self.grouped:
            counts = _checked_counts(group_counts)
            self.register_buffer("group_counts", counts)
            self.register_buffer("group_losses", torch.full_like(counts, torch.nan))
            self.register_buffer("worst_case_probabilities", counts / counts.sum())
            self.register_buffer("pull", torch.zeros_like(counts))
            self.register_buffer("usual_sizes", torch.zeros_like(counts))
            self.register_buffer("appearances", torch.zeros_like(counts, dtype=torch.int64))
            self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

    @property
    def shift(self) -> Reweighting:
        """Assign another one, or its text, to follow a schedule."""
        return self._worst_mix.shift

    @shift.setter
    def shift(self, shift: Shift | str) -> None:
        chosen, _ = resolve_shift(shift, "auto", classification=False, has_groups=self.grouped)
        remedy = "To move the features, use ARKS, WRM, PGD or KernelDRO."
        self._worst_mix = WorstMix(chosen.as_reweighting("RobustLoss", remedy))

    def forward(
        self, losses: Tensor, groups: Tensor | None = None, *, sample_weight: Tensor | None = None
    ) -> Tensor:
        """Reduce ``losses`` of shape (n,). ``groups`` holds positions in ``group_counts``."""
        self._check(losses, groups, sample_weight)
        losses = losses.to(torch.promote_types(losses.dtype, torch.float32))
        weights = torch.ones_like(losses) if sample_weight is None else sample_weight.to(losses)
        ranks = world_size(self.sync and self.training)
        with torch.no_grad():
            if groups is None:
                parts, value = self._over_rows(losses.detach(), weights, ranks)
            else:
                ids = groups.to(losses.device, torch.int64)
                parts, value = self._over_groups(losses.detach(), weights, ids, ranks)
        # DistributedDataParallel averages gradients, where these parts must add up.
        return with_value(ranks * (parts * losses).sum(), value)

    def extra_repr(self) -> str:
        return f"'{self.shift}'" + (f", {len(self.group_counts)} groups" if self.grouped else "")

    def _over_rows(self, losses: Tensor, weights: Tensor, ranks: int) -> tuple[Tensor, Tensor]:
        table, start = pooled(torch.stack([losses, weights]), ranks)
        # A batch that is all masked counts for nothing, where 0/0 would ruin the model.
        masked = table[1].sum() == 0
        p = table[1] + masked
        finite = table[0].nan_to_num(0, 0, 0)
        mix = self._worst_mix.of_tensors(finite, p / p.sum()) * ~masked
        return mix[start : start + len(losses)], (mix * table[0]).sum()

    def _over_groups(
        self, losses: Tensor, weights: Tensor, groups: Tensor, ranks: int
    ) -> tuple[Tensor, Tensor]:
        if self.group_counts.device != losses.device:
            move_buffers(self, losses.device)
        columns = len(self.group_counts) + 1
        groups = groups % columns  # the unknown group, -1, comes last
        sums = losses.new_zeros(2, columns)
        sums = sums.index_add(1, groups, torch.stack([weights * losses, weights]))
        sums = total(sums, ranks)
        state = State(*[getattr(self, name) for name in State._fields])
        rates = (self.step_size, self.momentum) if self.training else None
        if not on_host(losses):
            parts, value = respond(torch, self._worst_mix.of_tensors, state, sums, rates)
            return parts[groups] * weights, value
        views = State(*(buffer.numpy() for buffer in state))
        with np.errstate(all="ignore"):
            results = respond(np, self._worst_mix.of_arrays, views, sums.double().numpy(), rates)
        parts, value = (torch.as_tensor(each, dtype=losses.dtype) for each in results)
        return parts[groups] * weights, value

    def _check(self, losses: Tensor, groups: Tensor | None, sample_weight: Tensor | None) -> None:
        check_tensor(losses, "losses")
        if losses.ndim != 1 or len(losses) == 0:
            raise InputError(
                f"losses has shape {tuple(losses.shape)}. Pass one loss per row: use "
                "reduction='none', and average over any other axes."
            )
        if self.grouped != (groups is not None):
            raise InputError(
                "groups and group_counts go together. Give RobustLoss(group_counts=...) each "
                "batch's groups, or leave out both for the worst case over rows."
            )
        for name, values in (("groups", groups), ("sample_weight", sample_weight)):
            if values is not None and (
                not isinstance(values, Tensor) or values.shape != losses.shape
            ):
                raise InputError(f"{name} must be a tensor of shape ({len(losses)},), like losses.")
        # Looking at values would stall any other device.
        readable = on_host(losses)
        if readable and sample_weight is not None and not sample_weight.min() >= 0:
            raise InputError("sample_weight holds a negative value or NaN. Pass 0 or more.")
        if groups is None:
            return
        count = len(self.group_counts)
        if groups.is_floating_point() or (
            readable and (groups.long().min() < -1 or groups.max() >= count)
        ):
            raise InputError(
                f"groups must hold integers from 0 to {count - 1}, the positions in group_counts, "
                f"or -1 for unknown, but has {groups.dtype} values from {groups.min()} to "
                f"{groups.max()}."
            )
        if self.group_losses.element_size() < 4:
            raise InputError(
                f"The running losses were cast to {self.group_losses.dtype}, which cannot hold "
                "small updates. Keep RobustLoss in float32; the losses may have any precision."
            )


def _checked_counts(group_counts: Any) -> Tensor:
    values = group_counts.tolist() if isinstance(group_counts, Tensor) else group_counts
    if not hasattr(values, "__len__"):
        raise InputError(
            f"group_counts={group_counts!r} is not valid. Pass the size of each group, "
            "as torch.bincount(groups) gives."
        )
    return torch.tensor(check_weights(values, len(values), "group_counts"), dtype=torch.float32)
