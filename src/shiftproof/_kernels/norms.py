"""Upper bounds on a signed measure's kernel norm, in time linear in its rows.

The part inside the landmarks' span is exact. The part outside is exact within blocks of rows, and
the triangle inequality adds the blocks up.
"""

import math

import numpy as np

from .._data.arrays import slices
from .._typing import Floats, Indices
from .factors import BLOCK_CELLS, Nystrom, batch_rows, half_products
from .kernels import blocks_of
from .points import Points

# An exact norm costs the square of the rows. Past this many kernel values, blocks bound it.
NORM_BUDGET = 1 << 26
_BLOCK_ROWS = 768
_FEWEST_BLOCK_ROWS = 96


def block_size(n_rows: int) -> int:
    """How many of ``n_rows`` rows a block holds."""
    return max(NORM_BUDGET // n_rows, _BLOCK_ROWS)


def norm_bound(basis: Nystrom, points: Points, mass: Floats) -> float:
    """The norm of a signed measure on the points that ``basis`` came from, or a bound on it."""
    size = block_size(len(points))
    heavy = np.flatnonzero(_is_heavy(mass))
    if size < len(points) and 0 < len(heavy) <= 2 * basis.rank:
        # As landmarks the heavy rows leave nothing out. What the light ones leave out then adds in
        # squares, so smaller blocks suffice.
        rows = np.union1d(basis.rows, heavy)
        priority = np.where(np.isin(rows, heavy), 100.0, 1.0)
        size = max(NORM_BUDGET // len(points), min(basis.rank, _BLOCK_ROWS))
        rank = max(basis.rank, len(heavy) + basis.rank // 4)
        basis = Nystrom.choose(basis.kernel, points, rows, rank, priority)
    inside, outside = project(basis, points, mass, size)
    return math.hypot(float(np.linalg.norm(inside)), outside)


def project(basis: Nystrom, points: Points, mass: Floats, size: int) -> tuple[Floats, float]:
    """A measure's features, and a bound from blocks of ``size`` rows on what they leave out."""
    heavy = _is_heavy(mass)
    rng = np.random.default_rng(0)
    landmarks = basis.landmarks.by_label()
    inside = np.zeros(basis.rank)
    outside = 0.0
    for label, rows in points.by_label().items():
        # The heavy rows share one block. The rest are shuffled, so that their residuals cancel.
        rng.shuffle(rows)
        rows = np.concatenate([rows[heavy[rows]], rows[~heavy[rows]]])
        own_size = max(math.ceil(size * len(rows) / len(points)), _FEWEST_BLOCK_ROWS)
        left_out = 0.0
        for batch in slices(len(rows), batch_rows(points.coordinates, own_size)):
            coordinates = points.coordinates.take(rows[batch], axis=0)
            features, norms = _project_blocks(
                basis, landmarks.get(label), coordinates, mass[rows[batch]], own_size
            )
            inside += features.sum(axis=0)
            left_out += norms.sum()
        # The parts of different labels are orthogonal.
        outside = math.hypot(outside, left_out)
    return inside, outside


def _is_heavy(mass: Floats) -> np.ndarray:
    """Which rows carry far more than the average absolute mass."""
    sizes = np.abs(mass)
    return sizes > 4 * sizes.mean()  # type: ignore[no-any-return]


def _project_blocks(
    basis: Nystrom, landmarks: Indices | None, rows: Floats, mass: Floats, size: int
) -> tuple[Floats, Floats]:
    """Each block's features, and the norm of what they leave out, for rows of one label.

    ``landmarks`` are those of that label, if it has any.
    """
    spans = slices(len(rows), size)
    among = blocks_of(basis.kernel, rows, rows)
    if size * size <= BLOCK_CELLS:
        squares = np.array([mass[span] @ among(span, span) @ mass[span] for span in spans])
    else:
        squares = np.array([2 * half_products(among, mass, span) for span in spans])
    sums = np.zeros((len(spans), basis.rank))
    if landmarks is not None:
        across = blocks_of(basis.kernel, rows, basis.landmarks.coordinates[landmarks])
        height = max(2 * BLOCK_CELLS // len(landmarks), 128)
        for total, span in zip(sums, spans, strict=True):
            parts = slices(span.stop, height, span.start)
            total[landmarks] = sum(mass[part] @ across(part, slice(None)) for part in parts)
    features = basis.whiten(sums)
    return features, np.sqrt(np.maximum(squares - np.square(features).sum(axis=1), 0))
