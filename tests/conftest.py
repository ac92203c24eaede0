import gc

import numpy as np
import pytest

import shiftproof as sp


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spare the garbage collector from walking the imported libraries again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture
def imbalanced():
    """Draw a tenth of the rows from N(2, 1) and the rest from N(0, 1). Errors tie at x = 1."""

    def draw(n_rows, seed=0):
        y = (np.arange(n_rows) % 10 == 0).astype(int)
        return np.random.default_rng(seed).normal(size=(n_rows, 2)) + np.outer(y, [2, 0]), y

    return draw


@pytest.fixture
def worst_error():
    """The worst-case error under kl:0.5, by class unless groups are given."""

    def measure(model, X, y, group=None):
        return sp.audit(y, model.predict(X), sample_group=group, shift="kl:0.5").worst_case_risk

    return measure
