"""The README and the manual stay true."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib as mpl
import pytest
from click.testing import CliRunner

import shiftproof as sp
import shiftproof.torch
from shiftproof._cli.main import main
from tests import manual_files

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    """The page's Python blocks, compiled, and its lines that call ``shiftproof``, in order."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            padding = "\n" * text.count("\n", 0, block.start(2))  # errors then give the page's line
            yield compile(padding + code, str(page), "exec")
        elif language != "text":
            lines = (line.removeprefix("$ ") for line in code.replace("\\\n", "").splitlines())
            yield from (line for line in lines if re.search(r"(^|\| )shiftproof ", line))


def run_command(line):
    """Only a pipe needs a shell, which is slow to start. Status 1 is a monitor's verdict."""
    if " | " in line:
        line = line.replace("shiftproof ", f"{shlex.quote(sys.executable)} -m shiftproof ")
        subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True)
        return
    command, _, output = line.partition(" > ")
    arguments = shlex.split(command)[1:]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code in ((0, 1) if arguments[0] == "audit" else (0,)), (line, result.output)
    if output:
        Path(output).write_text(result.stdout, encoding="utf-8")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(examples(page))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_examples_on_a_page_run(page, tmp_path, monkeypatch):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    # MLflow then reports nothing to its makers, and needs no database.
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    if page.name in manual_files.WRITERS:
        manual_files.WRITERS[page.name]()
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        if isinstance(example, str):
            run_command(example)
        else:
            exec(example, namespace)


def test_the_scripts_and_make_targets_that_the_manual_names_exist():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    scripts = set(re.findall(r"\bbenchmarks/\w+\.(?:py|sh)", text))
    assert [script for script in scripts if not (ROOT / script).exists()] == []
    targets = re.findall(r"^(\S+):", (ROOT / "Makefile").read_text(encoding="utf-8"), re.MULTILINE)
    assert set(re.findall(r"(?:\$ |`|sh\n)make ([\w./]+)", text)) <= set(targets)


def test_the_user_docs_name_nothing_private():
    others = ("benchmarks", "mathematics", "architecture.md")
    pages = [page for page in PAGES if not set(page.relative_to(ROOT).parts) & set(others)]
    private = re.compile(r"\b(?:shiftproof|sp)(?:\.\w+)*(?:\.| import )_[a-z]\w*")
    found = {page.name: private.findall(page.read_text(encoding="utf-8")) for page in PAGES}
    assert found["architecture.md"]
    assert [name for page in pages for name in private.findall(page.read_text("utf-8"))] == []


def test_the_navigation_lists_every_page_once():
    navigation = (ROOT / "mkdocs.yml").read_text(encoding="utf-8").split("\nnav:")[1]
    listed = [ROOT / "docs" / name for name in re.findall(r"\S+\.md", navigation)]
    assert sorted(listed) == sorted((ROOT / "docs").rglob("*.md"))


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/reference/api.md").read_text(encoding="utf-8")
    public = {f"{module.__name__}.{name}" for module in (sp, sp.torch) for name in module.__all__}
    assert set(re.findall(r"^::: (\S+)", reference, re.MULTILINE)) == public


def test_the_example_of_compare_is_an_excerpt_of_a_real_run():
    guide = (ROOT / "docs/guides/comparing.md").read_text(encoding="utf-8")
    excerpt = guide.split("```text\n")[1].split("```")[0]
    real = " ".join((ROOT / "benchmarks/results/compare.txt").read_text(encoding="utf-8").split())
    assert [line for line in excerpt.splitlines() if " ".join(line.split()) not in real] == []


@pytest.mark.parametrize(
    ("results", "label", "columns", "sentence"),
    [
        ("raw-tables", "Geometric mean", [1, 2, 3, 4], "| Geometric mean | {} | {} | {} | {} |"),
        ("raw-tables", "Worst task", [1, 2, 3, 4], "| Worst task | {} | {} | {} | {} |"),
        ("update", "50", [2], "leaves {} of the model's error"),
        ("update", "50", [6], "labels added, has {} of it"),
        (
            "coverage",
            "Intervals",
            [2, 3],
            "{} of deployment rows, where MAPIE's on LightGBM cover {}",
        ),
        ("paper-class-kl", "mean", [1, 5], "is {}% when trained plainly, {}% with classes"),
        ("paper-class-kl", "mean", [6], "{}% when trained robustly"),
        ("auto", "Mean", [3], "trees and kernels, has {}%"),
    ],
)
def test_the_figures_of_the_readme_are_those_of_the_benchmarks(results, label, columns, sentence):
    def plain(path):
        return path.read_text(encoding="utf-8").replace("**", "")

    lines = plain(ROOT / "benchmarks" / "results" / f"{results}.md").splitlines()
    (cells,) = [line.split("|")[1:] for line in lines if line.startswith(f"| {label} |")]
    figures = [cells[column].split()[0] for column in columns]
    assert sentence.format(*figures) in " ".join(plain(ROOT / "README.md").split())
