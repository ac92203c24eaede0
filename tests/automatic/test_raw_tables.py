"""Entities, words and categories of many levels."""

import zipfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

import shiftproof as sp
from shiftproof._data.rows import Rows
from shiftproof._fit.additive import _Ridge
from shiftproof._fit.entities import find_entities
from shiftproof._fit.histories import learn_histories
from shiftproof._fit.portfolio import Portfolio
from shiftproof._fit.schedule import Scheduler
from shiftproof._fit.setup import set_up
from shiftproof._losses import make_loss
from shiftproof._model.entities import Key

WEEKS, STORES, DEPTS = 150, 6, 8


def panel(seed=0):
    """Each store's department has its own level, which wanders, and each department its season."""
    rng = np.random.default_rng(seed)
    week, store, dept = (x.ravel() for x in np.indices((WEEKS, STORES, DEPTS)))
    level = rng.normal(4, 0.7, (STORES, DEPTS)) + rng.normal(
        0, 0.02, (WEEKS, STORES, DEPTS)
    ).cumsum(0)
    mean = np.exp(level.ravel() + rng.normal(0, 0.3, (52, DEPTS))[week % 52, dept])
    X = pl.DataFrame(
        {
            "date": np.datetime64("2021-01-08") + 7 * week,
            "store": 100 + store,
            "dept": [f"d{each}" for each in dept],
            "noise": rng.normal(size=len(week)),
        }
    )
    return X, mean * rng.gamma(400, 1 / 400, len(week)), week


@pytest.fixture(scope="module")
def shops():
    X, y, week = panel()
    table = X.with_columns(y=y).filter(week < 130)
    return sp.fit_table(table, target="y", time="date", horizon="20w")


def test_a_pair_of_columns_is_found_to_be_the_series(shops):
    X, y, week = panel()
    later, last_year = week >= 130, (week >= 130 - 52) & (week < WEEKS - 52)
    error = np.mean((shops.model.predict(X.filter(later)) - y[later]) ** 2)
    assert error < 0.7 * np.mean((y[last_year] - y[later]) ** 2)
    assert error < 0.05 * y[later].var()


def test_rows_of_the_past_are_not_given_the_latest_level(shops):
    X, y, week = panel()
    early = week < 20
    assert np.mean((shops.model.predict(X.filter(early)) - y[early]) ** 2) < 0.05 * y[early].var()


def test_a_new_entity_is_predicted_as_its_kin(shops):
    X, y, week = panel()
    later = X.filter(week >= 130)
    new = shops.model.predict(later.with_columns(store=999))
    assert new.mean() == pytest.approx(y[week >= 130].mean(), rel=0.35)
    assert np.isfinite(shops.model.predict(later.with_columns(dept=pl.lit("new")))).all()


def test_the_naive_rules_follow_each_series(shops):
    held_out = shops.held_out
    last = held_out.X.with_columns(rule=held_out.naive["the last value"], fold=held_out.fold)
    last = last.filter(pl.col("fold") == pl.col("fold").max())
    X, y, _ = panel()
    before = X.with_columns(y=y).filter(
        pl.col("date") == last["date"].min() - np.timedelta64(7, "D")
    )
    joined = last.join(before, on=["store", "dept"])
    np.testing.assert_allclose(joined["rule"], joined["y"])
    assert "the same week a year before" in held_out.naive


def task_of(X, y, **options):
    return set_up(
        sp.RobustAutoRegressor(**options), Rows.checked(X, y, time=X["date"]), "date"
    ).task


def test_a_history_reads_only_the_labels_known_a_delay_before_its_row():
    X, y, week = panel()
    found = []
    for labels in (y, np.where(week >= 100, -y, y)):
        rows = task_of(X, labels, horizon="10w", delay="4w").rows
        found.append(learn_histories(rows, np.ones(len(y)), ((0,), (0, 1)), 0, seed=0)[1])
    # The label of week 100 is known in week 104, just after that week's rows were predicted.
    np.testing.assert_array_equal(found[0][:, week <= 104], found[1][:, week <= 104])
    assert not np.allclose(found[0][:, week == 115], found[1][:, week == 115])


