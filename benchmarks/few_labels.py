"""The monitor on a model's own figures, and what can be said and done before labels arrive.

Usage: OMP_NUM_THREADS=1 python benchmarks/few_labels.py DATA_FOLDER
The data folder holds real-shift/. A stopped run resumes.
"""

import sys
import warnings
from functools import partial

import numpy as np
from harness import publish, remembered
from real_shift_data import geometric_mean, tasks

import shiftproof as sp
from shiftproof._monitor.reference import as_reference
from shiftproof._monitor.sequential import resume

BATCHES, ROWS = 200, 100
STREAMS, LOOKS = 200, 1000
BANK_FITS = {
    "Shuffled rows": {"drop": "environment"},
    "`--group job`": {"drop": "environment", "group": "job"},
    "`--time`": {"time": "environment"},
    "`--group` month `--cv group`": {"group": "environment", "cv": "group"},
    "`--learner boosting --time`": {"time": "environment", "learner": "boosting"},
    "`--learner linear --time`": {"time": "environment", "learner": "linear"},
}


def split(task):
    """Four fifths of the training rows, and a random fifth that no model sees."""
    aside = np.random.default_rng(0).random(len(task.train)) < 0.2
    return task.train.filter(~aside), task.train.filter(aside)


def batches(task, model, table):
    """The shares of random batches that alarm, and that are said to have changed."""
    rng = np.random.default_rng(0)
    reference = as_reference(model)
    y, predicted = task.target(table), model.predict(table)
    draws = rng.integers(len(y), size=(BATCHES, ROWS))
    results = [sp.monitor(reference, y[rows], predicted[rows]) for rows in draws]
    changed = [each.periods["groups_changed"][0] for each in results]
    return np.mean([each.breached for each in results]), np.mean(changed)


def bank(task, options):
    train, aside = split(task)
    model = sp.fit_table(train, target="target", **options).model
    late_error = np.mean(model.predict(task.deploy) != task.target(task.deploy))
    late_alarms, _ = batches(task, model, task.deploy)
    return [as_reference(model).limit, *batches(task, model, aside), late_error, late_alarms]


def errors(rng, size, look, rise_at=LOOKS):
    return 1.0 * (rng.random(size) < (0.4 if look >= rise_at else 0.1))


STREAM_CASES = {
    "Errors at 10%, unchanged": errors,
    "Squared normal errors, unchanged": lambda rng, size, _: rng.normal(size=size) ** 2,
    "Squares of Student's t(3), unchanged": lambda rng, size, _: rng.standard_t(3, size) ** 2,
    "Errors rise from 10% to 40% at once": partial(errors, rise_at=0),
    "Errors rise from 10% to 40% after 5,000 rows": partial(errors, rise_at=500),
}


def streams(draw):
    """The rows until each stream fires, if it does. Each has its own reference of 1,000 rows."""
    rng = np.random.default_rng(0)
    needed = []
    for _ in range(STREAMS):
        reference = as_reference(sp.audit(losses=draw(rng, 1000, -1), shift="kl:0"))
        test = resume(True, reference, 0.95)
        while not test.fired and test.looks < LOOKS:
            test = test.after(draw(rng, 10, test.looks), None, None)
        needed.append(test.rows if test.fired else None)
    return needed


