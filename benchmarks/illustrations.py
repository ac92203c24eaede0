"""The manual's picture of a report, which is the top of the demo's. Needs Chromium.

Usage: python benchmarks/illustrations.py
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import HERE
from playwright.sync_api import sync_playwright

WIDTH = 940


def demo_report():
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "sales.html")
        subprocess.run([sys.executable, "-m", "shiftproof", "demo", "--report", report], check=True)
        return report.read_text(encoding="utf-8")


if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 2400}, device_scale_factor=1.5)
        page.set_content(demo_report())
        chart = page.locator("svg").first.bounding_box()
        top = {"x": 0, "y": 0, "width": WIDTH, "height": chart["y"] + chart["height"] + 10}
        page.screenshot(path=HERE.parent / "docs" / "images" / "report.png", clip=top)
