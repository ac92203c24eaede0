"""LIBSVM's sparse text format."""

import io
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from ..._errors import InputError
from .. import limits
from ..cells import whole_if_possible
from ..kinds import SPARSE
from ..unpack import File
from .delimited import BLOCK


def read_libsvm(file: File) -> Iterator[pl.DataFrame]:
    """The columns ``label`` and ``features``, a list of index and value for each row."""
    from sklearn.datasets import load_svmlight_file

    with file.text() as stream:
        while lines := stream.readlines(BLOCK):
            text = re.sub(r"(?m)^[ \t]*(?=\d+:)", "nan ", "".join(lines))  # rows without a label
            try:
                matrix, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
            except (ValueError, OverflowError) as error:
                raise InputError(
                    f"{file.name} is not valid LIBSVM ({error}). Each line needs one label, "
                    "then index:value pairs in rising order."
                ) from error
            limits.SPARSE_FEATURES.check(matrix.shape[1] - 1, file.name)
            entries = pl.DataFrame({"index": matrix.indices, "value": matrix.data})
            rows = pl.DataFrame({"start": matrix.indptr[:-1], "size": np.diff(matrix.indptr)})
            features = rows.select(
                pl.lit(entries.to_struct().implode()).first().list.slice("start", "size")
            ).to_series()
            label = pl.Series("label", labels, nan_to_null=True)
            yield pl.DataFrame([whole_if_possible(label), features.cast(SPARSE).alias("features")])
