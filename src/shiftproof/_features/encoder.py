"""From a raw table to features."""

import warnings
from collections.abc import Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from .._errors import InputError, ShiftproofWarning
from .._scikit import BaseEstimator, Tags, TransformerMixin, check_is_fitted
from .._tables import limits
from .._tables.column_types.convert import Converter
from .._tables.frames import as_frame
from .._tables.kinds import kind_of
from .._tables.names import require_columns, unique_names
from .._tables.options import Kind, ReadOptions
from .._text import listing
from .._typing import Labels, Matrix
from .._validation import check_choice, check_count
from .codings import RARE, Coding, SparseCoding, TextCoding, learn_coding
from .screening import identifier_remarks, leak_remarks
from .summary import TableSummary, summarise


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table with text, dates and gaps into features.

    Columns that never vary are left out. In `transform`, columns are found by name, whatever their
    order, letter case and spacing, and are read as the kind they had in `fit`.

    Parameters
    ----------
    output : {"linear", "trees"}, default "linear"
        ``"linear"`` gives a matrix. Numbers are standardised, with gaps at the mean and flagged.
        Categories get an indicator each. Dates give a trend and their place in the year, week and
        day. ``"trees"`` gives a polars frame that keeps numbers, categories and gaps as they are,
        for the boosting estimators.
    min_count : int, default 3
        Categories with fewer rows are pooled, and categories unseen in `fit` join that pool.
    sparse_output : bool, optional
        Whether the matrix is sparse. By default it is when most of it would be zeros.
    missing : list of str, default ()
        Values to treat as gaps, such as ``"999"``.
    match_case : bool, default False
        Keep categories apart that differ only in letter case.
    warn : bool, default True
        Warn of columns that look like identifiers, give the target away or hold a few far values.

    Attributes
    ----------
    codings_ : list
        How each column in use is coded.
    unused_columns_ : list of str
        The columns that were left out.
    feature_names_in_ : ndarray of str
        All columns seen in `fit`.

    Examples
    --------
    >>> import polars as pl
    >>> table = pl.DataFrame({"age": [20, 40, None], "job": ["cook", "Cook", "nurse"]})
    >>> encoder = TableEncoder(min_count=1).fit(table)
    >>> encoder.get_feature_names_out().tolist()
    ['age', 'age=(missing)', 'job=Cook', 'job=nurse']
    >>> encoder.transform(pl.DataFrame({"Job": ["COOK", "pilot"], "Age": ["50", "n/a"]}))
    array([[2., 0., 1., 0.],
           [0., 1., 0., 0.]])
    """

    def __init__(
        self,
        *,
        output: str = "linear",
        min_count: int = 3,
        sparse_output: bool | None = None,
        missing: Sequence[str] = (),
        match_case: bool = False,
        warn: bool = True,
    ) -> None:
        self.output = output
        self.min_count = min_count
        self.sparse_output = sparse_output
        self.missing = missing
        self.match_case = match_case
        self.warn = warn

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the coding of each column. ``y`` only serves the warning about giving it away."""
        frame = as_frame(X)
        self.fit_summary(self.summarise(frame))
        if self.warn:
            for remark in leak_remarks(self._without_missing(frame), y):
                warnings.warn(remark, ShiftproofWarning, stacklevel=2)
        return self

    def summarise(self, X: Any) -> TableSummary:
        """Summarise one partition of a table. Summaries add up with ``+``."""
        frame = as_frame(X)
        limits.COLUMNS.check(frame.width, "X")
        return summarise(self._without_missing(frame))

    def learn_codings(self, summary: TableSummary) -> dict[str, Coding | None]:
        """The coding of each column, which is None if it cannot be a feature."""
        fewest = check_count(self.min_count, "min_count")
        return {
            name: learn_coding(name, column, summary.rows, fewest, match_case=self.match_case)
            for name, column in summary.columns.items()
        }

    def fit_summary(self, summary: TableSummary) -> Self:
        """Learn from the sum of the partitions' summaries, as `fit` would from the whole table."""
        return self.fit_codings(self.learn_codings(summary), summary)

    def fit_codings(self, codings: dict[str, Coding | None], summary: TableSummary) -> Self:
        """Take the ``codings`` that `learn_codings` found in the ``summary``."""
        check_choice(self.output, "output", ("linear", "trees"))
        if not any(codings.values()):
            raise InputError(
                f"No column can serve as a feature, of {listing(codings) or 'none'} in "
                f"{summary.rows:,} rows. A feature must vary, and text must repeat."
            )
        self.codings_: list[Coding] = [coding for coding in codings.values() if coding]
        self.unused_columns_ = [name for name, coding in codings.items() if not coding]
        self.feature_names_in_ = np.array(list(codings), dtype=object)
        self.n_features_in_ = len(codings)
        width = sum(len(coding.linear_names()) for coding in self.codings_)
        mostly_zeros = width > max(200, 10 * len(self.codings_)) or self._has_sparse_input
        self.sparse_output_ = mostly_zeros if self.sparse_output is None else self.sparse_output
        nested = (
            f"{name!r} is left out, because lists and binary data cannot be features."
            for name, column in summary.columns.items()
            if column.kind is None
        )
        if self.warn:
            for remark in chain(nested, identifier_remarks(summary)):
                warnings.warn(remark, ShiftproofWarning, stacklevel=3)
        return self

    def transform(self, X: Any) -> Matrix:
        """The features of a table that has the columns in use."""
        check_is_fitted(self)
        frame = as_frame(X)
        if not hasattr(X, "columns"):
            if frame.width != self.n_features_in_:
                raise InputError(
                    f"X has {frame.width} features, but TableEncoder is expecting "
                    f"{self.n_features_in_} features as input. Pass a frame with column names."
                )
            frame.columns = list(self.feature_names_in_)
        kinds = {coding.column: coding.kind for coding in self.codings_}
        frame = frame[require_columns(frame.columns, kinds)]
        frame.columns = list(kinds)
        pairs = list(zip(self.codings_, self._read(frame, kinds), strict=True))
        if self._gives_frame:
            parts = (part for coding, column in pairs for part in coding.trees(column))  # type: ignore[union-attr]
            return pl.DataFrame(dict(zip(self.get_feature_names_out(), parts, strict=True)))
        blocks = (coding.linear(column) for coding, column in pairs)
        if self.sparse_output_:
            return sparse.hstack(list(map(sparse.csr_matrix, blocks)), format="csr")
        matrix = np.empty((len(frame), len(self.feature_columns_)))
        start = 0
        for block in blocks:
            stop = start + block.shape[1]
            matrix[:, start:stop] = block.toarray() if sparse.issparse(block) else block
            start = stop
        return matrix

    def get_feature_names_out(self, input_features: Any = None) -> Labels:
        """The name of each feature."""
        check_is_fitted(self)
        names = [name for each in self._names() for name in each]
        return np.array(names if len(set(names)) == len(names) else unique_names(names), object)

    @property
    def feature_columns_(self) -> list[str]:
        """The column that each feature comes from."""
        pairs = zip(self.codings_, self._names(), strict=True)
        return [coding.column for coding, names in pairs for _ in names]

    def feature_categories(self) -> list[list[str] | None]:
        """The sorted labels of each feature, or None for a number."""
        labels = {}
        if self._gives_frame:
            texts = (coding for coding in self.codings_ if isinstance(coding, TextCoding))
            labels = {
                c.column: sorted({*c.categories, *[RARE] * bool(c.rare_share)}) for c in texts
            }
        return [labels.get(column) for column in self.feature_columns_]

    @property
    def missing_texts(self) -> tuple[str, ...]:
        """The option ``missing``, with each value as text."""
        return (self.missing,) if isinstance(self.missing, str) else tuple(map(str, self.missing))

    @property
    def _has_sparse_input(self) -> bool:
        return any(isinstance(coding, SparseCoding) for coding in self.codings_)

    @property
    def _gives_frame(self) -> bool:
        return self.output == "trees" and not self._has_sparse_input

    def _names(self) -> list[list[str]]:
        """The names of each coding's features."""
        if self._gives_frame:
            return [coding.tree_names() for coding in self.codings_]  # type: ignore[union-attr]
        return [coding.linear_names() for coding in self.codings_]

    def _without_missing(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with the values in ``missing`` turned into gaps."""
        kinds = {column.name: kind for column in frame if (kind := kind_of(column.dtype))}
        return self._read(frame, kinds) if self.missing else frame

    def _read(self, frame: pl.DataFrame, kinds: dict[str, Kind]) -> pl.DataFrame:
        options = ReadOptions(missing=self.missing_texts)
        if not options.missing and all(kind_of(c.dtype) == kinds[c.name] for c in frame):
            return frame
        return Converter("X", options).convert(frame, kinds)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags
