"""Replays of histories whose best policy is known, and the record of a model's life."""

import json

import numpy as np
import polars as pl
import pytest

import shiftproof as sp
from tests.cli.test_fit_predict import run

OPTIONS = {"target": "y", "time": "date", "learner": "linear"}


def history(levels, seed=0):
    """Five rows a day, with one level for each month from January 2022."""
    rng = np.random.default_rng(seed)
    start = np.datetime64("2022-01")
    days = np.repeat(np.arange(start, start + len(levels), dtype="datetime64[D]"), 5)
    month = (days.astype("datetime64[M]") - start).astype(int)
    x, noise = rng.normal(size=(2, len(days)))
    return pl.DataFrame({"date": days, "x": x, "y": 2 * x + np.asarray(levels)[month] + noise})


JUMP = history([0] * 7 + [6] * 5)


@pytest.fixture(scope="module")
def result():
    return sp.replay(JUMP, delay="30d", **OPTIONS)


def risks(result, policy):
    return result.periods.filter(policy=policy)["risk"].to_numpy()


def test_a_lasting_change_calls_for_upkeep_once_its_labels_are_known(result):
    assert result.recommended != "never"
    assert risks(result, "never")[1:] == pytest.approx(37, rel=0.15)
    # August's labels are known by October, but for its first day's by September.
    assert risks(result, "update")[1] > 30
    assert risks(result, "update")[4:].max() < 2
    alarms = result.periods.filter(policy="alarm")["alarm"].to_list()
    assert alarms[:2] == [False, False]
    assert alarms[3]


def test_the_policy_never_is_the_first_fit_left_alone(result):
    known = JUMP.filter(pl.col("date") < pl.date(2022, 6, 1))
    model = sp.fit_table(known, delay="30d", **OPTIONS).model
    july = JUMP.filter(pl.col("date").dt.month() == 7)
    expected = np.mean((model.predict(july) - july["y"].to_numpy()) ** 2)
    assert risks(result, "never")[0] == pytest.approx(expected)


def test_labels_that_are_not_yet_known_change_no_earlier_period(result):
    is_late = pl.col("date") >= pl.date(2022, 11, 1)
    other = sp.replay(JUMP.with_columns(pl.col("y") + 50 * is_late), delay="30d", **OPTIONS)
    for policy in result.policies["name"]:
        np.testing.assert_allclose(risks(other, policy)[:4], risks(result, policy)[:4])


def test_a_break_just_before_the_end_calls_for_upkeep():
    late = sp.replay(history([0] * 10 + [6] * 2), **OPTIONS)
    assert risks(late, late.recommended)[-1] < 0.1 * risks(late, "never")[-1]


def test_passing_shocks_call_for_nothing():
    tables = [history(np.random.default_rng(seed).normal(size=16)) for seed in range(5)]
    names = [sp.replay(each, delay="45d", **OPTIONS).recommended for each in tables]
    assert names.count("never") >= 4


def test_the_command_gives_the_same_figures_and_a_page(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    JUMP.sample(fraction=1, shuffle=True, seed=0).write_csv("t.csv")
    flags = (
        "--target y --time date --learner linear --delay 30d --every month --json --report r.html"
    )
    figures = json.loads(run("replay", "t.csv", *flags.split()).stdout)
    never = figures["policies"][0]
    assert (never["name"], never["fits"], never["periods"][0]["period"]) == ("never", 1, "2022-07")
    assert never["risk"] == pytest.approx(result.policies["risk"][0], rel=0.01)
    assert any(each.startswith("shiftproof update") for each in figures["commands"])
    assert "<svg" in (tmp_path / "r.html").read_text()


def test_classes_are_judged_by_the_brier_score_or_their_costs():
    table = JUMP[::2].with_columns(
        y=pl.when(pl.col("y") > 1).then(pl.lit("a")).otherwise(pl.lit("b"))
    )
    assert sp.replay(table, **OPTIONS).loss == "brier"
    priced = sp.replay(table, cost="a=20", **OPTIONS)
    assert priced.policies["risk"][0] > 1


def test_a_time_limit_ends_the_replay_with_a_note():
    with pytest.warns(sp.ShiftproofWarning, match="too short"):
        short = sp.replay(pl.concat([JUMP] * 20).with_row_index("n"), time_limit=0.01, **OPTIONS)
    assert "after 1 of 6 periods" in short.notes[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"every": "quarter"}, "4 periods"),
        ({"delay": "2y"}, "too few labels"),
        ({"cv": "rows"}, "cv="),
    ],
)
def test_what_cannot_be_replayed_is_refused(options, cause):
    with pytest.raises(sp.InputError, match=cause):
        sp.replay(JUMP, **OPTIONS, **options)


def test_a_history_keeps_each_step_once_and_shows_on_the_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    month = pl.col("date").dt.month()
    sp.fit_table(JUMP.filter(month < 7), output="m.model", **OPTIONS)
    for number in (7, 8, 8, 9):
        batch = JUMP.filter(month == number)
        audited, updated = ("a.html", "u.html") if number == 9 else (None, None)
        sp.audit_table(batch, model="m.model", history="h.jsonl", report=audited)
        sp.update_table("m.model", batch, output="m.model", history="h.jsonl", report=updated)
    record = sp.read_table("h.jsonl")
    audits, updates = record.filter(step="audit"), record.filter(step="update")
    assert audits["alarm"].to_list() == [False, True, False]
    assert audits["version"][1:].to_list() == updates["new_version"][:2].to_list()
    assert audits["coverage"][1] < 0.1 < 0.8 < audits["coverage"][2]
    for page in ("a.html", "u.html"):
        assert "3 audits with 1 alarm" in (tmp_path / page).read_text()


def test_a_history_replaces_no_other_file(tmp_path):
    JUMP.write_csv(path := tmp_path / "sales.csv")
    with pytest.raises(sp.InputError, match="not a model's history"):
        sp.audit_table(JUMP, target="y", prediction="x", history=path)
