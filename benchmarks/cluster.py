"""Training on a dask.distributed cluster of two worker processes on loopback. Linux only.

Usage: python benchmarks/cluster.py [agreement|default|large]. It writes up to 1.3 GB of
temporary files.
"""

import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client
from harness import publish, remembered
from scipy.special import expit

import shiftproof as sp
from shiftproof._cluster.connection import PATIENT

WORKER_BYTES = 6e8  # Python and the libraries take half of this
FILE_ROWS, FEATURES = 40_000, 50
FILES, FILES_FOR_TREES, FILES_IN_MEMORY, TEST_FILES = 80, 30, 5, 5
COLUMNS = [f"x{j}" for j in range(FEATURES)]


def make_table(seed):
    """Labels that depend on sums, products and steps of the features, and on a rare site."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((FILE_ROWS, FEATURES))
    site = (X[:, 0] > 0.5).astype(int) + (X[:, 0] > 1.5)
    score = X[:, 1:11].sum(axis=1) / 3 + X[:, 11] * X[:, 12] + np.sin(2 * X[:, 13])
    score += (X[:, 14] > 1) - 2 * (site == 2) * X[:, 1] - 1
    return pd.DataFrame(X, columns=COLUMNS).assign(
        y=rng.random(FILE_ROWS) < expit(score), site=site
    )


def write_files(folder, count):
    for index in range(count):
        path = folder / f"{index:04}.parquet"
        make_table(index).to_parquet(path, compression=None, use_dictionary=False)
    return sorted(folder.iterdir())


def read_file(path, log=None):
    if log is not None:
        with log.open("a") as stream:
            stream.write(".")
    return pd.read_parquet(path)


def peak_bytes(pid="self"):
    """A process's high-water mark. Unlike ru_maxrss, it does not start at its parent's."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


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
    """The bytes that workers have fetched from each other through Dask."""
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def size_of(files):
    return sum(file.stat().st_size for file in files)


def size_row(files):
    name = f"{len(files) * FILE_ROWS:,} rows of Parquet ÷ the workers' memory limit"
    return [name, f"{size_of(files) / 2 / WORKER_BYTES:.1f}"]


def out_of_core(client, files):
    """A linear fit on more data than the workers can hold."""
    with tempfile.NamedTemporaryFile() as reads:
        table = dd.from_map(read_file, files, log=Path(reads.name))
        model, _ = fit(table)
        passes = Path(reads.name).stat().st_size / len(files)
    moved = traffic(client)
    peak = max(map(peak_bytes, client.run(os.getpid).values()))
    return [
        size_row(files),
        ["Peak memory of a worker ÷ its limit", f"{peak / WORKER_BYTES:.2f}"],
        ["Optimality gap ÷ objective", f"{model.optimality_gap_ / model.objective_:.0e}"],
        ["Steps on all rows", model.n_iter_],
        ["Reads of each file, set-up included", f"{passes:.0f}"],
        ["MB moved between workers in the whole fit", f"{moved / 1e6:.1f}"],
        ["The same, as a share of the data", f"{moved / size_of(files):.2%}"],
    ]


def shard_tasks(scheduler):
    """The running tasks that gather a shard. No other task has so many inputs."""
    tasks = list(scheduler.tasks.values())
    return [task for task in tasks if task.state == "processing" and len(task.dependencies) > 16]


@contextmanager
def watched(cluster):
    """Yields each worker's peak memory and CPU seconds. Kills the one that has the third shard."""
    peaks, seconds, done = {}, {}, threading.Event()

    def watch():
        shards = set()
        while not done.wait(0.5):
            for nanny in cluster.workers.values():
                with suppress(OSError, IndexError, psutil.Error):  # it may be restarting
                    peaks[nanny.pid] = peak_bytes(nanny.pid)
                    seconds[nanny.pid] = sum(psutil.Process(nanny.pid).cpu_times()[:2])
            for task in shard_tasks(cluster.scheduler) if len(shards) < 3 else ():
                shards.add(task.key)
                if len(shards) == 3:
                    os.kill(cluster.workers[task.processing_on.name].pid, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    yield peaks, seconds
    done.set()
    assert len(peaks) > 2


def fit_and_judge(data, scheduler=None):
    """Peak memory, CPU seconds, and on new rows the worst-case error, error and log loss."""
    model = sp.fit_table(data, target="y", group="site", scheduler=scheduler).model
    peak, seconds = peak_bytes(), time.process_time()
    test = pd.concat([make_table(FILES + i) for i in range(TEST_FILES)], ignore_index=True)
    probabilities = model.predict_proba(test)
    report = sp.audit(test.y, model.predict(test), sample_group=test.site)
    log_loss = sp.audit(test.y, probabilities, loss="log_loss").ordinary_risk
    return [peak, seconds, report.worst_case_risk, report.ordinary_risk, log_loss]


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def fit_in_memory(files):
    with tempfile.TemporaryDirectory() as folder:
        for file in files[:FILES_IN_MEMORY]:
            shutil.copy(file, folder)
        return in_new_process(fit_and_judge, folder)


def default_fit(client, files):
    """The default fit on many shards, against one in memory on as many rows as the sample has."""
    address = client.scheduler.address
    with watched(client.cluster) as (peaks, seconds):
        own_peak, own_seconds, *risks = in_new_process(fit_and_judge, files[0].parent, address)
    local = remembered("cluster", "memory", lambda: fit_in_memory(files))
    local_peak, local_seconds, *local_risks = local
    figures = zip(("Worst-case error", "Error", "Log loss"), risks, local_risks, strict=True)
    return [
        size_row(files),
        ["Peak memory of a worker ÷ its limit", f"{max(peaks.values()) / WORKER_BYTES:.2f}"],
        ["Peak GB of the process that called `fit`", f"{own_peak / 1e9:.1f}"],
        ["CPU seconds of the workers", f"{sum(seconds.values()):.0f}"],
        ["CPU seconds of the process that called `fit`", f"{own_seconds:.0f}"],
        ["Workers that were restarted, the killed one included", len(peaks) - 2],
        [
            f"Peak memory of a fit of {FILES_IN_MEMORY * FILE_ROWS:,} rows in one process ÷ the "
            "workers' memory limit",
            f"{local_peak / 2 / WORKER_BYTES:.1f}",
        ],
        ["CPU seconds of that fit", f"{local_seconds:.0f}"],
        *(
            [f"{name}, cluster ÷ one process", f"{ours:.4f} ÷ {theirs:.4f} = {ours / theirs:.3f}"]
            for name, ours, theirs in figures
        ),
    ]


def main():
    note = f"The risks are those of {TEST_FILES * FILE_ROWS:,} new rows."
    parts = {
        "agreement": (agreement, 6, ""),
        "default": (default_fit, FILES_FOR_TREES, note),
        "large": (out_of_core, FILES, ""),
    }
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": WORKER_BYTES,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
        "silence_logs": logging.CRITICAL,
    }
    for name in sys.argv[1:] or parts:
        measure, count, remark = parts[name]
        with tempfile.TemporaryDirectory() as folder:
            files = write_files(Path(folder), count)
            with dask.config.set(PATIENT), Client(**options) as client:
                rows = measure(client, files)
        publish(f"cluster-{name}", ["Measure", "Result"], rows, note=remark)


if __name__ == "__main__":
    main()
