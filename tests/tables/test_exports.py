"""What other programs write by default is read as they meant it, or refused with a remedy."""

import datetime as dt
import decimal
import gzip
import io
import pickle
import sqlite3
import tarfile
import uuid
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import shiftproof as sp
from shiftproof._tables.options import ReadOptions, Schema
from shiftproof._tables.parse import parquet
from shiftproof._tables.tables import stream_table
from shiftproof._tables.writing import write_table

FRAME = pd.DataFrame({"size": [1.5, 2.5, 4.0], "town": ["Oslo", "Rome", "Oslo"]})
ROWS = list(FRAME.itertuples(index=False, name=None))
CSV = FRAME.to_csv(index=False).encode()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def tarred(members, mode="w"):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as archive:
        for name, member in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(member)
            archive.addfile(entry, io.BytesIO(member))
    return content.getvalue()


def written(write, **options):
    content = io.BytesIO()
    write(content, **options)
    return content.getvalue()


EXPORTS = {
    "to_json records": FRAME.to_json(orient="records").encode(),
    "to_json indented": FRAME.to_json(orient="records", indent=2).encode(),
    "to_json lines": FRAME.to_json(orient="records", lines=True).encode(),
    "to_string": FRAME.to_string().encode(),
    "to_excel": written(FRAME.to_excel),
    "to_feather": written(FRAME.to_feather),
    "to_feather with an index": written(FRAME.set_axis([7, 3, 9]).to_feather, compression="zstd"),
    "write_ipc": written(pl.from_pandas(FRAME).write_ipc),
    "Feather in gzip": gzip.compress(written(FRAME.to_feather), mtime=0),
    "write.table": b'"size" "town"\n"1" 1.5 "Oslo"\n"2" 2.5 "Rome"\n"3" 4 "Oslo"\n',
    "write.csv2": b'"";"size";"town"\n"1";1,5;"Oslo"\n"2";2,5;"Rome"\n"3";4;"Oslo"\n',
    "zip from a Mac": zipped({".DS_Store": b"\0", "__MACOSX/t.csv": b"\0", "t.csv": CSV}),
    "workbook in zip": zipped({"t.xlsx": written(FRAME.to_excel)}),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_a_default_export_gives_its_table(path, name):
    path.write_bytes(EXPORTS[name])
    table = sp.read_table(path)
    assert (table.columns, table.rows()) == (["size", "town"], ROWS)


def test_write_table_with_one_column_or_only_words(path):
    path.write_text('"town"\n"1" "New York"\n"2" "Rome"\n')
    assert sp.read_table(path).to_dict(as_series=False) == {"town": ["New York", "Rome"]}


def to_sqlite(path):
    FRAME.to_sql("t", connection := sqlite3.connect(path))
    connection.close()


@pytest.mark.parametrize(
    "write",
    [
        FRAME.to_orc,
        FRAME.to_stata,
        FRAME.to_html,
        FRAME.to_latex,
        to_sqlite,
        pl.from_pandas(FRAME).write_avro,
        pl.from_pandas(FRAME).write_ipc_stream,
        lambda path: path.write_bytes(pickle.dumps(FRAME)),
        lambda path: path.write_bytes(written(np.save, arr=np.eye(2))),
        lambda path: path.write_bytes(pa.compress(CSV * 99, "zstd", asbytes=True)),
        lambda path: path.write_bytes(gzip.compress(b"X\n\0\0\0\3")),
        lambda path: path.write_bytes(tarred({"t.csv": CSV * 999})),
        lambda path: path.write_bytes(tarred({"t.csv": CSV}, "w:gz")),
        lambda path: path.write_bytes(zipped({"t.csv.gz": gzip.compress(CSV)})),
        lambda path: path.write_text("| a | b |\n|---|--:|\n| 1 | 2 |\n"),
        lambda path: path.write_text("%%MatrixMarket matrix array real general\n1 1\n2.5\n"),
    ],
)
def test_another_format_is_refused(path, write):
    write(path)
    with pytest.raises(sp.InputError, match="not a table in a format that is read"):
        sp.read_table(path)


@pytest.mark.parametrize(
    ("write", "named"),
    [
        (lambda path: path.write_bytes(zipped({"a.csv": CSV, "b.csv": CSV})), "'a.csv', 'b.csv'"),
        (lambda path: path.write_text("1,2 1:0.5\n3 2:1\n"), "one label"),
        (lambda path: FRAME.to_json(path, orient="values"), "not a table of JSON objects"),
        (FRAME.to_json, "columns or rows.*orient='records'"),
        (lambda path: FRAME.to_json(path, indent=2), "columns or rows"),
        (lambda path: FRAME.to_json(path, orient="index"), "columns or rows"),
        (lambda path: FRAME.to_json(path, orient="split"), "columns or rows"),
        (lambda path: FRAME.to_json(path, orient="table"), "columns or rows"),
        (lambda path: path.write_text('{"a": [1, 2], "b": [3, 4]}'), "columns or rows"),
        (lambda path: path.write_text('{"n": 2, "data": [{"a": 1}, {"a": 2}]}'), "columns or rows"),
        (lambda path: FRAME.set_axis(list("abc")).to_json(path), "columns or rows"),
        (lambda path: (path / "_delta_log").mkdir(parents=True), "Delta Lake"),
    ],
)
def test_what_is_not_read_is_named(path, write, named):
    write(path)
    with pytest.raises(sp.InputError, match=named):
        sp.read_table(path)


def test_libsvm_may_hold_nan_and_infinity(path):
    path.write_text("1 1:nan 2:-inf\n0 1:2\n")
    assert sp.read_table(path)["label"].to_list() == [1, 0]


ID = uuid.UUID(int=2**127 + 11)
NOON = dt.datetime(2024, 1, 1, 12)
UTC_NOON = NOON.replace(tzinfo=dt.UTC)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        (pa.array([decimal.Decimal(10**24 + 1)]), str(10**24 + 1)),
        (pa.array([decimal.Decimal(2**53 + 1)], pa.decimal128(30, 2)), 2**53 + 1),
        (pa.array([decimal.Decimal("1.25")]), 1.25),
        (pa.array([ID.bytes], pa.uuid()), str(ID)),
        (pa.array([b"sixteen letters!"]), "sixteen letters!"),
        (pa.array(['{"a": 1}'], pa.json_()), '{"a": 1}'),
        (pa.array([NOON], pa.timestamp("ns", tz="+05:30")), UTC_NOON),
        (pa.array([NOON], pa.timestamp("ms", tz="-03:30")), UTC_NOON),
        (pa.array([1_704_110_400_000_000_001], pa.timestamp("ns")), NOON),
        (pa.array(pd.PeriodIndex(["2024-02"], freq="M")), dt.date(2024, 2, 1)),
        (pa.array(pd.PeriodIndex(["1969Q3"], freq="Q")), dt.date(1969, 7, 1)),
    ],
)
@pytest.mark.parametrize("write", [pq.write_table, feather.write_feather])
def test_arrow_types_keep_their_values(path, write, column, value):
    write(pa.table({"x": column}), path)
    assert sp.read_table(path)["x"].to_list() == [value]


