"""The commands as a user runs them, on small tables."""

import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import shiftproof as sp
from shiftproof._cli.main import main
from shiftproof._tables.parse import delimited

QUICK = ("--learner", "linear", "--alpha", 0.01, "--folds", 2, "--shift", "kl:0.1")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX pipes and limits")


def run(*arguments, status=0, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), **options)
    assert result.exit_code == status, result.output
    return result


def fit(*arguments, **options):
    return run("fit", *QUICK, "-o", "new.model", *arguments, **options)


def assert_same(got, expected):
    """Equal up to rounding, which depends on the size of the batches."""
    numbers = pl.col("^probability_.*$").cast(pl.Float64)
    assert_frame_equal(got.with_columns(numbers), expected.with_columns(numbers), rel_tol=1e-10)


def predictions(*arguments, **options):
    text = run("predict", *arguments, **options).stdout
    return pl.read_csv(io.StringIO(text), infer_schema=False)


def customers(n=240, seed=0):
    rng = np.random.default_rng(seed)
    balance, plan = rng.normal(size=n), rng.choice(["007", "12", "gold"], n)
    score = 2 * balance + (plan == "12") + rng.normal(size=n)
    return pl.DataFrame(
        {
            "id": [f"{i:04}" for i in range(n)],
            "day": np.datetime64("2024-01-01") + np.arange(n),
            "region": rng.choice(["EU", "NA", "APAC"], n),
            "plan": plan,
            "balance": (1000 * balance).round(2),
            "paid": np.where(score > 0, "yes", "no"),
        }
    )


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers().write_csv("train.csv")
    return tmp_path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    customers().write_csv(folder / "train.csv")
    flags = ("--target", "PAID", "--group", "region", "--drop", "id", "--report", folder / "r.html")
    return folder, run("fit", folder / "train.csv", *flags, "-o", folder / "paid.model")


@pytest.fixture
def model(trained):
    return trained[0] / "paid.model"


@pytest.mark.parametrize("shift", ["kl", "kl:x", "anchor:2", "mot:0.1,near=1", "sinkhorn:-1"])
def test_a_refused_shift_is_named_by_its_flag(shift, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"x": range(30), "y": [0.5, 1.5, 4] * 10}).write_csv("rows.csv")
    message = fit("rows.csv", "--target", "y", "--shift", shift, status=2).stderr
    assert "--shift" in message
    assert "shift=" not in message


def test_fit_prints_the_comparison_and_held_out_figures(trained):
    folder, result = trained
    for text in ("the best plain model", "shuffled rows", "NA / no", "Worst case"):
        assert text in result.stdout.replace("\n", " ")
    assert "classification (--task)" in result.stderr
    assert "'region' (--keep)" in result.stderr
    page = (folder / "r.html").read_text(encoding="utf-8")
    for text in ("How the model was chosen", "blend", "Which columns matter"):
        assert text in page


def test_the_model_predicts_alike_in_python_and_at_the_command_line(model):
    got = predictions(model, "train.csv", "--id", "ID", "--probabilities")
    pipeline, table = sp.load(model), sp.read_table("train.csv")
    assert got.columns == ["id", "prediction", "probability_no", "probability_yes"]
    assert got["id"].equals(table["id"])
    assert got["prediction"].to_list() == pipeline.predict(table).tolist()
    np.testing.assert_allclose(got[:, 2:].cast(pl.Float64), pipeline.predict_proba(table))
    assert (got["prediction"] == table["paid"]).mean() > 0.75


def test_predict_reads_any_form_as_training_did(model, monkeypatch):
    table, expected = customers(), predictions(model, "train.csv")
    table.rename(str.upper)[:, ::-1].write_csv("german.csv", separator=";", decimal_comma=True)
    table.drop("paid").write_csv("headless.csv", include_header=False)
    table.write_parquet("table.parquet")
    table.write_excel("table.xlsx")
    table.write_ndjson("table.jsonl")
    monkeypatch.setattr(delimited, "BLOCK", 1000)
    for name in ("german.csv", "headless.csv", "table.parquet", "table.xlsx", "table.jsonl"):
        assert_same(predictions(model, name), expected)
    assert_same(predictions(model, "-", input=table.write_csv()), expected)
    # In these rows the text column looks like numbers.
    digits = table["plan"] != "gold"
    table.filter(digits).write_csv("digits.csv")
    assert_same(predictions(model, "digits.csv"), expected.filter(digits))


