"""Small tables with every kind of column, and models in which every learner has a say."""

from functools import cache
from unittest import mock

import numpy as np
import polars as pl

import shiftproof as sp

COLOURS = ["red", "green", "blue", "grün", "écru", "black", "white", "pink"]
THINGS = ["hat", "shoe", "scarf", "coat", "size 42", "sock", "belt", "glove"]
NAMES = ["amounts", "changes", "two classes", "three classes", "shuffled", "numbered periods"]


def shops(n_rows, seed=0, start=0, days=500):
    """The features, and a score that rises with the debt overall but falls with it in places."""
    rng = np.random.default_rng(seed)
    day = start + np.sort(rng.integers(days, size=n_rows))
    hour = rng.integers(4, size=n_rows) * 6
    shop, till = rng.integers(8, size=n_rows), rng.integers(5, size=n_rows)
    debt, visits = rng.normal(size=n_rows), rng.integers(6, size=n_rows)
    colour, thing = rng.integers(8, size=(2, n_rows))
    first = np.datetime64("2022-01-01", "ms")
    X = pl.DataFrame(
        {
            "date": first + (24 * day + hour).astype("timedelta64[h]"),
            "shop": [f"Café {'ABCDEFGH'[each]}" for each in shop],
            "till": 10 * till,
            "debt": np.where(rng.random(n_rows) < 0.1, np.nan, debt),
            "visits": visits,
            "member": rng.random(n_rows) < 0.3,
            "opened": np.datetime64("2015-01-01") + rng.integers(2000, size=n_rows),
            "note": [f"{COLOURS[c]} {THINGS[t]}" for c, t in zip(colour, thing, strict=True)],
            "same": 1.0,
        }
    )
    X = X.with_columns(
        pl.when(pl.Series(rng.random(n_rows) > 0.05)).then(pl.col("shop", "opened", "note"))
    )
    levels = np.random.default_rng(0).normal(size=(8, 5))[shop, till] + shop % 2
    wiggles = debt + np.sin(4 * debt) - 0.3 * visits + 0.8 * (visits == 3)
    return X, levels + wiggles + (colour == 3) + day / 100 + rng.normal(0, 0.3, n_rows)


def task(name, n_rows, **table):
    """The features and the target of one of the `NAMES`."""
    X, score = shops(n_rows, **table)
    if name == "shuffled":
        return X.drop("note", "date"), score > 3
    if name == "numbered periods":
        return X.with_columns(pl.col("date").dt.epoch("d") // 50 - 380), score
    targets = {
        "amounts": np.exp(score / 3),
        "changes": score - 3,
        "two classes": np.where(score > 3, "yes", "no"),
        "three classes": np.digitize(score, [2, 4]),
    }
    return X, targets[name]


def _equal_weights(risks, *_):
    return np.full(risks.forms.shape[1], 1 / risks.forms.shape[1])


@cache
def fitted(name, **signs):
    """A model with all learners, so that none escapes a test by getting no weight."""
    X, y = task(name, 700)
    options = {"monotonic_cst": signs or None, "cv": 2}
    if "class" in name or name == "shuffled":
        model = sp.RobustAutoClassifier(cost={"yes": 3} if name == "two classes" else None)
    else:
        model = sp.RobustAutoRegressor(holidays="US" if name == "amounts" else None)
    with mock.patch("shiftproof._fit.combine.blend_weights", _equal_weights):
        return model.set_params(**options).fit(X, y, time="date" if "date" in X else None)


@cache
def updated(name, **signs):
    """That model after an update on rows where the debt acts the other way."""
    X, y = task(name, 400, seed=1, start=500, days=60)
    if name in ("changes", "shuffled"):  # the correction is then confined to these shops
        is_few = X["shop"].is_in(["Café A", "Café B", "Café C"]).fill_null(False)
        X, y = X.filter(is_few), y[is_few.to_numpy()]
    return sp.update(fitted(name, **signs), X.with_columns(-2 * pl.col("debt")), y)


def new_rows(name, n_rows=60):
    """Rows of the past and the future, with gaps, unseen levels and other spellings."""
    X, _ = task(name, n_rows, seed=2, start=300, days=500)
    row = pl.int_range(n_rows)

    def sometimes(column, every, value):
        return pl.when(row % every == 0).then(value).otherwise(column).alias(column)

    X = X.with_columns(
        sometimes("shop", 7, pl.lit("New shop")),
        sometimes("till", 11, 7),
        sometimes("visits", 9, None),
        sometimes("debt", 13, 1e6),
    )
    X = X.with_columns(sometimes("shop", 5, pl.lit(" CAFÉ  b")), sometimes("debt", 17, np.inf))
    if "note" in X:
        X = X.with_columns(sometimes("note", 4, pl.lit("GRÜN hat, Hat and 42 umbrellas")))
    return X


def outputs(model, X):
    """The predicted values, or the probabilities."""
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
