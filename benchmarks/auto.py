"""The automatic classifier on the structural paper's 16 class-shift datasets.

Usage: python benchmarks/auto.py DATA_FOLDER
The folder holds paper/. A stopped run resumes.
"""

import argparse
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import paper_data
import polars as pl
from harness import publish, remembered

import shiftproof as sp

SHIFT = sp.KL(0.5)


def run_split(task, train, test):
    """What was chosen on the training half, and its errors on the test half."""
    start = time.process_time()
    model = sp.RobustAutoClassifier(SHIFT).fit(task.X[train], task.y[train])
    seconds = time.process_time() - start
    y = task.y[test]
    errors, counts = model.predict(task.X[test]) != y, np.bincount(y)
    return {
        "chosen": model.leaderboard_.sort("weight", nulls_last=True, descending=True)["name"][0],
        "promised": model.report_.worst_case_risk,
        "worst": SHIFT.worst_case(np.bincount(y, errors) / counts, counts).risk,
        "ordinary": errors.mean(),
        "seconds": seconds,
    }


def published(folder):
    """The paper's worst-case error for structural DRO under KL, by dataset."""
    rows = pl.read_csv(folder / "paper" / "published.csv").iter_rows()
    return {row[2]: row[6] for row in rows if row[:2] + row[3:4] == ("kl", "class", "structural")}


def tabulate(runs, paper):
    rows, figures = [], []
    for name, splits in sorted(runs.items()):
        worst, promised, ordinary = (
            100 * np.array([run[key] for run in splits])
            for key in ("worst", "promised", "ordinary")
        )
        error = worst.std(ddof=1) / np.sqrt(len(worst))
        figures.append([paper[name], worst.mean(), error, promised.mean(), ordinary.mean()])
        learner, count = Counter(
            run["chosen"].removeprefix("plain ") for run in splits
        ).most_common(1)[0]
        seconds = np.mean([run["seconds"] for run in splits])
        choice = [f"{learner} ({count})", f"{seconds:.1f}"]
        rows.append([name, len(splits), *cells(*figures[-1]), *choice])
    means = np.mean(figures, axis=0)
    means[2] = np.linalg.norm(np.array(figures)[:, 2]) / len(figures)
    rows.append(["**Mean**", "", *(f"**{cell}**" for cell in cells(*means, digits=2)), "", ""])
    header = ["Dataset", "Splits", "Paper's worst case", "Worst case", "In validation", "Ordinary"]
    header += ["Heaviest learner (splits)", "CPU seconds"]
    note = f"Test error in percent under {SHIFT} by class; mean ± standard error over splits."
    publish("auto", header, rows, note=note)


def cells(paper, worst, error, promised, ordinary, digits=1):
    worst = f"{worst:.{digits}f} ± {error:.{digits}f}"
    return [f"{paper:.1f}", worst, f"{promised:.1f}", f"{ordinary:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    options, runs = parser.parse_args(), {}
    for name in paper_data.SMALL + paper_data.LARGE:
        task = paper_data.load(options.folder / "paper", name)
        runs[name] = [
            remembered("auto", f"{name}-{number}", partial(run_split, task, *split))
            for number, split in enumerate(task.splits())
        ]
    tabulate(runs, published(options.folder))


if __name__ == "__main__":
    main()
