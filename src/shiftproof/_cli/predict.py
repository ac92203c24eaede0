"""``shiftproof predict``."""

from typing import Any

import click

from .options import reading_flags, scheduler_option
from .start import quick_imports
from .terminal import note


@click.command(short_help="Predict for each row of a table.")
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Where to write: .csv, .tsv, .jsonl (each also .gz) or .parquet. Default: CSV on "
    "standard output.",
)
@click.option("--id", metavar="COL", multiple=True, help="Copy this column to the output.")
@click.option("--probabilities", is_flag=True, help="Add a column for each class.")
@click.option(
    "--exposure",
    metavar="COL",
    help="Multiply predicted rates by this column. Default: the model's.",
)
@click.option(
    "--coverage",
    type=click.FloatRange(0.05, 0.999),
    metavar="LEVEL",
    help="Add the columns lower and upper, or prediction_set, which hold the truth in this share "
    "of rows, such as 0.9.",
)
@click.option(
    "--reasons",
    type=click.IntRange(1),
    metavar="N",
    help="Add the columns reason_1 to reason_N: each row's strongest reasons, in words.",
)
@scheduler_option
@reading_flags
def predict(output: str | None, **options: Any) -> None:
    """Write one row for each row of DATA, in order, with a column "prediction".

    Columns are found by name and read as they were in training. DATA is read in batches, so it may
    be larger than memory. "-" is standard input.
    """
    from .._store.peek import needs_sklearn

    needs_all = options["scheduler"] or needs_sklearn(options["model"])
    with quick_imports(without=() if needs_all else ("sklearn", "pandas")):
        from .._commands.predict import predict_table

    result = predict_table(output=output or "-", **options)
    if result.output != "-":
        note(str(result))
