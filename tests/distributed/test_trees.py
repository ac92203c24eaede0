"""Boosting and the automatic estimators choose on a sample, and train on all partitions."""

import os
import signal
import threading
from contextlib import contextmanager

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from scipy.stats import ks_1samp, uniform
from sklearn.base import clone
from sklearn.linear_model import Ridge

import shiftproof as sp
from shiftproof._cluster import spread
from shiftproof._estimators.boosting import shards
from shiftproof._estimators.boosting.growth import Growth

FEATURES = ["a", "b", "shop"]
SMALL = {"num_leaves": 6, "n_estimators": 12}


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
def little_memory(monkeypatch):
    """Room for about a quarter of the rows."""
    monkeypatch.setattr(shards, "worker_room", lambda: 3.4e5)


@pytest.fixture
def in_shards(monkeypatch, little_memory):
    """The features and the targets on which each shard's trees grew, in this process."""
    until, calls = Growth.until, []

    def recording(self, end, data, rows):
        calls.append((data.data, rows))
        return until(self, end, data, rows)

    monkeypatch.setattr(Growth, "until", recording)
    return calls


def fit(model, frame, target, **labels):
    labels = {name: frame[column] for name, column in labels.items()}
    return clone(model).fit(frame[FEATURES], frame[target], **labels)


def partitions(count=6):
    return dd.from_pandas(FRAME, count)


def error(model):
    return np.mean((model.predict(NEW[FEATURES]) - NEW.truth) ** 2)


@pytest.mark.usefixtures("in_process")
def test_shards_learn_as_much_as_all_rows_in_memory(in_shards, tmp_path):
    model = sp.RobustBoostingRegressor("kl:0", num_leaves=6)
    found = fit(model, partitions(), "amount")
    assert len(in_shards) > 2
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
def test_every_row_trains_once_with_its_weight(in_shards):
    X = da.from_array(np.arange(6000.0)[:, None], (1000, 1))
    sp.RobustBoostingRegressor(**SMALL).fit(X, 1 + X[:, 0] % 7, X[:, 0] % 3)
    assert len(in_shards) > 1
    seen = np.concatenate([features[:, 0] for features, _ in in_shards])
    assert_array_equal(np.sort(seen), np.flatnonzero(np.arange(6000) % 3))
    for features, rows in in_shards:
        weights = features[:, 0] % 3
        assert_allclose(rows.weights, weights / weights.mean())


@pytest.mark.usefixtures("in_process")
def test_each_shard_of_a_sorted_table_is_a_fair_mix(in_shards, monkeypatch):
    monkeypatch.setattr(shards, "worker_room", lambda: 1e5)
    position = np.arange(6000.0)
    # The second class fills one partition, and the third is rarer than there are shards.
    y = np.digitize(position, [5890, 5990])
    sp.RobustBoostingClassifier(num_leaves=6).fit(da.from_array(position[:, None], (100, 1)), y)
    assert len(in_shards) > 16
    for features, rows in in_shards:
        assert len(features) < 1.5 * 6000 / len(in_shards)
        shares = np.bincount(rows.target, rows.weights) / rows.weights.sum()
        assert_allclose(shares, np.bincount(y) / 6000)
        assert set(position[y == 2]) <= set(features[:, 0])
        assert ks_1samp(np.setdiff1d(features, position[y > 0]), uniform(0, 5890).cdf)[0] < 0.07


@pytest.mark.usefixtures("in_process", "in_shards")
def test_a_signal_that_the_sample_never_saw_is_learned():
    X = np.column_stack([FRAME.a, FRAME.b, np.zeros(6000)])
    y = 20 + FRAME.a.to_numpy() + FRAME.b.to_numpy()
    model = sp.RobustBoostingRegressor("kl:0")
    _, sample = spread.sample_collections(model, da.from_array(X, (1000, 3)), y, None, None, {})
    unseen = np.flatnonzero(~np.isin(X[:, 0], sample.X[:, 0]))
    flagged = np.random.default_rng(0).choice(unseen, 90, replace=False)
    X[flagged, 2] = 1
    y[flagged] += 3
    model.fit(da.from_array(X, (1000, 3)), y)
    off, on = (model.predict(NEW[["a", "b"]].assign(flag=flag).to_numpy()) for flag in (0, 1))
    assert np.mean(on - off) == pytest.approx(3, abs=0.3)


@pytest.mark.usefixtures("in_process", "in_shards")
def test_a_rare_class_in_one_partition_is_not_forgotten():
    X = FRAME[["a", "b"]].to_numpy(copy=True)
    y = (X[:, 0] > 0).astype(int)
    X[:8, 1], y[:8] = np.linspace(6, 7, 8), 2
    model = sp.RobustBoostingClassifier().fit(da.from_array(X, (1000, 2)), y)
    assert_array_equal(model.predict([[-1, 0], [1, 0], [-1, 6.5]]), [0, 1, 2])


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
        fit(sp.RobustBoostingRegressor(**SMALL), frame.astype({"shop": "category"}), "amount")
        for frame in (dd.from_pandas(small, 3), small)
    )
    assert found.categories_ == local.categories_
    assert found.notes_ == ()
    assert_allclose(found.predict(small[FEATURES]), local.predict(small[FEATURES]))


