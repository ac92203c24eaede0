"""A monotone column is monotone in every member, in their blend and after an update."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.tree import DecisionTreeRegressor

import shiftproof as sp
from shiftproof._cli.main import main
from tests.shipping.models import fitted, new_rows, outputs, shops, updated

SIGNS = {"debt": 1, "visits": -1}
GRIDS = {"debt": np.r_[-1e6, np.linspace(-5, 5, 150), 1e6], "visits": np.arange(-2, 9, 0.5)}
NAMES = ["amounts", "changes", "two classes", "shuffled"]


def largest_violation(predict, X, signs=SIGNS, grids=GRIDS):
    """The largest step against a sign, as one column of each row moves along its grid."""
    steps = []
    for name, sign in signs.items():
        grid = pl.DataFrame({name: grids[name]})
        found = predict(X.drop(name).join(grid, how="cross", maintain_order="left_right"))
        curves = found.reshape(len(X), len(grid), -1)[..., -1]
        steps.append(np.max(-sign * np.diff(curves)))
    return max(steps)


@pytest.mark.parametrize("name", NAMES)
def test_every_member_and_the_blend_are_monotone(name):
    model, X = fitted(name, **SIGNS).model_, new_rows(name, 30)
    assert largest_violation(fitted(name).model_.predictions, X) > 0.01
    assert largest_violation(model.predictions, X) < 1e-12
    assert len(model.blend.members) >= 6
    for member in model.blend.members:
        alone = replace(model.blend, members=(member,), weights=np.ones(1), past_weights=None)
        assert largest_violation(alone.predict, X) < 1e-12


@pytest.mark.parametrize("name", NAMES)
def test_an_update_stays_monotone_when_the_new_rows_disagree(name):
    X = new_rows(name, 30)
    model = updated(name, **SIGNS)
    assert not np.allclose(outputs(model, X), outputs(fitted(name, **SIGNS), X))
    assert largest_violation(model.model_.predictions, X) < 1e-12


@pytest.mark.parametrize(
    ("form", "time"),
    [
        ("frame", None),
        ("frame", "day"),
        ("array", None),
        ("capitals", "day"),
        ("text", None),
        ("with old rows", None),
        ("with old rows", "day"),
    ],
)
def test_rows_that_turn_a_column_round_do_not_turn_the_model(form, time):
    def draw(n_rows, first_day, slope):
        a, b, noise = np.random.default_rng(first_day).normal(size=(3, n_rows)).round(1)
        day = first_day + np.arange(n_rows) // 50
        X = pl.DataFrame({"same": 1, "a": a, "b": b, "day": day})
        return X, slope * a + 0.2 * b + 0.1 * noise

    old, (X, y) = draw(400, 0, 1), draw(600, 8, -3)
    model = sp.RobustAutoRegressor(learners="linear", monotonic_cst=[1, 1, 0, 0]).fit(
        *old, time=time
    )
    if form == "array":
        model = sp.update(model, X.to_numpy(), y)
    else:
        given = {"capitals": X.rename({"a": "A"}), "text": X.cast({"a": pl.String})}.get(form, X)
        model = sp.update(model, given, y, old=old if form == "with old rows" else None)
    assert model.update_.changes
    grids = {"a": np.arange(-30, 30) / 10}
    assert largest_violation(model.predict, X[::50], {"a": 1}, grids) < 1e-12
    assert model.explain(X).columns == ["baseline", "same", "a", "b", "day"]


@pytest.mark.parametrize("seed", range(7))
def test_random_models_are_monotone_before_and_after_updates(seed, tmp_path):
    rng = np.random.default_rng(seed)
    signs = dict(zip("ab", rng.choice([-1, 1], 2).tolist(), strict=True))
    grids = dict.fromkeys(signs, np.linspace(-4, 4, 120))
    loss = ["squared_error", "absolute_error", "quantile", "poisson", "huber", None, None][seed]

    def draw(n_rows):
        values = rng.normal(size=(n_rows, 3))
        score = np.sin(values @ rng.normal(size=(3, 2))).sum(axis=1) + values @ rng.normal(size=3)
        values[rng.random(values.shape) < 0.1] = np.nan
        X = pl.DataFrame(values, list("abc")).with_columns(d=rng.choice(list("uvw"), n_rows))
        return X, score > 0 if loss is None else np.exp(score / 3)

    family = sp.RobustAutoClassifier if loss is None else sp.RobustAutoRegressor
    model = family("kl:0.3" if seed % 2 else "auto", loss=loss or "auto", monotonic_cst=signs, cv=2)
    X, y = draw(250)
    model.fit(X, y, sample_group=X["d"])
    for _ in range(2):
        assert largest_violation(model.model_.predictions, X[:20], signs, grids) < 1e-12
        sp.save(model, tmp_path / "saved.model")
        model = sp.update(sp.load(tmp_path / "saved.model"), *draw(200))
    assert largest_violation(model.model_.predictions, X[:20], signs, grids) < 1e-12


def test_a_constraint_that_is_true_keeps_the_effect_and_a_false_one_reports_its_cost():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (400, 2))
    y = 2 * np.tanh(3 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, 400)
    free, true, false = (
        sp.RobustAutoRegressor(monotonic_cst=each, cv=2).fit(X, y)
        for each in (None, [1, 0], [-1, 0])
    )
    assert np.diff(true.predict([[-0.5, 0], [0.5, 0]])) == pytest.approx(4 * np.tanh(1.5), abs=0.3)
    risks = dict(false.leaderboard_.select("name", "ordinary_risk").rows())
    assert risks["unconstrained blend"] == pytest.approx(free.report_.ordinary_risk)
    (note,) = [each for each in false.notes_ if "monotone in 'column_1'" in each]
    assert (
        f"is {false.report_.ordinary_risk:#.3g}, against {free.report_.ordinary_risk:#.3g}" in note
    )
    assert false.report_.ordinary_risk > 2


def test_the_command_constrains_the_probability_of_the_positive_class(tmp_path):
    X, score = shops(300)
    X.with_columns(y=np.where(score > 3, "bad", "good")).write_csv(tmp_path / "shops.csv")
    arguments = ["fit", str(tmp_path / "shops.csv"), "--target", "y", "-o", str(tmp_path / "m")]
    flags = ["--increasing", "Debt", "--decreasing", "visits", "--positive", "bad"]
    result = CliRunner().invoke(main, [*arguments, *flags, "--learner", "linear"])
    assert "without the constraint" in " ".join(result.stdout.split())
    model = sp.load(tmp_path / "m")
    assert largest_violation(lambda rows: model.predict_proba(rows)[:, 0], X[:20]) < 1e-12
    assert np.corrcoef(model.explain(X)["visits"], X["visits"])[0, 1] < -0.8
    for flags, message in [
        (["--increasing", "debts"], "--increasing 'debts' is not a column. Did you mean 'debt'?"),
        (["--decreasing", "y"], "--decreasing 'y' is not a feature"),
        (["--increasing", "debt", "--decreasing", "debt"], "cannot be increasing and decreasing"),
    ]:
        result = CliRunner().invoke(main, [*arguments, *flags])
        assert (result.exit_code, message in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": {"shop": 1}}, "'shop' cannot be monotone, because it is read as text"),
        ({"monotonic_cst": {"opened": 1}}, "read as date"),
        ({"monotonic_cst": {"date": 1}}, "read as the time"),
        ({"monotonic_cst": {"debt": 2}}, "is not valid"),
        ({"monotonic_cst": {3: 1}}, "is not valid"),
        ({"monotonic_cst": [1, 0]}, "for each of the 9 columns"),
        ({"monotonic_cst": {"dept": 1}}, "Did you mean 'debt'"),
        ({"learners": ["linear", DecisionTreeRegressor()]}, "your own learners"),
        ({"learners": "kernel"}, "A kernel cannot be monotone"),
        ({"shift": "wasserstein:0.1"}, "can be monotone"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_refused(options, message):
    model = sp.RobustAutoRegressor(monotonic_cst=SIGNS).set_params(**options)
    with pytest.raises(sp.InputError, match=message):
        model.fit(*shops(200), time="date")


def test_more_than_two_classes_have_no_direction():
    X, score = shops(200)
    with pytest.raises(sp.InputError, match="only for numbers or two classes"):
        sp.RobustAutoClassifier(monotonic_cst=SIGNS).fit(X, np.digitize(score, [2, 4]))
