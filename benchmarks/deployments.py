"""Constant, plain, reweighted, robust and automatically chosen models in real deployments.

Usage: python benchmarks/deployments.py TABLES_FOLDER
"""

import sys
import warnings

import numpy as np
from deployment_data import bank, bike, communities, wine
from harness import publish, remembered
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.class_weight import compute_sample_weight

import shiftproof as sp
from shiftproof._data.folds import make_folds
from shiftproof._data.rows import Rows

DEPLOYMENTS = {
    "Bank, error %": bank,
    "Bike, MSE": bike,
    "Communities, MSE × 1000": communities,
    "Red wine, MSE": wine,
}
TRAININGS = ["plain", "reweighted", "robust"]
MODELS = [
    "constant",
    *(f"{training} {learner}" for learner in ("linear", "trees") for training in TRAININGS),
    "auto",
    "auto on shuffled rows",
]


def fit(name, task, train):
    """The fitted model, and what ``auto`` chose. No model sees a test row, even to tune."""
    X, y, group, classify = task.X[train], task.y[train], task.group[train], task.classification
    if name == "constant":
        return (DummyClassifier() if classify else DummyRegressor()).fit(X, y), None
    scheme = "rows" if name.endswith("rows") else task.cv
    folds = make_folds(scheme, Rows(X, y, sample_group=group), classification=classify, n_splits=3)
    linear, trees = sp.TableEncoder(warn=False), sp.TableEncoder(output="trees", warn=False)
    if name.startswith("auto"):
        encoders = {"linear_encoder": linear, "tree_encoder": trees}
        choice = sp.select_model(
            X, y, classification=classify, sample_group=group, cv=folds, **encoders
        )
        return choice.model, choice.best.name

    training, learner = name.split()
    if learner == "trees":
        kind = sp.RobustBoostingClassifier if classify else sp.RobustBoostingRegressor
        offsets = {"tune_offsets": training == "robust"} if classify else {}
        model = kind(training=training, cv=folds, random_state=0, **offsets)
        model.fit(trees.fit_transform(X), y, sample_group=group)
        return make_pipeline(trees, model), None
    kind = sp.RobustClassifierCV if classify else sp.RobustRegressorCV
    model = kind("kl:0.5" if training == "robust" else "kl:0", cv=folds)
    cell = 2 * group + y if classify else group
    weights = compute_sample_weight("balanced", cell) if training == "reweighted" else None
    model.fit(linear.fit_transform(X), y, weights, sample_group=group)
    return make_pipeline(linear, model), None


def deploy(name, task):
    """The loss of every test row, and the choices made."""
    losses, choices = [], []
    for train, test in task.splits:
        model, choice = fit(name, task, train)
        residuals = model.predict(task.X[test]) - task.y[test]
        losses += (task.scale * residuals**2.0).tolist()  # for labels 0 and 1, the error
        choices.append(choice)
    return losses, choices


def difference(task, a, b):
    """The mean of a − b, with a standard error that treats clusters as the independent units."""
    gaps = np.subtract(a, b)
    rows = np.concatenate([test for _, test in task.splits])
    totals = np.bincount(np.unique(task.cluster[rows], return_inverse=True)[1], gaps - gaps.mean())
    error = np.sqrt(len(totals) / (len(totals) - 1) * (totals @ totals)) / len(gaps)
    return f"{'+' * int(gaps.mean() > 0)}{brief(gaps.mean())} ± {brief(error)}"


def brief(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def column(load, folder):
    task = load(folder)
    runs = {
        name: remembered("deployments", f"{load.__name__} {name}", lambda n=name: deploy(n, task))
        for name in MODELS
    }
    cells = [brief(np.mean(runs[name][0])) for name in MODELS]
    auto, choices = runs["auto"]
    cells += [difference(task, auto, runs[f"plain {kind}"][0]) for kind in ("linear", "trees")]
    return [*cells, "; ".join(sorted(set(choices)))]


def main(folder):
    warnings.simplefilter("ignore", sp.ShiftproofWarning)
    names = [*MODELS, "auto − plain linear", "auto − plain trees", "auto chose"]
    columns = [column(load, folder) for load in DEPLOYMENTS.values()]
    rows = list(zip(names, *columns, strict=True))
    publish("deployments", ["Model", *DEPLOYMENTS], rows, note="± is one standard error.")


if __name__ == "__main__":
    main(sys.argv[1])
