import zipfile

import polars as pl
import pytest

from nearnet import read_table
from nearnet.base.errors import NearnetError, NearnetWarning
from nearnet.tables.io import writing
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
    with pytest.warns(NearnetWarning, match="formula"):
        write_batches([frame], tmp_path / "out.csv")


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
