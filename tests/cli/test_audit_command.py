"""``shiftproof audit``, as a user and a scheduler meet it."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.pipeline import make_pipeline

import shiftproof as sp
from shiftproof._cli.main import main

BASE = "audit old.csv --target label --prediction guess --group site"


def table(seed, flipped):
    rng = np.random.default_rng(seed)
    score = rng.uniform(size=1200)
    return pl.DataFrame(
        {
            "label": np.where((score > 0.6) ^ (rng.random(1200) < flipped), ">50K", "<=50K"),
            "guess": np.where(score > 0.6, ">50K", "<=50K"),
            "score": score,
            "site": rng.choice(["north", "south"], 1200),
            "day": np.datetime64("2024-01-01") + 91 * seed + np.arange(1200) * 91 // 1200,
        }
    )


OLD, SAME, WORSE = table(0, 0.1), table(1, 0.1), table(2, 0.45)
EXPECTED = sp.audit(OLD["label"], OLD["guess"], sample_group=OLD["site"])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, frame in {"old": OLD, "same": SAME, "worse": WORSE}.items():
        frame.write_csv(f"{name}.csv")
    pl.concat([OLD, SAME, WORSE]).write_csv("all.csv")


def run(line, status=0):
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code == status, result.output
    return result


def test_json_holds_the_library_figures_and_the_report_is_written():
    figures = json.loads(run(f"{BASE} --probability score --json --report page.html").stdout)
    assert (figures["rows"], figures["interval"]) == (1200, list(EXPECTED.interval))
    assert len(figures["groups"]) == 4
    assert figures["metrics"][0]["auc"] > 0.8
    assert "north / &gt;50K" in Path("page.html").read_text(encoding="utf-8")


def test_a_saved_model_predicts_for_the_audit():
    model = make_pipeline(sp.TableEncoder(), sp.RobustClassifier()).fit(
        OLD[["score"]], OLD["label"]
    )
    sp.save(model, "model")
    figures = json.loads(
        run("audit same.csv --target label --model model --loss brier --json").stdout
    )
    expected = sp.audit(SAME["label"], model.predict_proba(SAME[["score"]]), loss="brier")
    assert figures["worst_case_risk"] == pytest.approx(expected.worst_case_risk)


def test_costs_are_read_from_flags():
    figures = json.loads(run(f"{BASE} --cost >50K=5 --cost <=50K:>50K=2 --json").stdout)
    expected = sp.audit(OLD["label"], OLD["guess"], cost=[[0, 2], [5, 0]])
    assert figures["ordinary_risk"] == pytest.approx(expected.ordinary_risk)


def test_the_gate_says_what_it_tests_and_noise_does_not_trip_it():
    within_noise = (EXPECTED.interval[0] + EXPECTED.worst_case_risk) / 2
    assert "Gate passed: the lower end" in run(f"{BASE} --fail-above {within_noise}").stdout
    assert "the estimate" in run(f"{BASE} --fail-above {within_noise} --gate estimate", 1).stdout
    assert json.loads(run(f"{BASE} --fail-above 0.05 --json", 1).stdout)["gate"]["failed"]


def test_the_monitor_inherits_the_reference_and_sets_the_status():
    Path("reference.json").write_text(run(f"{BASE} --shift chi2:0.2 --json").stdout)
    assert (
        "not breached" in run("audit same.csv --prediction guess --reference reference.json").stdout
    )
    line = "audit worse.csv --prediction guess --reference reference.json"
    figures = json.loads(run(f"{line} --json", 1).stdout)
    assert figures["shift"] == "chi2:0.2"
    assert figures["backtest"]["periods"][0]["within_effect"] > 0.3
    assert "Leave out --shift" in run(f"{line} --shift kl:1", 2).stderr
    assert "grouped by" in run(f"{line} --group guess", 2).stderr


def test_a_date_column_gives_a_backtest():
    line = BASE.replace("old", "all") + " --time day --periods quarter --json --report page.html"
    periods = json.loads(run(line).stdout)["backtest"]["periods"]
    verdicts = {period["period"]: period["verdict"] == "breached" for period in periods}
    assert verdicts == {"2024-Q2": False, "2024-Q3": True}
    assert "Did the worst case hold?" in Path("page.html").read_text(encoding="utf-8")
    assert (
        len(
            json.loads(run(f"{line} --baseline 2024-Q1 --baseline 2024-Q2").stdout)["backtest"][
                "periods"
            ]
        )
        == 1
    )


def test_labels_spelled_two_ways_stop_the_audit():
    OLD.with_columns(pl.col("guess") + ".").write_csv("old.csv")
    message = run(f"{BASE} --report page.html", 2).stderr
    assert "'>50K.'" in message
    assert "'>50K'" in message
    assert not Path("page.html").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("audit old.csv --target label", "--model"),
        ("audit old.csv --target label --prediction score", "--probability"),
        (f"{BASE} --fail-above 30", "0.3"),
        (f"{BASE} --cost rich=5", "classes are"),
        (f"{BASE} --reference old.csv", "not a saved audit"),
        (f"{BASE} --report old.csv", "old.csv"),
        (f"{BASE} --baseline 2024", "--time"),
    ],
)
def test_bad_input_exits_with_a_remedy(line, message):
    assert message in run(line, 2).stderr
