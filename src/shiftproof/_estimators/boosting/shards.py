"""Boosting on more rows than a worker can hold.

The rounds are dealt out among random shards of the rows. Each shard is an ordinary fit in one Dask
task, which continues from the scores of all earlier trees. That is stochastic gradient boosting, in
which every row has its turn.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._cluster.cluster import ClusterData, threads_here, worker_room
from ..._cluster.spread import Spread, Strata, concatenate
from ..._data.arrays import take
from ..._data.rows import Rows
from ..._errors import InputError
from ..._progress import track
from ..._solvers.data import Sized
from ..._typing import Indices, Matrix
from .growth import Growth
from .trees import TreeOptions, WeightedTargets, bin_rows

# What LightGBM and the loss keep for a row, besides its features, and for each of its scores.
_ROW_BYTES, _SCORE_BYTES = 50, 80
# A number is held in its slice, in the shard, and in its bin.
_CELL_BYTES = 17

Encode = Callable[[Rows], tuple[Matrix, Sequence[WeightedTargets]]]


def grow_on_shards(
    spread: Spread,
    encode: Encode,
    growths: list[Growth],
    categorical: list[int],
    most_rounds: int | None = None,
) -> list[Growth]:
    """Grow each booster on all rows. ``encode`` gives their features, and each booster's targets.

    A worker that is lost costs one shard, which Dask computes again.
    """
    assert spread.strata is not None
    assert spread.reserve is not None
    as_slice = partial(_Slice.of, encode=encode, strata=spread.strata)
    reserve = as_slice(spread.reserve)
    count = _count_shards(len(spread), reserve.X, growths)
    if most_rounds is not None and count > most_rounds:
        raise InputError(
            f"n_estimators={most_rounds} is too few: a worker holds 1/{count} of the rows at a "
            "time, and each part needs a round. Allow more rounds, or add memory."
        )
    totals = [int(np.clip(each.all_rounds, count, most_rounds)) for each in growths]
    if count > 1:
        growths = [replace(each, options=_at_steady_rate(each.options)) for each in growths]
    seed = growths[0].options.params["seed"]
    shards = spread.deal(count, seed, as_slice)
    for number, slices in enumerate(track(shards, "Growing trees on all rows", count), 1):
        ends = [total * number // count for total in totals]
        arguments = reserve, spread.strata, categorical, growths, ends
        growths = ClusterData().gather(_grow, slices, *arguments)
    return growths


@dataclass(frozen=True)
class _Slice(Sized):
    """Some rows: their features, their targets for each booster, and their cells of the strata."""

    X: Matrix
    targets: Sequence[WeightedTargets]
    cells: Indices

    @classmethod
    def of(cls, rows: Rows, encode: Encode, strata: Strata) -> Self:
        return cls(*encode(rows), strata.codes(rows))

    def take(self, rows: Indices) -> Self:
        targets = [each.take(rows) for each in self.targets]
        return replace(self, X=take(self.X, rows), targets=targets, cells=self.cells[rows])


def _count_shards(n_rows: int, example: Matrix, growths: Sequence[Growth]) -> int:
    """How many shards it takes for each to fit in a worker's memory."""
    cells = 2 * example.nnz if sparse.issparse(example) else example.size
    n_scores = growths[0].options.loss.n_scores
    row_bytes = _CELL_BYTES * cells / example.shape[0] + _ROW_BYTES + _SCORE_BYTES * n_scores
    row_bytes += 8 * (3 + n_scores) * len(growths)
    return min(math.ceil(n_rows * row_bytes / worker_room()), n_rows)


def _at_steady_rate(options: TreeOptions) -> TreeOptions:
    """The options without a rise in the learning rate. Longer steps would overfit each shard."""

    def changes(round_: int) -> dict[str, Any]:
        planned = options.changes(round_)
        return {name: value for name, value in planned.items() if name != "learning_rate"}

    return replace(options, changes=changes)


def _grow(
    slices: list[_Slice],
    reserve: _Slice,
    strata: Strata,
    categorical: list[int],
    growths: list[Growth],
    ends: list[int],
) -> list[Growth]:
    """Grow each booster up to its round in ``ends``, on the slices of one shard."""
    cells = np.concatenate([each.cells for each in slices])
    # Without its share of a class or group, a shard would undo what the others learned of it.
    is_short = strata.count(cells) < strata.count(reserve.cells)
    slices = [*slices, reserve.take(np.flatnonzero(is_short[reserve.cells]))]
    factors = strata.factors(np.concatenate([each.cells for each in slices]))
    # Histograms by row would need a second copy of the bins.
    here = {"num_threads": threads_here(), "force_row_wise": False, "force_col_wise": True}
    X = concatenate([each.X for each in slices])
    X = sparse.csr_matrix(X) if sparse.issparse(X) else X
    data = bin_rows(growths[0].options.params | here, X, categorical, keep_raw=True)
    grown = []
    for number, (growth, end) in enumerate(zip(growths, ends, strict=True)):
        rows = WeightedTargets.stack([each.targets[number] for each in slices])
        weights = rows.weights * factors
        rows = replace(rows, weights=weights / weights.mean())
        options = replace(growth.options, params=growth.options.params | here)
        grown.append(replace(growth, options=options).until(end, data, rows))
    return grown
