"""The manual's picture of a report, and its example of `shiftproof compare`. Needs Chromium.

Usage: python benchmarks/illustrations.py TABLES_FOLDER
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import HERE
from playwright.sync_api import sync_playwright
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline

import shiftproof as sp

TRAINING_ROWS = 30_000


def report_picture(bank):
    table = bank.drop("duration").sample(fraction=1, shuffle=True, seed=0)
    train, test = table[:TRAINING_ROWS], table[TRAINING_ROWS:]
    model = make_pipeline(sp.TableEncoder(), HistGradientBoostingClassifier(random_state=0))
    model.fit(train.drop("y"), train["y"])
    report = sp.audit_table(test, target="y", model=model, group="job", by="group")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 940, "height": 2400}, device_scale_factor=1.5)
        page.set_content(report.to_html(title="Who will subscribe? A model of bank calls"))
        chart = page.locator("svg").first.bounding_box()
        top = {"x": 0, "y": 0, "width": 940, "height": chart["y"] + chart["height"] + 10}
        page.screenshot(path=HERE.parent / "docs" / "images" / "report.png", clip=top)


def comparison(bank):
    command = [sys.executable, "-m", "shiftproof", "compare", "old.csv", "new.csv"]
    with tempfile.TemporaryDirectory() as folder:
        bank.head(len(bank) // 4).write_csv(Path(folder, "old.csv"))
        bank.tail(len(bank) // 4).write_csv(Path(folder, "new.csv"))
        done = subprocess.run(
            [*command, "--group", "job"], cwd=folder, check=True, capture_output=True
        )
    (HERE / "results" / "compare.txt").write_bytes(done.stdout)


if __name__ == "__main__":
    calls = sp.read_table(Path(sys.argv[1], "bank-additional-full.csv.gz"))
    report_picture(calls)
    comparison(calls)
