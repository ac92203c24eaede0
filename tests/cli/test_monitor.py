"""A model is monitored by the figures that it carries."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import shiftproof as sp
from shiftproof._cli.main import main

FITS = {
    "rows": {"drop": ["month", "site"], "shift": "kl:0.01"},
    "time": {"drop": "site", "time": "month"},
    "domains": {"drop": "month", "group": "site", "cv": "group"},
    "periods": {
        "drop": "site",
        "time": "month",
        "periods": "auto",
        "learner": "linear",
        "shift": "kl:0",
    },
}


def table(seed, size, share=0.08):
    """Only the share of the rare class differs between tables."""
    rng = np.random.default_rng(seed)
    y = rng.random(size) < share
    columns = {
        "x": rng.normal(size=size) + y,
        "site": rng.choice(list("abcde"), size),
        "month": rng.integers(8, size=size) if share < 0.5 else np.full(size, 8 + seed),
        "y": np.where(y, "yes", "no"),
    }
    return pl.DataFrame(columns)


def run(line, status=0):
    result = CliRunner().invoke(main, line)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitor")
    for name, options in FITS.items():
        result = sp.fit_table(table(0, 1500), target="y", output=folder / name, **options)
        (folder / f"{name}.json").write_text(json.dumps(result.to_dict()))
    table(1, 100).write_csv(folder / "same.csv")
    table(2, 100, 0.6).write_csv(folder / "late.csv")
    return folder


@pytest.fixture(autouse=True)
def _inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.mark.parametrize("model", FITS)
@pytest.mark.parametrize(("data", "status"), [("same.csv", 0), ("late.csv", 1)])
def test_the_model_and_the_json_of_its_fit_give_one_verdict(model, data, status):
    line = f"audit {data} --model {model} --json"
    references = ("", f" --reference {model}.json", f" --reference {model}")
    found = [json.loads(run(line + each, status).stdout)["backtest"] for each in references]
    assert len({each["reference"]["limit"] for each in found}) == 1
    assert found[0]["periods"][0]["groups_changed"] is False or status
    rows = pl.read_csv(data)
    assert sp.monitor(sp.load(model), rows["y"], X=rows).breached == bool(status)


def test_a_larger_class_share_fires_inside_the_worst_case():
    model = sp.load("time")
    fitted = sp.fit_table(table(0, 3000), target="y", drop=["site", "month"], loss="brier")
    rows = table(3, 3000, 0.35)
    result = sp.monitor(fitted, rows["y"], fitted.model.predict_proba(rows))
    assert result.periods["risk"][0] < fitted.report.worst_case_risk
    assert result.breached
    limit = sp.monitor(model, rows["y"], X=rows).reference.limit
    assert limit == pytest.approx(1.2 * model.report_.ordinary_risk, rel=0.1)


def test_a_small_calm_batch_does_not_overrule_the_skill_of_validation():
    result = sp.audit_table(table(1, 25), model="rows")
    assert result.report.skill == "none"
    assert "Keep the model" in str(result)
    assert "Do not deploy" in str(sp.audit_table(table(1, 25), model="rows", monitor=False))


def test_the_advice_is_the_next_command():
    text = " ".join(run("audit late.csv --model time", 1).stdout.split())
    command = text.split("`")[1]
    assert command == "shiftproof update time late.csv -o time-updated"
    run(command.removeprefix("shiftproof "))
    table(5, 100, 0.6).write_csv("later.csv")
    assert "was not breached" in run("audit later.csv --model time-updated").stdout
    assert "sp.update(" in str(sp.audit_table("late.csv", model="time"))


@pytest.mark.parametrize(
    "options", ["--shift chi2:1", "--by sample", "--loss brier", "--cost yes=5", "--group site"]
)
def test_other_options_change_the_audit_and_not_the_monitor(options):
    plain, other = (
        json.loads(run(f"audit same.csv --model rows --json {each}").stdout)
        for each in ("", options)
    )
    assert other["worst_case_risk"] != plain["worst_case_risk"]
    assert other["backtest"] == plain["backtest"]


def test_a_gate_periods_or_a_flag_keep_the_monitor_from_failing():
    line = "audit late.csv --model rows"
    assert "gate alone" in " ".join(run(f"{line} --fail-above 0.99").stdout.split())
    pl.concat([table(2, 100, 0.6), table(3, 100, 0.6)]).write_csv("months.csv")
    by_month = "audit months.csv --model rows --time month"
    assert "Monitor" not in run(by_month).stdout
    assert "backtest" not in json.loads(run(f"{line} --no-monitor --json").stdout)
    run(f"{by_month} --reference rows", 1)


def test_a_model_without_figures_is_audited_as_before():
    rows = table(0, 500)
    model = sp.RobustClassifier().fit(rows[["x"]], rows["y"])
    sp.save(model, "bare")
    assert "Monitor" not in run("audit late.csv --model bare --target y").stdout
    assert "own figures" in run("audit late.csv --model bare --target y --sequential s", 2).stderr
    with pytest.raises(sp.InputError, match="no figures"):
        sp.monitor(model, rows["y"], X=rows[["x"]])


def test_a_model_that_follows_a_trend_is_calm_in_its_past_and_in_the_next_period():
    rng = np.random.default_rng(0)

    def draw(month):
        x = rng.random((len(month), 1))
        return x, 10 * x[:, 0] + month + rng.normal(size=len(month))

    months = np.arange(1200) // 100
    model = sp.RobustAutoRegressor().fit(*draw(months), time=months)
    for month in (rng.permutation(months)[:200], np.full(200, 12)):
        X, y = draw(month)
        result = sp.monitor(model, y, model.predict(X, time=month))
        assert not result.breached
        assert not result.periods["groups_changed"][0]
    assert sp.monitor(model, y + 15, X=X).breached


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"shift": "mmd:0.001"}, {"weight": "w"}])
def test_any_fit_can_be_monitored(options):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"x": rng.normal(size=400), "w": rng.choice([0.01, 1.0], 400)})
    rows = rows.with_columns(y=pl.col("x") + pl.Series(rng.normal(size=400)) / pl.col("w").sqrt())
    fit = sp.fit_table(rows[:200], target="y", learner="linear", alpha=0.01, **options)
    assert not sp.audit_table(rows[200:], model=fit.model).backtest.breached
    assert sp.audit_table(rows[200:].with_columns(pl.col("y") + 40), model=fit.model).failed


def test_a_file_carries_the_sequential_test_and_no_row_counts_twice(monkeypatch):
    line = "audit batch.csv --model time --sequential state.json --json"
    rows = table(4, 100, 0.6)
    for size, looks, status in [(3, 1, 0), (3, 1, 0), (6, 2, 0), (100, 3, 1)]:
        rows[:size].write_csv("batch.csv")
        test = json.loads(run(line, status).stdout)["backtest"]["sequential"]
        assert (test["looks"], test["rows"]) == (looks, size)
    with monkeypatch.context() as later_polars:
        later_polars.setattr(
            pl.DataFrame, "hash_rows", lambda self: pl.zeros(len(self), eager=True)
        )
        assert json.loads(run(line, 1).stdout)["backtest"]["sequential"]["rows"] == 100
    before = Path("state.json").read_text()
    assert "another model" in run(line.replace("time", "rows"), 2).stderr
    assert Path("state.json").read_text() == before
    assert "holds no sequential" in run(line.replace("state", "time"), 2).stderr
    assert "Leave out --time" in run(f"{line} --time month", 2).stderr
