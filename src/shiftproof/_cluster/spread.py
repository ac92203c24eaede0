"""Rows that stay on Dask's workers, and a sample of them, and shards that one worker holds."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from .._data.arrays import count_rows, take
from .._data.exposure import as_rates
from .._data.groups import Groups, encode
from .._data.rows import Rows
from .._data.targets import label_rows
from .._errors import InputError
from .._shifts.base import Shift
from .._shifts.text import as_shift, resolve_shift
from .._solvers.data import Held, is_dask
from .._typing import Floats, Indices
from .cluster import NO_ROWS, ClusterData, align, column_header, is_weightless

# A sample has this many rows, or fewer of a wide table.
SAMPLE_ROWS, _SAMPLE_CELLS = 200_000, 20_000_000
# A rare class or group gets so many rows of the sample, or fewer if there are many of them.
_RARE_ROWS, _FEWEST_RARE_ROWS = 1000, 20
# Each partition is shared among this many shards, and each shard draws on this many partitions, if
# there are so many. A partition is read once for each of its shards.
_SHARDS_PER_PARTITION, _PARTITIONS_PER_SHARD = 8, 32


@dataclass(frozen=True)
class Strata:
    """The cells that samples and shards cover: the classes, crossed with the groups that shift.

    In a regression the target's signs stand for classes, since they decide which losses suit it.
    ``sizes`` has the rows of the whole table in each cell, once they are counted.
    """

    shift: Shift | str
    by: str
    classification: bool
    sizes: Counter[Any] = field(default_factory=Counter)

    def survey(self, rows: Rows) -> tuple[Counter[Any], int]:
        """The rows in each cell, and the numbers in a row."""
        cells = self._cells(rows)
        sizes = dict(zip(cells.labels.tolist(), map(int, cells.sums()), strict=True))
        width = rows.X.nnz // len(rows) if sparse.issparse(rows.X) else rows.X.shape[1]
        return Counter(sizes), max(width, 1)

    def codes(self, rows: Rows) -> Indices:
        """Each row's cell, as a position in ``sizes``."""
        cells = self._cells(rows)
        position = {cell: code for code, cell in enumerate(self.sizes)}
        return np.array([position[cell] for cell in cells.labels.tolist()])[cells.codes]

    def count(self, codes: Indices) -> Indices:
        """The rows in each cell."""
        return np.bincount(codes, minlength=len(self.sizes))

    def factors(self, codes: Indices) -> Floats:
        """How many rows of the whole table each of these rows stands for."""
        sizes = np.array(list(self.sizes.values()))
        return np.asarray(sizes[codes] / self.count(codes)[codes])

    def draw(self, rows: Rows, chances: Floats, seed: tuple[int, int]) -> Rows | None:
        """Each row, with the chance of its cell."""
        draws = np.random.default_rng(seed).random(len(rows))
        chosen = np.flatnonzero(draws < chances[self.codes(rows)])
        return _some_rows(rows, chosen) if len(chosen) else None

    def _cells(self, rows: Rows) -> Groups:
        classification = self.classification
        has_groups = rows.sample_group is not None
        _, by = resolve_shift(
            self.shift, self.by, classification=classification, has_groups=has_groups
        )
        if classification:
            by = "group_and_class" if "group" in by else "class"
        found, _ = label_rows(rows.y, None, rows.sample_group, by, classification=classification)
        if classification and found.groups is not None:
            return found.groups
        signs = encode(np.sign(found.y).astype(np.intp))
        return signs if found.groups is None else found.groups.cross(signs)


