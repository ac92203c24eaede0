"""Updates from a few labels, and intervals, in domains that the model has not seen.

Usage: OMP_NUM_THREADS=1 python benchmarks/after_deployment.py DATA_FOLDER
The folder holds real-shift/. It needs mapie. A stopped run resumes.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import publish, remembered
from real_shift_data import geometric_mean, tasks

import shiftproof as sp

# Labels, and about how many draws of them each task gets over its environments.
DRAWS = {10: 20, 50: 30, 200: 6, 1000: 3}
RETRAININGS = 6
COVERAGE = 0.9
FEWEST_JUDGED = 20


def draws(task, size, count):
    """Labelled rows of a deployment environment, and its other rows, for each in turn."""
    rng = np.random.default_rng(size)
    parts = task.deploy.sort("environment", maintain_order=True).partition_by("environment")
    parts = [part for part in parts if len(part) >= size + FEWEST_JUDGED]
    if len(parts) <= count:
        parts = parts * (count // max(len(parts), 1))
    for place in rng.permutation(len(parts))[:count]:
        shuffled = parts[place][rng.permutation(len(parts[place]))]
        yield shuffled[:size], shuffled[size:]


def retrained(task, table, judged):
    """Default LightGBM's predictions. One class alone gives that class."""
    if task.classes is not None and table["target"].n_unique() == 1:
        return np.tile(task.classes == table["target"][0], (len(judged), 1)) * 1.0
    return task.predictions(task.lightgbm(table), task.for_peers(judged))


def repairs(task, model):
    """For each number of labels, the mean risk before and after, over the draws."""
    results = {}
    for size, count in DRAWS.items():
        ours, peers = [], []
        for few, rest in draws(task, size, count):
            if task.classes is not None:
                few = few.filter(pl.col("target").is_in(model.classes_.tolist()))
            better = sp.update(model, few.drop("target"), few["target"])
            ours.append(
                [task.losses(task.predictions(m, rest), rest).mean() for m in (model, better)]
            )
            if len(peers) < RETRAININGS:
                tables = pl.concat([task.train, few]), few
                rivals = [task.losses(retrained(task, t, rest), rest).mean() for t in tables]
                peers.append([*ours[-1], *rivals])
        if ours:
            results[str(size)] = {
                "ours": np.mean(ours, 0).tolist(),
                "paired": np.mean(peers, 0).tolist(),
            }
    return results


def judge_coverage(task, found, table, classes=None):
    """The coverage, and the interval score or else the mean size of the sets."""
    y = task.target(table)
    if task.classes is not None:
        return [found[y[:, None] == classes].sum() / len(y), found.sum(axis=1).mean()]
    lower, upper = found.T
    outside = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return [np.mean(outside == 0), np.mean(upper - lower + 2 / (1 - COVERAGE) * outside)]


def our_coverage(task, model, table):
    if task.classes is None:
        return judge_coverage(task, model.predict_interval(table, COVERAGE), table)
    return judge_coverage(task, model.predict_set(table, COVERAGE), table, model.classes_)


def mapie_coverage(task):
    """Split conformal prediction on default LightGBM, calibrated on a random quarter."""
    from mapie.classification import SplitConformalClassifier
    from mapie.regression import SplitConformalRegressor

    rows = task.train.sample(fraction=1, shuffle=True, seed=0)
    calibration, training = rows[: len(rows) // 4], rows[len(rows) // 4 :]
    model = task.lightgbm(training)
    family = SplitConformalRegressor if task.classes is None else SplitConformalClassifier
    conformal = family(model, confidence_level=COVERAGE, prefit=True)
    conformal.conformalize(task.for_peers(calibration), task.target(calibration))
    later = task.for_peers(task.deploy)
    _, found = (
        conformal.predict_interval(later) if task.classes is None else conformal.predict_set(later)
    )
    return judge_coverage(task, found[:, :, 0], task.deploy, getattr(model, "classes_", None))


def run(task):
    model = task.fit().model
    updated = []
    for few, rest in draws(task, 100, 10):
        if task.classes is not None:
            few = few.filter(pl.col("target").is_in(model.classes_.tolist()))
        updated.append(
            our_coverage(task, sp.update(model, few.drop("target"), few["target"]), rest)
        )
    return {
        "sets": task.classes is not None,
        "repairs": repairs(task, model),
        "ours": our_coverage(task, model, task.deploy),
        "mapie": mapie_coverage(task),
        "updated": np.mean(updated, axis=0).tolist() if updated else None,
    }


def publish_repairs(results):
    rows = []
    for size in map(str, DRAWS):
        found = {
            name: each["repairs"][size] for name, each in results.items() if size in each["repairs"]
        }
        ratios = {name: each["ours"][1] / each["ours"][0] for name, each in found.items()}
        paired = np.array(
            [np.divide(each["paired"][1:], each["paired"][0]) for each in found.values()]
        )
        worst = max(ratios, key=ratios.get)
        own = [
            f"{geometric_mean(list(ratios.values())):.3f}",
            f"{np.median(list(ratios.values())):.3f}",
        ]
        rivals = [f"{geometric_mean(column):.3f}" for column in paired.T]
        rows.append([f"{int(size):,}", len(found), *own, f"{ratios[worst]:.3f} ({worst})", *rivals])
    header = ["Labels", "Tasks", "`update`", "Median", "Worst task", "`update`, paired"]
    note = (
        "Brier score or squared error after, over that of `fit`'s model before; geometric means "
        "over tasks. "
        f"The last three columns share the first {RETRAININGS} draws of each task."
    )
    publish(
        "update", [*header, "LightGBM on all rows", "LightGBM on the new rows"], rows, note=note
    )


def publish_coverage(results):
    rows = []
    for label, sets in (("Intervals", False), ("Sets", True)):
        found = [each for each in results.values() if each["sets"] == sets]
        ours, mapie = (np.array([each[name] for each in found]) for name in ("ours", "mapie"))
        after = np.mean([each["updated"][0] for each in found if each["updated"]])
        cells = [f"{x[:, 0].mean():.1%} ({x[:, 0].min():.0%})" for x in (ours, mapie)]
        gaps = [f"{100 * np.abs(x[:, 0] - COVERAGE).mean():.1f}" for x in (ours, mapie)]
        ratio = geometric_mean(ours[:, 1] / mapie[:, 1])
        rows.append([label, len(found), *cells, *gaps, f"{ratio:.2f}", f"{after:.1%}"])
    header = ["", "Tasks", "Coverage (least)", "MAPIE's", "Points from 90%", "MAPIE's"]
    header += ["Interval score or set size ÷ MAPIE's", "Coverage after 100 labels"]
    publish("coverage", header, rows, note="Means over tasks, in deployment, at a nominal 90%.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    warnings.simplefilter("ignore", sp.ShiftproofWarning)
    folder = parser.parse_args().folder
    results = {
        t.name: remembered("after-deployment", t.name, partial(run, t))
        for t in tasks(folder)
        if not t.in_time
    }
    publish_repairs(results)
    publish_coverage(results)


if __name__ == "__main__":
    main()
