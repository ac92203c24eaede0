"""Boosting on more rows than the workers can hold, by LightGBM's data-parallel training.

The rows are dealt at random into as many stages as it takes for each to fit in the workers'
memory. Each stage grows its share of the rounds, starting from the scores of all earlier trees.
That is stochastic gradient boosting, in which every row has its turn.
"""

import math
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import lightgbm as lgb
import numpy as np
from scipy import sparse

from ..._cluster.cluster import threads_here, worker_limits, worker_room
from ..._cluster.team import FewerWorkers, Team, run_together
from ..._data.rows import Rows
from ..._errors import InputError
from ..._progress import track
from ..._solvers.data import Held, Sized
from ..._typing import Floats, Indices, Matrix
from ..spread import Spread, some_rows
from .model_text import joined
from .trees import GrowingBooster, TreeOptions, WeightedTargets, WeightFactors
from .validation import BoostingRun

# A partition is shared among at most so many stages, each of which must read it.
_MOST_READS = 8
# More rows support more rounds: as their fourth root, and up to this many times the sample's.
_MOST_GROWTH = 3.0
# What LightGBM and the loss keep for a row, besides its features, and for each of its scores.
_ROW_BYTES, _SCORE_BYTES = 50, 80
# A number as it was read, and once more in its bin.
_CELL_BYTES = 9

Encode = Callable[[Rows], tuple[Matrix, Sequence[WeightedTargets]]]


@dataclass(frozen=True)
class Growth:
    """A booster that is partly grown: ``texts`` hold the trees of the ``rounds`` that are done.

    ``updates`` has the adversary's factors by the round in which they take effect.
    """

    options: TreeOptions
    intercept: Floats
    updates: dict[int, WeightFactors]
    all_rounds: int
    rounds: int = 0
    texts: tuple[str, ...] = ()

    @classmethod
    def after(cls, run: BoostingRun, first: GrowingBooster, n_rows: int) -> "Growth":
        """The plan for ``n_rows``. ``first`` is a booster on the sample that has yet to grow."""
        starts = np.cumsum([0, *(rounds for rounds, _ in run.schedule)]).tolist()
        pairs = zip(starts, run.schedule, strict=False)
        updates = {start: factors for start, (_, factors) in pairs if factors is not None}
        growth = min((n_rows / len(first.rows.target)) ** 0.25, _MOST_GROWTH)
        return cls(first.options, first.intercept, updates, round(growth * run.rounds))

    @property
    def text(self) -> str:
        """All trees so far, as LightGBM writes a model."""
        return joined(self.texts)


def grow_in_stages(
    spread: Spread,
    encode: Encode,
    growths: Sequence[Growth],
    sample: Matrix,
    binned: lgb.Dataset,
    seed: int,
    most_rounds: float = math.inf,
) -> list[Growth]:
    """Grow each booster on all rows. ``encode`` gives their features, and each booster's targets.

    ``sample`` has the sample's features, and ``binned`` its bins, which all workers then use.
    """
    n_workers = _count_workers()
    count = _count_stages(spread, sample, growths, n_workers)
    if count > most_rounds:
        raise InputError(
            f"n_estimators={most_rounds} is too few: the workers hold 1/{count} of the rows at a "
            "time, and each part needs a round. Allow more rounds, or add memory."
        )
    reads = min(count, _MOST_READS)
    order = np.random.default_rng(seed).permutation(len(spread.sizes))
    # Slice j of partition i belongs to stage stages[i, j].
    stages = (order[:, None] * reads + np.arange(reads)) % count
    bins = _bins_as_bytes(binned)
    current = [replace(each, all_rounds=max(each.all_rounds, count)) for each in growths]
    for stage in track(range(count), "Growing trees on all rows"):
        partitions, slices = np.nonzero(stages == stage)
        which = Held([(int(j), seed + int(i)) for i, j in zip(partitions, slices, strict=True)])
        parts = spread.take(partitions).plan(_Slice.of, encode, reads, which).parts
        done = 0
        while done < len(parts):
            # If workers were lost, the others take the stage's parts in several batches.
            stop = min(done + math.ceil(len(parts) * _count_workers() / n_workers), len(parts))
            progress = (stage + stop / len(parts)) / count
            ends = [max(round(progress * each.all_rounds), each.rounds + 1) for each in current]
            with suppress(FewerWorkers):
                current = run_together(_grow, Held(parts[done:stop]), current, ends, bins)
                done = stop
    return current


