"""Public tables with natural groups, as tasks. The group column is not a feature."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl
from paper_data import Task

ADULT = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex "
    "capital-gain capital-loss hours-per-week native-country income"
)


def adult_by_race(folder):
    """Income above $50,000."""
    text = _read(folder, "adult.data.gz").strip().replace(b", ", b",")
    table = pl.read_csv(text, has_header=False, new_columns=ADULT.split(), null_values="?")
    return _task(table, table["income"] == ">50K", "race", drop=["income"])


def bank_by_job(folder):
    """Subscription to a deposit. The call's duration is known only afterwards."""
    text = _read(folder, "bank-additional-full.csv.gz")
    table = pl.read_csv(text, separator=";", infer_schema_length=None)
    return _task(table, table["y"] == "yes", "job", drop=["y", "duration"])


def bike_by_season(folder):
    """Rentals per hour."""
    table = pl.read_csv(_read(folder, "bike-sharing-hour.csv.gz"), infer_schema_length=None)
    drop = ["cnt", "casual", "registered", "instant", "dteday"]
    return _task(table, table["cnt"].cast(pl.Float64), "season", drop=drop)


def wine_by_colour(folder):
    """The tasters' score."""
    table = pl.concat(
        pl.read_csv(_read(folder, f"winequality-{colour}.csv"), separator=";", infer_schema=False)
        .cast(pl.Float64)
        .with_columns(colour=pl.lit(colour))
        for colour in ("red", "white")
    )
    return _task(table, table["quality"], "colour", drop=["quality"])


def _read(folder, name):
    data = (Path(folder) / name).read_bytes()
    return gzip.decompress(data) if name.endswith(".gz") else data


def _task(table, target, group, *, drop):
    codes = np.unique(table[group].to_numpy(), return_inverse=True)[1]
    y = target.cast(pl.Int64) if target.dtype == pl.Boolean else target
    return Task(table.drop(group, *drop), y.to_numpy(), codes)
