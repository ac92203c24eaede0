"""Reasons, monotone columns, ONNX and the speed of one row, on the raw tables.

Usage: python benchmarks/shipping.py DATA [files|speed|planted ...]

Each table's default model is fitted once and kept in runs/shipping. Delete it to fit again.
"""

import pickle
import subprocess
import sys
import tempfile
import time
import venv
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
from harness import HERE, best_times, publish
from real_shift_data import tasks

import shiftproof as sp
from shiftproof._estimators.encoding import Features
from shiftproof._model.members import TreeTerm

KEPT = HERE / "runs" / "shipping"
CALLS = 10
PLANTED = {"planted 1": 1.0, "planted 2": 0.5, "planted 3": 0.0}
SCORE = """
import importlib.util, pickle, sys, onnxruntime
assert importlib.util.find_spec("shiftproof") is None
inputs = pickle.load(sys.stdin.buffer)
pickle.dump(onnxruntime.InferenceSession(sys.argv[1]).run(None, inputs), sys.stdout.buffer)
"""


def default_model(task):
    path = KEPT / f"{task.name}.model"
    if not path.exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        task.fit(output=path)
    return sp.load(path)


@cache
def light_python():
    """The interpreter of an environment that has onnxruntime and what that needs."""
    python = KEPT / "light" / "bin" / "python"
    if not python.exists():
        venv.create(KEPT / "light", with_pip=True)
        wanted = [f"onnxruntime=={onnxruntime.__version__}", f"numpy=={np.__version__}"]
        subprocess.run([python, "-I", "-m", "pip", "install", "-q", *wanted], check=True)
    return python


def as_inputs(X, forms):
    casts = {
        "number": lambda column: column.cast(pl.Float64),
        "text": lambda column: column.cast(pl.String).fill_null(""),
        "date": lambda column: column.dt.epoch("s").fill_null(np.iinfo(np.int64).min),
    }
    return {name: casts[form](X[name]).to_numpy() for name, form in forms.items()}


