"""Dask collections give the models that arrays in memory give."""

import os
import signal
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import shiftproof as sp
from shiftproof._cluster import cluster
from shiftproof._solvers.data import Held

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(600, 3)), columns=list("abc"))
FRAME["amount"] = FRAME.a - FRAME.b + rng.normal(size=600)
FRAME["label"] = np.array(["low", "mid", "top"])[np.digitize(FRAME.amount, [0, 1.5])]
FRAME["site"] = rng.choice(list("pqrs"), 600)
FRAME["weight"] = rng.integers(3, size=600)
# Sorted, so that partitions miss classes and groups.
FRAME = FRAME.sort_values(["label", "site"], ignore_index=True)
FEATURES = list("abc")


def uneven():
    """Five partitions, of which the first and the fourth are empty."""
    cuts = [(0, 0), (0, 50), (50, 400), (0, 0), (400, 600)]
    return dd.from_map(lambda cut: FRAME.iloc[slice(*cut)], cuts, meta=FRAME.iloc[:0])


def fit(model, frame):
    target = "label" if isinstance(model, sp.RobustClassifier) else "amount"
    return clone(model).fit(frame[FEATURES], frame[target], frame.weight, sample_group=frame.site)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    "model",
    [
        sp.RobustClassifier(tol=1e-10),
        sp.RobustClassifier("kl:0.1", by="sample", tol=1e-10),
        sp.RobustRegressor("cvar:0.8", by="sample", tol=1e-9),
        sp.RobustRegressor("extremile:2", by="sample", tol=1e-9),
        sp.RobustRegressor("tv:0.1", loss="absolute_error", tol=1e-9),
    ],
    ids=str,
)
def test_frames_give_the_objective_of_memory(model):
    local, spread = fit(model, FRAME), fit(model, uneven())
    assert spread.objective_ == pytest.approx(local.objective_, rel=1e-8)
    assert_array_equal(spread.groups_, local.groups_)
    predicted = spread.predict(uneven()[FEATURES])
    assert dask.is_dask_collection(predicted)
    compare = assert_array_equal if is_classifier(model) else partial(assert_allclose, atol=1e-12)
    compare(predicted.compute(), spread.predict(FRAME[FEATURES]))


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("memory", [1.0, 1e12])
def test_arrays_are_realigned_whether_or_not_they_fit_in_memory(monkeypatch, memory):
    monkeypatch.setattr(cluster, "_memory", lambda: memory)
    X = np.random.default_rng(1).normal(size=(12_000, 4))
    y, group = (X[:, 0] + X[:, 1] ** 2 > 1).astype(int), (X[:, 2] > 1).astype(int)
    spread = da.from_array(X, chunks=(5000, 3))
    model = sp.RobustClassifier(tol=1e-10).fit(spread, da.from_array(y, 700), sample_group=group)
    local = sp.RobustClassifier(tol=1e-10).fit(X, y, sample_group=group)
    assert model.objective_ == pytest.approx(local.objective_, rel=1e-8)
    assert_allclose(model.predict_proba(spread).compute(), local.predict_proba(X), atol=1e-4)


@pytest.mark.usefixtures("in_process")
def test_columns_of_parquet_files_stay_aligned(tmp_path):
    dd.from_pandas(FRAME, 8).to_parquet(tmp_path)
    spread, local = (
        fit(sp.RobustRegressor(), dd.read_parquet(tmp_path)),
        fit(sp.RobustRegressor(), FRAME),
    )
    assert_allclose(spread.coef_, local.coef_, rtol=1e-6)


@pytest.mark.usefixtures("in_process")
def test_an_exposure_multiplies_the_predictions_of_its_partition():
    model, spread = fit(sp.RobustRegressor(), FRAME), uneven()
    totals = model.predict(spread[FEATURES], exposure=spread.weight + 1)
    assert_allclose(totals.compute(), model.predict(FRAME[FEATURES]) * (FRAME.weight + 1))


