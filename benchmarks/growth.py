"""Time and memory of each command as the rows grow tenfold. Linux only.

Usage: python benchmarks/growth.py
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import publish

from shiftproof._cli.main import main

# Each command, and the smaller of its two numbers of rows. The first saves the others' model.
COMMANDS = {
    "fit": ("fit old-{0}.csv --target y --group job0 -o fit-{0}.model", 100_000),
    "predict": ("predict fit-100000.model new-{0}.csv --probabilities -o out.csv", 10_000),
    "audit": ("audit new-{0}.csv --model fit-100000.model --no-monitor", 10_000),
    "compare": ("compare old-{0}.csv new-{0}.csv", 100_000),
    "update": ("update fit-100000.model new-{0}.csv -o updated.model", 10_000),
}
WARM_UP_ROWS = 600
JOBS = pl.Series(["admin", "blue-collar", "technician", "self-employed", "services", "retired"])
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1")


def table(n_rows, *, drift=0.0):
    """Eight numbers, three texts and a class that depends on both, partly through a product."""
    rng = np.random.default_rng([n_rows, round(10 * drift)])
    X = rng.normal(drift, size=(8, n_rows)).round(4)
    jobs = rng.integers(len(JOBS), size=(3, n_rows))
    logits = X[0] - X[1] + X[2] * X[3] + np.sin(2 * X[4]) + 0.3 * jobs[0] - 1 + drift
    columns = {f"x{j}": x for j, x in enumerate(X)} | {f"job{j}": JOBS[jobs[j]] for j in range(3)}
    return pl.DataFrame(columns | {"y": 1 * (logits > rng.logistic(size=n_rows))})


def mebibytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def run(command, n_rows):
    status = main(COMMANDS[command][0].format(n_rows).split(), standalone_mode=False)
    assert not status


def measure_here(command, n_rows):
    """Print CPU seconds and the rise in memory. A tiny run first takes the imports out of both."""
    run(command, WARM_UP_ROWS)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, start = mebibytes("VmRSS"), time.process_time()
    run(command, n_rows)
    print(json.dumps([time.process_time() - start, mebibytes("VmHWM") - before]))


def measure(command, n_rows, folder):
    for size in (WARM_UP_ROWS, n_rows):
        for name, drift in [("old", 0.0), ("new", 0.3)]:
            if not (path := Path(folder, f"{name}-{size}.csv")).exists():
                table(size, drift=drift).write_csv(path)
    arguments = [sys.executable, Path(__file__).resolve(), "--measure", command, str(n_rows)]
    output = subprocess.check_output(arguments, cwd=folder, env=os.environ | ONE_THREAD)
    return json.loads(output.splitlines()[-1])


def growth():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for command, (_, n_rows) in COMMANDS.items():
            small, large = (measure(command, size, folder) for size in (n_rows, 10 * n_rows))
            row = [f"`{command}`", f"{n_rows:,}"]
            for few, many, digits in zip(small, large, (1, 0), strict=True):
                row += [f"{few:.{digits}f}", f"{many:.{digits}f}", f"{many / few:.1f}"]
            rows.append(row)
            print(row, flush=True)
    tenfold = ["At ten times the rows", "Ratio"]
    header = ["Command", "Rows", "CPU seconds", *tenfold, "Added memory (MiB)", *tenfold]
    publish("growth", header, rows, note="One run on one thread, without the imports.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure_here(sys.argv[2], int(sys.argv[3]))
    else:
        growth()
