import dask
import pytest
from distributed import LocalCluster

from shiftproof._cluster.connection import PATIENT


@pytest.fixture
def in_process():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="package")
def _cluster():
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        dask.config.set(PATIENT),
        LocalCluster(2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
    ):
        yield cluster


@pytest.fixture
def workers(_cluster):
    """The address of two worker processes, which come back when a test kills them."""
    _cluster.wait_for_workers(2)
    return _cluster.scheduler_address
