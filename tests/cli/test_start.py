"""Each command imports only what it needs."""

import io
import subprocess
import sys
from functools import partial

import numpy as np
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from polars.testing import assert_frame_equal
from sklearn.preprocessing import StandardScaler

import shiftproof as sp
from shiftproof._cli.main import COMMANDS
from shiftproof._store.peek import needs_sklearn

LISTING_MODULES = """
import atexit, runpy, sys

atexit.register(lambda: print(*sys.modules, file=sys.stderr))
runpy.run_module("shiftproof", run_name="__main__")
"""
FOR_OTHER_WORK = {"pandas", "matplotlib", "jinja2", "skops", "fastexcel", "dask", "torch"}
FOR_FITTING = {"sklearn", "joblib", "scipy.optimize", "scipy.stats", "scipy.spatial"} | {
    f"shiftproof.{name}" for name in ("_fit", "_solvers.linear.solve", "_audit.report", "_monitor")
}


def run(folder, *words):
    """The output of a command, and the modules that it imported."""
    command = [sys.executable, "-c", LISTING_MODULES, *words]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout, set(result.stderr.splitlines()[-1].split())


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    x, shop = rng.normal(size=400), rng.integers(3, size=400)
    table = pl.DataFrame({"x": x, "shop": np.array(["a", "b", "c"])[shop]}).with_columns(
        day=pl.date(2024, 1, 1) + pl.duration(days=pl.int_range(400) // 4),
        sales=x**2 + shop + rng.normal(size=400) / 4,
    )
    table.write_csv(tmp_path / "table.csv")
    return table


def test_help_imports_nothing_heavy(tmp_path):
    output, modules = run(tmp_path, "--help")
    assert "click" in modules
    assert not modules & {"numpy", "polars", "sklearn", "scipy", "rich", "matplotlib"}
    assert all(name in output for name in COMMANDS)


def test_fit_imports_nothing_for_other_work(tmp_path, table):
    _, modules = run(tmp_path, "fit", "table.csv", "--target", "sales", "-o", "m.model")
    assert not modules & {*FOR_OTHER_WORK, "sklearn.compose"}


@pytest.mark.parametrize("task", ["classes", "updated in time"])
def test_predict_imports_nothing_that_fits_and_answers_as_the_estimator_does(tmp_path, table, task):
    if task == "classes":
        model = sp.fit_table(table.with_columns(pl.col("sales") > 2), target="sales").model
    else:
        model = sp.fit_table(table[:300], target="sales", time="day").model
        model = sp.update_table(model, table[300:].with_columns(pl.col("sales") + 1))
    sp.save(model, tmp_path / "m.model")
    flags = ["--coverage", "0.8", "--reasons", "1"]
    output, modules = run(tmp_path, "predict", "m.model", "table.csv", *flags)
    assert not modules & (FOR_OTHER_WORK | FOR_FITTING)
    expected = sp.predict_table(model, table, coverage=0.8, reasons=1).table
    assert_frame_equal(pl.read_csv(io.StringIO(output), schema=expected.schema), expected)


def test_scikit_learn_is_not_hidden_from_a_model_that_needs_it(tmp_path, table):
    X, y = table[["x"]], table["sales"]
    automatic = partial(sp.RobustAutoRegressor, learners="linear")
    for model in (
        sp.RobustRegressor("kl:0").fit(X, y),
        automatic().fit(X.to_numpy(), y),
        automatic(learners=[sp.RobustRegressor("kl:0")]).fit(X, y),
        automatic(learners=[LGBMRegressor(n_jobs=1, n_estimators=3, verbose=-1)]).fit(X, y),
        automatic(encoder=StandardScaler()).fit(X, y),
        automatic(encoder=sp.TableEncoder().set_output(transform="polars")).fit(X, y),
    ):
        sp.save(model, tmp_path / "m.model")
        assert needs_sklearn(tmp_path / "m.model"), model
    assert needs_sklearn(tmp_path / "table.csv")
