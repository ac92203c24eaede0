"""The README and the manual stay true."""

import contextlib
import re
import runpy
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

import distributed
import matplotlib as mpl
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import shiftproof as sp
import shiftproof.torch
from shiftproof._cli.main import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SCRIPTS = ["toy_boundaries", "robust_decisions", "robust_least_squares", "rotating_class"]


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
            yield from (line for line in lines if line.startswith("shiftproof "))


def run_command(line):
    """Run it in this process, which is quicker. Status 1 is a monitor's verdict."""
    command, _, output = line.partition(" > ")
    arguments = shlex.split(command)[1:]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code in ((0, 1) if arguments[0] == "audit" else (0,)), (line, result.output)
    if output:
        Path(output).write_text(result.stdout, encoding="utf-8")


def run(steps):
    namespace = {"__name__": "__main__"}
    for step in steps:
        if isinstance(step, str):
            run_command(step)
        else:
            exec(step, namespace)


@pytest.fixture(scope="session")
def tutorial_files(tmp_path_factory):
    """The tables and the first model of the tutorial, on which other pages build."""
    folder = tmp_path_factory.mktemp("tutorial")
    with contextlib.chdir(folder):
        run(list(examples(ROOT / "docs/tutorial.md"))[:2])
    return folder


def write_claims():
    """A stand-in for the reader's folder of Parquet files."""
    rng = np.random.default_rng(0)
    x, region = rng.normal(size=120), rng.choice(["north", "south"], 120)
    claims = pl.DataFrame({"region": region, "x": x, "fraud": x > rng.logistic(size=120) / 2})
    Path("claims").mkdir()
    claims.write_parquet("claims/0.parquet")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(examples(page))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_examples_on_a_page_run(page, tmp_path, monkeypatch, request):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    # MLflow then reports nothing to its makers, and needs no database.
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    if "tutorial.md)" in page.read_text(encoding="utf-8"):
        shutil.copytree(request.getfixturevalue("tutorial_files"), tmp_path, dirs_exist_ok=True)
    if page.name == "dask.md":
        write_claims()
        # Worker processes are slow to start, and the tests of the scheduler cover them.
        threads = partial(distributed.LocalCluster, 1, processes=False, protocol="tcp")
        monkeypatch.setattr(distributed, "LocalCluster", threads)
    run(examples(page))


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_of_the_examples_runs(name, tmp_path, monkeypatch, capsys):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name, "1"])  # one trial
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out or (tmp_path / f"{name}.png").exists()


def test_every_script_of_the_examples_has_a_test():
    others = (ROOT / "tests/torch/test_examples.py").read_text(encoding="utf-8")
    tested = {*SCRIPTS, *re.findall(r'run\("(\w+)\.py"', others)}
    assert {path.stem for path in (ROOT / "examples").glob("*.py")} == tested


def test_every_table_of_results_is_on_a_page():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    tables = (ROOT / "benchmarks/results").iterdir()
    assert [path.name for path in tables if f'results/{path.name}"' not in text] == []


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
    reference = "".join(page.read_text(encoding="utf-8") for page in PAGES if page.name == "api.md")
    public = {f"{module.__name__}.{name}" for module in (sp, sp.torch) for name in module.__all__}
    assert set(re.findall(r"^::: (\S+)", reference, re.MULTILINE)) == public


@pytest.mark.parametrize(
    ("results", "label", "columns", "sentence"),
    [
        ("raw-tables", "Geometric mean", [1, 2, 3, 4], "| Geometric mean | {} | {} | {} | {} |"),
        ("raw-tables", "Worst task", [1, 2, 3, 4], "| Worst task | {} | {} | {} | {} |"),
        ("fit-speed", "Geometric mean", [2], "costs about {} default LightGBM fits"),
        ("update", "50", [2], "leaves {} of the model's error"),
        ("update", "50", [6], "labels added, has {} of it"),
        (
            "coverage",
            "Intervals",
            [2, 3],
            "{} of deployment rows, where MAPIE's on LightGBM cover {}",
        ),
    ],
)
def test_the_figures_of_the_readme_are_those_of_the_benchmarks(results, label, columns, sentence):
    def plain(path):
        return path.read_text(encoding="utf-8").replace("**", "")

    lines = plain(ROOT / "benchmarks" / "results" / f"{results}.md").splitlines()
    (cells,) = [line.split("|")[1:] for line in lines if line.startswith(f"| {label} |")]
    figures = [cells[column].split()[0] for column in columns]
    assert sentence.format(*figures) in " ".join(plain(ROOT / "README.md").split())
