"""What all commands share, the demo, and the generated reference."""

import re
import textwrap
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import shiftproof as sp
from shiftproof._cli.main import COMMANDS, main
from shiftproof._cli.options import reading_flags

REFERENCE = Path(__file__).parents[2] / "docs" / "reference" / "commands.md"
INTRODUCTION = """# Commands

This page is the output of `--help`, with each option described where it first appears. Every
command that reads a table also takes the [reading flags](files.md#guesses).

Runs repeat exactly. After exit status 2 no partial file is left, and after status 3
`SHIFTPROOF_DEBUG=1` shows the traceback. A hang-up, Ctrl-C, a closed pipe and SIGTERM give 129,
130, 141 and 143.
"""
READING_FLAGS = [flag.opts[0] for flag in click.command(reading_flags(lambda: None)).params]


def help_text(*words):
    arguments = [*words, "--help"]
    return CliRunner().invoke(main, arguments, prog_name="shiftproof", terminal_width=96).stdout


def reference():
    """The page on the commands. ``python -m tests.cli.test_frame`` writes it again."""
    page = f"{INTRODUCTION}\n## shiftproof\n\n```text\n{help_text()}```\n"
    left_out = {"-h,", *READING_FLAGS}
    described = set()
    for name in COMMANDS:
        text, *options = re.split(r"^  (?=-)", help_text(name), flags=re.MULTILINE)
        repeated = []
        for option in options:
            words = tuple(option.split())
            if words in described:
                repeated.append(f"`{words[0]}`")
            elif words[0] not in left_out:
                described.add(words)
                text += f"  {option}"
        page += f"\n## shiftproof {name}\n\n```text\n{text}```\n"
        if repeated:
            page += (
                "\n"
                + textwrap.fill(
                    f"It also takes {', '.join(repeated)}.", 100, break_on_hyphens=False
                )
                + "\n"
            )
    return page


def test_the_reference_is_current():
    assert REFERENCE.read_text() == reference(), "Run python -m tests.cli.test_frame"


def test_the_page_on_files_has_every_reading_flag():
    page = REFERENCE.with_name("files.md").read_text(encoding="utf-8")
    assert [flag for flag in READING_FLAGS if f"`{flag}" not in page] == []


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "Interrupted"),
        (MemoryError(), 2, "Out of memory"),
        (KeyError("x"), 3, "SHIFTPROOF_DEBUG"),
    ],
)
def test_no_failure_reads_as_a_gate_or_prints_a_traceback(monkeypatch, error, status, message):
    def fail():
        raise error

    monkeypatch.setattr("shiftproof._cli.demo._digits", fail)
    result = CliRunner().invoke(main, ["demo"])
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_the_demo_shows_a_models_life_and_what_guarding_costs_and_buys(tmp_path):
    result = CliRunner().invoke(
        main,
        [
            "demo",
            "--save",
            str(tmp_path / "patients.csv"),
            "--report",
            str(tmp_path / "sales.html"),
        ],
    )
    rows = re.findall(r"^(\w+) +([\d.]+)% +([\d.]+)%", result.stdout, re.MULTILINE)
    assert [name for name, *_ in rows] == ["plain", "reweighted", "robust"] * 2
    for plain, robust in ((rows[0], rows[2]), (rows[3], rows[5])):
        assert float(plain[1]) < float(robust[1]) < float(robust[2]) < float(plain[2])
    assert {"progression", "age_group"} < set(sp.read_table(tmp_path / "patients.csv").columns)
    misses = re.findall(r"^[\w ]+? +([\d.]+) +([\d.]+)$", result.stdout, re.MULTILINE)
    assert [float(ours) < float(peer) for peer, ours in misses] == [True] * 3
    said = " ".join(result.stdout.split())
    for words in ("How good", "90% interval from", "shop is Ayr, which lowers", "the alarm fires"):
        assert words in said
    assert "Model for sales" in (tmp_path / "sales.html").read_text(encoding="utf-8")


if __name__ == "__main__":
    REFERENCE.write_text(reference())
