"""``shiftproof predict``."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from .._io.options import ReadOptions
from .options import reading_options
from .terminal import note

if TYPE_CHECKING:
    import polars as pl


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
@reading_options
def predict(
    model_file: str,
    data: tuple[str, ...],
    output: str | None,
    ids: tuple[str, ...],
    probabilities: bool,
    reading: ReadOptions,
) -> None:
    """Write one row for each row of DATA, in order, with a column "prediction".

    Columns are found by name and read as they were in training. DATA is read in batches, so it may
    be larger than memory. "-" is standard input.
    """
    from dataclasses import replace

    import polars as pl

    from .._errors import InputError
    from .._io.names import counted, find_column, unique_names
    from .._io.sources import check_outputs
    from .._io.table_model import load_table_model
    from .._io.tables import stream_table
    from .._io.writing import write_table

    check_outputs([output], [model_file, *data])
    model = load_table_model(model_file)
    if probabilities and not model.has_probabilities:
        raise InputError("This model gives no probabilities. Leave out --probabilities.")
    like = replace(model.schema, kinds={name: model.schema.kinds[name] for name in model.features})
    classes = [] if model.classes is None or not probabilities else model.classes.tolist()
    names = ["prediction", *(f"probability_{label}" for label in classes)]

    def results() -> Iterator["pl.DataFrame"]:
        for features, written in stream_table(data, reading, like):
            columns = [pl.Series(model.predict(features).tolist())]
            columns += map(pl.Series, model.predict_proba(features).T) if classes else []
            copied = [written[find_column(written.columns, name, "--id")] for name in ids]
            header = unique_names([*names, *(column.name for column in copied)])
            header = header[len(names) :] + names
            yield pl.DataFrame(dict(zip(header, copied + columns, strict=True)))

    rows = write_table(results(), output)
    if output not in (None, "-"):
        note(f"Wrote {counted(rows, 'prediction')} to {output}.")
