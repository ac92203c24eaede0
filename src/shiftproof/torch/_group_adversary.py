"""One step of the adversary over groups, for tensors or for NumPy views of them."""

from collections.abc import Callable
from typing import NamedTuple

from .._typing import Array, Namespace

_TINY = 1e-30
_PULL_KEPT = 0.995
_STARTING_STEPS = 10
_FULL_STEPS = 100
_LEAST_STEP = 0.1


class State(NamedTuple):
    """The module's buffers, which a training step changes in place. Each has one entry per group.

    ``appearances`` counts the batches that held a group, out of ``steps``, and ``usual_sizes`` is
    its mean number of rows in those. ``pull`` is the adversary's accumulated gradient.
    """

    group_counts: Array
    group_losses: Array
    worst_case_probabilities: Array
    pull: Array
    usual_sizes: Array
    appearances: Array
    steps: Array


def respond(
    xp: Namespace,
    worst_mix: Callable[[Array, Array], Array],
    state: State,
    sums: Array,
    rates: tuple[float, float] | None,
) -> tuple[Array, Array]:
    """The weight of each group's rows in the gradient, and the batch's value.

    ``sums`` holds each group's sum of losses and number of rows, and last those of the rows
    whose group is unknown, which also get the last weight. ``rates`` are the step size and the
    momentum; without them the state stays as it is, and the worst case is exact.
    """
    present = sums[1, :-1] > 0
    sizes = sums[1, :-1].clip(min=_TINY)
    means = sums[0, :-1] / sizes
    counts = state.group_counts + xp.zeros_like(sizes)
    p = counts / counts.sum()
    # An overflow makes this batch's result NaN, as it should, but must not spoil the state.
    usable = present & xp.isfinite(means)
    if rates is None:
        losses = _fill_unseen(xp, xp.where(usable, means, state.group_losses), p)
        mix = worst_mix(losses, p)
        rarity = 1
    else:
        losses = _fill_unseen(xp, _update_losses(xp, state, means, sizes, usable, rates[1]), p)
        mix = _ascend(xp, worst_mix, state, losses, p, rates[0])
        # A group that is in one batch of ten must count ten times there.
        rarity = state.steps / state.appearances.clip(min=1)
    # Rows of unknown group are a sample of p, so they can stand for as much of p as the mix holds.
    overlap = xp.where(p > 0, mix / p.clip(min=_TINY), 1).min()
    unknown_weight = overlap / sums[1].sum().clip(min=_TINY)
    rest = mix - unknown_weight * sums[1, -1] * p
    weights = xp.where(present, rarity * rest / sizes, 0)
    value = (rest * xp.where(present, means, losses)).sum() + unknown_weight * sums[0, -1]
    return xp.concatenate([weights, unknown_weight[None]]), value


def _update_losses(
    xp: Namespace, state: State, means: Array, sizes: Array, usable: Array, momentum: float
) -> Array:
    """Update the running losses. Returns estimates without lag, whose errors cancel."""
    state.steps[...] = state.steps + 1
    state.appearances[...] = state.appearances + usable
    rate = usable / state.appearances.clip(min=1)
    usual = state.usual_sizes + rate * (sizes - state.usual_sizes)
    old = xp.where(usable & xp.isnan(state.group_losses), means, state.group_losses)
    innovation = xp.where(usable, (means - old) * sizes / usual, 0)
    state.group_losses[...] = old + rate.clip(min=1 - momentum) * innovation
    state.usual_sizes[...] = usual
    return old + innovation


def _ascend(
    xp: Namespace,
    worst_mix: Callable[[Array, Array], Array],
    state: State,
    losses: Array,
    p: Array,
    step_size: float,
) -> Array:
    """Projected gradient ascent on the mix, knowing the set only through its worst mix.

    The gradients accumulate in ``pull``. The mix moves toward their worst mix by a line search (a
    Frank–Wolfe step), and the residual is kept, so that noise cancels instead of biasing the mix.
    """
    mix = state.worst_case_probabilities
    running = state.group_losses
    unit = xp.where(xp.isnan(running), 0, mix * abs(running)).sum() + _TINY
    # As the model's own steps shrink, a constant step would make the two circle around a tie.
    # The floor lets the mix still follow a model that changes late in a long run.
    step_size = step_size * ((1 + state.steps / _FULL_STEPS) ** -0.5).clip(min=_LEAST_STEP)
    pull = _PULL_KEPT * state.pull + step_size * (losses - (mix * losses).sum()) / unit
    direction = worst_mix(pull, p) - mix
    curvature = 2 * direction / (mix + 1 / len(p))
    step = (pull * direction).sum() / ((curvature * direction).sum() + _TINY)
    # At first the mix is the plain mean of the worst mixes, to get near its place quickly.
    starting = state.steps <= _STARTING_STEPS
    step = xp.where(starting, 1 / state.steps, step.clip(0, 1))
    state.pull[...] = xp.where(starting, 0, pull - step * curvature)
    moved = mix + step * direction
    moved = moved / moved.sum()
    state.worst_case_probabilities[...] = moved
    return moved


def _fill_unseen(xp: Namespace, losses: Array, p: Array) -> Array:
    """A group that was never seen is taken to be average."""
    unseen = xp.isnan(losses)
    average = xp.where(unseen, 0, p * losses).sum() / ((p * ~unseen).sum() + _TINY)
    return xp.where(unseen, average, losses)
