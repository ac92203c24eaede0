"""Each way that people save a table gives the values they meant, or an error naming the cause."""

import bz2
import datetime as dt
import gzip
import logging
import lzma
import zipfile

import pandas as pd
import polars as pl
import pytest

import shiftproof as sp
from shiftproof._spelling import with_flags
from shiftproof._tables.options import ReadOptions, Schema
from shiftproof._tables.parse import delimited
from shiftproof._tables.tables import stream_table

CLEAN = "town,size,price\nKöln,3,1.5\nOslo,4,2.25\nKöln,5,1000.5\nOslo,6,-4.0\n"
ROWS = [("Köln", 3, 1.5), ("Oslo", 4, 2.25), ("Köln", 5, 1000.5), ("Oslo", 6, -4.0)]
HEADER, *LINES = CLEAN.splitlines(keepends=True)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return with_flags(lambda: sp.read_table(path, **options))

    return read


@pytest.fixture
def column(read):
    """The values of a column with these cells, beside one that keeps every row filled."""

    def column(*cells, **options):
        lines = "".join(f"k\t{cell}\n" for cell in cells)
        return read(f"key\tx\n{lines}", header=True, **options)["x"].to_list()

    return column


VARIANTS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1000", "1.000"),
    "thousands spaces": GERMAN.replace("1000", "1\xa0000"),
    "thousands commas": CLEAN.replace("1000.5", '"1,000.5"'),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16, big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "cp1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r", 2),
    "no final line end": CLEAN.rstrip(),
    "title": "Prices, by town\n\n".replace(",", "") + CLEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "comments": "# Exported: today\n# Source: shop\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "two-row header": "Place,Values,\n" + CLEAN,
    "units": HEADER + ",m2,EUR\n" + "".join(LINES),
    "blank rows": CLEAN.replace("\nOslo", "\n\n   \nOslo") + ",,\n,,\n\n",
    "padded cells": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace("1.5", ' "1.5"').replace("Oslo", '"Oslo" '),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the data": HEADER + "".join(LINES).replace("\n", ",\n"),
    "average": CLEAN + "Average,4.5,250.06\n",
    "statistics": CLEAN + "Total (n=4),18,1000.25\nMean:,4.5,250.06\nMax,6,1000.5\n",
    "totals": CLEAN + "Total,18,1000.25\n",
    "remark below": CLEAN + "\nSource: the shop's own books,,\n",
    "joined files": HEADER + LINES[0] + HEADER + "".join(LINES[1:]),
    "code fence": f"```csv\n{CLEAN}```\n",
    "index of pandas": "," + HEADER + "".join(f"{i},{line}" for i, line in enumerate(LINES)),
    "row names of R": HEADER + "".join(f'"{i + 1}",{line}' for i, line in enumerate(LINES)),
    "typographic minus": CLEAN.replace("-", "−"),
    "accountant's minus": CLEAN.replace("-4.0", "(4.0)"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "all at once": ("Preise;;\r\n" + GERMAN.replace("1000", "1.000")).encode("cp1252"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_ordinary_variation_gives_the_clean_table(read, name):
    frame = read(VARIANTS[name])
    assert frame.schema == {"town": pl.String, "size": pl.Int64, "price": pl.Float64}
    assert frame.rows() == ROWS


def test_each_guess_is_logged_with_its_flag(read, caplog):
    with caplog.at_level(logging.INFO, "shiftproof"):
        read(VARIANTS["all at once"])
    for flag in ("--encoding", "--separator", "--skip-rows", "--decimal"):
        assert flag in caplog.text


def test_options_override_the_guesses(read):
    assert read(CLEAN, header=False).row(0) == ("town", "size", "price")
    assert read(CLEAN, separator=";").width == 1
    assert read(CLEAN, text="SIZE")["size"].to_list() == ["3", "4", "5", "6"]
    assert read(CLEAN, missing=["Oslo", "1.5", "3"]).rows()[:2] == [
        ("Köln", None, None),
        (None, 4, 2.25),
    ]
    assert read("a,b,c\n" + CLEAN, skip_rows=1, skip_footer=1).rows() == ROWS[:-1]
    assert len(read(VARIANTS["totals"], skip_footer=0)) == 5
    assert read("a,b\nŁódź,1\n".encode("cp1250"), encoding="cp1250")["a"][0] == "Łódź"
    assert read(CLEAN.encode("utf-16-le"), encoding="utf-16-le").rows() == ROWS


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("".join(LINES), ["column_1", "column_2", "column_3"], 4),
        ("|a comment\n" + "".join(LINES), ["column_1", "column_2", "column_3"], 4),
        ("Oslo,?,?\n" + "".join(LINES), ["column_1", "column_2", "column_3"], 5),
        (",3,\n" + "".join(LINES), ["column_1", "column_2", "column_3"], 5),
        ("y,n\nn,y\ny,y\n", ["column_1", "column_2"], 3),
        ("colour,shape\nred,round\nred,flat\n", ["colour", "shape"], 2),
        ("land,2019,2020\nPeru,5,7\nChad,6,9\n", ["land", "2019", "2020"], 2),
        ("0,1,2\n0.5,0.1,0.7\n0.2,0.3,0.4\n", ["0", "1", "2"], 2),
        ("a,a,a_2,,b\n1,2,3,4,5\n", ["a", "a_3", "a_2", "column_4", "b"], 1),
        ("# x,y\n1,2\n3,4\n", ["x", "y"], 2),
        ("#,name\n1,a\n2,b\n", ["#", "name"], 2),
        ("^a.*$,*\n1,x\n\n2,y\n", ["^a.*$_", "*_"], 2),
        ("x\n1,5\n2,25\n3\n", ["x"], 3),
        ("home town\nNew York\nLos Angeles\n", ["home town"], 2),
    ],
)
def test_the_header_is_found(read, content, names, rows):
    frame = read(content)
    assert (frame.columns, len(frame)) == (names, rows)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "NA", "?", "", "n/a", "#DIV/0!", "-", "NULL", "NaN"], [1] + [None] * 8),
        (["US", "NA", "DE"], ["US", "NA", "DE"]),
        (["Peru", "NA", "None", "?"], ["Peru", None, "None", None]),
        (["M", "NA", "F"], ["M", None, "F"]),
        (["007", "12", "NA"], ["007", "12", None]),
        (["0", "0.5", "00.5"], [0, 0.5, 0.5]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["9007199254740993", "?"], [9007199254740993, None]),
        (["TRUE", "false", "True", ""], [True, False, True, None]),
        (["yes", "no"], ["yes", "no"]),
        (["1e3", "+2", "inf", ".5"], [1000, 2, float("inf"), 0.5]),
        (["$1,200.50", "-$3", "($4.00)"], [1200.5, -3, -4]),
        (["12 kg", "3.5 kg"], [12, 3.5]),
        (["12 kg", "3 lb"], ["12 kg", "3 lb"]),
        (["9th", "10th"], ["9th", "10th"]),
        (["12%", "3.5%", "0", "(1.1%)"], [0.12, 0.035, 0, -0.011]),
        (["12,5 %", "3 %"], [0.125, 0.03]),
        (["1E5", "2E3", "310"], ["1E5", "2E3", "310"]),
        (["1E+05", "2.0E3"], [100000, 2000]),
        (["１２", "5-"], [12, -5]),
        (["1,234,567", "12"], [1234567, 12]),
        (["1.234", "12.000"], [1.234, 12]),
        (["1,2,3", "4,5"], ["1,2,3", "4,5"]),
        (["1.2.3", "10.11.12"], ["1.2.3", "10.11.12"]),
    ],
)
def test_cells_keep_their_meaning(column, cells, values):
    assert column(*cells) == values


