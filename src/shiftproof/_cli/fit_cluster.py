"""``shiftproof fit --scheduler``."""

from functools import partial

from .._data.rows import Rows
from .._distributed.cluster import ClusterData
from .._features.encoder import TableEncoder
from .._features.summary import TableSummary
from .._selection.partitioned import Shares, select_and_audit_partitions
from .._tables.parquet import Piece
from .._tables.partitions import PieceReader, open_partitions
from .._workflows.shared import refuse, with_group_names
from .fit_steps import Request, check_groups, deliver, make_search, screen


def run(request: Request) -> None:
    """Do what ``shiftproof fit`` is asked to, on the cluster that is connected."""
    refuse(
        {
            "--learner boosting": request.learner == "boosting",
            f"--cv {request.scheme}": request.scheme in ("group", "time"),
            "--time": request.time,
            "--periods": request.periods,
            "--folds": request.folds,
            "--test": request.test,
        }
    )
    table = open_partitions(request.data, request.reading, request.columns, task=request.task)
    has_groups = bool(table.roles.groups)
    check_groups(request, has_groups=has_groups)
    search = make_search(request, classification=table.classes is not None)
    _, sample = table.read(table.pieces.parts[0])
    summary = ClusterData().total(_summarise, table.read, search.linear_encoder, table.pieces)
    _, doubts = screen(search.linear_encoder, summary, sample)
    shares = Shares(partial(_rows, table.read), request.seed)
    selection, report = select_and_audit_partitions(
        search, shares, table.pieces, has_groups=has_groups
    )
    report = with_group_names(report, table.roles.groups)
    deliver(request, sample.schema, table.rows, selection, report, doubts)


def _summarise(read: PieceReader, encoder: TableEncoder, piece: Piece) -> TableSummary:
    return encoder.summarise(read(piece)[1].features)


def _rows(read: PieceReader, piece: Piece) -> tuple[Rows, int]:
    _, data = read(piece)
    return Rows(data.features, data.target, sample_group=data.groups), piece.offset
