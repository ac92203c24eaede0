"""The proximal Newton step: a quadratic plus kinks at zero, minimised by an active-set method.

On a face, where each variable keeps its sign or stays at zero, the problem is one linear system.
Variables that reach zero leave the face exactly, and those that pull hard enough enter it.
"""

import numpy as np

from ..._penalties import Kinks
from ..._typing import Floats
from .quadratic import Quadratic

_MAX_FACES = 100
_FEWEST_ENTERING = 100  # beyond this the face at most doubles, which keeps its system small
_ENOUGH = 1e-3  # stop when a new face adds this small a part of the gain so far
_EXPONENTS = np.linspace(1, 0, 8)[:, None]  # trial lengths run from the first zero to the full step


def solve_lasso(
    hessian: Quadratic, gradient: Floats, x: Floats, kinks: Kinks, start: Floats | None = None
) -> Floats:
    """The z that minimises gradient·(z − x) + (z − x)ᵀ·hessian·(z − x)/2 + kinks(z)."""
    kinked = kinks.above > kinks.below
    z = x if start is None else start
    slope = gradient if start is None else gradient + hessian.times(z - x)
    signs = _with_entering(z, slope, kinks)
    gain = settled_gain = 0.0
    for _ in range(_MAX_FACES):
        residual = slope + kinks.slopes(signs)
        direction = -hessian.solve((signs != 0) | ~kinked, residual)
        inward = kinked & (signs * direction < 0)
        limits = np.divide(-z, direction, out=np.full(len(z), np.inf), where=inward)
        if limits.min() < 1:
            move, fall = _projected_search(hessian, residual, z, direction, limits)
            if fall > 0:
                z = z + move
                slope = slope + hessian.times(move)
                gain += fall
                signs = np.sign(z)
            elif (limits == 0).any():  # some that entered would go the wrong way
                signs = np.where(limits == 0, 0.0, signs)
            else:
                break
            continue
        z = z + direction
        slope = slope + hessian.times(direction)
        gain -= float(residual @ direction) / 2
        signs = _with_entering(z, slope, kinks)
        if np.array_equal(signs, np.sign(z)) or gain - settled_gain <= _ENOUGH * gain:
            break
        settled_gain = gain
    return z


def _with_entering(z: Floats, slope: Floats, kinks: Kinks) -> Floats:
    """The signs of ``z``, and of those of its zeros that the slope pulls away the hardest."""
    pull = np.where(z == 0, kinks.excess(-slope), 0.0)
    most = max(_FEWEST_ENTERING, int(np.count_nonzero(z)))
    if np.count_nonzero(pull) > most:
        pull[np.argpartition(-np.abs(pull), most)[most:]] = 0
    return np.sign(z + pull)


def _projected_search(
    hessian: Quadratic, residual: Floats, z: Floats, direction: Floats, limits: Floats
) -> tuple[Floats, float]:
    """The best move along ``direction`` in which each variable stops at zero, and its gain."""
    first = limits[limits > 0].min(initial=1.0)
    lengths = first**_EXPONENTS
    moves = np.where(limits <= lengths, -z, lengths * direction)
    falls = -np.vecdot(moves, residual + hessian.times(moves) / 2)
    return moves[falls.argmax()], float(falls.max())
