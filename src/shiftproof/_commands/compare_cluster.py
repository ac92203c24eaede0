"""What `compare` needs of Parquet files on a cluster: a sample, and the exact mix of groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from .._cluster.spread import sample_size
from .._monitor.comparison import Comparison
from .._tables.dataset import labels_of
from .._tables.options import ReadOptions, Schema, log
from .._tables.partitions import SurveyedTable, survey_table
from .._tables.tables import Table
from .._typing import Floats, Indices
from .inputs import Data, files_for_cluster


@dataclass(frozen=True)
class TableSample:
    """Random rows of a table, and their ``places`` in it."""

    whole: SurveyedTable
    table: Table
    places: Indices

    @classmethod
    def of(cls, data: Data, options: ReadOptions, like: Schema | None, seed: int) -> Self:
        whole = survey_table(files_for_cluster(data), options, like)
        return cls(whole, *whole.sample(sample_size(whole.header.frame.width), seed))

    @property
    def share(self) -> float:
        return len(self.places) / self.whole.rows


def count_groups(
    samples: Sequence[TableSample], names: Sequence[str], *, match_case: bool
) -> tuple[pl.DataFrame, Floats]:
    """The groups of both whole tables, and each line's rows in the old one and in the new one."""
    (old, in_old), (new, in_new) = (each.whole.count_groups(names) for each in samples)
    both = pl.concat([old, new])
    counts = np.zeros((2, len(both)))
    counts[0, : len(old)] = in_old
    counts[1, len(old) :] = in_new
    return pl.DataFrame([labels_of(column, match_case=match_case) for column in both]), counts


def for_whole(result: Comparison, old: TableSample, new: TableSample) -> Comparison:
    """The comparison of two samples, with the sizes and row numbers of their tables."""
    if old.share == new.share == 1:
        return result
    log.info(
        f"Compared random samples of {result.old_rows:,} old and {result.new_rows:,} new rows. The "
        "mix of groups is that of all rows."
    )
    return replace(
        result,
        old_rows=old.whole.rows,
        new_rows=new.whole.rows,
        sampled_rows=(result.old_rows, result.new_rows),
        shifted_rows=tuple(
            replace(each, row=int(new.places[each.row - 1]) + 1) for each in result.shifted_rows
        ),
    )
