"""False alarms and power of the two-sample test, and `shiftproof compare` on the bank table.

Usage: python benchmarks/kernel_detection.py FOLDER   (holding bank-additional-full.csv.gz)
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import publish, remembered
from scipy.stats import binomtest

import shiftproof as sp

TESTS = {
    "One bandwidth": {},
    "Four bandwidths": {"scales": [0.001, 0.01, 0.1, 1]},
    "One bandwidth, rank 20": {"rank": 20},
}


def same(rng):
    return rng.normal(size=(60, 2)), rng.normal(size=(90, 2))


def moved(rng):
    A, B = same(rng)
    return A, B + np.array([0.5, 0])


def tightened(rng):
    """Three distant clusters, each of which shrinks."""
    A, B = same(rng)
    return [
        scale * rows + 15 * rng.integers(3, size=(len(rows), 1))
        for scale, rows in [(1, A), (0.5, B)]
    ]


def alarms(draw, trials, options):
    rng = np.random.default_rng(0)
    tests = (
        sp.mmd_test(*draw(rng), n_permutations=199, random_state=rng, **options)
        for _ in range(trials)
    )
    return sum(test.pvalue <= 0.05 for test in tests)


def simulate():
    rows = []
    for name, options in TESTS.items():
        false, *true = (
            remembered("kernel-level", f"{name}-{draw.__name__}", partial(alarms, draw, n, options))
            for draw, n in [(same, 4000), (moved, 400), (tightened, 400)]
        )
        low, high = binomtest(false, 4000).proportion_ci()
        rows.append(
            [
                name,
                f"{false / 4000:.1%} ({low:.1%} to {high:.1%})",
                *(f"{k / 400:.0%}" for k in true),
            ]
        )
    header = ["Test", "False alarms (95% interval)", "Finds a moved mean", "Finds tighter clusters"]
    publish("kernel-level", header, rows, note="4,000 trials without a shift and 400 with each.")


def compare(old, new):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("old.parquet", "new.parquet")]
        for frame, path in zip((old, new), paths, strict=True):
            frame.write_parquet(path)
        command = [sys.executable, "-m", "shiftproof", "compare", *paths, "--json"]
        return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def bank(folder):
    table = sp.read_table(Path(folder) / "bank-additional-full.csv.gz")
    half, quarter = len(table) // 2, len(table) // 4
    pairs = {"First and last quarter": (table.head(quarter), table.tail(quarter))}
    for seed in range(5):
        shuffled = table[np.random.default_rng(seed).permutation(len(table))]
        pairs[f"Random halves, seed {seed}"] = shuffled.head(half), shuffled.tail(half)
    rows = []
    for name, pair in pairs.items():
        found = remembered("kernel-bank", name, partial(compare, *pair))
        verdict = "matters" if found["matters"] else "too small" if found["shifted"] else "no shift"
        columns = ", ".join(column["column"] for column in found["changes"][:3] if found["shifted"])
        pvalue = "below 0.001" if found["pvalue"] < 0.001 else f"{found['pvalue']:.3f}"
        rows.append([name, verdict, pvalue, f"{found['effect_size']:.2f}", columns])
    publish("kernel-bank", ["Tables", "Verdict", "p", "Effect size", "Most changed"], rows)


if __name__ == "__main__":
    simulate()
    bank(sys.argv[1])
