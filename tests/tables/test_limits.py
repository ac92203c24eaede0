import gzip
import zipfile
from dataclasses import replace

import polars as pl
import pytest

import shiftproof as sp
from shiftproof._data.roles import Roles
from shiftproof._tables import limits
from shiftproof._tables.dataset import make_dataset
from shiftproof._tables.options import Schema
from shiftproof._tables.tables import Table


def test_columns_and_sparse_features(tmp_path):
    (path := tmp_path / "wide").write_text(("1," * 20_000 + "1\n") * 3)
    with pytest.raises(sp.InputError, match="20,000 columns"):
        sp.read_table(path)
    path.write_text("".join(f'{{"key {j}": 1}}\n' for j in range(50_000)))
    with pytest.raises(sp.InputError, match="20,000 columns"):
        sp.read_table(path)
    path.write_text("1 10000001:1\n")
    with pytest.raises(sp.InputError, match="10,000,000 sparse features"):
        sp.read_table(path)


def test_classes():
    frame = pl.DataFrame({"x": range(1001), "y": [f"class {i}" for i in range(1001)]})
    with pytest.raises(sp.InputError, match="1,000 classes"):
        make_dataset(Table(frame, Schema()), Roles("y"))


def test_categories(monkeypatch):
    monkeypatch.setattr(limits, "CATEGORIES", replace(limits.CATEGORIES, most=100))
    frame = pl.DataFrame({"code": range(101)}).cast(pl.String)
    with pytest.raises(sp.InputError, match="'code' has more than the limit of 100 categories"):
        sp.TableEncoder(min_count=1).fit(frame)


@pytest.mark.parametrize(
    ("limit", "member", "read"),
    [
        ("UNPACKED_TABLE", "table.csv", sp.read_table),
        ("UNPACKED_WORKBOOK", "[Content_Types].xml", sp.read_table),
        ("UNPACKED_MODEL", "model.json", sp.load),
    ],
)
def test_unpacked_size(tmp_path, monkeypatch, limit, member, read):
    monkeypatch.setattr(limits, limit, replace(getattr(limits, limit), most=1000))
    with zipfile.ZipFile(tmp_path / "packed", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, "1,2\n" * 1000)
    with pytest.raises(sp.InputError, match="limit of 1,000 bytes when unpacked"):
        read(tmp_path / "packed")


def test_a_large_archive_that_packs_too_well(tmp_path, monkeypatch):
    (path := tmp_path / "zeros.csv.gz").write_bytes(gzip.compress(b"0,0\n" * 100_000))
    assert len(sp.read_table(path)) == 100_000
    monkeypatch.setattr(limits, "SMALL_ARCHIVE", 1000)
    with pytest.raises(sp.InputError, match="250 unpacked bytes per packed byte"):
        sp.read_table(path)