def test_a_history_is_the_decayed_mean_shrunk_toward_all_rows():
    X, y, week = panel()
    rows = task_of(X, y, horizon="40w").rows
    (history,), _ = learn_histories(rows, np.ones(len(y)), ((0,),), 0, seed=0)
    weights, own = 0.5 ** ((WEEKS - 1 - week) / 10), X["store"].to_numpy() == 102
    overall = np.average(y, weights=weights)
    mean = (weights[own] @ y[own] + 2 * overall) / (weights[own].sum() + 2)
    assert history.summary[0, 2] == pytest.approx(mean - overall)


def test_labels_that_are_not_yet_known_change_no_held_out_prediction():
    X, y, week = panel()
    X, y, week = X.filter(week < 60), y[week < 60], week[week < 60]
    options = {"horizon": "6w", "delay": "3w"}
    task = task_of(X, y, **options)
    portfolio = Portfolio.of(task, "auto", None, robust=False)
    tried, _ = Scheduler(task, portfolio, 1).validate()
    assert {"series", "trees on histories", "additive"} <= {each.learner.name for each in tried}
    train, test = task.plan.folds.splits[0]
    assert week[test].min() - week[train].max() == 4
    changed = y.copy()
    changed[len(train) :] = 1.5 * y[len(train) :].reshape(-1, STORES * DEPTS)[::-1].ravel()
    other = task_of(X, changed, **options)
    others, _ = Scheduler(other, Portfolio.of(other, "auto", None, robust=False), 1).validate()
    twins = {each.learner.name: each.learner for each in others}
    for each in tried:
        # With the same settings, since those are chosen on the held-out rows.
        twin = twins[each.learner.name]
        if hasattr(twin, "style") and (start := each.learner.style.start):
            start = replace(start, learner=twins[start.learner.name])
            twin.style = replace(twin.style, start=start)
        ours = each.learner.fit(task.folds[0].train, each.trial.setting)
        theirs = twin.fit(other.folds[0].train, each.trial.setting)
        np.testing.assert_allclose(
            ours.predictions(task.folds[0].test), theirs.predictions(other.folds[0].test), rtol=1e-9
        )


@pytest.mark.parametrize(("unit", "keys"), [(500, 0), (507, 1)])
def test_round_amounts_are_no_entities_but_codes_are(unit, keys):
    X, _, _ = panel()
    rng = np.random.default_rng(0)
    level = rng.integers(150, size=len(X)) * (rng.random(len(X)) < 0.7)
    y = rng.normal(size=150)[level] + rng.normal(size=len(X))
    rows = task_of(X.with_columns(number=100 + unit * level), y).rows
    assert len(find_entities(rows, 0, {}).keys) == keys


def test_columns_without_a_lasting_effect_are_no_entities():
    X, y, _ = panel()
    rows = task_of(X, np.random.default_rng(0).normal(size=len(y))).rows
    assert find_entities(rows, 0, {}).keys == ()


def reviews(rows, seed):
    rng = np.random.default_rng(seed)
    words = np.array([a + b for a in "abcdefghijklmno" for b in "pqrstuvwxy"])
    drawn = rng.integers(len(words), size=(rows, 8))
    score = ((drawn < 15) * 1.0 - (drawn >= 135)).sum(axis=1)
    texts = [" ".join(line).capitalize() + "!" for line in words[drawn]]
    return pl.DataFrame({"review": texts, "id": [f"R{seed}-{i}" for i in range(rows)]}), score


def test_text_is_read_through_its_words_and_an_identifier_is_not(caplog):
    X, score = reviews(1000, 0)
    result = sp.fit_table(X.with_columns(y=score + 0.5), target="y")
    later, truth = reviews(500, 1)
    predicted = sp.predict_table(result.model, later.drop("id")).table["prediction"].to_numpy()
    assert np.mean((predicted - 0.5 - truth) ** 2) < 0.1 * truth.var()
    assert not any("'review'" in doubt for doubt in result.doubts)
    odd = pl.DataFrame({"review": [None, "", "entirely unknown words"]})
    assert np.abs(result.model.predict(odd)).max() < 3


