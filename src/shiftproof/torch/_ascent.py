"""Searches for each example's input z with the highest gain, less a cost or within a ball."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ._example_losses import value_and_gradient
from ._geometry import MoveCost, PerExample, clip_norm, dots, per_example, unit_steps

# A step of this many √bandwidth is long enough. Near a zero of the loss, the gradient of its
# logarithm would ask for any length.
_LONGEST_STEP = 2.0
_LENGTHS_TRIED = 33


def ascend(
    gain: PerExample,
    x: Tensor,
    project: PerExample,
    *,
    cost: MoveCost,
    bandwidth: float | Tensor,
    steps: int,
    floor: float,
) -> Tensor:
    """The best input for each example that gradient ascent finds.

    An example accepts a step only if its objective does not fall, and otherwise halves its rate.
    Where the gain is at or below ``floor`` it has no gradient, and a random point is tried.
    """
    z = x
    best, slope = value_and_gradient(gain, z)
    rate = torch.full_like(best, 0.5, dtype=x.dtype)
    for remaining in reversed(range(steps)):
        move = cost.step(z, x, bandwidth * slope, per_example(rate, x))
        stuck = best <= floor
        if floor > -math.inf:
            jump = torch.randn_like(x) * (bandwidth / x[0].numel()) ** 0.5
            move = clip_norm(move, _LONGEST_STEP * bandwidth**0.5)
            move = torch.where(per_example(stuck, x), jump, move)
        proposal = project(z + move)
        gains, slopes = value_and_gradient(gain, proposal) if remaining else (gain(proposal), slope)
        value = gains - cost(proposal, x) / bandwidth
        better = value >= best
        best = torch.where(better, value, best)
        z = torch.where(per_example(better, x), proposal, z)
        slope = torch.where(per_example(better, x), slopes, slope)
        rate = torch.where(stuck, rate, torch.where(better, 1.2 * rate, rate / 2))
    return z


def ascend_in_box(
    score: PerExample,
    gain_from: PerExample,
    x: Tensor,
    project: PerExample,
    *,
    size: float,
    bandwidth: float | Tensor,
    steps: int,
) -> Tensor:
    """The search for the Chebyshev cost, in which no feature moves by more than ``size``.

    Signed gradient steps choose a direction that reaches the edge of the box. Each example then
    goes the fraction of that way which would be best if its score were linear in the input.
    """
    low = project(x - size) - x
    high = project(x + size) - x
    scores, slope = value_and_gradient(score, x)
    fractions = torch.linspace(0, 1, _LENGTHS_TRIED, dtype=scores.dtype, device=x.device)
    prices = fractions * size / bandwidth
    best = gain_from(scores)
    worst = x
    direction = torch.zeros_like(x)
    reached = torch.zeros_like(scores)
    for step in range(1, steps + 1):
        unmoved = scores - reached * dots(direction, slope)
        direction.add_(slope.sign(), alpha=size / math.sqrt(step)).clamp_(low, high)
        predicted = unmoved[:, None] + dots(direction, slope)[:, None] * fractions
        reached = fractions[(gain_from(predicted) - prices).argmax(dim=1)]
        z = x.addcmul(per_example(reached.to(x), x), direction)
        scores, slope = value_and_gradient(score, z) if step < steps else (score(z), slope)
        value = gain_from(scores) - reached * size / bandwidth
        worst = torch.where(per_example(value > best, x), z, worst)
        best = torch.fmax(value, best)
    # Rounding may have left a feature just outside its bounds.
    return project(worst)


def ascend_in_ball(
    gain: PerExample,
    x: Tensor,
    start: Tensor,
    project: PerExample,
    radius: float,
    norm: str,
    lengths: Sequence[float],
) -> Tensor:
    """The best iterate of projected gradient ascent, with steps of the given ``lengths``."""
    z = worst = start
    best, slope = value_and_gradient(gain, z)
    for step, length in enumerate(lengths, 1):
        move = (z - x).add_(unit_steps(slope, norm), alpha=length)
        move = move.clamp_(-radius, radius) if norm == "linf" else clip_norm(move, radius)
        z = project(x + move)
        value, slope = value_and_gradient(gain, z) if step < len(lengths) else (gain(z), slope)
        worst = torch.where(per_example(value > best, x), z, worst)
        best = torch.fmax(value, best)
    return worst
