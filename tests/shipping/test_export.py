"""onnxruntime predicts as the model does."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import shiftproof as sp
from shiftproof._cli.main import main
from tests.shipping.models import NAMES, fitted, new_rows, outputs, shops, updated

WITHOUT_SHIFTPROOF = """
import sys
sys.modules.update(dict.fromkeys(["shiftproof", "lightgbm", "polars", "sklearn", "onnx"]))
import numpy as np, onnxruntime

row = {"shop": np.array(["Café A"], object), "debt": np.array([np.nan])}
print(onnxruntime.InferenceSession(sys.argv[1]).run(["prediction"], row)[0][0])
"""


def scored(path, X):
    """The outputs by name. Each column is converted by its own type, as the manual says."""
    session = onnxruntime.InferenceSession(path)
    inputs = {}
    for column in X.select(each.name for each in session.get_inputs()):
        if column.dtype.is_temporal():
            inputs[column.name] = column.to_numpy().astype("datetime64[s]").astype(np.int64)
        elif column.dtype == pl.String:
            inputs[column.name] = column.fill_null("").to_numpy()
        else:
            inputs[column.name] = column.cast(pl.Float64).to_numpy()
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_agrees(model, X, path):
    found = scored(path, X)
    values = found.get("probabilities", found["prediction"])
    np.testing.assert_allclose(values, outputs(model, X), rtol=1e-9, atol=1e-9)
    if "probabilities" in found:
        assert found["prediction"].tolist() == model.predict(X).tolist()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture(scope="module")
def small():
    X, y = shops(200)
    return sp.RobustAutoRegressor(learners="linear").fit(X.select("shop", "debt"), y)


@pytest.mark.parametrize("make", [fitted, updated])
@pytest.mark.parametrize("name", NAMES)
def test_onnxruntime_agrees_on_gaps_unseen_levels_and_other_spellings(name, make, path):
    model, X = make(name), new_rows(name, 200)
    result = sp.export(model, path)
    onnx.checker.check_model(path, full_check=True)
    assert set(result.inputs) == set(X.columns) - {"same"}
    assert_agrees(model, X, path)
    blank = X[:1].with_columns(pl.when(False).then(pl.exclude("date")))
    assert_agrees(model, blank, path)


@pytest.mark.parametrize(
    ("columns", "options", "time"),
    [
        (["date"], {}, "date"),
        (["shop"], {}, None),
        (["note"], {}, None),
        (["debt"], {"loss": "poisson"}, np.arange(300) // 30),
        (["shop", "till", "opened"], {"encoder": sp.TableEncoder(missing=[20, "Café C"])}, None),
        (["shop", "debt"], {"encoder": sp.TableEncoder(match_case=True, sparse_output=True)}, None),
        (["opened"], {}, None),
    ],
)
def test_narrow_tables_and_the_options_of_the_encoder_export(columns, options, time, path):
    X, score = shops(300)
    model = sp.RobustAutoRegressor(cv=2, **options).fit(X[columns], np.exp(score / 3), time=time)
    sp.export(model, path)
    rows = new_rows("amounts")[columns]
    assert_agrees(model, rows, path)
    np.testing.assert_allclose(model.predict(rows.to_dicts()), model.predict(rows))
    np.testing.assert_allclose(model.explain(rows).sum_horizontal(), model.predict(rows))


def test_a_guarded_decision_and_a_constant_one_export(imbalanced, path):
    X, y = imbalanced(400)
    X = pl.DataFrame(X, ["a", "b"])
    guarded = sp.RobustAutoClassifier("kl:0.5", learners="linear").fit(X, y)
    constant = sp.RobustAutoClassifier(learners="linear").fit(X[["b"]], y)
    assert (guarded.predict(X) != guarded.predict_proba(X).argmax(axis=1)).any()
    for model in (guarded, constant):
        assert sp.export(model, path).classes == [0, 1]
        assert_agrees(model, X, path)


def test_a_time_with_a_zone_is_given_on_the_local_clock(path):
    X, y = shops(400)
    X = X.select("date", "debt")
    zoned = X.with_columns(pl.col("date").dt.replace_time_zone("Asia/Tokyo"))
    y = y + 5 * (X["date"].dt.hour() == 6).to_numpy()
    model = sp.RobustAutoRegressor(learners="linear").fit(zoned, y, time="date")
    sp.export(model, path)
    np.testing.assert_allclose(scored(path, X)["prediction"], model.predict(zoned))


def test_other_times_with_a_zone_are_given_in_utc(path):
    X, _ = shops(400)
    zoned = X.select(pl.col("date").dt.replace_time_zone("Asia/Tokyo"))
    model = sp.RobustAutoRegressor(learners="linear").fit(zoned, 1.0 * X["date"].dt.hour())
    sp.export(model, path)
    in_utc = zoned.select(pl.col("date").dt.convert_time_zone("UTC").dt.replace_time_zone(None))
    np.testing.assert_allclose(scored(path, in_utc)["prediction"], model.predict(zoned))
    np.testing.assert_allclose(model.predict(X[:5].to_dicts()), model.predict(zoned[:5]))


@pytest.mark.parametrize("date", ["NaT", "1970-01-20", "2200-01-01"])
def test_a_row_without_a_time_in_the_calendar_is_refused(date, path):
    sp.export(fitted("changes"), path)
    X = new_rows("changes")[:1].with_columns(date=np.array([date], "datetime64[ms]"))
    with pytest.raises(Exception, match="Every row needs a time in the column 'date'"):
        scored(path, X)


def test_the_command_writes_a_file_that_needs_only_onnxruntime(small, path):
    sp.save(small, path.with_suffix(".model"))
    arguments = ["export", str(path.with_suffix(".model")), "-o", str(path), "--json"]
    printed = json.loads(CliRunner().invoke(main, arguments).stdout)
    assert printed["inputs"] == {"shop": "text", "debt": "number"}
    run = subprocess.run([sys.executable, "-c", WITHOUT_SHIFTPROOF, path], capture_output=True)
    assert float(run.stdout) == pytest.approx(small.predict({"shop": "Café A", "debt": None})[0])


def test_a_file_that_would_predict_otherwise_is_not_written(small, path, monkeypatch):
    monkeypatch.setattr("shiftproof._export.text._hash", lambda word: 1)
    with pytest.raises(RuntimeError, match="does not predict as the model does"):
        sp.export(small, path)
    assert not path.exists()


def test_only_an_onnx_file_is_replaced(small, path):
    with pytest.raises(sp.InputError, match=r"End its name in \.onnx"):
        sp.export(small, path.with_suffix(".csv"))
    path.write_text("x,y\n")
    with pytest.raises(sp.InputError, match="is not an ONNX file"):
        sp.export(small, path)
    path.unlink()
    assert sp.export(small, path) == sp.export(small, path)


@pytest.mark.parametrize(
    ("options", "column", "message"),
    [
        ({"learners": [DecisionTreeRegressor()]}, "x", "because a DecisionTreeRegressor"),
        ({"learners": "linear", "encoder": StandardScaler()}, "x", "your own encoder"),
        ({"learners": "linear"}, "prediction", "'prediction' has the name of an output"),
    ],
)
def test_what_cannot_be_exported_is_named(options, column, message, path):
    X = pl.DataFrame({column: np.arange(100.0)})
    model = sp.RobustAutoRegressor(**options).fit(X, np.arange(100.0))
    with pytest.raises(sp.InputError, match=message):
        sp.export(model, path)
