"""Whatever the page on the two sources cites exists."""

import re
from operator import attrgetter
from pathlib import Path

import shiftproof as sp
import shiftproof.torch

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/research/sources.md").read_text(encoding="utf-8")


def cited(pattern):
    found = re.findall(pattern, PAGE)
    assert found, f"The page cites nothing like {pattern}"
    return found


def test_the_cited_files_exist():
    assert [path for path in cited(r"`([\w/]+\.py)") if not (ROOT / path).is_file()] == []


def test_the_cited_tests_exist():
    missing = [
        name
        for path, name in cited(r"`([\w/]+\.py)::(\w+)`")
        if f"\ndef {name}(" not in (ROOT / path).read_text(encoding="utf-8")
    ]
    assert missing == []


def test_the_cited_names_exist():
    for name in cited(r"`sp\.([\w.]+)"):
        assert attrgetter(name)(sp) is not None
