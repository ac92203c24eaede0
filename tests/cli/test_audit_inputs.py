"""Batches as they really come: without some class, or with columns that nothing needs."""

import json

import polars as pl
import pytest

import shiftproof as sp
from tests.cli.test_fit_predict import run

QUICK = {"learner": "linear", "alpha": 0.1, "folds": 2}


@pytest.mark.parametrize("classes", [("yes", "no"), (0, 1), (True, False), ("N", "Y")])
def test_a_gate_judges_a_batch_that_is_all_wrong(classes):
    table = pl.DataFrame({"y": [classes[0]] * 50, "p": [classes[1]] * 50})
    result = sp.audit_table(table, target="y", prediction="p", fail_above=0.2)
    assert (result.failed, result.report.ordinary_risk) == (True, 1)


def test_other_classes_are_listed_with_a_flag(tmp_path):
    pl.DataFrame({"y": ["cat"] * 50, "p": ["dog"] * 50}).write_csv(path := tmp_path / "t.csv")
    line = ("audit", path, "--target", "y", "--prediction", "p", "--fail-above", 0.2)
    assert "--labels" in run(*line, status=2).stderr
    run(*line, "--labels", "cat", "--labels", "dog", status=1)


@pytest.mark.parametrize(
    ("names", "labels"), [(["p_3", "p_1", "p_2"], ()), (["u", "v", "w"], ["3", "1", "2"])]
)
def test_probabilities_may_cover_a_class_that_the_batch_lacks(names, labels):
    table = pl.DataFrame([[0, 0, 0, 1.0], [1.0, 0, 1, 0], [0, 1.0, 0, 0]], names, strict=False)
    table = table.with_columns(y=pl.Series([1, 2, 1, 2]))
    report = sp.audit_table(table, target="y", probability=names, labels=labels).report
    assert (report.ordinary_risk, report.classes.tolist()) == (0.25, [1, 2, 3])


def test_one_probability_serves_a_batch_of_one_class():
    report = sp.audit(["no"] * 4, [0, 0, 0, 1], loss="brier")
    assert (
        report.ordinary_risk
        == sp.audit(["no"] * 4, [0, 0, 0, 1], loss="brier", labels=["no", "yes"]).ordinary_risk
        > 0
    )


def test_only_columns_in_use_must_be_unambiguous(tmp_path):
    table = pl.DataFrame({"x": [1, 2, 8, 9] * 10, "y": ["no", "no", "yes", "yes"] * 10})
    model = sp.fit_table(table, target="y", **QUICK).model
    days = pl.Series("day", ["01/02/2024", "03/04/2024"] * 20)
    table.with_columns(days).write_csv(path := tmp_path / "t.csv")
    assert sp.audit_table(path, model=model).report.ordinary_risk == 0
    for use in ({"time": "day"}, {"group": "last"}):
        with pytest.raises(sp.InputError, match="two ways"):
            sp.audit_table(path, model=model, **use)


def test_a_model_remembers_that_case_matters(tmp_path):
    table = pl.DataFrame({"x": [1, 2, 8, 9] * 10, "y": list("aaAA") * 10, "g": list("bB") * 20})
    table.write_csv(path := tmp_path / "t.csv")
    sp.fit_table(path, target="y", group="g", match_case=True, output=tmp_path / "m", **QUICK)
    report = sp.audit_table(path, model=tmp_path / "m").report
    assert (report.ordinary_risk, len(report.groups)) == (0, 4)


@pytest.mark.parametrize(
    "loss", ["zero_one", "log_loss", "brier", "squared_error", "absolute_error"]
)
def test_the_flag_takes_each_common_loss(tmp_path, loss):
    (path := tmp_path / "t.csv").write_text("y,p\n0,0\n1,0\n1,1\n")
    result = run("audit", path, "--target", "y", "--prediction", "p", "--loss", loss, "--json")
    assert json.loads(result.stdout)["loss"] == loss
