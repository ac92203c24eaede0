"""`fit_table` on a cluster."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .._cluster.cluster import ClusterData
from .._data.rows import Rows
from .._estimators.boosting.learner import BoostingLearner
from .._estimators.search import Result, encode_features
from .._estimators.spread import Spread, draw_sample
from .._features.encoder import TableEncoder
from .._features.summary import TableSummary
from .._fit.partitioned import Shares, select_and_audit_partitions
from .._fit.table_fit import TableFit
from .._spelling import option
from .._tables.parse.parquet import Piece
from .._tables.partitions import PartitionedTable, PieceReader, open_partitions, survey_table
from .fit_automatic import fit_automatic
from .fit_inputs import (
    Request,
    Training,
    check_groups,
    check_training,
    describe_fit,
    fit_family,
    make_search,
    rows_of,
    screen,
    with_own_columns,
)
from .inputs import files_for_cluster
from .shared import refuse


def fit_on_cluster(request: Request) -> TableFit:
    """Choose, train and judge a model on the cluster that is connected."""
    time = request.columns.time
    refuse(
        {
            option("periods"): request.periods,
            f"{option('cv', 'time')} without {option('time')}": request.cv == "time" and not time,
            option("adapt_to"): request.adapt_to is not None,
            option("time_limit"): request.time_limit,
        }
    )
    if request.learner == "linear":
        _check_linear(request)
    surveyed = survey_table(files_for_cluster(request.data), request.reading)
    request = with_own_columns(request, surveyed.header)
    table = open_partitions(
        surveyed, request.columns, cut_numbers=request.scheme != "group", task=request.task
    )
    refuse({f"The column of {option('time')} as a group": table.roles.time in table.roles.groups})
    if request.learner == "linear":
        return _fit_linear(request, table)
    return _fit_by_sample(request, table)


def _fit_by_sample(request: Request, table: PartitionedTable) -> TableFit:
    """Choose and judge on a sample as in memory, and then train the choice on all rows."""
    check_groups(request, has_groups=bool(table.groups))
    read = partial(_training_rows, table.read, replace(request, test=None))
    spread, rows = draw_sample(
        Spread(read, (table.pieces,)),
        request.shift,
        request.by,
        request.seed,
        classification=table.classes is not None,
    )
    first, data = table.read(table.pieces.parts[0])
    data = replace(data, features=rows.X, target=rows.y, rows=np.arange(len(rows)))
    training = check_training(request, replace(first, frame=rows.X), data, rows)
    training = replace(training, n_rows=table.rows)
    if request.learner == "auto":
        return fit_automatic(request, training, 0.0, spread)
    search = make_search(request, training.classes)
    if spread is not None:
        search = replace(search, refit=partial(_refit_trees, spread))
        training = replace(training, notes=(spread.note(rows),))
    return fit_family(search, training)


def _training_rows(read: PieceReader, request: Request, piece: Piece) -> Rows | None:
    table, data = read(piece)
    weights = (table.frame[name][data.rows] for name in (request.weight, request.exposure) if name)
    if not len(data) or any(x.dtype.is_numeric() and x.eq_missing(0).all() for x in weights):
        return None
    return rows_of(table, data, request)


def _refit_trees(spread: Spread, result: Result) -> Any:
    """The pipeline of the trees that won, trained on all rows."""
    assert isinstance(result.learner, BoostingLearner)
    encoder, rows = encode_features(result.validation.encoder, result.validation.rows)
    result.learner.spread = replace(spread, encode=encoder.transform)
    return Pipeline([("encoder", encoder), ("model", result.scorer.refit(result, rows))])


def _check_linear(request: Request) -> None:
    refuse(
        {
            option("cv", request.cv): request.cv in ("group", "time"),
            option("time"): request.columns.time,
            option("folds"): request.folds,
            option("test"): request.test is not None,
            option("weight"): request.weight,
            option("exposure"): request.exposure,
            option("loss"): request.loss,
            option("unit"): request.unit,
        },
        f" and {option('learner', 'linear')}",
    )


def _fit_linear(request: Request, table: PartitionedTable) -> TableFit:
    """Choose and judge a linear model on all rows."""
    has_groups = bool(table.groups)
    check_groups(request, has_groups=has_groups)
    search = make_search(request, None if table.classes is None else list(table.classes))
    _, sample = table.read(table.pieces.parts[0])
    summary = ClusterData().total(_summarise, table.read, search.linear_encoder, table.pieces)
    _, doubts = screen(search.linear_encoder, summary, sample)
    shares = Shares(partial(_rows, table.read), request.seed)
    selection, report = select_and_audit_partitions(
        search, shares, table.pieces, has_groups=has_groups
    )
    rows = Rows(sample.features, sample.target, sample_group=sample.groups)
    training = Training(rows, table.rows, None, sample.schema, doubts)
    return describe_fit(training, selection, report)


def _summarise(read: PieceReader, encoder: TableEncoder, piece: Piece) -> TableSummary:
    return encoder.summarise(read(piece)[1].features)


def _rows(read: PieceReader, piece: Piece) -> tuple[Rows, int]:
    _, data = read(piece)
    return Rows(data.features, data.target, sample_group=data.groups), piece.offset
