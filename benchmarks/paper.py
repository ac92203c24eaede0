"""Reproduce Tables 1 and 3 of Hu, Niu, Sato and Sugiyama. Resumable.

Usage: python benchmarks/paper.py FOLDER [--dataset NAME]

The folder holds NAME.parquet and published.csv.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import paper_data
import polars as pl
from harness import markdown_table, publish, remembered
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

import shiftproof as sp

ALPHAS = [1.0, 0.1, 0.01, 0.001, 0.0001]
SHIFTS = {"kl": "kl:0.5", "pe": "chi2:0.5"}
METHODS = ["erm", "aerm", "reweighted", "structural"]
TASKS = {
    "class": sorted(paper_data.SMALL + paper_data.LARGE),
    "subcategory": paper_data.SUBCATEGORY,
}


def fit(model, method, alphas, X, y, group):
    weights = 1 / np.bincount(group)[group] if method == "reweighted" else None
    return sp.fit_path(model, X, y, alphas=alphas, sample_weight=weights, sample_group=group)


def risks(y, predicted, group, shift):
    report = sp.audit(y, predicted, sample_group=group, shift=shift, by="group")
    return report.worst_case_risk, report.ordinary_risk


def run_method(method, shifts, train, test):
    """Test errors under each of ``shifts``, with alpha chosen by pooled worst-case error."""
    X, y, group = train
    trained_for = SHIFTS[shifts[0]] if method in ("aerm", "structural") else "kl:0"
    model = sp.RobustClassifier(trained_for, by="sample" if method == "aerm" else "group")
    pooled = np.empty((len(ALPHAS), len(y)), dtype=y.dtype)
    for inner, held_out in StratifiedKFold(5, shuffle=True, random_state=0).split(X, group):
        path = fit(model, method, ALPHAS, X[inner], y[inner], group[inner])
        pooled[:, held_out] = [fitted.predict(X[held_out]) for fitted in path]
    results = {}
    for name in shifts:
        scores = [risks(y, predicted, group, SHIFTS[name]) for predicted in pooled]
        (best,) = fit(model, method, [ALPHAS[scores.index(min(scores))]], X, y, group)
        results[f"{name}/{method}"] = risks(test[1], best.predict(test[0]), test[2], SHIFTS[name])
    return results


def run_split(task, split):
    scaler = StandardScaler().fit(task.X[split[0]])
    halves = [(scaler.transform(task.X[rows]), task.y[rows], task.group[rows]) for rows in split]
    results = {}
    for method in METHODS:
        shared = method in ("erm", "reweighted")  # their fits do not depend on the divergence
        for shifts in [list(SHIFTS)] if shared else [[name] for name in SHIFTS]:
            results |= run_method(method, shifts, *halves)
    return results


def run_dataset(folder, name, kind):
    """The results of each split of one dataset."""
    task = paper_data.load(folder, name, shift=kind)
    results = [
        remembered("paper", f"{kind}-{name}-{index}", partial(run_split, task, split))
        for index, split in enumerate(task.splits())
    ]
    print(kind, name, "done", flush=True)
    return results


def table(results, published, kind, divergence):
    """One row per dataset, with a mark where we are over two published deviations away."""
    rows, means = [], []
    for name, splits in results.items():
        row, figures = [name], []
        for method in METHODS:
            runs = 100 * np.array([run[f"{divergence}/{method}"] for run in splits])
            worst, ordinary = runs.mean(axis=0)
            row.append(f"{worst:.1f} ± {runs[:, 0].std(ddof=1):.1f} ({ordinary:.1f})")
            figures.append(worst)
            match = published.filter(divergence=divergence, shift=kind, dataset=name, method=method)
            for paper in match.iter_rows(named=True):
                mean, deviation = paper["adversarial_mean"], paper["adversarial_sd"]
                mark = " †" * bool(abs(worst - mean) > 2 * deviation)
                row.append(f"{mean:.1f} ± {deviation:.1f}{mark}")
                figures.append(mean)
        rows.append(row)
        means.append(figures)
    return [*rows, ["**mean**", *(f"**{mean:.1f}**" for mean in np.mean(means, axis=0))]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--dataset",
        choices=TASKS["class"],
        help="run this one alone and print its rows, leaving the published tables as they are",
    )
    options = parser.parse_args()
    # Per-row fits do collapse at this radius, and shuttle has classes of three training rows.
    warnings.simplefilter("ignore", sp.ShiftproofWarning)
    warnings.filterwarnings("ignore", "The least populated class")
    published = pl.read_csv(options.folder / "published.csv")
    header = ["Dataset", "ERM", "paper", "Per row", "paper", "Reweighted", "Structural", "paper"]
    note = "Worst-case test error in percent ± its deviation over splits (ordinary error)."
    for kind, names in TASKS.items():
        chosen = [name for name in names if options.dataset in (None, name)]
        if not chosen:
            continue
        results = {name: run_dataset(options.folder, name, kind) for name in chosen}
        for divergence in SHIFTS:
            rows = table(results, published, kind, divergence)
            title = f"paper-{kind}-{divergence}"
            if options.dataset:
                print(f"{title}\n{markdown_table(header, rows[:1])}\n{note}\n")
            else:
                publish(title, header, rows, note=note)


if __name__ == "__main__":
    main()
