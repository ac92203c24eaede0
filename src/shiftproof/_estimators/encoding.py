"""A raw table as the two matrices that linear models and trees read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone

from .._errors import InputError
from .._features.encoder import TableEncoder
from .._tables.frames import as_frame
from .._typing import Matrix
from .boosting.features import Categories, as_table, find_categories, to_matrix

# The period of a row to predict. It lies beyond every split, so trees treat it as the latest.
_LATEST = 1e9


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a table is coded. Without encoders, X is a sparse matrix that needs no coding.

    With ``in_time``, the trees' matrix has a last column for the row's period.
    """

    for_linear: TableEncoder | None
    for_trees: TableEncoder | None
    categories: Categories
    in_time: bool

    @classmethod
    def learn(cls, X: Any, prototype: TableEncoder | None, *, in_time: bool) -> Self:
        """Learn the coding from the features alone, so that all folds can share it."""
        if sparse.issparse(X):
            return cls(None, None, [], in_time)
        prototype = TableEncoder(warn=False) if prototype is None else prototype
        summary = prototype.summarise(X)
        for_linear, for_trees = (
            clone(prototype).set_params(output=output).fit_summary(summary)
            for output in ("linear", "trees")
        )
        categories = find_categories(as_table(for_trees.transform(X)), None)
        return cls(for_linear, for_trees, categories, in_time)

    def linear(self, X: Any) -> Matrix:
        """Standardised numbers and indicators."""
        return sparse.csr_matrix(X) if self.for_linear is None else self.for_linear.transform(X)

    def trees(self, X: Any) -> Matrix:
        """Numbers as they are, and categories as codes."""
        table = X if self.for_trees is None else self.for_trees.transform(X)
        matrix = to_matrix(as_table(table), self.categories)
        return with_column(matrix, np.full(matrix.shape[0], _LATEST)) if self.in_time else matrix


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
        return as_frame(self.X) if is_pandas and self.encoding.for_linear is not None else self.X


def with_column(matrix: Matrix, column: Any) -> Matrix:
    """A dense or sparse matrix with one more column."""
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, column[:, None]], format="csr")
    return np.column_stack([matrix, column])


def try_encoding(X: Any) -> Encoding | None:
    """The coding of X, or None if it is no table with a usable column, as texts and images are."""
    if not (sparse.issparse(X) or len(np.shape(X)) == 2):
        return None
    try:
        return Encoding.learn(X, None, in_time=False)
    except InputError:
        return None
