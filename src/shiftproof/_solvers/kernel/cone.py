"""Nesterov–Todd scaling of the second-order cone {(t, w): t ≥ ‖w‖}.

The formulas are those of Vandenberghe, "The CVXOPT linear and quadratic cone program solvers".
"""

import math

import numpy as np

from ..._typing import Floats


class ConeScaling:
    """The linearised complementarity of a primal (t, w) and a dual whose head stays fixed.

    Eliminating t leaves Δdual[1:] = pull − hessian @ Δw. Keeping t instead would put entries of
    order 1/gap into the Newton system only for them to cancel.
    """

    def __init__(self, primal: Floats, dual: Floats) -> None:
        primal_size = math.sqrt(_determinant(primal))
        dual_size = math.sqrt(_determinant(dual))
        s, z = primal / primal_size, dual / dual_size
        self._axis = (s + _reflect(z)) / math.sqrt(2 + 2 * (s @ z))
        self._stretch = math.sqrt(primal_size / dual_size)
        self._pivot = 2 * self._axis[0] ** 2 - 1
        self._middle = self._scale(dual)
        self._middle_determinant = primal_size * dual_size

    def hessian(self) -> Floats:
        """The cone's block of the Newton system in w."""
        tail = self._axis[1:]
        hessian = np.outer(tail, tail * (-2 / (self._pivot * self._stretch**2)))
        hessian.flat[:: len(tail) + 1] += self._stretch**-2
        return hessian

    def target(self, centre: float, guess: tuple[Floats, Floats] | None) -> Floats:
        """The dual's step if the primal stood still, aiming at a complementarity of ``centre``.

        ``guess`` is a predicted (primal step, dual step), whose product is corrected for.
        """
        wanted = np.zeros_like(self._middle)
        if guess is not None:
            a, b = self._unscale(guess[0]), self._scale(guess[1])
            wanted = -(a[0] * b + b[0] * a)
            wanted[0] = -(a @ b)
        wanted[0] += centre
        middle = self._middle
        head = (_reflect(middle) @ wanted) / self._middle_determinant
        quotient = (wanted - head * middle) / middle[0]
        quotient[0] = head
        return self._unscale(quotient - middle)

    def pull(self, target: Floats) -> Floats:
        """The cone's part of the Newton system's right-hand side."""
        return target[1:] + self._axis[1:] * (2 * self._axis[0] * target[0] / self._pivot)  # type: ignore[no-any-return]

    def steps(self, target: Floats, step: Floats) -> tuple[Floats, Floats]:
        """The whole primal and dual steps that go with a step in w."""
        head, tail = self._axis[0], self._axis[1:]
        along = tail @ step
        rise = (self._stretch**2 * target[0] + 2 * head * along) / self._pivot
        dual = self.pull(target) - (step - tail * (2 * along / self._pivot)) / self._stretch**2
        return np.append(rise, step), np.append(0.0, dual)

    def _scale(self, vector: Floats) -> Floats:
        return self._stretch * _boost(self._axis, vector)

    def _unscale(self, vector: Floats) -> Floats:
        return _boost(_reflect(self._axis), vector) / self._stretch


def is_inside(point: Floats) -> bool:
    return bool(point[0] > 0 and _determinant(point) > 0)


def inverse_reach(point: Floats, step: Floats) -> float:
    """1/a for the largest a that keeps point + a·step in the cone; at most 0 if there is none."""
    size = math.sqrt(_determinant(point))
    seen = _boost(_reflect(point) / size, step) / size
    return float(math.sqrt(seen[1:] @ seen[1:]) - seen[0])


def _determinant(point: Floats) -> float:
    """t² − ‖w‖², factored to avoid cancellation."""
    length = math.sqrt(point[1:] @ point[1:])
    return float((point[0] - length) * (point[0] + length))


def _reflect(point: Floats) -> Floats:
    """(t, −w)."""
    reflected = -point
    reflected[0] = point[0]
    return reflected


def _boost(axis: Floats, vector: Floats) -> Floats:
    """Apply the hyperbolic rotation that takes (1, 0) to ``axis``."""
    along = axis[1:] @ vector[1:]
    result: Floats = vector + axis * (vector[0] + along / (1 + axis[0]))
    result[0] = axis[0] * vector[0] + along
    return result
