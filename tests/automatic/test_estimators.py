"""The automatic estimators, on simulations whose truth is known."""

import itertools
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

import shiftproof as sp
from shiftproof._fit.task import Clock

QUICK = {"learners": "linear", "alpha": 1e-3}
# Shuffled folds differ between weighted and repeated rows.
FOLDS = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")], "folds"
)


def rare_class(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    chance = expit(1.5 * X[:, 0] - 3)
    return X, 1 * (rng.random(n) < chance), chance


@pytest.mark.filterwarnings("ignore::shiftproof.ShiftproofWarning")
@parametrize_with_checks(
    [sp.RobustAutoClassifier(cv=2, **QUICK), sp.RobustAutoRegressor(cv=2, **QUICK)],
    expected_failed_checks=lambda _: FOLDS,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_shift_moves_the_decision_and_leaves_the_probabilities(worst_error):
    X, y, _ = rare_class(4000)
    plain, robust = (sp.RobustAutoClassifier(shift).fit(X, y) for shift in ("auto", "kl:0.5"))
    X, y, chance = rare_class(40_000, seed=1)
    np.testing.assert_allclose(robust.predict_proba(X), plain.predict_proba(X))
    assert np.abs(robust.predict_proba(X)[:, 1] - chance).mean() < 0.02
    assert robust.shift_ == sp.KL(0.5)
    assert worst_error(robust, X, y) < worst_error(plain, X, y) - 0.08
    low, high = robust.report_.ordinary_interval
    assert low - 0.01 < np.mean(robust.predict(X) != y) < high + 0.01


def test_costs_give_the_bayes_threshold():
    X, y, _ = rare_class(1000)
    model = sp.RobustAutoClassifier("kl:0", cost={1: 4}, **QUICK).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 1 / 5)
    assert model.report_.loss == "cost"


def test_a_shift_lowers_the_worst_case_of_costs():
    X, y, _ = rare_class(4000)
    models = [sp.RobustAutoClassifier(s, cost={1: 2}, **QUICK).fit(X, y) for s in ("kl:0", "kl:1")]
    X, y, chance = rare_class(20_000, seed=1)

    def worst(decisions):
        return sp.audit(y, decisions, cost={1: 2}, shift="kl:1").worst_case_risk

    best = min(worst(1 * (chance > cut)) for cut in np.linspace(0.02, 0.3, 15))
    assert worst(models[1].predict(X)) < 1.1 * best < worst(models[0].predict(X))


def test_noise_shows_no_skill():
    gains = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=150)
        report = sp.RobustAutoRegressor("kl:0").fit(rng.normal(size=(150, 8)), y).report_
        assert report.ordinary_interval[1] > y.var()
        gains.append(1 - report.ordinary_risk / y.var())
    assert np.median(gains) < 0.01


def test_a_trend_is_followed_and_figures_of_periods_and_rows_are_both_given():
    rng = np.random.default_rng(0)
    month, x = np.arange(1600) // 100, rng.normal(size=1600)
    y = np.exp(0.5 * x + 0.08 * month) * rng.gamma(100, 0.01, 1600)
    past = month < 12
    order = rng.permutation(1200)
    model = sp.RobustAutoRegressor().fit(x[order, None], y[order], time=month[order])
    level = np.mean(y[past] * np.exp(-0.5 * x[past])) * np.exp(0.5 * x[~past])
    error = np.mean((model.predict(x[~past, None], time=month[~past]) - y[~past]) ** 2)
    assert error < 0.15 * np.mean((level - y[~past]) ** 2)
    assert "forward in time" in model.report_.validation
    assert model.environments_["environment"].to_list() == list(map(str, range(7, 12)))
    on_past = np.mean((model.predict(x[past, None], time=month[past]) - y[past]) ** 2)
    assert model.shuffled_report_.ordinary_risk == pytest.approx(on_past, rel=0.3)


