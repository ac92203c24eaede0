"""Every kind of page, made from hostile names, in a real browser and in a terminal."""

import re
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

import shiftproof as sp
from tests.report.test_report import OVERLAPS

NUMBER = "<img src=x onerror=alert(1)>"
CATEGORY = "</svg><script>alert(2)</script>"
TARGET = "$y_{$ </title><b>"
PLACES = ['"><i>east', "{{ 7 * 7 }}", "\x1b[2J東京"]
JARGON = re.compile(
    r"\b(kl|chi2|cvar|mmd|radius|divergence|sensitivity|promise|offsets?|ordinary|majorant)\b", re.I
)
# A setting is named only in the form in which it is typed.
SETTING = re.compile(r"shift='\S+'")


def table(seed, task, moved=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(moved, size=2400)
    place = rng.choice(PLACES, 2400)
    signal = 2 * x + rng.normal(size=2400) * np.where(place == PLACES[0], 4 + 6 * moved, 0.5)
    labels = np.array(["<u>a", "<u>b", "<u>c"])
    target = {
        "two": labels[(signal > 0).astype(int)],
        "three": labels[np.digitize(signal, [-1, 1])],
        "number": signal,
    }[task]
    month = np.datetime64("2024-01-01") + np.arange(2400) // 20
    return pl.DataFrame({NUMBER: x, CATEGORY: place, "day": month, TARGET: target})


def model(task):
    rows = table(0, task)
    last = LinearRegression() if task == "number" else LogisticRegression()
    return make_pipeline(sp.TableEncoder(), last).fit(rows[[NUMBER, CATEGORY]], rows[TARGET])


def audited(task, **options):
    return sp.audit_table(table(1, task), target=TARGET, model=model(task), **options)


def monitored():
    rows = table(2, "two", 0.5)
    groups = rows[CATEGORY]
    earlier = table(1, "two")
    predict = model("two").predict
    reference = sp.audit(
        earlier[TARGET], predict(earlier[[NUMBER, CATEGORY]]), sample_group=earlier[CATEGORY]
    )
    inverted = predict(rows[[NUMBER, CATEGORY]].with_columns(-pl.col(NUMBER)))
    return sp.monitor(reference, rows[TARGET], inverted, sample_group=groups, sequential=True)


def updated():
    rows = table(2, "number").head(400)
    moved = rows.with_columns(pl.col(TARGET) + 9 * (pl.col(CATEGORY) == PLACES[1]))
    return sp.update_table(model("number"), moved, target=TARGET).update_


MAKERS = {
    "two classes": lambda: audited("two", group=CATEGORY, against=TARGET),
    "three classes": lambda: audited("three", group=NUMBER),
    "backtest": lambda: audited("number", group=CATEGORY, time="day", periods="month"),
    "fit": lambda: sp.fit_table(
        table(1, "two"), target=TARGET, group=CATEGORY, keep=CATEGORY, time="day", periods="month"
    ),
    "monitor": monitored,
    "update": updated,
    "comparison": lambda: sp.compare(
        table(1, "number"), table(2, "number", 0.5), model("number"), target=TARGET, group=CATEGORY
    ),
}


RULE = f'"{CATEGORY}" = "\\"><i>east"'
# Pages without a rule. That of an update names no column or value at all.
IN_A_CELL = {"monitor": PLACES[0], "update": "%"}


@pytest.fixture(scope="module", params=MAKERS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def result(kind):
    return MAKERS[kind]()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def test_the_default_text_is_plain_and_fits_one_screen(result, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    text = str(result)
    assert len(text.splitlines()) <= 30
    assert JARGON.findall(SETTING.sub("", text)) == []
    assert "Next step" in text
    assert "\x1b" not in result.to_text(details=True)
    for sentences in result.document().verdict.sentences.values():
        assert max(len(each.split()) for each in sentences.split(". ")) <= 35


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_keeps_names_as_text_and_fits_a_phone(kind, result, browser):
    page = browser.new_page()
    events = []
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.set_content(result.to_html())
    assert events == []
    assert page.locator("script, img, i, u, h1 b").count() == 0
    cells = page.locator("td").all_inner_texts()
    assert any(IN_A_CELL.get(kind, RULE) in cell for cell in cells)
    prose = SETTING.sub("", page.inner_text("main"))
    assert JARGON.findall(prose) == []
    assert all(len(text) > 25 for text in page.locator("figcaption").all_inner_texts())
    for width in (360, 1200):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(UPRIGHT_OVERLAPS) == []
        assert page.locator("figure svg:visible").count() == page.locator("figure").count()


def test_a_notebook_shows_the_page_in_a_frame_without_scripts():
    shown = sp.audit([0, 1, 1], [0, 1, 0], sample_group=PLACES)._repr_html_()
    assert re.fullmatch(r'<iframe sandbox [^<>]* srcdoc="[^"<>]*"></iframe>', shown)


# The boxes around slanted labels overlap although the labels do not.
UPRIGHT_OVERLAPS = OVERLAPS.replace('All("text")', """All("text:not([transform*='-45'])")""")
