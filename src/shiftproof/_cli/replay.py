"""``shiftproof replay``."""

from typing import Any

import click

from .._spelling import FIT_ONLY
from .fit import fit
from .start import quick_imports
from .terminal import show

_OWN = ("target", "time", "time_limit")


@click.command(
    short_help="Find how often to update or refit, by replaying the past.",
)
@click.option("--target", metavar="COL", required=True, help="The column to predict.")
@click.option("--time", metavar="COL", required=True, help="Each row's date or period.")
@click.option(
    "--every",
    metavar="UNIT",
    default="auto",
    help="How often labels are collected: auto, day, week, month, quarter, year, or how many "
    "periods the table has.",
)
@click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Finish in about this time, with the periods so far.",
)
def replay(groups: tuple[str, ...], as_json: bool, details: bool, **options: Any) -> None:
    """Replay a model's life on DATA, and recommend how to look after it.

    A model is fitted on the earlier half of the periods, and serves the others one by one. Each
    label arrives after its --delay. The policies are to leave the model alone, to update it in each
    period, to refit it on a calendar, and to act when the monitor fires. The cheapest that is
    within noise of the best is recommended. The other options are those of fit.
    """
    with quick_imports():
        from .._commands.replay import replay as replay_table

    result = replay_table(group=groups, **options)
    show(result, as_json=as_json, details=details, report=options["report"])


replay.params += [each for each in fit.params if each.name not in (*_OWN, *FIT_ONLY)]