def test_an_unseen_category_is_noted(model):
    customers().with_columns(plan=pl.lit("platinum")).write_csv("new.csv")
    assert "'platinum'" in run("predict", model, "new.csv").stderr


def test_a_late_bad_cell_is_named_and_the_earlier_output_kept(model, folder, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 1000)
    table = customers(600).cast({"balance": pl.String})
    table[550, "balance"] = "lots"
    table.write_csv("bad.csv")
    (folder / "out.csv").write_text("prediction")
    result = run("predict", model, "bad.csv", "-o", "out.csv", status=2)
    assert "'lots' in data row 551" in result.stderr
    assert (folder / "out.csv").read_text() == "prediction"
    assert not list(folder.glob(".*"))


def test_a_model_saved_from_python_predicts():
    table = customers()
    for X in (table[["balance"]], table[["balance"]].to_numpy()):
        sp.save(bare := sp.RobustClassifier().fit(X, table["paid"]), "bare.model")
        table[["balance"]].write_csv("one.csv")
        got = predictions("bare.model", "one.csv")
        assert got["prediction"].to_list() == bare.predict(X).tolist()


def test_json_counts_rows_and_keeps_missing_groups():
    table = customers()
    table[[0, 1], "paid"] = None
    table[2, "paid"] = " YES"
    table[list(range(10, 40)), "region"] = None
    table.write_csv("gaps.csv")
    result = fit("gaps.csv", "--target", -1, "--group", "region", "--by", "group", "--json")
    figures = json.loads(result.stdout)
    assert (figures["rows"], figures["classes"]) == (238, ["no", "yes"])
    assert figures["ordinary_risk"] <= figures["worst_case_risk"] <= figures["interval"][1]
    assert {g["group"]: g["rows"] for g in figures["groups"]}["(missing)"] == 30
    assert "Left out 2 rows without" in result.stderr
    assert "'id' looks like an identifier" in result.stderr


@pytest.mark.parametrize(
    ("flags", "validation"),
    [
        ((), "shuffled rows"),
        (("--cv", "group", "--group", "region"), "groups unseen"),
        (("--time", "day"), "forward in time"),
        (("--cv", "time", "--periods", 3), "row order"),
    ],
)
def test_no_judged_row_reaches_its_model(flags, validation):
    # Each row has a key of its own, which lets a model learn its label by heart and no other.
    rng = np.random.default_rng(0)
    keys = {f"key{row}": 1.0 * (np.arange(60) == row) for row in range(60)}
    table = customers(60).select("day", "region", paid=rng.permutation(60) % 2, **keys)
    table.write_csv("keys.csv")
    flags = ("keys.csv", "--target", "paid", "--alpha", 1e-4, *flags, "--json")
    figures = json.loads(fit(*flags).stdout)
    assert validation in figures["validation"]
    assert sp.load("new.model").score(table, table["paid"]) == 1
    assert figures["ordinary_risk"] > 0.3
    # In time, about the later half of the rows is judged.
    assert 24 <= figures["rows"] <= 30 if "time" in figures["validation"] else figures["rows"] == 60


def test_validation_in_time_never_trains_on_the_future():
    order = np.random.default_rng(0).permutation(240)
    customers().with_columns(sales=np.arange(240.0))[order].write_csv("trend.csv")
    figures = json.loads(fit("trend.csv", "--target", "sales", "--time", "day", "--json").stdout)
    (level,) = (c for c in figures["selection"]["candidates"] if c["name"] == "plain linear")
    # The mean of the days before a fold's first lags each later day by half of them, and more.
    later = np.arange(240 - figures["rows"], 240)
    lags = later - later[0] / 2
    assert later[0] ** 2 / 4 < level["ordinary_risk"] < np.mean(lags**2)


