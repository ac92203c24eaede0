"""The worst case of the user's loss over a Wasserstein ball, for the two forms that have one.

A loss that is convex in the sample, with a steepest slope L, has the worst case of order 1

    mean loss + radius·L.

A loss that is quadratic in the sample, with gradients g and Hessian H, has that of order 2

    mean loss + min over λ of λ·radius² + mean gᵀ(2λ − H)⁻¹g/2,  where λ ≥ 0 and 2λ ≥ H.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np
from scipy.optimize import brentq

from .._errors import InputError
from .._typing import Floats

LossOfSamples = Callable[[Floats], Floats]

_FAR = 1e12  # times the samples' size. The loss there, over that distance, is its slope.
_RANDOM_DIRECTIONS = 100
_CHECKED_DIRECTIONS = 500
_CLIMBERS = 8
_MAX_CLIMBS = 200
_FLYING_SHARE = 1e-6  # of one sample's mass, which goes very far
_PROBES = 200
_OTHERWISE = "To let samples move under any loss, use MMD(radius, domain=(low, high))."


class Mover(ABC):
    """Moves ``samples`` of probabilities ``mix`` along ``axes``, the unit vectors of free columns.

    The methods take the loss at one decision.
    """

    def __init__(
        self, samples: Floats, mix: Floats, axes: Floats, radius: float, rng: np.random.Generator
    ) -> None:
        self.samples = samples
        self.mix = mix
        self.axes = axes
        self.radius = radius
        self.rng = rng
        self.scale = max(float((samples @ axes.T).std(axis=0).max()), radius)
        # Differences over long steps round least, and are exact for a quadratic.
        self.long_step = max(self.scale, float(np.abs(samples @ axes.T).max()))
        self.directions = rng.standard_normal((_RANDOM_DIRECTIONS, len(axes)))
        self.once_missed = np.zeros((0, len(axes)))
        self.anchors = samples[rng.integers(len(samples), size=_PROBES)]
        lengths = self.scale * np.geomspace(0.1, 100, _PROBES)[:, None]
        self.probes = lengths * rng.standard_normal((2, _PROBES, len(axes))) @ axes

    @abstractmethod
    def fault(self, loss: LossOfSamples) -> str | None:
        """Why the formula does not hold for this loss, as far as random probes can tell."""

    @abstractmethod
    def premium(self, loss: LossOfSamples) -> float:
        """What the worst case adds to the mean loss."""

    @abstractmethod
    def worst_distribution(self, loss: LossOfSamples) -> tuple[Floats, Floats]:
        """Points and probabilities within the ball that reach or approach the worst case."""

    def learns_more(self, loss: LossOfSamples) -> bool:
        """Whether a wider search finds a higher premium, which later searches then find too."""
        return False

    def _along_lines(self, loss: LossOfSamples) -> tuple[Floats, Floats]:
        """The losses at four evenly spaced points of random lines, and each line's rounding."""
        start, step = self.anchors + self.probes[0], self.probes[1]
        values = np.array([loss(start + k * step) for k in range(-1, 3)])
        return values, 1e-8 * (np.abs(values).max(axis=0) + np.median(np.abs(values)))


class FirstOrder(Mover):
    """The mean distance is limited, and is spent where the loss is steepest."""

    def fault(self, loss: LossOfSamples) -> str | None:
        near, far = (self._slopes(loss, self.directions * factor) / factor for factor in (1, 1e3))
        values, rounding = self._along_lines(loss)
        if np.isnan(values).any():
            return "it is not defined for every sample"
        if not np.all(far <= near + 1e-3 * np.abs(near).max()) or not np.isfinite(far).all():
            return "its slope in the sample has no limit"
        if not np.all(np.diff(values, 2, axis=0) >= -rounding):
            return "it is not convex in the sample"
        return None

    def premium(self, loss: LossOfSamples) -> float:
        return self.radius * self._steepest(loss)[0]

    def worst_distribution(self, loss: LossOfSamples) -> tuple[Floats, Floats]:
        row = self.mix.argmax()
        mass = _FLYING_SHARE * self.mix[row]
        far = self.samples[row] + self.radius / mass * self._steepest(loss)[1] @ self.axes
        probabilities = np.append(self.mix, mass)
        probabilities[row] -= mass
        return np.vstack([self.samples, far]), probabilities

    def learns_more(self, loss: LossOfSamples) -> bool:
        starts = _normalised(self.rng.standard_normal((_CHECKED_DIRECTIONS, len(self.axes))))
        slope, direction = self._climb(loss, starts)
        if slope <= self._steepest(loss)[0] * (1 + 1e-9):
            return False
        self.once_missed = np.vstack([self.once_missed, direction])
        return True

    def _slopes(self, loss: LossOfSamples, directions: Floats) -> Floats:
        """The slope that the loss ends with along each direction. Convex losses have no steeper."""
        distance = _FAR * max(self.long_step, 1.0)
        return loss(self.samples[0] + distance * directions @ self.axes) / distance

    def _steepest(self, loss: LossOfSamples) -> tuple[float, Floats]:
        """The largest slope and its direction, from the most promising starts."""
        unit = np.eye(len(self.axes))
        up, down = self._slopes(loss, unit), self._slopes(loss, -unit)
        # This start is the answer if the loss is a sum over the columns.
        separate = np.where(up >= down, up, -down)
        starts = _normalised(np.vstack([separate, unit, -unit, self.directions]))
        leading = np.argsort(-self._slopes(loss, starts))[:_CLIMBERS]
        return self._climb(loss, np.vstack([starts[leading], self.once_missed]))

    def _climb(self, loss: LossOfSamples, directions: Floats) -> tuple[float, Floats]:
        """Turn each direction toward its gradient until the slope stops rising; keep the best."""
        unit = np.eye(len(self.axes))
        slopes = self._slopes(loss, directions)
        for _ in range(_MAX_CLIMBS):
            above, below = (
                self._slopes(loss, (directions[:, None] + step * unit).reshape(-1, len(unit)))
                for step in (1e-6, -1e-6)
            )
            turned = _normalised((above - below).reshape(directions.shape))
            gains = self._slopes(loss, turned) - slopes
            directions = np.where(gains[:, None] > 0, turned, directions)
            slopes = slopes + np.maximum(gains, 0)
            if not gains.max() > 1e-15 * slopes.max():
                break
        return max(float(slopes.max()), 0.0), directions[slopes.argmax()]


