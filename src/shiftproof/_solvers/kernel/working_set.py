"""The interior point on many atoms, by solving on the few that the adversary uses."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._typing import Floats, Indices
from .embedding import Embedding
from .interior import ATTAINABLE, solve_interior
from .losses import AtomLosses, DecisionSpace, Saddle, gap_scale

# The optimum uses about one atom per unknown. Up to this many times that, one solve is quicker.
_DIRECT = 12
_MAX_ROUNDS = 100
# Most rounds check only a shortlist: this share of the atoms, and at least so many.
_SHORTLIST_SHARE = 0.05
_MIN_SHORTLIST = 20_000


def solve_balls(
    decision: DecisionSpace[AtomLosses],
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
    n_listed = max(int(_SHORTLIST_SHARE * len(mix)), _MIN_SHORTLIST)
    listed = np.zeros(len(mix), dtype=bool)
    listed[:: max(len(mix) // n_listed, 1)] = True
    is_ranked = False
    for round_ in range(_MAX_ROUNDS):
        active = np.unique(active)
        part = solve_interior(
            replace(decision, losses=decision.losses.take(active)),
            [embedding.features(active) / radius for embedding, radius in balls],
            tol=accuracy,
            max_iter=max_iter,
            floor=floor,
        )
        n_iter += part.n_iter
        solved = active
        listed[active] = True
        checked = np.flatnonzero(listed)
        losses, excess = _excess(decision.losses.take(checked), balls, part, checked)
        level = max(float(excess[np.searchsorted(checked, active)].max()), floor)
        missed = float(excess.max()) - level
        scale = gap_scale(part.value, losses, size)
        is_met = missed <= max(tol, ATTAINABLE / 10) * scale
        # The first shortlist is arbitrary, and only has to give a solution that ranks the atoms.
        is_due = (is_met and accuracy == tol) if is_ranked else round_ >= 2
        if len(checked) < len(mix) and (is_due or not part.converged or round_ == _MAX_ROUNDS - 1):
            checked = np.arange(len(mix))
            losses, excess = _excess(decision.losses, balls, part, slice(None))
            missed = float(excess.max()) - level
            scale = gap_scale(part.value, losses, size)
            is_met = missed <= max(tol, ATTAINABLE / 10) * scale
            listed[:] = False
            listed[_largest(excess, n_listed)] = True
            is_ranked = True
        is_whole = len(checked) == len(mix)
        if is_whole and (mean := float(mix @ losses)) <= floor:
            floor = mean - 10 * max(abs(mean), size)
        elif is_whole and (not part.converged or (is_met and accuracy == tol)):
            break
        elif is_met or missed <= 10 * accuracy * scale:
            accuracy = tol
        places = np.searchsorted(checked, active)
        # Dropping atoms only while the value rises rules out cycles.
        if part.value > previous + 10 * accuracy * scale:
            places = places[_largest(excess[places], int(1.5 * unknowns))]
        previous = max(previous, part.value)
        excess[places] = -np.inf
        # The most violated atoms cluster, so others are drawn among all that exceed the level.
        violated = np.flatnonzero(excess > level)
        count = max(unknowns, 300)
        drawn = rng.choice(violated, min(count, len(violated)), replace=False)
        active = checked[np.concatenate([places, _largest(excess, count // 2), drawn])]
    worst = np.zeros(len(mix))
    worst[solved] = part.mix
    converged = part.converged and missed <= max(tol, ATTAINABLE) * scale and mean > floor
    missed = max(missed, 0.0)
    return Saddle(
        part.theta, part.weights, worst, part.value + missed, part.gap + missed, n_iter, converged
    )


def _excess(
    losses: AtomLosses, balls: list[tuple[Embedding, float]], part: Saddle, atoms: Any
) -> tuple[Floats, Floats]:
    """The ``losses`` of some ``atoms`` at a solution, and those less its kernel expansions."""
    values = losses.values(part.theta)
    excess = values.copy()
    for (embedding, radius), weights in zip(balls, part.weights, strict=True):
        excess -= embedding.apply(weights / radius, atoms)
    return values, excess


def _largest(values: Floats, count: int) -> Indices:
    """The positions of the ``count`` largest values, in no order."""
    return np.argpartition(values, -min(count, len(values)))[-count:]
