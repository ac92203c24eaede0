"""Options that several commands share."""

from collections.abc import Callable

import click

from .._spelling import DATE_ORDERS
from .._tables.options import FORMATS

_READING = (
    click.option("--format", type=click.Choice(FORMATS), help="File format."),
    click.option("--separator", metavar="CHAR", help="Between cells: a character, tab or space."),
    click.option("--encoding", metavar="NAME", help="Text encoding, such as cp1250."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--dates", type=click.Choice(DATE_ORDERS), help="How to read 01/02/2024."),
    click.option("--header/--no-header", default=None, help="Whether a row names the columns."),
    click.option("--skip-rows", type=click.IntRange(0), metavar="N", help="Rows above the table."),
    click.option("--skip-footer", type=click.IntRange(0), metavar="N", help="Rows below it."),
    click.option("--sheet", metavar="NAME", help="The workbook's sheet, by name or number."),
    click.option("--missing", metavar="TEXT", multiple=True, help="One more spelling of a gap."),
    click.option("--text", metavar="COL", multiple=True, help="Take this column's cells as is."),
    click.option("--match-case", is_flag=True, help="Keep labels apart that differ only in case."),
)

history_option = click.option(
    "--history",
    metavar="FILE.jsonl",
    help="Add this step to the model's record. With --report, the page shows all of it.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
details_option = click.option(
    "--details", is_flag=True, help="Print every table, and not only the verdict."
)
group_option = click.option(
    "--group",
    "groups",
    metavar="COL",
    multiple=True,
    help='A column whose mix may change, or a rule such as "age > 60". Repeat it to cross several.',
)
drop_option = click.option("--drop", metavar="COL", multiple=True, help="Leave this column out.")
report_option = click.option("--report", metavar="FILE.html", help="Also write a report to share.")
by_option = click.option(
    "--by",
    type=click.Choice(["auto", "class", "group", "group_and_class", "sample"]),
    default="auto",
    help="Which rows shift together. Default: groups and classes, as far as there are any.",
)
shift_option = click.option(
    "--shift",
    default="auto",
    metavar="SHIFT",
    help="How far the mix may move: kl:0.5, chi2:0.1, cvar:0.2, tv:0.2, worst, or another "
    "of the manual's shifts. "
    "Default: kl:0.5 over groups or classes, chi2:0.1 over rows; but fit learns the radius from "
    "past periods or domains.",
)
cost_option = click.option(
    "--cost",
    metavar="TRUE[:PREDICTED]=COST",
    multiple=True,
    help="The cost of one kind of error, as in yes=5. Other errors cost 1.",
)
positive_option = click.option(
    "--positive", metavar="LABEL", help="The class of recall and precision."
)
weight_option = click.option("--weight", metavar="COL", help="A column of row weights.")
exposure_option = click.option(
    "--exposure",
    metavar="COL",
    help="The years or other units over which each target was collected. Models learn rates, and "
    "remember this column.",
)
unit_option = click.option(
    "--unit",
    metavar="COL",
    help="A column that names rows which belong together, such as a patient.",
)
confidence_option = click.option(
    "--confidence",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    metavar="LEVEL",
    help="Of the intervals. Default: 0.95.",
)
periods_option = click.option(
    "--periods",
    metavar="UNIT",
    help="auto, day, week, month, quarter, year, or how many. Without --time, by row order.",
)
scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help='Work on Parquet files with Dask: a scheduler\'s address, or "local" for this machine.',
)


def reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags that override guesses about a file."""
    for flag in reversed(_READING):
        command = flag(command)
    return command