@dataclass(frozen=True)
class _Slice(Sized):
    """The rows that one partition gives to one stage."""

    X: Matrix
    targets: Sequence[WeightedTargets]

    @classmethod
    def of(cls, rows: Rows, encode: Encode, count: int, which: tuple[int, int]) -> "_Slice":
        number, seed = which
        order = np.random.default_rng(seed).permutation(len(rows))
        # A partition of a few rows lends one to several stages, so that no worker has none.
        chosen: Indices = np.sort(order[number % len(rows) :: count])
        return cls(*encode(rows if count == 1 else some_rows(rows, chosen)))


def _count_workers() -> int:
    limits = worker_limits()
    return 1 if limits is None else len(limits)


def _count_stages(spread: Spread, sample: Matrix, growths: Sequence[Growth], n_workers: int) -> int:
    """How many stages it takes for the rows of each to fit in the workers' memory."""
    cells = 2 * sample.nnz if sparse.issparse(sample) else sample.size
    n_scores = growths[0].options.loss.n_scores
    row_bytes = _CELL_BYTES * cells / sample.shape[0] + _ROW_BYTES + _SCORE_BYTES * n_scores
    row_bytes += 8 * (3 + n_scores) * len(growths)
    room = min(n_workers, len(spread.sizes)) * worker_room()
    count = math.ceil(len(spread) * row_bytes / room)
    return int(np.clip(count, 1, _MOST_READS * len(spread.sizes)))


def _bins_as_bytes(binned: lgb.Dataset) -> bytes:
    """LightGBM's file of one row, which carries the boundaries of all bins."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bins"
        binned.construct().subset([0]).save_binary(path)
        return path.read_bytes()


def _bin(matrices: list[Matrix], bins: bytes, params: dict[str, Any]) -> lgb.Dataset:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bins"
        path.write_bytes(bins)
        reference = lgb.Dataset(path, params=params).construct()
    X = sparse.csr_matrix(sparse.vstack(matrices)) if sparse.issparse(matrices[0]) else matrices
    return lgb.Dataset(X, reference=reference, params=params).construct()


def _grow(
    team: Team, slices: list[_Slice], growths: list[Growth], ends: list[int], bins: bytes
) -> list[Growth]:
    """Grow each booster up to its round in ``ends``, on this worker's slices of one stage."""
    matrices = [each.X for each in slices]
    # Histograms by row would need a second copy of the bins.
    here = {"num_threads": threads_here(), "force_row_wise": False, "force_col_wise": True}
    data = _bin(matrices, bins, growths[0].options.params | here)
    grown = []
    for number, (growth, end) in enumerate(zip(growths, ends, strict=True)):
        rows = WeightedTargets.stack([each.targets[number] for each in slices])
        if growth.texts:
            earlier = lgb.Booster(model_str=growth.text)
            options: dict[str, Any] = {"raw_score": True, "num_threads": threads_here()}
            sums = np.concatenate([earlier.predict(X, **options) for X in matrices])
            rows = rows.starting_from(np.atleast_2d(sums.T))
        grown.append(_continue(team, growth, end, data, rows, here))
    return grown


def _continue(
    team: Team,
    growth: Growth,
    end: int,
    data: lgb.Dataset,
    rows: WeightedTargets,
    params: dict[str, Any],
) -> Growth:
    """Grow one booster up to the round ``end``."""
    weight, n_rows = team.total(np.array([rows.weights.sum(), len(rows.weights)]))
    rows = replace(rows, weights=rows.weights * (n_rows / weight))
    # The seed moves on, or each stage would draw the same features and split points.
    seed = growth.options.params["seed"] + growth.rounds
    params = params | {"seed": seed} | team.network()
    options = replace(growth.options, params=growth.options.params | params)
    booster = GrowingBooster(options, data, rows, team.total)
    try:
        earlier = [factors for start, factors in growth.updates.items() if start < growth.rounds]
        booster.resume(growth.rounds, growth.intercept, earlier[-1] if earlier else None)
        while booster.rounds < end:
            booster.grow(1, growth.updates.get(booster.rounds))
        text = booster.text
    finally:
        booster.trees.free_network()
    return replace(growth, intercept=booster.intercept, rounds=end, texts=(*growth.texts, text))
