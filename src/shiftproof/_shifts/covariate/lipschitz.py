"""CVaR in which the ratio q/p may differ only so much between one group and another."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from ..._solvers.smoothing import LossSample, Smoothed
from ..._typing import Array, Floats, Namespace

_MAX_STEPS = 100
_COLDEST = 1e-13  # of the barrier's weight, relative to the range of the losses


@dataclass(frozen=True, eq=False)
class LipschitzCVaR:
    """The mixes p·h with 0 ≤ h ≤ 1/``fraction`` and hᵢ − hⱼ ≤ ``limits``[i, j].

    This is a linear programme, smoothed by its logarithmic barrier. An extra group 0 with h = 0
    turns the bounds into differences too, so that Newton's matrix is a graph's Laplacian.
    """

    fraction: float
    limits: Floats

    is_plain = False

    def worst_mix(self, xp: Namespace, losses: Array, p: Array) -> Array:
        return p * self._solve(losses, p, 0.0).heights

    def smoothed(
        self, sample: LossSample, temperature: float, near: Smoothed | None = None
    ) -> Smoothed:
        whole = sample.gather()
        return self._solve(whole.losses, whole.probabilities, temperature / whole.size)

    def _solve(self, losses: Floats, p: Floats, weight: float) -> "_Central":
        """Follow the central path by primal-dual steps, down to a barrier of this ``weight``."""
        size = len(p)
        span = np.ptp(losses) or 1.0
        weight = max(weight, _COLDEST * span)
        gains = p * (losses - p @ losses)
        initial = np.ones((size + 1, size + 1))
        initial[1:, 1:] = np.clip(self.limits, 1e-9, 2 / self.fraction) + np.eye(size)
        initial[1:, 0] = 1 / self.fraction - 1
        slacks = initial.copy()
        duals = max(weight, span / size**2) / slacks
        heights = np.ones(size)
        system = np.zeros((size + 1, size + 1))
        system[0, 1:] = system[1:, 0] = p  # the first row holds the total mass fixed
        for _ in range(_MAX_STEPS):
            products = slacks * duals
            target = max(weight, 0.1 * products.mean())
            links = duals / slacks
            edges = links + links.T
            np.fill_diagonal(edges, 0.0)
            system[1:, 1:] = np.diag(edges[1:].sum(axis=1)) - edges[1:, 1:]
            factor = lu_factor(system, check_finite=False)
            pushes = target / slacks
            net = gains - (pushes - pushes.T)[1:].sum(axis=1)
            step = lu_solve(factor, np.append(0.0, net), check_finite=False)
            step[0] = 0.0
            slack_step = step - step[:, None]
            dual_step = pushes - duals - links * slack_step
            primal_length = 1 / max(1.0, -(slack_step / slacks).min() / 0.99)
            heights += primal_length * step[1:]
            slacks += primal_length * slack_step
            duals += dual_step / max(1.0, -(dual_step / duals).min() / 0.99)
            if target == weight and np.abs(slacks * duals / weight - 1).max() < 1e-6:
                break
        risk = float((p * heights) @ losses)
        value = risk + weight * np.log(slacks / initial).sum()
        # What is left of the path, to first order. The barrier's own bound is far looser.
        remaining = gains @ lu_solve(factor, np.append(0.0, gains))[1:]
        return _Central(value, risk, risk + remaining, heights, factor)


@dataclass(frozen=True)
class _Central(Smoothed):
    """A point of the central path, and the factors of Newton's matrix there."""

    heights: Floats
    factor: tuple[Floats, Floats]

    def ratios(self, losses: Floats) -> Floats:
        return self.heights

    def roots(self, losses: Floats, p: Floats, slopes: Floats) -> list[Floats]:
        inverse = lu_solve(self.factor, np.eye(len(p) + 1))[1:, 1:]
        values, vectors = np.linalg.eigh(inverse + inverse.T)
        root = (vectors * np.sqrt(np.maximum(values, 0.0) / 2)).T
        return [(root * p) @ slopes]
