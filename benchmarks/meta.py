"""Users' own learners, hardened: worst-case error under a shift of the classes.

Usage: python benchmarks/meta.py FOLDER, which holds the paper's NAME.parquet.
"""

import argparse
from functools import partial

import numpy as np
import paper_data
from harness import publish, remembered
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

import shiftproof as sp

SHIFT, SPLITS = "kl:0.5", 5
DATASETS = ["blood", "diabetes", "german", "splice", "svmguide3"]
LEARNERS = {
    "histogram boosting": HistGradientBoostingClassifier(random_state=0),
    "random forest": RandomForestClassifier(random_state=0),
}


def fairlearn(learner, X, y):
    """Its reduction to equal error rates in both classes. It predicts at random."""
    from fairlearn.reductions import ErrorRateParity, ExponentiatedGradient

    model = ExponentiatedGradient(learner, ErrorRateParity(), max_iter=10)
    return partial(model.fit(X, y, sensitive_features=y).predict, random_state=0)


METHODS = {
    "plain": lambda learner, X, y: learner.fit(X, y).predict,
    "balanced": lambda learner, X, y: learner.set_params(class_weight="balanced").fit(X, y).predict,
    "fairlearn": fairlearn,
    "offsets only": lambda learner, X, y: (
        sp.RobustThresholdClassifier(learner, shift=SHIFT).fit(X, y).predict
    ),
    "RobustMetaClassifier": lambda learner, X, y: (
        sp.RobustMetaClassifier(learner, SHIFT).fit(X, y).predict
    ),
}


def worst_case_errors(task, learner, method):
    errors = []
    for train, test in task.splits()[:SPLITS]:
        predict = METHODS[method](clone(LEARNERS[learner]), task.X[train], task.y[train])
        errors.append(sp.audit(task.y[test], predict(task.X[test]), shift=SHIFT).worst_case_risk)
    return errors


def mean_error(folder, name, learner, method):
    measure = partial(worst_case_errors, paper_data.load(folder, name), learner, method)
    return np.mean(remembered("meta", f"{learner}-{name}-{method}", measure))


def percents(errors, style=""):
    return [f"{style}{100 * error:.1f}{style}" for error in errors]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    folder = parser.parse_args().folder
    rows = []
    for learner in LEARNERS:
        table = []
        for name in DATASETS:
            table.append([mean_error(folder, name, learner, method) for method in METHODS])
            rows.append([learner, name, *percents(table[-1])])
        rows.append([learner, "**mean**", *percents(np.mean(table, axis=0), "**")])
    note = f"Worst-case error in percent under {SHIFT}, over {SPLITS} splits into halves."
    publish("meta", ["Learner", "Dataset", *METHODS], rows, note=note)


if __name__ == "__main__":
    main()
