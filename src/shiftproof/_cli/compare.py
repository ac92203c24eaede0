"""``shiftproof compare``."""

import sys
from typing import Any

import click

from .options import drop_option, group_option, json_option, reading_flags
from .terminal import echo, echo_json


@click.command(short_help="Has the data shifted, where, and by enough to matter?")
@click.argument("old")
@click.argument("new")
@group_option
@click.option(
    "--model",
    metavar="MODEL",
    help="Estimate NEW's class mix without its labels. OLD must have the target, and should be "
    "rows that the model was not trained on.",
)
@drop_option
@click.option("--keep", metavar="COL", multiple=True, help="Compare this counter or date too.")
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
@json_option
@reading_flags
def compare(groups: tuple[str, ...], fail_on_shift: bool, as_json: bool, **options: Any) -> None:
    """Test whether the table NEW differs from OLD, and say which columns, rows and groups do.

    A shift matters when it is beyond chance and its effect size reaches the threshold, because
    large tables differ significantly in ways too small to act on.
    """
    from .._workflows.compare import compare

    result = compare(group=groups, **options)
    if as_json:
        echo_json(result.to_dict())
    else:
        echo(str(result))
    if fail_on_shift and result.matters:
        sys.exit(1)