def without_labels(task):
    """The risk in deployment and its estimates, and LightGBM's gain from importance weights."""
    train, aside = split(task)
    result = sp.fit_table(train, target="target", task=task.kind, **task.flags)
    model = result.model
    X, new_X = (each[list(model.feature_names_in_)] for each in (aside, task.deploy))
    y, predicted = task.target(task.deploy), model.predict(new_X)
    figures = {
        "truth": np.mean((predicted - y) ** 2 if task.classes is None else predicted != y),
        "validation": model.report_.ordinary_risk,
        "alarms": [batches(task, model, table)[0] for table in (aside, task.deploy)],
    }
    for method in ("confidence", "importance"):
        try:
            found = sp.estimate_risk(model, X, task.target(aside), new_X, method=method)
        except sp.InputError:  # the new rows are unlike the old ones
            figures |= {method: np.nan, "old rows": figures.get("old rows", np.nan)}
        else:
            figures |= {method: found.risk, "old rows": found.old_risk}
    weights = sp.importance_weights(task.features(task.train), task.features(task.deploy)).weights
    peers, labels = task.for_peers(task.train), task.target(task.train)
    trees = (task.lightgbm().fit(peers, labels, sample_weight=each) for each in (weights, None))
    scores = (task.predictions(each, task.for_peers(task.deploy)) for each in trees)
    weighted, plain = (task.losses(each, task.deploy).mean() for each in scores)
    return figures | {"weighted": weighted / plain}


def publish_estimates(results):
    methods = ("validation", "old rows", "confidence", "importance")
    ratios = np.array([[each[m] / each["truth"] for m in methods] for each in results.values()])
    trained = np.array([each["weighted"] for each in results.values()])
    misses = np.exp(np.abs(np.log(ratios[~np.isnan(ratios).any(axis=1)])))
    rows = [
        [name, *("refused" if np.isnan(x) else f"{x:.2f}" for x in line), f"{gain:.2f}"]
        for name, line, gain in zip(results, ratios, trained, strict=True)
    ]
    closer = [f"{np.sum(each < misses[:, 0])} of {len(misses)}" for each in misses.T[1:]]
    rows += [
        ["**Typical factor off**", *(f"**{geometric_mean(each):.2f}**" for each in misses.T), ""],
        ["Largest factor off", *(f"{each.max():.1f}" for each in misses.T), ""],
        ["Closer than validation", "", *closer, ""],
    ]
    header = ["Task", "Validation", "Old rows", "Confidence", "Importance", "Weighted training"]
    note = (
        f"Weighted training has a geometric mean of {geometric_mean(trained):.2f}, "
        f"and helps on {np.sum(trained < 1)} of {len(trained)} tasks."
    )
    publish("without_labels", header, rows, note=note)

    rows = [
        [name, f"{each['truth'] / each['validation']:.2f}", *(f"{x:.1%}" for x in each["alarms"])]
        for name, each in results.items()
    ]
    header = ["Task", "Deployed ÷ validated risk", "Alarms, unshifted", "Alarms, deployed"]
    publish("monitor_tasks", header, rows, note=f"{BATCHES} batches of {ROWS} rows.")


def publish_bank(task):
    rows = []
    for number, (name, options) in enumerate(BANK_FITS.items()):
        figures = remembered("few-labels", f"bank-{number}", partial(bank, task, options))
        rows.append([name, *(f"{each:.1%}" for each in figures)])
    header = ["Fitted with", "Limit", "Unshifted: alarms", "Unshifted: said to have changed"]
    header += ["Late months: error", "Late months: alarms"]
    publish("monitor_bank", header, rows, note=f"{BATCHES} batches of {ROWS} rows.")


def publish_streams():
    rows = []
    for number, (case, draw) in enumerate(STREAM_CASES.items()):
        found = remembered("few-labels", f"streams-{number}", partial(streams, draw))
        fired = [each for each in found if each is not None]
        needed = "" if "unchanged" in case else f"{np.median(fired):,.0f}"
        rows.append([case, f"{len(fired) / len(found):.1%}", needed])
    note = f"{STREAMS} streams of up to {LOOKS:,} looks at 10 rows each."
    publish(
        "monitor_sequential", ["Stream", "Ever fired", "Median rows until then"], rows, note=note
    )


def main(folder):
    warnings.simplefilter("ignore", sp.ShiftproofWarning)
    every = {task.name: task for task in tasks(folder)}
    publish_bank(every["bank_marketing"])
    publish_streams()
    publish_estimates(
        {
            name: remembered("few-labels", name, partial(without_labels, task))
            for name, task in every.items()
        }
    )


if __name__ == "__main__":
    main(sys.argv[1])
