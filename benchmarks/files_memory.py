"""Peak memory of `shiftproof predict` as its input grows tenfold. Linux only.

Usage: python benchmarks/files_memory.py
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

from files_reading import table
from harness import publish
from sklearn.pipeline import make_pipeline

import shiftproof as sp

ROWS = 300_000
# A child's ru_maxrss starts at its parent's, so the process reports its own high-water mark.
COMMAND = """
import atexit, pathlib, re
from shiftproof._cli.main import main
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]))
main()
"""


def write(frame, path):
    if path.suffix == ".parquet":
        frame.write_parquet(path)
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress(frame.write_csv().encode(), 1))
    else:
        frame.write_csv(path)


def peak_megabytes(*arguments):
    command = [sys.executable, "-c", COMMAND, "predict", *arguments]
    return int(subprocess.run(command, check=True, capture_output=True).stdout) / 1024


if __name__ == "__main__":
    large, results = table(10 * ROWS), []
    sample = large.head(2000)
    model = make_pipeline(sp.TableEncoder(), sp.RobustClassifier())
    model.fit(sample, sample["x0"] + sample["x1"] > 0)
    with tempfile.TemporaryDirectory() as folder:
        sp.save(model, saved := Path(folder, "model"))
        for source, output in [("csv", "csv"), ("csv.gz", "csv"), ("parquet", "parquet")]:
            peaks, data = [], Path(folder, f"table.{source}")
            for frame in (large.head(ROWS), large):
                write(frame, data)
                flags = ["--probabilities", "--id", "n3", "-o", Path(folder, f"out.{output}")]
                peaks.append(peak_megabytes(saved, data, *flags))
            small, big = peaks
            results.append((source, output, f"{small:.0f}", f"{big:.0f}", f"{big / small:.2f}"))
    header = ["Input", "Output", f"{ROWS:,} rows (MiB)", f"{10 * ROWS:,} rows (MiB)", "Ratio"]
    publish("files_memory", header, results, note="Peak resident memory of the whole process.")
