"""Estimates and weights from unlabelled rows, and the usual statistics of a column."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from scipy.spatial.distance import jensenshannon
from scipy.stats import ks_2samp
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import shiftproof as sp
from shiftproof._cli.main import main
from shiftproof._monitor import density_ratio
from shiftproof._monitor.column_statistics import OldColumn


def draw(seed, mean, task, size=3000):
    """Rows get harder as x grows, and the relation is the same everywhere."""
    rng = np.random.default_rng(seed)
    x = rng.normal(mean, size=size)
    if task == "number":
        return x[:, None], x + rng.normal(size=size) * np.exp(x / 3)
    labels = np.array(["c", "b", "a"])
    cuts = [1.5] if task == "two" else [1.5, 2.5]
    return x[:, None], labels[np.digitize(x + rng.logistic(size=size) / 2, cuts)]


@pytest.mark.parametrize("method", ["confidence", "importance"])
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("two", {}),
        ("two", {"cost": {"b": 4}}),
        ("three", {"loss": "brier"}),
        ("number", {"loss": "squared_error"}),
    ],
)
def test_an_estimate_is_close_where_only_the_features_move(task, options, method):
    model = LinearRegression() if task == "number" else LogisticRegression()
    model.fit(*draw(0, 0, task))
    new_X, new_y = draw(2, 0.7, task, 8000)
    found = sp.estimate_risk(model, *draw(1, 0, task, 6000), new_X, method=method, **options)
    predict = model.predict_proba if task == "three" else model.predict
    truth = sp.audit(new_y, predict(new_X), **options).ordinary_risk
    assert abs(found.risk - truth) < 0.4 * (truth - found.old_risk)
    assert "assume" in str(found)


def test_a_model_without_probabilities_is_sent_to_the_other_method():
    X, y = draw(0, 0, "two", 200)
    with pytest.raises(sp.InputError, match="importance"):
        sp.estimate_risk(LinearSVC().fit(X, y), X, y, X)


@pytest.mark.parametrize("most", [25_000, 2000])
def test_the_weights_follow_the_relative_ratio_of_the_densities(most, monkeypatch):
    monkeypatch.setattr(density_ratio, "MOST_ROWS", most)
    old, new = draw(0, 0, "two", 5000)[0], draw(1, 1, "two", 3000)[0]
    ratio = np.exp(old[:, 0] - 0.5)
    truth = ratio / (0.9 + 0.1 * ratio)
    found = sp.importance_weights(old, new)
    assert np.abs(found.weights - truth / truth.mean()).mean() < 0.2
    assert "assume" in str(found)
    assert np.array_equal(np.asarray(found), found.weights)


def test_tables_with_nothing_in_common_are_warned_of():
    old = draw(0, 0, "two", 300)[0]
    with pytest.warns(sp.ShiftproofWarning, match="almost always"):
        sp.importance_weights(old, old + 100)


def run(line):
    result = CliRunner().invoke(main, line)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_commands_adapt_and_estimate_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, new = (pl.DataFrame({"x": draw(m, m, "two", 1000)[0][:, 0]}) for m in (0, 1))
    old.with_columns(y=pl.col("x") ** 2).write_csv("old.csv")
    new.write_csv("new.csv")
    fit = "fit old.csv --target y --learner linear --alpha 0.001 --shift kl:0"
    assert "assume" not in run(f"{fit} -o plain")
    assert "Importance weights assume" in " ".join(run(f"{fit} -o m --adapt-to new.csv").split())
    errors = [
        np.mean((sp.load(m).predict(new) - new["x"].to_numpy() ** 2) ** 2) for m in ("m", "plain")
    ]
    assert errors[0] < 0.6 * errors[1]

    compare = "compare old.csv new.csv --model plain"
    assert json.loads(run(f"{compare} --json"))["risk_estimate"] is None
    found = json.loads(run(f"{compare} --estimate confidence --json"))["risk_estimate"]
    assert found["risk"] > 1.5 * found["old_risk"]
    assert "assume" in run(f"{compare} --estimate importance")
    assert CliRunner().invoke(main, "compare old.csv new.csv --estimate importance").exit_code == 2


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_the_statistics_of_numbers_are_scipys(decimals):
    old, new = (draw(m, m / 2, "two", 500 + m)[0][:, 0].round(decimals) for m in (0, 1))
    found = OldColumn(pl.Series(old)).compare(pl.Series(new))
    assert found.kolmogorov_smirnov == pytest.approx(ks_2samp(old, new).statistic)


def test_the_statistics_of_bins_are_the_textbook_ones():
    p, q = np.array([0.5, 0.3, 0.2]), np.array([0.2, 0.3, 0.5])
    for values in (["a", "b", None], [1.0, 2.0, None], [2, 1, 0]):
        old, new = (pl.Series(np.repeat(values, (10 * s).astype(int)).tolist()) for s in (p, q))
        found = OldColumn(old).compare(new)
        assert found.psi == pytest.approx(0.6 * np.log(2.5))
        assert found.jensen_shannon == pytest.approx(jensenshannon(p, q, base=2))
    halved = OldColumn(pl.Series(np.arange(100.0))).compare(pl.Series(np.r_[0:100, 0:50] * 1.0))
    assert halved.psi == pytest.approx(np.log(2) / 6)
    assert OldColumn(pl.Series([5] * 9)).compare(pl.Series([4] * 9)).jensen_shannon == 1


def test_each_period_of_the_new_table_is_compared_with_the_old_one():
    rng = np.random.default_rng(0)
    days = np.datetime64("2024-01-01") + rng.integers(91, size=1500)
    x = rng.normal(size=1500) + (days >= np.datetime64("2024-03-01"))
    old = pl.DataFrame({"x": rng.normal(size=800), "kind": rng.choice(["a", "b"], 800)})
    new = pl.DataFrame({"x": x, "kind": rng.choice(["A", "B"], 1500), "day": days})
    found = sp.compare(old, new, time="day", periods="month")
    assert found.periods.filter(pl.col("psi") > 0.1).select("period", "column").rows() == [
        ("2024-03", "x")
    ]
    assert found.changes[0].kolmogorov_smirnov == pytest.approx(ks_2samp(old["x"], x).statistic)
    assert len(found.to_dict()["periods"]) == 6
    assert "2024-03" in str(found)
