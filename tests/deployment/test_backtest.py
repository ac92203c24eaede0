"""Backtests and the monitor, on simulated changes whose cause is known."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shiftproof as sp

SHARES, RISKS = [0.7, 0.2, 0.1], [0.05, 0.1, 0.4]


def batch(rng, n_rows, shares=SHARES, risks=RISKS):
    group = rng.choice(len(shares), n_rows, p=shares)
    return {"losses": rng.random(n_rows) < np.take(risks, group), "sample_group": group}


def after(shares=SHARES, risks=RISKS, **options):
    rng = np.random.default_rng(0)
    parts = batch(rng, 40_000), batch(rng, 40_000, shares, risks)
    rows = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    result = sp.backtest(None, None, np.repeat([1, 2], 40_000), **rows, **options)
    period = result.periods.row(0, named=True)
    effects = period["mix_effect"] + period["within_effect"] + period["unseen_effect"]
    assert_allclose(effects, parts[1]["losses"].mean() - parts[0]["losses"].mean())
    return result, period


def test_a_change_of_mix_is_attributed_to_the_mix():
    result, period = after(shares=[0.5, 0.2, 0.3])
    assert_allclose([period["mix_effect"], period["within_effect"]], [0.07, 0], atol=0.008)
    assert_allclose(period["radius_used"], sp.KL(1).distance([0.5, 0.2, 0.3], SHARES), rtol=0.08)
    assert (period["verdict"], period["mix_allowed"], period["groups_changed"]) == (
        "held",
        True,
        False,
    )
    assert result.drivers.sort("mix_effect")["group"][-1] == "2"
    assert "has failed" not in str(result)


def test_a_mix_beyond_the_radius_is_named_as_the_cause():
    result, period = after(shares=[0.1, 0.1, 0.8])
    assert (period["verdict"], period["mix_allowed"]) == ("breached", False)
    assert "moved farther" in str(result)


def test_a_change_within_a_group_is_attributed_to_that_group():
    result, period = after(risks=[0.35, 0.1, 0.4])
    assert_allclose([period["mix_effect"], period["within_effect"]], [0, 0.21], atol=0.008)
    assert result.breached
    assert result.drivers.sort("within_effect")["group"][-1] == "0"
    assert "has failed" in " ".join(str(result).split())


def test_unseen_groups_are_reported_as_such():
    result, period = after(shares=[0.56, 0.16, 0.08, 0.2], risks=[*RISKS, 0.9])
    assert_allclose(period["unseen_share"], 0.2, atol=0.01)
    assert_allclose(period["unseen_effect"], 0.2 * (0.9 - 0.095), atol=0.01)
    assert period["radius_used"] < 0.001
    assert result.drivers.filter("unseen")["group"].to_list() == ["3"]
    assert "never saw 1 group" in result.to_html()
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("shift", ["kl:0", "kl:0.5"])
def test_the_monitor_rarely_fires_without_a_shift(shift):
    rng, risks = np.random.default_rng(0), [0.2] * 3  # at ties the worst case leaves no slack
    references = [sp.audit(**batch(rng, 5000, risks=risks), shift=shift) for _ in range(80)]
    for n_rows in (250, 25_000):
        found = (sp.monitor(each, **batch(rng, n_rows, risks=risks)) for each in references)
        assert np.mean([each.breached for each in found]) <= 0.05


def test_a_saved_reference_keeps_its_costs_and_classes(tmp_path):
    y = np.array(["no", "yes"] * 100)
    report = sp.audit(y, np.where(np.arange(200) < 10, "no", y), cost={"yes": 4})
    (path := tmp_path / "reference.json").write_text(json.dumps(report.to_dict()))
    result = sp.monitor(path, ["yes"] * 50, ["no"] * 50)
    assert result.breached
    assert result.periods["risk"][0] == 4


def test_regression_without_groups_is_judged_over_rows():
    y = np.random.default_rng(0).normal(size=900) * np.repeat([1, 1, 3], 300)
    period = np.repeat(["2021", "2022", "2023"], 300)
    result = sp.backtest(y, 0 * y, period, loss="squared_error", reference=["2021", "2022"])
    assert result.periods.select("period", "verdict", "radius_used").rows() == [
        ("2023", "breached", None)
    ]
    assert "Breached" in result.to_html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": [1] * 4}, "one period"),
        ({"reference": 3}, "does not name"),
        ({"reference": [1, 2]}, "leave at least one"),
        ({"reference": {"rows": 1}}, "not a saved audit"),
        ({"reference": sp.audit([0, 1], [0, 1]), "shift": "kl:2"}, "reference sets shift"),
        ({"reference": sp.audit([0, 1], [0, 1], sample_group=[0, 1])}, "needs sample_group"),
        ({"shift": "mmd:0.1"}, "shift of the mix"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(sp.InputError, match=message):
        sp.backtest([0, 1, 0, 1], [0, 1, 1, 1], **{"period": [1, 1, 2, 2]} | options)


def test_classes_as_booleans_match_a_reference_of_zeros_and_ones():
    y, predicted = np.tile([0, 1], 50), np.tile([0, 1, 1, 1], 25)
    result = sp.monitor(sp.audit(y, predicted).to_dict(), y > 0, predicted > 0)
    assert result.periods.select("unseen_share", "radius_used").row(0) == (0, 0)


def test_the_monitor_asks_for_the_groups_of_its_reference():
    rows = batch(np.random.default_rng(0), 100)
    with pytest.raises(sp.InputError, match="The reference's by='group'"):
        sp.monitor(sp.audit(**rows), losses=rows["losses"])
