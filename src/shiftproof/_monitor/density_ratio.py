"""Weights that make old rows stand for new, unlabelled ones."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .._errors import InputError, ShiftproofWarning
from .._features.encoder import TableEncoder
from .._tables.frames import as_frame
from .._tables.names import require_columns
from .._typing import Floats
from .cross_fitting import cross_fitted

FEWEST_ROWS = 50
MOST_ROWS = 25_000  # of a table, for learning how the tables differ
# With less in common than this, the tables say too little about the same inputs.
LEAST_OVERLAP = 0.1
# No row counts for more than about this many, which trades a little bias for much less noise.
_LARGEST_WEIGHT = 10

SAME_RELATION = (
    "Importance weights assume that only the features moved: the same features still lead to the "
    "same outcomes, and the old rows include some of every new kind."
)


@dataclass(frozen=True, repr=False, eq=False)
class ImportanceWeights:
    """What `importance_weights` found. Printing it states the assumption.

    Attributes
    ----------
    weights : ndarray of shape (n_rows,)
        One for each old row, with mean 1, to pass as ``sample_weight``.
    overlap : float
        1 if the features cannot tell the tables apart, and 0 if they always can.
    """

    weights: Floats
    overlap: float

    @property
    def effective_rows(self) -> float:
        """How many unweighted rows the weighted ones are worth."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.weights, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        return (
            f"Weighted to resemble the new rows, the {len(self):,} old ones are worth "
            f"{self.effective_rows:,.0f}. {SAME_RELATION}"
        )


def importance_weights(X: Any, new_X: Any) -> ImportanceWeights:
    """Weigh old rows by how much more common their kind is among new, unlabelled ones.

    Trees learn to tell the tables apart, and their odds estimate the ratio r of the densities. The
    weight is r / (0.9 + 0.1 r), the relative ratio of Yamada and others, which stays below 10.

    Parameters
    ----------
    X, new_X : DataFrame or array of shape (n_rows, n_columns)
        The features of both tables. Leave out the target, and any date or counter that tells the
        tables apart by itself.

    Returns
    -------
    ImportanceWeights

    Examples
    --------
    >>> import numpy as np, shiftproof as sp
    >>> old, new = np.random.default_rng(0).normal(size=(2, 3000, 1))
    >>> found = sp.importance_weights(old, new + 0.5)
    >>> round(float(np.average(old[:, 0], weights=found.weights)), 1)
    0.4
    """
    before, after = alike_frames(X, new_X)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(before))
    old = before[order[:MOST_ROWS]]
    new = after[rng.permutation(len(after))[:MOST_ROWS]]
    is_new = np.repeat([0.0, 1.0], [len(old), len(new)])
    balanced = np.where(is_new, 0.5 / len(new), 0.5 / len(old))
    table = for_trees(old, new, before[order[MOST_ROWS:]])
    chances = cross_fitted(table, is_new, balanced, "binary")
    overlap = min(4 * float(balanced @ (is_new - chances[: len(is_new)]) ** 2), 1.0)
    if overlap < LEAST_OVERLAP:
        warnings.warn(
            "The features almost always tell the old rows from the new, so no weights can make "
            "them alike. Leave out any date or counter, or label some new rows.",
            ShiftproofWarning,
            stacklevel=2,
        )
    chance = np.empty(len(before))
    chance[order] = np.r_[chances[: len(old)], chances[len(is_new) :]]
    weights = chance / (chance + (_LARGEST_WEIGHT - 1) * (1 - chance))
    return ImportanceWeights(weights / weights.mean(), overlap)


def alike_frames(old: Any, new: Any) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both tables as frames with the columns of the first. Each must have enough rows."""
    before = as_frame(old)
    after = as_frame(new)
    after = after[require_columns(after.columns, before.columns)]
    after.columns = before.columns
    if min(len(before), len(after)) < FEWEST_ROWS:
        raise InputError(
            f"The tables have {len(before):,} and {len(after):,} rows. Pass at least "
            f"{FEWEST_ROWS} of each."
        )
    return before, after


def for_trees(*frames: pl.DataFrame) -> Any:
    """The frames one below the other, encoded alike."""
    both = pl.concat(frames, how="vertical_relaxed")
    return TableEncoder(output="trees", warn=False).fit_transform(both)