def test_feather_is_streamed_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 20)
    frame = pd.DataFrame({"x": range(35), "town": pd.Categorical(["Oslo", "Rome"] * 17 + ["Bern"])})
    frame.to_feather(tmp_path / "t.feather", chunksize=8)
    like = Schema(kinds={"x": "number", "town": "text"})
    batches = [typed for typed, _ in stream_table(tmp_path, ReadOptions(format="feather"), like)]
    assert list(map(len, batches)) == [10, 10, 10, 5]
    assert pl.concat(batches).equals(sp.read_table(tmp_path / "t.feather"))


def test_spark_times_are_not_clamped(path):
    times = [dt.datetime(9999, 12, 31), dt.datetime(1, 1, 1)]
    table = pa.table({"t": pa.array(times, pa.timestamp("us"))})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert sp.read_table(path)["t"].to_list() == times


def test_times_in_different_zones_stack_as_instants(tmp_path):
    utc = pl.DataFrame({"t": [NOON]}).with_columns(pl.col("t").dt.replace_time_zone("UTC"))
    utc.write_parquet(tmp_path / "a.parquet")
    utc.select(pl.col("t").dt.convert_time_zone("Asia/Tokyo")).write_parquet(tmp_path / "b.parquet")
    assert sp.read_table(tmp_path)["t"].to_list() == [UTC_NOON] * 2
    (tmp_path / "c.csv").write_text("t\n2024-01-01T13:00:00+01:00\n")
    assert sp.read_table(tmp_path)["t"].to_list() == [UTC_NOON] * 3


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("folders", "values"),
    [
        (["007", "7"], ["007", "7"]),
        (["1", "2"], [1, 2]),
        (["2024-01-31"], [dt.date(2024, 1, 31)]),
        (["__HIVE_DEFAULT_PARTITION__", "a%2Fb%20c"], [None, "a/b c"]),
    ],
)
def test_partition_keys_below_the_table_are_columns(tmp_path, kind, folders, values):
    root = tmp_path / "run=3" / "t"
    for folder in folders:
        (root / f"key={folder}").mkdir(parents=True)
        getattr(pl.DataFrame({"x": [1]}), f"write_{kind}")(root / f"key={folder}" / f"0.{kind}")
        (root / f"key={folder}" / "_SUCCESS").touch()
    for named in (root, root / "*" / "*"):
        table = sp.read_table(named).drop("file", strict=False)
        assert (table.columns, table["key"].to_list()) == (["x", "key"], values)
    batches = stream_table(root, ReadOptions(), Schema(kinds={"x": "number"}))
    assert sum("key" in written.columns for _, written in batches) == len(values)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_any_column_can_be_copied_to_the_output(tmp_path, name):
    frame = pl.DataFrame({"b": [b"\xff"], "wait": [dt.timedelta(hours=2)], "list": [[1, 2]]})
    write_table([frame], tmp_path / name)
    assert sp.read_table(tmp_path / name).rows() == [("ff", "PT2H", "[1, 2]")]
