"""The linear solver on a dask.distributed cluster of two worker processes on loopback.

Usage: python benchmarks/cluster.py [agreement|large]. The second writes 6 GB of temporary files.
"""

import logging
import math
import os
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
from distributed import Client
from distributed.diagnostics.plugin import SchedulerPlugin
from harness import publish
from synthetic import gaussian

import shiftproof as sp

WORKER_BYTES = 1e9  # Python and the libraries take a third of this
READ_RATE = 100e6
FILE_ROWS, FEATURES = 100_000, 50
COLUMNS = [f"x{j}" for j in range(FEATURES)]


class Reads(SchedulerPlugin):
    """Counts the tasks that have read a Parquet file."""

    name, count = "reads", 0

    def transition(self, key, start, finish, *args, **kwargs):
        self.count += start == "processing" and finish == "memory" and "read_file" in str(key)


def read_file(path):
    return pd.read_parquet(path)


def write_files(folder, count):
    for index in range(count):
        X, y = gaussian(FILE_ROWS, FEATURES, seed=index)
        table = pd.DataFrame(X, columns=COLUMNS).assign(y=y, site=(X[:, 0] > 1) + index % 3)
        table.to_parquet(folder / f"{index:04}.parquet", compression=None, use_dictionary=False)
    return sorted(folder.iterdir())


def fit(table, **options):
    start = time.perf_counter()
    model = sp.RobustClassifier(**options).fit(table[COLUMNS], table.y, sample_group=table.site)
    return model, time.perf_counter() - start


def agreement(client, files):
    """Objectives on the cluster against those in memory, once with a worker killed."""
    local, spread = pd.concat(map(read_file, files)), dd.read_parquet(files)
    rows = []
    for name, options in {"by group and class": {}, "by sample": {"by": "sample"}}.items():
        expected = fit(local, tol=1e-11, **options)[0].objective_
        model, seconds = fit(spread, tol=1e-11, **options)
        rows.append(
            [f"Objective ÷ that in memory − 1, {name}", f"{model.objective_ / expected - 1:.0e}"]
        )
    victim = next(iter(client.run(os.getpid).values()))
    threading.Timer(seconds / 2, os.kill, (victim, signal.SIGKILL)).start()
    model, _ = fit(spread, tol=1e-11, by="sample")
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()
    return [
        *rows,
        ["The same, with a worker killed halfway", f"{model.objective_ / expected - 1:.0e}"],
    ]


def traffic(client):
    """The bytes that workers have fetched from each other."""
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def out_of_core(client, files):
    """A fit on more data than the workers can hold."""
    table, n_rows = dd.from_map(read_file, files, label="read_file"), len(files) * FILE_ROWS
    client.register_plugin(Reads())
    before = traffic(client)
    model, _ = fit(table)
    reads = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.plugins["reads"].count)
    size, passes = sum(file.stat().st_size for file in files), reads / len(files)
    moved = (traffic(client) - before) / model.n_iter_
    minutes = passes * (size / n_rows * 1e9) / (100 * READ_RATE) / 60
    return [
        [
            f"{n_rows:,} rows of Parquet ÷ the workers' memory limit",
            f"{size / 2 / WORKER_BYTES:.1f}",
        ],
        ["Its gap ÷ objective", f"{model.optimality_gap_ / model.objective_:.0e}"],
        ["Steps on all rows", model.n_iter_],
        ["Reads of each file, set-up included", f"{passes:.0f}"],
        ["MB moved between workers in the whole fit, per step", f"{moved / 1e6:.2f}"],
        ["Estimate, not measured: minutes for 10⁹ rows on 100 workers", f"{minutes:.0f}"],
    ]


def main():
    large = math.ceil(3 * 2 * WORKER_BYTES / (8 * FILE_ROWS * FEATURES))
    note = f"The estimate is those reads at an assumed {READ_RATE / 1e6:.0f} MB/s for each worker."
    parts = {"agreement": (agreement, 3, ""), "large": (out_of_core, large, note)}
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    for name in sys.argv[1:] or parts:
        measure, count, remark = parts[name]
        with tempfile.TemporaryDirectory() as folder:
            files = write_files(Path(folder), count)
            with Client(
                n_workers=2, threads_per_worker=1, memory_limit=WORKER_BYTES, **options
            ) as client:
                rows = measure(client, files)
        publish(f"cluster-{name}", ["Measure", "Result"], rows, note=remark)


if __name__ == "__main__":
    main()
