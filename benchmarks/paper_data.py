"""The structural paper's datasets, tasks and splits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedShuffleSplit

SMALL = ["blood", "diabetes", "fourclass", "german", "satimage", "splice", "svmguide3"]
LARGE = ["20news", "adult", "cod-rna", "ijcnn1", "letter", "mnist", "nomao", "phishing", "shuttle"]
SUBCATEGORY = ["20news", "letter", "mnist", "satimage", "shuttle"]

# The assignments of sub-categories that give the paper's figures for plain fits.
POSITIVE = {
    "letter": list("ABEJKLMPQTWXY"),
    "mnist": [1, 3, 5, 7, 9],
    "satimage": ["red soil", "grey soil", "vegetation stubble"],
    "shuttle": ["Rad.Flow", "Fpv.Open", "Bpv.Close"],
}


@dataclass(frozen=True)
class Task:
    """Features as published, classes, and the groups that shift (the classes or finer)."""

    X: np.ndarray
    y: np.ndarray
    group: np.ndarray

    def splits(self):
        """Stratified halves as (train, test): 50 for sets under 5,000 rows, otherwise 3."""
        count = 50 if len(self.y) < 5000 else 3
        splitter = StratifiedShuffleSplit(count, test_size=0.5, random_state=0)
        return list(splitter.split(self.X, self.group))


def load(folder, name, *, shift="class"):
    """Read ``folder/name.parquet`` as the task of a "class" or "subcategory" shift."""
    table = pl.read_parquet(Path(folder) / f"{name}.parquet")
    X = np.ascontiguousarray(table.drop("label").to_numpy(), dtype=np.float64)
    label = table["label"]
    if shift == "class":
        target = label
    elif name == "20news":
        target = label.str.split(".").list.first()
    else:
        target = label.is_in(POSITIVE[name])
    y, group = (np.unique(column.to_numpy(), return_inverse=True)[1] for column in (target, label))
    return Task(X, y, group)
