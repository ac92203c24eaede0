"""The README and the manual stay true."""

import re
from pathlib import Path

import matplotlib as mpl
import pytest

import shiftproof as sp
import shiftproof.torch

ROOT = Path(__file__).parents[1]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if CODE.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in CODE.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that errors give the page's line
        exec(compile(padding + block[1], str(page), "exec"), namespace)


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
        ("real-shift", "Geometric mean", [1, 2, 3, 4], "| Geometric mean | {} | {} | {} | {} |"),
        ("real-shift", "Worst task", [1, 2, 3, 4], "| Worst task | {} | {} | {} | {} |"),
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