class SecondOrder(Mover):
    """The mean squared distance is limited, and every sample moves up its gradient."""

    def fault(self, loss: LossOfSamples) -> str | None:
        values, rounding = self._along_lines(loss)
        hessians = np.array([self._hessian(loss, sample) for sample in self.anchors[:5]])
        alike = np.ptp(hessians, axis=0).max() * self.scale**2 <= np.median(rounding)
        if not alike or not np.all(np.abs(np.diff(values, 3, axis=0)) <= rounding):
            return "it is not one quadratic function of the moving columns"
        return None

    def premium(self, loss: LossOfSamples) -> float:
        return self._dual(loss)[0]

    def worst_distribution(self, loss: LossOfSamples) -> tuple[Floats, Floats]:
        return self.samples + self._dual(loss)[1] @ self.axes, self.mix

    def _hessian(self, loss: LossOfSamples, sample: Floats) -> Floats:
        steps = self.long_step * self.axes
        i, j = np.transpose(list(combinations_with_replacement(range(len(steps)), 2)))
        both, across = steps[i] + steps[j], steps[i] - steps[j]
        sums = loss(sample + both) + loss(sample - both) - loss(sample + across)
        hessian = np.zeros((len(steps), len(steps)))
        hessian[i, j] = hessian[j, i] = (sums - loss(sample - across)) / (4 * self.long_step**2)
        return hessian

    def _dual(self, loss: LossOfSamples) -> tuple[float, Floats]:
        """The premium, and the moves (2λ − H)⁻¹g."""
        steps = self.long_step * self.axes
        rises = [loss(self.samples + step) - loss(self.samples - step) for step in steps]
        hessian = self._hessian(loss, self.samples[0])
        if not (np.isfinite(rises).all() and np.isfinite(hessian).all()):
            return np.inf, np.zeros((len(self.samples), len(steps)))
        curvatures, rotation = np.linalg.eigh(hessian)
        gradients = np.transpose(rises) @ rotation / (2 * self.long_step)
        squares = self.mix @ gradients**2
        top = max(curvatures[-1], 0.0)
        gaps = top - curvatures

        def overspent(excess: float) -> float:
            return float(np.sqrt(squares @ (gaps + excess) ** -2.0)) - self.radius

        # 2λ = top + excess, where the moves spend the radius exactly, if they can.
        most = 2 * np.sqrt(squares.sum()) / self.radius + 1e-100
        excess = 1e-15 * most
        if overspent(excess) > 0:
            excess = brentq(overspent, excess, most, xtol=1e-15 * most)
        premium = ((top + excess) * self.radius**2 + squares @ (1 / (gaps + excess))) / 2
        return float(premium), gradients / (gaps + excess) @ rotation.T


def choose_mover(movers: dict[int, Mover], loss: LossOfSamples) -> int:
    """The first of these orders whose formula holds for the loss."""
    faults = []
    for order, mover in movers.items():
        with np.errstate(invalid="ignore"):
            fault = mover.fault(loss)
        if fault is None:
            return order
        faults.append(f"order={order}, since {fault}")
    raise InputError(
        f"minimize has no Wasserstein worst case for this loss with {', or with '.join(faults)}. "
        f"Order 1 takes a convex loss of limited slope, and order 2 a quadratic one. {_OTHERWISE}"
    )


def _normalised(directions: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(directions, axis=1, keepdims=True)
    return directions / np.where(lengths > 0, lengths, 1)