@pytest.mark.parametrize(
    "spelling",
    ["2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.2024", "31 Jan 2024",
     "31-Jan-24", "January 31, 2024", "1/31/24"],
)  # fmt: skip
def test_dates(column, spelling):
    assert column(spelling, "n/a") == [dt.date(2024, 1, 31), None]


def test_times_are_converted_to_utc(column):
    spellings = ["2024-01-31T14:30:00Z", "2024-01-31 20:00+05:30", "2024-01-31 09:30:00.000-0500"]
    assert set(column(*spellings, "2024-01-31 2:30 PM")) == {
        dt.datetime(2024, 1, 31, 14, 30, tzinfo=dt.UTC)
    }


def test_ambiguous_values_are_refused_until_an_option_settles_them(column):
    with pytest.raises(sp.InputError, match=r"01/02/2024.*--dates day-first"):
        column("01/02/2024", "03/04/2024")
    with pytest.raises(sp.InputError, match=r"1,234.*--decimal"):
        column("1,234", "5,678")
    with pytest.raises(sp.InputError, match=r"1\.174.*--decimal"):
        column("327", "1.174")
    assert column("01/02/2024", dates="month-first") == [dt.date(2024, 1, 2)]
    assert column("1,234", decimal=",") == [1.234]
    assert column("1,234", decimal=".") == [1234]


