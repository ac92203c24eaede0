"""A model's life with labels one period late: updates, replay, forecasts, intervals and alarms.

Usage: OMP_NUM_THREADS=1 python benchmarks/life.py DATA_FOLDER [--inside]
With --inside, the last training periods stand in for deployment. A stopped run resumes.
"""

import argparse
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from after_deployment import our_coverage
from harness import publish, remembered
from real_shift_data import geometric_mean, tasks

import shiftproof as sp
from shiftproof._commands.table_model import as_table_model
from shiftproof._commands.update import labelled, rows_for
from shiftproof._monitor.monitor import coverage_of, monitor_batch
from shiftproof._monitor.reference import as_reference
from shiftproof._replay.policies import Life, Policy
from shiftproof._replay.walk import SharedRefits
from shiftproof._tables.options import ReadOptions

POLICIES = [Policy("never"), Policy("update"), Policy("alarm"), Policy("refit")]
BATCHES, BATCH_ROWS = 30, 500
DOUBLED, UNSHIFTED = 2.0, 1.1


def inside(task):
    periods = task.train["environment"].unique().sort()
    is_early = pl.col("environment") < periods[round(0.6 * len(periods))]
    return replace(task, train=task.train.filter(is_early), deploy=task.train.filter(~is_early))


def one_period(task):
    """The mean length of a period, as a delay."""
    if not task.has_dates:
        return 1
    starts = task.train.group_by("environment").agg(pl.col("date").min())["date"].sort()
    return f"{starts.diff().median().days}d"


def risk_of(task, model, table):
    return float(task.losses(task.predictions(model, table), table).mean())


def lives_of(task, model, policies):
    """Each policy's figures in the deployed periods, from the first that an update can reach."""
    table = pl.concat([task.train, task.deploy])
    if task.classes is not None:
        table = table.filter(pl.col("target").is_in(model.classes_.tolist()))
    period = table["environment"].rank("dense").to_numpy().astype(int) - 1
    first = task.train["environment"].n_unique()
    predictor = as_table_model(model)
    rows = rows_for(predictor, *labelled(predictor, table, None, ReadOptions()), None, None)
    lives = [Life(policy, model, period < first) for policy in policies]
    refits, baseline = SharedRefits(), []
    for now in range(first + 2, period.max() + 1):
        known, served = period < now - 1, table.filter(period == now)
        for life in lives:
            before = life.model
            life.serve(str(now), rows, known, period == now - 2, period == now, refits)
            figures = life.periods[-1]
            figures["risk"] = figures["without"] = risk_of(task, life.model, served)
            if life.policy.name in ("update", "refit"):
                figures["without"] = risk_of(task, before, served)
            if task.classes is None and life.policy.name in ("never", "update"):
                figures["score"] = float(our_coverage(task, life.model, served)[1])
        trees = task.lightgbm(table.filter(known))
        predictions = task.predictions(trees, task.for_peers(served))
        baseline.append(
            {"rows": len(served), "risk": float(task.losses(predictions, served).mean())}
        )
    return {life.policy.name: life.periods for life in lives} | {"baseline": baseline}


def alarms_of(task, model):
    """For each deployed period, its risk over the validated one and how often a batch fires."""
    reference, rng = as_reference(model), np.random.default_rng(0)
    found = []
    for _, table in task.deploy.sort("environment").group_by("environment", maintain_order=True):
        y, predicted = task.target(table), model.predict(table)
        risk = np.mean((predicted - y) ** 2 if task.classes is None else predicted != y)
        covered = coverage_of(model, table, y)
        fired = []
        for _ in range(BATCHES * (len(table) >= BATCH_ROWS)):
            rows = rng.choice(len(table), BATCH_ROWS, replace=False)
            none = dict.fromkeys(["sample_group", "sample_weight", "sample_unit"])
            result = monitor_batch(
                reference, y[rows], predicted[rows], covered=covered[rows], confidence=0.95, **none
            )
            fired.append(result.breached)
        ratio = risk / model.report_.ordinary_risk
        found.append({"risk": risk, "ratio": ratio, "fired": np.mean(fired) if fired else None})
    return found


def recommended(task):
    start = time.process_time()
    options = task.flags | {"task": task.kind, "delay": one_period(task)}
    result = sp.replay(task.train, target="target", **options)
    seconds = time.process_time() - start
    return {
        "name": result.recommended,
        "seconds": seconds,
        "tried": result.policies["name"].to_list(),
    }


def deployed(task, tried):
    start = time.process_time()
    model = task.fit(delay=one_period(task)).model
    seconds = time.process_time() - start
    calendars = [Policy("refit", int(name.split()[-1])) for name in tried if "every" in name]
    return {
        "seconds": seconds,
        "sets": task.classes is not None,
        "lives": lives_of(task, model, POLICIES + calendars),
        "alarms": alarms_of(task, model),
        "forecast": model.forecast_.by_distance,
    }


def pooled(periods, name="risk"):
    weights = [each["rows"] for each in periods]
    return float(np.average([each[name] for each in periods], weights=weights))


def gains(periods):
    """The mean gain that the updates promised for their period, and the real one."""
    steps = [each for each in periods if each["action"]]
    promised = sum(each["expected_gain"] * each["without"] for each in steps)
    total = sum(each["without"] for each in steps)
    return promised / total, 1 - sum(each["risk"] for each in steps) / total


