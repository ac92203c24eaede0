"""The tasks whose data really changed, and default LightGBM as the yardstick."""

from dataclasses import dataclass
from pathlib import Path

import lightgbm as lgb
import numpy as np
import polars as pl


@dataclass(frozen=True)
class Task:
    """Rows of the training environments, and of those that the model is deployed in."""

    name: str
    in_time: bool
    classes: np.ndarray | None
    train: pl.DataFrame
    deploy: pl.DataFrame
    categories: dict

    def features(self, table):
        return table.drop("target", "environment")

    @property
    def has_dates(self):
        return "date" in self.train.columns

    def with_calendar(self, table):
        """The features, with what a modeller makes of the dates in five minutes."""
        features = self.features(table)
        if self.has_dates:
            date = pl.col("date").cast(pl.Datetime).dt
            parts = {"month": date.month(), "weekday": date.weekday(), "day": date.day()}
            parts |= {"day of year": date.ordinal_day(), "hour": date.hour()}
            features = features.with_columns(**{f"date {name}": x for name, x in parts.items()})
        dates = pl.selectors.date() | pl.selectors.datetime()
        return features.with_columns(dates.dt.epoch("s") / 86_400)

    def for_peers(self, table):
        """A pandas frame whose text columns have the categories of the training rows."""
        frame = (
            self.with_calendar(table).with_columns(pl.col(pl.Boolean).cast(pl.Float64)).to_pandas()
        )
        for name, known in self.categories.items():
            frame[name] = frame[name].astype("category").cat.set_categories(known)
        return frame

    def target(self, table):
        """Numbers, or codes into the classes."""
        y = table["target"].to_numpy()
        return y.astype(float) if self.classes is None else y

    def predictions(self, model, X):
        """Values, or a probability for each class."""
        if self.classes is None:
            return model.predict(X)
        table = np.zeros((len(X), len(self.classes)))
        table[:, model.classes_] = model.predict_proba(X)
        return table

    def losses(self, predictions, table):
        """Each row's squared error or Brier score."""
        y = self.target(table)
        if self.classes is None:
            return (predictions - y) ** 2
        return ((predictions - np.eye(len(self.classes))[y]) ** 2).sum(axis=1)

    def lightgbm(self, table=None, **options):
        family = lgb.LGBMRegressor if self.classes is None else lgb.LGBMClassifier
        model = family(verbosity=-1, n_jobs=1, **options)
        return model if table is None else model.fit(self.for_peers(table), self.target(table))

    @property
    def flags(self):
        """The options of ``fit`` that name the environments."""
        if self.has_dates:
            return {"time": "date", "drop": "environment"}
        return {"time": "environment"} if self.in_time else {"group": "environment", "cv": "group"}

    @property
    def kind(self):
        return "regression" if self.classes is None else "classification"

    def fit(self, **options):
        import shiftproof as sp  # the peers run where this is not installed

        return sp.fit_table(self.train, target="target", task=self.kind, **self.flags | options)


def tasks(folder, kind="real-shift"):
    """The tasks of "real-shift" or "raw-tables" in the folder, with classes coded 0, 1, …"""
    folder = Path(folder) / kind
    for entry in pl.read_csv(folder / "index.csv").iter_rows(named=True):
        table = pl.read_parquet(folder / f"{entry['task']}.parquet")
        table = table.with_columns(pl.col(pl.Categorical).cast(pl.String))
        classes = None
        if entry["kind"] in ("binary", "multiclass"):
            table = table.with_columns(pl.col("target").rank("dense").cast(pl.Int64) - 1)
            classes = np.arange(table["target"].n_unique())
        train, deploy = (table.filter(split=part).drop("split") for part in ("train", "deploy"))
        text = train.drop("environment").select(pl.col(pl.String))
        categories = {column.name: column.drop_nulls().unique().sort().to_list() for column in text}
        yield Task(entry["task"], entry["shift"] == "time", classes, train, deploy, categories)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))
