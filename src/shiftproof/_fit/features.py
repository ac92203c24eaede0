"""Training rows with the matrices that the learners read."""

from dataclasses import dataclass

from .._data.rows import Rows
from .._typing import Indices, Matrix, Targets


@dataclass(frozen=True, kw_only=True)
class EncodedRows(Rows):
    """Training rows with their matrices. ``index`` is their position among all of them."""

    linear: Matrix
    trees: Matrix
    target: Targets
    index: Indices
    environment: Indices | None
