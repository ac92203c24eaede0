"""Labels that must do no harm to a model that knows no time."""

import numpy as np
import polars as pl
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

import shiftproof as sp


def homes(rows, seed, level=0.0, towns=("Ely", "Rye", "Wells")):
    rng = np.random.default_rng(seed)
    size, age, noise = rng.normal(size=(3, rows))
    table = pl.DataFrame({"size": size, "age": age, "town": rng.choice(towns, rows)})
    return table.with_columns(price=50 + 3 * size + level + noise)


def risk(model, table):
    return float(((model.predict(table) - table["price"].to_numpy()) ** 2).mean())


PAST, LATER = homes(600, 0), homes(2000, 1)


@pytest.fixture(scope="module")
def model():
    return sp.fit_table(PAST, target="price", learner="linear").model


def test_training_rows_and_earlier_batches_are_recognised(model):
    first, second = homes(100, 2, level=3), homes(100, 3, level=3)
    once = sp.update_table(model, pl.concat([PAST, first]))
    assert once.update_.rows == 100
    assert sp.update_table(once, first.reverse()).update_.rows == 0
    assert sp.update_table(once, pl.concat([second, first, PAST])).update_.rows == 100


@pytest.mark.parametrize("wild", [5_000.0, 0.0, -700.0])
def test_one_wild_label_is_left_out(model, wild):
    few = homes(40, 4)
    few[7, "price"] = wild
    better = sp.update(model, few.drop("price"), few["price"])
    assert risk(better, LATER) < 1.1
    assert "far from all others" in better.update_.notes[0]


def test_labels_of_one_town_correct_only_that_town(model):
    better = sp.update_table(model, homes(50, 5, level=5, towns=["Rye"]))
    assert risk(better, homes(500, 6, level=5, towns=["Rye"])) < 1.3
    others = LATER.filter(pl.col("town") != "Rye")
    assert (better.predict(others) == model.predict(others)).all()


def test_labels_of_one_class_are_taken_to_be_selected():
    X, y = PAST[["size"]], PAST["price"] > 52
    model = LogisticRegression().fit(X, y)
    same = sp.update(model, X[:40], np.ones(40, bool))
    np.testing.assert_allclose(same.predict_proba(X), model.predict_proba(X), atol=1e-4)
    assert "selected" in same.update_.notes[0]


def test_chained_updates_stay_small_and_right(model):
    for seed in range(8):
        table = homes(300, 10 + seed)
        table = table.with_columns(pl.col("price") + 2 * (seed + 1) * pl.col("age"))
        model = sp.update_table(model, table)
    assert len(model.model_.corrections) <= 3
    assert risk(model, LATER.with_columns(pl.col("price") + 16 * pl.col("age"))) < 1.5


def test_a_few_labels_keep_the_limit_and_the_intervals(model):
    better = sp.update_table(model, homes(6, 7))
    worse = homes(300, 8).with_columns(pl.col("price") + 1.2 * pl.col("age"))
    assert sp.monitor(better, worse["price"], X=worse).periods["verdict"][0] == "breached"
    widths = [np.diff(each.predict_interval(LATER)).mean() for each in (model, better)]
    assert widths[1] == pytest.approx(widths[0], rel=0.05)


@pytest.mark.parametrize(
    "wrapper",
    [
        FixedThresholdClassifier(LogisticRegression(), threshold=0.1),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.9, pos_label=0),
        FixedThresholdClassifier(
            LogisticRegression(), threshold=-2.0, response_method="decision_function"
        ),
        TunedThresholdClassifierCV(LogisticRegression()),
    ],
)
def test_a_threshold_is_kept(wrapper):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 1))
    y = 1 * (X[:, 0] - 2.5 + rng.logistic(size=2400) > 0)
    before = wrapper.fit(X[:2000], y[:2000]).predict(X)
    assert before.mean() > 0.2
    assert np.mean(sp.update(wrapper, X[2000:], y[2000:]).predict(X) == before) > 0.9


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner, X, y: FrozenEstimator(inner.fit(X, y)),
        lambda inner, X, y: TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp).fit(
            X, y
        ),
    ],
)
def test_a_wrapped_quantile_stays_one(wrap):
    X, y = LATER[["size"]].to_numpy(), LATER["price"].to_numpy()
    model = wrap(QuantileRegressor(quantile=0.1, alpha=0), X[:300], y[:300])
    better = sp.update(model, X[300:600], y[300:600] + 4)
    assert np.mean(y + 4 < better.predict(X)) == pytest.approx(0.1, abs=0.05)


def test_a_few_rows_without_an_event_keep_most_of_a_rare_rate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1))
    model = sp.RobustAutoRegressor(loss="poisson", learners="linear").fit(
        X, rng.poisson(0.03, 2000)
    )
    assert sp.update(model, X[:30], np.zeros(30)).predict(X).mean() > 0.015
