"""Whether `fit`'s figures describe the model that it saved, and how long the command takes.

Usage: python benchmarks/fit_command.py DATA_FOLDER [figures|noise|wait]
The folder holds paper/ and tables/. Time the wait on an idle machine.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import publish

import shiftproof as sp

EARLY_CALLS = 36_224
NOISE_RUNS = 40


def bank(folder):
    return sp.read_table(folder / "tables" / "bank-additional-full.csv.gz").drop("duration")


def figures(options):
    calls = bank(options.folder).with_columns(period=pl.col("month").rle_id())[:EARLY_CALLS]
    kept_back = np.random.default_rng(0).random(len(calls)) < 0.25
    train, test = calls.filter(~kept_back), calls.filter(kept_back)
    rows = []
    for name, flags in {
        "`--group job`": {"drop": "period"},
        "and `--time`": {"time": "period"},
    }.items():
        runs = []
        for seed in range(5):
            result = sp.fit_table(train, target="y", group="job", seed=seed, **flags)
            printed = result.shuffled_report or result.report
            error = np.mean(result.model.predict(test) != test["y"].to_numpy())
            chance = result.model.predict_proba(test)[:, 1].mean()
            runs.append([printed.ordinary_risk, error, chance, *printed.ordinary_interval])
        printed, errors, chances, low, high = np.transpose(runs)
        spans = [f"{each.min():.1%} to {each.max():.1%}" for each in (printed, errors, chances)]
        rows.append(
            [name, *spans[:2], f"{np.sum((low <= errors) & (errors <= high))} of 5", spans[2]]
        )
    header = ["Flags", "Printed error", "Error on the rows kept back", "Within the interval"]
    rate = (test["y"] == "yes").mean()
    note = f"Those {len(test):,} rows have noise of their own, and a rate of {rate:.1%}."
    publish("fit-figures", [*header, "Mean probability"], rows, note=note)


def noise(_options):
    rows = []
    for family in (sp.RobustAutoClassifier, sp.RobustAutoRegressor):
        claims = 0
        for seed in range(NOISE_RUNS):
            rng = np.random.default_rng(seed)
            X, y = rng.normal(size=(300, 10)), rng.normal(size=300)
            model = family().fit(X, y > 0.5 if family is sp.RobustAutoClassifier else y)
            claims += model.report_.skill != "none"
        rows.append([f"`{family.__name__}`", f"{claims} of {NOISE_RUNS}"])
    note = "300 rows of ten features, and a target that is independent of them."
    publish("fit-noise", ["Estimator", "Reports that claim any skill"], rows, note=note)


def wait(options):
    tables = {"bank, by job": (bank(options.folder), "y", ["--group", "job"])}
    for name in ("cod-rna", "mnist"):
        table = pl.read_parquet(options.folder / "paper" / f"{name}.parquet")
        tables[name] = (table.sample(50_000, seed=0), "label", [])
    runs = {"Seconds": [], "With `--time-limit 10`": ["--time-limit", "10"]}
    rows = []
    for name, (table, target, flags) in tables.items():
        rows.append([name, f"{table.height:,}", table.width - 1, table[target].n_unique()])
        with tempfile.TemporaryDirectory() as scratch:
            table.write_csv(Path(scratch, "table.csv"))
            fit = ["fit", "table.csv", "--target", target, *flags, "-o", "table.model"]
            for more in runs.values():
                command = [sys.executable, "-m", "shiftproof", *fit, *more]
                start = time.perf_counter()
                subprocess.run(command, cwd=scratch, check=True, capture_output=True)
                rows[-1].append(f"{time.perf_counter() - start:.1f}")
    header = ["Table", "Rows", "Other columns", "Classes", *runs]
    publish("fit-time", header, rows, note="One run of the whole command, on all cores.")


if __name__ == "__main__":
    parts = {"figures": figures, "noise": noise, "wait": wait}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", nargs="?", choices=parts)
    arguments = parser.parse_args()
    for part in [arguments.part] if arguments.part else parts:
        parts[part](arguments)