@dataclass(frozen=True)
class Spread:
    """Training rows in partitions on Dask's workers.

    ``read`` makes one partition's rows of its ``columns``, or None if it has no rows. ``sizes``
    counts each partition's rows of positive weight. The ``reserve`` has some random rows of each
    cell of the ``strata``, for shards that have too few.
    """

    read: Callable[..., Rows | None]
    columns: tuple[Held | None, ...]
    sizes: tuple[int, ...] = ()
    strata: Strata | None = None
    reserve: Rows | None = None

    def __len__(self) -> int:
        return sum(self.sizes)

    def plan(self, function: Callable[..., Any], *args: Any) -> Held:
        """``function(rows, *args)`` for each partition, to be computed when it is needed."""
        call = partial(_on_rows, self.read, function, len(self.columns))
        return ClusterData().plan(call, *self.columns, *args)

    def take(self, partitions: Indices) -> Self:
        """Some of the partitions."""
        columns = tuple(x and Held([x.parts[i] for i in partitions]) for x in self.columns)
        return replace(self, columns=columns, sizes=tuple(self.sizes[i] for i in partitions))

    def deal(self, count: int, seed: int, function: Callable[[Rows], Any]) -> Iterator[Held]:
        """For each of ``count`` random shards, ``function`` on its slices. Each row is in one.

        Each partition is cut into random slices, and each run of ``count`` slices gives one to
        every shard. So a shard draws on the whole length of the table, however that is sorted.
        """
        sizes = np.array(self.sizes)
        cuts = np.ceil(_PARTITIONS_PER_SHARD * count * sizes / len(self)).astype(np.intp)
        cuts = np.minimum(np.maximum(cuts, _SHARDS_PER_PARTITION), np.minimum(sizes, count))
        slices = [_Cut(i, j, n, seed) for i, n in enumerate(cuts.tolist()) for j in range(n)]
        random = np.random.default_rng(seed)
        owners = np.concatenate([random.permutation(count) for _ in range(0, len(slices), count)])
        for shard in range(count):
            own = [slices[k] for k in np.flatnonzero(owners[: len(slices)] == shard)]
            partitions = self.take(np.array([cut.partition for cut in own]))
            yield partitions.plan(_on_slice, Held(own), function)

    def note(self, sample: Rows) -> str:
        """Says which rows chose the model."""
        return (
            f"A random sample of {len(sample):,} of the {len(self):,} rows chose the model, which "
            "was then trained on all of them. Validation's figures are those of models trained on "
            "that sample."
        )


def sample_collections(
    model: Any, X: Any, y: Any, sample_weight: Any, exposure: Any, labels: dict[str, Any]
) -> tuple[Spread | None, Rows]:
    """Check the Dask arguments of ``model.fit``, and `draw_sample`. ``labels`` go to `Rows`."""
    if not (model.cv is None or isinstance(model.cv, Integral | str)):
        raise InputError(
            "cv names rows, but only a sample of a Dask collection is validated. Pass a number of "
            "folds."
        )
    if model.cv == "time" and labels.get("time") is None:
        raise InputError("The order of a Dask collection's rows is no time. Pass time=.")
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    column_header(X)
    for name, column in labels.items():
        if column is not None and not is_dask(column) and count_rows(column) is None:
            raise InputError(f"{name}={column!r:.40} is no column. Pass one label per row.")
    columns = align(X=X, y=y, sample_weight=sample_weight, exposure=exposure, **labels)
    classification = is_classifier(model)
    spread = Spread(partial(_checked_rows, classification, tuple(labels)), tuple(columns))
    seed = int(check_random_state(model.random_state).randint(2**30))
    return draw_sample(spread, model.shift, model.by, seed, classification=classification)


