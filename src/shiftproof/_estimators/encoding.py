"""A raw table as the matrices that linear models and trees read."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl
from scipy import sparse

from .._data.arrays import count_rows, take
from .._data.rows import Rows
from .._data.times import YEAR, Times
from .._errors import InputError
from .._features.codings import Coding
from .._features.encoder import TableEncoder
from .._features.summary import TableSummary, as_floats
from .._features.timeline import Timeline
from .._features.words import FEWEST_USES, WordCoding, learn_words
from .._tables.column_types.convert import Converter
from .._tables.frames import as_frame
from .._tables.kinds import kind_of
from .._tables.names import match_columns, require_columns
from .._tables.options import Kind, ReadOptions
from .._text import listing
from .._typing import Floats, Indices, Matrix
from .boosting.features import Categories, as_table, find_categories, to_matrix

OUTPUTS = ("linear", "trees")
# Without a timeline, this is the period of every row. Trees treat it as the latest.
LATEST = 1e9


class Dated(NamedTuple):
    """Rows, with their ``time`` beside them. They go wherever an encoding takes X."""

    X: Any
    time: Any


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a table is coded. The encoders are fitted transformers, or None if they have no work.

    With ``in_time``, the trees' matrix ends with the calendar and then the time. Each of the
    ``dates`` is replaced by its age at that time, and each column of ``words`` gains its length.
    """

    for_linear: Any
    for_trees: Any
    categories: Categories
    in_time: bool
    timeline: Timeline | None = None
    dates: tuple[str, ...] = ()
    words: tuple[WordCoding, ...] = ()

    def linear(self, X: Any) -> Matrix:
        """Standardised numbers and indicators."""
        return Features(X, self).linear

    def trees(self, X: Any) -> Matrix:
        """Numbers as they are, and categories as codes."""
        return Features(X, self).trees

    @property
    def time_column(self) -> str | None:
        return None if self.timeline is None else self.timeline.column

    @property
    def is_foreign(self) -> bool:
        """Whether an encoder is the user's own, which takes the table as it was given."""
        encoders = self.for_linear, self.for_trees
        return not all(each is None or isinstance(each, TableEncoder) for each in encoders)

    @property
    def keeps_columns(self) -> bool:
        """Whether it is known which column of the table each feature comes from."""
        return all(isinstance(each, TableEncoder) for each in (self.for_linear, self.for_trees))

    @property
    def codings(self) -> list[Coding]:
        """How each column that the encoders read is coded, if they are ours."""
        return list(getattr(self.for_linear, "codings_", ()))

    @property
    def derived(self) -> dict[str, str]:
        """The columns that are made for the encoders, each with the one that it is made of."""
        parts = {name: column for column in self.dates for name in date_parts(column)}
        return parts | {length_name(each.column): each.column for each in self.words}

    @property
    def kinds(self) -> dict[str, Kind]:
        """The kind of each column that is read, if the encoders are ours."""
        derived = self.derived
        kinds = {each.column: each.kind for each in self.codings if each.column not in derived}
        kinds |= dict.fromkeys(self.dates, "date")
        kinds |= {each.column: "text" for each in self.words}
        if self.timeline is not None and self.timeline.column is not None:
            kinds[self.timeline.column] = self.timeline.kind
        return kinds


class Encoded(Protocol):
    """Rows as they were given, and as a member reads them."""

    @property
    def X(self) -> Any: ...

    @property
    def linear(self) -> Matrix: ...

    @property
    def trees(self) -> Matrix: ...

    @property
    def words(self) -> Matrix: ...

    @property
    def times(self) -> Floats: ...


