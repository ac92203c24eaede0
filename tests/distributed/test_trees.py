"""Boosting and the automatic estimators choose on a sample, and train on all partitions."""

import os
import signal
import threading

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import Ridge

import shiftproof as sp
from shiftproof._cluster import team
from shiftproof._estimators import spread
from shiftproof._estimators.boosting import stages

FEATURES = ["a", "b", "shop"]
# Without random split points, the trees do not depend on which machine tries which feature.
EXACT = {"lightgbm_params": {"extra_trees": False}, "num_leaves": 6, "n_estimators": 12}


def table(n, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    frame["shop"] = rng.choice(list("uvw"), n)
    frame["site"] = rng.choice(list("pq"), n, p=[0.8, 0.2])
    frame["day"] = np.datetime64("2024-01-01") + rng.integers(360, size=n)
    frame["truth"] = np.sin(2 * frame.a) + frame.b + (frame.shop == "u")
    frame["amount"] = frame.truth + rng.normal(size=n)
    frame["visits"] = rng.poisson(np.exp(frame.truth / 2))
    frame["paid"] = np.where(rng.random(n) < expit(2 * frame.truth), "yes", "no")
    frame["grade"] = np.digitize(frame.amount, [0, 1.5])
    return frame


# Sorted, so that no partition, and no worker's share, is like the whole.
FRAME = table(6000, 0).sort_values(["site", "amount"], ignore_index=True)
NEW = table(2000, 1)


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(spread, "SAMPLE_ROWS", 400)


@pytest.fixture
def in_stages(monkeypatch):
    """Too little memory for the rows. The list counts the stages."""
    monkeypatch.setattr(stages, "worker_room", lambda: 3e5)
    calls = []
    monkeypatch.setattr(stages, "run_together", lambda *x: calls.append(x) or team.run_together(*x))
    return calls


def fit(model, frame, target, **labels):
    labels = {name: frame[column] for name, column in labels.items()}
    return clone(model).fit(frame[FEATURES], frame[target], **labels)


def partitions(count=6):
    return dd.from_pandas(FRAME, count)


def error(model):
    return np.mean((model.predict(NEW[FEATURES]) - NEW.truth) ** 2)


@pytest.mark.usefixtures("in_process")
def test_stages_learn_as_much_as_all_rows_in_memory(in_stages, tmp_path):
    model = sp.RobustBoostingRegressor("kl:0", num_leaves=6)
    found = fit(model, partitions(), "amount")
    assert len(in_stages) > 2
    assert "of the 6,000 rows" in found.notes_[0]
    assert error(found) < 1.5 * error(fit(model, FRAME, "amount"))
    assert error(found) < 0.5 * error(fit(model, FRAME.sample(400, random_state=0), "amount"))
    sp.save(found, tmp_path / "model")
    assert sp.load(tmp_path / "model").notes_ == found.notes_
    lazy = sp.load(tmp_path / "model").predict(partitions()[FEATURES])
    assert_allclose(lazy.compute(), found.predict(FRAME[FEATURES]))
    scores = (found.score(frame[FEATURES], frame.amount) for frame in (FRAME, partitions()))
    assert next(scores) == pytest.approx(next(scores))


@pytest.mark.usefixtures("in_process")
def test_every_row_trains_once_with_its_weight(in_stages):
    X = da.from_array(np.arange(6000.0)[:, None], (1000, 1))
    sp.RobustBoostingRegressor(**EXACT).fit(X, X[:, 0] % 7, X[:, 0] % 3)
    slices = [part.compute() for _, parts, *_ in in_stages for part in parts.parts]
    rows = np.concatenate([each.X[:, 0] for each in slices])
    assert_array_equal(np.sort(rows), np.flatnonzero(np.arange(6000) % 3))
    assert_array_equal(np.concatenate([each.targets[0].weights for each in slices]), rows % 3)


@pytest.mark.usefixtures("in_process")
def test_the_sample_keeps_a_rare_class_and_the_mix():
    X = da.from_array(np.arange(6000.0)[:, None], (1000, 1))
    model = sp.RobustBoostingClassifier()
    _, rows = spread.sample_collections(model, X, X[:, 0] >= 5990, None, None, {})
    assert rows.y.sum() == 10
    assert np.average(rows.y, weights=rows.sample_weight) == pytest.approx(10 / 6000, rel=0.15)


@pytest.mark.usefixtures("in_process")
def test_one_impossible_target_is_found_among_all_rows():
    X = da.from_array(np.arange(6000.0)[:, None], (1000, 1))
    with pytest.raises(sp.InputError, match="poisson"):
        sp.RobustBoostingRegressor(loss="poisson").fit(X, X[:, 0] - 1)


@pytest.mark.usefixtures("in_process")
def test_a_small_table_gives_the_model_of_memory_whatever_categories_partitions_know():
    small = FRAME[::20].assign(shop=np.arange(300) // 60)
    found, local = (
        fit(sp.RobustBoostingRegressor(**EXACT), frame.astype({"shop": "category"}), "amount")
        for frame in (dd.from_pandas(small, 3), small)
    )
    assert found.categories_ == local.categories_
    assert found.notes_ == ()
    assert_allclose(found.predict(small[FEATURES]), local.predict(small[FEATURES]))


@pytest.mark.usefixtures("in_process", "in_stages")
def test_sparse_partitions_and_several_classes():
    dense = FRAME[["a", "b"]].to_numpy()
    X = da.from_array(dense, (2000, 2)).map_blocks(sparse.csr_matrix)
    model = sp.RobustBoostingClassifier(**EXACT)
    found, local = (clone(model).fit(each, FRAME.grade.to_numpy()) for each in (X, dense))
    new = NEW[["a", "b"]].to_numpy()
    assert found.score(new, NEW.grade) == pytest.approx(local.score(new, NEW.grade), abs=0.03)


@pytest.mark.usefixtures("in_process", "in_stages")
def test_the_blend_follows_a_trend_and_gives_lazy_intervals():
    def growing(frame):
        return frame.assign(amount=frame.amount + frame.day.dt.day_of_year / 60)

    found = fit(sp.RobustAutoRegressor(), dd.from_pandas(growing(FRAME), 3), "amount", time="day")
    assert found.notes_[0] in found.report_.notes
    assert "of the 6,000 rows" in found.notes_[0]
    residuals = found.predict(NEW[FEATURES]) - NEW.truth
    assert 6 < residuals.mean() < 7.2  # between the year's end and a fifth of a year later
    assert residuals.var() < 0.04  # the sample alone would leave twice that
    bounds = found.predict_interval(dd.from_pandas(NEW, 2)[FEATURES], 0.8).compute()
    assert_allclose(bounds, found.predict_interval(NEW[FEATURES], 0.8))


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sp.RobustAutoRegressor(time_limit=5), "time_limit"),
        (sp.RobustAutoRegressor(learners=[Ridge()]), "own learners"),
        (sp.RobustAutoRegressor(cv="time"), "is no time"),
        (sp.RobustAutoRegressor("mmd:0.1"), "all rows in memory"),
        (sp.RobustBoostingRegressor(cv=[([0], [1])]), "cv names rows"),
        (sp.RobustBoostingRegressor(lightgbm_params={"linear_trees": True}), "linear_tree"),
        (sp.RobustBoostingRegressor(n_estimators=2), "n_estimators=2 is too few"),
    ],
)
def test_what_cannot_work_is_refused(in_stages, model, message):
    with pytest.raises(sp.InputError, match=message):
        fit(model, partitions(), "amount")


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (sp.RobustBoostingClassifier(**EXACT), "paid"),
        (sp.RobustBoostingRegressor(loss="absolute_error", **EXACT), "amount"),
        (sp.RobustBoostingRegressor(loss="poisson", by="sample", **EXACT), "visits"),
    ],
)
def test_two_workers_grow_the_trees_of_one_machine(workers, model, target):
    alone = fit(model, partitions(2), target, sample_group="site")
    with Client(workers):
        together = fit(model, partitions(2), target, sample_group="site")
    method = "decision_function" if target == "paid" else "predict"
    assert_allclose(*(getattr(x, method)(NEW[FEATURES]) for x in (together, alone)), atol=1e-5)
    assert "127.0.0.1" not in together.booster_.model_to_string()


def test_a_worker_that_dies_inside_lightgbm_costs_only_time(workers, monkeypatch, tmp_path):
    def grow_or_die(teammate, *arguments):
        """The second worker takes part in the sums before a tree, but not in growing it."""
        total = teammate.total

        def last_total(values):
            result = total(values)
            if not (tmp_path / "died").exists() and teammate.rank and teammate.step == 5:
                (tmp_path / "died").touch()
                threading.Event().wait(0.3)
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        teammate.total = last_total
        return stages._grow(teammate, *arguments)

    model = sp.RobustBoostingRegressor(**EXACT)
    alone = fit(model, partitions(2), "amount")
    monkeypatch.setattr(stages, "run_together", lambda _, *x: team.run_together(grow_or_die, *x))
    monkeypatch.setattr(team, "_GRACE", 0.5)
    with Client(workers):
        together = fit(model, partitions(2), "amount")
    assert (tmp_path / "died").exists()
    assert_allclose(together.predict(NEW[FEATURES]), alone.predict(NEW[FEATURES]), atol=1e-5)
