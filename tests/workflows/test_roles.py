"""Every role against every step of a model's life.

Each role has a table on which forgetting it gives a figure that is far off. The model is told of
the role once, in `fit`, and is then read from its file.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
import pytest

import shiftproof as sp

ROWS = 600


def base(seed):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, ROWS))
    day = np.datetime64("2022-01-01") + 120 * seed + np.arange(ROWS) // 5
    return rng, pl.DataFrame({"day": day, "x": x, "y": 2 * x + noise})


def weighted(seed):
    """Half of the rows hardly count, and are noisy and biased."""
    rng, table = base(seed)
    is_light = rng.random(ROWS) < 0.5
    y = table["y"] + is_light * rng.normal(5, 3, ROWS)
    return table.with_columns(y=y, w=np.where(is_light, 0.002, 1.0))


def exposed(seed):
    rng, table = base(seed)
    years = rng.uniform(10, 40, ROWS)
    return table.with_columns(y=rng.poisson(years * np.exp(table["x"].to_numpy() / 3)), years=years)


def in_units(seed):
    """A model that has seen some of a patient's visits would know the others."""
    rng, table = base(seed)
    who = np.arange(ROWS) // 4
    x, own = rng.normal(size=(2, ROWS))[:, who]
    x = x + 1e-4 * rng.normal(size=ROWS)
    y = 2 * x + own + 0.1 * rng.normal(size=ROWS)
    return table.with_columns(x=x, y=y, patient=ROWS * seed + who)


def in_time(seed):
    table = base(seed)[1]
    return table.with_columns(pl.col("y") + 6 * (pl.col("day").dt.weekday() > 5))


def grouped(seed):
    rng, table = base(seed)
    return table.with_columns(site=rng.choice(["north", "south"], ROWS))


def classes(seed):
    table = base(seed)[1]
    return table.with_columns(
        y=pl.when(pl.col("y") > 1).then(pl.lit("yes")).otherwise(pl.lit("no"))
    )


def squared_error(table, predicted):
    weights = table["w"] if "w" in table.columns else None
    return np.average((table["y"].to_numpy() - predicted) ** 2, weights=weights)


def squared_error_of_rates(table, predicted):
    misses = (table["y"].to_numpy() - predicted) / table["years"].to_numpy()
    return np.average(misses**2, weights=table["years"])


def pinball(table, predicted):
    return np.mean(np.abs(table["y"].to_numpy() - predicted)) / 2


def cost(table, predicted):
    y = table["y"].to_numpy()
    return np.mean((y != predicted) * np.where(y == "yes", 8, 1))


@dataclass(frozen=True)
class Role:
    """``best`` is about the risk of a good model that knows the role."""

    draw: Callable
    options: dict
    judge: Callable
    best: float


ROLES = {
    "weight": Role(weighted, {"weight": "w"}, squared_error, 1.07),
    "exposure": Role(exposed, {"exposure": "years"}, squared_error_of_rates, 0.05),
    "unit": Role(in_units, {"unit": "patient"}, squared_error, 1.0),
    "time": Role(in_time, {"time": "day"}, squared_error, 1.0),
    "group": Role(grouped, {"group": "site"}, squared_error, 1.0),
    "loss": Role(lambda seed: base(seed)[1], {"loss": "quantile"}, pinball, 0.4),
    "cost": Role(classes, {"cost": {"yes": 8}}, cost, 0.29),
}


def true_risk(role, model, table):
    return role.judge(table, sp.predict_table(model, table).table["prediction"].to_numpy())


def close(expected):
    """Equal but for the noise of a few hundred rows."""
    return pytest.approx(expected, rel=0.35)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    @cache
    def fit(name):
        path = tmp_path_factory.mktemp("roles") / "m.model"
        drop = () if name == "time" else "day"
        sp.fit_table(ROLES[name].draw(0), target="y", drop=drop, output=path, **ROLES[name].options)
        return sp.load(path)

    return fit


def fit(role, model):
    assert model.report_.ordinary_risk == close(role.best)


def predict(role, model):
    assert true_risk(role, model, role.draw(1)) == close(role.best)


def cover(role, model):
    table = role.draw(2)
    found = sp.predict_table(model, table, coverage=0.9).table
    if "lower" in found.columns:
        is_held = table["y"].is_between(found["lower"], found["upper"])
    else:
        is_held = found["prediction_set"].str.contains(table["y"])
    weights = table["w"] if "w" in table.columns else None
    assert 0.83 < np.average(is_held, weights=weights) < 0.98


def audit(role, model):
    table = role.draw(2)
    result = sp.audit_table(table, model=model)
    assert result.report.ordinary_risk == pytest.approx(true_risk(role, model, table))
    assert result.backtest.periods["risk"].item() == pytest.approx(result.report.ordinary_risk)
    assert not result.failed
    assert role.judge is cost or not result.report.slices  # only classes have a hard region


def compare(role, model):
    old, new = role.draw(2), role.draw(3)
    found = sp.compare(old, new, model, estimate="confidence")
    assert not found.matters
    assert found.risk_change.new_risk == pytest.approx(true_risk(role, model, new))
    assert found.risk_estimate.risk == close(role.best)


def update(role, model):
    updated = sp.update_table(model, role.draw(1))
    assert updated.card_.schema.roles == model.card_.schema.roles
    assert true_risk(role, updated, role.draw(2)) == close(role.best)
    for step in (fit, cover, audit):
        step(role, updated)


def replay(role, model):
    table = pl.concat([role.draw(seed) for seed in range(2)])
    options = {"time": "day", "every": "month", "learner": "linear"} | role.options
    for policy in sp.replay(table, target="y", **options).to_dict()["policies"]:
        assert policy["risk"] == close(role.best)


@pytest.mark.parametrize("step", [fit, predict, cover, audit, compare, update, replay])
@pytest.mark.parametrize("role", ROLES)
def test_a_step_honours_a_role(fitted, role, step):
    step(ROLES[role], fitted(role))
