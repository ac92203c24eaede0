"""`fit` against its peers on data that really changed, with an ablation and its forecasts.

Usage: OMP_NUM_THREADS=1 python benchmarks/real_shift.py DATA_FOLDER [real-shift|raw-tables]
The data folder holds both kinds of task. Run raw_peers.py first. A stopped run resumes.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from unittest import mock

import lightgbm as lgb
import numpy as np
import polars as pl
from harness import publish, remembered
from raw_peers import PEERS
from real_shift_data import geometric_mean, tasks

from shiftproof._estimators.encoding import Features
from shiftproof._fit.choice import Chooser
from shiftproof._fit.combine import combine
from shiftproof._model.blend import mix

KINDS = {"real-shift": "18 cleaned tasks", "raw-tables": "14 raw tables"}
# The members that each line of the ablation lacks have one of these words in their names.
PARTS = {
    "Without the additive member and the trees on it": ("additive",),
    "Without the trees on histories": ("histories",),
    "Without the series member and the trees on it": ("series",),
    "Without trends": ("trend",),
    "Without linear and kernel members": ("linear", "kernel"),
    "Without plain LightGBM": ("LightGBM",),
}
RARE_COST = 5


def risk_of(task, predictions):
    return float(task.losses(predictions, task.deploy).mean())


def decision_losses(task, model):
    """Each deployed row's squared error, or whether its decision was wrong."""
    decisions, y = model.predict(task.deploy), task.target(task.deploy)
    return (decisions - y) ** 2 if task.classes is None else 1.0 * (decisions != y)


def ours(task):
    with mock.patch.object(Chooser, "choose", autospec=True, side_effect=Chooser.choose) as spy:
        start = time.process_time()
        result = task.fit()
        seconds = time.process_time() - start
    losses = decision_losses(task, result.model)
    by_environment = pl.DataFrame({"environment": task.deploy["environment"], "loss": losses})
    risks = by_environment.group_by("environment").mean().sort("environment")["loss"].to_list()
    return {
        "risk": risk_of(task, task.predictions(result.model, task.deploy)),
        "decisions": float(losses.mean()),
        "error": float(losses.std() / np.sqrt(len(losses))),
        "seconds": seconds,
        "upper": result.forecast.upper,
        "by_distance": [upper for _, upper in result.forecast.by_distance],
        "horizon": result.forecast.horizon,
        "environment_risks": risks,
        "reads_words": bool(result.model.model_.blend.encoding.words),
        "members": without_members(task, spy.call_args.args[0]),
    }


def without_members(task, chooser):
    """The risk of blends that lack some of the learners that one fit validated."""
    problem, tried = chooser.task, chooser.tried[:-1]
    later = Features(task.deploy, problem.encoding)

    def deployed(each):
        predictions = np.maximum(each.refitted(problem.rows).predictions(later), problem.floor)
        if task.classes is None:
            return predictions
        table = np.zeros((len(task.deploy), len(task.classes)))
        table[:, problem.data.classes] = predictions
        return table

    def blend(kept):
        found = combine(problem, kept, against_shift=False)
        weights = min(reversed(found), key=lambda each: problem.risk(each.predictions)).weights
        pairs = [(deployed(each), w) for each, w in zip(kept, weights, strict=True) if w]
        return risk_of(task, mix(*zip(*pairs, strict=True)))

    risks = {
        name: blend([each for each in tried if not any(w in each.learner.name for w in words)])
        for name, words in PARTS.items()
    }
    best = min(tried, key=lambda each: each.risk)
    return risks | {"The best single learner in validation": blend([best])}


def without_words(task):
    with mock.patch("shiftproof._estimators.encoding.learn_words", return_value=None):
        return risk_of(task, task.predictions(task.fit().model, task.deploy))


def without_time(task):
    dropped = ["environment", "date"] if task.has_dates else "environment"
    return risk_of(task, task.predictions(task.fit(drop=dropped).model, task.deploy))


def unguarded(task):
    return float(decision_losses(task, task.fit(shift="kl:0").model).mean())


def with_costs(task):
    """The validated mean cost over that of the best constant, if missing the rare class is dear."""
    rare = int(np.bincount(task.target(task.train)).argmin())
    report = task.fit(cost={rare: RARE_COST}).report
    return report.ordinary_risk / report.constant.ordinary_risk


def lightgbm(task):
    start = time.process_time()
    model = task.lightgbm(task.train)
    seconds = time.process_time() - start
    risk = risk_of(task, task.predictions(model, task.for_peers(task.deploy)))
    return {"risk": risk, "seconds": seconds}


def given_the_period(task):
    def features(table):
        frame = task.for_peers(table)
        return frame.assign(period=table["environment"].to_numpy()) if task.in_time else frame

    model = task.lightgbm().fit(features(task.train), task.target(task.train))
    return {"risk": risk_of(task, task.predictions(model, features(task.deploy)))}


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
        eval_X=task.for_peers(later),
        eval_y=task.target(later),
        callbacks=[lgb.early_stopping(20, verbose=False)],
    )
    model = task.lightgbm(task.train, n_estimators=trial.best_iteration_)
    return {"risk": risk_of(task, task.predictions(model, task.for_peers(task.deploy)))}


