from datetime import date

import pytest
import xlsxwriter

from nearnet import read_table
from nearnet.base.errors import NearnetError
from nearnet.tables.schema.schema import Schema

ROWS = [["size", "kind"], [1.5, "a"], [2.5, "b"]]


@pytest.fixture
def workbook(tmp_path):
    def save(corner=(0, 0), **sheets):
        with xlsxwriter.Workbook(tmp_path / "b.xlsx", {"default_date_format": "d/m/yy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(corner[0] + number, corner[1], row)
        return tmp_path / "b.xlsx"

    return save


def test_the_table_is_found_under_a_title_on_a_later_sheet(workbook, notices):
    path = workbook(
        (2, 1), Notes=[[f"note {n}"] for n in range(30)], Data=[["Fruit"], [], *ROWS], Blank=[]
    )
    assert read_table(path).rows() == [(1.5, "a"), (2.5, "b")]
    assert 'sheet "Data" and not "Notes"' in notices()
    assert read_table(path, sheet="data", skip_rows=4).columns == ROWS[0]
    assert read_table(path, sheet=1).width == 1
    with pytest.raises(NearnetError, match='no sheet "Other", only "Notes", "Data"'):
        read_table(path, sheet="Other")


def test_expected_names_choose_the_sheet(workbook):
    path = workbook(Prices=[["p", "q"], *[[1, 2]] * 20], Data=ROWS)
    assert read_table(path, expect=["size"]).columns == ROWS[0]


def test_numbers_that_turn_to_text_late_are_all_kept(workbook):
    cells = [row / 7 for row in range(1199)] + [f"code {row}" for row in range(800)]
    frame = read_table(workbook(Data=[["x", "kind"], *([cell, "a"] for cell in cells)]))
    assert frame["x"].null_count() == 0
    assert (float(frame["x"][1]), frame["x"][-1]) == (pytest.approx(1 / 7, rel=1e-15), "code 799")


def test_cells_keep_their_values(workbook):
    rows = [
        ["tiny", "code", "long", "day", "flag"],
        [1.25e-12, "007", "1234567890123456789", date(2027, 3, 4), True],
        [0.123456789012345, "7", "1234567890123456788", date(2027, 4, 3), False],
    ]
    frame = read_table(workbook(Data=rows))
    assert frame[:, :3].rows() == [tuple(row[:3]) for row in rows[1:]]
    numbers = Schema.decide(frame[:, 3:]).replay(frame).numbers
    assert numbers.tolist() == [[20881, 1], [20911, 0]]


def test_numbers_typed_as_text_keep_their_own_marks(workbook):
    rows = [["real", "typed", "mixed"], [1.234, "1.234", "2,5"], [5.678, "987", 1.125]]
    assert read_table(workbook(Data=rows)).rows() == [(1.234, 1234, 2.5), (5.678, 987, 1.125)]


def test_a_stray_far_cell_is_refused_but_far_formatting_is_not(tmp_path):
    def save(stray):
        with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(ROWS):
                sheet.write_row(number, 0, row)
            sheet.write("XFD20000", stray, book.add_format({"bold": True}))
        return tmp_path / "far.xlsx"

    assert read_table(save(None)).height == 2
    with pytest.raises(NearnetError, match="reaches to cell XFD20000"):
        read_table(save("x"))


def test_a_damaged_or_empty_workbook_is_refused(workbook, read):
    with pytest.raises(NearnetError, match="empty"):
        read_table(workbook(Blank=[]))
    with pytest.raises(NearnetError, match=r"cut\.xlsx: it cannot be read"):
        read(workbook(Data=ROWS).read_bytes()[:900], name="cut.xlsx")


def test_times_and_durations_read_as_they_do_from_a_csv(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["took", "size"])
        sheet.write_column(1, 0, [0.25, 1.5], book.add_format({"num_format": "[h]:mm:ss"}))
        sheet.write_column(1, 1, [3, 4])
    assert read_table(tmp_path / "b.xlsx")["took"].to_list() == ["6:00:00", "36:00:00"]


@pytest.mark.parametrize("skip_rows", [None, 3])
def test_a_merged_cell_counts_in_each_of_its_rows(tmp_path, skip_rows):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as book:
        book.add_worksheet("Blank")
        sheet = book.add_worksheet("Data & more")
        sheet.write_row(3, 2, ["region", "size"])
        sheet.merge_range(4, 2, 6, 2, "North")
        sheet.write_column(4, 3, [3, 1, 4, 1])
    regions = read_table(tmp_path / "b.xlsx", skip_rows=skip_rows)["region"]
    assert regions.to_list() == ["North", "North", "North", None]
