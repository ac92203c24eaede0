"""``--scheduler`` gives what the commands give in memory."""

import json

import numpy as np
import polars as pl
import psutil
import pytest
from distributed import LocalCluster
from polars.testing import assert_frame_equal

import shiftproof as sp
from shiftproof._cluster import spread
from shiftproof._cluster.cluster import ClusterData
from shiftproof._cluster.connection import connect
from shiftproof._tables.parse import parquet
from tests.cli.test_fit_predict import assert_same, customers, predictions, run


@pytest.fixture(scope="module")
def scheduler():
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        1, processes=False, protocol="tcp", host="127.0.0.1", scheduler_kwargs=quiet
    ) as cluster:
        yield "--scheduler", cluster.scheduler_address


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """Pieces that disagree: each lacks a class or a target, or has gaps or spellings of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 4000)
    table = customers(1500).sort("paid")
    table[list(range(20)), "paid"] = None
    table[list(range(30, 90)), "region"] = None
    table[list(range(1400, 1500)), "paid"] = "YES"
    for number, (start, stop) in enumerate([(0, 20), (20, 20), (20, 1400), (1400, 1500)]):
        table[start:stop].write_parquet(f"parts/batch={number}/part.parquet", mkdir=True)
    return table


FLAGS = ("--target", "paid", "--group", "region", "--drop", "id", "--drop", "batch")
LINEAR = ("--learner", "linear")


def cleaned(table):
    """The rows that have a target, with one spelling for each label."""
    return table[20:].with_columns(
        pl.col("paid").str.to_lowercase(), pl.col("region").fill_null("")
    )


def test_the_model_is_the_one_that_memory_gives_for_all_rows(scheduler, table):
    line = ("fit", "parts", *FLAGS[:2], *FLAGS[4:], *LINEAR, "--alpha", 0.01)
    run(*line, "-o", "there", *scheduler)
    run(*line, "-o", "here")
    there, here = (sp.coefficients(sp.load(name))["coefficient"] for name in ("there", "here"))
    np.testing.assert_allclose(there, here, atol=1e-4)


def test_fit_predict_and_audit_agree_with_memory(scheduler, table):
    line = ("fit", "parts", *FLAGS, *LINEAR, "--alpha", 0.01, "--shift", "kl:0.5", "--json")
    result = run(*line, "-o", "m", *scheduler)
    figures, memory = json.loads(result.stdout), json.loads(run(*line, "-o", "here").stdout)
    assert (figures["training_rows"], figures["classes"]) == (1480, ["no", "yes"])
    assert "Left out 20 rows" in result.stderr
    candidates = figures["selection"]["candidates"]
    assert {each["training"] for each in candidates} == {"plain", "reweighted", "robust"}
    assert figures["worst_case_risk"] == pytest.approx(memory["worst_case_risk"], abs=0.02)

    flags = ("m", "parts", "--id", "id", "--id", "batch", "--probabilities")
    assert_same(predictions(*flags, *scheduler), predictions(*flags))
    assert predictions(*flags)["id"].equals(table["id"])

    flags = ("audit", "parts", "--model", "m", "--cost", "yes=2", "--json")
    ours, memory = (json.loads(run(*flags, *more).stdout) for more in (scheduler, ()))
    for key in ("rows", "ordinary_risk", "worst_case_risk", "interval"):
        assert ours[key] == pytest.approx(memory[key])


@pytest.mark.parametrize("learner", ["auto", "boosting"])
def test_a_sample_chooses_and_all_rows_train(scheduler, table, monkeypatch, learner):
    monkeypatch.setattr(spread, "SAMPLE_ROWS", 150)
    gather, shard_rows = ClusterData.gather, []

    def counting(self, function, slices, *shared):
        shard_rows.extend(len(part.compute().X) for part in slices.parts)
        return gather(self, function, slices, *shared)

    monkeypatch.setattr(ClusterData, "gather", counting)
    step = 3.0 * (pl.col("balance").abs() > 700)
    noise = np.random.default_rng(0).normal(size=1500)
    table = table.with_columns(amount=step + noise, truth=step, weight=pl.int_range(1500) % 3)
    table.write_parquet("all.parquet")
    table.select("balance", "region", "amount", "weight").write_parquet("t.parquet")
    flags = ("--target", "amount", "--group", "region", "--weight", "weight", "--learner", learner)
    result = run("fit", "t.parquet", *flags, "--folds", 2, "-o", "m", "--json", *scheduler)
    assert "of the 1,000 rows chose the model" in result.stderr
    unseen = table.filter(pl.col("weight") == 0)
    error = np.mean((sp.load("m").predict(unseen) - unseen["truth"].to_numpy()) ** 2)
    assert error < 0.1 * unseen["truth"].var()
    assert sum(shard_rows) == 1000
    if learner == "auto":
        flags = ("predict", "m", "all.parquet", "--coverage", 0.8, "-o")
        run(*flags, "there.parquet", *scheduler)
        run(*flags, "here.parquet")
        assert_frame_equal(pl.read_parquet("there.parquet"), pl.read_parquet("here.parquet"))


def test_ranges_and_rules_are_the_groups_that_memory_makes(scheduler):
    flags = ("--prediction", "paid", "--group", "balance", "--group", "plan = gold", "--json")
    line = ("audit", "parts", "--target", "paid", *flags)
    here, there = (json.loads(run(*line, *more).stdout) for more in ((), scheduler))
    assert there["columns"] == here["columns"]
    assert there["groups"] == here["groups"]


def test_compare_samples_the_rows_and_counts_the_groups(scheduler, table, monkeypatch):
    monkeypatch.setattr(spread, "SAMPLE_ROWS", 400)
    rows = pl.int_range(1500)
    table = table.drop("id", "day")
    table.with_columns(row=rows).write_parquet("old.parquet")
    moved = pl.col("balance") + 4000 * (rows >= 1000)
    rare = pl.when(rows == 7).then(pl.lit("LATAM")).otherwise("region")
    table.with_columns(row=rows + 1500, balance=moved, region=rare).write_parquet("new.parquet")
    line = ("compare", "old.parquet", "new.parquet", "--group", "region", "--json")
    here, there = json.loads(run(*line).stdout), run(*line, *scheduler)
    assert "Compared random samples" in there.stderr
    there = json.loads(there.stdout)
    assert (there["old_rows"], there["new_rows"]) == (1500, 1500)
    assert there["sampled_rows"] == pytest.approx([400, 400], abs=60)
    assert there["groups"] == here["groups"]
    assert there["effect_size"] == pytest.approx(here["effect_size"], abs=0.1)
    assert {x["column"] for x in there["changes"]} == {x["column"] for x in here["changes"]}
    assert min(each["row"] for each in there["shifted_rows"]) > 1000


def test_regression_with_many_categories(scheduler, table):
    shops = pl.Series("shop", np.arange(1500) % 250).cast(pl.String)
    table.select("balance", shops, guess=pl.col("balance") + 3).write_parquet("shops.parquet")
    flags = ("shops.parquet", "--target", "balance", "--json", *scheduler)
    plain = (*LINEAR, "--alpha", 1e-6, "--shift", "kl:0")
    figures = json.loads(run("fit", *flags, *plain, "-o", "m").stdout)
    assert sp.load("m").encoder_.sparse_output_
    assert figures["ordinary_risk"] < 1e-3 * table["balance"].var()
    figures = json.loads(run("audit", *flags, "--prediction", "guess").stdout)
    assert figures["worst_case_risk"] == pytest.approx(9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", "parts", "-o", "m", "--time-limit", 9), "--time-limit"),
        (("fit", "parts", "-o", "m", "--cv", "time"), "--cv time without --time"),
        (("fit", "parts", "-o", "m", "--shift", "mmd:0.1"), "all rows in memory"),
        (("fit", "table.csv", "-o", "m"), "Parquet only"),
        (("audit", "parts", "--prediction", "plan", "--periods", "3"), "--periods"),
    ],
)
def test_what_cannot_work_is_refused_by_name(scheduler, table, arguments, message):
    table.write_csv("table.csv")
    assert message in run(*arguments, "--target", "paid", *scheduler, status=2).stderr


def test_a_local_cluster_listens_on_this_machine_only_and_prints_nothing(capfd):
    with connect("local"):
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [socket for process in family for socket in process.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert not capfd.readouterr().out


def test_kinds_come_from_all_pieces(scheduler):
    x = np.linspace(0, 10, 300)
    days = [f"2024-01-{1 + i % 28:02}" for i in range(20)]
    first = pl.DataFrame({"x": [None] * 20, "note": days, "y": np.full(20, 15.0)})
    first.write_parquet("t/0.parquet", mkdir=True)
    pl.DataFrame({"x": x, "note": ["none"] * 300, "y": 3 * x}).write_parquet("t/1.parquet")
    plain = (*LINEAR, "--alpha", 1e-6, "--shift", "kl:0")
    run("fit", "t", "--target", "y", *plain, "-o", "m", *scheduler)
    new = pl.DataFrame({"x": [1.0, 9.0], "note": "none"})
    np.testing.assert_allclose(sp.load("m").predict(new), [3, 27], atol=0.1)


def test_the_monitor_gives_the_verdict_that_memory_gives(scheduler, table):
    run("fit", "parts", *FLAGS, "--learner", "linear", "--alpha", 0.01, "-o", "m")
    rows = cleaned(table)
    rows.with_columns(pl.col("paid").reverse()).write_parquet("late.parquet")
    line = ("audit", "late.parquet", "--model", "m", "--json")
    here, there = (json.loads(run(*line, *more, status=1).stdout) for more in ((), scheduler))
    for name in ("risk", "low", "within_effect"):
        found = there["backtest"]["periods"][0][name]
        assert found == pytest.approx(here["backtest"]["periods"][0][name])
    assert "not monitored" in run(*line, "--loss", "brier", *scheduler).stderr
