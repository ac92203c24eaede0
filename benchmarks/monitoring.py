"""The monitor's false alarms, two real backtests, and the class mix of unlabelled data.

Usage: python benchmarks/monitoring.py TABLES_FOLDER
"""

import sys
import warnings

import numpy as np
import polars as pl
from harness import publish
from sklearn.pipeline import make_pipeline
from table_data import adult_by_race, bank_by_job, bike_by_season

import shiftproof as sp
from shiftproof._monitor.class_mix import estimate_class_mix

REPEATS = 300


def alarm_rate(shift, risks, n_reference, n_batch, rise=0.0):
    """Each repeat draws a new reference and a new batch."""
    rng = np.random.default_rng(0)

    def draw(n, extra):
        group = rng.integers(len(risks), size=n)
        return {"losses": rng.random(n) < risks[group] + extra, "sample_group": group}

    references = (sp.audit(**draw(n_reference, 0.0), shift=shift) for _ in range(REPEATS))
    return np.mean([sp.monitor(each, **draw(n_batch, rise)).breached for each in references])


def alarms():
    tied, untied = np.full(10, 0.2), np.linspace(0.05, 0.35, 10)
    cases = [
        ("No shift; tied risks, `kl:0`", "kl:0", tied, 0.0),
        ("No shift; tied risks, `kl:0.5`", "kl:0.5", tied, 0.0),
        ("No shift; risks 5% to 35%, `kl:0.5`", "kl:0.5", untied, 0.0),
        ("Every group 10 points worse; tied risks, `kl:0.5`", "kl:0.5", tied, 0.1),
    ]
    sizes = [(5000, 250), (5000, 25_000), (250, 25_000)]
    rows = [
        [name, *(f"{alarm_rate(shift, risks, *size, rise):.1%}" for size in sizes)]
        for name, shift, risks, rise in cases
    ]
    header = ["Alarms", *(f"Reference {a:,}, batch {b:,}" for a, b in sizes)]
    publish("monitor_alarms", header, rows, note=f"Ten groups, {REPEATS} repeats.")


def plain_trees(task, early, *, classification):
    """Fit on half of the early rows. Return the model and the other half."""
    train, held_out = np.array_split(np.random.default_rng(0).permutation(np.flatnonzero(early)), 2)
    kind = sp.RobustBoostingClassifier if classification else sp.RobustBoostingRegressor
    options = {"tune_offsets": False, "loss": "log_loss"} if classification else {}
    model = kind(shift="kl:0", training="plain", random_state=0, **options)
    model = make_pipeline(sp.TableEncoder(output="trees", warn=False), model)
    return model.fit(task.X[train], task.y[train]), held_out


def backtest(name, task, model, held_out, period, late, **options):
    rows, scale = np.flatnonzero(late), 100 if options["loss"] == "zero_one" else 1
    predicted = model.predict(task.X)
    promise = sp.audit(
        task.y[held_out], predicted[held_out], sample_group=task.group[held_out], **options
    )
    periods = sp.backtest(
        task.y[rows],
        predicted[rows],
        period[rows],
        sample_group=task.group[rows],
        reference=promise,
    ).periods
    mix, within = (
        np.average(periods[k], weights=periods["rows"]) for k in ("mix_effect", "within_effect")
    )
    figures = promise.ordinary_risk, promise.worst_case_risk
    figures += periods["risk"].min(), periods["risk"].max(), mix, within
    counts = (periods["verdict"] == "breached").sum(), periods["mix_allowed"].sum()
    return [
        name,
        *(f"{scale * x:,.1f}" for x in figures),
        *(f"{n} of {len(periods)}" for n in counts),
    ]


def simulated_mixes(task):
    """Resample held-out rows to a known share of positives."""
    rng = np.random.default_rng(0)
    model, held_out = plain_trees(task, np.ones(len(task.y)), classification=True)
    scores = model.predict_proba(task.X)
    for share in (0.05, 0.24, 0.5, 0.8):
        errors = []
        for _ in range(20):
            old, pool = np.array_split(rng.permutation(held_out), 2)
            chances = np.where(
                task.y[pool], share / task.y[pool].sum(), (1 - share) / (1 - task.y[pool]).sum()
            )
            new = rng.choice(pool, 5000, p=chances)
            found = estimate_class_mix(task.y[old], scores[old], scores[new])
            errors += (
                [100 * abs(found.estimated[1] - task.y[new].mean())] if found.explained else []
            )
        answer = f"off by {np.mean(errors):.1f} points on average, {max(errors):.1f} at most"
        yield f"Adult, resampled to {share:.0%} positive", f"{20 - len(errors)} of 20", answer


def late_months(task, model, held_out, month, late):
    scores = model.predict_proba(task.X)
    for name, features in (("scores only", False), ("scores and features", True)):
        answers, months = [], np.unique(month[late])
        for rows in (np.flatnonzero(month == each) for each in months):
            tables = {"X": task.X[held_out], "new_X": task.X[rows]} if features else {}
            found = estimate_class_mix(task.y[held_out], scores[held_out], scores[rows], **tables)
            if found.explained:
                answers.append(f"{found.estimated[1]:.0%} for a true {task.y[rows].mean():.0%}")
        refused = f"{len(months) - len(answers)} of {len(months)}"
        yield f"Bank, late months, {name}", refused, "; ".join(answers) or "none given"


def main(folder):
    warnings.simplefilter("ignore", sp.ShiftproofWarning)
    bank, bike = bank_by_job(folder), bike_by_season(folder)
    month = sp.periods(bank.X["month"])
    late = month >= np.unique(month)[-16]
    early = *plain_trees(bank, ~late, classification=True), month, late
    year = bike.X.select(pl.col("yr") + 2011).to_series().to_numpy()
    first_year = *plain_trees(bike, year == 2011, classification=False), year, year == 2012
    rows = [
        backtest("Bank by job, error %", bank, *early, by="group", loss="zero_one"),
        backtest("Bank by job and class, error %", bank, *early, loss="zero_one"),
        backtest("Bike by season, MSE", bike, *first_year, loss="squared_error"),
    ]
    header = ["Backtest", "Reference", "Promised", "Best period", "Worst period"]
    publish("backtests", [*header, "Mix", "Within", "Breached", "Mix inside radius"], rows)
    rows = [*simulated_mixes(adult_by_race(folder)), *late_months(bank, *early)]
    publish("class_mix", ["Unlabelled rows", "Refused", "Estimates"], rows)
    alarms()


if __name__ == "__main__":
    main(sys.argv[1])
