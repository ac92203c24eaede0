"""The worst case of a batch's losses, over its rows or over groups."""

from typing import Any

import torch
from torch import Tensor, nn

from .._errors import InputError
from .._shifts.base import Reweighting, Shift
from .._shifts.text import resolve_shift
from .._validation import check_number, check_weights
from ._mix import WorstMix
from ._ranks import pooled, total, with_value, world_size

_TINY = 1e-30
_PULL_KEPT = 0.995
_STARTING_STEPS = 10


class RobustLoss(nn.Module):
    """Reduce a batch's per-row losses to their worst case under a shift of the mix.

    Without ``group_counts``, every row of the batch is its own group and the result is the
    batch's exact worst case. With them, the module keeps a running loss for each group and an
    adversary that climbs toward the worst mix, so that it settles where groups tie. Batches may
    miss groups, and may be drawn plainly or balanced by group. The first batch, and every batch
    in ``eval()`` mode, gets its exact worst case; ``eval()`` leaves the state unchanged.

    Parameters
    ----------
    shift : Shift or str, default="auto"
        A reweighting shift. "auto" is ``kl:0.5`` over groups and ``chi2:0.1`` over rows.
    group_counts : array of shape (n_groups,), optional
        The size of each group in the whole training set, whatever the sampler. Shares work too.
    step_size : float, default=0.03
        How fast the adversary moves, relative to the mean loss. Lower it if the mix oscillates.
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
        self.shift, _ = resolve_shift(shift, "auto", classification=False, has_groups=self.grouped)
        if not isinstance(self.shift, Reweighting):
            raise InputError(
                f"shift='{self.shift}' is not a shift of the mix, such as 'kl:0.5'. "
                "To move the features, use ARKS, WRM, PGD or KernelDRO."
            )
        self.step_size = check_number(step_size, "step_size", exclusive=True)
        self.momentum = check_number(momentum, "momentum", high=1.0)
        self.sync = sync
        self._worst_mix = WorstMix(self.shift)
        if self.grouped:
            counts = _checked_counts(group_counts)
            self.register_buffer("group_counts", counts)
            self.register_buffer("group_losses", torch.full_like(counts, torch.nan))
            self.register_buffer("worst_case_probabilities", counts / counts.sum())
            self.register_buffer("pull", torch.zeros_like(counts))
            self.register_buffer("usual_sizes", torch.zeros_like(counts))
            self.register_buffer("appearances", torch.zeros_like(counts, dtype=torch.int64))
            self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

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
        mix = self._worst_mix(table[0].nan_to_num(0, 0, 0), table[1] / table[1].sum())
        return mix[start : start + len(losses)], (mix * table[0]).sum()

    def _over_groups(
        self, losses: Tensor, weights: Tensor, groups: Tensor, ranks: int
    ) -> tuple[Tensor, Tensor]:
        if self.group_counts.device != losses.device:
            self.to(losses.device)
        p = self.group_counts.to(losses.dtype)
        p = p / p.sum()
        sums = losses.new_zeros(2, len(p))
        sums = total(sums.index_add(1, groups, torch.stack([weights * losses, weights])), ranks)
        present, sizes = sums[1] > 0, sums[1].clamp(min=_TINY)
        means = sums[0] / sizes
        # An overflow makes this batch's result NaN, as it should, but must not spoil the state.
        usable = present & means.isfinite()
        if self.training:
            running = _fill_unseen(self._remember(means, sizes, usable), p)
            mix = self._climb(running, p)
            # A group that is in one batch of ten must count ten times there.
            scale = self.steps / self.appearances.clamp(min=1)
        else:
            running = _fill_unseen(torch.where(usable, means, self.group_losses), p)
            mix, scale = self._worst_mix(running, p), torch.ones_like(p)
        value = (mix * torch.where(present, means, running)).sum()
        return (mix * scale / sizes)[groups] * weights, value

    def _remember(self, means: Tensor, sizes: Tensor, usable: Tensor) -> Tensor:
        """Update the running losses. Returns estimates without lag, whose errors cancel."""
        self.steps.add_(1)
        rate = usable / self.appearances.add_(usable).clamp(min=1).to(means.dtype)
        usual = torch.lerp(self.usual_sizes.to(means.dtype), sizes, rate)
        old = self.group_losses.to(means.dtype)
        old = torch.where(usable & old.isnan(), means, old)
        surprise = torch.where(usable, (means - old) * sizes / usual, 0)
        self.group_losses.copy_(old + rate.clamp(min=1 - self.momentum) * surprise)
        self.usual_sizes.copy_(usual)
        return old + surprise

    def _climb(self, losses: Tensor, p: Tensor) -> Tensor:
        """Projected gradient ascent on the mix, knowing the set only through its worst mix.

        The losses add to a pull. The mix moves toward the pull's worst mix by a line search, and
        what that move does not use up is kept, so that noise cancels instead of biasing the mix.
        """
        mix, pull = self.worst_case_probabilities.to(losses.dtype), self.pull.to(losses.dtype)
        unit = (mix * self.group_losses.nan_to_num().abs()).sum().clamp(min=_TINY)
        pull = _PULL_KEPT * pull + self.step_size * (losses - (mix * losses).sum()) / unit
        direction = self._worst_mix(pull, p) - mix
        resistance = 2 * direction / (mix + 1 / len(p))
        step = (pull * direction).sum() / (resistance * direction).sum().clamp(min=_TINY)
        # At first the mix is the plain mean of the worst mixes, to get near its place quickly.
        starting = self.steps <= _STARTING_STEPS
        step = torch.where(starting, 1 / self.steps.to(losses.dtype), step.clamp(0, 1))
        self.pull.copy_(torch.where(starting, 0, pull - step * resistance))
        mix = mix + step * direction
        mix = mix / mix.sum()
        self.worst_case_probabilities.copy_(mix)
        return mix

    def _check(self, losses: Tensor, groups: Tensor | None, sample_weight: Tensor | None) -> None:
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
        on_host = losses.device.type == "cpu" and not torch.compiler.is_compiling()
        if on_host and sample_weight is not None and sample_weight.min() < 0:
            raise InputError("sample_weight holds a negative value. Pass weights of 0 or more.")
        if groups is None:
            return
        count = len(self.group_counts)
        if groups.is_floating_point() or (on_host and (groups.min() < 0 or groups.max() >= count)):
            raise InputError(
                f"groups must hold integers from 0 to {count - 1}, the positions in group_counts, "
                f"but has {groups.dtype} values from {groups.min()} to {groups.max()}."
            )
        if self.group_losses.element_size() < 4:
            raise InputError(
                f"The running losses were cast to {self.group_losses.dtype}, which cannot hold "
                "small updates. Keep RobustLoss in float32; the losses may have any precision."
            )


def _fill_unseen(losses: Tensor, p: Tensor) -> Tensor:
    """A group that was never seen is taken to be average."""
    unseen, known = losses.isnan(), losses.nan_to_num()
    return torch.where(unseen, (p * known).sum() / (p * ~unseen).sum().clamp(min=_TINY), known)


def _checked_counts(group_counts: Any) -> Tensor:
    values = group_counts.tolist() if isinstance(group_counts, Tensor) else group_counts
    if not hasattr(values, "__len__"):
        raise InputError(
            f"group_counts={group_counts!r} is not valid. Pass the size of each group, "
            "as torch.bincount(groups) gives."
        )
    return torch.tensor(check_weights(values, len(values), "group_counts"), dtype=torch.float32)
