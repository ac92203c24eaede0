"""``shiftproof audit``."""

import sys
from typing import Any

import click

from .options import (
    by_option,
    confidence_option,
    cost_option,
    details_option,
    exposure_option,
    group_option,
    history_option,
    json_option,
    periods_option,
    positive_option,
    reading_flags,
    report_option,
    scheduler_option,
    shift_option,
    unit_option,
    weight_option,
)
from .start import quick_imports
from .terminal import note, show


@click.command(short_help="Find how bad a model can get, and check that against later data.")
@click.argument("data", nargs=-1, required=True)
@click.option("--target", metavar="COL", help="The true values. Default: the model's target.")
@click.option("--model", metavar="MODEL", help="Predict with this saved model.")
@click.option(
    "--against",
    metavar="MODEL",
    help="Compare with this saved model, or with this column of predictions, on the same rows.",
)
@click.option("--prediction", metavar="COL", help="Judge this column, in place of --model.")
@click.option(
    "--probability",
    metavar="COL",
    multiple=True,
    help="The probability of the second of two classes; or repeat it for each class, named for it "
    "or in sorted order. It gives the AUC, and may replace --prediction.",
)
@click.option(
    "--labels",
    metavar="LABEL",
    multiple=True,
    help="If DATA lacks a class: repeat it for every class, in the order of --probability.",
)
@group_option
@by_option
@shift_option
@click.option(
    "--loss",
    metavar="LOSS",
    help="For classes zero_one (default), brier or log_loss. For numbers squared_error (default), "
    "absolute_error, poisson, gamma or tweedie.",
)
@click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    help="Default: inferred from the model, the loss or the target.",
)
@cost_option
@positive_option
@weight_option
@exposure_option
@unit_option
@confidence_option
@click.option("--time", metavar="COL", help="Backtest each period of this column.")
@periods_option
@click.option(
    "--baseline",
    metavar="PERIOD",
    multiple=True,
    help="A period that the others are judged against. Default: the first.",
)
@click.option(
    "--reference",
    metavar="AUDIT.json",
    help="Monitor: exit with 1 if DATA breaches the worst case of this earlier --json output, or "
    "the limit of this fit or model. Default: the figures in --model.",
)
@click.option(
    "--sequential",
    metavar="STATE.json",
    help="Monitor by the evidence of all batches so far, which this file keeps. False alarms stay "
    "rare however often you look.",
)
@click.option(
    "--monitor/--no-monitor",
    default=True,
    help="Whether to hold DATA against the figures in --model. Default: yes.",
)
@click.option(
    "--fail-above",
    type=float,
    metavar="RISK",
    help="Gate: exit with 1 if the worst case is above this. An error rate is a fraction.",
)
@click.option(
    "--gate",
    type=click.Choice(["lower", "estimate", "upper"]),
    help="What --fail-above tests. Default: the interval's lower end, which noise does not trip.",
)
@history_option
@report_option
@details_option
@json_option
@scheduler_option
@reading_flags
def audit(groups: tuple[str, ...], as_json: bool, details: bool, **options: Any) -> None:
    """Judge a model on DATA: its risk now, and at worst if the mix of groups and classes changes.

    DATA should hold rows that did not train the model. With --model or --reference, the target and
    the groups default to theirs.

    A model of fit or update carries a limit. If DATA breaches it, the exit status is 1, unless you
    set a gate or ask for periods.
    """
    with quick_imports():
        from .._commands.audit import audit_table
        from .._monitor.wording.table_audit import alarms

    result = audit_table(group=groups, **options)
    if as_json:
        for line in (*result.report.notes, *alarms(result)):
            note(line)
    show(result, as_json=as_json, details=details, report=options["report"])
    if result.failed:
        sys.exit(1)
