"""Bounds and linear constraints, reduced to inequalities around a point strictly inside them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import null_space
from scipy.optimize import Bounds, LinearConstraint, linprog

from .._errors import InputError
from .._typing import Floats

_THIN = 1e-9  # a region narrower than about this counts as an equality


@dataclass(frozen=True, eq=False)
class FeasibleSet:
    """The decisions ``origin`` + ``basis`` @ z with ``normals`` @ z ≤ ``limits``.

    ``start`` is a z that satisfies the inequalities strictly. ``bounds`` holds the lowest and the
    highest value of each entry of the decision.
    """

    origin: Floats
    basis: Floats
    normals: Floats
    limits: Floats
    start: Floats
    bounds: list[Floats]

    def decision(self, z: Floats) -> Floats:
        return self.origin + self.basis @ z

    def near_start(self, rng: np.random.Generator) -> Floats:
        """A random z inside. A start such as 0 often hides how the loss depends on the sample."""
        step = 0.1 * rng.standard_normal(len(self.start))
        used = self.normals @ step / (self.limits - self.normals @ self.start)
        near: Floats = self.start + step / (2 * used).max(initial=1)
        return near

    def final(self, z: Floats) -> Floats:
        """The decision, without the rounding error that could put it just outside its bounds."""
        return self.decision(z).clip(*self.bounds)


def make_region(start: Floats, bounds: Any, constraints: Any) -> FeasibleSet:
    """Eliminate the equalities, stated or implied, and move ``start`` inside what remains."""
    ends = _ends((None, None) if bounds is None else bounds, len(start))
    rows, limits = _inequalities(len(start), ends, constraints)
    tight = np.zeros(len(limits), dtype=bool)
    inside = start
    if np.any(limits - rows @ start <= 1e-6 * (1 + np.abs(limits))):
        tight, inside = _interior(rows, limits, start)
    basis = null_space(rows[tight]) if tight.any() else np.eye(len(start))
    origin = np.zeros(len(start))
    if tight.any():
        origin += np.linalg.lstsq(rows[tight], limits[tight])[0]
    loose = rows[~tight]
    room = limits[~tight] - loose @ origin
    return FeasibleSet(origin, basis, loose @ basis, room, inside @ basis, ends)


def _inequalities(size: int, ends: list[Floats], constraints: Any) -> tuple[Floats, Floats]:
    """Everything as rows @ x ≤ limits, with rows of unit length."""
    given = list(constraints) if isinstance(constraints, list | tuple) else [constraints]
    if not all(isinstance(rule, LinearConstraint) for rule in given):
        raise InputError(
            f"constraints={constraints!r} is not valid. Pass a LinearConstraint of "
            "scipy.optimize, or a list of them."
        )
    given.append(LinearConstraint(np.eye(size), *ends))
    rows, limits = np.zeros((0, size)), np.zeros(0)
    for rule in given:
        matrix = rule.A.toarray() if sparse.issparse(rule.A) else rule.A
        if matrix.shape[1] != size or not np.isfinite(matrix).all():
            raise InputError(
                f"A constraint's matrix has shape {matrix.shape}. Pass finite numbers, in one "
                f"column for each of the decision's {size} entries."
            )
        rows = np.vstack([rows, matrix, -matrix])
        limits = np.hstack([limits, rule.ub, -rule.lb])
    if np.isnan(limits).any():
        raise InputError("A bound or a constraint's limit is NaN. Use None or inf for no limit.")
    rows, limits = rows[limits < np.inf], limits[limits < np.inf]
    lengths = np.linalg.norm(rows, axis=1)
    lengths[lengths == 0] = 1.0
    return rows / lengths[:, None], limits / lengths


def _ends(bounds: Any, size: int) -> list[Floats]:
    """The lower and the upper bounds as two arrays, infinite where there is no limit."""
    try:
        if isinstance(bounds, Bounds):
            ends = [bounds.lb, bounds.ub]
        else:
            pairs = np.array(bounds, dtype=object)
            # Read as pairs, (lows, highs) would bound each entry by the wrong numbers.
            two_arrays = isinstance(bounds, tuple) and len(bounds) == 2 and pairs.ndim > 1
            if (two_arrays and hasattr(bounds[0], "shape")) or pairs.shape[-1:] != (2,):
                raise ValueError
            pairs = pairs.reshape(-1, 2)
            missing = np.equal(pairs, None)  # type: ignore[call-overload]
            ends = list(np.where(missing, [-np.inf, np.inf], pairs).T)
        return [np.broadcast_to(np.ravel(end).astype(np.float64), size) for end in ends]
    except (TypeError, ValueError):
        raise InputError(
            f"bounds={bounds!r} is not valid. Pass one pair (low, high), a pair for each of the "
            f"decision's {size} entries, or scipy.optimize.Bounds(lows, highs) for two arrays. "
            "None means no limit."
        ) from None


def _interior(rows: Floats, limits: Floats, start: Floats) -> tuple[Any, Floats]:
    """Which inequalities hold with equality everywhere, and a point strictly inside the others.

    With x scaled by s ≥ 1, every inequality that can be slack can have a slack of one at once
    (Freund, Roundy and Todd, 1985), so a single linear programme finds them all.
    """
    count, size = rows.shape
    found = None
    if np.isfinite(limits).all():
        found = linprog(
            np.concatenate([np.zeros(size), [_THIN], -np.ones(count)]),
            A_ub=np.hstack([rows, (rows @ start - limits)[:, None], np.eye(count)]),
            b_ub=np.zeros(count),
            bounds=[(None, None)] * size + [(1, None)] + [(0, 1)] * count,
        )
    if found is None or not found.success:
        raise InputError("No decision satisfies the bounds and constraints. Loosen one of them.")
    move, scale, slacks = found.x[:size], found.x[size], found.x[size + 1 :]
    return slacks < 0.5, start + move / scale
