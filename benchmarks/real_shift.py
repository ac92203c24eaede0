"""`fit` against its peers on data that really changed, with an ablation and its forecasts.

Usage: OMP_NUM_THREADS=1 python benchmarks/real_shift.py DATA_FOLDER
The data folder holds real-shift/. It needs catboost and flaml. A stopped run resumes.
"""

import argparse
import os
import time
from functools import partial
from pathlib import Path

import lightgbm as lgb
import numpy as np
import polars as pl
from harness import publish, remembered
from real_shift_data import geometric_mean, tasks
from sklearn.metrics import log_loss

import shiftproof as sp
from shiftproof._data.rows import Rows
from shiftproof._estimators.encoding import Features
from shiftproof._fit.combine import combine
from shiftproof._fit.portfolio import Portfolio
from shiftproof._fit.schedule import Scheduler
from shiftproof._fit.setup import set_up
from shiftproof._model.blend import mix

PEERS = ("LightGBM stopped early", "CatBoost", "FLAML")
# With only a second or two, FLAML may stop at its first and weakest models.
LEAST_FLAML_SECONDS = 15
# The learners that exist only because there are environments.
AWARE = ("trend", "period", "domains", "stable")


def judged(task, predictions, decisions=None):
    """The risk in deployment, and a classifier's error rate."""
    figures = {"risk": task.losses(predictions, task.deploy).mean(), "error": None}
    if task.classes is not None:
        decisions = predictions.argmax(axis=1) if decisions is None else decisions
        figures["error"] = np.mean(decisions != task.target(task.deploy))
    return figures


def ours(task):
    start = time.process_time()
    result = task.fit()
    seconds = time.process_time() - start
    model, y = result.model, task.target(task.deploy)
    decisions = model.predict(task.deploy)
    losses = (decisions - y) ** 2 if task.classes is None else 1.0 * (decisions != y)
    by_environment = pl.DataFrame({"environment": task.deploy["environment"], "loss": losses})
    risks = by_environment.group_by("environment").mean().sort("environment")["loss"].to_list()
    return judged(task, task.predictions(model, task.deploy), decisions) | {
        "seconds": seconds,
        "upper": result.forecast.upper,
        "horizon": result.forecast.horizon,
        "environment_risks": risks,
    }


def lightgbm(task):
    return judged(task, task.predictions(task.lightgbm(task.train), task.for_peers(task.deploy)))


