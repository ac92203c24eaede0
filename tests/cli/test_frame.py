"""What all commands share, the demo, and the generated reference."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import shiftproof as sp
from shiftproof._cli.main import COMMANDS, main

REFERENCE = Path(__file__).parents[2] / "docs" / "reference" / "commands.md"


def reference():
    page = "# Commands\n\nThis page is the output of `--help`. "
    page += "`python -m tests.cli.test_frame` writes it again.\n"
    for words in ([], *([name] for name in COMMANDS)):
        result = CliRunner().invoke(
            main, [*words, "--help"], prog_name="shiftproof", terminal_width=96
        )
        page += f"\n## {' '.join(['shiftproof', *words])}\n\n```text\n{result.stdout}```\n"
    return page


def test_the_reference_is_current():
    assert REFERENCE.read_text() == reference(), "Run python -m tests.cli.test_frame"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "shiftproof", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert "click" in imported
    assert not imported & {"numpy", "polars", "sklearn", "scipy", "rich", "matplotlib"}
    assert all(name in result.stdout for name in COMMANDS)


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


def test_the_demo_shows_what_robustness_costs_and_buys(tmp_path):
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
    assert "Model for sales" in (tmp_path / "sales.html").read_text(encoding="utf-8")


if __name__ == "__main__":
    REFERENCE.write_text(reference())
