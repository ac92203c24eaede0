"""What people see: text, charts and the page, the last in a real browser."""

import io
import shutil
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from playwright.sync_api import sync_playwright

import shiftproof as sp
from shiftproof._progress import track

HOSTILE = ["<script>alert(1)</script>", "$x_1$", "東京 & co"]


def audit_of(names, n_rows=6000):
    rng = np.random.default_rng(0)
    code = np.arange(n_rows) % len(names)
    wrong = rng.random(n_rows) < np.linspace(0.4, 0.1, len(names))[code]
    y = rng.integers(2, size=n_rows)
    return sp.audit(y, y ^ wrong, sample_group=np.array(names)[code], by="group", limit=0.35)


def test_the_text_states_the_assumption_and_the_change_behind_the_worst_case():
    report = audit_of(["north", "south", "east", "west"])
    text = " ".join(str(report).split())
    rise = f"from {report.ordinary_risk:.1%} to {report.worst_case_risk:.1%}"
    assert f"If only the mix of rows changes, the error rate could rise {rise}" in text
    largest = report.groups.filter(group="north")["worst_case_share"].item()
    assert f"“north” growing from 25% to {largest:.0%}" in text


def test_names_cannot_drive_a_terminal():
    assert "\x1b" not in str(audit_of(["\x1b[2Jcleared", "b"]))


@pytest.mark.parametrize(
    "options",
    [
        {"losses": [2.0] * 4, "sample_group": [0, 0, 1, 1]},
        {"losses": [-3.0, -1.0, -2.0], "shift": "cvar:0.5"},
        {"y_true": [1], "y_pred": [1]},
        {"y_true": [0, 1], "y_pred": [0, 1], "shift": "worst", "limit": 0.5},
        {"y_true": [0, 1, 1], "y_pred": [0.2, 0.9, 0.4], "loss": "log_loss", "shift": "kl:0"},
    ],
)
def test_degenerate_audits_still_make_a_page(options):
    assert "<svg" in sp.audit(**options).to_html()


def test_plot_shows_names_as_written():
    matplotlib.use("agg")
    figure = audit_of(["$x_1$", r"$\broken{$"]).plot()
    figure.savefig(io.BytesIO())
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == [
        "$x_1$",
        r"$\broken{$",
    ]
    pyplot.close(figure)


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_on_a_terminal(terminal, monkeypatch):
    stream = io.StringIO()
    monkeypatch.setattr(stream, "isatty", lambda: terminal)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    assert [list(track(range(2), "Inner")) for _ in track(range(2), "Outer")] == [[0, 1]] * 2
    assert ("Outer" in stream.getvalue()) == terminal
    assert "Inner" not in stream.getvalue()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_in_a_browser(tmp_path):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        events = []
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        for names in (HOSTILE[:2], HOSTILE + [f"store {i}" for i in range(497)]):
            path = tmp_path / f"{len(names)}.html"
            audit_of(names, 100_000).to_html(path)
            events.clear()
            page.goto(path.as_uri())
            assert events == [path.as_uri()]
            assert page.locator("script").count() == 0
            cells = page.locator("table").first.locator("td:first-child").all_inner_texts()
            assert sorted(cells) == sorted(names)
            if len(names) == 2:
                assert set(names) <= set(page.locator("svg text").all_text_contents())
            # Labels of one chart never overlap, and the page neither overflows nor runs on.
            assert page.evaluate(OVERLAPS) == []
            for width in (400, 1200):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate("document.documentElement.scrollHeight") < 5500


OVERLAPS = """[...document.querySelectorAll("svg")].flatMap(svg => {
    const boxes = [...svg.querySelectorAll("text")]
        .map(t => [t.textContent, t.getBoundingClientRect()]);
    return boxes.flatMap(([name, a], i) => boxes.slice(0, i).filter(([, b]) =>
        a.left + 2 < b.right && b.left + 2 < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom
    ).map(([other]) => [name, other]));
})"""
