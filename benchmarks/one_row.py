"""Time a loaded automatic model on one row, beside one call of LightGBM on a frame.

Usage: python benchmarks/one_row.py
"""

import tempfile
from functools import partial
from pathlib import Path

import lightgbm
import pandas as pd
from growth import table
from harness import best_times, publish

import shiftproof as sp

TEXTS = ["job0", "job1", "job2"]


def loaded(model):
    with tempfile.TemporaryDirectory() as folder:
        sp.save(model, path := Path(folder, "model"))
        return sp.load(path)


def as_pandas(frame):
    return pd.DataFrame(frame.to_dict(as_series=False))


def compare(name, model, X, y, objective):
    coded = as_pandas(X).astype(dict.fromkeys(set(TEXTS) & set(X.columns), "category"))
    options = {"objective": objective, "verbose": -1}
    booster = lightgbm.train(options, lightgbm.Dataset(coded, y))
    model = loaded(model.fit(X, y))
    calls = {
        "LightGBM": partial(booster.predict, coded[:1]),
        "polars": partial(model.predict, X[:1]),
        "pandas": partial(model.predict, as_pandas(X[:1])),
    }
    peer, *ours = best_times(calls, repeats=300).values()
    figures = (f"{1e3 * seconds:.2f} ({seconds / peer:.1f})" for seconds in ours)
    return [name, len(model.model_.blend.members), f"{1e3 * peer:.2f}", *figures]


if __name__ == "__main__":
    frame = table(3000)
    X, y = frame.drop("y"), frame["y"].to_numpy()
    amounts = y + X["x5"].to_numpy()
    rows = [
        compare("Classifier, 8 numbers and 3 texts", sp.RobustAutoClassifier(), X, y, "binary"),
        compare("Classifier, 8 numbers", sp.RobustAutoClassifier(), X.drop(TEXTS), y, "binary"),
        compare("Regressor, 8 numbers and 3 texts", sp.RobustAutoRegressor(), X, amounts, "l2"),
    ]
    ours = [f"On a {library} row (ms, and ratio)" for library in ("polars", "pandas")]
    header = ["Model", "Members of the blend", "LightGBM (ms)", *ours]
    publish("one-row", header, rows, note="The fastest of 300 alternating calls.")
