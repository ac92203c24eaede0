"""``shiftproof compare``."""

import sys
from typing import Any

import click

from .options import (
    details_option,
    drop_option,
    group_option,
    json_option,
    periods_option,
    reading_flags,
    report_option,
    scheduler_option,
)
from .start import quick_imports
from .terminal import show


@click.command(short_help="Has the data shifted, where, and by enough to matter?")
@click.argument("old")
@click.argument("new")
@group_option
@click.option(
    "--model",
    metavar="MODEL",
    help="Rank the columns by how much this model relies on them, estimate NEW's class mix, and if "
    "NEW has the target, explain the change in risk. OLD should be labelled rows that did not "
    "train it.",
)
@click.option(
    "--target",
    metavar="COL",
    help="The true values, which NEW may lack. Default: the model's target.",
)
@drop_option
@click.option("--keep", metavar="COL", multiple=True, help="Compare this counter or date too.")
@click.option(
    "--unit",
    metavar="COL",
    help="The column that names rows which belong together, such as one patient's. Default: the "
    "model's.",
)
@click.option(
    "--time", metavar="COL", help="Give each column's statistics for every period of NEW."
)
@periods_option
@click.option(
    "--estimate",
    type=click.Choice(["confidence", "importance"]),
    help="Estimate the model's risk on NEW without labels: from its confidence, or by reweighting "
    "OLD. Both assume that the same features still lead to the same outcomes.",
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    default=0.1,
    metavar="SIZE",
    help="The effect size from which a shift matters: 0.1 is small, 0.3 medium, 0.5 large. "
    "Default: 0.1.",
)
@click.option(
    "--level",
    type=click.FloatRange(0.001, 0.5),
    default=0.01,
    metavar="P",
    help="The chance of reporting a shift when there is none. Default: 0.01.",
)
@click.option("--fail-on-shift", is_flag=True, help="Exit with status 1 if a shift matters.")
@report_option
@details_option
@json_option
@scheduler_option
@reading_flags
def compare(
    groups: tuple[str, ...], fail_on_shift: bool, as_json: bool, details: bool, **options: Any
) -> None:
    """Test whether the table NEW differs from OLD, and say which columns, rows and groups do.

    A shift matters when it is beyond chance and its effect size reaches the threshold, because
    large tables differ significantly in ways too small to act on.
    """
    with quick_imports():
        from .._commands.compare import compare

    result = compare(group=groups, **options)
    show(result, as_json=as_json, details=details, report=options["report"])
    if fail_on_shift and result.matters:
        sys.exit(1)
