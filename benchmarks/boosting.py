"""Robust boosting against LightGBM with early stopping: worst-case test loss and CPU time.

Usage: python benchmarks/boosting.py DATA_FOLDER
The folder holds paper/ and tables/. A stopped run resumes.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import lightgbm as lgb
import numpy as np
import paper_data
import polars as pl
import table_data
from harness import publish, remembered
from sklearn.model_selection import train_test_split

import shiftproof as sp

SHIFT = "kl:0.5"
FAMILIES = {
    "class shift": paper_data.SMALL + paper_data.LARGE,
    "sub-category shift": paper_data.SUBCATEGORY,
    "group and class": ["adult_by_race", "bank_by_job"],
    "regression": ["bike_by_season", "wine_by_colour"],
}
METHODS = ["LightGBM", "balanced", "with offsets", "our trees, plain", "robust"]


def load(folder, family, name):
    if "shift" not in family:
        return getattr(table_data, name)(folder / "tables")
    shift = "class" if family == "class shift" else "subcategory"
    return paper_data.load(folder / "paper", name, shift=shift)


def early_stopped(X, y, cells, *, regression, balanced):
    """LightGBM at its defaults, stopped on a fifth of the rows. Also returns those rows."""
    counts = np.bincount(cells)
    weights = len(y) / np.count_nonzero(counts) / counts[cells] if balanced else np.ones(len(y))
    strata = None if regression else y
    fit, stop = train_test_split(np.arange(len(y)), test_size=0.2, stratify=strata, random_state=0)
    model = (lgb.LGBMRegressor if regression else lgb.LGBMClassifier)(
        n_estimators=2000, n_jobs=1, verbose=-1
    )
    model.fit(
        rows_of(X, fit),
        y[fit],
        sample_weight=weights[fit],
        eval_X=rows_of(X, stop),
        eval_y=y[stop],
        eval_sample_weight=[weights[stop]],
        callbacks=[lgb.early_stopping(20, verbose=False)],
    )
    return model, stop


def rows_of(X, rows):
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def worst_case_risk(task, test, predictions):
    """Of squared error over groups, or of error over groups crossed with classes."""
    y, cells = task.y[test], task.group[test]
    if y.dtype.kind == "f":
        losses = (predictions - y) ** 2
    else:
        losses, cells = predictions != y, cells * (y.max() + 1) + y
    _, cells, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return sp.as_shift(SHIFT).worst_case(np.bincount(cells, losses) / counts, counts).risk


def run_split(task, train, test, *, regression):
    """Each method's worst-case test loss and CPU seconds."""
    X = task.X
    if isinstance(X, pl.DataFrame):
        X = X.with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()
    X_train, y, group = rows_of(X, train), task.y[train], task.group[train]
    cells = group if regression else group * (y.max() + 1) + y
    results = {}

    def record(method, model, start):
        seconds = time.process_time() - start
        risk = worst_case_risk(task, test, model.predict(rows_of(X, test)))
        results[method] = [risk, seconds]

    for method in ("balanced", "LightGBM"):
        start = time.process_time()
        model, stop = early_stopped(
            X_train, y, cells, regression=regression, balanced=method == "balanced"
        )
        record(method, model, start)
    if not regression:
        tuned = sp.RobustThresholdClassifier(model, shift=SHIFT, cv="prefit")
        tuned.fit(rows_of(X_train, stop), y[stop], sample_group=group[stop])
        record("with offsets", tuned, start)
    ours = sp.RobustBoostingRegressor if regression else sp.RobustBoostingClassifier
    for method, training in (("our trees, plain", "plain"), ("robust", "robust")):
        start = time.process_time()
        model = ours(shift=SHIFT, training=training, n_jobs=1)
        record(method, model.fit(X_train, y, sample_group=group), start)
    return results


def cell(values, digits):
    """The mean and its standard error."""
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return np.mean(values), error, digits


def show(mean, error, digits):
    return f"{mean:.{digits}f} ± {error:.{digits}f}"


def tabulate(runs):
    rows = []
    for family, names in FAMILIES.items():
        cells = []
        for name in names:
            splits = runs[family, name]
            scale, digits = {"bike_by_season": (1, 0), "wine_by_colour": (1, 3)}.get(name, (100, 1))
            risks = {m: np.array([scale * run[m][0] for run in splits]) for m in splits[0]}
            better = min(risks["LightGBM"], risks["balanced"], key=np.mean)
            columns = [*(risks.get(method) for method in METHODS), risks["robust"] - better]
            cells.append([None if values is None else cell(values, digits) for values in columns])
            ratio = sum(run["robust"][1] for run in splits) / sum(r["LightGBM"][1] for r in splits)
            texts = ["" if each is None else show(*each) for each in cells[-1]]
            rows.append([name.replace("_", " "), len(splits), *texts, f"{ratio:.1f}"])
        if family != "regression":
            means, errors, _ = np.array(cells).T
            texts = map(show, means.mean(1), np.hypot.reduce(errors, 1) / len(cells), [1] * 6)
            splits = [run for name in names for run in runs[family, name]]
            ratio = sum(run["robust"][1] for run in splits) / sum(r["LightGBM"][1] for r in splits)
            rows.append([f"**Mean, {family}**", "", *(f"**{t}**" for t in texts), f"{ratio:.1f}"])
    header = ["Task", "Splits", *METHODS, "robust − better LightGBM", "CPU time ÷ LightGBM"]
    note = f"Worst-case test error in percent under {SHIFT}, or squared error for the last two."
    publish("boosting", header, rows, note=f"{note} Mean ± standard error over splits.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    options, runs = parser.parse_args(), {}
    for family, names in FAMILIES.items():
        for name in names:
            task = load(options.folder, family, name)
            run = partial(run_split, task, regression=family == "regression")
            runs[family, name] = [
                remembered("boosting", f"{family.split()[0]}-{name}-{number}", partial(run, *split))
                for number, split in enumerate(task.splits())
            ]
    tabulate(runs)


if __name__ == "__main__":
    main()
