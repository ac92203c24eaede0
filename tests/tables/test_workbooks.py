import datetime as dt
import logging
import re

import openpyxl
import pytest
import xlsxwriter

import shiftproof as sp

HEADER = ["code", "size", "ratio", "day", "sold"]
ROWS = [
    ("007", 3, 1.23456789012345e-7, dt.date(2024, 1, 2), True),
    ("012", 4, 2.5, dt.date(2024, 3, 4), False),
    ("120", 5, None, dt.date(2024, 5, 6), True),
]


def workbook(path, sheets, *, corner=(0, 0), **options):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy", **options}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(corner[0] + i, corner[1], row)
    return path


@pytest.mark.parametrize(
    ("sheets", "options"),
    [
        ({"Data": [HEADER, *ROWS]}, {}),
        ({"Data": [HEADER, *ROWS]}, {"date_1904": True}),
        ({"Data": [HEADER, *ROWS]}, {"corner": (2, 1)}),
        ({"Data": [["Sales"], [], HEADER, ROWS[0], [], *ROWS[1:]]}, {}),
        ({"Data": [HEADER, *ROWS, ["Total", 12]]}, {}),
        ({"Notes": [["Exported today"]], "Data": [HEADER, *ROWS], "Empty": []}, {}),
        ({"Data": [HEADER, *ROWS[:2], ("120", "5", "n/a", "2024-05-06", "TRUE")]}, {}),
    ],
)
def test_a_sheet_reads_as_its_values(tmp_path, sheets, options):
    frame = sp.read_table(workbook(tmp_path / "book.xlsx", sheets, **options))
    assert (frame.columns, frame.rows()) == (HEADER, ROWS)


def test_a_sheet_is_chosen_by_name_or_number(tmp_path):
    path = workbook(tmp_path / "book.xlsx", {"Old": [HEADER, *ROWS], "New": [HEADER, ROWS[0]]})
    assert [len(sp.read_table(path, sheet=sheet)) for sheet in (None, "new", 2)] == [3, 1, 1]
    with pytest.raises(sp.InputError, match="'Old', 'New'"):
        sp.read_table(path, sheet="Newer")


def test_stored_numbers_are_not_reread_under_the_decimal_mark_of_text(tmp_path):
    path = workbook(tmp_path / "book.xlsx", {"Data": [["a", "b"], [1.234, "0,5"], ["n/a", "1,5"]]})
    assert sp.read_table(path).rows() == [(1.234, 0.5), (None, 1.5)]


