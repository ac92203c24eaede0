"""AutoGluon and skrub on the raw tables, for real_shift.py to compare with.

Usage: OMP_NUM_THREADS=1 python benchmarks/raw_peers.py DATA_FOLDER
Run it on an otherwise idle core, in an environment of its own that has
autogluon.tabular[lightgbm,catboost,xgboost], skrub, polars and pyarrow. A stopped run resumes.
"""

import sys
import tempfile
import time
from functools import partial

import numpy as np
from harness import remembered
from real_shift_data import tasks

# AutoGluon's time limit is at least this, and one second for every so many rows.
SECONDS, ROWS_PER_SECOND = 45, 1000


def frame(task, table):
    """The raw columns, with dates as dates and text as text."""
    found = task.features(table).to_pandas()
    return found.astype(dict.fromkeys(task.categories, object))


def autogluon(task):
    from autogluon.tabular import TabularPredictor

    limit = max(SECONDS, len(task.train) // ROWS_PER_SECOND)
    metric = "root_mean_squared_error" if task.classes is None else "log_loss"
    kind = "regression" if task.classes is None else "multiclass"
    if task.classes is not None and len(task.classes) == 2:
        kind = "binary"
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        model = TabularPredictor("target", kind, metric, path=folder, verbosity=0)
        model.fit(
            frame(task, task.train).assign(target=task.target(task.train)),
            time_limit=limit,
            num_cpus=1,
            excluded_model_types=["RF", "XT", "NN_TORCH", "FASTAI"],
        )
        seconds = time.process_time() - start
        later = frame(task, task.deploy)
        if task.classes is None:
            predictions = model.predict(later).to_numpy()
        else:
            table = model.predict_proba(later).reindex(columns=task.classes, fill_value=0.0)
            predictions = table.to_numpy()
    risk = float(np.mean(task.losses(predictions, task.deploy)))
    return {"risk": risk, "seconds": seconds, "limit": limit}


def skrub(task):
    from skrub import tabular_pipeline

    model = tabular_pipeline("regressor" if task.classes is None else "classifier")
    model.fit(frame(task, task.train), task.target(task.train))
    predictions = task.predictions(model, frame(task, task.deploy))
    return {"risk": float(np.mean(task.losses(predictions, task.deploy)))}


PEERS = {"AutoGluon": autogluon, "skrub": skrub}

if __name__ == "__main__":
    for name, peer in PEERS.items():
        for task in tasks(sys.argv[1], "raw-tables"):
            found = remembered("raw-tables", f"{task.name}-{name}", partial(peer, task), peer=True)
            print(task.name, name, found, flush=True)