def test_one_column_settles_another(read):
    assert read("a;b\n1.234;0,5\n").row(0) == (1234, 0.5)
    assert read("a;b\n1,234;0.5\n").row(0) == (1234, 0.5)
    assert read("a,b\n01/02/2024,13/02/2024\n")["a"][0] == dt.date(2024, 2, 1)


@pytest.mark.parametrize(
    ("last", "value"), [("1.5", 1.5), ("1,5", 1.5), ("007", "007"), ("é", "é")]
)
def test_the_last_row_can_change_a_type(read, last, value):
    content = "a;b\n" + "x;1\n" * 80_000 + f"x;{last}\n"
    assert read(content.encode("cp1252"))["b"][-1] == value


def test_a_later_batch_cannot_contradict_an_earlier_guess(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 64)
    (path := tmp_path / "log.csv").write_text("n,day\n" + "1,01/02/2024\n" * 900 + "1,01/13/2024\n")
    like = Schema(kinds={"day": "date"}, names=("n", "day"), dates="day-first")
    with pytest.raises(sp.InputError, match="--dates month-first"):
        with_flags(list, stream_table(path, ReadOptions(), like))


def test_columns_without_repeats_get_the_same_care(column):
    ids = [f"C{i}" for i in range(2000)]
    assert column(*ids, " C9 ", "NULL") == [*ids, "C9", None]
    assert column(*(f"{i},5" for i in range(2000)), "-")[-2:] == [1999.5, None]
    times = [dt.datetime(2024, 1, 1) + dt.timedelta(hours=i) for i in range(2000)]
    assert column(*times) == times
    assert column(*times[:-1], f"{times[-1]}+00:00") == [t.replace(tzinfo=dt.UTC) for t in times]


def test_infinity_is_pointed_out(column, caplog):
    assert column("1.5", "-inf") == [1.5, float("-inf")]
    assert "infinities" in caplog.text


def test_a_word_among_numbers_is_kept_and_pointed_out(column, caplog):
    assert column("1.5", "about 2", "3.5", "4.5") == ["1.5", "about 2", "3.5", "4.5"]
    assert "'about 2' in data row 2" in caplog.text