def stopped_early(task):
    """Stopped on the last fifth of the environments, and then refitted on all."""
    environments = task.train["environment"].unique().sort()
    late = task.train["environment"].is_in(
        environments[-max(len(environments) // 5, 1) :].implode()
    )
    early, later = task.train.filter(~late), task.train.filter(late)
    if task.classes is not None:
        later = later.filter(pl.col("target").is_in(early["target"].implode()))
    trial = task.lightgbm(n_estimators=2000).fit(
        task.for_peers(early),
        task.target(early),
        eval_set=[(task.for_peers(later), task.target(later))],
        callbacks=[lgb.early_stopping(20, verbose=False)],
    )
    model = task.lightgbm(task.train, n_estimators=trial.best_iteration_)
    return judged(task, task.predictions(model, task.for_peers(task.deploy)))


def catboost(task):
    import catboost

    def plain(table):
        return task.features(table).with_columns(pl.col(pl.String).fill_null("")).to_pandas()

    family = catboost.CatBoostRegressor if task.classes is None else catboost.CatBoostClassifier
    many_classes = task.classes is not None and len(task.classes) > 5
    options = {"iterations": 200} if many_classes else {}
    model = family(thread_count=1, verbose=False, allow_writing_files=False, **options)
    model.fit(plain(task.train), task.target(task.train), cat_features=list(task.categories))
    return judged(task, task.predictions(model, plain(task.deploy)))


def log_loss_of_all_classes(X, y, estimator, *_):
    """FLAML's own log loss fails when its validation rows lack a class."""
    return log_loss(y, estimator.predict_proba(X), labels=estimator.classes_), {}


def flaml(task, seconds):
    from flaml import AutoML

    train = task.train.sort("environment", maintain_order=True)
    options = {"split_type": "time"}
    if not task.in_time:
        count = min(5, train["environment"].n_unique())
        groups = train["environment"].rank("dense").to_numpy()
        options = {"split_type": "group", "groups": groups, "n_splits": count, "eval_method": "cv"}
    model = AutoML()
    model.fit(
        task.for_peers(train),
        task.target(train),
        task=task.kind,
        metric="mse" if task.classes is None else log_loss_of_all_classes,
        # Its budget is in wall time, of which a busy machine gives one process only a share.
        time_budget=seconds * max(1.0, os.getloadavg()[0] / os.cpu_count()),
        n_jobs=1,
        verbose=0,
        **options,
    )
    return judged(task, task.predictions(model, task.for_peers(task.deploy)))


def ablation(task):
    """The risk of blends that lack some of the parts."""
    family = sp.RobustAutoRegressor if task.classes is None else sp.RobustAutoClassifier
    X, y = task.features(task.train), task.train["target"]
    shuffled = task.predictions(family("kl:0").fit(X, y), task.deploy)
    rows = Rows.checked(X, y, **{"time" if task.in_time else "groups": task.train["environment"]})
    problem = set_up(family(), rows).task
    scheduler = Scheduler(problem, Portfolio.of(problem, "auto", None, robust=False), 1)
    tried, _ = scheduler.validate()
    later = Features(task.deploy, problem.encoding)
    deployed = [member.predictions(later) for member in scheduler.refit(tried, problem.rows)]
    held_out = [problem.predictions(t.result.trial, t.result.validation.folds) for t in tried]

    def blends(kept):
        names = [tried[i].name for i in kept]
        found = combine(problem, [held_out[i] for i in kept], names, against_shift=False)
        return [mix([deployed[i] for i in kept], blend.weights) for blend in found]

    unaware = [i for i, t in enumerate(tried) if not any(word in t.name for word in AWARE)]
    every = blends(range(len(tried)))
    variants = {
        "A plain blend: shuffled rows, and no environments": shuffled,
        "Validated on whole environments": blends(unaware)[0],
        "With the learners that use environments, and weights for the mean": every[0],
        "The same, with weights for the worst case": every[-1],
        "The best single learner in validation": deployed[
            np.argmin(list(map(problem.risk, held_out)))
        ],
    }
    if task.classes is not None:
        for name in list(variants)[1:]:
            table = np.zeros((len(task.deploy), len(task.classes)))
            table[:, problem.data.classes] = variants[name]
            variants[name] = table
    return {name: judged(task, predictions)["risk"] for name, predictions in variants.items()}


def run(task):
    def kept(name, compute, *arguments):
        return remembered("real-shift", f"{task.name}-{name}", partial(compute, task, *arguments))

    own = kept("fit", ours)
    return {
        "fit": own,
        "LightGBM": kept("lightgbm", lightgbm),
        "LightGBM stopped early": kept("stopped", stopped_early),
        "CatBoost": kept("catboost", catboost),
        "FLAML": kept("flaml", flaml, max(own["seconds"], LEAST_FLAML_SECONDS)),
        "ablation": kept("ablation", ablation),
    }


def publish_risks(results):
    methods = ("fit", *PEERS)
    ratios = np.array(
        [[r[m]["risk"] / r["LightGBM"]["risk"] for m in methods] for r in results.values()]
    )
    rows = [
        [name, *(f"{ratio:.2f}" for ratio in line), f"{each['fit']['seconds']:.1f}"]
        for (name, each), line in zip(results.items(), ratios, strict=True)
    ]
    classifiers = [each for each in results.values() if each["fit"]["error"] is not None]
    errors = {
        m: np.mean([each[m]["error"] for each in classifiers]) for m in (*methods, "LightGBM")
    }
    rows += [
        ["**Geometric mean**", *(f"**{geometric_mean(column):.3f}**" for column in ratios.T), ""],
        ["Worst task", *(f"{worst:.2f}" for worst in ratios.max(axis=0)), ""],
        ["Mean error rate", *(f"{errors[method]:.1%}" for method in methods), ""],
    ]
    note = (
        "Brier score or squared error in deployment, over that of default LightGBM, whose mean "
        f"error rate on the {len(classifiers)} classifications is {errors['LightGBM']:.1%}."
    )
    publish("real-shift", ["Task", "`fit`", *PEERS, "CPU seconds of `fit`"], rows, note=note)


def publish_ablation(results):
    risks = [
        each["ablation"] | {"`fit`, which keeps the better weights": each["fit"]["risk"]}
        for each in results.values()
    ]
    scales = [each["LightGBM"]["risk"] for each in results.values()]
    rows = []
    for name in risks[0]:
        ratios = np.array([each[name] for each in risks]) / scales
        rows.append([name, f"{geometric_mean(ratios):.3f}", f"{ratios.max():.2f}"])
    header = ["Model", "Geometric mean", "Worst task"]
    publish("real-shift-ablation", header, rows, note="Risk over that of default LightGBM.")


def publish_forecasts(results):
    rows = []
    for label, in_time in (("Unseen domains", False), ("Later periods within the horizon", True)):
        fits = [r["fit"] for r in results.values() if (r["fit"]["horizon"] is not None) == in_time]
        given = [fit for fit in fits if fit["upper"] is not None]
        pairs = [
            (f["upper"], risk) for f in given for risk in f["environment_risks"][: f["horizon"]]
        ]
        upper, risks = np.transpose(pairs)
        by_task = [
            np.mean(np.array(f["environment_risks"][: f["horizon"]]) <= f["upper"]) for f in given
        ]
        ratio = np.median(upper / np.maximum(risks, 1e-12))
        shares = f"{np.mean(risks <= upper):.0%}", f"{np.mean(by_task):.0%}"
        rows.append([label, f"{len(given)} of {len(fits)}", len(risks), *shares, f"{ratio:.2f}"])
    header = ["Environments", "Tasks with a forecast", "Count", "Held", "Held, mean over tasks"]
    note = "The upper figure is meant to hold in 90% of environments."
    publish("real-shift-forecast", [*header, "Median upper ÷ risk"], rows, note=note)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    results = {task.name: run(task) for task in tasks(options.folder)}
    publish_risks(results)
    publish_ablation(results)
    publish_forecasts(results)


if __name__ == "__main__":
    main()
