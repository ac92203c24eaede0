"""A raw table as the two matrices that linear models and trees read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from sklearn.base import clone

from .._data.arrays import take
from .._data.rows import Rows
from .._errors import InputError
from .._features.encoder import TableEncoder
from .._tables.frames import as_frame
from .._typing import Indices, Matrix
from .boosting.features import Categories, as_table, find_categories, to_matrix

OUTPUTS = ("linear", "trees")
# The period of a row to predict. It lies beyond every split, so trees treat it as the latest.
_LATEST = 1e9


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a table is coded. The encoders are fitted transformers, or None if X needs none.

    With ``in_time``, the trees' matrix has a last column for the row's period.
    """

    for_linear: Any
    for_trees: Any
    categories: Categories
    in_time: bool

    def linear(self, X: Any) -> Matrix:
        """Standardised numbers and indicators."""
        if self.for_linear is None:
            return sparse.csr_matrix(X)
        return _as_numbers(self.for_linear.transform(X))

    def trees(self, X: Any) -> Matrix:
        """Numbers as they are, and categories as codes."""
        return self.as_codes(X if self.for_trees is None else self.for_trees.transform(X))

    def as_codes(self, table: Any) -> Matrix:
        """The trees' matrix, from the output of their encoder."""
        matrix = to_matrix(as_table(table), self.categories)
        return with_column(matrix, np.full(matrix.shape[0], _LATEST)) if self.in_time else matrix

    @property
    def keeps_columns(self) -> bool:
        """Whether it is known which column of the table each feature comes from."""
        return all(isinstance(each, TableEncoder) for each in (self.for_linear, self.for_trees))


class Encoded(Protocol):
    """Rows as they were given, and as the two matrices."""

    @property
    def X(self) -> Any: ...

    @property
    def linear(self) -> Matrix: ...

    @property
    def trees(self) -> Matrix: ...


class Features:
    """Rows to predict. Each matrix is made when a model first asks for it."""

    def __init__(self, X: Any, encoding: Encoding) -> None:
        self.X = X
        self.encoding = encoding

    @cached_property
    def linear(self) -> Matrix:
        return self.encoding.linear(self._table)

    @cached_property
    def trees(self) -> Matrix:
        return self.encoding.trees(self._table)

    @cached_property
    def _table(self) -> Any:
        """A pandas frame is converted once for both encoders."""
        is_pandas = hasattr(self.X, "iloc") and self.X.ndim == 2
        return as_frame(self.X) if is_pandas and self.encoding.keeps_columns else self.X


def learn_encoding(
    X: Any, prototype: TableEncoder | None = None, *, in_time: bool = False
) -> Encoding:
    """Learn the coding from the features alone, so that all folds can share it."""
    if sparse.issparse(X) or not is_table(X):
        return Encoding(None, None, [], in_time)
    prototype = TableEncoder(warn=False) if prototype is None else prototype
    summary = prototype.summarise(X)
    for_linear, for_trees = (
        clone(prototype).set_params(output=output).fit_summary(summary) for output in OUTPUTS
    )
    categories = find_categories(as_table(for_trees.transform(X)), None)
    return Encoding(for_linear, for_trees, categories, in_time)


def cross_fitted_features(
    rows: Rows, train: Indices, encoders: Sequence[Any], *, in_time: bool
) -> Features:
    """All rows, under ``encoders`` for both `OUTPUTS` that saw only the ``train`` rows' targets.

    Those rows get the features of ``fit_transform``, by which an encoder can keep each row's own
    target from it.
    """
    X, y = take(rows.X, train), rows.y[train]
    for_linear, for_trees = map(clone, encoders)
    linear = _as_numbers(for_linear.fit_transform(X, y))
    table = for_trees.fit_transform(X, y)
    encoding = Encoding(for_linear, for_trees, find_categories(as_table(table), None), in_time)
    features = Features(rows.X, encoding)
    features.linear = _with_rows(features.linear, train, linear)
    features.trees = _with_rows(features.trees, train, encoding.as_codes(table))
    return features


def is_table(X: Any) -> bool:
    """Whether X has rows and columns, as a list of texts or a stack of images has not."""
    return len(np.shape(X)) == 2


def _as_numbers(features: Any) -> Matrix:
    return features.tocsr() if sparse.issparse(features) else np.asarray(features, dtype=np.float64)


def _with_rows(matrix: Matrix, rows: Indices, values: Matrix) -> Matrix:
    """A copy of a dense or sparse matrix in which the ``rows`` hold the ``values``."""
    order = np.arange(matrix.shape[0])
    order[rows] = len(order) + np.arange(len(rows))
    if sparse.issparse(matrix):
        return sparse.vstack([matrix, values], format="csr")[order]
    return np.vstack([matrix, values])[order]


def with_column(matrix: Matrix, column: Any) -> Matrix:
    """A dense or sparse matrix with one more column."""
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, column[:, None]], format="csr")
    return np.column_stack([matrix, column])


def try_encoding(X: Any) -> Encoding | None:
    """The coding of X, or None if it is no table with a usable column, as texts and images are."""
    if not is_table(X):
        return None
    try:
        return learn_encoding(X)
    except InputError:
        return None