def draw_sample(
    spread: Spread, shift: Shift | str, by: str, seed: int, *, classification: bool
) -> tuple[Spread | None, Rows]:
    """The partitions that have rows, and a sample. If that holds all rows, the first is None.

    Rare classes and groups are drawn more often, and weigh less in proportion.
    """
    if shift != "auto":
        as_shift(shift).as_reweighting("A fit on a cluster", "This one needs all rows in memory.")
    cluster = ClusterData()
    strata = Strata(shift, by, classification)
    surveys = cluster.compute(spread.plan(strata.survey))
    if not (found := [survey for survey in surveys if survey is not None]):
        raise InputError(NO_ROWS)
    totals = tuple(0 if survey is None else survey[0].total() for survey in surveys)
    spread = replace(spread, sizes=totals)
    spread = spread.take(np.flatnonzero(spread.sizes))
    counts: Counter[Any] = Counter()
    for sizes, _ in found:
        counts.update(sizes)
    _, width = found[0]
    wanted = sample_size(width)
    usual = min(wanted / len(spread), 1.0)
    if usual < 1 and len(counts) > wanted / 4:
        raise InputError(
            f"There are {len(counts):,} classes and groups, too many for a sample of {wanted:,} "
            "rows to judge. Use coarser groups, or a linear model."
        )
    least = np.clip(wanted / (4 * len(counts)), _FEWEST_RARE_ROWS, _RARE_ROWS)
    strata = replace(strata, sizes=counts)
    chances = np.clip(least / np.array(list(counts.values())), usual, 1.0)
    seeds = Held([(seed, number) for number in range(len(spread.sizes))])
    sample = _stack(cluster.compute(spread.plan(strata.draw, chances, seeds)))
    codes = strata.codes(sample)
    draws = np.random.default_rng(seed).random(len(sample))
    reserve = _some_rows(sample, np.flatnonzero(draws < least / strata.count(codes)[codes]))
    weights = (1.0 if sample.sample_weight is None else sample.sample_weight) / chances[codes]
    sample = replace(sample, sample_weight=weights if np.ptp(weights) else None)
    if len(sample) == len(spread):
        return None, sample
    return replace(spread, strata=strata, reserve=reserve), sample


def sample_size(width: int) -> int:
    """The rows to draw from a table of so many columns."""
    return int(np.clip(_SAMPLE_CELLS // width, SAMPLE_ROWS // 10, SAMPLE_ROWS))


def _some_rows(rows: Rows, chosen: Indices) -> Rows:
    """As `Rows.take`, but times keep their values, which other partitions can be compared with."""
    return replace(replace(rows, time=None).take(chosen), time=take(rows.time, chosen))


class _Cut(NamedTuple):
    """Slice ``number`` of the ``n_slices`` into which a partition is cut at random."""

    partition: int
    number: int
    n_slices: int
    seed: int


def _on_slice(rows: Rows, cut: _Cut, function: Callable[[Rows], Any]) -> Any:
    order = np.random.default_rng([cut.seed, cut.partition]).permutation(len(rows))
    return function(_some_rows(rows, np.sort(order[cut.number :: cut.n_slices])))


def _checked_rows(classification: bool, names: tuple[str, ...], *columns: Any) -> Rows | None:
    """One partition of each argument of ``fit``. The labels come last, and have these ``names``."""
    X, y, weights, exposure, *labels = columns
    if is_weightless(X, y, weights, exposure):
        return None
    y, weights = as_rates(y, weights, exposure, classification=classification)
    rows = Rows.checked(X, y, weights, **dict(zip(names, labels, strict=True)))
    return rows.with_exposure(exposure)


def _on_rows(
    read: Callable[..., Rows | None], function: Callable[..., Any], n_columns: int, *args: Any
) -> Any:
    """Read a partition, and call ``function`` on its rows of positive weight, if it has any."""
    rows = read(*args[:n_columns])
    if rows is None:
        return None
    if rows.sample_weight is not None and not rows.sample_weight.all():
        rows = _some_rows(rows, np.flatnonzero(rows.sample_weight))
    return function(rows, *args[n_columns:])


def _stack(parts: list[Rows | None]) -> Rows:
    filled = [part for part in parts if part is not None]
    columns = {field.name: [getattr(x, field.name) for x in filled] for field in fields(Rows)}
    return Rows(**{name: concatenate(column) for name, column in columns.items()})


def concatenate(parts: list[Any]) -> Any:
    """The rows of several arrays, sparse matrices, frames or series."""
    first = parts[0]
    if first is None:
        return None
    if isinstance(first, pl.DataFrame | pl.Series):
        is_series = isinstance(first, pl.Series)
        return pl.concat(parts, how="vertical" if is_series else "vertical_relaxed")
    if hasattr(first, "iloc"):
        import pandas as pd

        stacked = pd.concat(parts, ignore_index=True)
        if first.ndim == 1:
            return stacked
        # Columns whose partitions know different categories would lose their type.
        categorical = first.select_dtypes("category").columns
        lost = categorical.difference(stacked.select_dtypes("category").columns)
        return stacked.astype(dict.fromkeys(lost, "category"))
    return sparse.vstack(parts, format="csr") if sparse.issparse(first) else np.concatenate(parts)