def test_held_out_domains_expose_a_feature_that_only_names_them():
    rng = np.random.default_rng(0)
    site, x = np.arange(2400) // 100, rng.normal(size=2400)
    table = pd.DataFrame({"x": x, "altitude": rng.normal(size=24)[site]})
    y = x + rng.normal(size=24)[site] + rng.normal(size=2400) / 4
    known = site < 12
    model = sp.RobustAutoRegressor().fit(table[known], y[known], groups=site[known])
    errors = (model.predict(table[~known]) - y[~known]) ** 2
    assert errors.mean() < 1.25 * np.mean((x - y)[~known] ** 2)
    assert np.mean(errors.reshape(12, -1).mean(axis=1) <= model.forecast_.upper) >= 0.75
    board = model.leaderboard_
    assert {"plain blend", "robust blend"} == set(board["name"][:2])
    assert board["proper_risk"][0] <= board["proper_risk"][1]
    assert len(model.model_.blend.members) == (board["weight"] > 0).sum() < len(board) - 2


def test_history_sets_the_radius_unless_a_shift_is_named():
    rng = np.random.default_rng(0)
    site = np.arange(8000) // 2000
    y = 1 * (rng.random(8000) < np.array([0.1, 0.3, 0.3, 0.5])[site])
    X = y[:, None] + rng.normal(size=(8000, 1))
    model = sp.RobustAutoClassifier(**QUICK).fit(X, y, groups=site)
    farthest = max(sp.KL(0).distance([p, 1 - p], [0.3, 0.7]) for p in (0.1, 0.5))
    assert model.shift_.radius == pytest.approx(farthest, rel=0.2)
    assert "4 of 4 past domains" in model.notes_[0]
    named = sp.RobustAutoClassifier("worst", **QUICK).fit(X, y, groups=site)
    assert named.shift_ == sp.WorstGroup()
    assert np.ptp(named.report_.groups["risk"].to_numpy()) < 0.05


@pytest.mark.parametrize("share", [0.1, 0.13, 0.16, 0.19])
def test_the_radius_is_not_rounded_below_what_history_showed(share):
    site = np.arange(800) // 200
    y = 1 * (np.arange(800) % 200 < 200 * np.array([share, 0.3, 0.3, 0.5])[site])
    X = y[:, None] + np.random.default_rng(0).normal(size=(800, 1))
    model = sp.RobustAutoClassifier(**QUICK).fit(X, y, groups=site)
    assert "4 of 4 past domains" in model.notes_[0]


def test_three_domains_give_no_upper_figure():
    X, y, _ = rare_class(600)
    forecast = sp.RobustAutoClassifier(**QUICK).fit(X, y, groups=np.arange(600) % 3).forecast_
    assert forecast.upper is None
    assert "too few domains" in forecast.note
    assert sp.RobustAutoClassifier(**QUICK).fit(X, y).forecast_ is None


def test_a_named_shift_protects_a_small_group_in_a_regression():
    rng = np.random.default_rng(0)
    x, small = rng.normal(size=1500), np.arange(1500) % 10 == 0
    y = np.where(small, -x, x) + rng.normal(size=1500) / 10
    model = sp.RobustAutoRegressor("worst").fit(x[:, None], y, sample_group=small)
    assert model.report_.worst_case_risk < 1.3  # a plain fit has 3.2, and the best possible is 1


def test_a_kernel_learns_a_ring_and_keeps_no_row():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    y = np.digitize(np.hypot(*X.T), [0.9, 1.5])
    model = sp.RobustAutoClassifier("kl:0", learners="kernel").fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.93
    rows, centres = (
        model.encoder_.transform(X[:1000]),
        model.model_.blend.members[0].terms[0].centres,
    )
    assert np.abs(rows[:, None] - centres).sum(axis=2).min() > 0


def test_a_learner_of_ones_own_joins_the_blend():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 10))
    y = X.sum(axis=1)
    model = sp.RobustAutoRegressor(learners=["boosting", Ridge(1e-6)]).fit(X, y)
    assert model.leaderboard_.filter(name="plain Ridge")["weight"].item() > 0.99
    np.testing.assert_allclose(model.predict(X), y, atol=1e-3)


