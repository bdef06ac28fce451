import zipfile

import polars as pl
import pytest

from nearnet import read_table
from nearnet.base.errors import NearnetError
from nearnet.tables.io.excel import writing
from nearnet.tables.io.writing import write_batches

TABLE = pl.DataFrame(
    {"code": ["007", "0012"], "long": [1234567890123456789, 5], "confidence": [0.5, 0.125]}
)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "jsonl", "parquet", "XLSX"])
def test_identifiers_come_back_unchanged(tmp_path, suffix):
    write_batches([TABLE[:1], TABLE[1:]], tmp_path / f"out.{suffix}")
    assert read_table(tmp_path / f"out.{suffix}").cast(pl.String).equals(TABLE.cast(pl.String))


def test_text_stays_text_in_a_workbook(tmp_path):
    frame = pl.DataFrame(
        {"=A1": ["=1+1", "{=1+1}", "https://example.org", "<b>"], "n": [1, 2, 3, 4]}
    )
    write_batches([frame], tmp_path / "out.xlsx")
    assert read_table(tmp_path / "out.xlsx").equals(frame)
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet
    assert b"hyperlink" not in sheet


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_failure_leaves_the_old_file_whole(tmp_path, suffix):
    def failing():
        yield TABLE
        raise NearnetError("a bad row")

    path = tmp_path / f"out.{suffix}"
    path.write_text("old")
    with pytest.raises(NearnetError, match="a bad row"):
        write_batches(failing(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_what_cannot_be_written_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "EXCEL_ROWS", 3)
    with pytest.raises(NearnetError, match="Excel holds at most"):
        write_batches([TABLE, TABLE], tmp_path / "out.xlsx")
    with pytest.raises(NearnetError, match=r"use \.csv"):
        write_batches([TABLE], tmp_path / "out.xls")


def test_a_workbook_holds_plain_identifiers_as_numbers_for_look_ups(tmp_path):
    frames = [pl.DataFrame({"plain": ["10"], "mixed": [cell]}) for cell in ("7", "007")]
    write_batches(frames, tmp_path / "out.xlsx")
    assert pl.read_excel(tmp_path / "out.xlsx").rows() == [(10, "7"), (10, "007")]


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_a_formula_stays_text_in_a_spreadsheet_and_exact_on_standard_output(
    tmp_path, capsysbinary, suffix
):
    harmless = ["-5", "+4412345", "-1.5e3", "-", "a=b"]
    frame = pl.DataFrame({"@id": ["=1+1", "+A1+1", " -A1", "@SUM(A1)", *harmless]})
    write_batches([frame], tmp_path / f"out.{suffix}")
    lines = (tmp_path / f"out.{suffix}").read_text().splitlines()
    assert lines == ["'@id", "'=1+1", "'+A1+1", "' -A1", "'@SUM(A1)", *harmless]
    write_batches([frame], None)
    assert capsysbinary.readouterr().out.decode().splitlines() == ["@id", *frame["@id"]]


def test_only_a_file_with_accents_gets_the_mark_that_excel_needs(tmp_path):
    plain, accented = pl.DataFrame({"is": ["Actif"]}), pl.DataFrame({"is": ["Résilié"]})
    write_batches([plain], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == b"is\nActif\n"
    write_batches([plain, accented], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == "is\nActif\nRésilié\n".encode("utf-8-sig")


def test_a_workbook_is_ready_to_read(tmp_path):
    write_batches([TABLE], tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        sheet, styles = book.read("xl/worksheets/sheet1.xml"), book.read("xl/styles.xml")
    assert b'state="frozen"' in sheet
    assert b'<autoFilter ref="A1:C3"' in sheet
    assert b'<col min="2" max="2" width="21.' in sheet
    assert b'formatCode="0.0%"' in styles


def test_a_full_disk_under_a_workbook_is_one_line(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("xlsxwriter.Workbook._store_workbook", full)
    with pytest.raises(NearnetError, match=r"No space left.*free some space"):
        write_batches([TABLE], tmp_path / "out.xlsx")
    assert list(tmp_path.iterdir()) == []
