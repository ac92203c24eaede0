"""The interior point on many atoms, by solving on the few that the adversary uses."""

from dataclasses import replace

import numpy as np

from ..._typing import Floats, Indices
from .embedding import Embedding
from .interior import ATTAINABLE, solve_interior
from .losses import AtomLosses, Decision, Saddle, yardstick

# The optimum uses about one atom per unknown. Up to this many times that, one solve is quicker.
_DIRECT = 12
_MAX_ROUNDS = 100


def solve_balls(
    decision: Decision[AtomLosses],
    balls: list[tuple[Embedding, float]],
    mix: Floats,
    *,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    hint: Floats | None = None,
) -> Saddle:
    """Minimise the worst case over an intersection of balls, each an embedding and a radius.

    ``hint`` is a mix whose atoms are likely to matter. The result's weights are for unit balls.
    """
    unknowns = len(decision.start) + sum(embedding.width for embedding, _ in balls)
    if len(mix) <= max(_DIRECT * unknowns, 2000):
        features = [embedding.features() / radius for embedding, radius in balls]
        return solve_interior(decision, features, tol=tol, max_iter=max_iter)

    active = rng.choice(len(mix), max(2 * unknowns, 500), p=mix)
    if hint is not None:
        active = np.append(active, _largest(hint, 2 * unknowns))
    losses = decision.losses.values(decision.start)
    size = float(np.abs(losses).max()) or 1.0
    # The observed mix is always allowed, so the level u is at least the mean loss. A floor below
    # that changes nothing in the end, and meanwhile stands in for the atoms left out.
    floor = min(float(losses.min()), 0.0) - 1e-3 * size
    n_iter = 0
    previous = -np.inf
    accuracy = max(tol, 1e-4)
    for _ in range(_MAX_ROUNDS):
        active = np.unique(active)
        part = solve_interior(
            replace(decision, losses=decision.losses.take(active)),
            [embedding.features(active) / radius for embedding, radius in balls],
            tol=accuracy,
            max_iter=max_iter,
            floor=floor,
        )
        n_iter += part.n_iter
        losses = decision.losses.values(part.theta)
        excess = losses.copy()
        for (embedding, radius), weights in zip(balls, part.weights, strict=True):
            excess -= embedding.apply(weights / radius)
        level = max(float(excess[active].max()), floor)
        missed = float(excess.max()) - level
        scale = yardstick(part.value, losses, size)
        solved = active
        if (mean := float(mix @ losses)) <= floor:
            floor = mean - 10 * max(abs(mean), size)
        elif not part.converged or missed <= max(tol, ATTAINABLE / 10) * scale:
            if accuracy == tol or not part.converged:
                break
            accuracy = tol
        elif missed <= 10 * accuracy * scale:
            accuracy = tol
        # Dropping atoms only while the value rises rules out cycles.
        if part.value > previous + 10 * accuracy * scale:
            active = active[_largest(excess[active], int(1.5 * unknowns))]
        previous = max(previous, part.value)
        excess[active] = -np.inf
        # The worst offenders cluster, so others are drawn among all that exceed the level.
        offenders = np.flatnonzero(excess > level)
        count = max(unknowns, 300)
        drawn = rng.choice(offenders, min(count, len(offenders)), replace=False)
        active = np.concatenate([active, _largest(excess, count // 2), drawn])
    worst = np.zeros(len(mix))
    worst[solved] = part.mix
    converged = part.converged and missed <= max(tol, ATTAINABLE) * scale and mean > floor
    missed = max(missed, 0.0)
    return Saddle(
        part.theta, part.weights, worst, part.value + missed, part.gap + missed, n_iter, converged
    )


def _largest(values: Floats, count: int) -> Indices:
    return np.argpartition(values, -min(count, len(values)))[-count:]
