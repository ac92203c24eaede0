"""Peak memory of Kernel DRO and of the two-sample test on many rows. Linux only.

Usage: python benchmarks/kernel_memory.py
"""

import subprocess
import sys

from harness import HERE, publish

FIT = "from kernel_speed import fit, make_data; fit(*make_data(1_000_000, {0!r}), {0!r})"
TEST = "sp.mmd_test(*np.random.default_rng(0).normal(size=(2, 100_000, 5)){})"
TASKS = {
    "Fit, log loss, 1,000,000 rows at rank 100": FIT.format("log_loss"),
    "Fit, squared error, 1,000,000 rows at rank 100": FIT.format("squared_error"),
    "`mmd_test`, 100,000 rows a side": TEST.format(""),
    "`mmd_test`, 100,000 rows a side, three bandwidths": TEST.format(", scales=[0.1, 1, 10]"),
}
# A child's ru_maxrss starts at its parent's, so the process reports its own high-water mark.
SCRIPT = """
import pathlib, re, numpy as np, shiftproof as sp
{}
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""

if __name__ == "__main__":
    rows = []
    for name, code in TASKS.items():
        command = [sys.executable, "-c", SCRIPT.format(code)]
        kibibytes = int(subprocess.run(command, check=True, capture_output=True, cwd=HERE).stdout)
        rows.append([name, f"{kibibytes / 1024:.0f}"])
    note = "Five features. The whole process, with its imports and data."
    publish("kernel-memory", ["Task", "Peak resident memory (MiB)"], rows, note=note)