@pytest.mark.parametrize("block", [16, delimited.BLOCK])
def test_quotes_and_line_breaks_inside_cells(read, monkeypatch, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    content = 'n,text\n3,"two\nlines, and a ""quote"""\n4,plain\n5, "a, b" \n'
    assert read(content)["text"].to_list() == ['two\nlines, and a "quote"', "plain", "a, b"]
    inches = 'n,text\n1,5" pipe\n2,6" pipe\n3,7" pipe\n'
    assert read(inches)["text"].to_list() == ['5" pipe', '6" pipe', '7" pipe']


@pytest.mark.parametrize("block", [16, delimited.BLOCK])
@pytest.mark.parametrize("town", ["Köln", '"Köln, NRW"'])
def test_a_short_row_is_pointed_out(read, caplog, monkeypatch, block, town):
    monkeypatch.setattr(delimited, "BLOCK", block)
    assert read(CLEAN.replace("4,2.25", "4").replace("Köln", town)).row(1) == ("Oslo", 4, None)
    assert "line 3" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (HEADER, "no rows of data"),
        (CLEAN + "Oslo,7,1,5\n", "line 6, has 4 cells"),
        (CLEAN + "Oslo,7,1\n" * 300 + "Oslo,7,1,\n", "line 306, has 4 cells"),
        ('n,text\n1,5" pipe\n2,6" pipe\n3,"a, b"\n', "line 2, has a stray quote"),
        (CLEAN.replace(",2.25", ',"2.25'), "line 3, opens a quote"),
        (CLEAN.replace("Oslo", '"Oslo'), "line 3, opens a quote"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot be unpacked"),
        (CLEAN.encode() + "Köln,7,1\n".encode("cp1252"), "--encoding"),
        (bytes(range(256)) * 4, "not a table"),
        ("<html><table></table></html>", "not a table"),
        (CLEAN.encode("utf-16-be"), "not a table.*--encoding"),
        (b"ARROW1\0\0", "Feather"),
        (b"PAR1\0\0\0\0", "Parquet"),
        ('{"a": 1}\n{"a": \n', "line 2, is not valid JSON"),
        ('// remark\n{"a": 1}\n', "line 1, is not valid JSON"),
        (
            '{"a": 1}\n{"a": Infinity}\n',
            "line 2, is not valid JSON .it has Infinity.*null for a gap",
        ),
        ('[\n{"a": 1},\n{"a": }\n]', "line 3, is not valid JSON"),
        ('{"a": 1}\n{"a": [1]}\n', "one type for each field"),
        ("1 2:1 1:1\n", "not valid LIBSVM"),
        ("@relation r\n@attribute a real\n@data\n1,2\n", "line 4, is not 1 value between"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(sp.InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    "options", [{"separator": ";;"}, {"encoding": "klingon"}, {"decimal": "x"}, {"skip_rows": -1}]
)
def test_a_bad_option_is_named(read, options):
    with pytest.raises(sp.InputError, match=next(iter(options))):
        read(CLEAN, **options)


def test_the_nan_that_python_writes_in_json_is_a_gap(read):
    rows = '{"a": 1.5, "b": "NaN bread"}\n{"a": NaN, "b": "x"}\n'
    assert read(rows).rows() == [(1.5, "NaN bread"), (None, "x")]


def test_json_lines_and_arrays(read):
    lines = ['{"a": 1, "b": {"c": "007"}}', '{"a": 2.5, "d": true}']
    expected = {"a": [1, 2.5], "b.c": ["007", None], "d": [None, True]}
    assert read("\n".join(lines)).to_dict(as_series=False) == expected
    assert read(f"[{','.join(lines)}]").to_dict(as_series=False) == expected


def test_json_values_are_typed_like_cells(read):
    content = '{"id": 12345678901234567890123, "x": 1.5}\n{"id": 1, "x": "NA"}\n'
    assert read(content).rows() == [("12345678901234567890123", 1.5), ("1", None)]
    assert read('{\n  "a": 1,\n  "b": {"c": "x"}\n}').rows(named=True) == [{"a": 1, "b.c": "x"}]


def test_libsvm_stays_sparse(read):
    assert read("+1 2:0.5 900000:1\r\n-1\r\n-1 1:2 # remark\r\n").rows() == [
        (1, [{"index": 2, "value": 0.5}, {"index": 900000, "value": 1.0}]),
        (-1, []),
        (-1, [{"index": 1, "value": 2.0}]),
    ]


def test_arff_keeps_its_declared_types(read):
    content = (
        "% remark\n@RELATION r\n@attribute 'a b' {1, 2}\n@attribute n REAL\n@attribute s string\n"
        "@DATA\n1, 2.5, 'it\\'s, é'\n%\n?,?,\"x y\"\n"
    )
    assert read(content).to_dict(as_series=False) == {
        "a b": ["1", None],
        "n": [2.5, None],
        "s": ["it's, é", "x y"],
    }


@pytest.mark.parametrize(
    ("attribute", "row", "value"),
    [
        ("{a,b}", "1 , b", "b"),
        ("{" + "a," * 60 + "New York}", "1,'New York'", "New York"),
        ("integer", "1,2.5", 2.5),
        ("{'?',b}", "1,'?'", "?"),
        ("string", "'1',\"O'Neil\"", "O'Neil"),
        ("string", r"1,'a\tb, 5% {c}'", "a\tb, 5% {c}"),
        ('date "yyyy-MM-dd"', "1,2024-01-02", dt.date(2024, 1, 2)),
        ("date 'yyyy/MM/dd HH:mm'", "1,'2024/01/02 03:04'", dt.datetime(2024, 1, 2, 3, 4)),
        ("date", "1,2024-01-02T03:04:05", dt.datetime(2024, 1, 2, 3, 4, 5)),
    ],
)
def test_arff_follows_its_own_grammar(read, attribute, row, value):
    header = f"@relation r\n@attribute x real % remark\n@attribute y {attribute}\n@data\n"
    assert read(header + row).rows() == [(1, value)]


@pytest.mark.parametrize(
    ("attribute", "row", "message"),
    [
        ("{a,b}", "1,a % a remark", "line 6, is not 2 values.*remark"),
        ("{a,b}", "1\ta", "line 6, is not 2 values between commas"),
        ("{a,b}", "1,b,{2}", "line 6.*instance weight"),
        ("{a,b}", "{0 1, 1 'b'}", "sparse ARFF"),
        ("string", "1, New York", "line 6.*quotes around values with spaces"),
        ("string", r"1,'a\q'", "escape sequence"),
        ('date "MM.dd.yyyy"', "1,01.02.2024", "line 3, declares the type.*MM.dd.yyyy"),
        ("relational", "1,a", "line 3, declares the type 'relational'"),
    ],
)
def test_unusual_arff_is_refused_with_the_cause(read, attribute, row, message):
    header = f"@relation r\n@attribute x real\n@attribute y {attribute}\n@data\n\n"
    with pytest.raises(sp.InputError, match=message):
        read(header + row)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("cell", ["€", "5 £", "é", "20°", "½", "’a", "plain"])
def test_one_odd_character_in_a_tiny_file(read, cell, encoding):
    assert read(f"a;b\n{cell};1\n".encode(encoding), text="a").rows() == [(cell, 1)]


def test_python_is_told_of_keywords(tmp_path):
    (tmp_path / "t.csv").write_text("n,day\n1,01/02/2024\n")
    with pytest.raises(sp.InputError, match="dates='day-first' or dates='month-first'"):
        sp.read_table(tmp_path / "t.csv")


def test_parquet_keeps_text_and_loses_the_index_of_pandas(tmp_path):
    frame = pd.DataFrame({"code": ["1", "2", "NA"], "x": [1, None, 3]}, index=[7, 3, 9])
    frame.to_parquet(tmp_path / "table[1].parquet")
    assert sp.read_table(tmp_path / "table[1].parquet").rows() == [("1", 1), ("2", None), ("NA", 3)]


def test_a_parquet_folder_or_pattern_is_one_table(tmp_path):
    frame = pl.DataFrame({"x": [1, 2, 3], "year": [2023, 2023, 2024]})
    frame.to_pandas().to_parquet(tmp_path / "parts", partition_cols=["year"])
    (tmp_path / "parts" / "_SUCCESS").touch()
    assert sp.read_table(tmp_path / "parts").equals(frame)
    assert sp.read_table(tmp_path / "parts" / "*" / "*.parquet").equals(frame)


def test_several_files_are_stacked_with_their_names(tmp_path):
    (tmp_path / "red.csv").write_text("code,x,late\n1,1.5,\n")
    with zipfile.ZipFile(tmp_path / "white.csv.zip", "w") as archive:
        archive.writestr("white.csv", "X;Code;late\n2,5;007;3\n")
    expected = [("1", 1.5, None, "red"), ("007", 2.5, 3, "white")]
    assert sp.read_table(sorted(tmp_path.iterdir())).rows() == expected
    assert sp.read_table(tmp_path / "*.csv*").rows() == expected
    (tmp_path / "rose.csv").write_text("code,y,late\n1,2,3\n")
    with pytest.raises(sp.InputError, match="'x', 'y'"):
        sp.read_table(tmp_path)


def test_the_accounting_format_is_numbers(column):
    assert column(" $1,200.50 ", " $-   ", " $(5.00)", "$  3.10") == [1200.5, 0, -5, 3.1]
    assert column("1.200,50 €", " -   € ", "-5,00 €") == [1200.5, 0, -5]


def test_many_words_do_not_make_numbers_text_in_silence(column, caplog):
    with caplog.at_level(logging.INFO, "shiftproof"):
        column(*[1.5, 2.5, 3.5, "not recorded"] * 5)
    assert "--missing 'not recorded'" in caplog.text


def test_two_digit_years_far_in_the_future_are_refused(column):
    column("1/25/24", "3/25/85", "3/25/2055")
    with pytest.raises(sp.InputError, match=r"'1/25/55' .* four digits"):
        column("1/25/55", "3/25/85")


def test_a_first_column_may_be_named_with_a_hash(read):
    assert read("# of rooms,price\n1,2\n3,4\n").columns == ["# of rooms", "price"]
    assert read("# rooms,price\n1,2\n3,4\n", text="# rooms")["rooms"].to_list() == ["1", "3"]


def test_parquet_parts_may_differ_as_pandas_writes_them(tmp_path):
    day = dt.date(2024, 1, 2)
    pl.DataFrame({"size": [1], "day": [None]}).write_parquet(tmp_path / "0.parquet")
    pl.DataFrame({"day": [day], "size": [1.5]}).write_parquet(tmp_path / "1.parquet")
    assert sp.read_table(tmp_path).rows() == [(1, None), (1.5, day)]
    for odd, cause in (({"size": ["big"], "day": [day]}, "'size'"), ({"size": [2]}, "'day'")):
        pl.DataFrame(odd).write_parquet(tmp_path / "2.parquet")
        with pytest.raises(sp.InputError, match=cause):
            sp.read_table(tmp_path)


def test_a_last_row_that_may_be_data_is_kept(read, caplog):
    caplog.set_level(logging.INFO, "shiftproof")
    assert len(read(CLEAN + "Max,7,1.5\n")) == 5
    assert len(read("grade,size\nAverage,1\nGood,2\nPoor,3\nAverage,4\n")) == 4
    assert len(read("grade,town,n\nGood,Oslo,1\nGood,Rome,2\nPoor,Oslo,3\nAverage,Rome,4\n")) == 4
    assert len(read(CLEAN + "Average of towns,4.5,250\n")) == 5
    assert "kept the row 'Average'" in caplog.text
    assert "kept the row 'Average of towns'" in caplog.text


def test_doubtful_numbers_are_never_settled_silently(column, caplog):
    caplog.set_level(logging.INFO, "shiftproof")
    assert column("10", "20", "1E5") == [10, 20, 100000]
    assert "read '1E5' as a number" in caplog.text
    assert column("5%", "6%", "7", "8%") == ["5%", "6%", "7", "8%"]
    assert "has '7' in data row 3" in caplog.text


def test_a_last_label_is_data_even_if_it_last_occurred_far_above(read):
    rows = ["Average,1\n"] * 5 + ["Good,2\n", "Poor,3\n"] * 150 + ["Average,4\n"]
    assert len(read("grade,size\n" + "".join(rows))) == len(rows)


def test_a_code_for_gaps_and_a_bare_zero_fit_among_percentages(read):
    table = read("n,rate\n1,5%\n2,0.0\n3,999%\n4,7%\n", missing=["999"])
    assert table["rate"].to_list() == [0.05, 0, None, 0.07]


@pytest.mark.parametrize(
    ("late", "rows"),
    [
        (" nurse ,NA", [("nurse", None)]),
        ("job,town", []),
        (" , ", []),
        ('"a ""b""",Rome', [('a "b"', "Rome")]),
    ],
)
def test_a_text_that_first_comes_late_is_examined_too(read, late, rows):
    frame = read("job,town\n" + "cook,Oslo\n" * 1200 + f"{late}\ncook,Oslo\n", header=True)
    assert frame.rows()[1200:] == [*rows, ("cook", "Oslo")]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["2.25M", "640K", "950", "1.1B"], [2.25e6, 640e3, 950, 1.1e9]),
        (["$45k", "$1.2m", "-$3k"], [45e3, 1.2e6, -3e3]),
        (["3M", "6M", "12M"], None),
        (["12B", "3K", "4A", "9B"], None),
        (["1.5m", "2.5m", "4m"], None),
        (["11.2019", "12.2019", "01.2020"], None),
        (["3.2015", "4.5", "1.2021"], [3.2015, 4.5, 1.2021]),
    ],
)
def test_letters_for_multiples_are_numbers_but_codes_and_months_are_not(column, cells, values):
    assert column(*cells) == (values or cells)


