"""The cost of `fit` and of bulk prediction on the raw tables, and what a second core gains.

Usage: python benchmarks/fit_speed.py DATA_FOLDER
It needs an idle machine with two cores. A stopped run resumes.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import best_times, publish, remembered
from real_shift_data import geometric_mean, tasks
from threadpoolctl import threadpool_limits

import shiftproof as sp

BULK_ROWS = 100_000
POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")


def run(arguments, *, threads=1, copies=1):
    """The seconds that some copies of a command take side by side, and their CPU seconds."""
    environment = os.environ | dict.fromkeys(POOLS, str(threads))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-m", "shiftproof", *map(str, arguments)]
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    processes = [subprocess.Popen(command, env=environment, **quiet) for _ in range(copies)]
    if sum(process.wait() != 0 for process in processes):
        raise RuntimeError(f"{command} failed")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.perf_counter() - start, cpu


def measure(task):
    with tempfile.TemporaryDirectory() as folder:
        data, path = Path(folder, "train.parquet"), Path(folder, "fitted.model")
        task.train.write_parquet(data)
        flags = [part for name, value in task.flags.items() for part in (f"--{name}", value)]
        fit = ["fit", data, "--target", "target", "--task", task.kind, *flags, "-o", path]
        alone, cpu = run(fit)
        threaded, _ = run(fit, threads=2)
        pair, _ = run(fit, copies=2)
        model = sp.load(path)
    baseline = task.lightgbm(task.train)
    rows = pl.concat([task.deploy] * (1 + BULK_ROWS // len(task.deploy)))[:BULK_ROWS]
    candidates = {
        "baseline fit": partial(task.lightgbm, task.train),
        "baseline": lambda: task.predictions(baseline, task.for_peers(rows)),
        "ours": partial(task.predictions, model, rows),
    }
    with threadpool_limits(1):
        seconds = best_times(candidates, repeats=2, clock=time.process_time)
    ratios = cpu / seconds["baseline fit"], seconds["ours"] / seconds["baseline"]
    return [cpu, *ratios, alone / threaded, 2 * alone / pair]


def main():
    results = {
        task.name: remembered("fit-speed", task.name, partial(measure, task))
        for task in tasks(sys.argv[1], "raw-tables")
    }
    results["**Geometric mean**"] = list(map(geometric_mean, np.transpose([*results.values()])))
    rows = [
        [name, *(f"{x:.1f}" for x in each[:3]), *(f"{x:.2f}" for x in each[3:])]
        for name, each in results.items()
    ]
    header = ["Task", "CPU seconds of `fit`", "In baseline fits", "Prediction ÷ baseline's"]
    header += ["Gain of two threads", "Gain of two processes"]
    note = f"`fit` is the whole command, with its start-up. Prediction is of {BULK_ROWS:,} rows."
    publish("fit-speed", header, rows, note=note)


if __name__ == "__main__":
    main()