def run(task, kind):
    def kept(name, compute, peer=False):
        return remembered(kind, f"{task.name}-{name}", partial(compute, task), peer=peer)

    own = kept("fit", ours)
    peers = {"LightGBM": lightgbm, "LightGBM stopped early": stopped_early}
    peers |= PEERS if kind == "raw-tables" else {"LightGBM given the period": given_the_period}
    codings = {
        "Without words": kept("words", without_words) if own["reads_words"] else own["risk"],
        "With the time dropped": kept("time", without_time) if task.in_time else own["risk"],
    }
    is_binary = task.classes is not None and len(task.classes) == 2
    return {
        "fit": own,
        "peers": {name: kept(name, compute, peer=True) for name, compute in peers.items()},
        "ablation": {"`fit`": own["risk"]} | own["members"] | codings,
        "unguarded": kept("unguarded", unguarded),
        "costs": kept("costs", with_costs) if is_binary else None,
    }


def publish_risks(kind, results):
    baselines = [each["peers"]["LightGBM"] for each in results.values()]
    risks = [{"`fit`": each["fit"]} | each["peers"] for each in results.values()]
    methods = [name for name in risks[0] if name != "LightGBM"]
    ratios = np.array([[each[name]["risk"] for name in methods] for each in risks])
    ratios /= np.array([[each["risk"]] for each in baselines])
    seconds = np.array([each["fit"]["seconds"] for each in results.values()])
    times = seconds / [each["seconds"] for each in baselines]
    rows = [
        [name, *(f"{ratio:.2f}" for ratio in line), f"{own:.0f}", f"{ratio:.0f}"]
        for name, line, own, ratio in zip(results, ratios, seconds, times, strict=True)
    ]
    means = [f"**{geometric_mean(column):.3f}**" for column in ratios.T]
    rows.append(["**Geometric mean**", *means, "", f"{geometric_mean(times):.0f}"])
    rows.append(["Worst task", *(f"{worst:.2f}" for worst in ratios.max(axis=0)), "", ""])
    note = "Brier score or squared error in deployment, over that of the baseline."
    if "AutoGluon" in methods:
        wins = np.sum(ratios[:, 0] < ratios[:, methods.index("AutoGluon")])
        note += f" `fit` is ahead of AutoGluon on {wins} of the {len(ratios)}."
    header = ["Task", *methods, "CPU seconds of `fit`", "In baseline fits"]
    publish(kind, header, rows, note=note)


def publish_ablation(by_kind):
    rows = {}
    for results in by_kind.values():
        scales = [each["peers"]["LightGBM"]["risk"] for each in results.values()]
        risks = [each["ablation"] for each in results.values()]
        for name in risks[0]:
            ratios = np.array([each[name] for each in risks]) / scales
            rows.setdefault(name, []).append(f"{geometric_mean(ratios):.3f} ({ratios.max():.2f})")
    note = "Risk over that of the baseline: the geometric mean, and in brackets the worst task."
    table = [[name, *cells] for name, cells in rows.items()]
    publish("real-shift-ablation", ["Model", *KINDS.values()], table, note=note)


def publish_decisions(results):
    fits = [(each["fit"], each["unguarded"]) for each in results.values()]
    excess = np.array([(fit["decisions"] - plain) / fit["error"] for fit, plain in fits])
    costs = [each["costs"] for each in results.values() if each["costs"] is not None]
    rows = [
        ["Decisions equal to those of `--shift kl:0`", f"{np.sum(excess == 0)} of {len(excess)}"],
        ["Better than those", np.sum(excess < 0)],
        ["Worse by over two standard errors", np.sum(excess > 2)],
        ["Validated cost over a constant's, at most", f"{max(costs):.3f} on {len(costs)} tasks"],
    ]
    note = f"The last line is for two classes, where missing the rare one costs {RARE_COST}."
    publish("real-shift-decisions", ["With no `--shift`", "Tasks"], rows, note=note)


def publish_forecasts(results):
    def pairs_of(fit):
        uppers = fit["by_distance"] or [fit["upper"]] * len(fit["environment_risks"])
        return list(zip(uppers, fit["environment_risks"], strict=False))

    rows = []
    for label, in_time in (("Unseen domains", False), ("Later periods within the horizon", True)):
        fits = [r["fit"] for r in results.values() if (r["fit"]["horizon"] is not None) == in_time]
        given = [fit for fit in fits if fit["upper"] is not None]
        upper, risks = np.transpose([pair for fit in given for pair in pairs_of(fit)])
        by_task = [np.mean([risk <= limit for limit, risk in pairs_of(fit)]) for fit in given]
        ratio = np.median(upper / np.maximum(risks, 1e-12))
        shares = f"{np.mean(risks <= upper):.0%}", f"{np.mean(by_task):.0%}"
        rows.append([label, f"{len(given)} of {len(fits)}", len(risks), *shares, f"{ratio:.2f}"])
    header = ["Environments", "Tasks with a forecast", "Count", "Held", "Held, mean over tasks"]
    note = "The upper figure is meant to hold in 90% of environments."
    publish("real-shift-forecast", [*header, "Median upper ÷ risk"], rows, note=note)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("kind", nargs="?", choices=KINDS)
    options = parser.parse_args()
    by_kind = {}
    for kind in [options.kind] if options.kind else KINDS:
        by_kind[kind] = {task.name: run(task, kind) for task in tasks(options.folder, kind)}
        publish_risks(kind, by_kind[kind])
    if options.kind is None:
        results = by_kind["real-shift"] | by_kind["raw-tables"]
        publish_ablation(by_kind)
        publish_decisions(results)
        publish_forecasts(results)


if __name__ == "__main__":
    main()
