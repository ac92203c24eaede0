"""Contributions add up, go to the right columns, and become words."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.tree import DecisionTreeRegressor

import shiftproof as sp
from shiftproof._cli.main import main
from tests.shipping.models import NAMES, fitted, new_rows, outputs, updated


def test_the_models_of_these_tests_have_every_kind_of_term():
    members = [member for name in NAMES for member in fitted(name).model_.blend.members]
    terms = [term for member in members for term in member.terms]
    inputs = {type(each).__name__ for term in terms for each in getattr(term, "inputs", ())}
    kinds = {type(term).__name__.removesuffix("Term") for term in terms}
    assert kinds == {"Linear", "Trend", "Basis", "Lookup", "Kernel", "Tree"}
    assert inputs == {"History"}
    assert fitted("shuffled").model_.blend.calibration is not None
    assert fitted("amounts").model_.blend.encoding.words
    corrections = [each for name in NAMES for each in updated(name).model_.corrections]
    later = {type(term).__name__ for each in corrections for _, term in each.terms}
    assert later == {"LinearTerm", "LookupTerm", "TreeTerm"}
    assert any(each.scope for each in corrections)


@pytest.mark.parametrize("make", [fitted, updated])
@pytest.mark.parametrize("name", NAMES)
def test_contributions_add_up_to_the_prediction(name, make):
    model, X = make(name), new_rows(name)
    table, expected = model.explain(X), outputs(model, X)
    if name == "three classes":
        expected = expected[np.arange(len(X)), model.predict(X)]
    elif expected.ndim == 2:
        expected = expected[:, 1]
    assert table.columns == ["baseline", *X.columns]
    np.testing.assert_allclose(table.sum_horizontal(), expected, rtol=0, atol=1e-9)
    assert (table["same"] == 0).all()
    np.testing.assert_allclose(model.explain(X[7]), table[7], atol=1e-9)


def test_what_a_column_gives_to_one_class_it_takes_from_the_others():
    model, X = fitted("three classes"), new_rows("three classes")
    total = sum(model.explain(X, label=label).to_numpy() for label in model.classes_)
    np.testing.assert_allclose(total, np.eye(1, total.shape[1]).repeat(len(X), 0), atol=1e-9)
    with pytest.raises(sp.InputError, match="label=7 is not a class"):
        model.explain(X, label=7)


def planted(n_rows=1500):
    """A table, and the true effect of each column, from the strongest to none."""
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, n_rows))
    town = rng.choice(["Ayr", "Bath", "Cork"], n_rows, p=[0.8, 0.1, 0.1])
    effects = {"a": 3 * a, "b": b**2, "town": 2.0 * (town == "Bath"), "noise": 0 * noise}
    X = pl.DataFrame({"noise": noise, "town": town, "b": b, "a": a})
    return X, effects, sum(effects.values()) + rng.normal(0, 0.2, n_rows)


@pytest.mark.parametrize("learners", ["auto", "kernel", "boosting"])
def test_planted_effects_are_recovered(learners):
    X, effects, y = planted()
    table = sp.RobustAutoRegressor(learners=learners, cv=2).fit(X, y).explain(X[:300])
    sizes = [table[name].abs().mean() for name in effects]
    assert sizes == sorted(sizes, reverse=True)
    for name, effect in effects.items():
        assert np.abs(table[name].to_numpy() - (effect - effect.mean())[:300]).mean() < 0.25


def test_planted_effects_on_a_class_are_recovered_in_order():
    X, effects, y = planted()
    table = sp.RobustAutoClassifier(cv=2).fit(X, y > 1).explain(X[:300])
    sizes = [table[name].abs().mean() for name in effects]
    assert sizes == sorted(sizes, reverse=True)
    assert spearmanr(table["a"], effects["a"][:300]).statistic > 0.8


def test_a_linear_model_is_explained_by_its_coefficients_and_the_means_of_training(tmp_path):
    X, _, y = planted()
    sp.save(sp.RobustAutoRegressor(learners="linear").fit(X, y), tmp_path / "linear.model")
    model = sp.load(tmp_path / "linear.model")
    slopes = dict(sp.coefficients(model).select("feature", "per_unit").rows())
    town = X["town"].replace_strict({t: slopes[f"town={t}"] for t in X["town"].unique()})
    table = model.explain(X)
    np.testing.assert_allclose(table["a"], slopes["a"] * (X["a"] - X["a"].mean()), atol=1e-9)
    np.testing.assert_allclose(table["town"], town - town.mean(), atol=1e-9)
    np.testing.assert_allclose(table["baseline"], model.predict(X).mean())
    np.testing.assert_allclose(model.explain(X, exposure=2), 2 * table.to_numpy())


def test_the_effects_of_a_date_and_of_words_go_to_their_own_columns():
    rng = np.random.default_rng(0)
    day, lucky = np.arange(900) // 3, rng.random(900) < 0.3
    note = [f"{'lucky' if is_it else 'plain'} item {k % 50}" for k, is_it in enumerate(lucky)]
    X = pl.DataFrame({"x": rng.random(900), "note": note, "day": np.datetime64("2024-01-01") + day})
    weekend = day % 7 >= 5
    model = sp.RobustAutoRegressor(cv=2).fit(X, 4.0 * weekend + 2 * lucky - 9, time="day")
    table = model.explain(X)
    assert np.polyfit(weekend, table["day"], 1)[0] == pytest.approx(4, abs=0.4)
    assert np.polyfit(lucky, table["note"], 1)[0] == pytest.approx(2, abs=0.4)
    assert table["x"].abs().max() < 0.2


def test_columns_without_names_and_one_named_baseline_are_explained():
    X, _, y = planted(200)
    model = sp.RobustAutoRegressor(learners="linear")
    array, renamed = X.select("a", "b").to_numpy(), X.select("b", baseline="a")
    assert model.fit(array, y).explain(array).columns == ["baseline", "column_1", "column_2"]
    assert model.fit(renamed, y).explain(renamed).columns == ["baseline_", "b", "baseline"]


def test_parts_that_cannot_be_looked_into_are_named():
    X, _, y = planted(200)
    X = X.drop("town")
    own = sp.RobustAutoRegressor(learners=[DecisionTreeRegressor()]).fit(X, y)
    with pytest.raises(sp.InputError, match="cannot be explained, because a DecisionTreeRegressor"):
        own.explain(X)
    with pytest.raises(sp.InputError, match="because a RobustRegressor"):
        sp.predict_table(sp.RobustRegressor("kl:0").fit(X, y), X, reasons=1)
    matrix = sparse.csr_matrix(X.to_numpy())
    with pytest.raises(sp.InputError, match="features are sparse"):
        sp.RobustAutoRegressor(learners="linear").fit(matrix, y).explain(matrix)


def test_the_reasons_for_a_decision_are_those_that_pushed_toward_it():
    X, _, y = planted(600)
    model = sp.RobustAutoClassifier(learners="linear").fit(X, np.where(y > 1, "yes", "no"))
    rows = pl.DataFrame({"noise": None, "town": ["Bath", "Bath"], "b": None, "a": [2.5, -2.5]})
    table = sp.predict_table(model, rows, reasons=5).table
    assert table["prediction"].to_list() == ["yes", "no"]
    size = model.explain(rows)["a"][0]
    words = f"a is 2.5, which raises the probability of class yes by {size:#.3g}"
    assert table[0, "reason_1"] == words
    assert table[0, "reason_2"].startswith("town is Bath, which raises")
    assert table[1, "reason_1"].startswith("a is -2.5, which raises the probability of class no")
    assert "town" not in str(table.row(1))
    assert table["reason_5"].is_null().all()


def test_the_command_writes_the_strongest_reasons_either_way_as_text(tmp_path):
    X, _, y = planted(300)
    X = X.rename({"a": "=a"})
    sp.save(sp.RobustAutoRegressor(learners="linear").fit(X, y), tmp_path / "m.model")
    (tmp_path / "new.csv").write_text("noise,town,b,=a\n0,Bath,,-3\n")
    files = [str(tmp_path / name) for name in ("m.model", "new.csv")]
    result = CliRunner().invoke(main, ["predict", *files, "--reasons", "2"])
    _, first, second = pl.read_csv(result.stdout.encode()).row(0)
    assert first.startswith("'=a is -3, which lowers the prediction by ")
    assert second.startswith("town is Bath, which raises the prediction by 1.")
