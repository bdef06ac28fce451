import struct
import zipfile
from datetime import date

import pytest
import xlsxwriter

from nearnet import read_table
from nearnet.base.errors import NearnetError
from nearnet.tables.schema.schema import Schema

ROWS = [["size", "kind"], [1.5, "a"], [2.5, "b"]]
FIRST_DAYS = {False: ["1900-01-01", "1900-01-02"], True: ["1904-01-02", "1904-01-03"]}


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


@pytest.mark.parametrize("stray", ["x", None])
@pytest.mark.parametrize("cell", ["FY1048576", "XFD20000", "A50000", "XFD2", "F9"])
def test_a_stray_cell_or_far_formatting_is_ignored(tmp_path, cell, stray):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(ROWS):
            sheet.write_row(number, 0, row)
        sheet.write(cell, stray, book.add_format({"bold": True}))
    assert read_table(tmp_path / "far.xlsx").rows() == [(1.5, "a"), (2.5, "b")]


def test_a_stray_cell_in_an_ods_sheet_is_refused_before_it_is_loaded(tmp_path):
    with zipfile.ZipFile(tmp_path / "far.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr(
            "content.xml",
            '<table:table ><table:table-row table:number-rows-repeated="65535"/><table:table-row>'
            '<table:table-cell table:number-columns-repeated="255"/>'
            '<table:table-cell office:value-type="string"/>',
        )
    with pytest.raises(NearnetError, match="row 65,536 and column 256"):
        read_table(tmp_path / "far.ods")


def test_a_stray_cell_in_an_xls_sheet_is_refused_before_it_is_loaded(read):
    number_record = struct.pack("<5Hd", 0x203, 14, 65535, 255, 0, 1.5)
    with pytest.raises(NearnetError, match="row 65,536 and column 256"):
        read(b"\xd0\xcf\x11\xe0" + number_record, "far.xls")


def test_cells_strewn_over_a_huge_sheet_are_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        for step in range(100):
            sheet.write(step * 10_000, step * 100, 1)
    with pytest.raises(NearnetError, match="nearly empty, but reaches to row 990,001"):
        read_table(tmp_path / "far.xlsx")


@pytest.mark.parametrize(
    ("value", "cell"), [(7, 7), ("#SPILL!", None), ("", NearnetError), (0, NearnetError)]
)
def test_a_formula_needs_its_saved_value(tmp_path, value, cell):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(ROWS):
            sheet.write_row(number, 0, row)
        sheet.write_formula("A2", "=3+4", None, value)
    if cell is NearnetError:
        with pytest.raises(NearnetError, match=r'"A2".*open the workbook.*save it'):
            read_table(tmp_path / "b.xlsx")
    else:
        assert read_table(tmp_path / "b.xlsx")["size"][0] == cell


def test_a_damaged_or_empty_workbook_is_refused(workbook, read):
    with pytest.raises(NearnetError, match="empty"):
        read_table(workbook(Blank=[]))
    with pytest.raises(NearnetError, match=r"cut\.xlsx: it cannot be read"):
        read(workbook(Data=ROWS).read_bytes()[:900], name="cut.xlsx")


@pytest.mark.parametrize("date_1904", [False, True])
def test_times_and_durations_read_as_they_do_from_a_csv(tmp_path, date_1904):
    columns = {
        "[h]:mm:ss": ([2.5, 100], ["60:00:00", "2400:00:00"]),
        "hh:mm": ([0.25, 0], ["6:00:00", "0:00:00"]),
        "d/m/yyyy": ([1, 2], [f"{day} 00:00:00" for day in FIRST_DAYS[date_1904]]),
    }
    with xlsxwriter.Workbook(tmp_path / "b.xlsx", {"date_1904": date_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 1, ["took", "at", "on"])
        for place, (format, (serials, _)) in enumerate(columns.items(), 1):
            sheet.write_column(1, place, serials, book.add_format({"num_format": format}))
    read = [column.to_list() for column in read_table(tmp_path / "b.xlsx")]
    assert read == [cells for _, cells in columns.values()]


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