def test_a_test_file_gives_the_figures_of_the_saved_model():
    (test := customers(100, seed=1)).write_csv("test.csv", separator=";")
    flags = ("train.csv", "--target", "paid", "--group", "region", "--test", "test.csv")
    figures = json.loads(fit(*flags, "--json").stdout)
    error = np.mean(sp.load("new.model").predict(test) != test["paid"].to_numpy())
    assert (figures["rows"], figures["training_rows"]) == (100, 240)
    assert figures["ordinary_risk"] == pytest.approx(error)
    test.with_columns(pl.col("paid") + ".").write_csv("test.csv")
    assert "'no.', 'yes.'" in fit(*flags, status=2).stderr


def test_drift_points_to_time_validation():
    customers().sort("balance").write_csv("sorted.csv")
    assert "--cv time" in " ".join(fit("sorted.csv", "--target", "paid").stdout.split())


def test_several_files_are_the_groups():
    customers(80, seed=1).write_csv("more.csv")
    figures = json.loads(fit("train.csv", "more.csv", "--target", "balance", "--json").stdout)
    assert figures["task"] == "regression"
    assert {g["group"]: g["rows"] for g in figures["groups"]} == {"more": 80, "train": 240}
    assert len(predictions("new.model", "more.csv")) == 80


def test_a_sentinel_given_in_training_holds_in_prediction():
    table = customers()
    table[list(range(30)), "balance"] = 999
    table.write_csv("sentinel.csv")
    fit("sentinel.csv", "--target", "paid", "--missing", 999)
    pipeline, blank = sp.load("new.model"), table.with_columns(pl.col("balance").replace(999, None))
    np.testing.assert_allclose(pipeline.predict_proba(table), pipeline.predict_proba(blank))
    got = predictions("new.model", "sentinel.csv", "--probabilities")[:, 1:].cast(pl.Float64)
    np.testing.assert_allclose(got, pipeline.predict_proba(blank))


def test_a_kept_group_has_the_same_labels_in_an_audit():
    customers().with_columns(pl.col("plan").replace("gold", "?")).write_csv("gaps.csv")
    trained = fit("gaps.csv", "--target", "paid", "--group", "plan", "--keep", "plan", "--json")
    audited = run("audit", "gaps.csv", "--model", "new.model", "--json")
    ours, later = ([g["group"] for g in json.loads(r.stdout)["groups"]] for r in (trained, audited))
    assert ours == later
    assert "(missing) / yes" in ours


def test_fractions_can_be_classes():
    halves = pl.col("paid").replace_strict({"no": 0.5, "yes": 1.0})
    customers().with_columns(halves).write_csv("halves.csv")
    fit("halves.csv", "--target", "paid", "--task", "classification")
    assert set(predictions("new.model", "halves.csv")["prediction"]) == {"0.5", "1"}
    assert json.loads(run("audit", "halves.csv", "--model", "new.model", "--json").stdout)["rows"]


def test_libsvm_needs_no_target(folder):
    lines = (f"{2 * (i % 2) - 1} {1 + i % 2}:1 {5 + i % 7}:0.5\n" for i in range(60))
    (folder / "sparse").write_text("".join(lines))
    fit("sparse")
    assert predictions("new.model", "-", input="2:1 99:1\n1:1\n").rows() == [("1",), ("-1",)]


@pytest.mark.parametrize("shift", ["mmd:0.01", "wasserstein:0.01"])
def test_kernel_and_transport_shifts(shift):
    customers(60).write_csv("small.csv")
    fit("small.csv", "--target", "balance", "--shift", shift)
    assert len(predictions("new.model", "small.csv")) == 60
    later = customers(60, seed=1)
    assert sp.load("new.model").score(later, later["balance"]) > 0.2


