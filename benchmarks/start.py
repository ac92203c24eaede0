"""The CPU time of commands that have little to do but start.

Usage: python benchmarks/start.py [COMMIT]
With a commit, its code runs too, and predicts with a model that it fitted.
"""

import argparse
import compileall
import os
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
from harness import HERE, best_times, publish
from sklearn.datasets import make_classification

COMMANDS = {
    "`--help`": "--help",
    "`fit`, 1,000 rows": "fit table.csv --target y -o {code}.model",
    "`predict`, ten rows": "predict {code}.model ten.csv",
}


def cpu_of_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(folder, commit):
    X, y = make_classification(1000, n_informative=5, random_state=0)
    table = pl.DataFrame(X).with_columns(y=y)
    table.write_csv(folder / "table.csv")
    table.head(10).write_csv(folder / "ten.csv")
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    sources = {"now": HERE.parent / "src"}
    if commit:
        run(["tar", "-x"], input=run(["git", "-C", HERE.parent, "archive", commit, "src"]).stdout)
        sources["then"] = folder / "src"
    runs = {"numpy": partial(run, [sys.executable, "-c", "import numpy"])}
    for code, source in sources.items():
        compileall.compile_dir(source, quiet=1)
        for name, words in COMMANDS.items():
            line = [sys.executable, "-m", "shiftproof", *words.format(code=code).split()]
            runs[name, code] = partial(run, line, env=os.environ | {"PYTHONPATH": str(source)})
    times = best_times(runs, clock=cpu_of_children)
    rows = []
    for name in COMMANDS:
        seconds = times[name, "now"]
        others = [times["numpy"], *([times[name, "then"]] if commit else [])]
        rows.append([name, f"{seconds:.2f}", *(f"{seconds / each:.2f}" for each in others)])
    header = ["Command", "CPU seconds", '÷ `python -c "import numpy"`']
    publish("start", header + [f"÷ commit {commit}"] * bool(commit), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().commit)
