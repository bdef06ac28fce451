import bz2
import gzip
import io
import lzma
import os
import zipfile

import pytest

from nearnet import read_table
from nearnet.base.errors import NearnetError
from nearnet.tables import limits
from nearnet.tables.io import streams

TEXT = "town,size\nZürich,4\nSão Paulo,12\n"
ROWS = [("Zürich", 4), ("São Paulo", 12)]


def zipped(*members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for number, member in enumerate(members):
            archive.writestr(f"table{number}.csv", member)
    return content.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(read, encoding):
    frame = read(TEXT.encode(encoding))
    assert (frame.columns, frame.rows()) == (["town", "size"], ROWS)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("block", [2**16, 2**23])
def test_a_late_accent_decides_the_encoding(read, monkeypatch, encoding, block):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block)
    text = "town,size\n" + "Bern,1\n" * 60_000 + "Zürich,4\n"
    assert read(text.encode(encoding))["town"][-1] == "Zürich"


def test_another_encoding_can_be_named(read):
    assert read("a,b\nŁódź,1\n".encode("cp1250"), encoding="cp1250")["a"][0] == "Łódź"
    with pytest.raises(NearnetError, match="`encoding=`"):
        read(TEXT.encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_compressed_files(read, compress):
    content = compress(TEXT.encode())
    assert read(content).rows() == ROWS
    with pytest.raises(NearnetError, match=r"data\.csv: it cannot be read"):
        read(content[:-12])


def test_an_archive_of_several_files_is_refused(read):
    with pytest.raises(NearnetError, match=r"table0\.csv.*table1\.csv"):
        read(zipped(TEXT, TEXT))


def test_limits_on_expansion_and_lines(read, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 2**20)
    with pytest.raises(NearnetError, match="decompresses to over"):
        read(gzip.compress(b"1,2\n" * 2**20))
    monkeypatch.setattr(streams, "LONGEST_LINE", 2**10)
    with pytest.raises(NearnetError, match="a line is longer"):
        read("x" * 2**11)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TEXT.encode()))))
    assert read_table("-").rows() == ROWS


def test_a_name_is_not_a_pattern(read, tmp_path):
    assert read(TEXT, name="towns [1].csv" if os.name == "nt" else "towns [1]*.csv").rows() == ROWS
    with pytest.raises(
        NearnetError, match=r"absent\.csv: (No such file|The system cannot|File not found)"
    ):
        read_table(tmp_path / "absent.csv")


def test_a_picture_is_not_a_table(read):
    with pytest.raises(NearnetError, match="neither text nor"):
        read(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)) * 4)


def test_too_many_rows_to_hold_are_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS", 10)
    with pytest.raises(NearnetError, match="over the limit of 10 rows"):
        read("a,b\n" + "1,2\n" * 11)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва", "Казань"]),
        ("cp1250", ["Łódź", "Gdańsk"]),
        ("cp1250", ["Plzeň", "České Budějovice"]),
        ("gbk", ["北京", "上海"]),
        ("cp932", ["東京", "大阪"]),
        *(("cp1252", [word, "Bern"]) for word in ("Århus", "niño", "Città", "£ 5 each", "Tromsø")),
    ],
)
def test_the_common_code_pages(read, encoding, words):
    content = "town,size\n" + "".join(f"{word},12\n" for word in words)
    assert read(content.encode(encoding))["town"].to_list() == words


@pytest.mark.parametrize("shift", ["", "x", "xx"])
def test_utf8_is_known_wherever_its_sample_is_cut(read, shift):
    assert read(f"town{shift},size\n" + f"{'北京' * 200},1\n" * 90)[-1, 0] == "北京" * 200


def test_bzip2_at_its_quickest(read):
    assert read(bz2.compress(TEXT.encode(), 1)).rows() == ROWS
