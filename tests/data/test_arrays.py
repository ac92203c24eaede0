import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from shiftproof._data.arrays import take

VALUES = [10, 11, 12]
CONTAINERS = [
    VALUES,
    tuple(VALUES),
    np.array(VALUES),
    np.array(VALUES)[:, None],
    pd.Series(VALUES, index=[2, 1, 0]),
    pd.DataFrame({"x": VALUES}, index=[2, 1, 0]),
    pd.Categorical(VALUES),
    pl.Series(VALUES),
    pl.DataFrame({"x": VALUES}),
    pa.array(VALUES),
    pa.table({"x": VALUES}),
]


@pytest.mark.parametrize("rows", [[0, 2], [True, False, True]])
@pytest.mark.parametrize("data", CONTAINERS, ids=lambda data: type(data).__name__)
def test_rows_are_taken_by_position(data, rows):
    assert np.asarray(take(data, np.array(rows))).ravel().tolist() == [10, 12]