@pytest.mark.parametrize("form", [str, float, lambda month: month.replace(".", "/")])
def test_months_before_their_year_are_in_order_of_time(form):
    months = list(map(form, ["02.2020", "11.2019", "01.2020", "12.2019"]))
    assert sp.periods(months, every="month").argsort().tolist() == [1, 3, 2, 0]


def test_compact_dates_are_dates_where_training_had_dates():
    days = [dt.date(2025, 3, day) for day in (8, 9, 20)]
    encoder = sp.TableEncoder().fit(pl.DataFrame({"day": days}))
    compact = pl.DataFrame({"day": [20250308, 20250309, 20250320]})
    assert (encoder.transform(compact) == encoder.transform(pl.DataFrame({"day": days}))).all()


@pytest.mark.parametrize("count", [3, 30])
def test_any_number_of_notes_below_the_table_is_skipped(read, count):
    notes = "\n-----\nNotes:\n" + "".join(
        f"Note {i} is on the method\nRevised\n\nSee also table {i}\n" for i in range(count)
    )
    assert read(CLEAN + "".join(LINES) * 3 + notes).rows() == ROWS * 4


@pytest.mark.parametrize(
    "notes",
    [
        "Note: excludes Wales, Scotland, and Ireland\n",
        "Source: ONS, 2021\n* provisional\n",
        "Generated on,2024-01-05\n",
    ],
)
def test_notes_that_hold_the_separator_are_skipped(read, notes):
    assert read(CLEAN + "".join(LINES) * 3 + "\n" + notes).rows() == ROWS * 4


