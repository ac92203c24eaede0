"""A random table, written in a random dialect, reads back equal: whole and in batches."""

import csv
import datetime as dt
import gzip
import io
import random

import polars as pl
import pytest

import shiftproof as sp
from shiftproof._tables.kinds import kind_of
from shiftproof._tables.options import ReadOptions, Schema
from shiftproof._tables.parse import delimited
from shiftproof._tables.tables import stream_table

WORDS = ["plain", "two words", "a,b", "a;b", "x|y", 'say "hi"', "it's", "café", "=1+1", "up\ndown"]
# The first value of each kind shows the dialect, which a file may otherwise leave ambiguous.
KINDS = {
    "count": (7, lambda r: r.randint(-(10 ** r.randint(1, 9)), 10**7)),
    "measure": (0.5, lambda r: round(r.gauss(0, 10 ** r.randint(0, 6)), r.randint(1, 5))),
    "word": ("first", lambda r: r.choice(WORDS)),
    "code": ("007", lambda r: f"{r.randint(0, 999):03}"),
    "flag": (True, lambda r: r.random() < 0.5),
    "day": (dt.date(2020, 1, 31), lambda r: dt.date(2020, 1, 1) + dt.timedelta(r.randint(0, 900))),
}


def random_table(r):
    kinds = ["measure", *r.choices(list(KINDS), k=r.randint(1, 6))]
    r.shuffle(kinds)
    rows, columns = r.randint(4, 60), {}
    for j, kind in enumerate(kinds):
        first, draw = KINDS[kind]
        gaps = 0 if j == 0 else r.choice([0, 0.2])
        values = [None if r.random() < gaps else draw(r) for _ in range(rows)]
        columns[f"{kind} {j}"] = [first, *values]
    return pl.DataFrame(columns)


def written(frame, r):
    separator, decimal = r.choice(",;\t|"), r.choice(".,")
    thousands = r.choice(["", "\xa0", "," if decimal == "." else "."])
    day = r.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"])
    gap, pad = r.choice(["", "NA", "?", "n/a", "NULL"]), r.choice(["", " "])
    case, end = r.choice([str.lower, str.upper, str.title]), r.choice(["\n", "\r\n", "\r"])

    def spelled(value):
        match value:
            case None:
                return gap
            case bool():
                return case(str(value))
            case int() | float():
                return f"{value:,}".translate({ord(","): thousands, ord("."): decimal})
            case dt.date():
                return value.strftime(day)
        return value

    text = io.StringIO()
    quoting = r.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    text.write(r.choice(["", f"sep={separator}\n", "Report\n\n", f"Report{separator}\n"]))
    writer.writerow(frame.columns)
    for row in frame.rows():
        writer.writerow(pad + spelled(value) + pad for value in row)
        text.write("\n" * (r.random() < 0.03))
    encoding = r.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    content = text.getvalue().replace("\n", end).encode(encoding)
    return gzip.compress(content) if r.random() < 0.2 else content


@pytest.mark.parametrize("seed", range(80))
def test_a_table_reads_back_equal(tmp_path, monkeypatch, seed):
    r = random.Random(seed)
    frame, path = random_table(r), tmp_path / "table.csv"
    path.write_bytes(written(frame, r))
    read = sp.read_table(path)
    assert (read.schema, read.rows()) == (frame.schema, frame.rows())

    monkeypatch.setattr(delimited, "BLOCK", 512)
    kinds = {name: kind_of(dtype) for name, dtype in frame.schema.items()}
    typed = {name: kind for name, kind in kinds.items() if kind != "text"}
    batches = stream_table(path, ReadOptions(), Schema(kinds=typed, names=tuple(kinds)))
    assert [row for batch, _ in batches for row in batch.rows()] == frame[list(typed)].rows()
