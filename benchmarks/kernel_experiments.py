"""Tabulate the two experiments of the Kernel DRO paper, which examples/ runs and draws.

Usage: python benchmarks/kernel_experiments.py
"""

import runpy
import tempfile
from contextlib import chdir

import numpy as np
from harness import HERE, publish


def run(example):
    """The example's variables. Its picture is thrown away."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        return runpy.run_path(str(HERE.parent / "examples" / f"{example}.py"))


def least_squares():
    example = run("robust_least_squares")
    rows = [
        [name, *(f"{loss:.2f}" for loss in np.mean(runs, axis=0)[[0, -1]])]
        for name, runs in example["curves"].items()
    ]
    note = f"Least squares: test loss, mean of {example['TRIALS']} trials."
    publish("kernel-least-squares", ["Fit", "Training range", "Five times wider"], rows, note=note)


def rotating_class():
    example, shown = run("rotating_class"), slice(None, None, 5)
    rows = [
        [name, *(f"{error:.1%}" for error in np.mean(runs, axis=0)[shown])]
        for name, runs in example["errors"].items()
    ]
    header = ["Fit", *(f"{angle}°" for angle in example["angles"][shown])]
    note = f"Rotating class: test error by angle, mean of {example['TRIALS']} trials."
    publish("kernel-rotating-class", header, rows, note=note)


if __name__ == "__main__":
    least_squares()
    rotating_class()