class Features:
    """Rows under an encoding. Each matrix is made when a model first asks for it."""

    def __init__(self, X: Any, encoding: Encoding) -> None:
        self.X, self._given_time = X if isinstance(X, Dated) else Dated(X, None)
        self.encoding = encoding
        self.n_rows = count_rows(self.X) or 0

    @cached_property
    def times(self) -> Floats:
        if self.encoding.timeline is None:
            return np.full(self.n_rows, LATEST)
        return self.encoding.timeline.times(self._frame, self._given_time, self.n_rows)

    @cached_property
    def linear(self) -> Matrix:
        return self.as_linear(self._transformed(self.encoding.for_linear))

    @cached_property
    def trees(self) -> Matrix:
        return self.as_trees(self._transformed(self.encoding.for_trees))

    @cached_property
    def words(self) -> Matrix:
        blocks = [each.matrix(self._column(each.column)) for each in self.encoding.words]
        return sparse.hstack([sparse.csr_matrix((self.n_rows, 0)), *blocks], format="csr")

    @cached_property
    def table(self) -> Any:
        """What the encoders read."""
        encoding = self.encoding
        if not (encoding.time_column or encoding.words) or encoding.is_foreign:
            return self._frame
        derived: list[pl.Series] = []
        for name in encoding.dates:
            days = as_floats(self._column(name, "date"))
            parts = self.times - days, days % YEAR, np.floor(days) % 7
            derived += map(pl.Series, date_parts(name), parts)
        for each in encoding.words:
            lengths = self._column(each.column).cast(pl.String).str.len_chars()
            derived.append(lengths.log1p().alias(length_name(each.column)))
        replaced = [*encoding.dates, *filter(None, [encoding.time_column])]
        frame = self._frame.with_columns(derived)
        return frame.drop(match_columns(frame.columns, replaced).values())

    def release(self) -> None:
        """Free the matrices, which are made anew if they are asked for."""
        for name in ("linear", "trees", "words", "table"):
            vars(self).pop(name, None)

    def as_linear(self, output: Any, rows: Any = slice(None)) -> Matrix:
        """The linear matrix of some ``rows``, from the output of their encoder."""
        matrix = output.tocsr() if sparse.issparse(output) else np.asarray(output, np.float64)
        timeline = self.encoding.timeline
        waves = {} if timeline is None else timeline.waves(self.times[rows])
        return with_columns(matrix, list(waves.values()))

    def as_trees(self, output: Any, rows: Any = slice(None)) -> Matrix:
        """The trees' matrix of some ``rows``, from the output of their encoder."""
        matrix = to_matrix(as_table(output), self.encoding.categories)
        if not self.encoding.in_time:
            return matrix
        timeline, times = self.encoding.timeline, self.times[rows]
        calendar = [] if timeline is None else timeline.calendar(times)
        return with_columns(matrix, [*calendar, times])

    @cached_property
    def _frame(self) -> Any:
        """X, or the same as a polars frame where columns are read by name."""
        encoding = self.encoding
        if encoding.is_foreign:
            return self.X
        if encoding.time_column or encoding.words:
            return as_frame(self.X)
        is_pandas = hasattr(self.X, "iloc") and self.X.ndim == 2
        return as_frame(self.X) if is_pandas and encoding.for_linear is not None else self.X

    def _column(self, name: str, kind: Kind | None = None) -> pl.Series:
        (found,) = require_columns(self._frame.columns, [name])
        column: pl.Series = self._frame[found]
        if kind is None or kind_of(column.dtype) == kind:
            return column
        return Converter("X", ReadOptions()).convert(column.to_frame(), {found: kind}).to_series()

    def _transformed(self, encoder: Any) -> Any:
        if encoder is not None:
            return encoder.transform(self.table)
        if not (self.encoding.time_column or self.encoding.words):
            return sparse.csr_matrix(self.X)
        return np.zeros((self.n_rows, 1))  # only the time or the words vary


def learn_encoding(
    X: Any, prototype: TableEncoder | None = None, timeline: Timeline | None = None
) -> Encoding:
    """Learn the coding from the features alone."""
    from sklearn.base import clone

    encoding = Encoding(None, None, [], timeline is not None, timeline)
    if sparse.issparse(X) or not has_columns(X):
        return encoding
    prototype = TableEncoder(warn=False) if prototype is None else prototype
    if hasattr(X, "columns"):
        frame = as_frame(X)
        others = [column for column in frame if column.name != encoding.time_column]
        has_ages = timeline is not None and timeline.column and timeline.unit == "day"
        dates = [each.name for each in others if has_ages and kind_of(each.dtype) == "date"]
        words = (learn_words(each) for each in others if kind_of(each.dtype) == "text")
        encoding = replace(encoding, dates=tuple(dates), words=tuple(filter(None, words)))
    if encoding.words:  # a whole text that is kept as a category has words too
        prototype = clone(prototype).set_params(min_count=max(prototype.min_count, FEWEST_USES))
    table = Features(X, encoding).table
    is_empty = encoding.time_column and not table.width
    summary = TableSummary(0, {}) if is_empty else prototype.summarise(table)
    codings = prototype.learn_codings(summary)
    if (encoding.time_column or encoding.words) and not any(codings.values()):
        return replace(encoding, categories=[None])
    for_linear, for_trees = (
        clone(prototype).set_params(output=output).fit_codings(codings, summary)
        for output in OUTPUTS
    )
    categories = for_trees.feature_categories()
    return replace(encoding, for_linear=for_linear, for_trees=for_trees, categories=categories)


