"""Columns whose link to the others has changed, as when a join has gone wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr
from scipy.stats import rankdata

from .._typing import Floats
from .table_test import SHARE_OF_LEVEL

_MOST_FEATURES = 200
_FEW_VALUES = 10
# A correlation must move by this much beyond two standard errors.
_LEAST_MOVE = 0.2


@dataclass(frozen=True)
class Link:
    """The correlation of a ``column`` with its ``partner`` in each table, and a p-value."""

    column: str
    partner: str
    old: float
    new: float
    pvalue: float

    @property
    def effect_size(self) -> float:
        return abs(self.new - self.old) / 2

    @property
    def change(self) -> str:
        move = f"{self.old:.2f} → {self.new:.2f}"
        return f"it and {self.partner!r} changed how they go together, {move}"


def changed_links(
    old: Floats, new: Floats, sources: Sequence[str], sizes: Sequence[int], level: float
) -> list[Link]:
    """The fewest columns that account for the clear changes in rank correlation.

    ``sources`` names each feature's column, and ``sizes`` counts each table's independent rows.
    Each number also enters by its distance from the median, which shows links in the shape of a U.
    """
    kept = np.argsort(-np.minimum(old.std(axis=0), new.std(axis=0)), kind="stable")[:_MOST_FEATURES]
    names = np.tile(np.array(sources, dtype=object)[kept], 2)
    before, old_variance = _correlations(old[:, kept], sizes[0])
    after, new_variance = _correlations(new[:, kept], sizes[1])
    moves = np.abs(after - before)
    errors = np.sqrt(old_variance + new_variance)
    pvalues = ndtr(-moves / errors) * moves.size / SHARE_OF_LEVEL
    is_clear = (pvalues <= level) & (moves - 2 * errors > _LEAST_MOVE) & (names[:, None] != names)
    moves = np.where(is_clear, moves, 0.0)
    remaining = np.nan_to_num(np.abs(after)) * (names[:, None] != names)

    def blame(name: str) -> tuple[float, float]:
        """Of two columns whose link broke, the one with no links left is the likelier fault."""
        return moves[names == name].sum().round(9), -remaining[names == name].max()

    links = []
    while moves.any():
        column = max(dict.fromkeys(names), key=blame)
        is_own = names == column
        pair = np.unravel_index((moves * is_own[:, None]).argmax(), moves.shape)
        figures = (float(each[pair]) for each in (before, after, pvalues))
        links.append(Link(column, names[pair[1]], *figures))
        moves[is_own] = moves[:, is_own] = 0.0
    return links


def _correlations(features: Floats, size: int) -> tuple[Floats, Floats]:
    """The correlations of the ranks and their distances from the middle, and their variances.

    A feature that does not vary has NaN, and so no change of its links is found.
    """
    ranks = rankdata(features, axis=0) / len(features)
    # Of a few values, chance decides which lies farthest from the middle.
    is_fine = [len(np.unique(column)) > _FEW_VALUES for column in ranks.T]
    scores = np.hstack([ranks, np.abs(ranks - 0.5) * is_fine])
    spread = scores.std(axis=0)
    scores = (scores - scores.mean(axis=0)) / np.where(spread > 1e-9, spread, np.nan)
    correlations = scores.T @ scores / len(scores)
    # The products' mean square, at least 1, stays cautious for rare categories and few rows.
    squares = scores**2
    return correlations, np.maximum(squares.T @ squares / len(scores) - correlations**2, 1) / size