def test_labels_reach_neither_a_terminal_nor_a_spreadsheet_as_code():
    labels = {"yes": "=1+1", "no": "-1"}
    table = customers().with_columns(
        pl.col("paid").replace(labels), "\x1b[2J" + pl.col("region").alias("place")
    )
    table.rename({"literal": "a\x1b[31m"}).write_csv("odd.csv")
    result = fit("odd.csv", "--target", "paid", "--group", "last", color=True)
    assert "\x1b" not in result.output
    assert "\x1b" not in run("predict", "new.model", "odd.csv", "--id", -1, color=True).output
    assert set(predictions("new.model", "odd.csv")["prediction"]) == {"'=1+1", "-1"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "--target"),
        (("--target", "payd"), "Did you mean 'paid'"),
        (("--target", "paid", "--group", "paid"), "--by class"),
        (("--target", "paid", "--by", "group"), "--group"),
        (("--target", "paid", "--cv", "group"), "--group"),
        (("--target", "paid", "--shift", "kl:abc"), "kl:abc"),
        (("--target", "paid", "--task", "regression"), "needs numbers"),
        (("--target", "id"), "--task"),
        (("--target", "paid", "--periods", "moon"), "--periods"),
        (("--target", "paid", "--test", "absent.csv"), "absent.csv does not exist"),
        (("--target", "paid", "-o", "./train.csv"), "would be overwritten"),
        (("--target", "paid", "--report", "train.csv"), "would be overwritten"),
        (("--target", "paid", "--report", "new.model"), "two outputs"),
        (("--target", "paid", "-o", "absent/new.model"), "does not exist"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_no_file(folder, flags, message):
    assert message in fit("train.csv", *flags, status=2).stderr
    assert [file.name for file in folder.iterdir()] == ["train.csv"]
    assert sp.read_table("train.csv").equals(customers())


def test_predict_refuses_by_name(model, folder):
    customers().drop("balance").write_csv("narrow.csv")
    os.link("train.csv", "same.csv")
    for arguments, message in [
        ((model, "narrow.csv"), "'balance'"),
        (("train.csv", model), "not a shiftproof model"),
        ((model, "train.csv", "-o", "same.csv"), "would be overwritten"),
        ((model, "train.csv", "-o", model), "would be overwritten"),
        ((model, "train.csv", "-o", "out.xlsx"), ".csv"),
    ]:
        assert message in run("predict", *arguments, status=2).stderr


@posix
def test_a_closed_pipe_is_quiet(model):
    read, write = os.pipe()
    os.close(read)
    command = [sys.executable, "-m", "shiftproof", "predict", model, "train.csv"]
    result = subprocess.run(command, stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (result.returncode, result.stderr) == (141, b"")


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_write_leaves_the_earlier_file(model, folder, number):
    (folder / "out.csv").write_text("prediction")
    # A test run in the background would pass on that Ctrl-C is ignored.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    script = f"{listen}; from shiftproof._cli.main import main; main()"
    command = [sys.executable, "-c", script, "predict", model, "-", "-o", "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b"x" * 2**20)  # more than a pipe holds, so the command has started
        assert list(folder.glob(".*.partial"))
        process.send_signal(number)
        _, errors = process.communicate()
    assert (process.returncode, b"Traceback" in errors) == (128 + number, False)
    assert (folder / "out.csv").read_text() == "prediction"
    assert not list(folder.glob(".*"))


@posix
def test_a_write_that_fails_midway_is_named_and_undone(model, folder):
    (folder / "out.csv").write_text("prediction")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    script = f"{limit}; from shiftproof._cli.main import main; main()"
    command = [sys.executable, "-B", "-c", script, "predict", model, "train.csv", "-o", "out.csv"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (2, "Error: out.csv: File too large.\n")
    assert (folder / "out.csv").read_text() == "prediction"
    assert not list(folder.glob(".*"))


@pytest.fixture
def readings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, noise, level = np.random.default_rng(0).normal(size=(3, 60))
    table = pl.DataFrame({"x": x, "level": level, "step": np.arange(60), "y": x + noise})
    table.write_csv("readings.csv")
    return table


def test_a_test_table_needs_the_time_column_only_as_a_feature_or_for_periods(readings):
    readings.drop("step").write_csv("later.csv")
    arguments = "readings.csv", "--target", "y", "--time", "step", "--test", "later.csv"
    assert "--test lacks 'step'" in fit(*arguments, status=2).stderr
    arguments += ("--drop", "step")
    assert json.loads(fit(*arguments, "--json").stdout)["rows"] == 60
    assert "--test lacks 'step'" in fit(*arguments, "--periods", 2, status=2).stderr


@pytest.mark.parametrize("periods", [0, "month"])
def test_impossible_periods_are_refused_by_their_flag(readings, periods):
    result = fit("readings.csv", "--target", "y", "--periods", periods, status=2)
    assert "Error: --periods" in result.stderr


def test_folds_do_not_repeat_a_warning_with_other_figures(readings):
    readings.with_columns(pl.col("level").round(2)).write_csv("readings.csv")
    result = fit("readings.csv", "--target", "y", "--group", "level", "--text", "level")
    assert result.stderr.count("nearly every row is its own group") == 1


def test_stacked_files_with_their_own_file_column_take_one_test_file(readings):
    own = readings.with_columns(file=pl.Series(["a", "b"] * 30))
    for name in ("one.csv", "two.csv", "three.csv"):
        own.write_csv(name)
    flags = "--target", "y", "--keep", "source_file", "--test", "three.csv", "--json"
    figures = json.loads(fit("one.csv", "two.csv", *flags).stdout)
    assert [group["group"] for group in figures["groups"]] == ["three"]
    assert predictions("new.model", "one.csv", "--id", "source_file")[0, 0] == "one"


def test_predict_heeds_text(model):
    assert_same(predictions(model, "train.csv", "--text", "plan"), predictions(model, "train.csv"))
    for name, message in [("balance", "contradicts the model"), ("plann", "not a column")]:
        assert message in run("predict", model, "train.csv", "--text", name, status=2).stderr


def test_percentages_mean_the_same_in_text_and_in_a_workbook(readings):
    points = (readings["x"] * 2 + 10).round().cast(pl.Int64)
    readings.with_columns(x=points / 100).write_excel("book.xlsx", column_formats={"x": "0%"})
    readings.with_columns(x=points.cast(pl.String) + "%").write_csv("export.csv")
    readings.with_columns(x=points).write_csv("bare.csv")
    fit("book.xlsx", "--target", "y")
    book, text = (predictions("new.model", name) for name in ("book.xlsx", "export.csv"))
    np.testing.assert_allclose(text.cast(pl.Float64), book.cast(pl.Float64))
    assert "Check its unit" not in run("predict", "new.model", "export.csv").stderr
    assert "Check its unit" in run("predict", "new.model", "bare.csv").stderr


def test_a_leak_is_named_wherever_the_figures_go(folder):
    customers().with_columns(receipt=pl.col("paid")).write_csv("leaky.csv")
    result = fit("leaky.csv", "--target", "paid", "--report", "r.html", "--json")
    warning = "may give the target away"
    assert result.stderr.count(warning) == 1
    assert warning in (folder / "r.html").read_text()
    assert warning in " ".join(json.loads(result.stdout)["notes"])


def test_an_audit_of_one_group_says_that_nothing_can_shift(readings):
    readings.with_columns(place=pl.lit("here")).write_csv("one.csv")
    result = run("audit", "one.csv", "--target", "y", "--prediction", "x", "--group", "place")
    assert "All rows are in one group" in " ".join(result.stdout.split())


@pytest.mark.parametrize("sign", ["", "%"])
def test_predict_keeps_a_last_grade_and_warns_only_of_new_percent_signs(sign):
    rate = np.arange(1, 201) % 99
    table = {"grade": ["Good", "Average", "Poor", "Good"] * 50, "rate": rate, "y": 2.5 * rate}
    table |= {"rate": [f"{each}{sign}" for each in rate], "flag": 1 * (np.arange(200) == 0)}
    pl.DataFrame(table).write_csv("graded.csv")
    fit("graded.csv", "--target", "y")
    new = "grade,rate,flag\nGood,10%,1\nPoor,20%,1\nAverage,30%,1\n"
    if not sign:
        assert "has percent signs" in run("predict", "new.model", "-", input=new, status=2).stderr
        new = new.replace("%", "")
    result = run("predict", "new.model", "-", input=new)
    assert len(result.stdout.splitlines()) == 4
    assert "Check its unit" not in result.stderr
