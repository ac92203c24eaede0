import dask
import pytest


@pytest.fixture
def in_process():
    with dask.config.set(scheduler="synchronous"):
        yield
