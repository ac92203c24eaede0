"""``shiftproof predict``."""

import functools
import itertools

import click

from .._distributed.connection import connect
from .._tables.options import ReadOptions, log
from .options import reading_options, scheduler_option
from .terminal import note


@click.command(short_help="Predict for each row of a table.")
@click.argument("model_file", metavar="MODEL")
@click.argument("data", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Where to write: .csv, .tsv, .jsonl (each also .gz) or .parquet. Default: CSV on "
    "standard output.",
)
@click.option("--id", "ids", metavar="COL", multiple=True, help="Copy this column to the output.")
@click.option("--probabilities", is_flag=True, help="Add a column for each class.")
@scheduler_option
@reading_options
def predict(
    model_file: str,
    data: tuple[str, ...],
    output: str | None,
    ids: tuple[str, ...],
    probabilities: bool,
    scheduler: str | None,
    reading: ReadOptions,
) -> None:
    """Write one row for each row of DATA, in order, with a column "prediction".

    Columns are found by name and read as they were in training. DATA is read in batches, so it may
    be larger than memory. "-" is standard input.
    """
    from .._errors import InputError
    from .._tables.sources import check_outputs
    from .._tables.tables import stream_table
    from .._tables.writing import write_table
    from .._text import counted
    from .._workflows.table_model import load_table_model

    check_outputs([output], [model_file, *data])
    model = load_table_model(model_file)
    if probabilities and not model.has_probabilities:
        raise InputError("This model gives no probabilities. Leave out --probabilities.")
    if reading.match_case:
        log.info("--match-case has no effect here: the model keeps the choice made in training.")
    results = functools.partial(model.results, ids=ids, probabilities=probabilities)
    if scheduler is None:
        batches = stream_table(data, reading, model.feature_schema)
        rows = write_table(itertools.starmap(results, batches), output)
    else:
        with connect(scheduler):
            from .._tables.partitions import map_in_order

            rows = write_table(map_in_order(results, data, reading, model.feature_schema), output)
    if output not in (None, "-"):
        note(f"Wrote {counted(rows, 'prediction')} to {output}.")
