"""Time read_table beside polars alone, on clean CSV files of a million rows.

Usage: python benchmarks/files_reading.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import publish

import shiftproof as sp

JOBS = pl.Series(["admin", "blue-collar", "technician", "self-employed", "services", "retired"])


def table(rows, *, decimals=6, counts=4, texts=3, digits=4, gaps=0.0, dates=0, keyed=False):
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.normal(size=rows).round(digits) for j in range(decimals)}
    columns |= {f"n{j}": rng.integers(0, 10 ** (1 + j % 4), rows) for j in range(counts)}
    columns |= {f"job{j}": JOBS[rng.integers(0, len(JOBS), rows)] for j in range(texts)}
    if keyed:
        columns["id"] = "C" + pl.Series(rng.permutation(rows)).cast(pl.String)
        columns["day0"] = np.datetime64("2020-01-01", "us") + np.arange(rows) * 61_000_000
    days = np.datetime64("2020-01-01") + rng.integers(0, 1500, (dates, rows))
    frame = pl.DataFrame(columns | {f"day{j}": column for j, column in enumerate(days)})
    return pl.DataFrame([c.scatter(np.flatnonzero(rng.random(rows) < gaps), None) for c in frame])


FILES = {
    "6 decimals, 4 whole numbers, 3 texts": ({}, {}),
    "the first, with 5% empty cells and a date": ({"gaps": 0.05, "dates": 1}, {}),
    "the first, with texts in quotes": ({}, {"quote_style": "non_numeric"}),
    "10 decimals of 15 digits": ({"decimals": 10, "counts": 0, "texts": 0, "digits": 15}, {}),
    "12 whole numbers": ({"decimals": 0, "counts": 12, "texts": 0}, {}),
    "10 texts": ({"decimals": 0, "counts": 0, "texts": 10}, {}),
    "the first, with an id and a timestamp": ({"keyed": True}, {}),
}


def cpu_time(read):
    start = time.process_time()
    read()
    return time.process_time() - start


def measure(path):
    # polars is asked for dates too, since read_table gives them.
    dates = "day0" in pl.scan_csv(path).collect_schema()
    readers = {
        "polars": lambda: pl.read_csv(path, try_parse_dates=dates),
        "shiftproof": lambda: sp.read_table(path),
    }
    assert readers["polars"]().equals(readers["shiftproof"]())
    runs = [list(map(cpu_time, readers.values())) for _ in range(5)]
    peer, ours = np.min(runs, axis=0)
    return f"{path.stat().st_size / 1e6:.0f}", f"{peer:.2f}", f"{ours:.2f}", f"{ours / peer:.2f}"


if __name__ == "__main__":
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for name, (shape, style) in FILES.items():
            table(1_000_000, **shape).write_csv(path := Path(folder, "table.csv"), **style)
            results.append((name, *measure(path)))
    header = ["Columns", "MB", "polars (CPU s)", "read_table (CPU s)", "Ratio"]
    publish("files_reading", header, results, note="The fastest of five alternating runs.")
