"""``shiftproof update``."""

from typing import Any

import click

from .options import details_option, json_option, reading_flags, unit_option, weight_option
from .terminal import note, show


@click.command(short_help="Repair a model with a few recent labelled rows.")
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@click.option("-o", "--output", metavar="NEW", required=True, help="Where to save the new model.")
@click.option("--target", metavar="COL", help="The true values. Default: the model's target.")
@click.option(
    "--column",
    metavar="COL",
    multiple=True,
    help="Let the correction use this column too, such as a group. The new model then needs it.",
)
@click.option(
    "--old",
    metavar="FILE",
    multiple=True,
    help="The training table. With 100 new rows or more, a refit on both tables competes too.",
)
@weight_option
@unit_option
@details_option
@json_option
@reading_flags
def update(as_json: bool, details: bool, **options: Any) -> None:
    """Correct MODEL with the labelled rows of DATA, and save the result as a new model.

    A few dozen rows, drawn at random from those that the model now meets, move its level and slope.
    More rows change more, as far as validation on them supports it. Intervals and sets are
    calibrated anew. The file MODEL changes only if it is named as the output.
    """
    from .._commands.update import update_table

    updated = update_table(**options)
    note(f"Saved the updated model to {options['output']}.")
    show(updated.update_, as_json=as_json, details=details, report=None)