def test_rows_that_start_like_notes_are_data_among_their_like(read):
    assert len(read(CLEAN + "Note: a,1,1.5\n" + "".join(LINES) + "Note: b,2,2.5\n")) == 10


def test_sparse_last_rows_are_no_notes(read):
    assert len(read(CLEAN + "Oslo,,\n" * 6 + "New York,,\n" + "Köln,,\n" * 3)) == 14


@pytest.mark.parametrize(
    "header",
    [
        ",Shop,Shop\ntown,size,price\n,m2,EUR\n",
        "All,All,All\nplace,sales,sales\ntown,size,price\n",
        "town,size,price\n,m2,EUR\n,mean,mean\n,,net\n",
    ],
)
def test_a_header_of_several_rows_gives_the_names_that_tell_columns_apart(read, header):
    table = read(header + "".join(LINES) * 3)
    assert (table.columns, table.rows()) == (["town", "size", "price"], ROWS * 3)


def test_a_doubtful_total_is_told_by_its_sum(read):
    rows = CLEAN + "".join(LINES)
    assert read(rows + "Total of all towns,36,2000.5\n").rows() == ROWS * 2
    assert len(read(rows + "Total Springs,4,2.5\n")) == 9


def test_serial_numbers_are_dates_only_where_the_name_or_the_model_says_so(read):
    table = read("order date,salary,day\n45292,45292,3\n45351.5,45351,4\n")
    assert table.rows() == [
        (dt.datetime(2024, 1, 1), 45292, 3),
        (dt.datetime(2024, 2, 29, 12), 45351, 4),
    ]
    days = pl.DataFrame({"opened": [dt.date(2024, 1, 1), dt.date(2024, 2, 29)]})
    encoder = sp.TableEncoder().fit(days)
    assert (encoder.transform(table.select(opened="salary")) == encoder.transform(days)).all()
