"""Rows in memory, cut into partitions and shared among threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import shiftproof as sp
from shiftproof._estimators.linear import training_set
from shiftproof._solvers.linear import passes, prepare
from tests.solvers.test_linear import problem


@pytest.fixture
def scorers(monkeypatch):
    """The threads that have scored rows. Partitions are made small enough for a test."""
    seen = set()
    score = passes.score
    monkeypatch.setattr(prepare, "_PARTITION_COST", 100_000)
    monkeypatch.setattr(passes, "score", lambda *a: seen.add(threading.get_ident()) or score(*a))
    return seen


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.mark.parametrize(
    ("options", "n_classes", "n_groups", "form"),
    [
        ({"by": "class"}, 2, 0, np.asfortranarray),
        ({"by": "class"}, 3, 0, np.float32),
        ({"by": "group"}, 2, 200, np.asarray),
        ({"by": "group", "l1_ratio": 0.5}, 2, 5, sparse.csr_array),
        ({"by": "sample", "shift": "cvar:0.8"}, 2, 0, np.asarray),
    ],
)
def test_partitions_and_threads_change_nothing(
    monkeypatch, scorers, options, n_classes, n_groups, form
):
    X, y, _, weights = problem(n_classes, 2, n_rows=16_000)
    order = np.argsort(y, kind="stable")  # so that a partition lacks classes and groups
    X, y = form(X[order]), y[order]
    group = np.arange(len(y)) * n_groups // len(y) if n_groups else None

    def fit(threads, **more):
        with threadpool_limits(threads):
            return sp.RobustClassifier(**options, **more).fit(X, y, weights, sample_group=group)

    one = fit(1)
    assert scorers == {threading.get_ident()}
    two = fit(2)
    assert 1 <= len(scorers - {threading.get_ident()}) <= 2
    assert_array_equal(two.coef_, one.coef_)
    assert_array_equal(two.worst_case_probabilities_, one.worst_case_probabilities_)

    monkeypatch.setattr(prepare, "_MAX_PARTITIONS", 1)
    whole = fit(1, tol=1e-9)
    assert -1e-9 <= one.objective_ - whole.objective_ <= one.optimality_gap_ + 1e-12
    assert_allclose(one.group_losses_, whole.group_losses_, atol=0.05)


def test_a_fit_restores_the_limit_and_adds_no_threads_to_the_callers(scorers):
    X, y, *_ = problem(2, 2, n_rows=16_000)
    with threadpool_limits(2):
        before = blas_threads()
        with ThreadPoolExecutor(1) as caller:
            caller.submit(sp.RobustClassifier().fit, X, y).result()
        assert len(scorers) == 1
        sp.RobustClassifier().fit(X, y)
        assert blas_threads() == before


def test_a_missing_value_is_found_in_the_last_part_of_the_rows(monkeypatch):
    monkeypatch.setattr(training_set, "_CHECKED_AT_ONCE", 50)
    X, y, *_ = problem(2, 0)
    X[-1, -1] = np.nan
    with threadpool_limits(2), pytest.raises(ValueError, match="X contains NaN"):
        sp.RobustClassifier().fit(X, y)
