"""The commands as functions: frames give what files give, and messages name keywords."""

import json

import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.pipeline import make_pipeline

import shiftproof as sp
from shiftproof._cli.main import main
from tests.cli.test_audit_command import OLD, WORSE

JUDGED = {"target": "label", "prediction": "guess", "group": "site"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    OLD.write_csv("old.csv")
    WORSE.write_csv("worse.csv")


@pytest.fixture(scope="module")
def model():
    pipeline = make_pipeline(sp.TableEncoder(), sp.RobustClassifier())
    return pipeline.fit(OLD[["score", "site"]], OLD["label"])


def command(line):
    return CliRunner().invoke(main, line.split())


def test_an_audit_of_a_frame_is_that_of_the_command():
    line = "audit old.csv --target label --prediction guess --group site --cost >50K=5"
    result = sp.audit_table(OLD, cost={">50K": 5}, **JUDGED)
    assert result.to_dict() == json.loads(command(f"{line} --json").stdout)
    assert str(result) == command(line).stdout.rstrip("\n")


@pytest.mark.parametrize("form", [lambda x: x, lambda x: x.to_dict()])
def test_an_earlier_result_is_a_reference(form):
    reference = form(sp.audit_table(OLD, **JUDGED))
    assert not sp.audit_table(OLD, prediction="guess", reference=reference).failed
    assert sp.audit_table(WORSE, prediction="guess", reference=reference).failed


def test_a_comparison_of_frames_is_that_of_the_command():
    printed = json.loads(command("compare old.csv worse.csv --group site --json").stdout)
    assert sp.compare(OLD, WORSE, group="site").to_dict() == printed


def test_predictions_are_the_same_in_memory_and_in_a_file(model):
    held = sp.predict_table(model, WORSE, id="site", probabilities=True)
    written = sp.predict_table(
        model, "worse.csv", id="site", probabilities=True, output="p.parquet"
    )
    assert held.table["prediction"].to_list() == model.predict(WORSE[["score", "site"]]).tolist()
    assert pl.read_parquet("p.parquet").equals(held.table)
    assert written.to_dict() == {"rows": 1200, "table": None, "output": "p.parquet"}


@pytest.mark.parametrize(
    ("options", "keyword", "flags", "flag"),
    [
        ({"gate": "upper"}, "fail_above=", "--gate upper", "--fail-above"),
        ({"cost": "rich"}, "cost='rich'", "--cost rich", "--cost rich"),
        ({"periods": "month"}, "time=", "--periods month", "--time"),
        ({"weight": "site"}, "weight=", "--weight site", "--weight"),
    ],
)
def test_messages_name_options_as_the_caller_does(options, keyword, flags, flag):
    with pytest.raises(sp.InputError, match=keyword) as caught:
        sp.audit_table("old.csv", **JUDGED, **options)
    assert "--" not in str(caught.value)
    message = command(f"audit old.csv --target label --prediction guess {flags}").stderr
    assert flag in message
    assert keyword not in message


def test_options_for_files_are_refused_with_a_frame():
    with pytest.raises(sp.InputError, match="separator= is for files"):
        sp.audit_table(OLD, separator=";", **JUDGED)
    with pytest.raises(TypeError, match="groups"):
        sp.audit_table(OLD, groups="site")


@pytest.mark.parametrize("cost", [{}, []])
def test_no_cost_is_no_reason_to_refuse_a_regression(cost):
    table = pl.DataFrame(
        {"x": [i % 7 for i in range(60)], "y": [i % 7 + i / 99 for i in range(60)]}
    )
    assert sp.fit_table(table, target="y", cost=cost, learner="linear").report.ordinary_risk < 0.1
