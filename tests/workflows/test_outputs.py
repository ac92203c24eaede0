"""An output replaces only a file of its own kind, and copies identifiers exactly."""

import gzip
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import shiftproof as sp
from shiftproof._tables.parse import parquet

TABLE = pl.DataFrame({"x": np.arange(30.0)}).with_columns(y=pl.col("x").sin())
MODEL = sp.RobustRegressor("kl:0").fit(TABLE[["x"]], TABLE["y"])
FIT = {"target": "y", "learner": "linear", "alpha": 0.1}
WRITERS = {
    "fit": ("model", lambda path: sp.fit_table(TABLE, output=path, **FIT)),
    "update": ("model", lambda path: sp.update_table(MODEL, TABLE, target="y", output=path)),
    "save": ("model", lambda path: sp.save(MODEL, path)),
    "report": ("page", lambda path: sp.fit_table(TABLE, report=path, **FIT)),
    "audit": ("page", lambda path: sp.audit_table(TABLE, model=MODEL, target="y", report=path)),
    "compare": ("page", lambda path: sp.compare(TABLE, TABLE, report=path)),
    "predict": ("predictions", lambda path: sp.predict_table(MODEL, TABLE, output=path)),
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_of_another_kind_is_never_replaced(writer):
    sp.save(MODEL, "model")
    Path("page").write_text("<!DOCTYPE html><p>An earlier report</p>")
    sp.predict_table(MODEL, TABLE, output="predictions")
    TABLE.write_csv("rows.csv")
    TABLE.write_parquet("rows.parquet")
    Path("rows.csv.gz").write_bytes(gzip.compress(TABLE.write_csv().encode()))
    kind, write = WRITERS[writer]
    for path in set(Path().iterdir()) - {Path(kind)}:
        before = path.read_bytes()
        with pytest.raises(sp.InputError, match="would be lost"):
            write(path)
        assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["p.csv", "p.tsv.gz", "p.jsonl", "p.parquet"])
def test_earlier_predictions_are_replaced(name):
    for rows in (5, 7):
        sp.predict_table(MODEL, TABLE[:rows], output=name, id="x")
    assert len(sp.read_table(name)) == 7


@pytest.mark.parametrize("last", ["9007199254740993", "123456789012345678901.25"])
def test_decimal_identifiers_keep_their_digits_across_batches(monkeypatch, last):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 30)
    ids = pl.Series([*map(Decimal, range(29)), Decimal(last)], dtype=pl.Decimal(30, 2))
    TABLE.with_columns(id=ids).write_parquet("new.parquet")
    sp.predict_table(MODEL, "new.parquet", output="out.parquet", id="id")
    assert pl.read_parquet("out.parquet")["id"].to_list() == ids.to_list()


def test_a_bar_in_a_label_is_told_from_one_between_labels():
    x = np.tile([0.0, 0.0, 9.0], 40)
    table = pl.DataFrame({"x": x, "y": ["in", "out", "in|out"] * 40})
    model = sp.fit_table(table, **FIT).model
    sets = sp.predict_table(model, table[1:3], coverage=0.8).table["prediction_set"]
    assert sets.to_list() == ["in|out", r"in\|out"]
