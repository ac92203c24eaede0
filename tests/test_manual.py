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
