"""How many rows model selection holds out, by the size of the table."""

from dataclasses import replace

import numpy as np

from .._data.folds import Folds

# Up to this many rows get five folds, and more get three.
_SMALL = 3000
# Past this many rows times scores per row, one held-out fifth gives steady enough figures.
LARGE = 150_000


def default_fold_count(n_rows: int) -> int:
    """The number of folds where the user names none."""
    return 5 if n_rows <= _SMALL else 3


def first_of_five(folds: Folds) -> Folds:
    """The first of five shuffled folds, described as a held-out fifth."""
    description = folds.description.replace("5-fold validation on", "a held-out fifth of the")
    return replace(folds, splits=folds.splits[:1], description=description)


def separate_test_set(n_rows: int) -> Folds:
    """One split that holds out all rows, for a table that trained nothing."""
    rows = np.arange(n_rows)
    return Folds(((rows[:0], rows),), "test", "a separate test set")
