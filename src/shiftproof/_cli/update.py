"""``shiftproof update``."""

from typing import Any

import click

from .options import (
    details_option,
    history_option,
    json_option,
    reading_flags,
    report_option,
    unit_option,
    weight_option,
)
from .start import quick_imports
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
    help="All earlier labelled rows, with which the model may be refitted.",
)
@weight_option
@unit_option
@history_option
@report_option
@details_option
@json_option
@reading_flags
def update(as_json: bool, details: bool, **options: Any) -> None:
    """Correct MODEL with the labelled rows of DATA, and save the result as a new model.

    A model that was fitted with --time follows a change as far as such changes lasted in the past,
    and is refitted if you pass --old. Any other changes as far as validation on DATA supports.
    Intervals and sets follow the new rows. MODEL changes only if it is named as the output.
    """
    with quick_imports():
        from .._commands.update import update_table

    updated = update_table(**options)
    note(f"Saved the updated model to {options['output']}.")
    show(updated.update_, as_json=as_json, details=details, report=options["report"])