@pytest.mark.usefixtures("in_process")
def test_mismatches_are_refused():
    frame = uneven()
    with pytest.raises(sp.InputError, match="y has 2 partitions, but X has 5"):
        sp.RobustRegressor().fit(frame[FEATURES], dd.from_pandas(FRAME, 2).amount)
    with pytest.raises(sp.InputError, match="y has 3 rows, but X has 600"):
        sp.RobustRegressor().fit(frame[FEATURES], [1, 2, 3])
    with pytest.raises(sp.InputError, match="needs all rows in memory"):
        sp.RobustRegressor("mmd:0.01").fit(frame[FEATURES], frame.amount)
    with pytest.raises(ValueError, match="feature names"):
        fit(sp.RobustRegressor(), FRAME).predict(frame[list("cab")])


def test_a_pass_over_rows_that_are_not_kept_fetches_nothing_of_theirs(workers, monkeypatch):
    monkeypatch.setattr(cluster, "_memory", lambda: 1.0)
    data = cluster.ClusterData()

    def moved():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    with Client(workers) as client:
        before = moved()
        rows = data.keep(np.full, 100_000, Held([dask.delayed(i) for i in range(12)]), nbytes=1e7)
        squares, roots = data.keep(np.square, rows), data.keep(np.sqrt, rows)
        total = data.total(lambda x, a, b: x @ (a + b), rows, squares, roots)
        assert moved() - before < 8 * 100_000
    assert total == pytest.approx(1e5 * sum(i**3 + i**1.5 for i in range(12)))


def test_killing_a_worker_changes_nothing(workers, monkeypatch):
    model, total, calls = sp.RobustClassifier(tol=1e-10), cluster.ClusterData.total, []

    def total_with_a_kill(self, *args):
        calls.append(None)
        if len(calls) == 12:
            holders = {worker for workers in client.who_has().values() for worker in workers}
            os.kill(client.run(os.getpid)[holders.pop()], signal.SIGKILL)
        return total(self, *args)

    monkeypatch.setattr(cluster.ClusterData, "total", total_with_a_kill)
    with Client(workers) as client:
        spread = fit(model, dd.from_pandas(FRAME, 4))
    assert len(calls) > 12
    assert spread.objective_ == pytest.approx(fit(model, FRAME).objective_, rel=1e-8)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("model", "target"), [(sp.RobustClassifier(), "label"), (sp.RobustRegressor(), "amount")]
)
def test_the_score_of_partitions_is_that_of_memory(model, target):
    model, spread = fit(model, FRAME), uneven()
    for weights in ([None, None], [FRAME.weight, spread.weight]):
        expected = model.score(FRAME[FEATURES], FRAME[target], weights[0])
        assert model.score(spread[FEATURES], spread[target], weights[1]) == pytest.approx(expected)
    assert model.score(spread[FEATURES], spread[[target]], spread.weight) == pytest.approx(expected)


@pytest.mark.usefixtures("in_process")
def test_collections_that_were_shuffled_apart_are_refused():
    x = np.random.default_rng(0).normal(size=400)
    frame = dd.from_pandas(pd.DataFrame({"x": x, "y": 3 * x, "key": np.arange(400) % 50}), 4)
    shuffled = frame.shuffle("key")
    model = sp.RobustRegressor("kl:0", alpha=0)
    assert_allclose(model.fit(shuffled[["x"]], shuffled["y"], 2.0).coef_, 3)
    predicted = model.predict(shuffled[["x"]])
    assert sp.audit(shuffled["y"], predicted, loss="squared_error").ordinary_risk < 1e-9
    both = shuffled[["x", "y"]].to_dask_array(True)
    assert_allclose(model.fit(both[:, :1], both[:, 1]).coef_, 3)
    apart = [
        (shuffled[["x"]].to_dask_array(True), shuffled["y"].to_dask_array(True)),
        (shuffled[["x"]], shuffled["y"].compute().to_numpy()),
        (frame[["x"]], frame["y"].sample(frac=1.0, random_state=0)),
    ]
    for X, y in apart:
        with pytest.raises(sp.InputError, match=r"same shuffle|different orders"):
            model.fit(X, y)
    with pytest.raises(sp.InputError, match="different orders"):
        sp.audit(frame["y"], apart[2][1], loss="squared_error")