@pytest.mark.parametrize("seed", range(3))
def test_no_skill_is_claimed_on_noise_with_entities_and_text(seed):
    rng = np.random.default_rng(seed)
    X, _ = reviews(1200, seed)
    shop = [f"s{each}" for each in rng.integers(60, size=1200)]
    X = X.with_columns(
        shop=pl.Series(shop), date=np.datetime64("2024-01-01") + np.arange(1200) // 4
    )
    y = rng.normal(size=1200)
    model = (sp.RobustAutoClassifier if seed else sp.RobustAutoRegressor)()
    assert model.fit(X, y > 0 if seed else y, time="date").report_.skill == "none"


def test_validation_on_domains_sees_unseen_levels_as_deployment_will():
    def hospitals(seed):
        rng = np.random.default_rng(seed)
        # The few rare hospitals are all dear.
        sizes = np.where(np.arange(120) % 4, 20, 2)
        which = np.repeat(np.arange(120), sizes)
        x, noise = rng.normal(size=(2, len(which)))
        y = 3 * x + (rng.normal(size=120) + 6 * (sizes == 2))[which] + noise
        return pl.DataFrame({"hospital": [f"h{seed}-{i}" for i in which], "x": x}), y, which // 10

    X, y, state = hospitals(0)
    model = sp.RobustAutoRegressor().fit(X, y, groups=state)
    later, truth, _ = hospitals(1)
    error = np.mean((model.predict(later) - truth) ** 2)
    assert error < 3.7
    assert model.report_.ordinary_risk == pytest.approx(error, rel=0.25)


def test_no_prediction_explodes_on_an_extreme_feature():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=1500), rng.lognormal(0, 1.5, 1500)])
    y = rng.poisson(np.exp(2 + X[:, 0] / 2 + np.minimum(X[:, 1], 5) / 5))
    model = sp.RobustAutoRegressor().fit(X, y)
    assert model.predict([[0.0, 1e4], [0.0, 1e9]]).max() < 2 * np.exp(3)


@pytest.mark.parametrize("kind", ["squared_error", "poisson", "log_loss"])
def test_the_additive_fit_is_the_ridge_solution(kind):
    rng = np.random.default_rng(0)
    X = sparse.csr_matrix(1.0 * (rng.random((600, 12)) < 0.3))
    score = X @ rng.normal(size=12) / 2
    if kind == "squared_error":
        y, peer = 1e3 * (score + rng.normal(size=600)), Ridge(5.0, solver="lsqr", tol=1e-10)
    elif kind == "poisson":
        y = 1.0 * rng.poisson(np.exp(1 + score))
        peer = PoissonRegressor(alpha=5 * y.mean() / 600, tol=1e-9)
    else:
        y = 1 * (score > rng.logistic(size=600))
        peer = LogisticRegression(C=1 / (5 * y.var()), tol=1e-9)
    loss = make_loss(kind, n_classes=2 if kind == "log_loss" else None)
    found = _Ridge(None, X, y, np.ones(600), loss).solve(5.0).ravel()
    expected = np.r_[np.ravel(peer.fit(X, y).coef_), peer.intercept_]
    np.testing.assert_allclose(found, expected, atol=0.02 * np.abs(expected).max())


def test_a_model_file_holds_no_word_of_fewer_than_five_rows(tmp_path):
    X, y = reviews(600, 0)
    column = X["review"].scatter(range(4), "ring zebedee about the biopsy")
    sp.save(sp.RobustAutoRegressor().fit(X.with_columns(column), y), tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as file:
        content = b"".join(map(file.read, file.namelist()))
    assert b'"ap"' in content  # a word of many rows
    assert b"zebedee" not in content


def test_a_key_keeps_no_value_of_a_rare_entity():
    matrix = np.array([[7.0, 1], [9, 2], [7, 1], [123456, 1], [9, 2], [9, np.nan], [9, 5]])
    key, codes = Key.learn(matrix, (0, 1), 2)
    assert [each.tolist() for each in key.levels] == [[7, 9], [1, 2]]
    assert codes.tolist() == key.codes(matrix).tolist() == [0, 1, 0, -1, 1, -1, -1]


def test_the_notes_name_the_entities_that_the_model_holds(shops):
    notes = " ".join(shops.model.notes_)
    assert "'store' with 'dept'" in notes
    assert "holds the names and recent levels" in notes
