"""Radii from scenarios, past periods and unlabelled data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import rel_entr, softmax

import shiftproof as sp
from shiftproof._monitor.class_mix import estimate_class_mix

MIX = {"a": 0.1, "b": 0.3, "c": 0.6}
DOUBLED = rel_entr([0.2, 0.8], [0.1, 0.9]).sum()


@pytest.mark.parametrize(
    "scenario",
    [
        {"grow": {"a": 2}},
        {"target": {"a": 0.2}},
        {"target": {"a": 3, "b": 4, "c": 8}},
        {"target": np.repeat(list("abc"), [3, 4, 8])},
    ],
)
@pytest.mark.parametrize("observed", [MIX, np.repeat(list("abc"), [1, 3, 6])])
def test_every_way_to_state_a_scenario_gives_its_divergence(observed, scenario):
    assert_allclose(sp.suggest_radius(observed, **scenario).radius, DOUBLED)


@pytest.mark.parametrize("family", ["kl", "chi2", "hellinger", "reverse-kl", "tv", "cvar"])
def test_a_common_factor_is_just_enough_for_every_group(family):
    shift = sp.suggest_radius(MIX, family=family, grow=1.5).shift
    p = np.array(list(MIX.values()))
    reached = [shift.worst_case(loss, p).risk for loss in np.eye(3)]
    assert_allclose(min(reached / p), 1.5, rtol=1e-6)


def test_history_covers_the_share_of_periods_asked_for():
    counts = [(50, 50), (40, 60), (90, 10), (20, 80)]
    group = np.concatenate([np.repeat(["a", "b"], pair) for pair in counts])
    period = np.repeat([1, 2, 3, 4], 100)
    for coverage, radius in ((1, 0.4), (0.75, 0.3), (np.float64(0.5), 0.1)):
        found = sp.suggest_radius(group, period=period, family="tv", coverage=coverage)
        assert_allclose(found.radius, radius)
    assert_allclose(sp.suggest_radius(group, period=period, family="cvar").radius, 0.5 / 0.9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"grow": {"z": 2}}, "observed groups"),
        ({"grow": {"c": 2}}, "120%"),
        ({"target": ["a", "z"]}, "without data"),
        ({"grow": 2, "family": "worst"}, "no radius"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(sp.InputError, match=message):
        sp.suggest_radius(MIX, **options)


def sample(rng, shares, n_rows, *, drift=0.0, spacing=2.0):
    """Labels, and scores that rank well but are neither calibrated nor for this mix."""
    y = rng.choice(len(shares), n_rows, p=shares)
    x = rng.normal(spacing * np.eye(len(shares))[y]) + drift * np.eye(len(shares))[-1]
    return y, softmax(0.7 * x + np.arange(len(shares)), axis=1)


@pytest.mark.parametrize(
    ("old", "new"), [([0.8, 0.2], [0.4, 0.6]), ([0.5, 0.3, 0.2], [0.1, 0.3, 0.6])]
)
def test_em_recovers_a_new_class_mix(old, new):
    rng = np.random.default_rng(0)
    (y, before), (_, after) = sample(rng, old, 8000), sample(rng, new, 8000)
    found = sp.suggest_radius(y, probabilities=before, new_probabilities=after)
    assert_allclose(list(found.target.values()), new, atol=0.02)


def test_em_margins_cover_and_refusals_are_rare():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        (y, before), (_, after) = sample(rng, [0.8, 0.2], 600), sample(rng, [0.4, 0.6], 300)
        found = estimate_class_mix(y, before, after)
        covered.append(found.explained and abs(found.estimated[1] - 0.6) <= found.margins[1])
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(
    ("spacing", "drift", "message"), [(2.0, 5.0, "does not explain"), (0.0, 0.0, "too weakly")]
)
def test_em_refuses_what_it_cannot_know(spacing, drift, message):
    rng = np.random.default_rng(0)
    y, before = sample(rng, [0.8, 0.2], 3000, spacing=spacing)
    _, after = sample(rng, [0.8, 0.2], 500, spacing=spacing, drift=drift)
    with pytest.raises(sp.UnexplainedShiftError, match=message):
        sp.suggest_radius(y, probabilities=before, new_probabilities=after)


def test_features_reveal_drift_that_the_scores_hide():
    rng = np.random.default_rng(0)
    (y, before), (_, after) = sample(rng, [0.8, 0.2], 1000), sample(rng, [0.5, 0.5], 1000)
    X, same = rng.normal(size=(2, 1000, 2))
    assert estimate_class_mix(y, before, after, X=X, new_X=same).explained
    assert "column 1" in estimate_class_mix(y, before, after, X=X, new_X=same + np.arange(2)).reason


@pytest.mark.parametrize("observed", [[0.1, 0.9], [100, 900], [0.25, 0.25, 0.5]])
def test_a_list_of_shares_is_not_taken_for_labels(observed):
    with pytest.raises(sp.InputError, match="dict from group to share"):
        sp.suggest_radius(observed, grow=2)


@pytest.mark.parametrize("option", [{"coverage": 0.9}, {"every": "month"}, {"X": [[0]]}])
def test_an_option_of_another_source_is_not_ignored(option):
    with pytest.raises(sp.InputError, match="not with grow="):
        sp.suggest_radius(MIX, grow=2, **option)
