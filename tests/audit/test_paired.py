"""Two models, and several shifts, on the same rows."""

import numpy as np
import pytest

import shiftproof as sp

SHARES = np.array([0.6, 0.3, 0.1])
RATES = np.array([[0.10, 0.20, 0.40], [0.12, 0.20, 0.30]])


def two_models(rows, rng):
    """The errors of two models that mostly fail on the same rows."""
    group = rng.choice(3, rows, p=SHARES)
    difficulty = rng.random(rows)
    noisy = np.where(rng.random((2, rows)) < 0.8, difficulty, rng.random((2, rows)))
    return 1.0 * (noisy < RATES[:, group]), group


def test_the_paired_interval_covers_and_beats_two_separate_ones():
    rng = np.random.default_rng(0)
    ours, theirs = (sp.KL(0.5).worst_case(rates, SHARES).risk for rates in RATES)
    covered = []
    for _ in range(60):
        losses, group = two_models(1500, rng)
        report = sp.audit(losses=losses[0], against=losses[1], sample_group=group)
        found = report.difference
        spans = np.array([found.ordinary_interval, found.worst_case_interval])
        truth = [(RATES[0] - RATES[1]) @ SHARES, ours - theirs]
        covered.append((spans[:, 0] <= truth) & (truth <= spans[:, 1]))
    assert np.mean(covered, axis=0).min() >= 0.9
    other = sp.audit(losses=losses[1], sample_group=group)
    assert np.ptp(spans[1]) < np.hypot(np.ptp(report.interval), np.ptp(other.interval))


@pytest.mark.parametrize("by", ["sample", "group"])
def test_the_difference_is_that_of_two_audits(by):
    rng = np.random.default_rng(0)
    y, first, second = rng.normal(size=(3, 500))
    weights = rng.integers(0, 3, 500)
    shared = {"loss": "squared_error", "by": by, "sample_group": y > 0, "sample_weight": weights}
    report = sp.audit(y, first, against=second, **shared)
    other = sp.audit(y, second, **shared)
    found = report.difference
    assert found.ordinary == pytest.approx(report.ordinary_risk - other.ordinary_risk)
    assert found.worst_case == pytest.approx(report.worst_case_risk - other.worst_case_risk)


def test_two_disagreements_prove_nothing():
    y = np.arange(400) % 2
    worse = np.where(np.arange(400) < 2, 1 - y, y)
    low, high = sp.audit(y, y, against=worse).difference.ordinary_interval
    assert low < 0 < high


def test_several_shifts_give_what_separate_audits_give():
    losses, group = two_models(1500, np.random.default_rng(0))
    report = sp.audit(losses=losses[0], sample_group=group)
    for row in report.compare_shifts(["chi2:0.3", sp.CVaR(0.2), "worst"]).to_dicts():
        alone = sp.audit(losses=losses[0], sample_group=group, shift=row["shift"])
        assert [row["worst_case_risk"], row["low"], row["high"]] == pytest.approx(
            [alone.worst_case_risk, *alone.interval]
        )
    # Each default allows this report's worst mix, so none can be milder.
    defaults = report.compare_shifts()["worst_case_risk"]
    assert defaults.min() == pytest.approx(report.worst_case_risk)
    assert len(defaults) == 4


def test_predictions_of_other_rows_are_refused():
    with pytest.raises(sp.InputError, match="against="):
        sp.audit([0, 1, 1], [0, 1, 1], against=[0, 1])