def without_own_labels(X: Any, units: Indices) -> Any:
    """X to learn a coding from, in which a text that only one unit has never repeats.

    A model would hold such a text, perhaps an address, and it says nothing of other units.
    """
    if not hasattr(X, "columns"):
        return X
    frame = as_frame(X)
    for name in frame.select(pl.selectors.string()).columns:
        holders = pl.DataFrame({"text": frame[name], "unit": units}).with_row_index()
        is_own = pl.col("text").is_not_null() & (pl.col("unit").n_unique().over("text") == 1)
        text = pl.when(is_own).then(pl.format("#{}", "index")).otherwise("text")
        frame = frame.with_columns(holders.select(text.alias(name)))
    return frame


def cross_fitted_features(
    rows: Rows,
    train: Indices,
    encoders: Sequence[Any],
    timeline: Timeline | None,
    times: Times | None,
) -> Features:
    """All rows, under ``encoders`` for both `OUTPUTS` that saw only the ``train`` targets.

    Those rows get the features of ``fit_transform``, by which an encoder can keep each row's own
    target from it.
    """
    from sklearn.base import clone

    known, y = take(rows.X, train), rows.y[train]
    for_linear, for_trees = map(clone, encoders)
    with explaining_dates(known, "encoder"):
        linear, table = for_linear.fit_transform(known, y), for_trees.fit_transform(known, y)
    categories = find_categories(as_table(table), None)
    features = Features(
        rows.X, Encoding(for_linear, for_trees, categories, bool(timeline), timeline)
    )
    if times is not None:
        features.times = times.values
    features.linear = _with_rows(features.linear, train, features.as_linear(linear, train))
    features.trees = _with_rows(features.trees, train, features.as_trees(table, train))
    return features


@contextmanager
def explaining_dates(X: Any, part: str) -> Iterator[None]:
    """Name the cause if the user's own ``part`` cannot take a frame because it holds dates."""
    try:
        yield
    except TypeError as error:
        schema = as_frame(X).schema if hasattr(X, "columns") else {}
        dates = [name for name, dtype in schema.items() if dtype.is_temporal()]
        if not dates or not re.search("(?i)date|time", str(error)):
            raise
        raise InputError(
            f"Your {part} is given X as it is, and cannot take the dates in {listing(dates)}. Put "
            "it in a pipeline after shiftproof.TableEncoder(), or drop or convert those columns."
        ) from error


def try_encoding(X: Any) -> Encoding | None:
    """The coding of X, or None if it is no table with a usable column, as texts and images are."""
    if not has_columns(X):
        return None
    try:
        return learn_encoding(X)
    except InputError:
        return None


def has_columns(X: Any) -> bool:
    """Whether X has rows and columns, as a list of texts or a stack of images has not."""
    return len(np.shape(X)) == 2


def with_columns(matrix: Matrix, columns: Sequence[Any]) -> Matrix:
    """A dense or sparse matrix with more columns."""
    if not len(columns):
        return matrix
    if sparse.issparse(matrix):
        # Blocks that are all CSR are stacked without a detour through coordinates.
        return sparse.hstack([matrix, sparse.csr_matrix(np.column_stack(columns))], format="csr")
    return np.column_stack([matrix, *columns])


def date_parts(column: str) -> list[str]:
    """The names of the columns that replace a date."""
    return [f"{column} ({part})" for part in ("age", "day of year", "weekday")]


def length_name(column: str) -> str:
    """The name of the column that holds the logarithm of a text's length."""
    return f"{column} (length)"


def _with_rows(matrix: Matrix, rows: Indices, values: Matrix) -> Matrix:
    """A copy of a dense or sparse matrix in which the ``rows`` hold the ``values``."""
    order = np.arange(matrix.shape[0])
    order[rows] = len(order) + np.arange(len(rows))
    if sparse.issparse(matrix):
        return sparse.vstack([matrix, values], format="csr")[order]
    return np.vstack([matrix, values])[order]