@pytest.mark.usefixtures("in_process", "in_shards")
def test_sparse_partitions_and_several_classes():
    dense = FRAME[["a", "b"]].to_numpy()
    X = da.from_array(dense, (2000, 2)).map_blocks(sparse.csr_matrix)
    model = sp.RobustBoostingClassifier(**SMALL)
    found, local = (clone(model).fit(each, FRAME.grade.to_numpy()) for each in (X, dense))
    new = NEW[["a", "b"]].to_numpy()
    assert found.score(new, NEW.grade) == pytest.approx(local.score(new, NEW.grade), abs=0.03)


@pytest.mark.usefixtures("in_process", "in_shards")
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
        (sp.RobustBoostingRegressor(n_estimators=2), "n_estimators=2 is too few"),
    ],
)
def test_what_cannot_work_is_refused(in_shards, model, message):
    with pytest.raises(sp.InputError, match=message):
        fit(model, partitions(), "amount")


@pytest.mark.usefixtures("in_process", "in_shards")
def test_linear_trees_extrapolate_a_line():
    X = FRAME[["a"]].to_numpy()
    model = sp.RobustBoostingRegressor(num_leaves=2, lightgbm_params={"linear_tree": True})
    model.fit(da.from_array(X, (1000, 1)), 5 + 2 * X[:, 0])
    assert_allclose(model.predict([[-9], [0], [9]]), [-13, 5, 23], rtol=0.02)


@pytest.mark.usefixtures("in_process", "in_shards")
def test_constant_features_give_the_mean():
    model = sp.RobustBoostingRegressor("kl:0").fit(da.zeros((6000, 2), chunks=1000), FRAME.grade)
    assert_allclose(model.predict(np.zeros((1, 2))), FRAME.grade.mean(), atol=0.03)


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (sp.RobustBoostingClassifier(**SMALL), "paid"),
        (sp.RobustBoostingRegressor(loss="absolute_error", **SMALL), "amount"),
        (sp.RobustBoostingRegressor(loss="poisson", by="sample", **SMALL), "visits"),
    ],
)
def test_two_workers_grow_the_trees_of_one_machine(workers, model, target):
    alone = fit(model, partitions(2), target, sample_group="site")
    with Client(workers):
        together = fit(model, partitions(2), target, sample_group="site")
    method = "decision_function" if target == "paid" else "predict"
    assert_allclose(*(getattr(x, method)(NEW[FEATURES]) for x in (together, alone)), atol=1e-5)


@contextmanager
def listening(pids):
    """Yields the addresses on which these processes are seen to listen while the block runs."""
    seen, done = set(), threading.Event()

    def look():
        for pid in pids:
            sockets = psutil.Process(pid).net_connections()
            seen.update(each.laddr for each in sockets if each.status == psutil.CONN_LISTEN)

    def watch():
        while not done.wait(0.01):
            look()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()
    look()


@pytest.mark.usefixtures("little_memory")
def test_a_fit_opens_no_port_and_ends_no_worker(workers):
    with Client(workers) as client:
        processes = client.run(os.getpid)
        pids = [os.getpid(), *processes.values()]
        with listening(pids) as before:
            pass
        with listening(pids) as during:
            boosted = fit(sp.RobustBoostingRegressor(**SMALL), partitions(), "amount")
            blend = fit(sp.RobustAutoRegressor(learners=["boosting"], cv=2), partitions(), "amount")
        assert client.run(os.getpid) == processes
    assert before, "Dask's own ports should be seen"
    assert during == before
    # A port that LightGBM opens for an instant could escape the watch, but not its own record.
    assert boosted.booster_.params["num_machines"] == 1
    assert "of the 6,000 rows" in blend.notes_[0]


@pytest.mark.usefixtures("little_memory")
def test_a_worker_that_dies_in_a_shard_costs_only_time(workers, monkeypatch, tmp_path):
    def grow_or_die(*arguments):
        """On a worker, `shards._grow` is still the real one."""
        growths = arguments[-2]
        if growths[0].rounds and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return shards._grow(*arguments)

    model = sp.RobustBoostingRegressor(**SMALL)
    alone = fit(model, partitions(2), "amount")
    monkeypatch.setattr(shards, "_grow", grow_or_die)
    with Client(workers) as client:
        before = set(client.run(os.getpid).values())
        together = fit(model, partitions(2), "amount")
        client.wait_for_workers(2)
        assert len(before & set(client.run(os.getpid).values())) == 1
    assert (tmp_path / "died").exists()
    assert_allclose(together.predict(NEW[FEATURES]), alone.predict(NEW[FEATURES]), atol=1e-5)
