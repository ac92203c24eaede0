"""What a model keeps of the entities that recur in a table, such as shops or customers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._estimators.encoding import Encoded
from .._typing import Floats, Indices, Matrix


@dataclass(frozen=True, eq=False)
class Key:
    """The known combinations of values in some ``columns`` of the trees' matrix.

    ``levels`` has each column's values, and ``cells`` the combinations as places in their product.
    Without columns, all rows are in one cell.
    """

    columns: tuple[int, ...]
    levels: tuple[Floats, ...]
    cells: Indices

    @classmethod
    def learn(cls, matrix: Matrix, columns: tuple[int, ...], fewest: int) -> tuple[Self, Indices]:
        """The combinations that have ``fewest`` rows or more, and the `codes` of these rows."""
        levels = tuple(np.unique(matrix[:, j][~np.isnan(matrix[:, j])]) for j in columns)
        places = _places(matrix, columns, levels)
        cells, counts = np.unique(places[places >= 0], return_counts=True)
        codes = _find(places, cells[counts >= fewest])
        # The values of rarer combinations are not kept, since they may name single people.
        kept = codes >= 0
        levels = tuple(np.unique(matrix[kept, j]) for j in columns)
        examples = np.zeros(codes.max(initial=-1) + 1, dtype=np.intp)
        examples[codes[kept]] = np.flatnonzero(kept)
        return cls(columns, levels, _places(matrix[examples], columns, levels)), codes

    def __len__(self) -> int:
        return len(self.cells)

    def values(self) -> list[Floats]:
        """For each column, its value in each cell."""
        places, values = self.cells, []
        for known in reversed(self.levels):
            places, place = np.divmod(places, max(len(known), 1))
            values.append(known[place])
        return values[::-1]

    def codes(self, matrix: Matrix) -> Indices:
        """Each row's cell, or −1 if that is not known."""
        return _find(_places(matrix, self.columns, self.levels), self.cells)


@dataclass(frozen=True, eq=False)
class LookupTerm:
    """An effect for each known cell of ``key``, on rows that are later than ``after``."""

    key: Key
    effects: Floats
    after: float = -np.inf

    def scores(self, features: Encoded) -> Floats:
        effects = np.append(self.effects, 0.0)[self.key.codes(features.trees)]
        return np.asarray(effects * (features.times > self.after))[None]


@dataclass(frozen=True, eq=False)
class History:
    """What was known of each cell of ``key`` when the labels ended, as features for trees.

    ``summary`` has a line for each feature, and ``last_seen`` the time of each cell's last label.
    """

    key: Key
    summary: Floats
    last_seen: Floats

    def scores(self, features: Encoded) -> Floats:
        """The summary and its age, which are gaps for unknown cells."""
        codes = self.key.codes(features.trees)
        lines = np.vstack([self.summary[:, codes], features.times - self.last_seen[codes]])
        return np.where(codes >= 0, lines, np.nan)


def _places(matrix: Matrix, columns: tuple[int, ...], levels: tuple[Floats, ...]) -> Indices:
    """Each row's place in the product of the levels, or −1 if one of its values is not there."""
    places = np.zeros(len(matrix), dtype=np.int64)
    for column, known in zip(columns, levels, strict=True):
        place = _find(matrix[:, column], known)
        places = np.where((places >= 0) & (place >= 0), places * len(known) + place, -1)
    return places


def _find(values: np.ndarray, known: np.ndarray) -> Indices:
    """The position of each value among the sorted ``known`` ones, or −1."""
    if not len(known):
        return np.full(len(values), -1)
    positions = np.searchsorted(known, values).clip(max=len(known) - 1)
    return np.where(known[positions] == values, positions, -1)
