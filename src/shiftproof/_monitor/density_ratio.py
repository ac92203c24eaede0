"""Weights that make old rows stand for new ones, and the cross-fitted trees that learn them."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .._data.labels import as_column
from .._data.units import find_units
from .._errors import InputError, ShiftproofWarning
from .._estimators.boosting.features import categorical_positions, find_categories, to_matrix
from .._features.encoder import TableEncoder
from .._tables.frames import as_frame
from .._tables.names import require_columns
from .._typing import Floats, Indices
from .._validation import check_weights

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
NO_OVERLAP = (
    "The features almost always tell the old rows from the new, so no weights can make them alike. "
    "Leave out any date or counter, or label some new rows."
)
_FOLDS = 3


class UnlikeRowsError(InputError):
    """The new rows are too unlike the old ones for those to stand for them."""


@dataclass(frozen=True)
class Side:
    """The features of one of two tables, and each row's weight and unit."""

    frame: pl.DataFrame
    weights: Floats
    units: Indices

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def shares(self) -> Floats:
        return self.weights / float(self.weights.sum())

    def take(self, rows: Indices) -> "Side":
        return Side(self.frame[rows], self.weights[rows], self.units[rows])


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
    found = weigh_by_ratio(*two_sides(X, new_X))
    if found.overlap < LEAST_OVERLAP:
        warnings.warn(NO_OVERLAP, ShiftproofWarning, stacklevel=2)
    return found


def weigh_by_ratio(before: Side, after: Side) -> ImportanceWeights:
    """The `importance_weights`, which multiply any that the old rows have."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(before))
    old = before.take(order[:MOST_ROWS])
    new = after.take(rng.permutation(len(after))[:MOST_ROWS])
    is_new = np.repeat([0.0, 1.0], [len(old), len(new)])
    balanced = np.r_[old.shares, new.shares] / 2
    table = for_trees(old.frame, new.frame, before.frame[order[MOST_ROWS:]])
    chances = cross_fitted(table, is_new, balanced, "binary", np.r_[old.units, new.units])
    overlap = min(4 * float(balanced @ (is_new - chances[: len(is_new)]) ** 2), 1.0)
    chance = np.empty(len(before))
    chance[order] = np.r_[chances[: len(old)], chances[len(is_new) :]]
    weights = chance / (chance + (_LARGEST_WEIGHT - 1) * (1 - chance))
    return ImportanceWeights(weights / weights.mean(), overlap)


def two_sides(
    old: Any,
    new: Any,
    weights: tuple[Any, Any] = (None, None),
    units: tuple[Any, Any] = (None, None),
) -> tuple[Side, Side]:
    """Both tables with the columns of the first, and their rows' ``weights`` and ``units``."""
    frames = alike_frames(old, new)
    size = len(frames[0])
    both = pl.concat(frames, how="vertical_relaxed")
    named = None
    if units[0] is not None or units[1] is not None:
        columns = (as_column(x, "A unit", size=len(f)) for x, f in zip(units, frames, strict=True))
        named = np.concatenate([column.astype(str) for column in columns])
    codes = separate_units(both, named, size)
    codes = np.arange(len(both)) if codes is None else codes
    sides = []
    for frame, weight, own in zip(frames, weights, np.split(codes, [size]), strict=True):
        checked = check_weights(weight, len(frame))
        sides.append(Side(frame, np.ones(len(frame)) if checked is None else checked, own))
    return sides[0], sides[1]


def separate_units(both: pl.DataFrame, named: Any, n_old: int) -> Indices | None:
    """A code for the unit of each old row and then each new one, unless both have the same units.

    What sets the same shops apart is in both tables alike, and so cannot pass for a change.
    """
    units = find_units(both, named, len(both))
    if units is None or np.isin(units[n_old:], units[:n_old]).mean() > 0.5:
        return None
    return 2 * units + (np.arange(len(both)) >= n_old)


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


def cross_fitted(table: Any, y: Floats, weights: Floats, objective: str, units: Indices) -> Floats:
    """Each row's expected ``y``. The rows must be in random order, and the weights sum to 1.

    ``table`` may go on with rows whose ``y`` is unknown. They get the mean over the folds' trees.
    Rows with the same code in ``units`` are held out together.
    """
    import lightgbm

    _, firsts, codes = np.unique(units, return_index=True, return_inverse=True)
    # The units in the order in which they first come. Too few for three folds count as rows.
    places = np.argsort(np.argsort(firsts))[codes] if len(firsts) > 9 else np.arange(len(y))
    folds = places % _FOLDS
    scale = y.std() if objective == "regression" else 1.0
    if np.ptp(y) == 0:
        return np.full(table.shape[0], y[0])
    settings = {
        "objective": objective,
        "num_leaves": 15,
        "feature_fraction": 0.8,
        "early_stopping_round": 10,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }
    categories = find_categories(table, None)
    X = to_matrix(table, categories)
    data = lightgbm.Dataset(
        X[: len(y)],
        y / scale,
        weight=weights * len(y),
        categorical_feature=categorical_positions(categories),
        params=settings,
    )
    expected = np.zeros(X.shape[0])
    for fold in range(_FOLDS):
        held_out = np.flatnonzero(folds == fold)
        rest = np.flatnonzero(folds != fold)
        stopping = np.unique(places[rest], return_inverse=True)[1] % 5 == 0
        parts = [data.subset(rest[part].tolist()) for part in (~stopping, stopping)]
        trees = lightgbm.train(settings, parts[0], 300, valid_sets=parts[1:])
        expected[held_out] = trees.predict(X[held_out])
        if len(expected) > len(y):
            expected[len(y) :] += np.asarray(trees.predict(X[len(y) :])) / _FOLDS
    return np.asarray(expected * scale)
