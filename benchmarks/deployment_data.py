"""Four real deployments, in which the rows that a model meets differ from those it learned on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.model_selection import GroupKFold
from table_data import bank_by_job, bike_by_season, wine_by_colour

import shiftproof as sp


@dataclass(frozen=True)
class Deployment:
    """``cv`` is the validation that matches ``splits``. Rows of one cluster are not independent."""

    X: pl.DataFrame
    y: np.ndarray
    group: np.ndarray
    splits: list
    cv: str
    cluster: np.ndarray
    classification: bool = False
    scale: float = 1.0


def bank(folder):
    """Train on the first four fifths of the calls, and meet the last."""
    task = bank_by_job(folder)
    split = np.split(np.arange(len(task.y)), [len(task.y) * 4 // 5])
    months = sp.periods(task.X["month"])
    return Deployment(task.X, task.y, task.group, [split], "time", months, True, 100)


def bike(folder):
    """Train on 2011, and meet 2012."""
    task = bike_by_season(folder)
    year, month = task.X["yr"].to_numpy(), task.X["mnth"].to_numpy()
    split = np.flatnonzero(year == 0), np.flatnonzero(year == 1)
    return Deployment(task.X.drop("yr"), task.y, task.group, [split], "time", month)


def communities(folder):
    """Meet each state after training on four fifths of the others."""
    path = Path(folder) / "communities.data.gz"
    table = pl.read_csv(path, has_header=False, null_values="?", infer_schema_length=None)
    state, y = table[:, 0].to_numpy(), table[:, -1].to_numpy()
    splits = list(GroupKFold(5).split(y, groups=state))
    return Deployment(table[:, 5:-1], y, state, splits, "group", state, scale=1000)


def wine(folder):
    """Train on the white wines and 250 red ones, and meet the other reds."""
    task = wine_by_colour(folder)
    test = np.random.default_rng(0).permutation(np.flatnonzero(task.group == 0))[250:]
    rows = np.arange(len(task.y))
    return Deployment(task.X, task.y, task.group, [(np.setdiff1d(rows, test), test)], "rows", rows)
