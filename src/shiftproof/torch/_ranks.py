"""Sharing detached statistics between the ranks of a distributed run."""

import torch
import torch.distributed as dist
from torch import Tensor


def world_size(sync: bool) -> int:
    """The number of ranks that share each step."""
    return dist.get_world_size() if sync and dist.is_available() and dist.is_initialized() else 1


def total(values: Tensor, ranks: int) -> Tensor:
    """The sum over ranks, in place."""
    if ranks > 1:
        dist.all_reduce(values)
    return values


def pooled(columns: Tensor, ranks: int) -> tuple[Tensor, int]:
    """All ranks' columns side by side, and where this rank's begin. Zeros pad short batches."""
    if ranks == 1:
        return columns, 0
    longest = torch.tensor(columns.shape[1], device=columns.device)
    dist.all_reduce(longest, dist.ReduceOp.MAX)
    width = int(longest)
    start = dist.get_rank() * width
    table = columns.new_zeros(len(columns), ranks * width)
    table[:, start : start + columns.shape[1]] = columns
    return total(table, ranks), start


def with_value(surrogate: Tensor, value: Tensor) -> Tensor:
    """A scalar that equals ``value`` and has the gradient of ``surrogate``."""
    return value + (surrogate - surrogate.detach())
