"""``shiftproof compare``."""

import sys
from typing import Any

import click

from .._tables.options import ReadOptions
from .options import drop_option, group_option, json_option, reading_options
from .terminal import echo, echo_json, echo_paragraph, echo_table

_SHOWN = 10


@click.command(short_help="Has the data shifted, where, and by enough to matter?")
@click.argument("old")
@click.argument("new")
@group_option
@click.option(
    "--model",
    "model_file",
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
@reading_options
def compare(
    old: str,
    new: str,
    groups: tuple[str, ...],
    model_file: str | None,
    drop: tuple[str, ...],
    keep: tuple[str, ...],
    threshold: float,
    level: float,
    fail_on_shift: bool,
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Test whether the table NEW differs from OLD, and say which columns, rows and groups do.

    A shift matters when it is beyond chance and its effect size reaches the threshold, because
    large tables differ significantly in ways too small to act on.
    """
    from .._validation import check_number
    from .compare_steps import run_comparison

    threshold, level = check_number(threshold, "--threshold"), check_number(level, "--level")
    result = run_comparison(
        old, new, reading, groups=groups, model_file=model_file, drop=drop, keep=keep, level=level
    )
    result |= {"threshold": threshold}
    result["matters"] = result["shifted"] and result["effect_size"] >= threshold
    if as_json:
        echo_json(result)
    else:
        _print_verdict(result)
        _print_columns(result)
        _print_groups(result)
        _print_class_mix(result["class_mix"])
    if fail_on_shift and result["matters"]:
        sys.exit(1)


def _print_verdict(result: dict[str, Any]) -> None:
    if result["matters"]:
        echo("The data has shifted, by enough to matter.")
    elif result["shifted"]:
        echo("The data has shifted, but by too little to matter.")
    else:
        echo("No shift was found.")
    old, new, tested = result["old_rows"], result["new_rows"], result["tested_rows"]
    sampled = "" if tested == result["rows"] else f", of which {tested:,} drawn at random"
    echo_paragraph(
        f"Effect size {result['effect_size']:.2f} (threshold {result['threshold']:g}), "
        f"p = {result['pvalue']:.3f} (level {result['level']:g}), from an MMD test of "
        f"{old:,} old and {new:,} new rows{sampled}."
    )
    if not result["shifted"] and min(old, new) < 200:
        echo_paragraph("So few rows can hide a shift that matters.")


def _print_columns(result: dict[str, Any]) -> None:
    if not result["shifted"]:
        return
    changed = [column for column in result["changes"] if column["pvalue"] <= result["level"]]
    if changed:
        echo()
        cells = ([c["column"], c["change"], f"{c['effect_size']:.2f}"] for c in changed[:_SHOWN])
        echo_table(["column", "change", "effect size"], cells, left=2)
        _print_rest(len(changed))
    else:
        echo_paragraph("No column changed clearly by itself: the shift is in how they go together.")
    numbers = ", ".join(str(row["row"]) for row in result["shifted_rows"][:5])
    echo_paragraph(
        f"The rows of NEW most typical of the shift, counting from 1, are {numbers}. The tables "
        f"are about mmd:{result['radius']:.2g} apart in their standardised columns."
    )


def _print_groups(result: dict[str, Any]) -> None:
    if not (groups := result["groups"]):
        return
    echo()
    cells = (
        [g["group"], f"{g['old_share']:.1%}", f"{g['new_share']:.1%}"] for g in groups[:_SHOWN]
    )
    echo_table([" × ".join(result["columns"]["groups"]), "old", "new"], cells)
    _print_rest(len(groups))
    if unseen := [group for group in groups if group["old_share"] == 0]:
        count = round(result["new_rows"] * sum(group["new_share"] for group in unseen))
        echo_paragraph(
            f"Rows of NEW in groups that OLD lacks, such as {unseen[0]['group']!r}: {count:,}. No "
            "radius reaches those. Train on rows from them, or merge them with a known group."
        )
    else:
        echo_paragraph(f"The new mix of groups is covered by {_any_of(result['covering_shifts'])}.")


def _print_class_mix(mix: dict[str, Any] | None) -> None:
    if mix is None:
        return
    echo_paragraph(mix["reason"])
    if mix["explained"]:
        echo()
        cells = (
            [label, f"{share:.1%}", f"{mix['estimated'][label]:.1%} ± {mix['margins'][label]:.1%}"]
            for label, share in mix["observed"].items()
        )
        echo_table(["class", "old", "new, estimated"], cells)
        echo_paragraph(f"That mix of classes is covered by {_any_of(mix['covering_shifts'])}.")


def _print_rest(count: int) -> None:
    if count > _SHOWN:
        echo(f"and {count - _SHOWN:,} more (--json lists all)")


def _any_of(shifts: list[str]) -> str:
    return f"{', '.join(shifts[:-1])} or {shifts[-1]}"