def spoilt_rows(task, n_rows):
    """Deployment and training rows. A tenth of the cells are gaps, and as many texts are unseen."""
    rng = np.random.default_rng(0)
    parts = [task.features(each).sample(n_rows // 2, seed=0) for each in (task.deploy, task.train)]
    columns = []
    for column in pl.concat(parts):
        if column.dtype == pl.String:
            column = column.scatter(np.flatnonzero(rng.random(n_rows) < 0.1), "never seen")
        if column.name != "date":
            column = column.scatter(np.flatnonzero(rng.random(n_rows) < 0.1), None)
        columns.append(column)
    return pl.DataFrame(columns)


def sum_error(model, X):
    """How far the contributions are from adding up."""
    expected = model.model_.predictions(X)
    if expected.ndim == 2:
        explained = 1 if expected.shape[1] == 2 else model.predict(X)
        expected = expected[np.arange(len(X)), explained]
    return np.abs(model.explain(X).sum_horizontal().to_numpy() - expected).max()


def onnx_error(model, X):
    """The largest difference without shiftproof, how many decisions differ, and the file's size."""
    with tempfile.TemporaryDirectory() as folder:
        written = sp.export(model, path := Path(folder, "model.onnx"))
        inputs = pickle.dumps(as_inputs(X, written.inputs))
        command = [light_python(), "-I", "-c", SCORE, path]
        run = subprocess.run(command, input=inputs, stdout=subprocess.PIPE, check=True)
        size = path.stat().st_size
    outputs = pickle.loads(run.stdout)
    differing = "–" if len(outputs) == 1 else np.sum(outputs[0] != model.predict(X))
    return np.abs(outputs[-1] - model.model_.predictions(X)).max(), differing, size


def explaining_ratio(model, X):
    """The time of ``explain`` over that of LightGBM on the trees that count for these rows."""
    blend = model.model_.blend
    features = Features(X, blend.encoding)
    pairs = zip(blend.members, blend.row_weights(features), strict=True)
    terms = [term for member, weight in pairs if np.any(weight) for term in member.terms]
    trees = [(term, term.matrix(features)) for term in terms if isinstance(term, TreeTerm)]

    def lightgbm():
        for term, matrix in trees:
            term.booster.predict(matrix, pred_contrib=True, num_iteration=term.rounds)

    calls = {"ours": partial(model.explain, X), "LightGBM": lightgbm}
    ours, peer = best_times(calls, repeats=2, clock=time.process_time).values()
    return ours / peer


def files(task):
    model, X = default_model(task), spoilt_rows(task, 2000)
    difference, differing, size = onnx_error(model, X)
    ratio = explaining_ratio(model, task.features(task.deploy).sample(1000, seed=0))
    reasons = [f"{sum_error(model, X[::5]):.0e}", f"{ratio:.2f}"]
    return [*reasons, f"{difference:.0e}", differing, f"{size / 1e6:.1f}"]


def speed(task):
    model, peer = default_model(task), task.lightgbm(task.train)
    row = task.deploy.sample(1, seed=0)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        written = sp.export(model, Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(written.output, options)
    method = "predict" if task.classes is None else "predict_proba"
    calls = {
        "estimator": partial(getattr(peer, method), task.for_peers(row)),
        "booster": partial(peer.booster_.predict, task.for_peers(row)),
        "dict": partial(getattr(model, method), task.features(row).row(0, named=True)),
        "onnx": partial(session.run, None, as_inputs(row, written.inputs)),
    }
    blocks = {
        name: lambda call=call: [call() for _ in range(CALLS)] for name, call in calls.items()
    }
    times = best_times(blocks, repeats=8, clock=time.process_time)
    estimator, booster, *ours = (1e3 * seconds / CALLS for seconds in times.values())
    figures = (f"{ms:.2f} ({estimator / ms:.1f}, {booster / ms:.1f})" for ms in ours)
    return [len(written.inputs), f"{estimator:.2f}", f"{booster:.2f}", *figures]


def with_planted(task, table, n_rows, seed):
    """A sample with columns of known effect and a constant one. Classes become two."""
    rng = np.random.default_rng(seed)
    table = table.sample(min(n_rows, len(table)), seed=seed)
    y, sizes = task.target(table), np.array(list(PLANTED.values()))
    values = rng.normal(size=(len(table), len(sizes)))
    if task.classes is None:
        y = y + task.target(task.train).std() * values @ sizes
    else:
        y = 1 * (y == np.bincount(task.target(task.train)).argmax())
        values += np.outer(y, sizes)  # by Bayes' rule, these are the slopes of the log-odds
    return table.with_columns(*pl.DataFrame(values, list(PLANTED)), target=y, constant=1)


def violations(model, X, signs):
    """How many steps go against their sign, as a column of each row moves along a dense grid."""
    count = 0
    for name, sign in signs.items():
        values = X[name].drop_nulls().cast(pl.Float64).to_numpy()
        wide = np.linspace(values.min() - np.ptp(values), values.max() + np.ptp(values), 100)
        grid = np.sort(np.r_[wide, np.quantile(values, np.linspace(0, 1, 100))])
        rows = X.sample(50, seed=0).drop(name)
        rows = rows.join(pl.DataFrame({name: grid}), how="cross", maintain_order="left_right")
        curves = model.model_.predictions(rows).reshape(50, len(grid), -1)[..., -1]
        count += np.sum(sign * np.diff(curves) < -1e-12 * np.abs(curves).max())
    return count


def planted(task):
    train = with_planted(task, task.train, 3000, seed=0)
    deploy = with_planted(task, task.deploy, 1000, seed=1)
    numbers = task.features(task.train).select(pl.selectors.numeric())
    richest = sorted(numbers.columns, key=lambda name: -numbers[name].n_unique())
    # The directions of the table's own columns are arbitrary, so the data often disagrees.
    signs = {"planted 1": 1} | dict(zip(richest, (1, -1), strict=False))
    options = {
        "increasing": [name for name, sign in signs.items() if sign > 0],
        "decreasing": [name for name, sign in signs.items() if sign < 0],
    }
    model = sp.fit_table(train, target="target", task=task.kind, **task.flags | options).model
    X = task.features(deploy)
    sizes = model.explain(X[:300]).select(pl.all().abs().mean())
    shares = ", ".join(f"{sizes[0, name] / sizes[0, 'planted 1']:.2f}" for name in PLANTED)
    # In the new rows the first planted column acts the other way.
    reversed_rows = X.with_columns(-pl.col("planted 1"))
    updated = sp.update(model, reversed_rows, deploy["target"])
    counts = [violations(each, X, signs) for each in (model, updated)]
    errors = sum_error(updated, X[:300]), onnx_error(updated, X)[0]
    return [shares, f"{sizes[0, 'constant']:g}", len(signs), *counts, *(f"{e:.0e}" for e in errors)]


TABLES = {
    "files": (
        files,
        "Contributions miss by|Explaining, times LightGBM's|ONNX differs by|Other decisions|MB",
    ),
    "speed": (speed, "Inputs|LightGBM's estimator|Its booster|From a dict|Through ONNX"),
    "planted": (
        planted,
        "Planted effects|Constant column|Monotone columns|Violations|After the update"
        "|Its contributions miss by|Its ONNX differs by",
    ),
}

if __name__ == "__main__":
    for name in sys.argv[2:] or TABLES:
        measure, header = TABLES[name]
        rows = [[task.name, *measure(task)] for task in tasks(sys.argv[1], "raw-tables")]
        publish(f"shipping-{name}", ["Task", *header.split("|")], rows)
