"""The time and the memory of `fit` as a table of dates, entities and text grows.

Usage: OMP_NUM_THREADS=1 python benchmarks/entities_scale.py
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lightgbm as lgb
import numpy as np
import polars as pl
from harness import publish

SIZES = (125_000, 500_000, 2_000_000)
ROWS_PER_ENTITY = 20


def orders(n_rows):
    """Two years of orders, whose amount follows the customer, the weekday and the words."""
    rng = np.random.default_rng(0)
    customer = rng.integers(n_rows // ROWS_PER_ENTITY, size=n_rows)
    day, item, x = (
        rng.integers(730, size=n_rows),
        rng.integers(400, size=n_rows),
        rng.normal(size=(3, n_rows)),
    )
    level = rng.normal(size=n_rows // ROWS_PER_ENTITY)[customer]
    names = pl.Series([f"{'basic' if k % 2 else 'premium'} item {k}" for k in range(400)])
    return pl.DataFrame({"a": x[0], "b": x[1], "c": x[2]}).with_columns(
        date=np.datetime64("2023-01-01") + day,
        customer=pl.format("c{}", pl.lit(pl.Series(customer))),
        item=names[item],
        y=level + (day % 7 > 4) + item % 2 + np.abs(x[0]) + 2 * rng.normal(size=n_rows),
    )


def measure(path):
    """This runs in a process of its own, so that the peak is that of one fit."""
    import shiftproof as sp

    start = time.process_time()
    report = sp.fit_table(path, target="y", time="date").report
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(json.dumps([time.process_time() - start, peak, report.ordinary_risk]))


def baseline_seconds(table):
    features = table.drop("y").with_columns(
        pl.col(pl.String).rank("dense"), pl.col("date").cast(int)
    )
    start = time.process_time()
    rows = lgb.Dataset(features.to_numpy(), table["y"].to_numpy(), categorical_feature=[4, 5])
    lgb.train({"objective": "regression", "verbosity": -1}, rows)
    return time.process_time() - start


def main():
    rows = []
    for size in SIZES:
        table = orders(size)
        with tempfile.TemporaryDirectory() as folder:
            table.write_parquet(path := Path(folder, "orders.parquet"))
            command = [sys.executable, __file__, path]
            output = subprocess.run(command, capture_output=True, check=True).stdout
        seconds, peak, risk = json.loads(output)
        figures = f"{seconds:.0f}", f"{seconds / baseline_seconds(table):.0f}", f"{peak:.1f}"
        rows.append([f"{size:,}", f"{size // ROWS_PER_ENTITY:,}", *figures, f"{risk:.2f}"])
        print(rows[-1], flush=True)
    header = ["Rows", "Entities", "CPU seconds", "In LightGBM fits", "Peak GiB", "Validated risk"]
    note = "The noise alone has a risk of 4, and a model that ignores the customers one of 5."
    publish("entities-scale", header, rows, note=note)


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
