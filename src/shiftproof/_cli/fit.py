"""``shiftproof fit``."""

from typing import Any

import click

from .._text import counted
from .options import (
    by_option,
    confidence_option,
    cost_option,
    details_option,
    drop_option,
    exposure_option,
    group_option,
    json_option,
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


@click.command(short_help="Train a model on a table, and judge it on held-out rows.")
@click.argument("data", nargs=-1, required=True)
@click.option("--target", metavar="COL", help="The column to predict. LIBSVM files need none.")
@click.option("-o", "--output", metavar="MODEL", required=True, help="Where to save the model.")
@group_option
@by_option
@shift_option
@click.option(
    "--learner",
    type=click.Choice(["auto", "linear", "boosting"]),
    default="auto",
    help="Save one linear model, or only trees. Default: a blend of all learners.",
)
@click.option(
    "--alpha",
    type=click.FloatRange(0),
    metavar="A",
    help="The penalty of linear models. Default: chosen by validation.",
)
@click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    help="Default: inferred from the target.",
)
@click.option(
    "--loss",
    metavar="LOSS",
    help="For classes zero_one (default), brier or log_loss. For numbers squared_error (default), "
    "absolute_error, huber, poisson, gamma or tweedie.",
)
@cost_option
@positive_option
@weight_option
@exposure_option
@unit_option
@confidence_option
@click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Finish in about this time, with the best model so far.",
)
@drop_option
@click.option(
    "--keep",
    metavar="COL",
    multiple=True,
    help="Use this --group column as a feature too.",
)
@click.option(
    "--cv",
    type=click.Choice(["rows", "group", "time"]),
    help="Hold out shuffled rows, whole groups, or later rows. Default: time if --time is given, "
    "else rows.",
)
@click.option(
    "--time", metavar="COL", help="Each row's date or period. The model predicts a row for its own."
)
@click.option(
    "--horizon",
    metavar="SPAN",
    help="How far past its last label the model will be used, such as 30d, 8w, 3mo or 1y. "
    "Default: a third of the time that the table spans.",
)
@click.option("--delay", metavar="SPAN", help="How long after a row's date its label is known.")
@click.option(
    "--holidays", metavar="COUNTRY", help="Use its public holidays, such as US or AU-VIC."
)
@click.option(
    "--increasing",
    metavar="COL",
    multiple=True,
    help="The prediction, or the positive class's probability, may only rise with this column.",
)
@click.option("--decreasing", metavar="COL", multiple=True, help="It may only fall with this one.")
@click.option(
    "--periods",
    metavar="UNIT",
    help="Make periods of time a group: auto, day, week, month, quarter, year, or how many.",
)
@click.option(
    "--folds",
    type=click.IntRange(2),
    metavar="N",
    help="The number of folds. Default: by the size of the table.",
)
@click.option(
    "--test", metavar="FILE", multiple=True, help="Take the final figures from this table."
)
@click.option(
    "--adapt-to",
    metavar="FILE",
    multiple=True,
    help="Weigh the rows to resemble this table, which needs no target. It assumes that the same "
    "features still lead to the same outcomes.",
)
@report_option
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Default: 0."
)
@details_option
@json_option
@scheduler_option
@reading_flags
def fit(groups: tuple[str, ...], as_json: bool, details: bool, **options: Any) -> None:
    """Train a model on DATA that holds up when the data changes, and save it.

    Several learners are validated and blended. With --time, or --group and --cv group, whole
    periods or groups are held out, and the risk in the next one is forecast. The figures come from
    rows that did not train the model that predicted them.

    DATA is one or more files, folders or patterns, or "-" for standard input. Several files are the
    groups, unless --group names others. COL is a name, a position such as 3 or -1, first or last.
    """
    with quick_imports(without=() if options["scheduler"] else ("pandas",)):
        from .._commands.fit import fit_table

    result = fit_table(group=groups, **options)
    rows = counted(result.training_rows, "row")
    note(f"Saved the model, fitted on {rows}, to {options['output']}.")
    if as_json:
        remarks = [remark for remark in result.report.notes if remark not in result.doubts]
        note("\n".join([f"Judged by {result.report.validation}.", *remarks]))
    show(result, as_json=as_json, details=details, report=options["report"])
