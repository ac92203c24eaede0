"""The rows of `fit_table` on a cluster: all of them on the workers, and a sample here."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._cluster.spread import Spread, draw_sample
from .._data.rows import Rows
from .._spelling import option
from .._tables.parse.parquet import Piece
from .._tables.partitions import PieceReader, open_partitions, survey_table
from .fit_inputs import FitRequest, Training, check_groups, check_training, rows_of
from .inputs import files_for_cluster
from .shared import refuse


def sample_training(request: FitRequest) -> Training:
    """Open the table on the connected cluster, and draw the sample that makes each choice."""
    time = request.roles.time
    refuse(
        {
            option("periods"): request.periods,
            f"{option('cv', 'time')} without {option('time')}": request.cv == "time" and not time,
            option("adapt_to"): request.adapt_to is not None,
            option("time_limit"): request.time_limit,
        }
    )
    surveyed = survey_table(files_for_cluster(request.data), request.reading)
    table = open_partitions(
        surveyed, request.roles, cut_numbers=request.scheme != "group", task=request.task
    )
    refuse({f"The column of {option('time')} as a group": table.roles.time in table.roles.groups})
    check_groups(request, has_groups=bool(table.groups))
    read = partial(_training_rows, table.read, replace(request, test=None))
    spread, rows = draw_sample(
        Spread(read, (table.pieces,)),
        request.terms.shift,
        request.terms.by,
        request.options["random_state"],
        classification=table.classes is not None,
    )
    first, data = table.read(table.pieces.parts[0])
    data = replace(data, features=rows.X, target=rows.y, rows=np.arange(len(rows)))
    training = check_training(request, replace(first, frame=rows.X), data, rows)
    return replace(training, n_rows=table.rows, spread=spread)


def _training_rows(read: PieceReader, request: FitRequest, piece: Piece) -> Rows | None:
    table, data = read(piece)
    columns = (data.roles.weight, data.roles.exposure)
    weights = (table.frame[name][data.rows] for name in columns if name)
    if not len(data) or any(x.dtype.is_numeric() and x.eq_missing(0).all() for x in weights):
        return None
    return rows_of(table, data, request)
