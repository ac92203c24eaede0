"""Slices, derived groups, a second model and the reasons for a change, at the command line."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import shiftproof as sp
from shiftproof._cli.main import main

AUDIT = ("audit", "old.csv", "--target", "paid", "--model", "model")


def customers(seed, *, flipped=0.45, older=0):
    """The score decides, except among some of the customers over 60."""
    rng = np.random.default_rng(seed)
    score = rng.normal(size=3000)
    age = rng.integers(20, 80, 3000) + older
    paid = (score > 0) ^ (rng.random(3000) < np.where(age > 60, flipped, 0.05))
    columns = {"note": rng.normal(3 * older, size=3000), "score": score, "age": age}
    return pl.DataFrame(columns | {"paid": np.where(paid, "yes", "no")})


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    training = customers(0)
    for name, columns in {"model": ["score", "age"], "blind": ["age"]}.items():
        model = make_pipeline(sp.TableEncoder(), LogisticRegression())
        sp.save(model.fit(training[columns], training["paid"]), name)
    customers(1).write_csv("old.csv")
    customers(2, older=10).write_csv("new.csv")


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == status, result.output
    return result


def figures(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def test_a_found_slice_can_be_passed_on_as_a_group():
    found = max(figures(*AUDIT)["slices"], key=lambda each: each["rows"])
    assert found["rule"] in ("age > 60", "age > 61")
    assert found["interval"][0] < 0.45 < found["interval"][1]
    groups = figures(*AUDIT, "--group", found["rule"], "--by", "group")["groups"]
    assert {group["group"]: group["rows"] for group in groups}["yes"] == found["rows"]


def test_a_numeric_group_is_cut_and_a_later_batch_is_cut_alike():
    first = run(*AUDIT, "--group", "age", "--by", "group", "--json")
    assert "its groups are 5 ranges" in first.stderr
    Path("reference.json").write_text(first.stdout)
    later = figures("audit", "new.csv", "--model", "model", "--reference", "reference.json")
    assert later["backtest"]["periods"][0]["unseen_share"] == 0
    assert later["group_name"] == "age"
    assert len(figures(*AUDIT, "--group", "age cut at 60", "--by", "group")["groups"]) == 2
    kept = ("--group", "age", "--text", "age", "--by", "group")
    assert len(figures(*AUDIT[:4], "--prediction", "paid", *kept)["groups"]) == 60


def test_a_model_is_compared_with_a_file_or_a_column():
    found = figures(*AUDIT, "--against", "blind")["difference"]
    other = figures(*AUDIT[:5], "blind")
    assert found["other_worst_case_risk"] == pytest.approx(other["worst_case_risk"])
    assert found["ordinary_interval"][1] < 0
    assert "Better than the other model" in run(*AUDIT, "--against", "blind").stdout
    assert "Worse than the other model" in run(*AUDIT, "--against", "paid").stdout
    assert "overwritten" in run(*AUDIT, "--against", "blind", "--report", "blind", status=2).stderr


def test_a_model_without_skill_is_called_so():
    assert "Do not deploy: the model shows no skill" in run(*AUDIT[:5], "blind").stdout


def test_details_add_what_the_first_screen_leaves_out():
    assert "Which columns matter" not in run(*AUDIT).stdout
    assert "relies most on “score”" in run(*AUDIT, "--details").stdout


def test_compare_ranks_columns_by_the_model_and_explains_its_risk():
    arguments = ("compare", "old.csv", "new.csv", "--model", "model", "--target", "paid")
    found = figures(*arguments, "--report", "page.html")
    assert [each["column"] for each in found["changes"]] == ["score", "age", "paid", "note"]
    assert found["changes"][-1]["importance"] == 0
    shares = found["changes"][1]["distribution"]
    assert (sum(shares["old"]), sum(shares["new"])) == pytest.approx((1, 1))
    change = found["risk_change"]
    assert change["inputs"] == pytest.approx(0.4 * 10 / 60, abs=0.02)
    assert change["relation_interval"][0] < 0 < change["relation_interval"][1]
    assert "The model does not use it" in Path("page.html").read_text(encoding="utf-8")


def test_fit_takes_derived_groups_and_finds_slices():
    groups = ("--group", "note > 0", "--group", "age", "--keep", "age")
    flags = ("--target", "paid", *groups, "--test", "new.csv", "-o", "fitted")
    found = figures("fit", "old.csv", *flags)
    rule, cut = found["columns"]["groups"]
    assert (rule, cut[:10]) == ("note > 0", "age cut at")
    assert any("age" in each["rule"] for each in found["slices"])
    assert figures("audit", "new.csv", "--model", "fitted")["groups"] == found["groups"]


def test_the_hardest_tenth_grows_as_far_as_the_shift_allows():
    report = sp.audit(losses=np.arange(1000.0), shift="cvar:0.25")
    assert "the hardest tenth of the rows growing to 40%" in " ".join(str(report).split())


def test_stated_costs_bring_advice_on_the_threshold():
    rng = np.random.default_rng(0)
    p = rng.random(20_000)
    table = pl.DataFrame(
        {"y": 1 * (rng.random(20_000) < p), "p": p, "code": np.arange(20_000) % 40}
    )
    result = sp.audit_table(
        table, target="y", probability="p", cost={1: 4}, group="code", text="code"
    )
    threshold = re.search(r"from a probability of ([\d.]+)%", " ".join(str(result).split()))
    assert float(threshold[1]) == pytest.approx(100 / (1 + 4), abs=4)
    assert len(result.report.metrics) == 40
