"""Kernel DRO on a million rows, beside release 0.1. Linux only.

Usage: python benchmarks/kernel_release.py   (in a git checkout, from which it takes the release)
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import HERE, publish

RELEASE = "081fcb1"
SCRIPT = """
import json, pathlib, re, time
from kernel_speed import fit, make_data
fit(*make_data(600, {loss!r}), {loss!r})  # loads the solver
X, y = make_data(1_000_000, {loss!r})
start = time.perf_counter()
model = fit(X, y, {loss!r})
seconds = time.perf_counter() - start
peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(json.dumps([seconds, int(peak) / 1024, model.objective_, *model.bracket_]))
"""


def measure(source, loss):
    """Seconds, peak MiB, objective and bracket of a fit in a process of its own."""
    command = [sys.executable, "-c", SCRIPT.format(loss=loss)]
    environment = os.environ | {"PYTHONPATH": str(source)}
    done = subprocess.run(command, check=True, capture_output=True, cwd=HERE, env=environment)
    return json.loads(done.stdout)


def compare(sources, loss):
    runs = [[measure(source, loss) for source in sources.values()] for _ in range(3)]
    fastest = [min(column) for column in zip(*runs, strict=True)]
    for name, (seconds, peak, objective, low, high) in zip(sources, fastest, strict=True):
        figures = f"{seconds:.2f}", f"{seconds / fastest[0][0]:.2f}", f"{peak:.0f}"
        yield [loss, name, *figures, f"{objective:.7f}", f"{low:.3f} to {high:.3f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=HERE.parent)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        sources = {"0.1": Path(folder, "src"), "This one": HERE.parent / "src"}
        rows = [row for loss in ("log_loss", "squared_error") for row in compare(sources, loss)]
    header = ["Loss", "Version", "Seconds", "Ratio", "Peak memory (MiB)", "Objective", "Bracket"]
    note = "1,000,000 rows at rank 100. The fastest of three alternating runs."
    publish("kernel-release", header, rows, note=note)
