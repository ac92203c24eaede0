"""The sequential test keeps its level, and finds a change however late it comes."""

import itertools
import json

import numpy as np
import pytest

import shiftproof as sp


@pytest.fixture(scope="module")
def reference():
    return sp.audit(losses=np.arange(2000) % 10 == 0, shift="kl:0")


@pytest.mark.parametrize("height", [1.0, 50.0])
def test_the_mean_evidence_at_the_limit_is_exactly_one(height):
    limit = 0.3
    chance = limit / height
    total = 0.0
    for misses in itertools.product([0, 1], repeat=6):
        test = sp.SequentialTest(limit, 40.0)
        for batch in np.split(height * np.array(misses), [1, 4]):
            test = test.after(batch, None, None)
        total += test.evidence * np.prod(np.where(misses, chance, 1 - chance))
    assert total == pytest.approx(1.0)


def test_the_level_holds_over_a_thousand_looks_where_repeated_tests_fail():
    errors = np.random.default_rng(0).random((20, 1000, 5)) < 0.2
    fired = 0
    for stream in errors:
        test = sp.SequentialTest(0.2, 20.0)
        for batch in stream:
            test = test.after(1.0 * batch, None, None)
        fired += test.fired
    rows = 5 * np.arange(1, 1001)
    z = (errors.sum(axis=2).cumsum(axis=1) - 0.2 * rows) / np.sqrt(0.16 * rows)
    assert fired <= 3  # at the level of 5%, more would have a chance of under 2%
    assert (z > 1.645).any(axis=1).sum() > 5


def test_a_long_calm_does_not_hide_a_change_and_the_alarm_stays():
    test = sp.SequentialTest(0.1, 40.0)
    for _ in range(500):
        test = test.after(np.zeros(100), None, None)
    test = test.after(np.arange(100) % 2.0, None, None)
    assert test.fired_at == 501
    assert test.after(np.zeros(5000), None, None).fired_at == 501


def test_it_allows_for_the_noise_of_the_reference_and_continues_from_json(reference):
    batch = {"losses": np.arange(20) % 4 == 0}
    first = sp.monitor(reference, **batch, sequential=True)
    assert first.sequential.limit == reference.interval[1] > 0.11
    saved = json.loads(json.dumps(first.to_dict()))
    second = sp.monitor(reference, **batch, sequential=saved)
    assert second.sequential == sp.monitor(reference, **batch, sequential=first).sequential
    assert (second.sequential.looks, second.sequential.rows, second.breached) == (2, 40, False)
    assert "has not fired" in " ".join(str(second).split())


def test_copies_within_a_unit_add_no_evidence_and_only_ratios_of_weights_matter(reference):
    losses = 1.0 * (np.arange(12) % 3 == 0)

    def evidence(losses, **rows):
        return sp.monitor(reference, losses=losses, sequential=True, **rows).sequential.evidence

    plain = evidence(losses)
    assert evidence(np.tile(losses, 9), sample_unit=np.arange(108) % 12) == pytest.approx(plain)
    assert evidence(losses, sample_weight=np.full(12, 7.0)) == pytest.approx(plain)
    assert evidence(losses, sample_weight=1 - 0.9 * losses) < 1 < plain


def test_bad_input_is_refused(reference):
    first = sp.monitor(reference, losses=[0, 1], sequential=True)
    with pytest.raises(sp.InputError, match="another model"):
        sp.monitor(sp.audit(losses=[0, 1] * 50), losses=[0, 1], sequential=first)
    with pytest.raises(sp.InputError, match="holds no sequential test"):
        sp.monitor(reference, losses=[0, 1], sequential=sp.monitor(reference, losses=[0, 1]))
    with pytest.raises(sp.InputError, match="0 or more"):
        sp.monitor(reference, losses=[-1, 1], sequential=True)
