"""Small simulated stand-ins for the reader's own files, which the manual's commands name."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl

import shiftproof as sp

QUICK = {"learner": "linear", "alpha": 0.01, "folds": 2}


def customers(seed, year=2024, n_rows=240):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n_rows)
    score = 1 / (1 + np.exp(-2 * x))
    return pl.DataFrame(
        {
            "day": np.datetime64(f"{year}-03-01") + np.arange(n_rows) * 120 // n_rows,
            "region": rng.choice(["north", "south"], n_rows),
            "x": x,
            "score": score,
            "guess": (score > 0.5).astype(int),
            "y": rng.binomial(1, score),
        }
    )


def counts(seed, n_rows=240):
    rng = np.random.default_rng(seed)
    x, years = rng.normal(size=n_rows), rng.uniform(0.5, 2, n_rows)
    return pl.DataFrame({"x": x, "years": years, "y": rng.poisson(5 * years * np.exp(x / 2))})


def readme():
    days = np.datetime64("2012-01-01") + np.arange(240)
    rentals = counts(0).select("x", rentals="y", date=days)
    rentals[:192].write_csv("past.csv")
    rentals[192:].write_csv("labelled.csv")
    rentals[192:].drop("rentals").write_csv("next.csv")


def churn():
    for seed, name in enumerate(["train", "test", "march", "today"]):
        customers(seed).select("region", "x", "y").write_csv(f"{name}.csv")
    customers(4).select("region", "x").write_csv("unlabelled.csv")
    customers(5).with_columns(churned="y").write_csv("scored.csv")
    sp.fit_table("train.csv", target="y", group="region", output="churn.model", **QUICK)


def command_line():
    for seed, colour in enumerate(["red", "white"]):
        counts(seed, 60).select("x", quality="y").write_csv(f"winequality-{colour}.csv")
    columns = ["age", "sex", "bmi", "bp", *(f"s{number}" for number in range(1, 7))]
    new = pl.DataFrame(np.ones((3, 10)), columns).with_row_index("patient")
    new.write_excel("new.xlsx")
    Path("new.csv.gz").write_bytes(gzip.compress(new.write_csv().encode()))
    Path("claims").mkdir()
    claims = customers(0).select("region", "x", fraud="y", claim=pl.int_range(240))
    claims.write_parquet("claims/0.parquet")


def comparing():
    for seed, name in enumerate(["january", "june"]):
        customers(seed).select("x", job="region").write_csv(f"{name}.csv")
    for year in (2023, 2024):
        customers(year, year).select("day", "x").write_csv(f"{year}.csv")


def models():
    for seed, name in enumerate(["policies", "later"]):
        counts(seed).rename({"y": "claims"}).write_csv(f"{name}.csv")
    counts(2).drop("y").write_csv("renewals.csv")


WRITERS = {
    "README.md": readme,
    "auditing.md": churn,
    "command-line.md": command_line,
    "comparing.md": comparing,
    "models.md": models,
    "monitoring.md": churn,
}
