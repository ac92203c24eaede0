"""Updates, on simulated changes whose truth is known."""

import io
import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import shiftproof as sp
from tests.cli.test_fit_predict import run

GRID = np.random.default_rng(99).normal(size=(3000, 3))


def draw(n, mean, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, mean(X) + rng.normal(size=n)


def before(X):
    return 2 * X[:, 0]


MODEL = LinearRegression().fit(GRID, before(GRID))


def excess(model, mean):
    return np.mean((model.predict(GRID) - mean(GRID)) ** 2)


def test_fifty_rows_repair_level_and_slope_and_leave_the_old_model():
    def after(X):
        return 3 * X[:, 0] + 5

    better = sp.update(MODEL, *draw(50, after))
    assert excess(better, after) < 0.2
    assert excess(MODEL, before) < 1e-20
    assert better.update_.expected_gain == pytest.approx(1 - 1 / 27, abs=0.03)
    assert "level and slope" in str(better.update_)


def test_rows_without_a_change_do_next_to_no_harm():
    updates = [sp.update(MODEL, *draw(50, before, seed)) for seed in range(15)]
    assert np.mean([excess(each, before) for each in updates]) < 0.02  # a free fit costs 0.04
    assert np.mean([each.update_.expected_gain for each in updates]) < 0.01


@pytest.mark.parametrize(
    ("after", "kind"),
    [
        (lambda X: 2 * X[:, 0] - 2 * X[:, 1], "effects of features"),
        (lambda X: 2 * X[:, 0] + 3 * (np.abs(X[:, 2]) > 1), "trees on the errors"),
    ],
)
def test_more_rows_make_the_correction_richer(after, kind):
    better = sp.update(MODEL, *draw(400, after))
    assert better.update_.changes[kind] > 0.9
    assert excess(better, after) < 0.15 * excess(MODEL, after)


def test_a_refit_wins_only_where_the_old_rows_help():
    def wavy(X):
        return 3 * np.sin(2 * X[:, 0]) * np.sign(X[:, 1])

    old, new = draw(3000, wavy, 1), draw(200, wavy)
    weak = HistGradientBoostingRegressor(max_iter=40).fit(old[0][:60], old[1][:60])
    better = sp.update(weak, *new, old=old)
    assert list(better.update_.changes) == ["refit with the old rows"]
    assert excess(better, wavy) < 0.3 * excess(sp.update(weak, *new), wavy)
    corrected = sp.update(MODEL, *draw(200, lambda X: -before(X)), old=draw(3000, before))
    assert "did no better" in corrected.update_.notes[0]
    assert "were not used" in sp.update(MODEL, *draw(20, before), old=old).update_.notes[0]


def test_a_quantile_stays_a_quantile():
    model = sp.RobustRegressor("kl:0", loss="quantile", quantile=0.9).fit(*draw(500, before))
    X, y = draw(3500, lambda X: before(X) + 4, 1)
    better = sp.update(model, X[:500], y[:500])
    assert np.mean(y[500:] <= better.predict(X[500:])) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_new_class_mix_is_learned(n_classes):
    def sample(n, mix, seed):
        rng = np.random.default_rng(seed)
        y = rng.choice(n_classes, n, p=np.array(mix[:n_classes]) / sum(mix[:n_classes]))
        return rng.normal(size=(n, 3)) + np.eye(3)[y], np.array(["a", "b", "c"])[y]

    model = LogisticRegression().fit(*sample(2000, [9, 1, 1], 0))
    better = sp.update(model, *sample(100, [1, 3, 1], 1))
    X, y = sample(4000, [1, 3, 1], 2)
    assert better.score(X, y) > LogisticRegression().fit(X, y).score(X, y) - 0.03
    assert better.predict_proba(X)[:, 1].mean() == pytest.approx(np.mean(y == "b"), abs=0.08)
    assert better.predict_set(X)[y[:, None] == better.classes_].mean() > 0.84
    with pytest.raises(sp.InputError, match="'z', but the model's classes"):
        sp.update(model, X[:20], ["z"] * 20)


def test_history_sets_how_far_few_rows_move_the_model():
    rng = np.random.default_rng(0)
    site, (X, y) = np.arange(3000) % 10, draw(3000, before)
    moves = []
    for spread in (0, 1):
        target = y + spread * rng.normal(size=10)[site]
        model = sp.RobustAutoRegressor(learners="linear").fit(X, target, groups=site)
        few, noise = draw(8, lambda X: 0, 5)
        better = sp.update(model, few, model.predict(few) + 0.7 + noise - noise.mean())
        moves.append(np.mean(better.predict(GRID) - model.predict(GRID)))
    assert moves[0] < 0.15 < 0.4 < moves[1]


def test_a_column_that_the_model_lacks_can_serve_the_correction(tmp_path):
    X, y = draw(300, before)
    table = pl.DataFrame({"x": X[:, 0], "shop": np.where(np.arange(300) % 3, "old", "new")})
    model = LinearRegression().fit(table[["x"]], y)
    better = sp.update(model, table, y + 4 * (table["shop"] == "new").to_numpy(), columns="shop")
    sp.save(better, tmp_path / "m")
    rows = pl.DataFrame({"shop": ["old", "new"], "x": [0.0, 0.0]})
    # The prior shrinks the shop's effect by about a tenth.
    np.testing.assert_allclose(sp.load(tmp_path / "m").predict(rows), [0, 4], atol=0.5)


@pytest.mark.parametrize("task", ["number", "class"])
def test_the_whole_life_of_a_model(tmp_path, monkeypatch, task):
    monkeypatch.chdir(tmp_path)

    def table(n, level, seed):
        rng = np.random.default_rng(seed)
        x, shop = rng.normal(size=n), rng.choice(["a", "b"], n)
        y = 2 * x + level + rng.logistic(size=n)
        y = y if task == "number" else np.where(y > 0, "yes", "no")
        return pl.DataFrame(
            {
                "month": np.arange(n) * 8 // n if seed == 0 else 7 + seed,
                "shop": shop,
                "x": x,
                "y": y,
            }
        )

    def coverage(text):
        found = pl.read_csv(io.StringIO(text))
        if task == "number":
            return later["y"].is_between(found["lower"], found["upper"]).mean()
        return np.mean(
            [y in s.split("|") for y, s in zip(later["y"], found["prediction_set"], strict=True)]
        )

    tables = {"past": table(1200, -2, 0), "few": table(100, 3, 1), "later": table(1500, 3, 2)}
    for name, rows in tables.items():
        rows.write_csv(f"{name}.csv")
    later = tables["later"]
    run("fit", "past.csv", "--target", "y", "--time", "month", "-o", "old")
    assert coverage(run("predict", "old", "later.csv", "--coverage", 0.9).stdout) < 0.6
    assert "shiftproof update" in " ".join(
        run("audit", "few.csv", "--model", "old", status=1).stdout.split()
    )
    earlier = (tmp_path / "old").read_bytes()
    figures = json.loads(run("update", "old", "few.csv", "-o", "new", "--json").stdout)
    assert figures["expected_gain"] > 0.5
    assert (tmp_path / "old").read_bytes() == earlier
    assert coverage(run("predict", "new", "later.csv", "--coverage", 0.9).stdout) > 0.84
    assert "not breached" in " ".join(run("audit", "later.csv", "--model", "new").stdout.split())
    assert "Expected gain" in run("update", "new", "later.csv", "-o", "new").stdout

    model = sp.fit_table(tables["past"], target="y", time="month").model
    assert sp.monitor(model, tables["few"]["y"], X=tables["few"]).breached
    better = sp.update(model, tables["few"].drop("y"), tables["few"]["y"])
    assert not sp.monitor(better, later["y"], X=later).breached
    assert better.update_.expected_gain == pytest.approx(figures["expected_gain"])
    again = sp.update(better, later, later["y"])
    assert again.score(later, later["y"]) == pytest.approx(sp.load("new").score(later, later["y"]))
    if task == "class":
        truth = expit(2 * later["x"].to_numpy() + 3)
        assert np.abs(again.predict_proba(later)[:, 1] - truth).mean() < 0.05