def test_a_cut_or_empty_workbook_is_refused(tmp_path):
    path = workbook(tmp_path / "book.xlsx", {"Empty": []})
    with pytest.raises(sp.InputError, match="no rows"):
        sp.read_table(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(sp.InputError, match="cannot be unpacked"):
        sp.read_table(path)


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize(("cell", "value"), [("-", None), ("refused", None), ("2,5", 2.5)])
def test_stored_numbers_keep_their_value_among_text(tmp_path, decimal, cell, value):
    rows = [["a", "b"], [1.125, "0,5"], [2, "1,5"], [cell, "2,5"], [-3.375, "1"]]
    path = workbook(tmp_path / "book.xlsx", {"Data": rows})
    frame = sp.read_table(path, decimal=decimal, missing="refused")
    assert frame["a"].to_list() == [1.125, 2, value, -3.375]


def test_only_text_cells_can_hold_thousands_marks(tmp_path):
    rows = [["a", "b"], [1.125, 1], ["2.250", 2], [3, 3], ["Total", 6]]
    path = workbook(tmp_path / "book.xlsx", {"Data": rows})
    assert sp.read_table(path, decimal=",")["a"].to_list() == [1.125, 2250, 3]


def test_a_stored_date_can_be_named_as_missing(tmp_path):
    path = workbook(tmp_path / "book.xlsx", {"Data": [HEADER, *ROWS]})
    days = sp.read_table(path, missing=["2024-03-04", "none given", "01/02/2024"])["day"]
    assert days.to_list() == [ROWS[0][3], None, ROWS[2][3]]


def edited(path, rows, merged=(), **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    for span in merged:
        book.active.merge_cells(span)
    book.save(path)
    return path


@pytest.mark.parametrize("place", ["XFD1048576", "A1048576", "XFD1", "Z90000"])
def test_a_far_stray_cell_is_refused(tmp_path, place):
    path = edited(tmp_path / "book.xlsx", [HEADER, *ROWS], **{place: 1})
    with pytest.raises(sp.InputError, match=f"'{place}'. Delete|empty cells.*Delete stray"):
        sp.read_table(path)


def test_a_far_cell_that_is_only_formatted_does_no_harm(tmp_path):
    book = openpyxl.load_workbook(edited(tmp_path / "book.xlsx", [HEADER, *ROWS]))
    book.active["XFD1048576"].number_format = "0.00"
    book.save(tmp_path / "book.xlsx")
    assert sp.read_table(tmp_path / "book.xlsx").rows() == ROWS


def test_scattered_cells_are_refused(tmp_path):
    cells = {f"{column}{50_000 * i + 1}": 1 for i in range(20) for column in ("A", "XFD")}
    with pytest.raises(sp.InputError, match="empty cells"):
        sp.read_table(edited(tmp_path / "book.xlsx", [], **cells))


@pytest.mark.parametrize(("blank_rows", "blank_columns"), [(0, 0), (2, 1)])
def test_cells_merged_down_a_column_fill_it(tmp_path, blank_rows, blank_columns):
    rows = [["Sales"], ["n", "region"], [1, "north"], [2], [3, "south"]]
    rows = [[]] * blank_rows + [[None] * blank_columns + row for row in rows]
    column = "BC"[blank_columns]
    path = edited(
        tmp_path / "book.xlsx", rows, [f"{column}{3 + blank_rows}:{column}{4 + blank_rows}"]
    )
    assert sp.read_table(path).rows() == [(1, "north"), (2, "north"), (3, "south")]


def with_error(path, error):
    book = openpyxl.load_workbook(edited(path, [HEADER, *ROWS], B3=error))
    book.active["B3"].data_type = "e"
    book.save(path)
    return path


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#NUM!", "#REF!", "#VALUE!"])
def test_an_error_value_is_a_gap(tmp_path, error):
    table = sp.read_table(with_error(tmp_path / "book.xlsx", error))
    assert table["size"].to_list() == [3, None, 5]


@pytest.mark.parametrize("error", ["#NAME?", "#SPILL!", "#CALC!", "#FIELD!"])
def test_an_error_value_that_fastexcel_cannot_read_is_refused(tmp_path, error):
    with pytest.raises(sp.InputError, match=f"{re.escape(error)}.*save the sheet as CSV"):
        sp.read_table(with_error(tmp_path / "book.xlsx", error))


def test_formulas_without_results_are_pointed_out(tmp_path, caplog):
    sp.read_table(edited(tmp_path / "book.xlsx", [HEADER, *ROWS], B3="=1+3"))
    assert "without a stored result" in caplog.text


def test_durations_and_words_among_numbers(tmp_path):
    waits = [dt.timedelta(hours=1), None, dt.timedelta(hours=30)]
    rows = [["wait", "children"], [waits[0], 2], [None, "None"], [waits[2], 1.5]]
    table = sp.read_table(edited(tmp_path / "book.xlsx", rows), text="children")
    assert table.to_dict(as_series=False) == {"wait": waits, "children": ["2", "None", "1.5"]}


def test_words_among_durations_are_refused(tmp_path):
    path = edited(tmp_path / "book.xlsx", [["n", "wait"], [1, dt.timedelta(hours=30)], [2, "-"]])
    with pytest.raises(sp.InputError, match=r"Duration.*save the sheet as CSV"):
        sp.read_table(path)


def test_an_empty_column_prints_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])  # as in a program that sets none up
    path = workbook(tmp_path / "book.xlsx", {"Data": [["a", "b", "c"], [1, None, 2], [3, None, 4]]})
    assert sp.read_table(path)["b"].count() == 0
    assert capsys.readouterr().err == ""
