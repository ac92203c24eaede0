"""The shares of the categories in training, by which to tell that new labels cover only some."""

from dataclasses import dataclass

import numpy as np

from .._estimators.encoding import Encoding
from .._typing import Floats, Matrix
from .correction import Scope, codes_in

_FEWEST_ROWS = 5
# Labels are confined if their categories held at most this share, and chance cannot explain that.
_CONFINED, _CHANCE = 0.7, 1e-4
# More labels would show further categories if over this share of the rows are alone in theirs.
_SINGLES = 0.02


@dataclass(frozen=True, eq=False)
class CategoryMix:
    """The ``shares`` of the commoner ``codes`` in a ``column`` of the trees' matrix."""

    column: int
    codes: Floats
    shares: Floats


def learn_mixes(
    encoding: Encoding, trees: Matrix, series: tuple[int, ...]
) -> tuple[CategoryMix, ...]:
    """The mix of each category. In time, where others may follow the season, only of entities."""
    columns = series
    if not encoding.in_time:
        columns = tuple(j for j, names in enumerate(encoding.categories) if names is not None)
    mixes = []
    for column in columns:
        codes, counts = np.unique(codes_in(trees, column), return_counts=True)
        common = counts >= _FEWEST_ROWS
        mixes.append(CategoryMix(column, codes[common], counts[common] / counts.sum()))
    return tuple(mixes)


def find_scope(mixes: tuple[CategoryMix, ...], encoding: Encoding, X: object) -> Scope | None:
    """The narrowest categories to which the rows of X are confined, if there are any."""
    trees = encoding.trees(X) if mixes else None
    found = {}
    for mix in mixes:
        codes, counts = np.unique(codes_in(trees, mix.column), return_counts=True)
        covered = 1 - mix.shares[~np.isin(mix.codes, codes)].sum()
        is_complete = np.sum(counts == 1) <= _SINGLES * counts.sum()
        if is_complete and covered <= _CONFINED and covered ** counts.sum() < _CHANCE:
            found[covered] = Scope(encoding, mix.column, codes)
    return found[min(found)] if found else None
