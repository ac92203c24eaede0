"""`fit_table` on a cluster."""

from functools import partial

from .._automatic.table_fit import TableFit
from .._data.rows import Rows
from .._distributed.cluster import ClusterData
from .._features.encoder import TableEncoder
from .._features.summary import TableSummary
from .._selection.partitioned import Shares, select_and_audit_partitions
from .._spelling import option
from .._tables.parse.parquet import Piece
from .._tables.partitions import PieceReader, open_partitions
from .fit_inputs import Request, Training, check_groups, describe_fit, make_search, screen
from .inputs import files_for_cluster
from .shared import refuse


def fit_on_cluster(request: Request) -> TableFit:
    """Choose and judge a linear model on the cluster that is connected."""
    refuse(
        {
            option("learner", "boosting"): request.learner == "boosting",
            option("cv", request.cv): request.cv in ("group", "time"),
            option("time"): request.columns.time,
            option("periods"): request.periods,
            option("folds"): request.folds,
            option("test"): request.test is not None,
            option("adapt_to"): request.adapt_to is not None,
            option("weight"): request.weight,
            option("exposure"): request.exposure,
            option("loss"): request.loss,
            option("unit"): request.unit,
            **request.automatic_options(),
        }
    )
    paths = files_for_cluster(request.data)
    table = open_partitions(paths, request.reading, request.columns, task=request.task)
    has_groups = bool(table.roles.groups)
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
