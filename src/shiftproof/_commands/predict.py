"""Predict for each row of a table."""

import itertools
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import polars as pl

from .._audit.jsonable import jsonable
from .._cluster.connection import connect
from .._errors import InputError
from .._model.estimator import as_model
from .._model.flow import check_built_in
from .._spelling import option
from .._tables.locate import PathLike, check_outputs
from .._tables.options import log
from .._tables.tables import stream_table
from .._tables.writing import write_table
from .._text import counted
from .._validation import check_count
from .inputs import Data, Names, Reading, files_for_cluster, names, paths_of, read, read_options
from .table_model import as_table_model


@dataclass(frozen=True, repr=False, eq=False)
class Predictions:
    """What `predict_table` made.

    Attributes
    ----------
    rows : int
    table : polars.DataFrame or None
        The identifiers, the ``prediction`` and any probabilities, unless they went to a file.
    output : str or None
        That file.
    """

    rows: int
    table: pl.DataFrame | None = None
    output: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON types. The table is a list of values for each column."""
        table = None if self.table is None else self.table.to_dict(as_series=False)
        return {"rows": self.rows, "table": jsonable(table), "output": self.output}

    def __repr__(self) -> str:
        if self.table is None:
            return f"Wrote {counted(self.rows, 'prediction')} to {self.output}."
        return repr(self.table)


def predict_table(
    model: Any,
    data: Data,
    *,
    output: PathLike | None = None,
    id: Names = (),
    probabilities: bool = False,
    coverage: float | None = None,
    reasons: int | None = None,
    exposure: str | None = None,
    scheduler: str | None = None,
    **reading: Unpack[Reading],
) -> Predictions:
    """Predict for each row of a table, in order, as ``shiftproof predict`` does.

    Parameters
    ----------
    model : estimator or path
        A fitted model, or its file.
    data : path, list of paths or DataFrame
        Columns are found by name, and files are read as they were in training.
    output : path, optional
        Write to this .csv, .tsv, .jsonl or .parquet file, batch by batch, so that the table may
        be larger than memory. ``"-"`` is CSV on standard output.
    id : str or list of str
        Columns to copy to the result.
    probabilities : bool
        Add a column for each class.
    coverage : float, optional
        Add the columns ``lower`` and ``upper``, or ``prediction_set``, with this coverage.
    reasons : int, optional
        Add the columns ``reason_1`` and so on, with each row's strongest contributions in words.
        For a classifier they are those that pushed toward its decision.
    exposure : str, optional
        The column by which predicted rates are multiplied. By default that of training.
    scheduler : str, optional
        Work on Parquet files with Dask: a scheduler's address, or ``"local"``.
    **reading
        The keywords of `read_table`.

    Returns
    -------
    Predictions

    Examples
    --------
    >>> import polars as pl, shiftproof as sp
    >>> table = pl.DataFrame({"name": ["a", "b"], "x": [0.0, 1.0]})
    >>> model = sp.RobustClassifier().fit(table[["x"]], ["no", "yes"])
    >>> sp.predict_table(model, table, id="name").table.rows()
    [('a', 'no'), ('b', 'yes')]
    """
    options = read_options(reading)
    check_outputs([output], paths_of(model, data))
    predictor = as_table_model(model).with_exposure(exposure)
    if exposure is not None and not predictor.may_predict_rates:
        raise InputError(f"This model was not trained with {option('exposure')}. Leave it out.")
    if probabilities and not predictor.has_probabilities:
        raise InputError(f"This model gives no probabilities. Leave out {option('probabilities')}.")
    if coverage is not None:
        if not hasattr(predictor.estimator, "coverage_guarantee_"):
            raise InputError(
                f"This model has no calibration for {option('coverage')}. Fit one with shiftproof "
                "fit, or update this one with labelled rows that did not train it."
            )
        log.info(predictor.estimator.coverage_guarantee_)
    if reasons is not None:
        check_count(reasons, "reasons")
        check_built_in(as_model(predictor.estimator), "explained")
    if options.match_case:
        log.info(
            f"{option('match_case')} has no effect here: the model keeps the choice made in "
            "training."
        )
    predict = partial(
        predictor.results,
        ids=names(id),
        probabilities=probabilities,
        coverage=coverage,
        n_reasons=reasons,
    )
    schema = predictor.feature_schema
    batches: Iterable[pl.DataFrame]
    with ExitStack() as stack:
        if scheduler is not None:
            paths = files_for_cluster(data)
            stack.enter_context(connect(scheduler))
            from .._tables.partitions import map_in_order

            batches = map_in_order(predict, paths, options, schema)
        elif paths_of(data):
            batches = itertools.starmap(predict, stream_table(data, options, schema))
        else:
            frame = read(data, options).frame
            batches = [predict(frame, frame)]
        if output is not None:
            return Predictions(write_table(batches, output), output=str(output))
        table = pl.concat(batches, how="vertical_relaxed")
        return Predictions(len(table), table)