def publish_updates(results):
    rows, figures = [], []
    for name, each in results.items():
        risks = {policy: pooled(periods) for policy, periods in each["lives"].items()}
        best = min(risk for policy, risk in risks.items() if policy != "baseline")
        chosen = each["replay"]["name"]
        ratios = [
            risks["refit"] / risks["baseline"],
            *(risks[p] / risks["never"] for p in ("refit", "update")),
        ]
        figures.append([*ratios, risks[chosen] / best])
        promises = ["{:.0%} / {:.0%}".format(*gains(each["lives"][p])) for p in ("refit", "update")]
        rows.append([name, *(f"{x:.2f}" for x in figures[-1]), *promises, chosen])
    columns = np.transpose(figures)
    means = [
        np.mean([gains(r["lives"][p]) for r in results.values()], 0) for p in ("refit", "update")
    ]
    promises = ["{:.1%} / {:.1%}".format(*each) for each in means]
    rows.append(["**Mean**", *(f"**{geometric_mean(x):.3f}**" for x in columns), *promises, ""])
    rows.append(["Worst task", *(f"{x.max():.3f}" for x in columns), "", "", ""])
    header = ["Task", "`--old` ÷ baseline", "`--old` ÷ left alone", "`update` ÷ left alone"]
    header += ["Recommended ÷ best", "Promised / real, `--old`", "Promised / real", "Recommended"]
    costs = [each["replay"]["seconds"] / each["seconds"] for each in results.values()]
    note = f"A replay cost {np.median(costs):.1f} fits at the median, and {max(costs):.1f} at most."
    publish("life-updates", header, rows, note=note)


def publish_promises(results):
    pairs = [
        (upper, period["risk"])
        for each in results.values()
        for (_, upper), period in zip(each["forecast"], each["alarms"][1:], strict=False)
    ]
    upper, risks = np.transpose(pairs)
    rows = [
        [
            "The forecast's upper figure held",
            f"in {np.mean(risks <= upper):.0%} of {len(risks)} periods",
        ],
        ["Its median over the risk", f"{np.median(upper / np.maximum(risks, 1e-12)):.2f}"],
    ]
    for policy, label in (("never", "left alone"), ("update", "updated"), ("refit", "refitted")):
        for sets, noun in ((False, "intervals"), (True, "sets")):
            lives = [each["lives"] for each in results.values() if each["sets"] == sets]
            shares = [pooled(each[policy], "coverage") for each in lives]
            figures = f"{np.mean(shares):.1%} on average, and {min(shares):.1%} at least"
            rows.append([f"Coverage of 90% {noun}, {label}", figures])
    periods = [p for each in results.values() for p in each["alarms"] if p["fired"] is not None]
    for label, chosen in (
        ("at least doubled", [each for each in periods if each["ratio"] >= DOUBLED]),
        ("rose by a tenth at most", [each for each in periods if each["ratio"] <= UNSHIFTED]),
    ):
        share = np.mean([each["fired"] for each in chosen])
        rows.append([f"Alarms where the risk {label}", f"{share:.1%}, over {len(chosen)} periods"])
    note = (
        f"Alarms are on {BATCHES} batches of {BATCH_ROWS} rows from each period that has so many."
    )
    publish("life-promises", ["Promise", "Measured"], rows, note=note)


def shocks(seed):
    """Monthly shocks that pass before their labels arrive."""
    rng = np.random.default_rng(seed)
    month, (x, noise) = np.arange(4800) // 200, rng.normal(size=(2, 4800))
    return pl.DataFrame({"month": month, "x": x, "y": 2 * x + rng.normal(size=24)[month] + noise})


def on_shocks(seed):
    return sp.replay(shocks(seed), target="y", time="month", delay=1).recommended


def cost_of_replay(task):
    """The CPU seconds of a replay that serves 24 periods, over those of one fit."""
    start = time.process_time()
    task.fit()
    middle = time.process_time()
    sp.replay(task.train, target="target", task=task.kind, every=48, **task.flags)
    return (time.process_time() - middle) / (middle - start)


def publish_replays(every):
    names = [remembered("life", f"shocks-{seed}", partial(on_shocks, seed)) for seed in range(10)]
    rows = [["`never` is recommended on passing shocks", f"{names.count('never')} of {len(names)}"]]
    for name in ("victoria_load", "food_inspections"):
        cost = remembered("life", f"cost-{name}", partial(cost_of_replay, every[name]))
        rows.append([f"24 periods of {name}, in fits", f"{cost:.1f}"])
    publish("life-replay", ["Replay", "Measured"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--inside", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", sp.ShiftproofWarning)
    kinds = ("real-shift", "raw-tables")
    every = {t.name: t for kind in kinds for t in tasks(options.folder, kind) if t.in_time}
    results = {}
    for name, given in every.items():
        task, part = (inside(given), "life-inside") if options.inside else (given, "life")
        replay = remembered(part, f"{name}-replay", partial(recommended, task))
        life = remembered(part, name, partial(deployed, task, replay["tried"]))
        results[name] = life | {"replay": replay}
    publish_updates(results)
    publish_promises(results)
    publish_replays(every)


if __name__ == "__main__":
    main()
