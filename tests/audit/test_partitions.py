"""An audit of Dask collections gives the figures of one in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shiftproof as sp

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"score": rng.uniform(size=400), "site": rng.choice(list("pqrs"), 400)})
FRAME["label"] = np.where(rng.random(400) < FRAME.score, "yes", "no")
FRAME["guess"] = np.where(FRAME.score > 0.5, "yes", "no")
FRAME["amount"], FRAME["weight"] = FRAME.score + rng.normal(size=400), rng.integers(3, size=400)
# Sorted, so that one partition has a single class and only wrong guesses.
FRAME = FRAME.sort_values(["label", "guess", "site"], ascending=[True, False, True])


@pytest.fixture
def partitions():
    cuts = [(0, 0), (0, 10), (10, 300), (0, 0), (300, 400)]
    with dask.config.set(scheduler="synchronous"):
        yield dd.from_map(lambda cut: FRAME.iloc[slice(*cut)], cuts, meta=FRAME.iloc[:0])


@pytest.mark.parametrize(
    "audit",
    [
        lambda f: sp.audit(f.label, f.guess, sample_group=f.site),
        lambda f: sp.audit(f.label, f.guess, cost={"yes": 3}, sample_weight=f.weight),
        lambda f: sp.audit(f.label, f.score, loss="log_loss", sample_group=f[["site", "guess"]]),
        lambda f: sp.audit(f.amount, f.score, loss="squared_error", sample_group=f.site),
        lambda f: sp.audit(f.amount, f.score, loss="squared_error", sample_weight=f.weight),
        lambda f: sp.audit(f.label, losses=f.score),
    ],
)
def test_partitions_give_the_figures_of_the_whole(audit, partitions):
    split, whole = audit(partitions), audit(FRAME)
    assert (split.rows, split.by, split.group_name) == (whole.rows, whole.by, whole.group_name)
    assert list(split.labels) == list(whole.labels)
    assert_allclose(split.worst_case_risk, whole.worst_case_risk)
    assert_allclose(split.interval, whole.interval, rtol=1e-5)
    if whole.constant:
        assert_allclose(split.constant.worst_case_risk, whole.constant.worst_case_risk)


def test_mismatched_labels_are_found_across_partitions(partitions):
    with pytest.raises(sp.InputError, match=r"'yes\.'.*'yes'"):
        sp.audit(partitions.label, partitions.guess + ".")