@pytest.mark.parametrize("loss", ["auto", "absolute_error", "poisson"])
def test_the_unit_of_the_target_does_not_matter(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = rng.poisson(np.exp(1 + X[:, 0] / 2)) + rng.random(300)
    one, million = (sp.RobustAutoRegressor("kl:0", loss=loss, cv=2).fit(X, y * k) for k in (1, 1e6))
    assert np.abs(one.predict(X) - million.predict(X) / 1e6).mean() < 0.03 * y.std()
    assert one.score(X, y) > 0.35


def test_raw_frames_survive_saving_with_their_figures(tmp_path):
    rng = np.random.default_rng(0)
    job = rng.choice(["cook", "nurse", None], 400)
    day = np.datetime64("2024-01-01") + np.arange(400)
    table = pl.DataFrame({"job": job.tolist(), "pay": rng.normal(size=400), "day": day})
    y = np.where((job == "cook") ^ (rng.random(400) < 0.1), "yes", "no")
    model = sp.RobustAutoClassifier().fit(table.drop("day"), y, time=table["day"])
    sp.save(model, tmp_path / "m")
    loaded = sp.load(tmp_path / "m")
    reordered = table[:, ::-1].to_pandas()
    np.testing.assert_array_equal(loaded.predict_proba(reordered), model.predict_proba(table))
    assert loaded.score(table, y) > 0.85
    assert loaded.forecast_ == model.forecast_
    assert loaded.leaderboard_.equals(model.leaderboard_)
    assert loaded.report_.worst_case_risk == model.report_.worst_case_risk


def test_cores_and_sparsity_change_nothing_much():
    X, y, _ = rare_class(600)
    one, two = (sp.RobustAutoClassifier(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2))
    np.testing.assert_allclose(one, two, atol=1e-9)
    thin = sp.RobustAutoClassifier().fit(sparse.csr_array(X), y).predict_proba(sparse.csr_array(X))
    assert np.abs(thin - one).mean() < 0.03


@pytest.mark.parametrize("looks", [2, 25, 50])
def test_a_blend_that_time_cuts_short_is_about_as_good_as_its_best_member(looks, monkeypatch):
    rng, asked = np.random.default_rng(0), itertools.count()
    X, period = rng.normal(size=(1200, 3)), np.repeat(np.arange(12), 100)
    y = X @ [3, 2, 1] + rng.normal(size=1200) / 10
    # Trees that are stopped after a few rounds are a hundred times worse than a line here.
    monkeypatch.setattr(Clock, "validation_is_over", property(lambda _: next(asked) >= looks))
    board = sp.RobustAutoRegressor(time_limit=1e4).fit(X, y, time=period).leaderboard_
    assert board["proper_risk"][0] < 1.05 * board.drop_nulls("weight")["proper_risk"].min()
    assert board["proper_risk"][0] < 0.012  # the noise has 0.01


def test_many_classes_survive_a_limit_that_skips_lightgbm(monkeypatch):
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.digitize(X[:, 0], [-0.5, 0.5])
    monkeypatch.setattr("shiftproof._fit.portfolio.LARGE", 100)
    monkeypatch.setattr(Clock, "validation_is_over", True)
    assert sp.RobustAutoClassifier().fit(X, y).score(X, y) > 0.9


def test_a_time_limit_that_has_passed_still_gives_a_model():
    X, y, chance = rare_class(2000)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = sp.RobustAutoClassifier(time_limit=1e-6).fit(X, y)
    assert "too short" in str(caught[0].message)
    assert "The time limit ended validation early" in " ".join(model.notes_)
    assert model.leaderboard_["weight"].count() == 2  # the first learner, and the constant
    assert np.corrcoef(model.predict_proba(X)[:, 1], chance)[0, 1] > 0.7


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"learners": "forest"}, {}, "'boosting'"),
        ({"time_limit": 0}, {}, "time_limit=0"),
        ({"pos_label": 2}, {}, "not a class"),
        ({"cost": {2: 1}}, {}, "cost has the key"),
        ({"shift": "mmd:0.1", "learners": "boosting"}, {}, "kl:0.5"),
        ({}, {"time": np.arange(100), "groups": np.arange(100)}, "would ignore groups"),
        ({}, {"time": np.zeros(100)}, "same time"),
    ],
)
def test_bad_options_are_named(options, labels, message):
    X, y, _ = rare_class(100)
    with pytest.raises(sp.InputError, match=message):
        sp.RobustAutoClassifier(**options).fit(X, y, **labels)
